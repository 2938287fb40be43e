"""The shop's tables: a schema of their own, in the agent's PostgreSQL."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.resources import files
from typing import Any

import psycopg

from treadle import Context, ToolRuntime, transaction

Connection = psycopg.Connection[Any]


class Database:
    """Connects for each piece of work, so there is nothing to close. A busy shop would keep a pool here."""

    def __init__(self, url: Callable[[], str], *, at_first_use: Callable[[Connection], None] | None = None) -> None:
        self._url = url
        self._at_first_use = at_first_use
        self._prepared = False

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """One snapshot, so that an order and its payments always agree."""
        self._prepare()
        with psycopg.connect(self._url()) as connection:
            connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
            connection.read_only = True
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """One transaction, for work outside a tool, such as an import."""
        self._prepare()
        with psycopg.connect(self._url()) as connection:
            yield connection

    def joining(self, runtime: ToolRuntime[Context]) -> Connection:
        """A tool's transaction, which Treadle commits together with the call's ledger row."""
        self._prepare()
        connection: Connection = transaction(runtime)
        return connection

    def _prepare(self) -> None:
        if self._prepared:
            return
        with psycopg.connect(self._url()) as connection:
            # Parallel calls, or several processes, may all be the first.
            connection.execute("SELECT pg_advisory_xact_lock(hashtext('shop schema'))")
            if not connection.execute("SELECT FROM pg_tables WHERE schemaname = 'shop'").rowcount:
                connection.execute(files(__package__).joinpath("schema.sql").read_bytes())
            if self._at_first_use:
                self._at_first_use(connection)
        self._prepared = True
