"""`treadle eval`, which plays cases against an agent, and `treadle threads case`, which saves one."""

import traceback
from pathlib import Path
from typing import Annotated

import typer

from treadle.cli import output
from treadle.cli.options import AGENT_HELP, JsonOption, PermissionOption, UserOption, user_or_default
from treadle.errors import ConflictError, InvalidInputError, NotFoundError, ThreadNotFoundError, TreadleError
from treadle.masking import without_secrets

_EXIT_CODES = {"passed": 0, "regressed": 1, "error": 2}

AgentOption = Annotated[str | None, typer.Option("--agent", metavar="AGENT", help=AGENT_HELP)]


def evaluate(
    cases: Annotated[list[Path], typer.Argument(metavar="CASES...", help="Case files, or folders of them.")],
    agent: AgentOption = None,
    allow: Annotated[
        list[str] | None, typer.Option(metavar="TOOL", help="A tool that really runs. Repeatable.")
    ] = None,
    harmless: Annotated[
        list[str] | None, typer.Option(metavar="TOOL", help="A tool that only reads. Repeatable.")
    ] = None,
    ignore: Annotated[
        list[str] | None, typer.Option(metavar="TOOL.ARG", help="An argument that may differ. Repeatable.")
    ] = None,
    run_graph: Annotated[
        bool, typer.Option("--run-graph", help="Accept a graph of your own, whose nodes run for real.")
    ] = False,
    run_rules: Annotated[
        bool, typer.Option("--run-rules", help="Really run the tools' approval and approver functions.")
    ] = False,
    repeat: Annotated[int, typer.Option(metavar="N", help="How often each case is played.")] = 1,
    concurrency: Annotated[int, typer.Option(metavar="N", help="How many plays run at once.")] = 4,
    server: Annotated[
        str | None, typer.Option(metavar="URL", help="A PostgreSQL for the throwaway databases. By default, a new one.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Play saved conversations against an agent, with every tool answered from the recording.

    It exits with 1 if a case has regressed, and otherwise with 2 if one could not be played.
    """
    from treadle.cli.display.rehearsal import show_progress, show_report
    from treadle.cli.loading import open_agents
    from treadle.rehearsal import load_cases, rehearse

    try:
        loaded_cases = load_cases(cases)
        with open_agents(agent) as loaded, show_progress(len(loaded_cases) * repeat) as on_play:
            if len(loaded.agents) > 1:
                names = ", ".join(each.name for each in loaded.agents)
                raise InvalidInputError(f"Name one graph, as in {agent}:{loaded.agents[0].name}. There are: {names}.")
            report = rehearse(
                loaded_cases,
                loaded.agents[0],
                allow=allow or (),
                harmless=harmless or (),
                ignore=ignore or (),
                run_graph=run_graph,
                run_rules=run_rules,
                repeat=repeat,
                concurrency=concurrency,
                server=server,
                on_play=on_play,
            )
    except (TreadleError, OSError) as error:
        output.print_error(error)
        raise typer.Exit(_EXIT_CODES["error"]) from None
    except Exception:
        # Python's own code for a crash is that of a regression.
        output.print_note(without_secrets(traceback.format_exc()), "red")
        raise typer.Exit(_EXIT_CODES["error"]) from None
    if as_json:
        output.write_json(report.to_dict())
    else:
        show_report(report)
    raise typer.Exit(_EXIT_CODES[report.outcome])


def save_as_case(
    thread_id: Annotated[str, typer.Argument(metavar="ID", help="The thread's id.")],
    file: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="A new file for the case. By default, it is printed.")
    ] = None,
    agent: AgentOption = None,
    user: UserOption = None,
    permission: PermissionOption = None,
    timezone: Annotated[str, typer.Option(metavar="ZONE", help="The user's time zone.")] = "UTC",
) -> None:
    """Save a thread as a case for `treadle eval`.

    A thread does not keep its user's time zone, nor any permission but those that its calls needed.
    """
    from treadle.cli.choosing import choose_agent
    from treadle.cli.loading import open_agents
    from treadle.rehearsal import case_of
    from treadle.state.context import Context

    user = user_or_default(user)
    with open_agents(agent) as loaded:
        owner = choose_agent(loaded.agents, user, thread_id)
        try:
            text = case_of(owner, thread_id, context=Context(user, permissions=permission or (), timezone=timezone))
        except ThreadNotFoundError as error:
            raise NotFoundError(f"{error} Name its owner with --user, and its agent with --agent.") from None
    if file is None:
        output.write(text.removesuffix("\n"))
        return
    file.parent.mkdir(parents=True, exist_ok=True)
    try:
        with file.open("x", encoding="utf-8") as opened:
            opened.write(text)
    except FileExistsError:
        raise ConflictError(f"{file} exists already. Delete it, or name another file.") from None
    output.print_note(f"Saved {file}. It holds the user's own words, so read it before you share it.")
