"""`treadle approvals`, with which a second person lists and decides other people's calls."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import TYPE_CHECKING, Annotated

import typer

from treadle.cli import environment, escaping, output
from treadle.cli.options import (
    JsonOption,
    PermissionOption,
    UserOption,
    YesOption,
    pass_to_subcommand,
    user_or_default,
)
from treadle.errors import InvalidInputError

if TYPE_CHECKING:
    from treadle.cli.reviewer import Reviewer

app = typer.Typer(name="approvals")

AgentOption = Annotated[
    str | None,
    typer.Option("--agent", metavar="AGENT", help="The agent or the project, as for `treadle ask`. It is required."),
]
IdArgument = Annotated[str, typer.Argument(metavar="ID", help="The request's id, from `treadle approvals`.")]
RevisionOption = Annotated[
    int | None,
    typer.Option(metavar="N", help="The revision that you have read. If it has changed, nothing is decided."),
]


@app.callback(invoke_without_command=True)
def _approvals(
    context: typer.Context,
    agent: AgentOption = None,
    user: UserOption = None,
    permissions: PermissionOption = None,
    as_json: JsonOption = False,
) -> None:
    """List, approve, edit and reject the calls that wait for a second person."""
    pass_to_subcommand(context, agent=agent, user=user, permissions=permissions, as_json=as_json)
    if context.invoked_subcommand is None:
        list_requests(agent, user, permissions, as_json=as_json)


@app.command("list")
def list_requests(
    agent: AgentOption = None,
    user: UserOption = None,
    permissions: PermissionOption = None,
    limit: Annotated[int, typer.Option(min=1, max=2**31, metavar="N", help="How many, from the oldest.")] = 100,
    as_json: JsonOption = False,
) -> None:
    """List the requests that you may decide, the oldest first."""
    with _open_reviewer(agent, user, permissions) as reviewer:
        found = reviewer.list_requests(limit + 1)
    if as_json:
        output.write_json([request.to_dict() for request in found[:limit]])
    else:
        rows = [
            (
                request.id,
                request.revision,
                output.local_time(request.asked_at),
                request.user_id,
                request.name,
                escaping.as_json(request.args),
            )
            for request in found[:limit]
        ]
        headings = ["ID", "REVISION", "ASKED", "USER", "TOOL", "ARGUMENTS"]
        output.print_table(headings, rows, empty="No request waits for the permissions that you gave.")
    if len(found) > limit:
        output.print_note("There are newer requests. Raise --limit to see them.", "dim")


@app.command()
def approve(
    request_id: IdArgument,
    agent: AgentOption = None,
    user: UserOption = None,
    permissions: PermissionOption = None,
    revision: RevisionOption = None,
    yes: YesOption = False,
) -> None:
    """Show a request, and approve it. Its call runs now, as the user who asked."""
    with _open_reviewer(agent, user, permissions) as reviewer:
        report = reviewer.approve(request_id, revision, ask=not yes)
    output.print_line(report)


@app.command()
def edit(
    request_id: IdArgument,
    args: Annotated[str, typer.Option(metavar="JSON", help="All of the call's arguments.")],
    agent: AgentOption = None,
    user: UserOption = None,
    permissions: PermissionOption = None,
    revision: RevisionOption = None,
    yes: YesOption = False,
) -> None:
    """Show a request with other arguments, and approve that."""
    with _open_reviewer(agent, user, permissions) as reviewer:
        report = reviewer.edit(request_id, args, revision, ask=not yes)
    output.print_line(report)


@app.command()
def reject(
    request_id: IdArgument,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why. The model tells the user.")] = "",
    agent: AgentOption = None,
    user: UserOption = None,
    permissions: PermissionOption = None,
    revision: RevisionOption = None,
) -> None:
    """Reject a request."""
    with _open_reviewer(agent, user, permissions) as reviewer:
        report = reviewer.reject(request_id, reason, revision)
    output.print_line(report)


@contextmanager
def _open_reviewer(reference: str | None, user: str | None, permissions: list[str] | None) -> Iterator["Reviewer"]:
    # The default agent could have the same name as the request's own, and would take the call without having its tool.
    if reference is None:
        raise InvalidInputError("Name the agent whose calls these are, as in --agent shop.py:agent.")
    environment.load_for(reference)

    from treadle.cli.loading import open_agents
    from treadle.cli.reviewer import Reviewer
    from treadle.state.context import Context

    approver = Context(user_or_default(user), permissions=permissions or ())
    with redirect_stdout(sys.stderr), open_agents(reference) as loaded:
        yield Reviewer(loaded.agents, approver)
