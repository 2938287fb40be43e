"""An import: it takes the source's threads and items one at a time, and says what became of each."""

from collections.abc import Awaitable
from dataclasses import dataclass
from typing import Literal, Protocol

import psycopg

from treadle.errors import ConflictError, DatabaseError
from treadle.store import erasures
from treadle.store.connection import Connection, use_schema
from treadle.store.database import Database
from treadle.store.importing.item_copy import copy_item
from treadle.store.importing.plan import Plan, SkipError
from treadle.store.importing.source import Source, open_source
from treadle.store.importing.thread_copy import copy_thread

Kind = Literal["thread", "item"]


@dataclass(frozen=True)
class Outcome:
    """What became of one thread or item."""

    kind: Kind
    name: str
    result: Literal["copied", "unchanged", "skipped"]
    reason: str = ""


class Reporter(Protocol):
    """Hears of an import's progress, on the main loop."""

    def begin(self, kind: Kind, total: int) -> None: ...

    def report(self, outcome: Outcome) -> None: ...


async def run_import(database: Database, url: str, schema: str | None, plan: Plan, reporter: Reporter) -> None:
    """Copy what the plan says from the database at `url`. If it is stopped, each copy is either whole or absent."""
    with erasures.fenced():
        try:
            async with open_source(url, schema) as source, await database.connect() as connection:
                await use_schema(connection)
                if plan.graph and source.has_threads:
                    await _copy_threads(source, connection, plan, reporter)
                if plan.copies_items and source.has_items:
                    await _copy_items(source, connection, plan, reporter)
        except psycopg.Error as error:
            cause = error.diag.message_primary or str(error).splitlines()[0]
            raise DatabaseError(f"The import stopped: {cause}. What it copied stays; run it again to go on.") from None


async def _copy_threads(source: Source, target: Connection, plan: Plan, reporter: Reporter) -> None:
    reporter.begin("thread", await source.count_threads())
    page = await source.thread_ids(None)
    while page:
        for thread_id in page:
            reporter.report(await _outcome("thread", thread_id, copy_thread(source, target, plan, thread_id)))
        page = await source.thread_ids(page[-1])


async def _copy_items(source: Source, target: Connection, plan: Plan, reporter: Reporter) -> None:
    reporter.begin("item", await source.count_items())
    page = await source.items(None)
    while page:
        for row in page:
            reporter.report(await _outcome("item", f"{row['prefix']}/{row['key']}", copy_item(target, plan, row)))
        page = await source.items(page[-1])


async def _outcome(kind: Kind, name: str, copying: Awaitable[bool]) -> Outcome:
    try:
        if await copying:
            return Outcome(kind, name, "copied")
        return Outcome(kind, name, "unchanged")
    except SkipError as skip:
        return Outcome(kind, name, "skipped", str(skip))
    except ConflictError:
        return Outcome(kind, name, "skipped", "its user was erased during the import")
    except (psycopg.DataError, psycopg.errors.ProgramLimitExceeded) as error:
        return Outcome(kind, name, "skipped", f"PostgreSQL refused it: {error.diag.message_primary or error}")
