"""One LISTEN connection for a process. A notice only hastens what a poll would find anyway."""

import asyncio
import contextlib
from collections.abc import Callable

import psycopg
from psycopg import sql

from treadle.errors import DatabaseError
from treadle.store.database import Database

CHANGED = "treadle_run_changed"
"""A run has new events, or has ended. The payload is its id, and perhaps who says so."""
CANCELLED = "treadle_run_cancelled"


async def listen(database: Database, handlers: dict[str, Callable[[str], None]]) -> None:
    """Pass each payload to its channel's handler, until cancelled."""
    while True:
        with contextlib.suppress(DatabaseError, psycopg.Error):
            async with await database.connect() as connection:
                for channel in handlers:
                    await connection.execute(sql.SQL("LISTEN {}").format(sql.Identifier(channel)))
                async for notice in connection.notifies():
                    handlers[notice.channel](notice.payload)
        await asyncio.sleep(0.5)
