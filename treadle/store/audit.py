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


# The ledger has no outcomes "lapsed" and "refused", so the approval supplies those.
_IN_LEDGER = """
SELECT key, audit.user_id, audit.thread_id, audit.tool, audit.args, approver,
    coalesce(decided_by, approver) AS decided_by,
    CASE WHEN status IN ('lapsed', 'refused') THEN status ELSE outcome END AS outcome, outcome AS ledger_outcome,
    note, settled_by, started_at, finished_at
FROM audit LEFT JOIN approvals USING (key)
"""
_ONLY_ASKED = """
SELECT key, user_id, thread_id, tool, coalesce(nullif((edit->'args')::jsonb, 'null'), args::jsonb) AS args,
    CASE WHEN status = 'approved' THEN decided_by END AS approver, decided_by,
    CASE WHEN is_open AND status <> 'rejected' AND expires_at < now() THEN 'expired' ELSE status END AS outcome,
    NULL AS ledger_outcome, reason AS note, NULL AS settled_by, asked_at AS started_at, NULL::timestamptz AS finished_at
FROM approvals WHERE NOT is_in_ledger AND NOT EXISTS (SELECT FROM ledger WHERE key = approvals.key)
"""
_LEDGER_OUTCOMES = {"lapsed": "expired", "refused": "declined"}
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
    among: list[str] | None = None,
    tool: str | None = None,
    outcome: AuditOutcome | None = None,
    limit: int | None = None,
    offset: int = 0,
) -> list[AuditEntry]:
    """Return the entries that match every filter given, the newest first. `among` lists the threads to look in."""
    filters = {"key": key, "user_id": user_id, "thread_id": thread_id, "tool": tool, "outcome": outcome}
    given = {column: clean(value) for column, value in filters.items() if value is not None}
    conditions = [f"{column} = %({column})s" for column in given] or ["true"]
    if among is not None:
        conditions.append("thread_id = ANY(%(among)s)")
        given["among"] = among
    ledger_conditions = list(conditions)
    if outcome:
        # This repeats the filter in a form that needs no join.
        ledger_conditions.append("ledger_outcome = %(ledger_outcome)s")
        given["ledger_outcome"] = _LEDGER_OUTCOMES.get(outcome, outcome)

    # Each table is cut to a page by its own index before the two are merged.
    page = (
        f"{_newest(_IN_LEDGER, ledger_conditions)} UNION ALL {_newest(_ONLY_ASKED, conditions)}"
        " ORDER BY started_at DESC LIMIT %(limit)s OFFSET %(offset)s"
    )
    rows = await database.fetch(
        f"SELECT call.*, {_DETAILS} FROM ({page}) AS call ORDER BY started_at DESC",
        given | {"limit": limit, "offset": offset},
    )
    for row in rows:
        del row["ledger_outcome"]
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
    [entry] = entries
    # The same finding may be sent twice, as when a connection breaks after the commit.
    is_repeat = (entry.outcome, entry.settled_by, entry.note) == (outcome, clean(by), clean(note))
    if not (settled or is_repeat):
        raise InvalidInputError(f"Only an unknown outcome can be settled, and this one is {entry.outcome}.")
    return entry


def _newest(calls: str, conditions: list[str]) -> str:
    where = " AND ".join(conditions)
    limit = "%(limit)s::bigint + %(offset)s"
    return f"(SELECT * FROM ({calls}) AS calls WHERE {where} ORDER BY started_at DESC LIMIT {limit})"
