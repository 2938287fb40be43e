"""The transaction in which a tool's own writes and its ledger row commit together."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import psycopg

from treadle.errors import DatabaseError, DefinitionError
from treadle.store.connection import Connection
from treadle.store.database import Database
from treadle.store.leases import Lease
from treadle.store.shares import current_user
from treadle.store.watchdog import WatchedConnection


class _LentConnection(psycopg.Connection[Any]):
    """A connection that leaves commit and close to Treadle, so that code written for its own works unchanged."""

    def commit(self) -> None: ...

    def close(self) -> None: ...


class _LentAsyncConnection(psycopg.AsyncConnection[Any]):
    """The same, for an async tool."""

    async def commit(self) -> None: ...

    async def close(self) -> None: ...


class Transaction:
    """A tool's open transaction, or its savepoint in the transaction of the tool that invoked it."""

    def __init__(self, connection: WatchedConnection, outer: "Transaction | None" = None) -> None:
        self.connection = connection
        self.savepoint: str | None = None
        self._lent: list[object] = []  # Each is kept until the session ends, or psycopg would warn that it is open.
        if outer:
            self.savepoint = f"{outer.savepoint or 'treadle'}_1"
            self._lent = outer._lent
        self.is_committed = False
        self._outer = outer
        self._tools: list[asyncio.Future[Any]] = []
        self.nesting = asyncio.Lock()
        """Held by a nested tool, since a connection serves one at a time."""

    @property
    def running_tools(self) -> list[asyncio.Future[Any]]:
        """The tools that still have the connection. It cannot be closed under them."""
        return [work for work in self._tools if not work.done()]

    def add_tool(self, work: asyncio.Future[Any]) -> None:
        """Note a tool that was lent the connection."""
        self._tools.append(work)
        if self._outer:
            self._outer.add_tool(work)

    def lend(self, *, sync: bool) -> psycopg.Connection[Any] | psycopg.AsyncConnection[Any]:
        """Return the same session, behind the interface that the tool can use."""
        session = self.connection.pgconn
        lent = _LentConnection(session) if sync else _LentAsyncConnection(session)
        lent.prepare_threshold = None  # Two interfaces would give their statements the same names.
        self._lent.append(lent)
        return lent

    def check_is_usable(self) -> None:
        """Raise if the tool has ended the transaction, or has left it failed."""
        status = self.connection.info.transaction_status
        if status != status.INTRANS:
            raise _misused()

    async def commit(self, record: Callable[[Connection], Awaitable[bool]]) -> None:
        """Record the call's outcome with that function, and commit it with the tool's writes."""
        # The ledger's row was written first, so it is gone if the tool rolled back and began again.
        if not await record(self.connection):
            raise _misused()
        if self.savepoint:
            await self.connection.execute(f"RELEASE {self.savepoint}")
        else:
            await self.connection.execute("COMMIT")
        self.is_committed = True


@contextlib.asynccontextmanager
async def begin(database: Database, lease: Lease) -> AsyncIterator[Transaction]:
    """Open a transaction, which rolls back unless it is committed.

    The connection is not the pool's: a slow tool would starve the checkpoints, and it must see the
    application's search path.
    """
    async with database.transaction_slot(lease.user_id):
        connection = await database.begin()
        transaction = Transaction(connection)
        try:
            yield transaction
        finally:
            if transaction.running_tools:
                ended = asyncio.gather(*transaction.running_tools, return_exceptions=True)
                ended.add_done_callback(lambda _: transaction.connection.pgconn.finish())
                await _terminate(database, lease, transaction)
            else:
                if not transaction.is_committed:
                    connection.watchdog.abandon(connection)  # A frozen proxy would not pass the close on.
                await connection.close()


@contextlib.asynccontextmanager
async def begin_within(outer: Transaction, database: Database, lease: Lease) -> AsyncIterator[Transaction]:
    """Open a savepoint for a nested tool. A transaction of its own could wait for ever on the outer one's locks."""
    async with outer.nesting:
        transaction = Transaction(outer.connection, outer)
        await outer.connection.execute(f"SAVEPOINT {transaction.savepoint}")
        try:
            yield transaction
        finally:
            if transaction.running_tools:
                await _terminate(database, lease, transaction)
            elif not transaction.is_committed:
                await outer.connection.execute(f"ROLLBACK TO {transaction.savepoint}")


async def _terminate(database: Database, lease: Lease, transaction: Transaction) -> None:
    """Roll back under a running tool. Python cannot stop the tool, but the server can take its transaction away."""
    connection = transaction.connection
    connection.watchdog.abandon(connection)
    token = current_user.set(None)  # The user's share of the pool may be waiting for this transaction's locks.
    try:
        with contextlib.suppress(DatabaseError):
            await lease.finish(database.run(connection.watchdog.terminate_abandoned))
    finally:
        current_user.reset(token)
        connection.cut()  # On a frozen connection, the tool would never hear of it.


def _misused() -> DefinitionError:
    return DefinitionError(
        "The tool ended its transaction, or went on after a failed statement. "
        "Raise to roll back, and use `connection.transaction()` for a savepoint."
    )
