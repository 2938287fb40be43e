"""The `schedules` table: all work that is due at some time. A row stays until its work is done.

A transaction that changes a schedule and its thread locks the thread first, with `lock_thread`.
"""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from psycopg.types.json import Json

from treadle.store.connection import Connection
from treadle.store.database import Database
from treadle.store.first_agent import OWNING_AGENT

ScheduleKind = Literal[
    "review", "updates", "hold", "background", "effect", "undo", "saga", "reminder", "message", "cron", "run"
]
"""
    Kind         Subject            Work
    review       an approval's id   Expire a request for review, or act on its decision.
    updates      a thread's id      Put the thread's updates in its graph, and have the agent reply.
    hold         a thread's id      Hand back a thread that staff have left idle.
    background   a call's key       Make a background call, or report that its job was lost.
    effect       a call's key       Time out a call that waits for its result, or reconcile an unknown outcome.
    undo         a call's key       Undo a call, because an operator has asked.
    saga         a call's key       Undo the steps of a call that has failed, or has been left.

The last three have no thread, and so outlive one. The other kinds are set by users, and `timers.py` has them.
"""

SCHEDULE_DUE = "treadle_schedule_due"
"""The channel on which a trigger announces work that is due at once."""

_FIRST_RETRY_SECONDS = 30
_LONGEST_RETRY_SECONDS = 3600

_COLUMNS = "kind, subject, user_id, coalesce(thread_id, '') AS thread_id, agent, owner, attempts, data"
_SET = f"""
INSERT INTO schedules (kind, subject, user_id, thread_id, agent, due_at, owner, data)
SELECT %(kind)s, %(subject)s, user_id, id, {OWNING_AGENT}, coalesce(%(due_at)s, now()), %(owner)s, %(data)s
FROM threads WHERE id = %(thread_id)s
ON CONFLICT (kind, subject) DO UPDATE SET
    due_at = excluded.due_at, attempts = 0, owner = coalesce(excluded.owner, schedules.owner)
"""
_RETRY_LATER = f"""
UPDATE schedules SET attempts = attempts + 1, due_at = now() + make_interval(
    secs => least({_FIRST_RETRY_SECONDS} * 2 ^ least(attempts, 16), {_LONGEST_RETRY_SECONDS})
) WHERE kind = %s AND subject = %s
"""


@dataclass(frozen=True)
class Schedule:
    """One piece of work."""

    kind: ScheduleKind
    subject: str
    user_id: str
    thread_id: str
    """Empty for work that needs no thread."""
    agent: str | None
    owner: bytes | None = field(repr=False)
    """The `StoredOwner` as whom it is done."""
    attempts: int
    data: Any


async def lock_thread(connection: Connection, thread_id: str, user_id: str) -> bool:
    """Lock the user's thread until the transaction ends, and return whether it exists. A run can still write to it."""
    cursor = await connection.execute(
        "SELECT FROM threads WHERE id = %s AND user_id = %s FOR NO KEY UPDATE", [thread_id, user_id]
    )
    return cursor.rowcount == 1


async def set_due(
    connection: Connection,
    kind: ScheduleKind,
    subject: str,
    thread_id: str,
    *,
    due_at: datetime | None = None,
    owner: bytes | None = None,
    data: Any = None,
) -> None:
    """Add a thread's work, or change its time. By default it is due now, and keeps any owner that it has."""
    params = {"kind": kind, "subject": subject, "thread_id": thread_id, "due_at": due_at, "owner": owner}
    await connection.execute(_SET, params | {"data": data and Json(data)})


async def add_for_user(
    connection: Connection,
    kind: ScheduleKind,
    subject: str,
    user_id: str,
    agent: str | None,
    data: Any = None,
    *,
    owner: bytes | None = None,
    seconds: float = 0,
) -> bool:
    """Add work that needs no thread, and is due after so many seconds. Return False if it is there already."""
    cursor = await connection.execute(
        "INSERT INTO schedules (kind, subject, user_id, agent, data, owner, due_at)"
        " VALUES (%s, %s, %s, %s, %s, %s, now() + make_interval(secs => %s)) ON CONFLICT DO NOTHING",
        [kind, subject, user_id, agent, data and Json(data), owner, seconds],
    )
    return cursor.rowcount == 1


async def add_data(database: Database, kind: ScheduleKind, subject: str, data: dict[str, Any]) -> None:
    """Set some keys of a schedule's `data`. The others never become `jsonb`, which would rewrite their numbers."""
    await database.fetch(
        "UPDATE schedules SET data = (SELECT json_object_agg(key, value) FROM ("
        "SELECT * FROM json_each(data) WHERE key <> ALL(%s) UNION ALL SELECT * FROM json_each(%s)) AS entries)"
        " WHERE kind = %s AND subject = %s",
        [list(data), Json(data), kind, subject],
    )


