"""The rows of `ledger` that undo others. An undo holds no thread, so it has a lease of its own."""

from dataclasses import dataclass, field
from uuid import UUID, uuid4, uuid5

from psycopg.types.json import Json

from treadle.errors import ConflictError
from treadle.state.values import clean
from treadle.store import outcomes, schedules
from treadle.store.connection import Connection
from treadle.store.database import Database
from treadle.store.ledger import Outcome
from treadle.store.outcomes import EffectRecord

# It has no `message_id`, since no model made it, and no repeat is warned of because of it.
_CLAIM = """
INSERT INTO ledger (
    key, user_id, thread_id, tool, args, approver, outcome, lease, attempt, origin, undo_of, alive_until, attempted_at
)
SELECT %(key)s, user_id, thread_id, 'undo:' || tool, args, %(by)s, 'running', 0, %(attempt)s, origin, key,
    now() + make_interval(secs => %(seconds)s), now()
FROM ledger WHERE key = %(undo_of)s AND outcome = 'succeeded' FOR KEY SHARE
ON CONFLICT (key) DO UPDATE SET
    outcome = 'running', attempt = excluded.attempt, approver = excluded.approver, alive_until = excluded.alive_until,
    attempted_at = now(), finished_at = NULL, settled_by = NULL, note = ''
WHERE ledger.attempt = excluded.attempt OR (ledger.outcome = 'failed' AND ledger.attempt = %(retries)s::uuid)
"""
# A success that comes late overrules a person who found that it had failed.
_FINISH = """
UPDATE ledger SET
    outcome = %(outcome)s, value = %(value)s, note = %(note)s, settled_by = NULL,
    finished_at = CASE WHEN %(outcome)s <> 'unknown' THEN clock_timestamp() END
WHERE key = %(key)s AND attempt = %(attempt)s
    AND (outcome IN ('running', 'unknown') OR (%(outcome)s = 'succeeded' AND outcome <> 'succeeded'))
"""


def key_of(key: str) -> str:
    """Return the idempotency key of a call's undo."""
    return str(uuid5(UUID(key), "undo"))


@dataclass(frozen=True)
class UndoClaim:
    """One attempt at undoing one call."""

    undo_of: str
    seconds: float
    """How long its lease lasts."""
    by: str | None = None
    """The operator who asked for it."""
    retries: str | None = None
    """The failed attempt that they have asked to try again. So a request that is read twice makes one attempt."""
    attempt: UUID = field(default_factory=uuid4, init=False)

    @property
    def key(self) -> str:
        return key_of(self.undo_of)

    async def write(self, database: Database) -> bool:
        """Enter the undo. Return False if it is there already, or the call has not succeeded."""
        return bool(await database.fetch(f"{_CLAIM} RETURNING key", vars(self) | {"key": self.key}))

    async def renew(self, database: Database) -> None:
        await database.fetch(
            "UPDATE ledger SET alive_until = now() + make_interval(secs => %s)"
            " WHERE key = %s AND attempt = %s AND outcome = 'running'",
            [self.seconds, self.key, self.attempt],
        )

    async def finish(self, connection: Connection, outcome: Outcome, value: object = None, note: str = "") -> bool:
        """Record how the attempt ended. Return False if the ledger keeps another outcome."""
        params = {"key": self.key, "attempt": self.attempt, "outcome": outcome, "note": clean(note)}
        cursor = await connection.execute(_FINISH, params | {"value": None if value is None else Json(value)})
        return cursor.rowcount == 1


async def request(database: Database, key: str, by: str, agents: list[str] | None = None) -> None:
    """Have a call undone, unless its undo has started. Raise ConflictError if it cannot be undone."""

    async def work(connection: Connection) -> None:
        async with connection.transaction():
            record = await outcomes.lock(connection, key)
            if agents is not None and record.origin.agent not in (None, *agents):
                raise ConflictError(f"That call is of the agent {record.origin.agent!r}. Undo it there.")
            undo = await outcomes.read(connection, key_of(key))
            if undo and undo.outcome != "failed":
                return
            _check_can_undo(record)
            data = {"by": by, "retries": undo and str(undo.attempt)}
            if await schedules.add_for_user(connection, "undo", key, record.user_id, record.origin.agent, data):
                await outcomes.add_history(connection, record, "undo requested", by)

    await database.run(work)


def _check_can_undo(record: EffectRecord) -> None:
    if record.is_open:
        raise ConflictError(f"It is not known yet whether {record.tool} took effect. Settle it first.")
    if record.outcome != "succeeded":
        raise ConflictError(f"{record.tool} took no effect, so there is nothing to undo.")
    if not record.can_undo:
        raise ConflictError(f"{record.tool} cannot be undone: it had no undo=, or the time for undoing it has passed.")
