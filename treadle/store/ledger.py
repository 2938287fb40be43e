"""The `ledger` table: a call is written down before it runs, so that it never runs twice.

Triggers copy each change of outcome to `call_history`.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal
from uuid import UUID, uuid4

from psycopg.types.json import Json, Jsonb

from treadle.state.effects import Later, Stage
from treadle.state.removed import REMOVED_ARGS, REMOVED_TEXT
from treadle.state.values import clean
from treadle.store.connection import Connection
from treadle.store.database import Database
from treadle.store.leases import Lease

Outcome = Literal["running", "succeeded", "failed", "unknown", "rejected", "declined", "expired"]

REFUSED: tuple[Outcome, ...] = ("rejected", "declined", "expired")
"""The outcomes of a call that was put to a person, and will never run."""
MAY_HAVE_HAPPENED: tuple[Outcome, ...] = ("succeeded", "unknown", "running")


@dataclass(frozen=True)
class Origin:
    """Where a call came from. It is empty for one that an earlier release made."""

    agent: str | None = None
    call_id: str | None = None
    """The model's call that it is, or is within."""
    tool_reference: str | None = None
    is_nested: bool = False
    is_effect: bool = True


@dataclass(frozen=True)
class Lasting:
    """What a claim stores so that its call can be finished, or undone, after its turn."""

    origin: Origin
    owner: bytes = field(repr=False)
    reconciles: bool = False
    can_undo: bool = False
    saga_keys: Sequence[str] = ()
    stage: Stage | None = None
    outlives_lease: bool = False
    """Whether it counts as running without a lease, because a job will make it, or make it again."""


@dataclass(frozen=True)
class LedgerEntry:
    """A call as the ledger has it. One whose run has died is `unknown`, not `running`."""

    key: str
    message_id: str | None
    tool: str
    args: dict[str, Any]
    approver: str | None
    outcome: Outcome
    note: str
    started_at: datetime
    is_nested: bool
    approval_status: str | None
    """For a refused call, this is more exact than its outcome."""
    is_reviewed: bool
    """Whether it was put to someone other than its user."""
    stage: Stage | None
    """None unless it is running outside its turn."""
    value: Any
    """What its model is told while it waits, or the result that it was settled with."""
    settled_by: str | None
    is_undone: bool
    result: bytes | None = field(default=None, repr=False)

    @property
    def has_lost_args(self) -> bool:
        """Whether its retention period has ended, so that it has no arguments, result or note any more."""
        return self.args == REMOVED_ARGS

    @property
    def exact_outcome(self) -> str:
        """The outcome as the audit shows it."""
        if self.approval_status in ("lapsed", "refused") or (self.is_reviewed and self.approval_status == "withdrawn"):
            return self.approval_status
        return self.outcome


# `attempt` lets a claim whose connection broke be sent again without losing to itself.
# A call that has left its turn is taken only by its own background job.
_CLAIM = """
INSERT INTO treadle.ledger (
    key, user_id, thread_id, message_id, tool, args, approver, outcome, note, lease, attempt,
    attempted_at, origin, owner, reconciles, can_undo, saga_keys, stage, alive_until
)
SELECT %(key)s, %(user_id)s, %(thread_id)s, %(message_id)s, %(tool)s, %(args)s, %(approver)s,
    %(outcome)s, %(note)s, %(lease)s, %(attempt)s,
    clock_timestamp(), %(origin)s, %(owner)s, %(reconciles)s, %(can_undo)s, %(saga_keys)s::uuid[], %(stage)s,
    CASE WHEN %(outlives_lease)s THEN 'infinity'::timestamptz END
FROM treadle.hold_lease(%(lease)s)
ON CONFLICT (key) DO UPDATE SET
    outcome = excluded.outcome, lease = excluded.lease, attempt = excluded.attempt, result = NULL, finished_at = NULL,
    attempted_at = excluded.attempted_at, owner = excluded.owner, reconciles = excluded.reconciles,
    stage = excluded.stage, alive_until = excluded.alive_until
WHERE ledger.attempt = excluded.attempt
    OR (ledger.stage = 'queued' AND excluded.stage = 'background')
    OR (
        ledger.outcome = ANY(%(again)s) AND ledger.settled_by IS NULL
        AND (ledger.stage IS NULL OR ledger.stage = excluded.stage)
    )
RETURNING key
"""
# A result that has come first, while the tool was still running, stands.
_WAIT = """
UPDATE treadle.ledger SET
    outcome = 'running', stage = 'waiting', lease = 0, is_noticed = false,
    value = CASE WHEN message_id IS NOT NULL THEN %(message)s::json END,
    alive_until = clock_timestamp() + make_interval(secs => %(seconds)s)
WHERE key = %(key)s AND attempt = %(attempt)s AND outcome IN ('running', 'unknown')
"""
# This is not fenced: a result that comes late is still the truth, and settles its "unknown".
# A late success also overrules an operator who found that the call had failed.
_FINISH = """
UPDATE treadle.ledger SET
    outcome = %(outcome)s, finished_at = CASE WHEN %(outcome)s <> 'unknown' THEN clock_timestamp() END,
    result = CASE WHEN message_id IS NOT NULL THEN %(result)s::bytea END, settled_by = NULL, note = '',
    alive_until = NULL, attempted_at = CASE WHEN %(outcome)s = 'unknown' THEN clock_timestamp() ELSE attempted_at END,
    value = CASE WHEN can_undo OR (stage IS NOT NULL AND message_id IS NOT NULL) THEN %(value)s::json END
WHERE key = %(key)s AND (
    (attempt = %(attempt)s AND outcome IN ('running', 'unknown'))
    OR (%(overrules)s AND outcome <> 'succeeded')
)
"""
# Whoever has taken the thread over says that the outcome is unknown, so the answer needs an update.
_IS_LEFT_TO_RECONCILE = "reconciles AND NOT EXISTS (SELECT FROM treadle.threads WHERE threads.lease = ledger.lease)"
# Where the operator's finding stands, no trigger fires, and the history would lack the tool's.
_ADD_LATE_FINDING = """
INSERT INTO treadle.call_history (key, user_id, thread_id, event, note)
SELECT key, user_id, thread_id, %(outcome)s, 'The tool reported this after the call was settled.'
FROM treadle.ledger WHERE key = %(key)s AND attempt = %(attempt)s AND settled_by IS NOT NULL
FOR KEY SHARE -- so that it cannot follow the user's erasure
"""
_COLUMNS = """key::text, tool, args, approver, outcome, note, started_at,
    EXISTS (SELECT FROM nested_calls WHERE key = audit.key) AS is_nested,
    (SELECT status FROM approvals WHERE key = audit.key) AS approval_status,
    EXISTS (SELECT FROM approvals WHERE key = audit.key AND approver_permission IS NOT NULL) AS is_reviewed, settled_by,
    CASE WHEN outcome = 'running' THEN (SELECT stage FROM ledger WHERE key = audit.key) END AS stage,
    CASE WHEN outcome = 'running' OR settled_by IS NOT NULL THEN (SELECT value FROM ledger WHERE key = audit.key) END
        AS value,
    EXISTS (SELECT FROM ledger WHERE undo_of = audit.key AND outcome = 'succeeded') AS is_undone"""
