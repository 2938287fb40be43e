"""Recognising a connection pooler in transaction mode, through which Treadle cannot work."""

from treadle.errors import DatabaseError
from treadle.store.connection import Connection
from treadle.store.watchdog import Watchdog

_ROUNDS = 5


class PoolerModeError(DatabaseError):
    """The address leads to a pooler that does not give each connection a session of its own."""

    def __init__(self) -> None:
        super().__init__(
            "The database URL leads to a connection pooler in transaction mode, and Treadle needs a session of its "
            "own for each connection. Set TREADLE_DATABASE_URL to the database's direct address (often port 5432, or "
            'the host without "-pooler"), or to a pooler in session mode.'
        )


async def check_mode(watchdog: Watchdog) -> None:
    """Raise PoolerModeError if connections share their sessions. This sets nothing in them, since others would get it.

    An idle pooler hands out either the backend that was used last, which two connections then share, or the next one
    in turn, which then changes between two statements.
    """
    async with await watchdog.connect(tagged=False) as first:
        first_pid = await _backend_pid(first)
        if first_pid == first.info.backend_pid:
            return  # A pooler would have made one up.
        async with await watchdog.connect(tagged=False) as second:
            second_pid = await _backend_pid(second)
            for _ in range(_ROUNDS):
                has_moved = await _backend_pid(second) != second_pid or await _backend_pid(first) != first_pid
                if has_moved or first_pid == second_pid:
                    raise PoolerModeError


async def _backend_pid(connection: Connection) -> int:
    cursor = await connection.execute("SELECT pg_backend_pid() AS pid", prepare=False)
    [row] = await cursor.fetchall()
    return int(row["pid"])
