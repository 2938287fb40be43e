"""The `erasures` table, which keeps a turn or an upload from writing for a user who was erased after it began.

Work that begins after the erasure is not refused, so the user's id can be used again at once.
"""

import contextlib
import time
from collections.abc import Iterator
from contextvars import ContextVar

from treadle.errors import ConflictError
from treadle.store.connection import Connection
from treadle.store.database import Database

work_began: ContextVar[float | None] = ContextVar("treadle_work_began", default=None)
"""When the current turn or upload began, by the monotonic clock. A tool that outlives its turn still has it."""

_RECORD = """
INSERT INTO erasures VALUES (sha256(convert_to(%s, 'UTF8')), clock_timestamp())
ON CONFLICT (user_digest) DO UPDATE SET erased_at = excluded.erased_at
"""


@contextlib.contextmanager
def fenced() -> Iterator[None]:
    """Mark the beginning of some work, unless it is a part of work that began earlier."""
    outer = work_began.get()
    if outer is None:
        work_began.set(time.monotonic())
    try:
        yield
    finally:
        work_began.set(outer)


def seconds_since(began: float | None) -> float:
    """Return the second argument of the SQL function `may_write_for`."""
    if began is None:
        return 0
    return time.monotonic() - began


async def check(connection: Connection, user_id: str | None, began: float | None) -> None:
    """Raise if the user has been erased since `began`. Otherwise, an erasure waits for the caller's transaction."""
    cursor = await connection.execute("SELECT may_write_for(%s, %s) AS allowed", [user_id, seconds_since(began)])
    [row] = await cursor.fetchall()
    if not row["allowed"]:
        raise ConflictError("The user was erased after this work began, so nothing was stored.")


async def lock(connection: Connection, user_id: str) -> None:
    """Wait for the user's writes in flight, and hold up later ones until the caller's transaction ends."""
    await connection.execute("SELECT pg_advisory_xact_lock(hashtext('treadle.erasure'), hashtext(%s))", [user_id])


async def record(connection: Connection, user_id: str) -> None:
    """Note that the user is erased as of now. The caller's transaction must hold the lock."""
    await connection.execute(_RECORD, [user_id])


async def delete_expired(database: Database) -> None:
    """Forget the erasures of more than a day ago."""
    await database.fetch("DELETE FROM erasures WHERE erased_at < now() - interval '1 day'")
