"""The rows of `ledger` whose outcome comes after their turn, and telling their threads of it.

`ledger.py` has the claim and the tool's own result, and `undos.py` the rows that undo others.
"""

import json
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any
from uuid import UUID

from psycopg.rows import DictRow
from psycopg.types.json import Json

from treadle.errors import ConflictError, ContradictionError, InvalidInputError, NotFoundError
from treadle.state.effects import Finding, Stage, UnfinishedCall
from treadle.state.removed import REMOVED_ARGS, REMOVED_TEXT
from treadle.state.values import check_json, clean, to_json
from treadle.store import sagas, schedules, updates
from treadle.store.connection import Connection
from treadle.store.database import Database
from treadle.store.ledger import Origin, Outcome

RECONCILED = "reconcile="
"""Who has settled a call whose provider was asked. It is no user's id in practice, and reads well in the audit."""
MAX_RESULT_CHARS = 100_000

_SELECT = """
SELECT key::text, ledger.user_id, ledger.thread_id, ledger.tool, ledger.args, audit.outcome, ledger.note,
    ledger.settled_by, ledger.started_at, origin, owner, value, stage, attempt, reconciles, can_undo, undo_of::text,
    extract(epoch FROM now() - coalesce(attempted_at, ledger.started_at))::float AS attempt_seconds,
    extract(epoch FROM now() - CASE WHEN stage = 'waiting' THEN alive_until ELSE attempted_at END)::float
        AS overdue_seconds,
    EXISTS (SELECT FROM sagas WHERE sagas.key = ANY(saga_keys) AND status = 'undoing') AS is_being_undone,
    EXISTS (
        SELECT FROM sagas WHERE sagas.key = ANY(ledger.saga_keys) AND status = 'open'
            AND NOT EXISTS (SELECT FROM ledger AS saga WHERE saga.key = sagas.key AND saga.stage = 'waiting')
    ) AS is_in_open_saga
FROM ledger JOIN audit USING (key)
"""
_SETTLE = """
UPDATE ledger SET
    outcome = %(outcome)s, settled_by = %(by)s, note = %(note)s, finished_at = now(), result = NULL,
    value = CASE WHEN message_id IS NOT NULL OR can_undo THEN %(value)s::json END
WHERE key = %(key)s
"""
_LIST_UNFINISHED = """
SELECT key::text, origin->>'call_id' AS call_id, tool AS name, args, stage, started_at,
    (SELECT data->'progress' FROM schedules WHERE kind = 'background' AND subject = key::text) AS progress,
    CASE WHEN stage = 'waiting' THEN alive_until END AS expires_at
FROM ledger WHERE user_id = %s AND thread_id = %s AND stage IS NOT NULL AND outcome = 'running'
    AND message_id IS NOT NULL AND (stage <> 'waiting' OR alive_until > now())
ORDER BY started_at
"""


@dataclass(frozen=True)
class EffectRecord:
    """A row of the ledger, with all that is needed to finish or undo its call."""

    key: str
    user_id: str
    thread_id: str
    tool: str
    args: dict[str, Any]
    outcome: Outcome
    note: str
    settled_by: str | None
    started_at: datetime
    origin: Origin
    owner: bytes | None = field(repr=False)
    value: Any
    stage: Stage | None
    attempt: UUID
    reconciles: bool
    can_undo: bool
    undo_of: str | None
    attempt_seconds: float
    """How long ago it may last have been sent: when it began, or when it was seen to end with no outcome."""
    overdue_seconds: float | None
    """The same, or for a waiting call, how long ago its timeout passed."""
    is_being_undone: bool
    """Whether a call around it has failed. The thread then hears of all the steps together."""
    is_in_open_saga: bool
    """Whether a call around it, which may yet undo it, has still to return."""

    @property
    def is_open(self) -> bool:
        return self.outcome in ("running", "unknown")

    @property
    def as_text(self) -> str:
        """The call, as a model reads it."""
        return f"{self.tool} {json.dumps(self.args, ensure_ascii=False)}"


@dataclass(frozen=True)
class Settlement:
    """What someone has found out about a call."""

    outcome: Finding
    by: str
    result: Any = None
    note: str = ""

    def __post_init__(self) -> None:
        if self.outcome not in ("succeeded", "failed"):
            raise InvalidInputError('A call is settled as "succeeded" or "failed".')
        check_json(self.result)
        if len(value_as_text(to_json(self.result))) > MAX_RESULT_CHARS:
            raise InvalidInputError(f"A result may have {MAX_RESULT_CHARS:,} characters.")


def check_key(key: object) -> str:
    """Return a call's key in its usual spelling."""
    try:
        return str(UUID(str(key)))
    except ValueError:
        raise InvalidInputError(f"{str(key)[:100]!r} is not a key. Copy one whole from `treadle audit`.") from None


def value_as_text(value: Any) -> str:
    """Return a result as a model reads it."""
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False)


# Reading


async def find(database: Database, key: str) -> EffectRecord | None:
    """Return the call with this key, whoever made it."""
    return await database.run(lambda connection: read(connection, key))


