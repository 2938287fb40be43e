"""`treadle audit`, which lists recorded tool calls, shows their history, and settles unknown outcomes."""

from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any, Literal
from uuid import UUID

import typer

from treadle.cli import escaping, output
from treadle.cli.options import JsonOption, pass_to_subcommand, user_or_default
from treadle.errors import InvalidInputError, NotFoundError

if TYPE_CHECKING:
    from treadle.store.audit import AuditEntry

app = typer.Typer(name="audit")

# This repeats the store's `Outcome`, since importing the store would slow --help.
Outcome = Literal[
    "pending",
    "approved",
    "running",
    "waiting",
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

_HEADINGS = ["KEY", "STARTED", "USER", "THREAD", "TOOL", "DECIDED BY", "OUTCOME", "ARGUMENTS", "NOTE"]
_HISTORY_HEADINGS = ["WHEN", "EVENT", "BY", "ARGUMENTS", "NOTE"]

KeyArgument = Annotated[str, typer.Argument(metavar="KEY", help="The call's key, from `treadle audit`.")]


@app.callback(invoke_without_command=True)
def _audit(
    context: typer.Context,
    user: Annotated[str | None, typer.Option("--user", metavar="USER", help="Only this user's calls.")] = None,
    thread: Annotated[str | None, typer.Option(metavar="ID", help="Only this thread's calls.")] = None,
    outcome: Annotated[Outcome | None, typer.Option(help="Only calls with this outcome.")] = None,
    tool: Annotated[str | None, typer.Option(metavar="NAME", help="Only this tool, such as staff:read.")] = None,
    actor: Annotated[str | None, typer.Option(metavar="USER", help="Only what this person decided or did.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=2**31, metavar="N", help="How many, from the newest.")] = 100,
    as_json: JsonOption = False,
) -> None:
    """Show who called what, who decided, and the outcome, and what staff have read and done."""
    if context.invoked_subcommand:
        pass_to_subcommand(context, as_json=as_json)
        return
    from treadle import loops
    from treadle.cli.storage import open_database
    from treadle.store import audit

    with open_database() as database:
        search = audit.search(
            database, user_id=user, thread_id=thread, tool=tool, outcome=outcome, actor=actor, limit=limit + 1
        )
        found = loops.call(search)
    if as_json:
        output.write_json([entry.to_dict() for entry in found[:limit]])
    else:
        rows = [_table_row(entry) for entry in found[:limit]]
        output.print_table(_HEADINGS, rows, empty="The audit has no such calls.")
    if len(found) > limit:
        output.print_note("There are older calls. Raise --limit to see them.", "dim")


@app.command()
def show(key: KeyArgument, as_json: JsonOption = False) -> None:
    """Show one call, with each question, decision and outcome."""
    from treadle import loops
    from treadle.cli.storage import open_database
    from treadle.store import audit

    try:
        key = str(UUID(key))
    except ValueError:
        raise InvalidInputError(f"{key!r} is not a key. Copy one whole from `treadle audit`.") from None
    with open_database() as database:
        found = loops.call(audit.search(database, key=key))
    if not found:
        raise NotFoundError(f"The audit has no call {key}.")

    entry = found[0]
    if as_json:
        output.write_json(entry.to_dict())
        return
    fields = dict(zip(_HEADINGS, _table_row(entry), strict=True))
    fields["WITHIN"] = entry.parent_key
    output.print_fields({name: str(value) for name, value in fields.items() if value})
    output.print_line()
    rows = [_history_row(event) for event in entry.history]
    output.print_table(_HISTORY_HEADINGS, rows, empty="No history was recorded for this call.")


@app.command()
def settle(
    key: KeyArgument,
    outcome: Annotated[Literal["succeeded", "failed"], typer.Argument(metavar="OUTCOME", help="What really happened.")],
    result: Annotated[str | None, typer.Option(metavar="TEXT", help="What the agent is told.")] = None,
    note: Annotated[str, typer.Option(metavar="TEXT", help="How you found out.")] = "",
) -> None:
    """Record what became of a call that waits for its result, or whose outcome is unknown."""
    from treadle import loops
    from treadle.cli.storage import open_database
    from treadle.store import audit

    with open_database() as database:
        entry = loops.call(audit.settle(database, key, outcome, by=user_or_default(None), note=note, result=result))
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
        entry.decided_by,
        entry.outcome,
        escaping.as_json(entry.args),
        note,
    ]


def _history_row(event: dict[str, Any]) -> list[object]:
    arguments = None
    if event["args"] is not None:
        arguments = escaping.as_json(event["args"])
    return [
        output.local_time(datetime.fromisoformat(event["at"])),
        event["event"],
        event["by"],
        arguments,
        event["note"],
    ]
