"""The `handoffs` table: the threads that wait for staff, and those that staff hold.

    none      -> requested   A tool asks for staff. The model goes on answering.
    any       -> held        A member of staff takes the thread over. Each of their actions extends the hold.
    held      -> requested   The hold runs out, and staff have not replied since they were asked for.
    any       -> none        Staff hand the thread back or dismiss the request, or any other hold runs out.

Each change is one transaction, which locks the thread first, stores a thread update, and is safe to send twice.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Literal

from treadle.errors import ConflictError, InvalidInputError, ThreadNotFoundError
from treadle.state.values import clean, to_json
from treadle.store import schedules, staff_actions, updates
from treadle.store.connection import Connection
from treadle.store.database import Database
from treadle.store.first_agent import OWNING_AGENT
from treadle.store.leases import Lease
from treadle.store.staff_actions import StaffAction
from treadle.store.threads import OF_AGENT, is_temporary
from treadle.store.updates import NewUpdate

HandoffStatus = Literal["none", "requested", "held"]

IS_HELD = "EXISTS (SELECT FROM handoffs WHERE handoffs.thread_id = threads.id AND held_until > now())"
"""A condition on a row of `threads`. A hold ends when its time runs out, even if no worker is there to end it."""

MAX_REQUESTS = 100
"""How many of one user's threads may wait for staff, so that no one fills the queue."""

# The time is the same throughout a statement, and is later than any lock that its transaction has waited for.
_IS_CURRENT = "held_until > statement_timestamp()"
_IS_UNANSWERED = """(requested_at IS NOT NULL AND NOT EXISTS (
    SELECT FROM thread_updates
    WHERE thread_updates.thread_id = handoffs.thread_id AND kind = 'staff' AND created_at >= requested_at
))"""

JOIN_CURRENT = f"""(
    SELECT thread_id, reason, requested_at,
        CASE WHEN {_IS_CURRENT} THEN held_by END AS held_by, CASE WHEN {_IS_CURRENT} THEN held_until END AS held_until
    FROM handoffs WHERE held_until IS NULL OR {_IS_CURRENT} OR {_IS_UNANSWERED}
) AS handoffs ON handoffs.thread_id = threads.id"""
"""What to join to `threads` for its handoff. A hold that has run out looks as `end_if_idle` will leave it."""
STATUS = """CASE WHEN held_by IS NOT NULL THEN 'held'
    WHEN handoffs.thread_id IS NOT NULL THEN 'requested' ELSE 'none' END"""

_SELECT = f"""
SELECT id AS thread_id, threads.user_id, {OWNING_AGENT} AS agent, title, {STATUS} AS status,
    coalesce(reason, '') AS reason, requested_at, held_by, held_until
FROM threads LEFT JOIN {JOIN_CURRENT}
"""
_REQUEST = """
INSERT INTO handoffs (thread_id, user_id, reason, requested_at) VALUES (%s, %s, %s, coalesce(%s, clock_timestamp()))
ON CONFLICT (thread_id) DO UPDATE SET reason = excluded.reason, requested_at = excluded.requested_at
"""
_HOLD = """
INSERT INTO handoffs (thread_id, user_id, held_by, held_until)
VALUES (%s, %s, %s, clock_timestamp() + make_interval(secs => %s))
ON CONFLICT (thread_id) DO UPDATE SET held_by = excluded.held_by, held_until = excluded.held_until
RETURNING held_until
"""

_REQUESTED = "Staff have been asked to join this conversation. No one has taken it over yet."
_TAKEN = "A member of staff has taken over this conversation."
_Ending = Literal["handback", "dismissed", "idle"]
_ENDINGS: dict[_Ending, str] = {
    "handback": "Staff have handed this conversation back to the assistant.",
    "dismissed": "Staff have closed the request to join this conversation, without taking it over.",
    "idle": "Staff have been away from this conversation for a while, so it has gone back to the assistant.",
}


@dataclass(frozen=True)
class Handoff:
    """How a thread stands with staff."""

    thread_id: str
    user_id: str
    agent: str | None
    title: str
    status: HandoffStatus
    reason: str
    """Why a tool asked for staff."""
    requested_at: datetime | None
    """None if no tool asked."""
    held_by: str | None
    held_until: datetime | None
    """When the hold ends, unless its holder acts again."""

    def to_dict(self) -> dict[str, Any]:
        """Return the handoff as plain JSON data."""
        return {name: to_json(value) for name, value in vars(self).items()}