async def read(connection: Connection, key: str) -> EffectRecord | None:
    """Return the call with this key, in the caller's transaction."""
    cursor = await connection.execute(f"{_SELECT} WHERE key = %s", [key])
    row = await cursor.fetchone()
    if row is None:
        return None
    return _from_row(row)


async def lock(connection: Connection, key: str) -> EffectRecord:
    """Lock a call and its thread until the transaction ends, and return the call."""
    found = await read(connection, key)
    if found:
        await schedules.lock_thread(connection, found.thread_id, found.user_id)
        await connection.execute("SELECT FROM ledger WHERE key = %s FOR NO KEY UPDATE", [key])
        found = await read(connection, key)
    if found is None:
        raise NotFoundError(f"The audit has no call {key}.")
    return found


async def list_steps(database: Database, thread_id: str, saga_key: str) -> list[EffectRecord]:
    """List the effects that may have happened within a saga, the last first."""
    rows = await database.fetch(
        f"{_SELECT} WHERE ledger.thread_id = %s AND %s = ANY(saga_keys)"
        " AND ledger.outcome IN ('succeeded', 'running', 'unknown') ORDER BY ledger.started_at DESC",
        [thread_id, saga_key],
    )
    return [_from_row(row) for row in rows]


async def list_within(connection: Connection, call: EffectRecord) -> list[EffectRecord]:
    """List the effects that may have happened within a background call, and are not undone, the oldest first."""
    cursor = await connection.execute(
        f"{_SELECT} WHERE ledger.outcome IN ('succeeded', 'running', 'unknown')"
        " AND key IN (SELECT key FROM nested_calls WHERE thread_id = %s AND task_key = %s AND is_effect)"
        " AND NOT EXISTS (SELECT FROM ledger AS undo WHERE undo.undo_of = ledger.key AND undo.outcome = 'succeeded')"
        " ORDER BY ledger.started_at",
        [call.thread_id, call.key],
    )
    return [_from_row(row) for row in await cursor.fetchall()]


async def has_steps(connection: Connection, thread_id: str, saga_key: str) -> bool:
    """Return whether any effect was invoked within a saga."""
    cursor = await connection.execute(
        "SELECT FROM ledger WHERE thread_id = %s AND %s = ANY(saga_keys) LIMIT 1", [thread_id, saga_key]
    )
    return cursor.rowcount == 1


async def list_unfinished(database: Database, thread_id: str, user_id: str) -> list[UnfinishedCall]:
    """List the calls of the user's thread that wait for a result or run in the background, the oldest first."""
    return [UnfinishedCall(**row) for row in await database.fetch(_LIST_UNFINISHED, [user_id, thread_id])]


async def count_in_background(connection: Connection, user_id: str) -> int:
    """Count the user's background calls that have not ended. Anyone else who counts waits for this transaction."""
    await connection.execute("SELECT pg_advisory_xact_lock(hashtextextended(%s, 1))", [f"background {user_id}"])
    cursor = await connection.execute(
        "SELECT count(*) FROM ledger WHERE user_id = %s AND stage IN ('queued', 'background') AND outcome = 'running'",
        [user_id],
    )
    [row] = await cursor.fetchall()
    return int(row["count"])


def _from_row(row: DictRow) -> EffectRecord:
    row["origin"] = Origin(**row["origin"] or {})
    return EffectRecord(**row)


# Settling


async def settle(database: Database, key: str, settlement: Settlement, *, attempt: UUID | None = None) -> None:
    """Record a finding, and tell the call's thread. The same finding again is harmless.

    One that contradicts the ledger is added to the call's history, and raises ContradictionError.

    Args:
        attempt: If the call has been sent again since this attempt, or is no longer unknown, nothing is recorded.
    """

    async def work(connection: Connection) -> EffectRecord | None:
        async with connection.transaction():
            record = await lock(connection, key)
            if attempt and (record.attempt, record.outcome) != (attempt, "unknown"):
                return None
            if _can_settle(record):
                await _settle(connection, record, settlement)
            elif _contradicts(record, settlement):
                await add_history(connection, record, "contradicted", settlement.by, _describe_settlement(settlement))
                return record
            return None

    contradicted = await database.run(work)
    if contradicted and contradicted.is_open:
        raise ConflictError(f"{contradicted.tool} has not ended, and gives its own result.")
    if contradicted:
        settler = f" {contradicted.settled_by} has settled it." if contradicted.settled_by else ""
        raise ContradictionError(
            f"Only an unknown outcome, or one that is awaited, can be settled, and this one is "
            f"{_describe_outcome(contradicted)}.{settler} The contradiction is recorded, and the outcome stays."
        )


def _can_settle(record: EffectRecord) -> bool:
    if record.undo_of and record.outcome == "failed":
        return record.settled_by is None  # A person has undone the call by hand, or lets it stand.
    if record.outcome != "running":
        return record.outcome == "unknown"
    # An undo that was settled as failed could be started again while it is still running.
    return record.origin.is_effect and record.stage != "queued" and not record.undo_of


