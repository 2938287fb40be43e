"""The rows of `approvals` that a second person decides. `approvals.py` has the rest of that table.

A review has a schedule from when it is asked until its thread has been told how it ended. A trigger makes that due
whenever the review's status changes.
"""

from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

from psycopg.types.json import Json

from treadle.errors import ConflictError
from treadle.state.context import Context
from treadle.state.reviews import ApprovalRequest
from treadle.store import approvals, checkpoints, handoffs, schedules, updates
from treadle.store.approvals import COLUMNS, Approval, ApprovalStatus, Decision, Question
from treadle.store.connection import Connection
from treadle.store.database import Database
from treadle.store.first_agent import OWNING_AGENT
from treadle.store.leases import Lease
from treadle.store.schedules import Schedule

MAX_OPEN = 100
"""How many requests one user may have waiting."""

_IS_OPEN = "approver_permission IS NOT NULL AND is_open"
# A process of release 0.1.0 deletes a thread without closing its approvals, but their schedules go with it.
_HAS_SCHEDULE = "id IN (SELECT subject FROM schedules WHERE kind = 'review')"
_SELECT_WITH_AGENT = f"""
SELECT * FROM (
    SELECT {COLUMNS}, (
        SELECT coalesce({OWNING_AGENT}, '') FROM threads WHERE (id, user_id) = (approvals.thread_id, approvals.user_id)
    ) AS agent FROM approvals WHERE approver_permission IS NOT NULL
) AS reviews WHERE agent = ANY(%(agents)s || ARRAY[''])
"""
_REFER = """
UPDATE approvals SET
    status = 'pending', decided_by = NULL, api_key_id = NULL, revision = revision + 1,
    approver_permission = %(approver_permission)s, is_deferred = %(is_deferred)s, preview = %(preview)s,
    description = %(description)s, checkpoint_id = %(checkpoint_id)s, message_id = %(message_id)s,
    asked_at = clock_timestamp(), expires_at = now() + make_interval(secs => %(seconds)s)
FROM hold_lease(%(lease)s) WHERE id = %(id)s AND revision = %(revision)s AND is_open
"""
# A decision at the last moment must leave time to act on it, so the request gets its whole time again.
_DECIDE = """
UPDATE approvals SET
    status = %(status)s, reason = %(reason)s, decided_by = %(decided_by)s, api_key_id = %(api_key_id)s,
    edit = coalesce(%(edit)s, edit), approver_permission = %(permission)s, revision = revision + 1,
    is_open = %(status)s = 'approved' OR NOT is_deferred, expires_at = now() + (expires_at - asked_at)
WHERE id = %(approval_id)s
"""
_END = """
UPDATE approvals SET
    status = %(status)s, reason = %(reason)s, decided_by = coalesce(%(by)s, decided_by), is_open = %(is_open)s,
    revision = revision + 1
WHERE id = %(id)s AND is_open
"""


@dataclass(frozen=True)
class Review:
    """A review, and the agent of its thread."""

    approval: Approval
    agent: str | None

    def to_request(self) -> ApprovalRequest:
        approval = self.approval
        assert approval.approver_permission is not None
        preview = approval.preview
        if approval.edit and approval.edit.preview is not None:
            preview = approval.edit.preview
        return ApprovalRequest(
            id=approval.id,
            key=approval.key,
            name=approval.tool,
            args=approval.final_args,
            args_schema=approval.args_schema,
            description=approval.final_description,
            preview=preview,
            user_id=approval.user_id,
            thread_id=approval.thread_id,
            agent=self.agent,
            call_id=approval.call_id,
            approver=approval.approver_permission,
            status=approval.shown_status,
            edited=approval.edit is not None,
            decided_by=approval.decided_by,
            reason=approval.reason,
            revision=approval.revision,
            pauses_turn=not approval.is_deferred,
            asked_at=approval.asked_at,
            expires_at=approval.expires_at,
        )


@dataclass(frozen=True)
class Ending:
    """What a thread is told of a review."""

    outcome: str
    text: str
    artifact: Any = None
    writes: bytes | None = None


