"""The rows of `schedules` that users set: reminders, scheduled messages, crons and delayed runs."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal

from psycopg.types.json import Json

from treadle.errors import InvalidInputError, LimitError, NotFoundError, ThreadNotFoundError
from treadle.state.scheduled import Scheduled
from treadle.state.times import Recurrence
from treadle.state.values import clean, to_json
from treadle.store import erasures, schedules
from treadle.store.connection import Connection
from treadle.store.database import Database

TimerKind = Literal["reminder", "message", "cron", "run"]
KINDS: tuple[TimerKind, ...] = ("reminder", "message", "cron", "run")
MAX_BYTES = 256_000

_SHOWN_AS_SCHEDULED: tuple[TimerKind, ...] = ("reminder", "message")
_COLUMNS = "kind, subject AS id, user_id, thread_id, agent, planned_at, data, owner, input, created_at, updated_at"


@dataclass(frozen=True)
class Timer:
    """Something that a user wants done at a time."""

    kind: TimerKind
    id: str
    user_id: str
    thread_id: str | None
    """None for a cron that makes a thread for each run."""
    agent: str
    planned_at: datetime | None
    """When it fires next. None for a cron that is disabled, or has ended."""
    data: dict[str, Any]
    """What its user may read. One that repeats has `repeat` and `timezone`."""
    owner: bytes = field(repr=False)
    input: bytes | None = field(default=None, repr=False)
    created_at: datetime = field(default_factory=lambda: datetime.now(UTC))
    updated_at: datetime = field(default_factory=lambda: datetime.now(UTC))

    @property
    def end_time(self) -> datetime | None:
        if not self.data.get("end_time"):
            return None
        return datetime.fromisoformat(self.data["end_time"])

    def next_after(self, moment: datetime) -> datetime | None:
        """Return its first firing after that moment, or None if it has no more."""
        if not (self.data.get("repeat") and self.data.get("enabled", True)):
            return None
        firing = Recurrence(self.data["repeat"], self.data["timezone"] or "UTC").next_after(moment)
        if firing and self.end_time and firing > self.end_time:
            return None
        return firing

    def to_scheduled(self) -> Scheduled:
        assert self.thread_id is not None
        assert self.planned_at is not None
        data = self.data
        due_at = self.planned_at.astimezone(UTC)
        return Scheduled(self.id, self.thread_id, data["text"], due_at, data["timezone"], data.get("repeat"))


async def read_clock(source: Database | Connection) -> datetime:
    """Return PostgreSQL's time. Timers fire by it, so they are set by it, whatever this host's clock says."""
    query = "SELECT clock_timestamp() AS now"
    if isinstance(source, Database):
        [row] = await source.fetch(query)
    else:
        [row] = await (await source.execute(query)).fetchall()
    now: datetime = row["now"]
    return now.astimezone(UTC)


async def add(connection: Connection, timer: Timer, limit: int) -> Timer:
    """Store a timer in the caller's transaction, unless its user has `limit` of them. Return it as it is stored.

    If it is there already, or an equal reminder is, that one gets this one's credential and is returned.
    """
    await erasures.check(connection, timer.user_id, erasures.work_began.get())
    if timer.thread_id and not await schedules.lock_thread(connection, timer.thread_id, timer.user_id):
        raise ThreadNotFoundError(timer.thread_id)
    await connection.execute("SELECT pg_advisory_xact_lock(hashtext('treadle.timers'), hashtext(%s))", [timer.user_id])
    params = _to_params(timer)
    cursor = await connection.execute(
        f"""
        UPDATE schedules SET owner = %(owner)s, updated_at = clock_timestamp()
        WHERE user_id = %(user_id)s AND kind = %(kind)s AND (subject = %(id)s OR (
            kind = 'reminder' AND thread_id = %(thread_id)s AND planned_at = %(planned_at)s
            AND data::jsonb = %(data)s::jsonb
        ))
        RETURNING {_COLUMNS}
        """,
        params,
    )
    same = await cursor.fetchone()
    if same:
        return Timer(**same)
    cursor = await connection.execute(
        f"""
        INSERT INTO schedules (kind, subject, user_id, thread_id, agent, due_at, planned_at, data, owner, input)
        SELECT %(kind)s, %(id)s, %(user_id)s, %(thread_id)s, %(agent)s, %(planned_at)s, %(planned_at)s, %(data)s,
            %(owner)s, %(input)s
        WHERE (SELECT count(*) FROM schedules WHERE user_id = %(user_id)s AND kind = ANY(%(kinds)s)) < %(limit)s
        RETURNING {_COLUMNS}
        """,
        params | {"kinds": list(KINDS), "limit": limit},
    )
    added = await cursor.fetchone()
    if added is None:
        raise LimitError(
            f"A user may have {limit:,} reminders, scheduled messages, crons and delayed runs in all. Cancel one first."
        )
    return Timer(**added)


async def find(database: Database, kind: TimerKind, timer_id: str) -> Timer | None:
    """Return a timer, whoever owns it."""
    query = f"SELECT {_COLUMNS} FROM schedules WHERE kind = %s AND subject = %s"
    rows = await database.fetch(query, [kind, clean(timer_id)])
    if not rows:
        return None
    return Timer(**rows[0])


async def of_user(database: Database, user_id: str, agents: list[str], kinds: Sequence[TimerKind]) -> list[Timer]:
    """List the user's timers of these agents and kinds, the soonest first."""
    rows = await database.fetch(
        f"SELECT {_COLUMNS} FROM schedules WHERE user_id = %s AND agent = ANY(%s) AND kind = ANY(%s)"
        " ORDER BY planned_at, subject",
        [user_id, agents, list(kinds)],
    )
    return [Timer(**row) for row in rows]


