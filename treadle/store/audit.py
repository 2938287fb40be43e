"""The audit: every call that was an effect or was put to a person, and all that staff have read and done."""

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
    """One call, whose `key` is its idempotency key. Or a reading or action of staff, with a tool like "staff:read"."""

    key: UUID
    parent_key: UUID | None
    """For a nested call, the key of the call within which it was made."""
    user_id: str
    thread_id: str
    tool: str
    args: dict[str, Any]
    approver: str | None
    decided_by: str | None
    """Who approved, edited, rejected or declined it last. Or the member of staff."""
    outcome: AuditOutcome
    note: str
    settled_by: str | None
    started_at: datetime
    finished_at: datetime | None
    history: list[dict[str, Any]]
    """Each question, decision and outcome, the oldest first."""

    def to_dict(self) -> dict[str, Any]:
        return {name: to_json(value) for name, value in vars(self).items()}


# A turn that has paused for a review hears of its withdrawal as a rejection.
_WITHDRAWN_BY_REQUESTER = "status = 'rejected' AND approver_permission IS NOT NULL AND decided_by = approvals.user_id"

# The ledger has no outcomes "lapsed", "refused" and "withdrawn", so the approval supplies those.
_IN_LEDGER = f"""
SELECT key, audit.user_id, audit.thread_id, audit.tool, audit.args, approver,
    coalesce(decided_by, approver) AS decided_by,
    CASE WHEN {_WITHDRAWN_BY_REQUESTER} THEN 'withdrawn'
        WHEN status IN ('lapsed', 'refused', 'withdrawn') AND outcome IN ('rejected', 'declined', 'expired')
        THEN status ELSE outcome END AS outcome,
    outcome AS ledger_outcome, note, settled_by, started_at, finished_at
FROM audit LEFT JOIN approvals USING (key)
"""
_ONLY_ASKED = f"""
SELECT key, user_id, thread_id, tool, coalesce(nullif((edit->'args')::jsonb, 'null'), args::jsonb) AS args,
    CASE WHEN status = 'approved' THEN decided_by END AS approver, decided_by,
    CASE WHEN {_WITHDRAWN_BY_REQUESTER} THEN 'withdrawn'
        WHEN is_open AND status <> 'rejected' AND expires_at < now() THEN 'expired' ELSE status END AS outcome,
    NULL AS ledger_outcome, reason AS note, NULL AS settled_by, asked_at AS started_at, NULL::timestamptz AS finished_at
FROM approvals WHERE NOT is_in_ledger AND NOT EXISTS (SELECT FROM ledger WHERE key = approvals.key)
"""
_BY_STAFF = """
SELECT id AS key, user_id, thread_id, 'staff:' || action AS tool, details AS args, NULL AS approver,
    member AS decided_by, 'succeeded' AS outcome, NULL AS ledger_outcome, '' AS note, NULL AS settled_by,
    happened_at AS started_at, happened_at AS finished_at
FROM staff_actions
"""
_LEDGER_OUTCOMES = {"lapsed": ledger.REFUSED, "refused": ledger.REFUSED, "withdrawn": ledger.REFUSED}
_CONDITIONS = {
    "key": "key = %(key)s",
    "user_id": "user_id = %(user_id)s",
    "thread_id": "thread_id = %(thread_id)s",
    "among": "thread_id = ANY(%(among)s)",
    "tool": "tool = %(tool)s",
    "outcome": "outcome = %(outcome)s",
    "actor": "%(actor)s IN (decided_by, settled_by)",
    "seen_by": "%(seen_by)s IN (decided_by, settled_by)",
    "since": "started_at >= %(since)s",
    "until": "started_at < %(until)s",
    "last_time": "started_at <= %(last_time)s",
    "last_key": "(started_at < %(last_time)s OR key < %(last_key)s)",
}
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
    actor: str | None = None,
    seen_by: str | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
    older_than: AuditEntry | None = None,
    only_calls: bool = False,
    oldest_first: bool = False,
    limit: int | None = None,
    offset: int = 0,
) -> list[AuditEntry]:
    """Return the entries that match every filter given, the newest first.

    Args:
        among: The threads to look in.
        actor: Who decided or settled a call, or the member of staff who read or acted.
        seen_by: The same filter again, for a reader who may see only their own decisions.
        older_than: The last entry of the previous page. Unlike an offset, it is not moved by new entries.
        only_calls: Whether to leave out what staff have read and done.
    """
    filters: dict[str, Any] = {
        "key": key,
        "user_id": user_id,
        "thread_id": thread_id,
        "among": among,
        "tool": tool,
        "outcome": outcome,
        "actor": actor,
        "seen_by": seen_by,
        "since": since,
        "until": until,
    }
    if older_than:
        filters |= {"last_time": older_than.started_at, "last_key": str(older_than.key)}
    given = {name: clean(value) for name, value in filters.items() if value is not None}
    conditions = [_CONDITIONS[name] for name in given] or ["true"]
    ledger_conditions = list(conditions)
    if outcome:
        # These repeat the filter in forms that need no join.
        ledger_conditions.append("ledger_outcome = ANY(%(ledger_outcomes)s)")
        given["ledger_outcomes"] = list(_LEDGER_OUTCOMES.get(outcome, [outcome]))
    if outcome in ("running", "unknown"):
        ledger_conditions.append("key IN (SELECT key FROM ledger WHERE outcome IN ('running', 'unknown'))")

    order = "started_at DESC, key DESC"
    if oldest_first:
        order = "started_at, key"
    # Each table is cut to a page by its own index before they are merged.
    pages = [_page(_IN_LEDGER, ledger_conditions, order), _page(_ONLY_ASKED, conditions, order)]
    if not only_calls and outcome in (None, "succeeded"):
        pages.append(_page(_BY_STAFF, conditions, order))
    merged = f"{' UNION ALL '.join(pages)} ORDER BY {order} LIMIT %(limit)s OFFSET %(offset)s"
    rows = await database.fetch(
        f"SELECT call.*, {_DETAILS} FROM ({merged}) AS call ORDER BY {order}",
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
    entries = await search(database, key=key, only_calls=True)
    if not entries:
        raise NotFoundError(f"The audit has no call {key}.")
    [entry] = entries
    # The same finding may be sent twice, as when a connection breaks after the commit.
    is_repeat = (entry.outcome, entry.settled_by, entry.note) == (outcome, clean(by), clean(note))
    if not (settled or is_repeat):
        settler = f" {entry.settled_by} has settled it." if entry.settled_by else ""
        raise InvalidInputError(f"Only an unknown outcome can be settled, and this one is {entry.outcome}.{settler}")
    return entry


def _page(entries: str, conditions: list[str], order: str) -> str:
    where = " AND ".join(conditions)
    limit = "%(limit)s::bigint + %(offset)s"
    return f"(SELECT * FROM ({entries}) AS entries WHERE {where} ORDER BY {order} LIMIT {limit})"