async def is_held(connection: Connection, thread_id: str) -> bool:
    """Return whether staff hold the thread."""
    cursor = await connection.execute(f"SELECT FROM threads WHERE id = %s AND {IS_HELD}", [thread_id])
    return cursor.rowcount == 1


async def get(database: Database, thread_id: str, user_id: str) -> Handoff:
    """Return the handoff of the user's thread, or raise if there is no such thread."""
    return await database.run(lambda connection: _read(connection, thread_id, user_id))


async def list_open(database: Database, agents: list[str], limit: int, offset: int) -> list[Handoff]:
    """List these agents' threads that wait for staff or are held, the oldest request first."""
    rows = await database.fetch(
        f"{_SELECT} WHERE handoffs.thread_id IS NOT NULL AND {OF_AGENT}"
        " ORDER BY requested_at NULLS LAST, id LIMIT %s OFFSET %s",
        [agents, limit, offset],
    )
    return [Handoff(**row) for row in rows]


async def request(database: Database, lease: Lease, user_id: str, reason: str, request_id: str) -> None:
    """Ask for staff from within a run. It changes nothing if they have been asked already.

    If they hold the thread unasked, the request is only noted, in case they leave without a reply.

    Args:
        request_id: A UUID. Once staff have closed this request, making it again does not reopen it.
    """
    thread_id = lease.thread_id
    update = replace(_requested(thread_id, user_id, reason), id=request_id)

    async def work(connection: Connection) -> None:
        async with connection.transaction():
            await lease.fence(connection)
            handoff = await _lock(connection, thread_id, user_id)
            if await is_temporary(connection, thread_id):
                raise InvalidInputError("Staff cannot join a run that has no thread, since no one would get a reply.")
            if handoff.requested_at:
                return
            await _refuse_if_too_many(connection, user_id)
            if handoff.status == "held" or await updates.add(connection, update):
                await connection.execute(_REQUEST, [thread_id, user_id, clean(reason), None])

    await database.run(work)


async def take_over(database: Database, action: StaffAction, hold_seconds: float, *, force: bool) -> Handoff:
    """Give the thread to a member of staff, or extend their hold. Only `force` takes it from a colleague."""

    async def change(connection: Connection, handoff: Handoff) -> bool:
        if not force:
            _refuse_if_colleague_holds(handoff, action.member)
        await _hold(connection, action, hold_seconds)
        if handoff.held_by != action.member:
            update = NewUpdate(action.thread_id, action.user_id, "handoff", _TAKEN, action.member, {"event": "taken"})
            await updates.add(connection, update)
        return True

    return await _act(database, action, change)


async def reply(database: Database, action: StaffAction, text: str, hold_seconds: float) -> Handoff:
    """Store the holder's reply, as an update that has the action's id. It answers the customer's kept messages."""

    async def change(connection: Connection, handoff: Handoff) -> bool:
        _refuse_if_colleague_holds(handoff, action.member)
        if handoff.status != "held":
            raise ConflictError("You do not hold this thread, or your hold has run out. Take it over, then reply.")
        await _hold(connection, action, hold_seconds)
        update = NewUpdate(action.thread_id, action.user_id, "staff", text, action.member, id=action.id)
        await updates.add(connection, update)
        await updates.claim_replies(connection, action.thread_id, action.member, kind="message")
        return True

    return await _act(database, action, change)


async def hand_back(database: Database, action: StaffAction) -> Handoff:
    """End the member's hold, or dismiss a request that no one holds. With neither, it changes nothing."""

    async def change(connection: Connection, handoff: Handoff) -> bool:
        _refuse_if_colleague_holds(handoff, action.member)
        if handoff.status == "none":
            # The caller still gets the thread's user and title, and so has read them.
            await staff_actions.record_no_change(connection, action)
            return False
        ending: _Ending = "handback"
        if handoff.status == "requested":
            ending = "dismissed"
        await _end(connection, action.thread_id, action.user_id, ending, action.member)
        return True

    return await _act(database, action, change)


