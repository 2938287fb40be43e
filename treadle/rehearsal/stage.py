"""The throwaway databases. Each play has its own, so that no case sees another's Store, threads or budgets."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from typing import Any

import psycopg

from treadle import loops
from treadle.errors import DatabaseError
from treadle.host.execution import Execution
from treadle.host.host import Host
from treadle.masking import without_secrets
from treadle.settings import Settings
from treadle.state.operations import Operation
from treadle.store import quarantine
from treadle.store.connection import conninfo, without_driver
from treadle.store.database import Database
from treadle.testing import temporary_database

_POOL_SIZE = 4


class RehearsalHost(Host):
    """A host that keeps the operations of all its executions, including those that failed."""

    def __init__(self, database: Database, like: Host) -> None:
        super().__init__(database, like.limits, like.shared_namespaces)
        self.operations: list[Operation] = []

    @contextlib.asynccontextmanager
    async def hold(self, *args: Any, **options: Any) -> AsyncIterator[Execution]:
        async with super().hold(*args, **options) as execution:
            operations = execution.lease.operations
            try:
                yield execution
            finally:
                self.operations += operations


@dataclass(frozen=True)
class Stage:
    """A PostgreSQL server, and a migrated database on it that each play copies."""

    server: str
    template: str

    @contextlib.asynccontextmanager
    async def host(self, like: Host) -> AsyncIterator[RehearsalHost]:
        """Give a host with another's limits, on a new database."""
        with_database = contextlib.ExitStack()
        copy = temporary_database(self.server, copy_of=self.template)
        creating = asyncio.ensure_future(asyncio.to_thread(with_database.enter_context, copy))
        try:
            host = RehearsalHost(_open(await asyncio.shield(creating)), like)
            try:
                yield host
            finally:
                await host.close()
        finally:
            await asyncio.wait([creating])  # After Ctrl-C, a database that is still being made must be dropped too.
            await asyncio.to_thread(with_database.close)


@contextlib.contextmanager
def set_up(server: str | None) -> Iterator[Stage]:
    """Give a stage on this server, or else on a private one that is started for it."""
    with contextlib.ExitStack() as stack:
        if server is None:
            server = stack.enter_context(temporary_database())
        else:
            conninfo(server)  # This explains a URL that is wrong.
            server = without_driver(server)
        try:
            template = stack.enter_context(temporary_database(server))
        except psycopg.Error as error:
            raise DatabaseError(f"No throwaway database could be made: {without_secrets(str(error))}") from None
        loops.call(_migrate(_open(template)))
        yield Stage(server, template)


def _open(url: str) -> Database:
    database = Database(Settings(embeddings=None, pool_size=_POOL_SIZE), url)
    quarantine.exempt(database)
    return database


async def _migrate(database: Database) -> None:
    try:
        await database.fetch("SELECT")
    finally:
        await database.close()
