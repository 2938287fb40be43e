"""The connection pool. It opens and migrates the database on first use, and waits out its outages."""

import asyncio
import contextlib
import contextvars
import math
import os
import time
import weakref
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextvars import ContextVar
from typing import Any, TypeVar

import psycopg
from psycopg.abc import Params
from psycopg.rows import DictRow
from psycopg_pool import AsyncConnectionPool, PoolTimeout

from treadle import loops
from treadle.errors import DatabaseError, LeaseLostError
from treadle.pricing.prices import Prices
from treadle.settings import Settings
from treadle.store import outage, pooler, quarantine
from treadle.store.connection import OPTIONS, Connection, UnreachableError, conninfo, use_schema, without_driver
from treadle.store.local import LocalPostgres
from treadle.store.migrate import migrate
from treadle.store.shares import Shares, current_user
from treadle.store.vectors.indexes import Indexes
from treadle.store.watchdog import Watchdog, WatchedConnection

T = TypeVar("T")
Work = Callable[[Connection], Awaitable[T]]

default_outage_timeout = ContextVar("treadle_default_outage_timeout", default=15.0)
"""How many seconds a query waits out an outage, unless it is given its own `outage_timeout`.

An HTTP request lowers it, and a worker's background tasks raise it to infinity. It is not an argument because LangGraph
calls the saver and the Store itself, and one compiled graph serves the library, requests and workers alike.
"""

REQUIRE_WRITABLE = "SELECT FROM treadle.threads WHERE false FOR KEY SHARE"
"""A statement that does nothing, but that a read-only database refuses."""

_BUSY_POOL_SECONDS = 60.0
_RETRY_SECONDS = 0.25
_RECONNECT_SECONDS = 1.0
_CHECK_SECONDS = 2.0
_LEASE_LOST_SQLSTATE = "TR001"

# The table is emptied at each commit, so its row always needs a new page of the disk, and leaves nothing to vacuum.
_REQUIRE_SPACE = """
CREATE TEMPORARY TABLE IF NOT EXISTS treadle_probe (filler integer) ON COMMIT DELETE ROWS;
INSERT INTO treadle_probe VALUES (0)
"""


class _TryAgainError(Exception):
    """An attempt met an outage or a deadlock."""


class _PoolBusyError(Exception):
    """The database is well, but no connection was free."""


