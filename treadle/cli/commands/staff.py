"""`treadle staff`, with which a member of staff finds, reads and answers other users' threads."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import TYPE_CHECKING, Annotated

import typer

from treadle.cli import environment, output
from treadle.cli.escaping import one_line
from treadle.cli.options import AGENT_HELP, JsonOption, UserOption, pass_to_subcommand, user_or_default

if TYPE_CHECKING:
    from treadle.staff.member import Staff
    from treadle.store.handoffs import Handoff

app = typer.Typer(name="staff")

AgentOption = Annotated[str | None, typer.Option("--agent", metavar="AGENT", help=AGENT_HELP)]
IdArgument = Annotated[str, typer.Argument(metavar="ID", help="The thread's id.")]
LimitOption = Annotated[int, typer.Option(min=1, max=1000, metavar="N", help="How many to list.")]


@app.callback(invoke_without_command=True)
def _staff(
    context: typer.Context, agent: AgentOption = None, user: UserOption = None, as_json: JsonOption = False
) -> None:
    """Find, read, take over and answer other users' threads. The audit records it under your name."""
    pass_to_subcommand(context, agent=agent, user=user, as_json=as_json)
    if context.invoked_subcommand is None:
        queue(agent, user, as_json=as_json)


@app.command()
def queue(
    agent: AgentOption = None, user: UserOption = None, limit: LimitOption = 100, as_json: JsonOption = False
) -> None:
    """List the threads that wait for staff or are held, the oldest request first."""
    with _open_staff(agent, user) as staff:
        found = staff.queue(limit=limit)
    if as_json:
        output.write_json([each.to_dict() for each in found])
        return
    rows = [
        (each.thread_id, each.user_id, output.local_time(each.requested_at), each.held_by, each.reason or each.title)
        for each in found
    ]
    output.print_table(["ID", "USER", "ASKED", "HELD BY", "ABOUT"], rows, empty="No thread waits for staff.")


@app.command()
def search(
    words: Annotated[str, typer.Argument(metavar="WORDS", help="In a title, a user, an id or recent messages.")] = "",
    customer: Annotated[str | None, typer.Option(metavar="USER", help="Only this user's threads.")] = None,
    agent: AgentOption = None,
    user: UserOption = None,
    limit: LimitOption = 100,
    as_json: JsonOption = False,
) -> None:
    """List all users' threads, the most recently used first."""
    with _open_staff(agent, user) as staff:
        found = staff.search(words, user=customer, limit=limit)
    if as_json:
        output.write_json([each.to_dict() for each in found])
        return
    rows = [
        (each.thread_id, each.user_id, output.local_time(each.updated_at), each.handoff, each.title) for each in found
    ]
    output.print_table(["ID", "USER", "UPDATED", "HANDOFF", "TITLE"], rows, empty="No thread matches.")


@app.command()
def read(
    thread_id: IdArgument, agent: AgentOption = None, user: UserOption = None, as_json: JsonOption = False
) -> None:
    """Print a thread's transcript, less what is withheld from staff."""
    with _open_staff(agent, user) as staff:
        conversation = staff.read(thread_id)
    if as_json:
        output.write_json(conversation.to_dict())
        return

    from treadle.cli.display.calls import format_heading
    from treadle.cli.display.transcript import show_messages

    show_messages(conversation.messages)
    output.print_line()
    for call in conversation.pending:
        heading = format_heading(call.name, call.args).plain
        output.print_line(f"Waits for {call.approver or 'the customer'}: {heading}", "yellow")
    _print_handoff(conversation.handoff)


@app.command()
def take(
    thread_id: IdArgument,
    force: Annotated[bool, typer.Option("--force", help="Take it even if a colleague holds it.")] = False,
    agent: AgentOption = None,
    user: UserOption = None,
) -> None:
    """Take a thread over. The model is silent until you hand it back, or have been idle for too long."""
    with _open_staff(agent, user) as staff:
        handoff = staff.take_over(thread_id, force=force)
    _print_handoff(handoff)


@app.command()
def reply(
    thread_id: IdArgument,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="The reply, or - to read stdin.")],
    agent: AgentOption = None,
    user: UserOption = None,
) -> None:
    """Write to the customer of a thread that you hold."""
    if text == "-":
        text = sys.stdin.read().rstrip("\n")
    with _open_staff(agent, user) as staff:
        staff.reply(thread_id, text)
    output.print_line("Sent.")


@app.command()
def handback(thread_id: IdArgument, agent: AgentOption = None, user: UserOption = None) -> None:
    """Give a thread back to the agent, or dismiss a request that no one has taken."""
    with _open_staff(agent, user) as staff:
        handoff = staff.hand_back(thread_id)
    _print_handoff(handoff)


@contextmanager
def _open_staff(reference: str | None, user: str | None) -> Iterator["Staff"]:
    """Whoever can run this is the operator, so they are taken to hold the permission."""
    environment.load_for(reference)

    from treadle.cli.loading import open_agents
    from treadle.runs.agents import ServedAgents
    from treadle.settings import ServiceSettings
    from treadle.staff.member import STAFF, Staff
    from treadle.state.context import Context

    member = Context(user_or_default(user), permissions={STAFF})
    with redirect_stdout(sys.stderr), open_agents(reference) as loaded:
        yield Staff([served.for_staff for served in ServedAgents(loaded.agents, ServiceSettings())], member)


def _print_handoff(handoff: "Handoff") -> None:
    standing = "is with the agent"
    if handoff.status == "requested":
        standing = "waits for staff"
    elif handoff.status == "held":
        standing = f"is held by {handoff.held_by}, until {output.local_time(handoff.held_until)} unless they act"
    output.print_line(one_line(f"Thread {handoff.thread_id} of {handoff.user_id} {standing}."))