async def list_scheduled(database: Database, user_id: str, agents: list[str]) -> list[Scheduled]:
    """List the user's reminders and scheduled messages, the soonest first."""
    return [timer.to_scheduled() for timer in await of_user(database, user_id, agents, _SHOWN_AS_SCHEDULED)]


async def get_scheduled(
    database: Database, user_id: str, agents: list[str], timer_id: str, thread_id: str | None = None
) -> Timer:
    """Return the user's reminder or scheduled message, or raise. With `thread_id`, it must be that thread's."""
    for timer in await of_user(database, user_id, agents, _SHOWN_AS_SCHEDULED):
        if timer.id == timer_id and thread_id in (None, timer.thread_id):
            return timer
    raise not_found(timer_id)


def not_found(timer_id: object) -> NotFoundError:
    return NotFoundError(f"The reminder or schedule {str(timer_id)[:100]!r} was not found. It may have fired already.")


async def cancel(database: Database, timer: Timer) -> None:
    """Delete a timer. Raise if it has fired for the last time, or has been deleted, meanwhile."""
    is_retry = False

    async def work(connection: Connection) -> None:
        nonlocal is_retry
        may_have_committed = is_retry
        is_retry = True
        if await schedules.finish(connection, timer.kind, timer.id) is None and not may_have_committed:
            raise not_found(timer.id)

    await database.run(work)


async def lock(connection: Connection, seen: Timer) -> tuple[Timer, datetime] | None:
    """Lock a timer and its thread. Return it and the database's time, or None if it was changed or deleted."""
    if seen.thread_id and not await schedules.lock_thread(connection, seen.thread_id, seen.user_id):
        return None
    cursor = await connection.execute(
        f"SELECT {_COLUMNS}, clock_timestamp() AS now FROM schedules"
        " WHERE kind = %s AND subject = %s AND updated_at = %s FOR UPDATE",
        [seen.kind, seen.id, seen.updated_at],
    )
    row = await cursor.fetchone()
    if row is None:
        return None
    now = row.pop("now")
    return Timer(**row), now


async def is_behind_another(connection: Connection, kind: str, timer_id: str) -> bool:
    """Return whether an earlier timer has yet to make its run on the same thread.

    Those of one moment go in the order in which they were set. One that is being tried again holds up no other.
    """
    cursor = await connection.execute(
        """
        SELECT FROM schedules AS own JOIN schedules AS other USING (thread_id)
        WHERE own.kind = %s AND own.subject = %s AND other.kind <> 'reminder' AND other.attempts <= 1
            AND (other.planned_at, other.created_at) < (own.planned_at, own.created_at)
        """,
        [kind, timer_id],
    )
    return cursor.rowcount > 0


async def change(connection: Connection, timer: Timer) -> Timer:
    """Store a locked timer's new time, data and owner."""
    cursor = await connection.execute(
        f"""
        UPDATE schedules SET
            due_at = %(planned_at)s, planned_at = %(planned_at)s, attempts = 0, data = %(data)s, owner = %(owner)s,
            updated_at = clock_timestamp()
        WHERE kind = %(kind)s AND subject = %(id)s RETURNING {_COLUMNS}
        """,
        _to_params(timer),
    )
    [row] = await cursor.fetchall()
    return Timer(**row)


async def move_on(connection: Connection, timer: Timer, now: datetime) -> None:
    """Set a locked timer to its first firing after now, so that those that were missed are not made up for."""
    following = timer.next_after(now)
    if following is None and timer.kind != "cron":
        await schedules.finish(connection, timer.kind, timer.id)
        return
    await connection.execute(
        "UPDATE schedules SET due_at = %s, planned_at = %s, attempts = 0 WHERE kind = %s AND subject = %s",
        [following, following, timer.kind, timer.id],
    )


async def export(database: Database, user_id: str) -> list[dict[str, Any]]:
    """Return the user's timers, without their credentials, nor what a handler has added to a cron's run."""
    return await database.fetch(
        "SELECT kind, subject AS id, thread_id, agent, planned_at AS due_at, data::jsonb - 'run' AS data, created_at"
        " FROM schedules WHERE user_id = %s AND kind = ANY(%s) ORDER BY created_at",
        [user_id, list(KINDS)],
    )


def check_size(value: Any) -> None:
    """Raise if this is too large to be kept with a timer."""
    size = len(json.dumps(to_json(value), ensure_ascii=False).encode())
    if size > MAX_BYTES:
        raise InvalidInputError(f"What is scheduled may have {MAX_BYTES:,} bytes of JSON, and this has {size:,}.")


def _to_params(timer: Timer) -> dict[str, Any]:
    return vars(timer) | {"data": Json(to_json(timer.data))}
