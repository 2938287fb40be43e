"""The connection pool. It opens and migrates the database on first use, and retries while the server restarts."""

import asyncio
import math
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

default_outage_timeout = ContextVar("treadle_default_outage_timeout", default=15.0)
"""How many seconds a query waits out an outage, unless it is given its own `outage_timeout`.

An HTTP request lowers it, and a worker's background tasks raise it to infinity. It is not an argument because LangGraph
calls the saver and the Store itself, and one compiled graph serves the library, requests and workers alike.
Only `Database.run` reads it.
"""

_BUSY_POOL_SECONDS = 60.0
_LEASE_LOST_SQLSTATE = "TR001"


class _Pool(AsyncConnectionPool[Connection]):
    """A pool that knows whether it is merely busy or cannot connect."""

    down = False

    def __init__(self, info: str, size: int) -> None:
        super().__init__(
            info,
            kwargs=OPTIONS | {"prepare_threshold": 1},  # Most statements take longer to plan than to run.
            min_size=1,
            max_size=size,
            open=False,
            configure=self._configure_connection,
            # Each waiting caller prompts a new attempt. The pool's own back-off would grow to minutes.
            reconnect_timeout=0,
        )

    async def _configure_connection(self, connection: Connection) -> None:
        await use_schema(connection)
        # A process that is paused in mid-transaction must not keep its locks.
        await connection.execute("SET idle_in_transaction_session_timeout = '5s'")
        self.down = False

    async def reconnect_failed(self) -> None:
        self.down = True

    @property
    def wait_seconds(self) -> float:
        """How long to wait for a connection before checking on the server again."""
        if self.down:
            return 0.5
        return 1


class Database:
    """Treadle's PostgreSQL: `url`, else the one in the settings, else the private one. Use from any loop."""

    def __init__(self, settings: Settings, url: str | None = None) -> None:
        if url is None and settings.database_url:
            url = settings.database_url.get_secret_value()
        self._server: LocalPostgres | str
        if url is None:
            self._server = LocalPostgres(settings.home)
        else:
            self._server = url
        self._size = settings.pool_size
        self._reset_process_state()
        self._info = ""
        self.migrated: list[str] = []
        """The migrations that opening this database applied."""
        self.in_outage = False
        """Whether the database was unreachable, frozen, read-only or full when this process last used it."""
        self.outage_ended_at = -math.inf
        """When the last outage ended, by `time.monotonic`."""

    def _reset_process_state(self) -> None:
        self._pid = os.getpid()
        self._pool: _Pool | None = None
        self._opening = asyncio.Lock()
        self.transactions = asyncio.Semaphore(self._size)
        """Bounds the connections that transactional tools open beside the pool."""

    def _current_pool(self) -> _Pool | None:
        """Return this process's pool, if it is open."""
        if self._pid != os.getpid():  # After a fork, the connections are still the parent's to use and to close.
            self._reset_process_state()
        return self._pool

    async def run(self, work: Work[T], *, outage_timeout: float | None = None) -> T:
        """Call `work` with a pooled connection.

        It is called again if the connection breaks, for up to `outage_timeout` seconds, so it must be safe to repeat.
        """
        if not loops.on_main_loop():
            return await loops.acall(self.run(work, outage_timeout=outage_timeout))
        started = time.monotonic()
        if outage_timeout is None:
            outage_timeout = default_outage_timeout.get()
        last_error: psycopg.Error | None = None
        while True:
            pool = self._current_pool() or await self._open()
            connection = None
            try:
                async with pool.connection(timeout=pool.wait_seconds) as connection:
                    result = await work(connection)
                if self.in_outage:
                    self.in_outage = False
                    self.outage_ended_at = time.monotonic()
                return result
            except PoolTimeout:
                if pool.down and isinstance(self._server, LocalPostgres):
                    await self.url()  # This starts the private server again.
                elif not pool.down and time.monotonic() - started < _BUSY_POOL_SECONDS:
                    continue
                self.in_outage = True
            except psycopg.errors.DeadlockDetected:
                pass
            except psycopg.Error as error:
                last_error = error
                if not (connection and connection.closed):
                    raise translate(error) from error
                await pool.check()  # A restart has broken the idle connections too.
            if time.monotonic() - started > outage_timeout:
                raise _not_answering(last_error)

    async def fetch(
        self, query: str, params: Params | None = None, *, outage_timeout: float | None = None
    ) -> list[DictRow]:
        """Run one statement, and return its rows if it has any."""

        async def work(connection: Connection) -> list[DictRow]:
            cursor = await connection.execute(query, params)
            if cursor.rownumber is None:
                return []
            return await cursor.fetchall()

        return await self.run(work, outage_timeout=outage_timeout)

    async def check(self) -> str | None:
        """Return why the database cannot be used, in words that name no host, or None if it can."""
        try:
            [row] = await self.fetch("SHOW transaction_read_only", outage_timeout=0.5)
        except DatabaseError:
            return "PostgreSQL is not answering."
        if row["transaction_read_only"] == "on":
            return "PostgreSQL is read-only."
        return None

    async def connect(self) -> Connection:
        """Open a connection of the caller's own, for work too long to borrow one from the pool."""
        await loops.acall(self._open())
        return await connect(self._info)

    async def close(self) -> None:
        """Close the pool. The next use opens it again."""
        pool = self._current_pool()
        self._pool = None
        if pool:
            self._finalizer.detach()
            await loops.acall(pool.close())

    async def url(self) -> str:
        """Return the server's address, and start the server if it is the private one."""
        if isinstance(self._server, str):
            return without_driver(self._server)
        return await asyncio.wrap_future(loops.in_thread(self._server.start))

    async def _open(self) -> _Pool:
        self._current_pool()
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
    """Turn an error of PostgreSQL into one of Treadle's."""
    if error.sqlstate == _LEASE_LOST_SQLSTATE:
        return lease_lost()
    return DatabaseError(f"PostgreSQL refused: {error.diag.message_primary or error}")


def lease_lost() -> LeaseLostError:
    return LeaseLostError("This run was stopped: its thread was deleted, or another run took it over.")


def _not_answering(last_error: psycopg.Error | None) -> DatabaseError:
    message = "PostgreSQL is not answering. Check that it is running, then try again."
    if last_error and last_error.sqlstate:
        message += f" It last said: {last_error.diag.message_primary}."
    return DatabaseError(message)


def _close_later(pool: _Pool, loop: asyncio.AbstractEventLoop) -> None:
    asyncio.run_coroutine_threadsafe(pool.close(), loop)
