"""The row in `threads` of a thread that is imported. Each function works in the caller's transaction."""

from dataclasses import dataclass
from datetime import datetime

from psycopg.types.json import Jsonb

from treadle.settings import ThreadTtl
from treadle.store.connection import Connection
from treadle.store.first_agent import OWNING_AGENT
from treadle.store.threads import ThreadStatus, ttl_columns

_COLUMNS = "id, user_id, agent, status, created_at, updated_at"


@dataclass(frozen=True)
class ThreadRow:
    """A row of `threads`. A copy keeps its original's times, until a use in Treadle moves `updated_at`."""

    id: str
    user_id: str | None
    agent: str | None
    status: ThreadStatus
    created_at: datetime
    updated_at: datetime


async def lock(connection: Connection, thread_id: str) -> ThreadRow | None:
    """Return the thread of this id, whoever's it is. No run can take it until the transaction ends."""
    columns = _COLUMNS.replace("agent", f"{OWNING_AGENT} AS agent")
    cursor = await connection.execute(f"SELECT {columns} FROM threads WHERE id = %s FOR NO KEY UPDATE", [thread_id])
    row = await cursor.fetchone()
    if row is None:
        return None
    return ThreadRow(**row)


async def create(connection: Connection, thread: ThreadRow, ttl: ThreadTtl | None) -> bool:
    """Create the thread. Return False if its id has been taken."""
    cursor = await connection.execute(
        f"INSERT INTO threads ({_COLUMNS}, ttl, prune_after) VALUES"
        " (%(id)s, %(user_id)s, %(agent)s, %(status)s, %(created_at)s, %(updated_at)s, %(ttl)s, %(prune_after)s)"
        " ON CONFLICT DO NOTHING",
        vars(thread) | ttl_columns(ttl),
    )
    return cursor.rowcount == 1


async def add_metadata(connection: Connection, thread_id: str, metadata: dict[str, str]) -> None:
    """Set keys of a copy's metadata. This does not count as a use."""
    await connection.execute("UPDATE threads SET metadata = metadata || %s WHERE id = %s", [Jsonb(metadata), thread_id])


async def update(connection: Connection, thread: ThreadRow, title: str) -> None:
    """Bring a copy's row up to date. It keeps a title that it has."""
    await connection.execute(
        "UPDATE threads SET status = %(status)s, updated_at = %(updated_at)s,"
        " title = coalesce(nullif(title, ''), %(title)s) WHERE id = %(id)s",
        vars(thread) | {"title": title},
    )