class _Pool(AsyncConnectionPool[WatchedConnection]):
    """A pool that knows whether it is merely busy or cannot connect."""

    down = False

    def __init__(self, watchdog: Watchdog, size: int) -> None:
        self.watchdog = watchdog
        self._reconnected_at = -math.inf
        super().__init__(
            watchdog.info,
            connection_class=WatchedConnection,
            kwargs=OPTIONS | {"prepare_threshold": 1},  # Most statements take longer to plan than to run.
            min_size=1,
            max_size=size,
            open=False,
            configure=self._configure_connection,
            # Each waiting caller prompts a new attempt. The pool's own back-off would grow to minutes.
            reconnect_timeout=0,
        )

    async def _configure_connection(self, connection: WatchedConnection) -> None:
        await self.watchdog.watch(connection)
        await use_schema(connection)
        # A process that is paused in mid-transaction must not keep its locks.
        await connection.execute("SET idle_in_transaction_session_timeout = '5s'")
        self.down = False

    async def reconnect_failed(self) -> None:
        self.down = True

    async def reconnect(self) -> None:
        """Replace every connection, since the idle ones may be broken too, or the address may lead elsewhere now."""
        if time.monotonic() - self._reconnected_at > _RECONNECT_SECONDS:
            self._reconnected_at = time.monotonic()
            await self.drain()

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
            self._server = LocalPostgres(settings.home, with_pgvector=bool(settings.embeddings))
        else:
            self._server = url
        self._size = settings.pool_size
        self.indexes = Indexes(settings)
        """What this process searches by meaning."""
        self.prices = Prices(settings.prices_file)
        """What this process prices requests by. Costs are stored and read in their currency."""
        self._reset_process_state()
        self.migrated: list[str] = []
        """The migrations that opening this database applied."""

    def _reset_process_state(self) -> None:
        self._pid = os.getpid()
        self._pool: _Pool | None = None
        self._watchdog = Watchdog("")
        self._opening = asyncio.Lock()
        self._opening_error: UnreachableError | None = None
        self._outage = outage.Outage()
        self._probing: asyncio.Task[str | None] | None = None
        self._pool_shares = Shares(self._size)
        self._transaction_shares = Shares(self._size)
        self._transactions = asyncio.Semaphore(self._size)

    @property
    def in_outage(self) -> bool:
        """Whether the database was unreachable, frozen, read-only or full when this process last used it."""
        return self._outage.cause is not None

    @property
    def outage_ended_at(self) -> float:
        """When the last outage ended, by `time.monotonic`. It is minus infinity until one has."""
        return self._outage.ended_at

    def has_address_of(self, other: "Database") -> bool:
        """Return whether both were given the same URL, or use the same private server."""
        if isinstance(self._server, LocalPostgres) and isinstance(other._server, LocalPostgres):
            return self._server.folder == other._server.folder
        return self._server == other._server

    def set_store_index(self, given: Mapping[str, Any]) -> None:
        """Search the Store by meaning as `store.index` of a langgraph.json says. Call it before the first use."""
        self.indexes.set_store_index(given)
        if isinstance(self._server, LocalPostgres):
            self._server.with_pgvector = True

    def _reset_if_forked(self) -> None:
        """Start afresh in a forked child, since the connections are still the parent's to use and to close."""
        if self._pid != os.getpid():
            self._reset_process_state()

    def _current_pool(self) -> _Pool | None:
        """Return this process's pool, if it is open."""
        self._reset_if_forked()
        return self._pool

    async def run(self, work: Work[T], *, outage_timeout: float | None = None) -> T:
        """Call `work` with a pooled connection.

        It is called again after an outage of up to `outage_timeout` seconds. So it must be safe to repeat, and give
        the same answer, even if the connection broke after its commit.
        """
        if not loops.on_main_loop():
            return await loops.acall(self.run(work, outage_timeout=outage_timeout))
        return await self._keep_trying(lambda pool: self._try_work(pool, work), outage_timeout)

    async def _keep_trying(self, attempt: Callable[[_Pool], Awaitable[T]], outage_timeout: float | None) -> T:
        quarantine.check(self)
        started = time.monotonic()
        if outage_timeout is None:
            outage_timeout = default_outage_timeout.get()
        last_error: BaseException | None = None
        failures = 0
        while True:
            try:
                return await attempt(self._current_pool() or await self._open())
            except UnreachableError:
                if outage_timeout < math.inf:
                    raise  # It has never been reached, so the address is probably wrong.
            except _PoolBusyError:
                if time.monotonic() - started < _BUSY_POOL_SECONDS:
                    continue
            except _TryAgainError as failure:
                last_error = failure.__cause__ or last_error
            if time.monotonic() - started > outage_timeout:
                raise _unavailable(self._outage.cause, last_error)
            if failures:
                await asyncio.sleep(_RETRY_SECONDS)
            failures += 1

    async def _try_work(self, pool: _Pool, work: Work[T]) -> T:
        connection = None
        try:
            async with (
                self._pool_shares.hold(current_user.get(), pool.wait_seconds),
                pool.connection(timeout=pool.wait_seconds) as connection,
            ):
                await pool.watchdog.terminate_abandoned(connection)
                result = await work(connection)
        except (PoolTimeout, TimeoutError):
            if connection:
                raise
            if pool.down:
                await self._note_unreachable()
            if self.in_outage:
                raise _TryAgainError from None
            raise _PoolBusyError from None
        except psycopg.errors.DeadlockDetected:
            raise _TryAgainError from None
        except psycopg.Error as error:
            raise await self._classify(pool, error, is_broken=bool(connection and connection.closed)) from error
        self._outage.note_success()
        return result

    async def _classify(self, pool: _Pool, error: psycopg.Error, *, is_broken: bool) -> Exception:
        """Return what to raise for an error. If it shows an outage, note that, and reconnect."""
        cause = outage.cause_of(error, is_broken=is_broken)
        if cause is None:
            return translate(error)
        self._outage.note_failure(cause, error.diag.message_primary or "")
        if cause != outage.FULL:
            await pool.reconnect()
        return _TryAgainError()

    async def _note_unreachable(self) -> None:
        self._outage.note_failure(outage.NOT_ANSWERING)
        if isinstance(self._server, LocalPostgres):
            await self.url()  # This starts the private server again.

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

    async def run_in_batches(self, statement: str, params: Params | None = None, *, size: int) -> None:
        """Repeat a statement that changes and returns up to `size` rows, until it returns fewer."""
        while True:
            changed = await self.fetch(statement, params)
            if len(changed) < size:
                return

    async def check(self) -> str | None:
        """Return why the database cannot be used, in words that name no host, or None if it can. It takes up to 2 s."""
        if not loops.on_main_loop():
            return await loops.acall(self.check())
        # Callers share one probe, and leave it running, since cancelling a query on a frozen connection is slow too.
        if self._probing is None or self._probing.done():
            self._probing = asyncio.create_task(self._probe(), context=contextvars.Context())
        probing = self._probing
        await asyncio.wait([probing], timeout=_CHECK_SECONDS)
        if not probing.done():
            return outage.NOT_ANSWERING
        return probing.result()

    async def _probe(self) -> str | None:
        async def work(connection: Connection) -> None:
            await connection.execute(REQUIRE_WRITABLE)
            try:
                await connection.execute(_REQUIRE_SPACE, prepare=False)
            except psycopg.Error as error:
                # A turn needs no temporary table. Where one is forbidden, a real write will find a full disk instead.
                if outage.cause_of(error, is_broken=connection.closed):
                    raise

        try:
            await self.run(work, outage_timeout=_RETRY_SECONDS)
        except pooler.PoolerModeError as error:
            return str(error)
        except DatabaseError:
            return self._outage.cause or "PostgreSQL cannot be used. `treadle doctor` says why."
        return self._outage.cause

    async def check_pooler(self) -> None:
        """Raise if the address is a pooler's in transaction mode. One that cannot be reached is checked later."""
        if isinstance(self._server, str) and self._current_pool() is None:
            with contextlib.suppress(UnreachableError, psycopg.Error):
                await loops.acall(pooler.check_mode(Watchdog(conninfo(self._server))))

    async def connect(self) -> WatchedConnection:
        """Open a connection of the caller's own, for work too long to borrow one from the pool. Main loop only."""
        pool = await self._open()
        return await pool.watchdog.connect()

    @contextlib.asynccontextmanager
    async def transaction_slot(self, user_id: str | None) -> AsyncIterator[None]:
        """Hold one of the slots that bound the connections of transactional tools. No user gets them all."""
        self._reset_if_forked()
        async with self._transaction_shares.hold(user_id), self._transactions:
            yield

    async def begin(self) -> WatchedConnection:
        """Open a connection of the caller's own and begin a transaction on it, after waiting out any outage."""
        return await self._keep_trying(self._try_begin, None)

    async def _try_begin(self, pool: _Pool) -> WatchedConnection:
        try:
            connection = await pool.watchdog.connect()
        except (UnreachableError, psycopg.Error) as error:
            await self._note_unreachable()
            raise _TryAgainError from error
        connection.prepare_threshold = None
        try:
            await connection.execute(f"BEGIN; {REQUIRE_WRITABLE}")
        except BaseException as error:
            is_broken = connection.closed
            await connection.close()
            if isinstance(error, psycopg.Error):
                raise await self._classify(pool, error, is_broken=is_broken) from error
            raise
        self._outage.note_success()
        if self._outage.cause == outage.FULL:  # Only the transaction's first write would find that out.
            await connection.close()
            raise _TryAgainError
        return connection

    async def close(self) -> None:
        """Close the pool. The next use opens it again."""
        pool = self._current_pool()
        self._pool = None
        if pool:
            self._finalizer.detach()
            await loops.acall(pool.close())

    async def url(self) -> str:
        """Return the server's address, and start the server if it is the private one."""
        quarantine.check(self)
        if isinstance(self._server, str):
            return without_driver(self._server)
        return await asyncio.wrap_future(loops.in_thread(self._server.start))

    async def _open(self) -> _Pool:
        quarantine.check(self)
        self._reset_if_forked()
        earlier_error = self._opening_error
        async with self._opening:
            if self._pool is None:
                if self._opening_error and self._opening_error is not earlier_error:
                    raise UnreachableError(*self._opening_error.args)  # Each waiter would take as long to fail.
                await self._set_up()
                pool = _Pool(self._watchdog, self._size)
                await pool.open()
                self._pool = pool
                self._finalizer: Any = weakref.finalize(self, _close_later, pool, asyncio.get_running_loop())
                self._finalizer.atexit = False
            return self._pool

    async def _set_up(self) -> None:
        """Check the address, and migrate the database."""
        self._watchdog.info = conninfo(await self.url())
        try:
            if isinstance(self._server, str):
                await pooler.check_mode(self._watchdog)
            async with await self._watchdog.connect() as connection:
                connection.statement_seconds = math.inf
                self.migrated = await migrate(connection)
        except (UnreachableError, psycopg.Error) as error:
            self._outage.note_failure(outage.NOT_ANSWERING, error)
            self._opening_error = UnreachableError(str(error))
            raise self._opening_error from None


def translate(error: psycopg.Error) -> Exception:
    """Turn an error of PostgreSQL into one of Treadle's."""
    if error.sqlstate == _LEASE_LOST_SQLSTATE:
        return lease_lost()
    return DatabaseError(f"PostgreSQL refused: {error.diag.message_primary or error}")


def lease_lost() -> LeaseLostError:
    return LeaseLostError("This run was stopped: its thread was deleted, or another run took it over.")


def _unavailable(cause: str | None, last_error: BaseException | None) -> DatabaseError:
    message = "PostgreSQL is not answering. Check that it is running, then try again."
    if cause in (outage.READ_ONLY, outage.FULL):
        message = f"{cause} Try again once it takes writes."
    if isinstance(last_error, psycopg.Error) and last_error.sqlstate:
        message += f" It last said: {last_error.diag.message_primary}."
    return DatabaseError(message)


def _close_later(pool: _Pool, loop: asyncio.AbstractEventLoop) -> None:
    asyncio.run_coroutine_threadsafe(pool.close(), loop)
