"""`treadle audit`, which lists recorded tool calls, shows their history, settles outcomes, and undoes calls."""

import sys
from contextlib import redirect_stdout
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any, Literal
from uuid import UUID

import typer

from treadle.cli import environment, escaping, output
from treadle.cli.options import JsonOption, YesOption, confirm, pass_to_subcommand, user_or_default
from treadle.errors import InvalidInputError, NotFoundError, TreadleError

if TYPE_CHECKING:
    from treadle.store.audit import AuditEntry

app = typer.Typer(name="audit")

# This repeats the store's `AuditOutcome`, since importing the store would slow --help.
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
_UNDO_WORDS = {
    "pending": "undo requested",
    "running": "being undone",
    "succeeded": "undone",
    "failed": "undo failed",
    "unknown": "undo unconfirmed",
}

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
    fields["UNDOES"] = entry.undo_of
    if entry.undo:
        fields["ITS UNDO"] = entry.undo["key"]
    if entry.can_undo:
        fields["TO UNDO IT"] = f"treadle audit undo {entry.key} --agent AGENT"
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


@app.command()
def undo(
    key: KeyArgument,
    agent: Annotated[str, typer.Option("--agent", metavar="AGENT", help="The agent or the project that has the tool.")],
    yes: YesOption = False,
) -> None:
    """Undo a call with its tool's undo=, in this process and at most once. One that has failed is tried again."""
    environment.load_for(agent)

    from treadle import loops
    from treadle.cli.loading import open_agents
    from treadle.store import audit, outcomes

    with redirect_stdout(sys.stderr), open_agents(agent) as loaded:
        database = loaded.agents[0].host.database
        entry = loops.call(audit.get(database, key))
        record = loops.call(outcomes.find(database, str(entry.key)))
        owner = next((each for each in loaded.agents if record and each.name == record.origin.agent), loaded.agents[0])
        output.print_line(f"{entry.tool} {escaping.as_json(entry.args)}, called for {entry.user_id}")
        if entry.can_undo and not yes:
            confirm("Undo it?")
        entry = owner.undo(key, by=user_or_default(None))

    ending = entry.undo or {"key": None, "outcome": "pending"}
    if ending["outcome"] in ("failed", "unknown"):
        words = _UNDO_WORDS[ending["outcome"]]
        raise TreadleError(f"{entry.tool} {entry.key}: {words}. See `treadle audit show {ending['key']}`.")
    output.print_line(f"{entry.tool} {entry.key}: {_UNDO_WORDS[ending['outcome']]}.")


def _describe_outcome(entry: "AuditEntry") -> str:
    if entry.undo is None:
        return entry.outcome
    return f"{entry.outcome}, {_UNDO_WORDS[entry.undo['outcome']]}"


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
        _describe_outcome(entry),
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