async def end_if_idle(connection: Connection, thread_id: str) -> None:
    """End a hold that has run out, and update its schedule. The caller must have locked the thread.

    A request that staff have not replied to goes back to its place in the queue.
    """
    cursor = await connection.execute(
        f"SELECT user_id, reason, requested_at, held_until, NOT {_IS_CURRENT} AS has_run_out,"
        f" {_IS_UNANSWERED} AS is_unanswered FROM handoffs WHERE thread_id = %s AND held_until IS NOT NULL",
        [thread_id],
    )
    hold = await cursor.fetchone()
    if hold is None:
        await schedules.finish(connection, "hold", thread_id)
    elif hold["has_run_out"]:
        await _end(connection, thread_id, hold["user_id"], "idle", None)
        if hold["is_unanswered"]:
            await updates.add(connection, _requested(thread_id, hold["user_id"], hold["reason"]))
            await connection.execute(_REQUEST, [thread_id, hold["user_id"], hold["reason"], hold["requested_at"]])
    else:
        await schedules.set_due(connection, "hold", thread_id, thread_id, due_at=hold["held_until"])


async def _act(
    database: Database, action: StaffAction, change: Callable[[Connection, Handoff], Awaitable[bool]]
) -> Handoff:
    """Make a change once, with its row in the audit. `change` returns whether it has done anything."""

    async def work(connection: Connection) -> Handoff:
        async with connection.transaction():
            handoff = await _lock(connection, action.thread_id, action.user_id)
            if not await staff_actions.is_recorded(connection, action) and await change(connection, handoff):
                await staff_actions.record(connection, action)
            return await _read(connection, action.thread_id, action.user_id)

    return await database.run(work)


async def _lock(connection: Connection, thread_id: str, user_id: str) -> Handoff:
    """Lock the thread, and return its handoff. There is a row for it unless its status is "none"."""
    if not await schedules.lock_thread(connection, thread_id, user_id):
        raise ThreadNotFoundError(thread_id)
    handoff = await _read(connection, thread_id, user_id)
    if handoff.status != "held":
        await end_if_idle(connection, thread_id)
    return handoff


async def _read(connection: Connection, thread_id: str, user_id: str) -> Handoff:
    cursor = await connection.execute(f"{_SELECT} WHERE id = %s AND threads.user_id = %s", [thread_id, user_id])
    row = await cursor.fetchone()
    if row is None:
        raise ThreadNotFoundError(thread_id)
    return Handoff(**row)


def _requested(thread_id: str, user_id: str, reason: str) -> NewUpdate:
    return NewUpdate(thread_id, user_id, "handoff", _REQUESTED, data={"event": "requested", "reason": reason})


async def _refuse_if_too_many(connection: Connection, user_id: str) -> None:
    waiting = await connection.execute("SELECT FROM handoffs WHERE user_id = %s AND held_by IS NULL", [user_id])
    if waiting.rowcount >= MAX_REQUESTS:
        raise InvalidInputError(f"{MAX_REQUESTS} of this user's threads already wait for staff, which is the limit.")


def _refuse_if_colleague_holds(handoff: Handoff, member: str) -> None:
    if handoff.held_by not in (None, member):
        raise ConflictError(f"{handoff.held_by} holds this thread. Leave it to them, or take it over with force.")


async def _hold(connection: Connection, action: StaffAction, seconds: float) -> None:
    cursor = await connection.execute(_HOLD, [action.thread_id, action.user_id, action.member, seconds])
    [row] = await cursor.fetchall()
    await schedules.set_due(connection, "hold", action.thread_id, action.thread_id, due_at=row["held_until"])


async def _end(connection: Connection, thread_id: str, user_id: str, ending: _Ending, member: str | None) -> None:
    await connection.execute("DELETE FROM handoffs WHERE thread_id = %s", [thread_id])
    await schedules.finish(connection, "hold", thread_id)
    data = {"event": "returned", "ending": ending}
    await updates.add(connection, NewUpdate(thread_id, user_id, "handoff", _ENDINGS[ending], member, data))
    await schedules.wake_thread(connection, thread_id)
