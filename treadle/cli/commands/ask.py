"""`treadle ask`."""

import sys
from contextlib import redirect_stdout
from typing import Annotated

import typer

from treadle.cli import output
from treadle.cli.options import AGENT_HELP, PermissionOption, ThreadOption, TimezoneOption, UserOption


def ask(
    context: typer.Context,
    text: Annotated[str | None, typer.Argument(metavar="TEXT", help="The message, or - to read stdin.")] = None,
    agent: Annotated[str | None, typer.Option("--agent", metavar="AGENT", help=AGENT_HELP)] = None,
    thread: ThreadOption = None,
    user: UserOption = None,
    permissions: PermissionOption = None,
    timezone: TimezoneOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the whole turn as JSON.")] = False,
    approve: Annotated[list[str] | None, typer.Option(metavar="ID", help="Approve a pending call. Repeatable.")] = None,
    reject: Annotated[list[str] | None, typer.Option(metavar="ID", help="Reject a pending call. Repeatable.")] = None,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="With --reject: why, for the model.")] = "",
    edit: Annotated[str | None, typer.Option(metavar="ID", help="Run a pending call with other arguments.")] = None,
    args: Annotated[str | None, typer.Option(metavar="JSON", help="With --edit: all of its arguments.")] = None,
) -> None:
    """Take one turn, and print the answer.

    Progress goes to stderr. So do the commands that answer a call which waits for approval.
    """
    answered = [*(approve or ()), *(reject or ()), *([] if edit is None else [edit])]
    mistakes = {
        "Give either a message, or an answer: --approve, --reject or --edit.": (text is None) != bool(answered),
        "An answer needs the --thread that its call waits in.": answered and thread is None,
        "Answer each call once.": len(set(answered)) < len(answered),
        "--edit and --args go together.": (edit is None) != (args is None),
        "--reason goes with --reject.": reason and not reject,
    }
    for mistake, made in mistakes.items():
        if made:
            context.fail(mistake)

    from treadle.cli import answers
    from treadle.cli.display.calls import show_pending
    from treadle.cli.display.transcript import show_answer
    from treadle.cli.display.turn import effects_of, watch
    from treadle.cli.invocation import Invocation
    from treadle.cli.loading import open_agent

    invocation = Invocation(agent, user, permissions, timezone)
    progress = output.console(sys.stderr)
    # What the agent's own code prints is no part of the answer.
    with redirect_stdout(sys.stderr), open_agent(agent) as opened:
        current = invocation.thread(opened, thread)
        if text is None:
            waiting = {call.id: call for call in current.pending()}
            given = dict.fromkeys(approve or (), True)
            given |= {key: answers.rejection(waiting.get(key), reason) for key in reject or ()}
            given |= {} if edit is None else {edit: answers.edit(waiting.get(edit), args or "")}
            events = current.stream_resume(given)
        else:
            events = current.stream(sys.stdin.read() if text == "-" else text)
        turn = watch(events, progress, effects_of(opened, current.context), words=False)

    if as_json:
        output.write_json(turn.to_dict())
    elif turn.text:
        show_answer(turn.text)
    for call in turn.pending:
        show_pending(progress, call)
        invocation.explain(turn.thread_id, call)
