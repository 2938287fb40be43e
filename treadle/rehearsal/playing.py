"""Playing one case once, turn by turn."""

import json
import logging
from dataclasses import replace
from typing import Any

from treadle import loops
from treadle.agent import Agent
from treadle.calls import rehearsed
from treadle.cases.case import Case, RecordedTurn, RecordedUpdate
from treadle.errors import DatabaseError, ModelError, TreadleError
from treadle.graph.compiled import AgentGraph
from treadle.host.execution import Delivery, Invocation
from treadle.masking import without_secrets
from treadle.rehearsal import judging, known_tools
from treadle.rehearsal.judging import PlayedTurn
from treadle.rehearsal.questions import Questions
from treadle.rehearsal.recording import Recording
from treadle.rehearsal.report import Finding, Play
from treadle.rehearsal.stage import RehearsalHost, Stage
from treadle.rehearsal.stand_in import Options, RecordedTools
from treadle.state.context import Context
from treadle.state.messages import new_id
from treadle.state.operations import Operation, total_cost, total_usage
from treadle.state.turn import Turn, Usage
from treadle.state.values import to_json
from treadle.store import preferences, updates
from treadle.thread import Thread

log = logging.getLogger("treadle.rehearsal")

_MOST_RESUMES = 100


def check_caller(case: Case, agent: Agent) -> tuple[Context, Any]:
    """Return a case's caller and the graph's own context, or raise InvalidInputError."""
    caller = {"user_id": case.user_id, "permissions": case.permissions, "timezone": case.timezone}
    if agent.hosted.takes_caller:
        return agent.hosted.check_caller_and_context(case.context | caller, None)
    return agent.hosted.check_caller_and_context(caller, case.context or None)


async def play(case: Case, agent: Agent, stage: Stage, options: Options) -> Play:
    """Play a case in a database of its own, and judge it."""
    async with stage.host(agent.host) as host:
        player = _Player(case, agent, host, options)
        failure = None
        try:
            await player.play()
        except Exception as raised:
            log.warning("The case %r could not be played", case.name, exc_info=raised)
            failure = raised
        spent = total_usage(host.operations), total_cost(host.operations, host.database.prices.currency)

    findings: list[Finding] = []
    error = None
    if isinstance(failure, ModelError | DatabaseError):
        error = _describe(failure)
    elif _has_hidden_model_failure(host.operations):
        error = "A request to a model failed, and the agent went on without its answer."
    elif failure is None:
        findings = judging.judge(case, player.tools, player.played, agent)
    else:
        findings = judging.judge_unfinished(case, player.tools, _describe(failure))
        if not findings:
            error = _describe(failure)
    calls = [{"turn": made.turn + 1, "tool": made.tool, "args": made.arguments.shown} for made in player.recording.made]
    return Play(findings, error, calls, [turn.answer for turn in player.played], *spent)


def _describe(failure: Exception) -> str:
    text = str(failure)
    if not isinstance(failure, TreadleError):
        text = f"{type(failure).__name__}: {text}"
    return without_secrets(text)


def _has_hidden_model_failure(operations: list[Operation]) -> bool:
    """Whether a sub-agent or a node has caught a model's failure. One that a retry has made good does not count."""
    requests = [each for each in operations if each.kind == "model"]
    failed_calls = [each for each in operations if each.kind == "tool" and each.result == "failed"]
    for request in requests:
        is_within_failed_call = any(
            0 <= (request.started_at - call.started_at).total_seconds() <= call.seconds for call in failed_calls
        )
        if request.result == "failed" and (request is requests[-1] or is_within_failed_call):
            return True
    return False


class _Player:
    """Takes the part of a case's user, and of all who sent updates to its thread."""

    def __init__(self, case: Case, agent: Agent, host: RehearsalHost, options: Options) -> None:
        self._case = case
        self._host = host
        self._graph = AgentGraph.wrap(host, replace(agent.hosted, refresh_context=None))
        self._caller, self._context = check_caller(case, agent)
        self._thread = Thread(self._graph, new_id(), self._caller, None, self._context)
        self.recording = Recording(case, known_tools.of_agent(agent), options.ignore)
        self.tools = RecordedTools(self.recording, options)
        self._questions = Questions(self.tools, is_plain=agent.hosted.is_plain)
        self.played: list[PlayedTurn] = []
        rehearsed.install(host.database, self.tools)

    async def play(self) -> None:
        store = self._host.store(self._caller)
        for name, value in self._case.preferences.items():
            await store.aput(preferences.NAMESPACE, name, {"value": value})
        for position, recorded in enumerate(self._case.turns):
            self.tools.turn = position
            turn = await self._answer_questions(await self._begin(recorded), recorded)
            answer = turn.text
            if not (turn.messages or turn.pending) and turn.output is not None:
                answer = json.dumps(to_json(turn.output), ensure_ascii=False)
            self.played.append(PlayedTurn(answer, turn.messages, self._questions.without_answer))

    async def _begin(self, recorded: RecordedTurn) -> Turn:
        if recorded.update:
            return await self._deliver(recorded.update)
        if recorded.direct:
            return await self._thread.acall(recorded.calls[0].tool, recorded.calls[0].args)
        return await self._thread.arun(recorded.user or recorded.input)

    async def _answer_questions(self, turn: Turn, recorded: RecordedTurn) -> Turn:
        own_answers = iter(recorded.resume)
        for _ in range(_MOST_RESUMES):
            answers = self._questions.answer(turn.pending, own_answers)
            if not answers:
                return turn
            turn = await self._thread.aresume(answers)
        raise TreadleError(f"The turn still had questions after {_MOST_RESUMES} answers.")

    async def _deliver(self, recorded: RecordedUpdate) -> Turn:
        """Give the thread an update, unless it tells of a call that the recording has not answered."""
        thread = self._thread
        answered = {entry.call.tool for entry in self.recording.entries if entry.answered}
        is_recorded = any(entry.call.tool == recorded.tool and entry.parent is None for entry in self.recording.entries)
        if recorded.tool in self.tools.options.allow or (is_recorded and recorded.tool not in answered):
            return Turn(thread.id, [], [], Usage())
        data = {"name": recorded.tool, "args": recorded.args, "outcome": recorded.outcome, "edited": recorded.edited}
        update = updates.NewUpdate(
            thread.id, self._caller.user_id, recorded.kind, recorded.text, recorded.author, data, recorded.reply
        )
        await self._host.database.run(lambda connection: updates.add(connection, update))
        earlier = {message.id for message in await thread.amessages()}
        hosted = self._graph.hosted
        invocation = Invocation(
            Delivery(may_reply=True),
            hosted.check_config({"configurable": {"thread_id": thread.id}}),
            self._caller,
            loops.tool_loop(),
            {"stream_mode": "custom"},
            answers_are_recorded=True,
            context=self._context,
        )
        await self._host.run(hosted, invocation, lambda _: None)
        messages = [message for message in await thread.amessages() if message.id not in earlier]
        return Turn(thread.id, messages, await thread.apending(), Usage())