# Reading


async def find(database: Database, agents: list[str], approval_id: str) -> Review | None:
    """Return a review in a thread of these agents, whoever asked for it."""
    found = await _select(database, agents, "id = %(id)s", id=approval_id)
    return next(iter(found), None)


async def list_pending(
    database: Database, agents: list[str], approver: Context, limit: int | None, offset: int
) -> list[ApprovalRequest]:
    """List the requests that this person may decide, the oldest first."""
    found = await _select(
        database,
        agents,
        "is_open AND status = 'pending' AND NOT has_expired AND approver_permission = ANY(%(permissions)s)"
        f" AND {_HAS_SCHEDULE} AND user_id <> %(user_id)s ORDER BY asked_at LIMIT %(limit)s OFFSET %(offset)s",
        permissions=list(approver.permissions),
        user_id=approver.user_id,
        limit=limit,
        offset=offset,
    )
    return [review.to_request() for review in found]


async def of_thread(database: Database, agents: list[str], thread_id: str, user_id: str) -> list[ApprovalRequest]:
    """List the requests of the user's thread, the oldest first. Those of a deleted thread of that id are left out."""
    condition = (
        "thread_id = %(thread_id)s AND user_id = %(user_id)s"
        " AND asked_at >= (SELECT created_at FROM threads WHERE id = %(thread_id)s) ORDER BY asked_at"
    )
    found = await _select(database, agents, condition, thread_id=thread_id, user_id=user_id)
    return [review.to_request() for review in found]


async def list_open(database: Database, thread_id: str) -> list[Approval]:
    """List the reviews of a thread that have not ended, the oldest first."""
    rows = await database.fetch(
        f"SELECT {COLUMNS} FROM approvals WHERE thread_id = %s AND {_IS_OPEN} AND {_HAS_SCHEDULE} ORDER BY asked_at",
        [thread_id],
    )
    return [approvals.from_row(row) for row in rows]


async def list_unreported(database: Database, thread_id: str) -> list[Approval]:
    """List the deferred reviews whose thread has yet to hear how they ended. Some of their calls may be running."""
    rows = await database.fetch(
        f"SELECT {COLUMNS} FROM approvals WHERE thread_id = %s AND is_deferred AND {_HAS_SCHEDULE} ORDER BY asked_at",
        [thread_id],
    )
    return [approvals.from_row(row) for row in rows]


async def count_open(database: Database, user_id: str) -> int:
    """Count the user's requests that wait for a decision."""
    [row] = await database.fetch(
        f"SELECT count(*) FROM approvals WHERE user_id = %s AND {_IS_OPEN} AND expires_at > now()", [user_id]
    )
    return int(row["count"])


async def permissions_in_use(database: Database) -> set[str]:
    """Return each permission whose holders have been asked to decide."""
    rows = await database.fetch(
        "SELECT DISTINCT approver_permission FROM approvals WHERE approver_permission IS NOT NULL"
    )
    return {row["approver_permission"] for row in rows}


async def _select(database: Database, agents: list[str], condition: str, **params: Any) -> list[Review]:
    rows = await database.fetch(f"{_SELECT_WITH_AGENT} AND {condition}", params | {"agents": agents})
    return [Review(agent=row.pop("agent") or None, approval=approvals.from_row(row)) for row in rows]


# Asking and deciding


async def ask(database: Database, lease: Lease, question: Question, seconds: float, owner: bytes) -> Approval:
    """Store a request that expires after `seconds`, with the requester as whom its call will run."""

    async def work(connection: Connection) -> Approval:
        async with connection.transaction():
            await schedules.lock_thread(connection, question.thread_id, question.user_id)
            await approvals.insert(connection, lease, question, seconds)
            return await _schedule(connection, question.key, owner)

    return await database.run(work)


