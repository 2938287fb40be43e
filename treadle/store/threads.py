"""Whose each thread is; listing and deleting threads."""

from dataclasses import dataclass
from datetime import datetime

from treadle.errors import ThreadNotFoundError
from treadle.store.connection import Connection
from treadle.store.database import Database
from treadle.store.leases import evict


@dataclass(frozen=True)
class ThreadInfo:
    id: str
    user_id: str | None
    title: str
    created_at: datetime
    updated_at: datetime


_SELECT = "SELECT id, user_id, title, created_at, updated_at FROM threads"


async def find(database: Database, thread_id: str, user_id: str) -> ThreadInfo | None:
    """The user's thread, or None if no one has begun it. Another user's is not found."""
    rows = await database.fetch(f"{_SELECT} WHERE id = %s", [thread_id])
    if rows and rows[0]["user_id"] not in (user_id, None):
        raise ThreadNotFoundError(thread_id)
    return ThreadInfo(**rows[0]) if rows and rows[0]["user_id"] else None


async def get(database: Database, thread_id: str, user_id: str) -> ThreadInfo:
    if info := await find(database, thread_id, user_id):
        return info
    raise ThreadNotFoundError(thread_id)


async def of_user(database: Database, user_id: str, limit: int | None, offset: int = 0) -> list[ThreadInfo]:
    """The user's threads, the most recently used first. With no limit, the temporary ones too."""
    rows = await database.fetch(
        f"{_SELECT} WHERE user_id = %s AND (%s OR NOT temporary) ORDER BY updated_at DESC, id LIMIT %s OFFSET %s",
        [user_id, limit is None, limit, offset],
    )
    return [ThreadInfo(**row) for row in rows]


async def delete(database: Database, thread_ids: list[str], user_id: str | None = None, *, where: str = "true") -> None:
    """Remove the threads, all but their audit, and stop their runs. With `user_id`, only that user's.

    `where` is SQL of our own, which a thread must still match at the moment that it is deleted.
    """
    mine = f"id = ANY(%s) AND coalesce(user_id = %s, true) AND {where}"
    held = await database.fetch(f"SELECT lease FROM threads WHERE {mine} AND lease IS NOT NULL", [thread_ids, user_id])
    if held:
        await evict(database, [row["lease"] for row in held])

    async def work(connection: Connection) -> None:
        async with connection.transaction():
            # First, so that it waits for writes in flight and fences all later ones.
            gone = await connection.execute(f"DELETE FROM threads WHERE {mine} RETURNING id", [thread_ids, user_id])
            ids = [row["id"] async for row in gone]
            for table in ("checkpoints", "checkpoint_blobs", "checkpoint_writes"):
                await connection.execute(f"DELETE FROM {table} WHERE thread_id = ANY(%s)", [ids])
            await connection.execute(
                "UPDATE ledger SET message_id = NULL, result = NULL,"
                " note = CASE WHEN outcome = 'rejected' THEN '' ELSE note END WHERE thread_id = ANY(%s)",
                [ids],
            )

    await database.run(work)
