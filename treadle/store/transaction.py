"""The transaction in which a tool's own writes and its ledger row commit together."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import Any

import psycopg

from treadle.errors import DatabaseError, DefinitionError
from treadle.store.connection import Connection
from treadle.store.database import Database, translate
from treadle.store.ledger import Claim


class _Lent(psycopg.Connection[Any]):
    """Commit and close wait for Treadle, so that code written for a connection of its own works unchanged."""

    def commit(self) -> None: ...

    def close(self) -> None: ...


class _LentAsync(psycopg.AsyncConnection[Any]):
    async def commit(self) -> None: ...

    async def close(self) -> None: ...


class Transaction:
    def __init__(self, connection: Connection, claim: Claim) -> None:
        self._connection = connection
        self._claim = claim
        self.user: asyncio.Future[Any] | None = None
        """The tool's work. The connection cannot be closed under it."""

    def lend(self, *, sync: bool) -> psycopg.Connection[Any] | psycopg.AsyncConnection[Any]:
        """The same session, behind the interface that the tool can use."""
        session = self._connection.pgconn
        self._lent = _Lent(session) if sync else _LentAsync(session)
        self._lent.prepare_threshold = None  # two interfaces would give their statements the same names
        return self._lent

    async def commit(self, result: bytes) -> None:
        status = self._connection.info.transaction_status
        # The row was written first, so it is gone if the tool rolled back.
        if status != status.INTRANS or not await self._claim.finish(self._connection, "succeeded", result):
            raise DefinitionError(
                "The tool ended its transaction, or went on after a failed statement. "
                "Raise to roll back, and use `connection.transaction()` for a savepoint."
            )
        await self._connection.execute("COMMIT")


@contextlib.asynccontextmanager
async def begin(database: Database, claim: Claim) -> AsyncIterator[Transaction | None]:
    """Claim the call in a new transaction, which rolls back unless committed. None if it is claimed already.

    The connection is not the pool's: a slow tool would starve the checkpoints, and it must see the
    application's search path.
    """
    async with database.transactions:
        connection = await database.connect()
        backend = connection.info.backend_pid
        transaction = Transaction(connection, claim)
        try:
            try:
                await connection.execute("BEGIN")
                claimed = await claim.write(connection, again=["failed"])
            except psycopg.Error as error:
                raise translate(error) from error
            yield transaction if claimed else None
        finally:
            if transaction.user is None or transaction.user.done():
                await connection.close()
            else:
                # Python cannot stop the tool, but the server can take its transaction away.
                transaction.user.add_done_callback(lambda _: transaction._connection.pgconn.finish())
                with contextlib.suppress(DatabaseError):
                    await claim.lease.finish(database.fetch("SELECT pg_terminate_backend(%s)", [backend]))
