"""The `staff_actions` table: what members of staff have read and done. `audit.py` reads it."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

from psycopg.types.json import Jsonb

from treadle.state.messages import new_id
from treadle.state.values import to_json
from treadle.store.connection import Connection
from treadle.store.database import Database

Action = Literal[
    "queue",
    "search",
    "read",
    "takeover",
    "reply",
    "handback",
    "outcomes",
    "audit",
    "export",
    "resend",
    "case",
    "overview",
]

FOLD_SECONDS = 5 * 60
"""One person's reading stands for their repeats of it for this long, since the desk polls."""

_INSERT = """
INSERT INTO staff_actions (id, user_id, thread_id, member, action, details)
SELECT %(id)s, %(user_id)s, %(thread_id)s, %(member)s, %(action)s, %(details)s
"""
# Locking a thread of the customer's keeps the row from following their erasure, which deletes their threads first.
_INSERT_READING = f"""
WITH subject AS (
    SELECT %(user_id)s = %(member)s
        OR EXISTS (SELECT FROM threads WHERE user_id = %(user_id)s FOR KEY SHARE) AS is_there
), inserted AS (
    {_INSERT} FROM subject WHERE is_there AND NOT EXISTS (
        SELECT FROM staff_actions
        WHERE member = %(member)s AND happened_at > now() - make_interval(secs => {FOLD_SECONDS})
            AND (user_id, thread_id, action, details) = (%(user_id)s, %(thread_id)s, %(action)s, %(details)s)
    ) ON CONFLICT (id) DO NOTHING
)
SELECT is_there FROM subject
"""


@dataclass(frozen=True)
class StaffAction:
    """One reading or action. The migration that made the table explains each field."""

    member: str
    action: Action
    user_id: str
    thread_id: str = ""
    details: dict[str, Any] = field(default_factory=dict)
    id: str = field(default_factory=new_id)


async def record(connection: Connection, action: StaffAction) -> None:
    """Store an action in the transaction that carries it out."""
    await connection.execute(_INSERT, _params(action))


async def is_recorded(connection: Connection, action: StaffAction) -> bool:
    """Return whether an earlier try of this action has committed."""
    cursor = await connection.execute("SELECT FROM staff_actions WHERE id = %s", [action.id])
    return cursor.rowcount == 1


async def record_no_change(connection: Connection, action: StaffAction) -> None:
    """Store an action that changed nothing, but whose answer shows something of the thread, as readings are stored."""
    await connection.execute(_INSERT_READING, _params(replace(action, details={"changed": False})))


async def record_reading(database: Database, reading: StaffAction) -> bool:
    """Store a reading, unless it repeats a recent one. Call this before showing what was read.

    Returns:
        Whether it may be shown. It may not if the customer's threads have all gone meanwhile, since nothing is stored.
    """
    [row] = await database.fetch(_INSERT_READING, _params(reading))
    return bool(row["is_there"])


def _params(action: StaffAction) -> dict[str, Any]:
    return vars(action) | {"details": Jsonb(to_json(action.details))}
