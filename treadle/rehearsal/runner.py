"""A rehearsal: checking what is asked for, and playing every case, several at a time."""

import asyncio
import difflib
from collections.abc import Callable, Collection, Iterable, Sequence

import langsmith

from treadle import loops
from treadle.agent import Agent
from treadle.calls import registry
from treadle.calls.policy import policy_of
from treadle.cases.case import Case
from treadle.cases.reading import Source, load_cases
from treadle.errors import InvalidInputError
from treadle.rehearsal import interception, known_tools, playing, stage
from treadle.rehearsal.report import CaseResult, Play, Report
from treadle.rehearsal.stage import Stage
from treadle.rehearsal.stand_in import Options
from treadle.store import quarantine

MAX_REPEAT = 100
MAX_CONCURRENCY = 16

Listener = Callable[[Case, Play], None]


def rehearse(
    cases: Source | Iterable[Source],
    agent: Agent,
    *,
    allow: Collection[str] = (),
    harmless: Collection[str] = (),
    ignore: Collection[str] = (),
    run_graph: bool = False,
    run_rules: bool = False,
    repeat: int = 1,
    concurrency: int = 4,
    server: str | None = None,
    on_play: Listener | None = None,
) -> Report:
    """Play cases against an agent, in throwaway databases, with every tool answered from the recording.

    Until it returns, no other tool runs in this process, and no agent's own database can be used.

    Args:
        cases: Files, folders, or cases from `load_cases`.
        allow: The tools that really run.
        harmless: Tools that only read, beside those that each case names.
        ignore: Arguments that may differ in every case, each as `tool.argument`.
        run_graph: Accept an agent that was made from a graph, whose own nodes run for real.
        run_rules: Run the tools' `approval` and `approver` functions, for which the recording otherwise answers.
        repeat: How often each case is played.
        concurrency: How many plays run at once.
        server: The URL of a PostgreSQL on which to make the databases. By default, a private one is started.
        on_play: Called as each play ends, in another thread. It must not block.
    """
    loaded = load_cases(cases)
    options = Options(_names("allow", allow), _names("ignore", ignore), run_rules)
    _check_agent(agent, run_graph)
    _check_number("repeat", repeat, MAX_REPEAT)
    _check_number("concurrency", concurrency, MAX_CONCURRENCY)
    _check_tool_names(options, _names("harmless", harmless), agent, loaded)
    # An allowed tool needs no recording, so it is judged only if it is marked as an effect.
    loaded = [case.model_copy(update={"harmless": [*case.harmless, *harmless, *allow]}) for case in loaded]
    for case in loaded:
        try:
            playing.check_caller(case, agent)
        except InvalidInputError as error:
            raise InvalidInputError(f"The case {case.name} does not fit the agent. {error}") from None

    with (
        interception.intercepting() as strays,
        quarantine.imposed(),
        langsmith.tracing_context(enabled=False),
        stage.set_up(server) as ready,
    ):
        results = loops.call(_play_all(loaded, agent, ready, options, repeat, concurrency, on_play))
    errors = [f"{name} was invoked by code that has lost its case's context, and did not run." for name in set(strays)]
    return Report(results, sorted(errors))


async def _play_all(
    cases: Sequence[Case],
    agent: Agent,
    ready: Stage,
    options: Options,
    repeat: int,
    concurrency: int,
    on_play: Listener | None,
) -> list[CaseResult]:
    results = [CaseResult(case.name, []) for case in cases]
    waiting = ((case, result) for case, result in zip(cases, results, strict=True) for _ in range(repeat))

    async def work() -> None:
        quarantine.confine_task()
        for case, result in waiting:
            play = await playing.play(case, agent, ready, options)
            result.plays.append(play)
            if on_play:
                on_play(case, play)

    try:
        async with asyncio.TaskGroup() as workers:
            for _ in range(concurrency):
                workers.create_task(work())
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
    return results


def _names(option: str, given: Collection[str]) -> frozenset[str]:
    if isinstance(given, str):
        raise InvalidInputError(f"{option} takes a collection: write [{given!r}].")
    return frozenset(given)


def _check_agent(agent: object, run_graph: bool) -> None:
    if not isinstance(agent, Agent):
        raise InvalidInputError("rehearse() takes an Agent. Make one of a graph with Agent.from_graph(graph).")
    if agent.hosted.is_plain and not run_graph:
        raise InvalidInputError(
            f"{agent.name!r} is a graph of your own. Its tools answer from the recording, but its nodes run for real. "
            "If they touch no customer, pass --run-graph, or run_graph=True."
        )


def _check_number(option: str, number: int, most: int) -> None:
    if not (isinstance(number, int) and 1 <= number <= most):
        raise InvalidInputError(f"{option} is a number from 1 to {most}, not {number!r}.")


def _check_tool_names(options: Options, harmless: frozenset[str], agent: Agent, cases: Sequence[Case]) -> None:
    tools = known_tools.of_agent(agent)
    known = {*tools, *(call.tool for case in cases for call in case.all_calls())}
    for name in sorted(options.ignore):
        if not name.partition(".")[2]:
            raise InvalidInputError(f"Name an argument to ignore as tool.argument, not as {name!r}.")
    for name in sorted(options.allow | harmless | {name.partition(".")[0] for name in options.ignore}):
        if name not in known and not registry.has_name(name):
            similar = "".join(f" Is it {each}?" for each in difflib.get_close_matches(name, known, n=1))
            raise InvalidInputError(f"Neither the agent nor any case has a tool named {name!r}.{similar}")
    for name in sorted(options.allow):
        if policy_of(tools.get(name)).background:
            raise InvalidInputError(f"{name} cannot be allowed: it runs in the background, and there is no worker.")
