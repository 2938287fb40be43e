"""The effect ledger: a call is written down before it runs, so that it never runs twice."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID, uuid4

from psycopg.types.json import Jsonb

from treadle.store.audit import Outcome
from treadle.store.connection import Connection
from treadle.store.database import Database
from treadle.store.leases import Lease

# `attempt` lets a claim whose connection broke be sent again without losing to itself.
_CLAIM = """
INSERT INTO treadle.ledger
    (key, user_id, thread_id, message_id, tool, args, approver, outcome, note, lease, attempt)
SELECT %(key)s, %(user_id)s, %(thread_id)s, %(message_id)s, %(tool)s, %(args)s, %(approver)s,
    %(outcome)s, %(note)s, %(lease)s, %(attempt)s
FROM treadle.hold_lease(%(lease)s)
ON CONFLICT (key) DO UPDATE SET
    outcome = excluded.outcome, lease = excluded.lease, attempt = excluded.attempt,
    result = NULL, finished_at = NULL
WHERE ledger.attempt = excluded.attempt
    OR (ledger.outcome = ANY(%(again)s) AND ledger.settled_by IS NULL)
RETURNING key
"""
# Not fenced: a result that comes late is still the truth, and settles its "unknown".
_FINISH = """
UPDATE treadle.ledger SET
    outcome = %(outcome)s, finished_at = CASE WHEN %(outcome)s <> 'unknown' THEN clock_timestamp() END,
    result = CASE WHEN message_id IS NOT NULL THEN %(result)s::bytea END
WHERE key = %(key)s AND (
    (attempt = %(attempt)s AND outcome IN ('running', 'unknown'))
    OR (%(outcome)s = 'succeeded' AND outcome <> 'succeeded')
)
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
    attempt: UUID = field(default_factory=uuid4, init=False)

    async def write(
        self,
        connection: Connection,
        outcome: Outcome = "running",
        *,
        note: str = "",
        again: Sequence[Outcome] = (),
    ) -> bool:
        """Enter the call. False if it is there already, unless with an outcome in `again`."""
        params = vars(self) | {
            "thread_id": self.lease.thread_id,
            "lease": self.lease.token,
            "args": Jsonb(self.args),
            "outcome": outcome,
            "note": note,
            "again": list(again),
        }
        return (await connection.execute(_CLAIM, params)).rowcount == 1

    async def finish(self, connection: Connection, outcome: Outcome, result: bytes | None = None) -> bool:
        params = {"key": self.key, "attempt": self.attempt, "outcome": outcome, "result": result}
        return (await connection.execute(_FINISH, params)).rowcount == 1

    async def refuse(self, database: Database, outcome: Outcome, note: str = "") -> None:
        """Record that the call will not run, so that no later answer can revive it."""
        await database.run(lambda connection: self.write(connection, outcome, note=note))
