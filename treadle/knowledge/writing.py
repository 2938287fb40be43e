"""The transaction in which an owner's documents or memories are written, one writer at a time."""

import asyncio
import random
from typing import TypeVar
from weakref import WeakValueDictionary

from treadle import loops
from treadle.store import erasures
from treadle.store.connection import Connection
from treadle.store.database import Database, Work

T = TypeVar("T")

# This is the lock that the SQL function `hold_knowledge` waits for.
_TRY_LOCK = "SELECT pg_try_advisory_xact_lock(hashtext('treadle.knowledge'), hashtext(%s)) AS is_held"

_queues: WeakValueDictionary[tuple[Database, str], asyncio.Lock] = WeakValueDictionary()


class _OwnerBusyError(Exception):
    """Another process is writing for the same owner."""


async def write_for(database: Database, owner: str, work: Work[T]) -> T:
    """Call `work` in a transaction that holds the owner's lock.

    A writer waits for its turn without a connection, so that one owner's queue cannot fill the pool.
    """
    with erasures.fenced():
        return await loops.acall(_write_in_turn(database, owner, work))


async def _write_in_turn(database: Database, owner: str, work: Work[T]) -> T:
    began = erasures.work_began.get()

    async def work_if_free(connection: Connection) -> T:
        async with connection.transaction():
            cursor = await connection.execute(_TRY_LOCK, [owner])
            [row] = await cursor.fetchall()
            if not row["is_held"]:
                raise _OwnerBusyError
            await erasures.check(connection, owner, began)
            return await work(connection)

    async with _queues.setdefault((database, owner), asyncio.Lock()):
        while True:
            try:
                return await database.run(work_if_free)
            except _OwnerBusyError:
                await asyncio.sleep(random.uniform(0.02, 0.15))
