"""Leases, which let one run at a time write to a thread.

A lease is a token and an expiry in the thread's row, so holding one holds no connection. This module owns those two
columns of `threads`. Its statements also create the thread, and set its owner, title and status, because each of those
must happen at the moment that the lease is taken or released.
"""

import asyncio
import contextlib
import contextvars
import logging
import math
import random
import secrets
import time
from collections.abc import AsyncIterator, Coroutine
from dataclasses import dataclass, field
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import psycopg

from treadle.errors import DatabaseError, ThreadBusyError, ThreadNotFoundError
from treadle.settings import Limits
from treadle.state.operations import Operation
from treadle.store import erasures, operations, outage, usage
from treadle.store.connection import Connection
from treadle.store.database import Database, default_outage_timeout, lease_lost
from treadle.store.first_agent import OWNING_AGENT
from treadle.store.shares import current_user
from treadle.store.watchdog import TERMINATE_TAGGED

log = logging.getLogger("treadle.store")

T = TypeVar("T")

# This reads `handoffs`, which saves every turn a round trip.
_IS_HELD_BY_STAFF = "EXISTS (SELECT FROM handoffs WHERE handoffs.thread_id = threads.id AND held_until > now())"
_TAKE = f"""
UPDATE threads SET
    lease = %(token)s, lease_until = now() + make_interval(secs => %(seconds)s), updated_at = now(),
    user_id = coalesce(user_id, %(user)s), title = coalesce(nullif(title, ''), %(title)s)
WHERE id = (
    SELECT id FROM threads
    WHERE id = %(thread)s AND coalesce(user_id = %(user)s, true) AND coalesce({OWNING_AGENT} = %(agent)s, true)
        AND (lease IS NULL OR lease = %(token)s OR (lease_until < now() AND %(may_take_over)s))
    FOR UPDATE SKIP LOCKED
) RETURNING status, last_update, {_IS_HELD_BY_STAFF} AS is_held_by_staff
"""
_CREATE_AND_TAKE = """
INSERT INTO threads (id, user_id, agent, title, lease, lease_until)
SELECT %(thread)s, %(user)s, %(agent)s, %(title)s, %(token)s, now() + make_interval(secs => %(seconds)s)
WHERE NOT EXISTS (SELECT FROM threads WHERE id = %(thread)s) AND may_write_for(%(user)s, %(age)s)
ON CONFLICT DO NOTHING RETURNING id
"""
_RENEW = """
UPDATE threads SET lease_until = now() + make_interval(secs => %s) WHERE lease = ANY(%s) RETURNING lease
"""
_RELEASE = """
UPDATE threads SET lease = NULL, lease_until = NULL, status = coalesce(%(status)s, status) WHERE lease = %(token)s
RETURNING id, user_id, temporary, parent_id
"""


