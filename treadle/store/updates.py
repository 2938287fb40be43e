"""The `thread_updates` table, and the column `threads.last_update`."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from psycopg.types.json import Json

from treadle.state.messages import UPDATE_ID_PREFIX, new_id
from treadle.state.updates import ThreadUpdate, UpdateKind
from treadle.state.values import clean, to_json
from treadle.store import schedules
from treadle.store.connection import Connection
from treadle.store.database import Database

_COLUMNS = "id::text, number, kind, author, text, data, message_id, created_at, writes"
_ADD = """
WITH thread AS (
    UPDATE threads SET last_update = nextval('thread_update_numbers'), updated_at = now()
    WHERE id = %(thread_id)s AND coalesce(created_at <= %(thread_existed_at)s, true)
        AND NOT EXISTS (SELECT FROM thread_updates WHERE id = %(id)s)
    RETURNING last_update
)
INSERT INTO thread_updates (
    id, number, thread_id, user_id, kind, author, text, data, message_id, writes, wants_reply, created_at
)
SELECT %(id)s, last_update, %(thread_id)s, %(user_id)s, %(kind)s, %(author)s, %(text)s, %(data)s, %(message_id)s,
    %(writes)s, %(wants_reply)s, coalesce(%(created_at)s, clock_timestamp())
FROM thread
"""


@dataclass(frozen=True)
class NewUpdate:
    """An update to store. `ThreadUpdate` explains the fields that it shares."""

    thread_id: str
    user_id: str
    kind: UpdateKind
    text: str
    author: str | None = None
    data: dict[str, Any] = field(default_factory=dict)
    wants_reply: bool = False
    """Whether the agent takes a turn of its own for it."""
    id: str = field(default_factory=new_id)
    """A UUID. An update whose id is stored already is not added again."""
    message_id: str | None = None
    writes: bytes | None = None
    created_at: datetime | None = None
    thread_existed_at: datetime | None = None
    """A thread that was made after this time is another one with the same id, and gets nothing."""


async def add(connection: Connection, update: NewUpdate, owner: bytes | None = None) -> bool:
    """Store an update in the transaction of its cause. Return False if it is there already, or its thread is gone.

    Args:
        owner: The `StoredOwner` as whom the agent replies.
    """
    if not await schedules.lock_thread(connection, update.thread_id, update.user_id):
        return False
    params = vars(update) | {
        "text": clean(update.text),
        "data": Json(to_json(update.data)),
        "message_id": update.message_id or UPDATE_ID_PREFIX + update.id,
    }
    cursor = await connection.execute(_ADD, params)
    if cursor.rowcount == 0:
        return False
    await schedules.set_due(connection, "updates", update.thread_id, update.thread_id, owner=owner)
    return True


async def copy(database: Database, originals: list[ThreadUpdate], thread_id: str, user_id: str) -> None:
    """Give a thread's copy these updates of the original's. The agent replies to them only in the original."""
    copies = [
        NewUpdate(
            thread_id,
            user_id,
            each.kind,
            each.text,
            each.author,
            each.data,
            message_id=each.message_id,
            writes=each.writes,
            created_at=each.created_at,
        )
        for each in originals
    ]

    async def work(connection: Connection) -> None:
        async with connection.transaction():
            for update in copies:
                await add(connection, update)

    if copies:
        await database.run(work)


async def of_thread(
    database: Database,
    thread_id: str,
    user_id: str,
    *,
    after: int = 0,
    since: datetime | None = None,
    limit: int | None = None,
) -> list[ThreadUpdate]:
    """List the updates of the user's thread in order: those with a number above `after`, made at `since` or later."""
    rows = await database.fetch(
        f"SELECT {_COLUMNS} FROM thread_updates WHERE thread_id = %s AND user_id = %s AND number > %s"
        " AND coalesce(created_at >= %s, true) ORDER BY number LIMIT %s",
        [thread_id, user_id, after, since, limit],
    )
    return [ThreadUpdate(**row) for row in rows]


async def is_reply_owed(
    connection: Connection, thread_id: str, by: str | None = None, *, kind: UpdateKind | None = None
) -> bool:
    """Return whether an update waits for a reply. A reply that `by` has claimed counts as not given yet."""
    cursor = await connection.execute(
        "SELECT FROM thread_updates WHERE thread_id = %s AND wants_reply AND (replied_by IS NULL OR replied_by = %s)"
        " AND coalesce(kind = %s, true) LIMIT 1",
        [thread_id, by, kind],
    )
    return cursor.rowcount == 1


async def is_reminder_unanswered(connection: Connection, thread_id: str, reminder_id: str, since: datetime) -> bool:
    """Return whether a firing of this reminder since that time still waits for the agent's reply."""
    cursor = await connection.execute(
        "SELECT FROM thread_updates WHERE thread_id = %s AND wants_reply AND replied_by IS NULL"
        " AND kind = 'reminder' AND data->>'reminder_id' = %s AND created_at > %s LIMIT 1",
        [thread_id, reminder_id, since],
    )
    return cursor.rowcount == 1


async def claim_replies(
    connection: Connection, thread_id: str, by: str, *, up_to: int | None = None, kind: UpdateKind | None = None
) -> None:
    """Note that a run, or a member of staff, replies to the updates that were waiting for that."""
    await connection.execute(
        "UPDATE thread_updates SET replied_by = %s WHERE thread_id = %s AND wants_reply AND replied_by IS NULL"
        " AND coalesce(number <= %s, true) AND coalesce(kind = %s, true)",
        [by, thread_id, up_to, kind],
    )


async def exists(database: Database, update_id: str) -> bool:
    """Return whether an update of this id has been stored."""
    return bool(await database.fetch("SELECT 1 FROM thread_updates WHERE id = %s", [update_id]))


async def find_last_number(connection: Connection, thread_id: str) -> int | None:
    """Return the number of the thread's newest update."""
    cursor = await connection.execute(
        "SELECT max(number) AS number FROM thread_updates WHERE thread_id = %s", [thread_id]
    )
    [row] = await cursor.fetchall()
    number: int | None = row["number"]
    return number