def _contradicts(record: EffectRecord, settlement: Settlement) -> bool:
    """Return whether a settlement differs from the outcome or the result that is recorded.

    A tool's own result, or its provider's answer, is worded otherwise than a webhook's, and so is not compared.
    """
    if record.outcome != settlement.outcome:
        return True
    if record.settled_by in (None, RECONCILED) or None in (record.value, settlement.result):
        return False
    return bool(record.value != to_json(settlement.result))


def _describe_outcome(record: EffectRecord) -> str:
    if record.settled_by and record.value is not None:
        return f"{record.outcome}, with the result {value_as_text(record.value)[:200]!r}"
    return record.outcome


def _describe_settlement(settlement: Settlement) -> str:
    parts = [settlement.outcome, settlement.note]
    if settlement.result is not None:
        parts.insert(1, value_as_text(to_json(settlement.result))[:2000])
    return ": ".join(filter(None, parts))


async def _settle(connection: Connection, record: EffectRecord, settlement: Settlement) -> None:
    value = to_json(settlement.result)
    params = {"key": record.key, "outcome": settlement.outcome, "by": clean(settlement.by)}
    stored = None if value is None else Json(value)
    await connection.execute(_SETTLE, params | {"note": clean(settlement.note), "value": stored})
    if record.outcome == settlement.outcome:
        await add_history(connection, record, "acknowledged", settlement.by, settlement.note)
        return
    text = describe_finding(record.tool, settlement.outcome, value)
    if record.stage == "waiting":
        await sagas.follow_ledger(connection, record.key)
        if value is None:
            text = f"{record.tool} {settlement.outcome}."  # Effects that it invoked may still stand.
    await add_update(connection, record, settlement.outcome, text, author=clean(settlement.by))


def describe_finding(tool: str, outcome: str, value: Any) -> str:
    """Return a settled call's result as its model gets it."""
    if value is not None:
        return value_as_text(value)
    if outcome == "succeeded":
        return f"{tool} succeeded."
    return f"{tool} failed, and took no effect."


async def mark_unknown(connection: Connection, record: EffectRecord, *, keeps_reconciling: bool) -> None:
    """Write down that a locked call's outcome is unknown. Unless a worker goes on asking, a person must."""
    await connection.execute(
        "UPDATE ledger SET outcome = 'unknown', reconciles = reconciles AND %(keeps)s,"
        " attempted_at = CASE WHEN %(keeps)s THEN now() ELSE attempted_at END WHERE key = %(key)s",
        {"keeps": keeps_reconciling, "key": record.key},
    )


async def mark_stopped(connection: Connection, record: EffectRecord, note: str, by: str | None) -> None:
    """Write down that a locked background call has failed, although its tool has not said so."""
    await connection.execute(_SETTLE, {"key": record.key, "outcome": "failed", "by": by, "note": note, "value": None})


async def add_history(connection: Connection, record: EffectRecord, event: str, actor: str, note: str = "") -> None:
    """Add to a call's history something that has not changed its outcome."""
    if note and record.args == REMOVED_ARGS:
        note = REMOVED_TEXT  # No sweep comes back to this call.
    await connection.execute(
        "INSERT INTO call_history (key, user_id, thread_id, event, actor, note) VALUES (%s, %s, %s, %s, %s, %s)",
        [record.key, record.user_id, record.thread_id, event, clean(actor), clean(note)],
    )


async def forget_old(database: Database, days: float) -> None:
    """Remove the contexts and results that were kept for undoing or settling calls of more than so many days ago."""
    await database.fetch(
        "UPDATE ledger SET owner = NULL, can_undo = false, value = CASE WHEN message_id IS NOT NULL THEN value END"
        " WHERE owner IS NOT NULL AND started_at < now() - %s * interval '1 day'"
        " AND coalesce(alive_until < now(), true) AND NOT (reconciles AND outcome IN ('running', 'unknown'))",
        [days],
    )


# Reporting to the thread


async def add_update(
    connection: Connection,
    record: EffectRecord,
    outcome: str,
    text: str,
    *,
    author: str | None = None,
    artifact: Any = None,
    writes: bytes | None = None,
    wants_reply: bool = True,
) -> None:
    """Add the update that gives a call's outcome, or that of its undo, if its thread still exists."""
    call = record
    if record.undo_of:
        call = await read(connection, record.undo_of) or record
    elif record.is_being_undone or (record.is_in_open_saga and record.outcome == "unknown" and not record.stage):
        return  # The saga tells of it. An update would come after that, and could say "succeeded" of what is undone.
    data = {
        "key": call.key,
        "call_id": call.origin.call_id,
        "name": call.tool,
        "args": call.args,
        "outcome": outcome,
        "artifact": artifact,
    }
    update = updates.NewUpdate(
        call.thread_id,
        call.user_id,
        "undo" if record.undo_of else "result",
        text,
        author=None if author == RECONCILED else author,
        data=data,
        wants_reply=wants_reply,
        writes=writes,
        thread_existed_at=call.started_at,
    )
    await updates.add(connection, update, record.owner or call.owner)