_STARTED_IN_THREAD = f"""
SELECT {_COLUMNS}, message_id FROM audit WHERE thread_id = %(thread_id)s AND user_id = %(user_id)s
    AND message_id IS NOT NULL AND outcome = ANY(%(outcomes)s)
UNION ALL
SELECT {_COLUMNS}, inherited.message_id
FROM (
    SELECT each.key::uuid, each.value AS message_id FROM threads, jsonb_each_text(inherited_calls) AS each
    WHERE id = %(thread_id)s
) AS inherited JOIN audit USING (key)
WHERE user_id = %(user_id)s AND outcome = ANY(%(outcomes)s)
ORDER BY started_at DESC
"""


@dataclass(frozen=True)
class Claim:
    """One attempt at one call."""

    key: str
    user_id: str
    lease: Lease
    message_id: str
    tool: str
    args: dict[str, Any]
    approver: str | None = None
    lasting: Lasting | None = None
    attempt: UUID = field(default_factory=uuid4, init=False)

    async def write(
        self,
        connection: Connection,
        outcome: Outcome = "running",
        *,
        note: str = "",
        again: Sequence[Outcome] = (),
    ) -> bool:
        """Enter the call. Return False if it is there already, unless with an outcome in `again`."""
        params = (
            vars(self)
            | _lasting_params(self.lasting)
            | {
                "thread_id": self.lease.thread_id,
                "lease": self.lease.token,
                "args": Jsonb(self.args),
                "outcome": outcome,
                "note": note,
                "again": list(again),
            }
        )
        cursor = await connection.execute(_CLAIM, params)
        return cursor.rowcount == 1

    async def wait(self, connection: Connection, later: Later) -> bool:
        """Record that the tool has returned, and that its result comes later. Return False if that has come already."""
        params = {"key": self.key, "attempt": self.attempt, "message": Json(clean(later.message))}
        cursor = await connection.execute(_WAIT, params | {"seconds": later.timeout})
        return cursor.rowcount == 1

    async def finish(
        self, connection: Connection, outcome: Outcome, result: bytes | None = None, value: Any = None
    ) -> bool:
        """Record how the attempt ended. Return False if the ledger keeps another outcome.

        Args:
            result: What its caller is given if the call is made again.
            value: What its tool returned, as JSON data, for an undo.
        """
        params = self._ending(outcome, result, value)
        cursor = await connection.execute(_FINISH, params | {"overrules": outcome == "succeeded"})
        if cursor.rowcount == 0 and outcome != "unknown":
            await connection.execute(_ADD_LATE_FINDING, params)
        return cursor.rowcount == 1

    async def finish_if_open(self, connection: Connection, outcome: Outcome, result: bytes | None, value: Any) -> bool:
        """Record how the attempt ended, and return whether that was done.

        It is not done if the call has been settled or sent again, or if its thread now waits for `reconcile=`.
        """
        params = self._ending(outcome, result, value) | {"overrules": False}
        cursor = await connection.execute(f"{_FINISH} AND NOT ({_IS_LEFT_TO_RECONCILE})", params)
        return cursor.rowcount == 1

    def _ending(self, outcome: Outcome, result: bytes | None, value: Any) -> dict[str, Any]:
        stored = None if value is None else Json(value)
        return {"key": self.key, "attempt": self.attempt, "outcome": outcome, "result": result, "value": stored}

    async def release(self, connection: Connection) -> None:
        """Take back the claim of a call that has paused, and so will run again. An effect never does."""
        await connection.execute("DELETE FROM ledger WHERE key = %s AND attempt = %s", [self.key, self.attempt])


