"""`treadle audit`, which lists recorded tool calls and settles those whose outcome is unknown."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from treadle.cli import escaping, output
from treadle.cli.options import JsonOption, user_or_default

if TYPE_CHECKING:
    from treadle.store.audit import AuditEntry

app = typer.Typer(name="audit")

# This repeats the store's `Outcome`, since importing the store would slow --help.
Outcome = Literal[
    "pending",
    "approved",
    "running",
    "succeeded",
    "failed",
    "unknown",
    "rejected",
    "declined",
    "expired",
    "lapsed",
    "refused",
    "withdrawn",
]

_HEADINGS = ["KEY", "STARTED", "USER", "THREAD", "TOOL", "APPROVER", "OUTCOME", "ARGUMENTS", "NOTE"]


@app.callback(invoke_without_command=True)
def _audit(
    context: typer.Context,
    user: Annotated[str | None, typer.Option("--user", metavar="USER", help="Only this user's calls.")] = None,
    thread: Annotated[str | None, typer.Option(metavar="ID", help="Only this thread's calls.")] = None,
    outcome: Annotated[Outcome | None, typer.Option(help="Only calls with this outcome.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=2**31, metavar="N", help="How many, from the newest.")] = 100,
    as_json: JsonOption = False,
) -> None:
    """Show who called what, who approved, and the outcome."""
    if context.invoked_subcommand:
        return
    from treadle import loops
    from treadle.cli.storage import open_database
    from treadle.store import audit

    with open_database() as database:
        found = loops.call(audit.search(database, user_id=user, thread_id=thread, outcome=outcome, limit=limit + 1))
    if as_json:
        output.write_json([entry.to_dict() for entry in found[:limit]])
    else:
        rows = [_table_row(entry) for entry in found[:limit]]
        output.print_table(_HEADINGS, rows, empty="The audit has no such calls.")
    if len(found) > limit:
        output.print_note("There are older calls. Raise --limit to see them.", "dim")


@app.command()
def settle(
    key: Annotated[str, typer.Argument(metavar="KEY", help="The call's key, from `treadle audit`.")],
    outcome: Annotated[Literal["succeeded", "failed"], typer.Argument(metavar="OUTCOME", help="What really happened.")],
    note: Annotated[str, typer.Option(metavar="TEXT", help="How you found out.")] = "",
) -> None:
    """Record what became of a call whose outcome is unknown."""
    from treadle import loops
    from treadle.cli.storage import open_database
    from treadle.store import audit

    with open_database() as database:
        entry = loops.call(audit.settle(database, key, outcome, by=user_or_default(None), note=note))
    output.print_line(f"Settled {entry.tool} {entry.key} as {entry.outcome}.")


def _table_row(entry: "AuditEntry") -> list[object]:
    note = entry.note
    if entry.settled_by:
        note = f"(settled by {entry.settled_by}) {note}"
    return [
        entry.key,
        output.local_time(entry.started_at),
        entry.user_id,
        entry.thread_id,
        entry.tool,
        entry.approver,
        entry.outcome,
        escaping.as_json(entry.args),
        note,
    ]
