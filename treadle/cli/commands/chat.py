"""The commands that talk with an agent: `treadle chat`, `treadle ask` and `treadle demo`."""

import sys
from contextlib import redirect_stdout
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import typer

from treadle.cli import environment, output
from treadle.cli.options import (
    AGENT_HELP,
    AgentArgument,
    CallerOptions,
    ContextOption,
    PermissionOption,
    ThreadOption,
    TimezoneOption,
    UserOption,
    confirm,
    timezone_or_default,
)
from treadle.errors import ModelError

if TYPE_CHECKING:
    from treadle.state.turn import Pending, Turn
    from treadle.thread import Thread


def chat(
    agent: AgentArgument = None,
    thread: ThreadOption = None,
    user: UserOption = None,
    permissions: PermissionOption = None,
    timezone: TimezoneOption = None,
    graph_context: ContextOption = None,
) -> None:
    """Talk with an agent.

    Type /help for the chat's commands. With piped input, each line is a message.
    """
    environment.load_for(agent)

    from treadle.cli.chat.conversation import Conversation
    from treadle.cli.chat.loop import run_chat
    from treadle.cli.loading import open_agents

    caller = CallerOptions(agent, user, permissions, timezone, graph_context)
    with open_agents(agent) as loaded:
        opened = caller.choose_agent(loaded.agents, thread)
        conversation = Conversation(opened, caller.open_thread(opened, thread), loaded.agents, caller)
        run_chat(conversation, caller)


def ask(
    context: typer.Context,
    text: Annotated[str | None, typer.Argument(metavar="TEXT", help="The message, or - to read stdin.")] = None,
    agent: Annotated[str | None, typer.Option("--agent", metavar="AGENT", help=AGENT_HELP)] = None,
    thread: ThreadOption = None,
    user: UserOption = None,
    permissions: PermissionOption = None,
    timezone: TimezoneOption = None,
    graph_context: ContextOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the whole turn as JSON.")] = False,
    approve: Annotated[list[str] | None, typer.Option(metavar="ID", help="Approve a pending call. Repeatable.")] = None,
    reject: Annotated[list[str] | None, typer.Option(metavar="ID", help="Reject a pending call. Repeatable.")] = None,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="With --reject: why, for the model.")] = "",
    edit: Annotated[str | None, typer.Option(metavar="ID", help="Run a pending call with other arguments.")] = None,
    args: Annotated[str | None, typer.Option(metavar="JSON", help="With --edit: all of its arguments.")] = None,
    preview: Annotated[bool, typer.Option("--preview", help="With --edit: only show what it would do.")] = False,
    go_on: Annotated[
        bool, typer.Option("--continue", help="Go on with a turn that failed, was stopped or paused at a breakpoint.")
    ] = False,
) -> None:
    """Take one turn, and print the answer.

    Progress goes to stderr. So do the commands that answer a call which waits for approval.
    """
    answer_options = _AnswerOptions(approve or [], reject or [], reason, edit, args, preview, go_on)
    answer_options.validate(context, text, thread)
    environment.load_for(agent)

    from treadle.cli.answers import print_answer_commands, print_continue_command
    from treadle.cli.display.calls import show_edit, show_pending
    from treadle.cli.display.graphs import describe_breakpoint, with_unstreamed
    from treadle.cli.display.spending import format_spending
    from treadle.cli.display.stopped import StoppedCalls
    from treadle.cli.display.timed_work import warn_if_no_worker
    from treadle.cli.display.turn import show_turn
    from treadle.cli.display.updates import ThreadNews
    from treadle.cli.loading import open_agents
    from treadle.state.values import to_json

    caller = CallerOptions(agent, user, permissions, timezone, graph_context)
    progress = output.console(sys.stderr)
    if preview:
        with redirect_stdout(sys.stderr), open_agents(agent) as loaded:
            opened = caller.choose_agent(loaded.agents, thread)
            previewed = answer_options.preview_edit(caller.open_thread(opened, thread))
        show_edit(progress, previewed)
        if as_json:
            output.write_json(to_json(previewed))
        return

    # Anything that the agent's own code prints goes to stderr, so that stdout holds only the answer.
    with redirect_stdout(sys.stderr), open_agents(agent) as loaded:
        opened = caller.choose_agent(loaded.agents, thread)
        current = caller.open_thread(opened, thread)
        news = ThreadNews(current)
        if thread is not None:
            news.skip_those_in(current.messages())
            news.show_updates(progress)
        if text is None:
            events = current.stream_resume(answer_options.to_answers(current))
        elif text == "-":
            events = current.stream(sys.stdin.read())
        else:
            events = current.stream(text)
        events = with_unstreamed(events, opened, current)
        turn = show_turn(events, progress, StoppedCalls(opened, current), show_text=False)
        news.show_updates(progress)
        news.show_requests(progress)
        warn_if_no_worker(progress, opened, current, turn)
        breakpoint_reached = describe_breakpoint(opened, current)

    _print_turn(turn, as_json=as_json)
    if progress.is_terminal and turn.usage.total_tokens:
        output.print_note(format_spending(turn.usage, turn.cost), "dim")
    if breakpoint_reached:
        print_continue_command(caller, turn.thread_id, breakpoint_reached)
    for call in turn.pending:
        if call.approver is None:
            show_pending(progress, call)
            print_answer_commands(caller, turn.thread_id, call)