def _lasting_params(lasting: Lasting | None) -> dict[str, Any]:
    if lasting is None:
        unset = dict.fromkeys(["origin", "owner", "saga_keys", "stage"])
        return unset | dict.fromkeys(["reconciles", "can_undo", "outlives_lease"], False)
    return vars(lasting) | {"origin": Json(vars(lasting.origin)), "saga_keys": list(lasting.saga_keys) or None}


async def find(database: Database, key: str) -> LedgerEntry | None:
    """Return the call with this idempotency key, and its result."""
    rows = await database.fetch(f"SELECT {_COLUMNS}, message_id, result FROM audit WHERE key = %s", [key])
    if not rows:
        return None
    return LedgerEntry(**rows[0])


async def started_in_thread(database: Database, user_id: str, thread_id: str) -> list[LedgerEntry]:
    """Return the calls that may have taken effect in a thread, or in the one that it copies, the newest first."""
    params = {"user_id": user_id, "thread_id": thread_id, "outcomes": list(MAY_HAVE_HAPPENED)}
    return [LedgerEntry(**row) for row in await database.fetch(_STARTED_IN_THREAD, params)]


async def nested_effects(database: Database, thread_id: str, task_key: str) -> list[LedgerEntry]:
    """Return the effects that may have happened within one of the graph's tasks, the oldest first."""
    rows = await database.fetch(
        f"SELECT {_COLUMNS}, message_id FROM audit WHERE outcome = ANY(%s)"
        " AND key IN (SELECT key FROM nested_calls WHERE thread_id = %s AND task_key = %s AND is_effect)"
        " ORDER BY started_at",
        [list(MAY_HAVE_HAPPENED), thread_id, task_key],
    )
    return [LedgerEntry(**row) for row in rows]


async def move_successes(database: Database, lease: Lease, message_ids: Collection[str | None], new_id: str) -> None:
    """Give another `message_id` to those of the leased thread's calls that have one of these, and succeeded."""
    await database.fetch(
        "UPDATE ledger SET message_id = %s FROM hold_lease(%s)"
        " WHERE thread_id = %s AND message_id = ANY(%s) AND outcome = 'succeeded'",
        [new_id, lease.token, lease.thread_id, list(message_ids)],
    )


async def forget_threads(connection: Connection, thread_ids: list[str]) -> None:
    """Remove what the conversation of a deleted thread left here: results, previews and reasons for rejecting.

    Its background calls have been stopped. What undoing or reconciling a call needs is kept.
    """
    await connection.execute(
        """
        UPDATE ledger SET
            outcome = CASE
                WHEN stage = 'background' AND (origin->>'is_effect')::boolean THEN 'unknown' ELSE 'failed'
            END,
            note = 'Its thread was deleted.', attempted_at = now()
        WHERE thread_id = ANY(%s) AND outcome = 'running' AND stage IN ('queued', 'background')
        """,
        [thread_ids],
    )
    await connection.execute(
        """
        UPDATE ledger SET
            message_id = NULL, result = NULL, note = CASE WHEN outcome = 'rejected' THEN '' ELSE note END,
            value = CASE WHEN can_undo THEN value END, owner = CASE WHEN can_undo OR reconciles THEN owner END
        WHERE thread_id = ANY(%s)
        """,
        [thread_ids],
    )
    await connection.execute(
        "UPDATE call_history SET note = '' WHERE thread_id = ANY(%s) AND event IN ('asked', 'edited', 'rejected')",
        [thread_ids],
    )


async def remove_arguments(connection: Connection, keys: list[str]) -> None:
    """Remove the arguments of these calls, and all that may quote them, from the ledger and the history."""
    params = {"keys": keys, "args": Jsonb(REMOVED_ARGS), "text": REMOVED_TEXT}
    without_note = "note = CASE WHEN note = '' THEN '' ELSE %(text)s END"
    await connection.execute(
        f"UPDATE ledger SET args = %(args)s, {without_note}, result = NULL, value = NULL, owner = NULL,"
        " can_undo = false, args_removed_at = now() WHERE key = ANY(%(keys)s::uuid[])",
        params,
    )
    await connection.execute(
        f"UPDATE call_history SET args = CASE WHEN args IS NOT NULL THEN %(args)s::json END, {without_note}"
        " WHERE key = ANY(%(keys)s::uuid[]) AND (args IS NOT NULL OR note <> '')",
        params,
    )
