"""Bring the `treadle` schema up to date, safely when several processes start together."""

import asyncio
from importlib.metadata import distribution
from importlib.resources import files
from pathlib import Path

import psycopg
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver

from treadle.errors import DatabaseError
from treadle.store.connection import Connection, use_schema
from treadle.store.stock import StockStore

_LOCK = int.from_bytes(b"treadle")
_OLDEST_SERVER = 15


async def migrate(connection: Connection) -> list[str]:
    """Apply what is missing, and return the names applied. The caller closes `connection` to unlock."""
    _check_server(connection)
    await use_schema(connection)
    scripts = _read_scripts()
    try:
        # The common start takes no lock, and needs no right to create anything.
        if not await _list_missing(connection, set(scripts)):
            return []
        # Poll for the lock, since a session that blocks on it deadlocks with CREATE INDEX CONCURRENTLY.
        while not await _is_true(connection, f"pg_try_advisory_lock({_LOCK})"):
            await asyncio.sleep(0.05)
        missing = await _list_missing(connection, set(scripts))
        if not await _is_true(connection, "to_regnamespace('treadle')"):
            await connection.execute("CREATE SCHEMA treadle")
        # A release that raises LangGraph's pins must add a script, even an empty one, to get here.
        await AsyncPostgresSaver(connection).setup()
        await StockStore(connection).setup()
        await connection.execute(
            "CREATE TABLE IF NOT EXISTS migrations"
            " (name text PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now())"
        )
        for name in missing:
            async with connection.transaction():
                await connection.execute(scripts[name].encode())
                await connection.execute("INSERT INTO migrations (name) VALUES (%s)", [name])
    except psycopg.errors.InsufficientPrivilege as error:
        raise DatabaseError(
            f"Treadle cannot set up its tables: {error.diag.message_primary}. "
            f'As the database\'s owner, run: CREATE SCHEMA treadle AUTHORIZATION "{connection.info.user}"'
        ) from None
    except psycopg.Error as error:
        raise DatabaseError(f"Treadle cannot set up its tables: {error}") from error
    return missing


def _read_scripts() -> dict[str, str]:
    """Return the SQL of every migration, by name."""
    scripts = {
        script.name.removesuffix(".sql"): script.read_text("utf-8")
        for script in (files("treadle.store") / "migrations").iterdir()
        if script.name.endswith(".sql")
    }
    # This is Procrastinate's pinned schema. A release that raises the pin must copy it, and add its migrations.
    queue_schema = distribution("procrastinate").locate_file("procrastinate/sql/schema.sql")
    scripts["0002_procrastinate"] = Path(str(queue_schema)).read_text("utf-8")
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
