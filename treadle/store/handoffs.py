"""The `handoffs` table: the threads that wait for staff, and those that staff hold."""

from treadle.store.connection import Connection

IS_HELD = "EXISTS (SELECT FROM handoffs WHERE handoffs.thread_id = threads.id AND held_until > now())"
"""A condition on a row of `threads`. A hold ends when its time runs out, even if no worker is there to end it."""


async def is_held(connection: Connection, thread_id: str) -> bool:
    """Return whether staff hold the thread."""
    cursor = await connection.execute(f"SELECT FROM threads WHERE id = %s AND {IS_HELD}", [thread_id])
    return cursor.rowcount == 1
