"""The `sagas` table: the calls whose effects are undone if they fail.

    open      The call is running, has paused, or may be resumed. If it succeeds, its row is deleted.
    undoing   It has failed, or its turn has gone on without it. Its steps are being undone.
    ended     Every step has been undone, or is on the desk. The row stays, so that the call never runs again.

Until it has ended, a saga has a schedule, through which a worker finishes what a dead process has left.
"""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from treadle.store import schedules, threads
from treadle.store.connection import Connection
from treadle.store.database import Database
from treadle.store.leases import Lease
from treadle.store.schedules import Schedule

CHECK_SECONDS = 30
"""How often a worker looks whether an open saga has been left."""

_ABANDONED = "It did not finish: its turn was stopped, or went on without it."
_COLUMNS = "key::text, user_id, thread_id, tool, call_id, status, failure, started_at"
_BEGIN = f"""
INSERT INTO sagas (key, user_id, thread_id, tool, call_id, background_key)
SELECT %(key)s, %(user_id)s, %(thread_id)s, %(tool)s, %(call_id)s, %(background_key)s FROM hold_lease(%(lease)s)
ON CONFLICT (key) DO UPDATE SET resumed_at = clock_timestamp() RETURNING {_COLUMNS}
"""
_IN_BACKGROUND = "EXISTS (SELECT FROM schedules WHERE kind = 'background' AND subject = background_key::text)"
_ABANDON = f"""
UPDATE sagas SET status = 'undoing', failure = '{_ABANDONED}' WHERE status = 'open' AND NOT {_IN_BACKGROUND}
"""
# A thread that was deleted has no row, or that of a later one with its id.
_IS_STILL_WANTED = f"""
SELECT FROM threads WHERE id = sagas.thread_id AND user_id = sagas.user_id AND created_at <= sagas.started_at
    AND CASE {threads.STATUS.replace("ELSE status", "ELSE threads.status")}
        WHEN 'busy' THEN true
        WHEN 'interrupted' THEN resumed_at > now() - make_interval(secs => %s)
            OR EXISTS (SELECT FROM schedules WHERE kind = 'review' AND thread_id = threads.id)
    END
"""


@dataclass(frozen=True)
class Saga:
    """One call of a tool with `undo_on_failure`."""

    key: str
    user_id: str
    thread_id: str
    tool: str
    call_id: str | None
    status: Literal["open", "undoing", "ended"]
    failure: str
    started_at: datetime


async def begin(
    database: Database,
    lease: Lease,
    *,
    key: str,
    tool: str,
    call_id: str | None,
    background_key: str | None,
    agent: str,
    owner: bytes,
) -> Saga:
    """Note that a call begins, or runs again, and return how its saga stands."""
    params = {
        "key": key,
        "user_id": lease.user_id,
        "thread_id": lease.thread_id,
        "tool": tool,
        "call_id": call_id,
        "background_key": background_key,
        "lease": lease.token,
    }

    async def work(connection: Connection) -> Saga:
        async with connection.transaction():
            [row] = await (await connection.execute(_BEGIN, params)).fetchall()
            saga = Saga(**row)
            if saga.status == "open":
                await schedules.add_for_user(
                    connection, "saga", key, saga.user_id, agent, owner=owner, seconds=CHECK_SECONDS
                )
            return saga

    return await database.run(work)


async def find(database: Database, key: str) -> Saga | None:
    rows = await database.fetch(f"SELECT {_COLUMNS} FROM sagas WHERE key = %s", [key])
    return next((Saga(**row) for row in rows), None)


async def succeed(database: Database, lease: Lease, key: str) -> None:
    """Forget a saga whose call has succeeded."""

    async def work(connection: Connection) -> None:
        async with connection.transaction():
            await connection.execute("SELECT hold_lease(%s)", [lease.token])
            cursor = await connection.execute("DELETE FROM sagas WHERE key = %s AND status = 'open'", [key])
            if cursor.rowcount:
                await schedules.finish(connection, "saga", key)

    await database.run(work)


async def fail(database: Database, lease: Lease, key: str, failure: str) -> None:
    """Note that the call has failed. From now on, its steps are undone whatever becomes of this process."""
    await database.fetch(
        "UPDATE sagas SET status = 'undoing', failure = %s FROM hold_lease(%s) WHERE key = %s AND status = 'open'",
        [failure, lease.token, key],
    )


async def abandon_in_thread(database: Database, lease: Lease) -> None:
    """Have the leased thread's open sagas undone, because a new turn begins and they will not be resumed."""

    async def work(connection: Connection) -> None:
        async with connection.transaction():
            cursor = await connection.execute(f"{_ABANDON} AND thread_id = %s RETURNING key::text", [lease.thread_id])
            for row in await cursor.fetchall():
                await schedules.postpone(connection, "saga", row["key"], 0)

    await database.run(work)


async def abandon_if_left(database: Database, saga: Saga, pause_seconds: float) -> None:
    """Have an open saga undone, unless its thread is busy, or has been paused for less than `pause_seconds`."""

    async def work(connection: Connection) -> None:
        async with connection.transaction():
            await schedules.lock_thread(connection, saga.thread_id, saga.user_id)  # No run can resume it meanwhile.
            await connection.execute(
                f"{_ABANDON} AND key = %s AND NOT EXISTS ({_IS_STILL_WANTED})", [saga.key, pause_seconds]
            )
            await schedules.postpone(connection, "saga", saga.key, CHECK_SECONDS)

    await database.run(work)


async def end(connection: Connection, key: str) -> Schedule | None:
    """Note that nothing is left to undo. Return the saga's schedule, unless someone else has ended it."""
    await connection.execute("UPDATE sagas SET status = 'ended' WHERE key = %s", [key])
    return await schedules.finish(connection, "saga", key)


async def delete_ended(database: Database) -> None:
    """Delete the ended sagas whose threads are gone."""
    await database.fetch(
        "DELETE FROM sagas WHERE status = 'ended' AND NOT EXISTS (SELECT FROM threads WHERE id = sagas.thread_id)"
    )