async def refer(database: Database, lease: Lease, referred: Approval, seconds: float, owner: bytes) -> Approval | None:
    """Put an approved call to the holders of another permission. Return None if its decision has changed."""

    async def work(connection: Connection) -> Approval | None:
        async with connection.transaction():
            await schedules.lock_thread(connection, referred.thread_id, referred.user_id)
            cursor = await connection.execute(_REFER, vars(referred) | {"seconds": seconds, "lease": lease.token})
            if cursor.rowcount == 0:
                return None
            return await _schedule(connection, referred.key, owner)

    return await database.run(work)


async def _schedule(connection: Connection, key: str, owner: bytes) -> Approval:
    cursor = await connection.execute(f"SELECT {COLUMNS} FROM approvals WHERE key = %s", [key])
    [approval] = [approvals.from_row(row) for row in await cursor.fetchall()]
    due_at = approval.expires_at if approval.status == "pending" else None
    await schedules.set_due(connection, "review", approval.id, approval.thread_id, due_at=due_at, owner=owner)
    return approval


async def decide(
    database: Database, seen: Approval, decision: Decision, *, permission: str, api_key_id: str | None
) -> Approval:
    """Record the first decision on a request. Raise ConflictError if the request is no longer as it was `seen`."""
    params = vars(decision) | {"permission": permission, "api_key_id": api_key_id}
    if decision.edit:
        params["edit"] = Json(asdict(decision.edit))
    was_sent = False

    async def work(connection: Connection) -> Approval:
        nonlocal was_sent
        async with connection.transaction():
            approval = await _lock(connection, seen)
            if was_sent and approval.decided_by == decision.decided_by:
                return approval  # The connection broke after the commit.
            check_pending(approval, seen.revision)
            await connection.execute(_DECIDE, params)
            was_sent = True
            return await _report_if_ended(connection, seen)

    return await database.run(work)


def check_pending(approval: Approval, revision: int | None) -> None:
    """Raise ConflictError unless a request waits for a decision, and is still at the revision that was seen."""
    status = approval.shown_status
    if status in ("approved", "rejected"):
        raise ConflictError(f"The request was decided already: {approval.decided_by} {status} it.")
    if status != "pending":
        raise ConflictError(f"The request can no longer be decided: it is {status}. {approval.reason}".strip())
    if revision not in (None, approval.revision):
        raise ConflictError("The request has changed since you read it. Read it again.")


# Ending


async def withdraw(database: Database, seen: Approval) -> Approval:
    """Withdraw a request for its requester. Raise ConflictError if its call has started, or it has ended otherwise."""

    async def work(connection: Connection) -> Approval:
        async with connection.transaction():
            approval = await _lock(connection, seen)
            if approval.shown_status == "withdrawn":
                return approval
            if approval.has_started:
                raise ConflictError(f"It is too late to withdraw the request: {approval.tool} has already started.")
            if not approval.is_open or approval.shown_status not in ("pending", "approved"):
                raise ConflictError(f"The request cannot be withdrawn: it is {approval.shown_status} already.")
            # A paused turn has to go on and hear of it, as it does of a rejection.
            status = "withdrawn" if approval.is_deferred else "rejected"
            params = {"id": approval.id, "status": status, "reason": "", "by": approval.user_id}
            await connection.execute(_END, params | {"is_open": not approval.is_deferred})
            return await _report_if_ended(connection, seen)

    return await database.run(work)


async def withdraw_left_behind(database: Database, lease: Lease, checkpoint_id: str) -> None:
    """Withdraw the requests that the leased thread made after this checkpoint, or on another branch."""
    for approval in await list_open(database, lease.thread_id):
        if await checkpoints.is_off_branch(database, lease.thread_id, str(approval.checkpoint_id), checkpoint_id):
            await end(database, approval, "withdrawn", "The conversation went back to before the request.")
            lease.last_update = await database.run(
                lambda connection: updates.find_last_number(connection, lease.thread_id)
            )


async def end(database: Database, seen: Approval, status: ApprovalStatus, reason: str) -> None:
    """Close a request whose call has not started, and tell its thread."""

    async def work(connection: Connection) -> None:
        async with connection.transaction():
            await _end(connection, await _lock(connection, seen), status, reason)

    await database.run(work)


