"""The connection pool: opened on first use, migrated, and patient with a server that restarts."""

import asyncio
import os
import time
import weakref
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any, TypeVar

import psycopg
from psycopg.abc import Params
from psycopg.rows import DictRow
from psycopg_pool import AsyncConnectionPool, PoolTimeout

from treadle import loops
from treadle.errors import DatabaseError, LeaseLostError
from treadle.settings import Settings
from treadle.store.connection import OPTIONS, Connection, connect, conninfo, use_schema, without_driver
from treadle.store.local import LocalPostgres
from treadle.store.migrate import migrate

T = TypeVar("T")
Work = Callable[[Connection], Awaitable[T]]

PATIENCE = ContextVar("treadle_patience", default=15.0)
"""Seconds to wait out an outage. A request waits less than this, and a durable run for ever."""

_BUSY_SECONDS = 60.0
_LEASE_LOST = "TR001"


class _Pool(AsyncConnectionPool[Connection]):
    """A pool that knows whether it is merely busy or cannot connect."""

    down = False

    def __init__(self, info: str, size: int) -> None:
        super().__init__(
            info,
            kwargs=OPTIONS | {"prepare_threshold": 1},  # planning most of these takes longer than running them
            min_size=1,
            max_size=size,
            open=False,
            configure=self._connected,
            # Each waiting caller prompts a new attempt. The pool's own back-off would grow to minutes.
            reconnect_timeout=0,
        )

    async def _connected(self, connection: Connection) -> None:
        await use_schema(connection)
        # So that a process which is paused in mid-transaction does not keep its locks.
        await connection.execute("SET idle_in_transaction_session_timeout = '5s'")
        self.down = False

    async def reconnect_failed(self) -> None:
        self.down = True


class Database:
    """Treadle's PostgreSQL: `url`, else the one in the settings, else the private one. Use from any loop."""

    def __init__(self, settings: Settings, url: str | None = None) -> None:
        if url is None and settings.database_url:
            url = settings.database_url.get_secret_value()
        self._server = LocalPostgres(settings.home) if url is None else url
        self._size = settings.pool_size
        self._begin()
        self._info = ""
        self.migrated: list[str] = []
        """The migrations that opening this database applied."""

    def _begin(self) -> None:
        self._pid = os.getpid()
        self._pool: _Pool | None = None
        self._opening = asyncio.Lock()
        self.transactions = asyncio.Semaphore(self._size)
        """Bounds the connections that transactional tools open beside the pool."""

    def _own_pool(self) -> _Pool | None:
        if self._pid != os.getpid():  # after a fork, the connections are still the parent's to use and to close
            self._begin()
        return self._pool

    async def run(self, work: Work[T], *, patience: float | None = None) -> T:
        """Do `work` on a pooled connection. It is done again if the connection breaks, so it must allow that."""
        if not loops.on_main_loop():
            return await loops.acall(self.run(work, patience=patience))
        started = time.monotonic()
        patience = PATIENCE.get() if patience is None else patience
        broken: psycopg.Error | None = None
        while True:
            pool = self._own_pool() or await self._open()
            connection = None
            try:
                async with pool.connection(timeout=0.5 if pool.down else 1) as connection:
                    return await work(connection)
            except PoolTimeout:
                if pool.down and isinstance(self._server, LocalPostgres):
                    await self.url()
                elif not pool.down and time.monotonic() - started < _BUSY_SECONDS:
                    continue
            except psycopg.errors.DeadlockDetected:
                pass
            except psycopg.Error as error:
                broken = error
                if not (connection and connection.closed):
                    raise translate(error) from error
                await pool.check()  # a restart broke the idle connections too
            if time.monotonic() - started > patience:
                said = f" It last said: {broken.diag.message_primary}." if broken and broken.sqlstate else ""
                raise DatabaseError(f"PostgreSQL is not answering. Check that it is running, then try again.{said}")

    async def fetch(self, query: str, params: Params | None = None, *, patience: float | None = None) -> list[DictRow]:
        """Run one statement, and return its rows if it has any."""

        async def work(connection: Connection) -> list[DictRow]:
            cursor = await connection.execute(query, params)
            return await cursor.fetchall() if cursor.rownumber is not None else []

        return await self.run(work, patience=patience)

    async def connect(self) -> Connection:
        """A connection of the caller's own, for work too long to borrow one from the pool."""
        await loops.acall(self._open())
        return await connect(self._info)

    async def close(self) -> None:
        """Close the pool. The next use opens it again."""
        pool, self._pool = self._own_pool(), None
        if pool:
            self._finalizer.detach()
            await loops.acall(pool.close())

    async def url(self) -> str:
        """The server's address. This starts the private one."""
        if isinstance(self._server, str):
            return without_driver(self._server)
        return await asyncio.wrap_future(loops.in_thread(self._server.start))

    async def _open(self) -> _Pool:
        self._own_pool()
        async with self._opening:
            if self._pool is None:
                self._info = conninfo(await self.url())
                async with await connect(self._info) as connection:
                    self.migrated = await migrate(connection)
                pool = _Pool(self._info, self._size)
                await pool.open()
                self._pool = pool
                self._finalizer: Any = weakref.finalize(self, _close_later, pool, asyncio.get_running_loop())
                self._finalizer.atexit = False
            return self._pool


def translate(error: psycopg.Error) -> Exception:
    if error.sqlstate == _LEASE_LOST:
        return lease_lost()
    return DatabaseError(f"PostgreSQL refused: {error.diag.message_primary or error}")


def lease_lost() -> LeaseLostError:
    return LeaseLostError("This run was stopped: its thread was deleted, or another run took it over.")


def _close_later(pool: _Pool, loop: asyncio.AbstractEventLoop) -> None:
    asyncio.run_coroutine_threadsafe(pool.close(), loop)
