"""Reading the ledger, and settling what it does not know."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from treadle.errors import InvalidInputError, NotFoundError
from treadle.state.values import clean, to_json
from treadle.store.database import Database

Outcome = Literal["running", "succeeded", "failed", "unknown", "rejected", "declined", "expired"]


@dataclass(frozen=True)
class Entry:
    """One call that was an effect, or was put to a person. `key` is its idempotency key."""

    key: UUID
    user_id: str
    thread_id: str
    message_id: str | None
    tool: str
    args: dict[str, Any]
    approver: str | None
    outcome: Outcome
    note: str
    settled_by: str | None
    started_at: datetime
    finished_at: datetime | None
    result: bytes | None = field(default=None, repr=False)

    def to_dict(self) -> dict[str, Any]:
        return {k: to_json(v) for k, v in vars(self).items() if k not in ("result", "message_id")}


_WITHOUT_RESULT = ", ".join(name for name in Entry.__annotations__ if name != "result")


async def find(database: Database, key: str) -> Entry | None:
    rows = await database.fetch("SELECT * FROM audit WHERE key = %s", [key])
    return Entry(**rows[0]) if rows else None


async def search(
    database: Database,
    *,
    user_id: str | None = None,
    thread_id: str | None = None,
    tool: str | None = None,
    outcome: Outcome | None = None,
    limit: int | None = None,
    offset: int = 0,
) -> list[Entry]:
    """Entries that match every filter given, the newest first."""
    filters = {"user_id": user_id, "thread_id": thread_id, "tool": tool, "outcome": outcome}
    given = {column: clean(value) for column, value in filters.items() if value is not None}
    where = " AND ".join(f"{column} = %s" for column in given) or "true"
    rows = await database.fetch(
        f"SELECT {_WITHOUT_RESULT} FROM audit WHERE {where} ORDER BY started_at DESC LIMIT %s OFFSET %s",
        [*given.values(), limit, offset],
    )
    return [Entry(**row) for row in rows]


async def settle(
    database: Database, key: str, outcome: Literal["succeeded", "failed"], *, by: str, note: str = ""
) -> Entry:
    """Record what an operator found out about a call whose outcome was unknown."""
    try:
        UUID(key)
    except ValueError:
        raise InvalidInputError(f"{key!r} is not a key. Copy one whole from `treadle audit`.") from None
    settled = await database.fetch(
        "UPDATE ledger SET outcome = %s, settled_by = %s, note = %s, finished_at = now()"
        " WHERE key = (SELECT key FROM audit WHERE key = %s AND outcome = 'unknown')"
        " AND outcome IN ('running', 'unknown') RETURNING key",
        [outcome, clean(by), clean(note), key],
    )
    entry = await find(database, key)
    if entry is None:
        raise NotFoundError(f"The audit has no call {key}.")
    if not settled:
        raise InvalidInputError(f"Only an unknown outcome can be settled, and this one is {entry.outcome}.")
    return entry