async def find(database: Database, kind: ScheduleKind, subject: str) -> Schedule | None:
    """Return a schedule, whether or not it is due."""
    rows = await database.fetch(f"SELECT {_COLUMNS} FROM schedules WHERE kind = %s AND subject = %s", [kind, subject])
    if not rows:
        return None
    return Schedule(**rows[0])


async def exists(connection: Connection, kind: ScheduleKind, subject: str) -> bool:
    """Return whether the work is still to be done."""
    cursor = await connection.execute("SELECT FROM schedules WHERE kind = %s AND subject = %s", [kind, subject])
    return cursor.rowcount == 1


async def list_due(database: Database, agents: list[str], kinds: list[ScheduleKind], limit: int) -> list[Schedule]:
    """List these agents' work that is due, the oldest first."""
    rows = await database.fetch(
        f"SELECT {_COLUMNS} FROM schedules WHERE due_at <= now() AND kind = ANY(%s) AND {OWNING_AGENT} = ANY(%s)"
        " ORDER BY due_at LIMIT %s",
        [kinds, agents, limit],
    )
    return [Schedule(**row) for row in rows]


async def list_due_in_thread(database: Database, thread_id: str, user_id: str) -> list[Schedule]:
    """List the work that is due in the user's thread, the oldest first."""
    rows = await database.fetch(
        f"SELECT {_COLUMNS} FROM schedules WHERE thread_id = %s AND user_id = %s AND due_at <= now() ORDER BY due_at",
        [thread_id, user_id],
    )
    return [Schedule(**row) for row in rows]


async def lock_if_due(connection: Connection, schedule: Schedule) -> Schedule | None:
    """Lock a schedule and its thread, and return it if it is still due. Another worker may have been first."""
    if schedule.thread_id and not await lock_thread(connection, schedule.thread_id, schedule.user_id):
        return None
    cursor = await connection.execute(
        f"SELECT {_COLUMNS} FROM schedules WHERE kind = %s AND subject = %s AND user_id = %s"
        " AND due_at <= clock_timestamp() FOR UPDATE",
        [schedule.kind, schedule.subject, schedule.user_id],
    )
    row = await cursor.fetchone()
    if row is None:
        return None
    return Schedule(**row)


async def postpone(connection: Connection, kind: ScheduleKind, subject: str, seconds: float) -> None:
    """Make the work due a little later, without counting an attempt."""
    await connection.execute(
        "UPDATE schedules SET due_at = clock_timestamp() + make_interval(secs => %s) WHERE kind = %s AND subject = %s",
        [seconds, kind, subject],
    )


async def start_over(connection: Connection, kind: ScheduleKind, subject: str, seconds: float | None) -> None:
    """Make the work due after so many seconds, or with None not at all, and forget its attempts, since one ended."""
    await connection.execute(
        "UPDATE schedules SET attempts = 0,"
        " due_at = coalesce(clock_timestamp() + make_interval(secs => %s), 'infinity')"
        " WHERE kind = %s AND subject = %s",
        [seconds, kind, subject],
    )


async def retry_later(connection: Connection, schedule: Schedule) -> None:
    """Make the work due again after a growing delay, in case the attempt that begins now does not finish it."""
    await connection.execute(_RETRY_LATER, [schedule.kind, schedule.subject])


async def wait_for_thread(connection: Connection, kind: ScheduleKind, subject: str) -> None:
    """Put the work off until its thread's lease is next released, or `wake_thread` is called."""
    await connection.execute(
        "UPDATE schedules SET due_at = 'infinity', attempts = 0 WHERE kind = %s AND subject = %s", [kind, subject]
    )


async def wake_thread(connection: Connection, thread_id: str) -> None:
    """Make all the work that waits for this thread due now."""
    await connection.execute(
        "UPDATE schedules SET due_at = now() WHERE thread_id = %s AND due_at = 'infinity'", [thread_id]
    )


async def finish(connection: Connection, kind: ScheduleKind, subject: str) -> Schedule | None:
    """Remove work that is done, and return it. Return None if someone else has removed it."""
    cursor = await connection.execute(
        f"DELETE FROM schedules WHERE kind = %s AND subject = %s RETURNING {_COLUMNS}", [kind, subject]
    )
    row = await cursor.fetchone()
    if row is None:
        return None
    return Schedule(**row)
