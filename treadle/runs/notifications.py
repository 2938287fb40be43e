"""PostgreSQL notifications, on one connection for each process. They only speed up what a poll would find anyway."""

import asyncio
import contextlib
from collections.abc import Callable

import psycopg
from psycopg import sql

from treadle.errors import DatabaseError
from treadle.store.database import REQUIRE_WRITABLE, Database

RUN_CHANGED = "treadle_run_changed"
"""A run has new events, or has ended. The payload is its id, which may be followed by a space and the sender."""
RUN_CANCELLED = "treadle_run_cancelled"
"""A run has been asked to stop. The payload is its id."""

_PING_SECONDS = 5.0


async def listen(database: Database, handlers: dict[str, Callable[[str], None]]) -> None:
    """Pass each payload to its channel's handler, until cancelled."""
    while True:
        with contextlib.suppress(DatabaseError, psycopg.Error):
            async with await database.connect() as connection:
                for channel in handlers:
                    await connection.execute(sql.SQL("LISTEN {}").format(sql.Identifier(channel)))
                while True:
                    async for notification in connection.notifies(timeout=_PING_SECONDS):
                        handlers[notification.channel](notification.payload)
                    # Silence may mean that the connection is frozen, or that its server is no longer the primary.
                    await connection.execute(REQUIRE_WRITABLE)
        await asyncio.sleep(0.5)
