"""Deadlines for statements, which hold even when a proxy acknowledges packets and forwards none.

A fixed deadline would either cut long work short or notice a frozen connection late. So when a statement has been
silent for a while, the server is asked on a new connection whether it is working on it. If not, the socket is shut.
"""

import asyncio
import contextlib
import contextvars
import math
import re
import secrets
import socket
import time
from typing import Any, TypeVar

import psycopg
from psycopg.abc import PQGen
from psycopg.rows import DictRow

from treadle.errors import DatabaseError
from treadle.store.connection import Connection, connect

T = TypeVar("T")

_SILENCE_SECONDS = 2.0
_INQUIRY_SECONDS = 2.0
_IN_FLIGHT_SECONDS = 0.25
_CANCEL_SECONDS = 2.0
_UNCONFIRMED_SECONDS = 60.0
_STATEMENT_SECONDS = 300.0

_TAGGED_SESSIONS = """
SELECT pid, (classid::bigint << 32 | objid::bigint) AS tag FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 1
"""
# A session that acts as another role than it signed in with can neither see nor end its fellows, so both statements
# go back to that one. They do it for their own transaction only.
_WORKING_TAGS = f"""
SET LOCAL ROLE NONE;
SELECT tag FROM ({_TAGGED_SESSIONS}) AS tagged JOIN pg_stat_activity USING (pid)
WHERE state IN ('active', 'disabled') AND wait_event_type IS DISTINCT FROM 'Client'
"""
TERMINATE_TAGGED = f"""
SELECT set_config('role', 'none', true), pg_terminate_backend(pid)
FROM ({_TAGGED_SESSIONS}) AS tagged WHERE tag = ANY(%s)
"""
"""Ends the sessions that hold any of these advisory locks."""

# An error in connecting has no code, so these are the words of PostgreSQL and of PgBouncer.
_NO_CONNECTION_TO_SPARE = "too many (clients|connections)|connection slots are reserved|no more connections allowed"


class WatchedConnection(psycopg.AsyncConnection[DictRow]):
    """A connection that breaks, as if the server had closed it, when a statement will get no answer."""

    watchdog: "Watchdog"
    tag = 0
    """The advisory lock that marks its session. Behind a pooler, a pid is made up, or passes to another client."""
    statement_seconds = _STATEMENT_SECONDS
    """How long a statement may take while the server is working on it."""
    _active_at = 0.0
    """When bytes last moved, or the server last said that it was working on the statement."""
    _watching: asyncio.TimerHandle | asyncio.Task[None]

    async def wait(self, gen: PQGen[T], *args: Any, **options: Any) -> T:
        """Do one exchange with the server. Psycopg sends every statement through this."""
        if options.get("timeout") is not None:  # A wait for notifications is silent, and has its own end.
            return await super().wait(gen, *args, **options)
        self._watching = asyncio.get_running_loop().call_later(_SILENCE_SECONDS, self._start_watching)
        try:
            result = await super().wait(self._noting_activity(gen), *args, **options)
        finally:
            self._watching.cancel()
            if self.closed:
                self.watchdog.abandon(self)
        self.watchdog.answered_at = time.monotonic()
        return result

    async def cancel_safe(self, *, timeout: float = _CANCEL_SECONDS) -> None:
        """Cancel the statement, but do not wait long: the request takes the same path, which may be frozen."""
        await super().cancel_safe(timeout=min(timeout, _CANCEL_SECONDS))

    def cut(self) -> None:
        """Shut the socket, which wakes whoever waits on it with an error. Unlike `close`, this is safe in use."""
        with contextlib.suppress(OSError, psycopg.Error):
            borrowed = socket.socket(fileno=self.pgconn.socket)
            try:
                borrowed.shutdown(socket.SHUT_RDWR)
            finally:
                borrowed.detach()

    def _noting_activity(self, exchange: PQGen[T]) -> PQGen[T]:
        """Pass an exchange through, and note when bytes move, since a large transfer is slow but not silent."""
        self._active_at = time.monotonic()
        try:
            wanted = next(exchange)
            while True:
                ready = yield wanted
                if ready:
                    self._active_at = time.monotonic()
                wanted = exchange.send(ready)
        except StopIteration as end:
            result: T = end.value
            return result

    def _start_watching(self) -> None:
        self._watching = asyncio.create_task(self._cut_when_lost())

    async def _cut_when_lost(self) -> None:
        deadline = time.monotonic() + self.statement_seconds
        while time.monotonic() < deadline:
            if await self._is_lost():
                break
            await asyncio.sleep(_SILENCE_SECONDS)
        self.cut()

    async def _is_lost(self) -> bool:
        """Ask the server about the statement, and return whether to give up on its answer."""
        asked_at = time.monotonic()
        working_tags = await self.watchdog.working_tags()
        if working_tags is not None and self.tag in working_tags:
            self._active_at = time.monotonic()
            return False

        allowed_silence = _SILENCE_SECONDS
        if working_tags is None and self.tag:
            # A server that answers on other connections is well, and a migration costs too much to cut on a guess.
            others_are_answered = self.watchdog.answered_at > asked_at - _SILENCE_SECONDS / 2
            if others_are_answered or self.statement_seconds == math.inf:
                allowed_silence = _UNCONFIRMED_SECONDS
        await asyncio.sleep(_IN_FLIGHT_SECONDS)  # The answer may be on its way.
        return self._active_at < asked_at and time.monotonic() - self._active_at > allowed_silence


