"""The audit: every call that was an effect or was put to a person, and all that staff have read and done."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from treadle.errors import NotFoundError
from treadle.state.effects import Finding
from treadle.state.values import clean, to_json
from treadle.store import ledger, outcomes
from treadle.store.database import Database

AuditOutcome = Literal[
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
    can_undo: bool = False
    """Whether it has succeeded, has `undo=`, and is not being undone or undone already."""
    undo: dict[str, Any] | None = None
    """The `key` and the `outcome` of its undo, once that has been asked for."""
    undo_of: UUID | None = None
    """If this is an undo, the key of the call that it undoes."""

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
        THEN status
        WHEN outcome = 'running' AND (SELECT stage FROM ledger WHERE key = audit.key) = 'waiting' THEN 'waiting'
        ELSE outcome END AS outcome,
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
_LEDGER_OUTCOMES = {
    "lapsed": ledger.REFUSED,
    "refused": ledger.REFUSED,
    "withdrawn": ledger.REFUSED,
    "waiting": ("running",),
}
_IS_FAILED_UNDO = """(
    outcome = 'failed' AND settled_by IS NULL
    AND EXISTS (SELECT FROM ledger WHERE key = entries.key AND undo_of IS NOT NULL)
)"""
_CAN_SETTLE = f"outcome IN ('waiting', 'unknown') OR {_IS_FAILED_UNDO}"
# A call stays in sight of the person who has asked for its undo.
_CAN_UNDO = f"""{_IS_FAILED_UNDO} OR outcome = 'succeeded' AND (
    EXISTS (SELECT FROM ledger WHERE key = entries.key AND can_undo)
        AND NOT EXISTS (SELECT FROM ledger WHERE undo_of = entries.key AND outcome <> 'failed')
    OR EXISTS (SELECT FROM call_history WHERE key = entries.key AND event = 'undo requested' AND actor = %(seen_by)s)
)"""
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
    "needs_person": """key IN (
        SELECT key FROM ledger WHERE outcome IN ('running', 'unknown') AND NOT reconciles
        UNION ALL SELECT key FROM ledger WHERE undo_of IS NOT NULL AND outcome = 'failed' AND settled_by IS NULL
    ) AND outcome IN ('unknown', 'failed')""",
    "last_time": "started_at <= %(last_time)s",
    "last_key": "(started_at < %(last_time)s OR key < %(last_key)s)",
}
_DETAILS = """
(SELECT parent_key FROM nested_calls WHERE key = call.key),
(
    SELECT coalesce(json_agg(
        json_build_object('event', event, 'by', actor, 'args', args, 'note', note, 'at', happened_at) ORDER BY id
    ), '[]') FROM call_history WHERE key = call.key
) AS history,
EXISTS (
    SELECT FROM ledger WHERE key = call.key AND outcome = 'succeeded' AND can_undo
        AND NOT EXISTS (SELECT FROM ledger WHERE undo_of = call.key AND outcome <> 'failed')
        AND NOT EXISTS (SELECT FROM schedules WHERE kind = 'undo' AND subject = call.key::text)
) AS can_undo,
coalesce(
    (SELECT json_build_object('key', NULL, 'outcome', 'pending')
        FROM schedules WHERE kind = 'undo' AND subject = call.key::text),
    (SELECT json_build_object('key', key, 'outcome', audit.outcome)
        FROM ledger JOIN audit USING (key) WHERE undo_of = call.key)
) AS undo,
(SELECT undo_of FROM ledger WHERE key = call.key)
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
    may_settle: bool = False,
    may_undo: bool = False,
    since: datetime | None = None,
    until: datetime | None = None,
    older_than: AuditEntry | None = None,
    only_calls: bool = False,
    needs_person: bool = False,
    oldest_first: bool = False,
    limit: int | None = None,
    offset: int = 0,
) -> list[AuditEntry]:
    """Return the entries that match every filter given, the newest first.

    Args:
        among: The threads to look in.
        actor: Who decided or settled a call, or the member of staff who read or acted.
        seen_by: The same filter again, for a reader who may see only their own decisions.
        may_settle: Whether that reader also sees the calls that can be settled.
        may_undo: Whether they also see those that can be undone.
        older_than: The last entry of the previous page. Unlike an offset, it is not moved by new entries.
        only_calls: Whether to leave out what staff have read and done.
        needs_person: Only the unknown outcomes that no worker is finding out, and the undos that have failed.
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
        "needs_person": needs_person or None,
    }
    if older_than:
        filters |= {"last_time": older_than.started_at, "last_key": str(older_than.key)}
    given = {name: clean(value) for name, value in filters.items() if value is not None}
    in_sight = [_CONDITIONS["seen_by"]]
    if may_settle:
        in_sight.append(_CAN_SETTLE)
    if may_undo:
        in_sight.append(_CAN_UNDO)
    by_name = _CONDITIONS | {"seen_by": f"({' OR '.join(in_sight)})"}
    conditions = [by_name[name] for name in given] or ["true"]
    ledger_conditions = list(conditions)
    if outcome:
        # These repeat the filter in forms that need no join.
        ledger_conditions.append("ledger_outcome = ANY(%(ledger_outcomes)s)")
        given["ledger_outcomes"] = list(_LEDGER_OUTCOMES.get(outcome, [outcome]))
    if outcome in ("running", "waiting", "unknown"):
        ledger_conditions.append("key IN (SELECT key FROM ledger WHERE outcome IN ('running', 'unknown'))")

    order = "started_at DESC, key DESC"
    if oldest_first:
        order = "started_at, key"
    # Each table is cut to a page by its own index before they are merged.
    pages = [_page(_IN_LEDGER, ledger_conditions, order), _page(_ONLY_ASKED, conditions, order)]
    if not (only_calls or needs_person) and outcome in (None, "succeeded"):
        pages.append(_page(_BY_STAFF, conditions, order))
    merged = f"{' UNION ALL '.join(pages)} ORDER BY {order} LIMIT %(limit)s OFFSET %(offset)s"
    rows = await database.fetch(
        f"SELECT call.*, {_DETAILS} FROM ({merged}) AS call ORDER BY {order}",
        given | {"limit": limit, "offset": offset},
    )
    for row in rows:
        del row["ledger_outcome"]
    return [AuditEntry(**row) for row in rows]


async def get(database: Database, key: str) -> AuditEntry:
    """Return the call with this key."""
    entries = await search(database, key=outcomes.check_key(key), only_calls=True)
    if not entries:
        raise NotFoundError(f"The audit has no call {key}.")
    return entries[0]


async def settle(
    database: Database, key: str, outcome: Finding, *, by: str, note: str = "", result: Any = None
) -> AuditEntry:
    """Record what became of a call that waits for its result, or whose outcome is unknown, and tell its thread."""
    await outcomes.settle(database, outcomes.check_key(key), outcomes.Settlement(outcome, by, result, note))
    return await get(database, key)


def _page(entries: str, conditions: list[str], order: str) -> str:
    where = " AND ".join(conditions)
    limit = "%(limit)s::bigint + %(offset)s"
    return f"(SELECT * FROM ({entries}) AS entries WHERE {where} ORDER BY {order} LIMIT {limit})"