@dataclass
class Lease:
    """The right to write to one thread. Each write passes `token` to `hold_lease()` in its transaction."""

    thread_id: str
    token: int = field(default_factory=lambda: secrets.randbits(63))
    user_id: str | None = None
    """The holder, or None for the operator."""
    agent: str = ""
    status: str | None = None
    """How the holder leaves the thread: idle, interrupted or error."""
    checkpoint_id: str | None = None
    """The last one that the holder wrote, or began from."""
    operations: list[Operation] = field(default_factory=list)
    """What the holder has done. Their tokens are added to the user's day as the lease is released."""
    found_status: str = "idle"
    """The thread's status when the lease was taken."""
    last_update: int | None = None
    """The number of the thread's newest update at that time, or of one that the holder has added."""
    is_held_by_staff: bool = False
    """Whether staff held the thread at that time."""
    deletions: int = 0
    """How often the holder has deleted checkpoints. After each time, the saver bases no value on an earlier one."""
    _writes: set[asyncio.Task[Any]] = field(default_factory=set)

    async def fence(self, connection: Connection) -> None:
        """Keep the lease until the connection's transaction ends, or fail that transaction if the lease is lost."""
        await connection.execute("SELECT hold_lease(%s)", [self.token])

    async def finish(self, write: Coroutine[Any, Any, T]) -> T:
        """Await a write that a cancel must not cut in half. The lease is kept until it has ended."""
        return await asyncio.shield(self.start(write))

    def start(self, write: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Begin such a write, and return its task."""
        task = asyncio.create_task(write)
        self._writes.add(task)
        task.add_done_callback(self._writes.discard)
        task.add_done_callback(_retrieve_exception)
        return task

    async def settled(self) -> None:
        """Wait for the writes in flight."""
        if self._writes:
            await asyncio.wait(self._writes)


def _retrieve_exception(task: asyncio.Task[Any]) -> None:
    """Keep asyncio from logging the failure of a write whose caller was cancelled, and so never reads it."""
    if not task.cancelled():
        task.exception()


class Leases:
    """The leases that one agent holds or waits for. Used on the main loop only."""

    def __init__(self, database: Database, limits: Limits) -> None:
        self._database = database
        self._limits = limits
        self._queues: WeakValueDictionary[tuple[str, str | None], asyncio.Lock] = WeakValueDictionary()
        self._held: dict[int, asyncio.Timeout] = {}
        self._heartbeat: asyncio.Task[None] | None = None

    @contextlib.asynccontextmanager
    async def hold(
        self, thread_id: str, user_id: str | None, *, agent: str, title: str, begin: bool
    ) -> AsyncIterator[Lease]:
        """Wait for the thread, and hold it. The block is cancelled if the lease is lost.

        With no `user_id` the caller is the operator. Unless `begin`, the thread must exist already.
        """
        lease = Lease(thread_id, user_id=user_id, agent=agent)
        # Runs in this process queue here, in order. Another user has a separate queue, and so is refused at once.
        queue = self._queues.setdefault((thread_id, user_id), asyncio.Lock())
        async with contextlib.AsyncExitStack() as stack:
            stack.callback(current_user.set, current_user.get())
            current_user.set(user_id)
            try:
                async with asyncio.timeout(self._limits.wait_seconds):
                    await stack.enter_async_context(queue)
                    stack.push_async_callback(lambda: asyncio.shield(self._release(lease)))
                    while not await self._take(lease, user_id, agent, title, begin):
                        await asyncio.sleep(random.uniform(0.02, 0.15))
            except TimeoutError:
                raise ThreadBusyError(
                    f"Thread {thread_id!r} was busy with other runs for {self._limits.wait_seconds:g} s, "
                    "so this one was not accepted. Send it again."
                ) from None
            try:
                async with asyncio.timeout(None) as cancel_scope, self._keep_renewed(lease, cancel_scope):
                    yield lease
            except TimeoutError:
                if cancel_scope.expired():
                    raise lease_lost() from None
                raise

    async def _take(self, lease: Lease, user_id: str | None, agent: str, title: str, begin: bool) -> bool:
        """Try once to take the lease, and return whether that succeeded."""
        began = erasures.work_began.get()
        params = {
            "thread": lease.thread_id,
            "user": user_id,
            "agent": agent,
            "title": title,
            "token": lease.token,
            "seconds": self._limits.lease_seconds,
        }

        async def take(connection: Connection) -> bool:
            # These are found anew for each try, since the one before may have met an outage.
            params["age"] = erasures.seconds_since(began)
            cursor = await connection.execute(_TAKE, params | {"may_take_over": self._may_take_over()})
            row = await cursor.fetchone()
            if row is None:
                return False
            lease.found_status = row["status"]
            lease.last_update = row["last_update"]
            lease.is_held_by_staff = row["is_held_by_staff"]
            return True

        if await lease.finish(self._database.run(take)):
            return True
        if begin:
            created = await lease.finish(self._database.fetch(_CREATE_AND_TAKE, params))
            if created:
                return True
        rows = await self._database.fetch(
            f"SELECT user_id, {OWNING_AGENT} AS agent, lease, lease_until < now() AS expired"
            " FROM threads WHERE id = %s",
            [lease.thread_id],
        )
        if not rows and begin:
            await self._database.run(lambda connection: erasures.check(connection, user_id, began))
            return False  # It was deleted just now, so the next try creates it.
        if not rows or (user_id is not None and rows[0]["user_id"] not in (user_id, None)):
            raise ThreadNotFoundError(lease.thread_id)
        if rows[0]["agent"] not in (agent, None):
            raise ThreadNotFoundError(lease.thread_id)
        if rows[0]["expired"] and self._may_take_over():
            await terminate_transactions(self._database, [rows[0]["lease"]])
        return False

    def _may_take_over(self) -> bool:
        """Return whether an expired lease shows that its holder is gone. After an outage, it needs time to renew."""
        since_outage = time.monotonic() - self._database.outage_ended_at
        return not self._database.in_outage and since_outage > self._limits.lease_seconds / 2

    async def _release(self, lease: Lease) -> None:
        """Free the thread, and store what its holder has done and spent, in one statement.

        So a turn needs no further round trip, and the thread's next run sees what this one spent.
        """
        await lease.settled()
        additions, params = self._additions_to_release(lease)
        params |= {"status": lease.status, "token": lease.token, "user": lease.user_id, "is_repeat": False}

        async def release(connection: Connection) -> None:
            params["age"] = erasures.seconds_since(erasures.work_began.get())
            try:
                await _release_with(connection, additions, params)
            finally:
                params["is_repeat"] |= connection.closed

        # A worker's run waits, so that its usage and status are kept. A caller who is waiting is not held up.
        outage_timeout = default_outage_timeout.get()
        if outage_timeout < math.inf:
            outage_timeout = 1
        with contextlib.suppress(DatabaseError):  # A lease that cannot be released expires.
            await self._database.run(release, outage_timeout=outage_timeout)

    def _additions_to_release(self, lease: Lease) -> tuple[list[str], dict[str, Any]]:
        """Return the SQL that stores the holder's records, the least important first, and its parameters."""
        currency = self._database.prices.currency
        additions = []
        params: dict[str, Any] = {}
        if operations.are_worth_storing(lease.operations):
            additions.append(operations.ADD)
            params |= operations.params_to_add(lease.operations, lease.agent, currency)
        if any(map(usage.is_spending, lease.operations)):
            additions.append(usage.ADD)
            params |= usage.params_to_add(lease.operations, lease.agent, currency)
        return additions, params

    @contextlib.asynccontextmanager
    async def _keep_renewed(self, lease: Lease, cancel_scope: asyncio.Timeout) -> AsyncIterator[None]:
        self._held[lease.token] = cancel_scope
        if self._heartbeat is None:
            self._heartbeat = asyncio.create_task(self._renew_forever(), context=contextvars.Context())
        try:
            yield
        finally:
            self._held.pop(lease.token, None)
            if not self._held and self._heartbeat:
                self._heartbeat.cancel()
                self._heartbeat = None

    async def _renew_forever(self) -> None:
        while True:
            await asyncio.sleep(self._limits.lease_seconds / 5)
            try:
                await self._renew()
            except Exception as error:
                log.warning("Leases could not be renewed, and will be tried again: %s", error)

    async def _renew(self) -> None:
        """Extend every held lease, and cancel the holders of those that have been lost."""
        tokens = list(self._held)
        rows = await self._database.fetch(_RENEW, [self._limits.lease_seconds, tokens], outage_timeout=math.inf)
        renewed = {row["lease"] for row in rows}
        for token in set(tokens) - renewed:
            cancel_scope = self._held.pop(token, None)
            if cancel_scope:
                cancel_scope.reschedule(0)


async def _release_with(connection: Connection, additions: list[str], params: dict[str, Any]) -> None:
    """Release a lease. If PostgreSQL refuses that for a reason that would not pass, leave out the first addition."""
    parts = [f"released AS ({_RELEASE})", *additions]
    try:
        await connection.execute(f"WITH {', '.join(parts)} SELECT", params)
    except psycopg.errors.DeadlockDetected:
        raise
    except psycopg.Error as error:
        if not additions or outage.cause_of(error, is_broken=connection.closed):
            raise
        log.error("A run's operations or usage could not be stored: %s", error.diag.message_primary)
        await _release_with(connection, additions[1:], params)


async def terminate_transactions(database: Database, tokens: list[int]) -> None:
    """End the open transactions of these leases. One left by a paused process would block a takeover for ever."""
    await database.fetch(TERMINATE_TAGGED, [tokens])