class Watchdog:
    """Watches one process's connections to one database. Used on the main loop only."""

    def __init__(self, info: str) -> None:
        self.info = info
        self.answered_at = -math.inf
        """When the server last answered on any watched connection, even if only to refuse an inquiry."""
        self._abandoned_tags: set[int] = set()
        self._inquiry: asyncio.Task[set[int] | None] | None = None

    async def connect(self, *, tagged: bool = True) -> WatchedConnection:
        """Open a watched connection outside the pool. Unless `tagged`, it leaves nothing in its session."""
        connection = await connect(self.info, WatchedConnection)
        connection.watchdog = self
        if tagged:
            try:
                await self.watch(connection)
                await self.terminate_abandoned(connection)
            except BaseException:
                await connection.close()
                raise
        return connection

    async def watch(self, connection: WatchedConnection) -> None:
        """Begin to watch a new connection."""
        connection.watchdog = self
        tag = secrets.randbits(63)
        await connection.execute(f"SELECT pg_advisory_lock({tag})")
        connection.tag = tag

    def abandon(self, connection: WatchedConnection) -> None:
        """Have a connection's session ended before this process does any more work.

        The server may not know that its client is gone. The session would keep its locks, and a statement that a
        proxy had held back could run after its own retry.
        """
        if connection.tag:
            self._abandoned_tags.add(connection.tag)

    async def terminate_abandoned(self, connection: Connection) -> None:
        """End the abandoned sessions, if there are any."""
        tags = list(self._abandoned_tags)
        if tags:
            with contextlib.suppress(psycopg.errors.InsufficientPrivilege):
                await connection.execute(TERMINATE_TAGGED, [tags])
            self._abandoned_tags.difference_update(tags)

    async def working_tags(self) -> set[int] | None:
        """Return the tags of the sessions that are executing a statement, or None if the server does not say."""
        if self._inquiry is None or self._inquiry.done():
            self._inquiry = asyncio.create_task(self._inquire(), context=contextvars.Context())
        return await asyncio.shield(self._inquiry)

    async def _inquire(self) -> set[int] | None:
        try:
            async with asyncio.timeout(_INQUIRY_SECONDS):
                connection = await connect(self.info, WatchedConnection)
        except (TimeoutError, DatabaseError) as error:
            if re.search(_NO_CONNECTION_TO_SPARE, str(error)):
                self.answered_at = time.monotonic()
            return None
        connection.watchdog = self
        deadline = asyncio.get_running_loop().call_later(_INQUIRY_SECONDS, connection.cut)
        try:
            cursor = await connection.execute(_WORKING_TAGS)
            cursor.nextset()
            return {row["tag"] async for row in cursor}
        except psycopg.Error:
            if not connection.closed:
                self.answered_at = time.monotonic()
            return None
        finally:
            deadline.cancel()
            await connection.close()
