"""The audit: every call that was an effect or was put to a person, read from the ledger and the approvals."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from treadle.errors import InvalidInputError, NotFoundError
from treadle.state.values import clean, to_json
from treadle.store import ledger
from treadle.store.database import Database

AuditOutcome = Literal[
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


@dataclass(frozen=True)
class AuditEntry:
    """One call. `key` is its idempotency key."""

    key: UUID
    parent_key: UUID | None
    """For a nested call, the key of the call within which it was made."""
    user_id: str
    thread_id: str
    tool: str
    args: dict[str, Any]
    approver: str | None
    decided_by: str | None
    """Who approved, edited, rejected or declined it last."""
    outcome: AuditOutcome
    note: str
    settled_by: str | None
    started_at: datetime
    finished_at: datetime | None
    history: list[dict[str, Any]]
    """Each question, decision and outcome, the oldest first."""

    def to_dict(self) -> dict[str, Any]:
        return {name: to_json(value) for name, value in vars(self).items()}


# The first part is the ledger. It has no outcomes "lapsed" and "refused", so the approval supplies those.
# The second part is the questions whose calls have not reached the ledger.
_CALLS = """
SELECT audit.key, audit.user_id, audit.thread_id, audit.tool, audit.args, approver,
    coalesce(approval.decided_by, approver) AS decided_by,
    CASE WHEN approval.status IN ('lapsed', 'refused') THEN approval.status ELSE outcome END AS outcome,
    note, settled_by, started_at, finished_at
FROM audit LEFT JOIN LATERAL (
    SELECT status, decided_by FROM approvals WHERE key = audit.key ORDER BY is_open, asked_at DESC LIMIT 1
) AS approval ON true
UNION ALL
SELECT key, user_id, thread_id, tool, coalesce(nullif((edit->'args')::jsonb, 'null'), args::jsonb),
    CASE WHEN status = 'approved' THEN decided_by END, decided_by,
    CASE WHEN is_open AND status <> 'rejected' AND expires_at < now() THEN 'expired' ELSE status END,
    reason, NULL, asked_at, NULL
FROM approvals AS approval
WHERE NOT EXISTS (SELECT FROM ledger WHERE key = approval.key)
    AND NOT EXISTS (SELECT FROM approvals WHERE key = approval.key AND asked_at > approval.asked_at)
"""
_DETAILS = """
(SELECT parent_key FROM nested_calls WHERE key = call.key),
(
    SELECT coalesce(json_agg(
        json_build_object('event', event, 'by', actor, 'args', args, 'note', note, 'at', happened_at) ORDER BY id
    ), '[]') FROM call_history WHERE key = call.key
) AS history
"""


async def search(
    database: Database,
    *,
    key: str | None = None,
    user_id: str | None = None,
    thread_id: str | None = None,
    tool: str | None = None,
    outcome: AuditOutcome | None = None,
    limit: int | None = None,
    offset: int = 0,
) -> list[AuditEntry]:
    """Return the entries that match every filter given, the newest first."""
    filters = {"key": key, "user_id": user_id, "thread_id": thread_id, "tool": tool, "outcome": outcome}
    given = {column: clean(value) for column, value in filters.items() if value is not None}
    where = " AND ".join(f"{column} = %s" for column in given) or "true"
    page = f"SELECT * FROM ({_CALLS}) AS calls WHERE {where} ORDER BY started_at DESC LIMIT %s OFFSET %s"
    rows = await database.fetch(
        f"SELECT call.*, {_DETAILS} FROM ({page}) AS call ORDER BY started_at DESC", [*given.values(), limit, offset]
    )
    return [AuditEntry(**row) for row in rows]


async def settle(
    database: Database, key: str, outcome: Literal["succeeded", "failed"], *, by: str, note: str = ""
) -> AuditEntry:
    """Record what an operator found out about a call whose outcome was unknown."""
    try:
        key = str(UUID(key))
    except ValueError:
        raise InvalidInputError(f"{key!r} is not a key. Copy one whole from `treadle audit`.") from None
    settled = await ledger.settle(database, key, outcome, by=by, note=note)
    entries = await search(database, key=key)
    if not entries:
        raise NotFoundError(f"The audit has no call {key}.")
    if not settled:
        raise InvalidInputError(f"Only an unknown outcome can be settled, and this one is {entries[0].outcome}.")
    return entries[0]