def _print_turn(turn: "Turn", *, as_json: bool) -> None:
    """Print the turn's answer. If the model gave none, fail, so that no script takes the notice for one."""
    from treadle.cli.display.transcript import show_answer
    from treadle.graph.budgets import reports_no_answer

    if as_json:
        output.write_json(turn.to_dict())
    if turn.messages and reports_no_answer(turn.messages[-1]):
        raise ModelError(turn.messages[-1].text)
    if turn.text and not as_json:
        show_answer(turn.text)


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
    preview: bool
    go_on: bool

    def validate(self, context: typer.Context, text: str | None, thread_id: str | None) -> None:
        """End the command with a usage error if the options do not fit together."""
        answered = [*self.approve, *self.reject]
        if self.edit is not None:
            answered.append(self.edit)

        has_message = text is not None
        if self.go_on and (has_message or answered or thread_id is None):
            context.fail("--continue goes with --thread, and with no message or answer.")
        if has_message == bool(answered) and not self.go_on:
            context.fail("Give either a message, or an answer: --approve, --reject or --edit.")
        if answered and thread_id is None:
            context.fail("An answer needs the --thread that its call waits in.")
        if len(set(answered)) < len(answered):
            context.fail("Answer each call once.")
        if (self.edit is None) != (self.args is None):
            context.fail("--edit and --args go together.")
        if self.reason and not self.reject:
            context.fail("--reason goes with --reject.")
        if self.preview and answered != [self.edit]:
            context.fail("--preview goes with --edit, and with no other answer.")

    def preview_edit(self, thread: "Thread") -> "Pending":
        """Return the edited call as it would be, and decide nothing."""
        from treadle.cli.answers import parse_edit

        assert self.edit is not None, "--preview goes with --edit"
        return thread.preview(self.edit, parse_edit(None, self.args or "").args)

    def to_answers(self, thread: "Thread") -> dict[str, Any]:
        """Return the answers by pending id, as `Thread.resume` takes them. An edit is shown and confirmed first."""
        from treadle.cli.answers import build_rejection, discard_typeahead, parse_edit, preview_edit
        from treadle.cli.display.calls import is_question

        calls = {call.id: call for call in thread.pending()}
        answers: dict[str, Any] = dict.fromkeys(self.approve, True)
        for pending_id in self.reject:
            answers[pending_id] = build_rejection(calls.get(pending_id), self.reason)
        if self.edit is not None:
            call = calls.get(self.edit)
            answer = parse_edit(call, self.args or "")
            if not is_question(call):
                answer = preview_edit(output.console(sys.stderr), thread, self.edit, answer)
                discard_typeahead()
                confirm("Approve with these changes?")
            answers[self.edit] = answer
        return answers
