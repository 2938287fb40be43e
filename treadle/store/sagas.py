"""The `sagas` table: the calls whose effects are undone if they fail.

    open      The call is running, has paused, may be resumed, or waits for its result. If it succeeds, its row goes.
    undoing   It has failed, or its turn has gone on without it. Its steps are being undone.
    ended     Every step has been undone, or is on the desk. The row stays, so that the call never runs again.

Until it has ended, a saga has a schedule, through which a worker finishes what a dead process has left.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from treadle.state.removed import REMOVED_TEXT
from treadle.store import schedules, threads
from treadle.store.connection import Connection
from treadle.store.database import Database
from treadle.store.leases import Lease
from treadle.store.schedules import Schedule

CHECK_SECONDS = 30
"""How often a worker looks whether an open saga has been left."""

_BATCH = 1000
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
    AND NOT EXISTS (SELECT FROM ledger WHERE key = sagas.key AND (stage = 'waiting' OR outcome = 'succeeded'))
"""
_END = """
UPDATE sagas SET status = 'ended' WHERE key = %s AND NOT EXISTS (
    SELECT FROM ledger AS step
    WHERE thread_id = sagas.thread_id AND sagas.key = ANY(saga_keys) AND outcome = 'succeeded'
        AND NOT EXISTS (SELECT FROM ledger WHERE undo_of = step.key)
)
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
    if not rows:
        return None
    return Saga(**rows[0])


async def note_return(database: Database, lease: Lease, key: str) -> Saga | None:
    """Note that a saga's tool has returned no error. Return the saga if its steps are to be undone all the same."""

    async def work(connection: Connection) -> Saga | None:
        async with connection.transaction():
            await lease.fence(connection)
            return await follow_ledger(connection, key)

    return await database.run(work)


async def follow_ledger(connection: Connection, key: str) -> Saga | None:
    """Bring an open saga in line with its call's row in the ledger, in the caller's transaction.

    It waits while the call waits, is to be undone if the call has failed, and is otherwise deleted.
    """
    cursor = await connection.execute(f"SELECT {_COLUMNS} FROM sagas WHERE key = %s FOR UPDATE", [key])
    row = await cursor.fetchone()
    if row is None:
        return None
    saga = Saga(**row)
    if saga.status != "open":
        return saga
    cursor = await connection.execute("SELECT outcome, stage FROM ledger WHERE key = %s", [key])
    call = await cursor.fetchone()
    if call and call["stage"] == "waiting":
        await schedules.start_over(connection, "saga", key, None)
    elif call and call["outcome"] == "failed":
        failure = f"{saga.tool} failed."
        await connection.execute("UPDATE sagas SET status = 'undoing', failure = %s WHERE key = %s", [failure, key])
        await schedules.start_over(connection, "saga", key, 0)
    else:
        await connection.execute("DELETE FROM sagas WHERE key = %s", [key])
        await schedules.finish(connection, "saga", key)
    return None


async def fail(database: Database, lease: Lease, key: str, failure: str) -> None:
    """Note that the call has failed. From now on, its steps are undone whatever becomes of this process."""
    await database.fetch(
        "UPDATE sagas SET status = 'undoing', failure = %s FROM hold_lease(%s) WHERE key = %s AND status = 'open'",
        [failure, lease.token, key],
    )


async def reopen(connection: Connection, keys: Sequence[str], agent: str, owner: bytes) -> None:
    """Have a worker go on with those of these sagas that have failed, even if they had ended."""
    cursor = await connection.execute(
        "UPDATE sagas SET status = 'undoing' WHERE key = ANY(%s::uuid[]) AND status <> 'open'"
        " RETURNING key::text, user_id",
        [list(keys)],
    )
    for row in await cursor.fetchall():
        if not await schedules.add_for_user(connection, "saga", row["key"], row["user_id"], agent, owner=owner):
            await schedules.start_over(connection, "saga", row["key"], 0)


async def abandon_in_thread(database: Database, lease: Lease) -> None:
    """Have the leased thread's open sagas undone, because a new turn begins and they will not be resumed."""

    async def work(connection: Connection) -> None:
        async with connection.transaction():
            await _abandon(connection, "thread_id = %s", [lease.thread_id])

    await database.run(work)


async def abandon_in_background(connection: Connection, thread_id: str, key: str) -> None:
    """Have the open sagas of a background call undone, because it has been stopped."""
    await _abandon(connection, "thread_id = %s AND background_key = %s", [thread_id, key])


async def abandon_if_left(database: Database, saga: Saga, pause_seconds: float) -> None:
    """Have an open saga undone, unless its thread is busy, or has been paused for less than `pause_seconds`."""

    async def work(connection: Connection) -> None:
        async with connection.transaction():
            await schedules.lock_thread(connection, saga.thread_id, saga.user_id)  # No run can resume it meanwhile.
            await connection.execute(
                f"{_ABANDON} AND key = %s AND NOT EXISTS ({_IS_STILL_WANTED})", [saga.key, pause_seconds]
            )
            await schedules.start_over(connection, "saga", saga.key, CHECK_SECONDS)
            returned = await connection.execute(
                "SELECT FROM ledger WHERE key = %s AND (stage = 'waiting' OR outcome = 'succeeded')", [saga.key]
            )
            if returned.rowcount:  # Its process has died just after its tool returned.
                await follow_ledger(connection, saga.key)

    await database.run(work)


async def _abandon(connection: Connection, condition: str, params: list[str]) -> None:
    cursor = await connection.execute(f"{_ABANDON} AND {condition} RETURNING key::text", params)
    for row in await cursor.fetchall():
        await schedules.start_over(connection, "saga", row["key"], 0)


async def end(connection: Connection, saga: Saga) -> Schedule | None:
    """Note that nothing is left to undo, and return the saga's schedule.

    Return None if someone else has ended it, or if a step has just succeeded after all, and has made it due again.
    """
    await schedules.lock_thread(connection, saga.thread_id, saga.user_id)
    cursor = await connection.execute(_END, [saga.key])
    if cursor.rowcount == 0:
        return None
    return await schedules.finish(connection, "saga", saga.key)


async def delete_ended(database: Database) -> None:
    """Delete the ended sagas whose threads are gone."""
    await database.fetch(
        "DELETE FROM sagas WHERE status = 'ended' AND NOT EXISTS (SELECT FROM threads WHERE id = sagas.thread_id)"
    )


async def remove_old_failures(database: Database, age: timedelta) -> None:
    """Remove the errors of the ended sagas that last ran longer ago than `age`, since they may quote arguments."""
    query = f"""
        UPDATE sagas SET failure = %(text)s WHERE key IN (
            SELECT key FROM sagas WHERE status = 'ended' AND failure <> %(text)s AND resumed_at < now() - %(age)s
            LIMIT {_BATCH} FOR NO KEY UPDATE SKIP LOCKED
        ) RETURNING 1
    """
    await database.run_in_batches(query, {"text": REMOVED_TEXT, "age": age}, size=_BATCH)
