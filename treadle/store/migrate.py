"""Bring the `treadle` schema up to date, safely when several processes start together."""

import asyncio
import logging
from importlib.resources import files

import psycopg

from treadle.errors import DatabaseError
from treadle.store.connection import Connection, use_schema

log = logging.getLogger("treadle.store")

_LOCK = int.from_bytes(b"treadle")
_OLDEST_SERVER = 15
_TABLE_WAIT_SECONDS = 2.0
"""It is longer than PostgreSQL's default `deadlock_timeout`, after which an autovacuum gives way."""


async def migrate(connection: Connection) -> list[str]:
    """Apply what is missing, and return the names applied. The caller closes `connection` to unlock."""
    _check_server(connection)
    await use_schema(connection)
    scripts = read_scripts()
    try:
        # The common start takes no lock, and needs no right to create anything.
        if not await _list_missing(connection, set(scripts)):
            return []
        # Poll for the lock, since a session that blocks on it deadlocks with 0.1.0's CREATE INDEX CONCURRENTLY.
        while not await _is_true(connection, f"pg_try_advisory_lock({_LOCK})"):
            await asyncio.sleep(0.05)
        missing = await _list_missing(connection, set(scripts))
        if not await _is_true(connection, "to_regnamespace('treadle')"):
            await connection.execute("CREATE SCHEMA treadle")
        await connection.execute(
            "CREATE TABLE IF NOT EXISTS migrations"
            " (name text PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now())"
        )
        for name in missing:
            await _apply(connection, name, scripts[name])
    except psycopg.errors.InsufficientPrivilege as error:
        raise DatabaseError(
            f"Treadle cannot set up its tables: {error.diag.message_primary}. "
            f'As the database\'s owner, run: CREATE SCHEMA treadle AUTHORIZATION "{connection.info.user}"'
        ) from None
    except psycopg.Error as error:
        raise DatabaseError(f"Treadle cannot set up its tables: {error}") from error
    return missing


async def _apply(connection: Connection, name: str, script: str) -> None:
    """Apply one migration, and give way for as long as others use its tables.

    While it waits for one table, the running processes wait for that one and for those that it has locked already.
    They could not even renew their leases.
    """
    while True:
        try:
            async with connection.transaction():
                await connection.execute(f"SET LOCAL lock_timeout = '{_TABLE_WAIT_SECONDS}s'")
                await connection.execute(script.encode())
                await connection.execute("INSERT INTO migrations (name) VALUES (%s)", [name])
            return
        except (psycopg.errors.LockNotAvailable, psycopg.errors.DeadlockDetected):
            log.warning("Migration %s needs a table that is in use, as by a backup. It will be tried again.", name)
            await asyncio.sleep(_TABLE_WAIT_SECONDS)


def read_scripts() -> dict[str, str]:
    """Return the SQL of every migration, by name. None of it depends on the installed version of a library."""
    folder = files("treadle.store") / "migrations"
    scripts = {
        script.name.removesuffix(".sql"): script.read_text("utf-8")
        for script in folder.iterdir()
        if script.name.endswith(".sql")
    }
    first = min(scripts)
    scripts[first] = (folder / "base" / "langgraph.sql").read_text("utf-8") + scripts[first]
    # This is the schema of Procrastinate 3.10.0. What a later version changes goes in a new migration.
    scripts["0002_procrastinate"] = (folder / "vendor" / "procrastinate" / "schema.sql").read_text("utf-8")
    return scripts


def _check_server(connection: Connection) -> None:
    major = connection.info.server_version // 10_000
    if major < _OLDEST_SERVER:
        raise DatabaseError(f"Treadle needs PostgreSQL {_OLDEST_SERVER} or later; this server is {major}.")
    encoding = connection.info.parameter_status("server_encoding")
    if encoding != "UTF8":
        raise DatabaseError(
            f"The database's encoding is {encoding}. Use one made with: "
            "CREATE DATABASE name ENCODING 'UTF8' TEMPLATE template0"
        )


async def _list_missing(connection: Connection, known: set[str]) -> list[str]:
    applied: set[str] = set()
    if await _is_true(connection, "to_regclass('treadle.migrations')"):
        applied = {row["name"] async for row in await connection.execute("SELECT name FROM migrations")}
    newer = sorted(applied - known)
    if newer:
        raise DatabaseError(f"A newer Treadle has migrated this database ({newer[-1]}). Upgrade Treadle.")
    return sorted(known - applied)


async def _is_true(connection: Connection, expression: str) -> bool:
    cursor = await connection.execute(f"SELECT {expression} AS answer")
    row = await cursor.fetchone()
    return bool(row and row["answer"])