async def _end(connection: Connection, approval: Approval, status: ApprovalStatus, reason: str) -> None:
    params = {"id": approval.id, "status": status, "reason": reason, "by": None, "is_open": False}
    cursor = await connection.execute(_END, params)
    if cursor.rowcount:
        ended = replace(approval, status=status, reason=reason, is_open=False, has_expired=False)
        await report(connection, ended, _not_run(ended))


async def report(connection: Connection, approval: Approval, ending: Ending) -> None:
    """Add the one update that tells a thread how a review ended, unless that has been done."""
    if not await schedules.lock_thread(connection, approval.thread_id, approval.user_id):
        return
    schedule = await schedules.finish(connection, "review", approval.id)
    if schedule is None:
        return
    await updates.add(connection, _to_update(approval, ending), schedule.owner)


async def report_not_copied(database: Database, approval: Approval, copy_id: str) -> None:
    """Tell a thread's copy, whose model believes that a request is waiting, that this is so only in the original."""
    text = (
        "Not run here: this is a copy of the conversation. The request stays with the original, which may still run it."
    )
    update = replace(_to_update(approval, Ending("withdrawn", text)), thread_id=copy_id, author=None)

    async def work(connection: Connection) -> None:
        async with connection.transaction():
            await updates.add(connection, update)

    await database.run(work)


def _to_update(approval: Approval, ending: Ending) -> updates.NewUpdate:
    data = {
        "approval_id": approval.id,
        "key": approval.key,
        "call_id": approval.call_id,
        "name": approval.tool,
        "args": approval.final_args,
        "edited": approval.edit is not None,
        "outcome": ending.outcome,
        "reason": approval.reason,
        "artifact": ending.artifact,
    }
    return updates.NewUpdate(
        approval.thread_id,
        approval.user_id,
        "approval",
        ending.text,
        author=approval.decided_by if approval.status in ("approved", "rejected") else None,
        data=data,
        wants_reply=ending.outcome != "withdrawn",  # The user did that, and needs no telling.
        writes=ending.writes,
    )


async def advance(connection: Connection, schedule: Schedule) -> Literal["call", "answer"] | None:
    """Do what the database can for a review that is due, and return what is left: to make its call, or to answer it.

    The caller has locked the schedule.
    """
    approval = await _find_locked(connection, schedule.subject)
    if approval is None or not (approval.is_deferred or approval.is_open):
        await schedules.finish(connection, "review", schedule.subject)
    elif approval.status == "pending" and not approval.has_expired:
        await schedules.set_due(connection, "review", approval.id, approval.thread_id, due_at=approval.expires_at)
    elif not approval.is_deferred:
        if not await handoffs.is_held(connection, approval.thread_id):
            return "answer"
        await schedules.wait_for_thread(connection, "review", approval.id)
    elif approval.has_expired:
        await _end(connection, approval, "expired", "")
    elif approval.status == "approved":
        return "call"
    else:
        await report(connection, approval, _not_run(approval))
    return None


async def _report_if_ended(connection: Connection, seen: Approval) -> Approval:
    approval = await _lock(connection, seen)
    if not approval.is_open:
        await report(connection, approval, _not_run(approval))
    return approval


def _not_run(approval: Approval) -> Ending:
    return Ending(approval.shown_status, approvals.describe_review(approval.shown_status, approval.reason))


async def _lock(connection: Connection, seen: Approval) -> Approval:
    await schedules.lock_thread(connection, seen.thread_id, seen.user_id)
    approval = await _find_locked(connection, seen.id)
    if approval is None:
        raise ConflictError("The request no longer exists.")
    return approval


async def _find_locked(connection: Connection, approval_id: str) -> Approval | None:
    cursor = await connection.execute(
        f"SELECT {COLUMNS} FROM approvals WHERE id = %s AND approver_permission IS NOT NULL FOR UPDATE", [approval_id]
    )
    row = await cursor.fetchone()
    if row is None:
        return None
    return approvals.from_row(row)
