"""The commands that talk with an agent: `treadle chat`, `treadle ask` and `treadle demo`."""

import sys
from contextlib import redirect_stdout
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import typer

from treadle.cli import output
from treadle.cli.options import (
    AGENT_HELP,
    AgentArgument,
    CallerOptions,
    PermissionOption,
    ThreadOption,
    TimezoneOption,
    UserOption,
    timezone_or_default,
)

if TYPE_CHECKING:
    from treadle.state.turn import Pending


def chat(
    agent: AgentArgument = None,
    thread: ThreadOption = None,
    user: UserOption = None,
    permissions: PermissionOption = None,
    timezone: TimezoneOption = None,
) -> None:
    """Talk with an agent.

    Type /help for the chat's commands. With piped input, each line is a message.
    """
    from treadle.cli.chat.conversation import Conversation
    from treadle.cli.chat.loop import run_chat
    from treadle.cli.loading import open_agent

    caller = CallerOptions(agent, user, permissions, timezone)
    with open_agent(agent) as opened:
        conversation = Conversation(opened, caller.open_thread(opened, thread))
        run_chat(conversation, caller)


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
    answer_options = _AnswerOptions(approve or [], reject or [], reason, edit, args)
    answer_options.validate(context, text, thread)

    from treadle.cli.answers import print_answer_commands
    from treadle.cli.display.calls import show_pending
    from treadle.cli.display.transcript import show_answer
    from treadle.cli.display.turn import effect_names, show_turn
    from treadle.cli.loading import open_agent

    caller = CallerOptions(agent, user, permissions, timezone)
    progress = output.console(sys.stderr)
    # Anything that the agent's own code prints goes to stderr, so that stdout holds only the answer.
    with redirect_stdout(sys.stderr), open_agent(agent) as opened:
        current = caller.open_thread(opened, thread)
        if text is None:
            events = current.stream_resume(answer_options.to_answers(current.pending()))
        elif text == "-":
            events = current.stream(sys.stdin.read())
        else:
            events = current.stream(text)
        turn = show_turn(events, progress, effect_names(opened, current.context), show_text=False)

    if as_json:
        output.write_json(turn.to_dict())
    elif turn.text:
        show_answer(turn.text)
    for call in turn.pending:
        show_pending(progress, call)
        print_answer_commands(caller, turn.thread_id, call)


def demo(timezone: TimezoneOption = None) -> None:
    """Play a scripted tour, which needs no API key."""
    from treadle.cli.chat.tour import run_tour

    run_tour(timezone_or_default(timezone))


@dataclass(frozen=True)
class _AnswerOptions:
    """The options of `treadle ask` that answer pending calls."""

    approve: list[str]
    reject: list[str]
    reason: str
    edit: str | None
    args: str | None

    def validate(self, context: typer.Context, text: str | None, thread_id: str | None) -> None:
        """End the command with a usage error if the options do not fit together."""
        answered = [*self.approve, *self.reject]
        if self.edit is not None:
            answered.append(self.edit)

        has_message = text is not None
        if has_message == bool(answered):
            context.fail("Give either a message, or an answer: --approve, --reject or --edit.")
        if answered and thread_id is None:
            context.fail("An answer needs the --thread that its call waits in.")
        if len(set(answered)) < len(answered):
            context.fail("Answer each call once.")
        if (self.edit is None) != (self.args is None):
            context.fail("--edit and --args go together.")
        if self.reason and not self.reject:
            context.fail("--reason goes with --reject.")

    def to_answers(self, pending: list["Pending"]) -> dict[str, Any]:
        """Return the answers by pending id, as `Thread.resume` takes them."""
        from treadle.cli.answers import build_rejection, parse_edit

        calls = {call.id: call for call in pending}
        answers: dict[str, Any] = dict.fromkeys(self.approve, True)
        for pending_id in self.reject:
            answers[pending_id] = build_rejection(calls.get(pending_id), self.reason)
        if self.edit is not None:
            answers[self.edit] = parse_edit(calls.get(self.edit), self.args or "")
        return answers
