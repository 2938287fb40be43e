"""The `approvals` table: each question put to a person, and the decision on it.

An approval's status moves like this:

    pending  -> approved, rejected   A person decides. While the row is open, a newer decision replaces theirs.
    approved -> (closed)             The call starts, or commits if it is transactional, with its ledger row.
    rejected -> (closed)             The guard gives the rejection to the caller.
    any open -> declined             The user sent a new message, or dismissed the call.
             -> expired              Its time ran out before the call started.
             -> lapsed               The preview or the arguments are no longer those that were approved.
             -> refused              Another check failed, such as the permission.
             -> withdrawn            Nothing waits for the answer any more.

`reviews.py` has what is particular to the approvals that a second person decides.
"""

from collections.abc import Collection
from dataclasses import KW_ONLY, asdict, dataclass, fields
from datetime import datetime
from typing import Any, Literal

import psycopg
from psycopg.rows import DictRow
from psycopg.types.json import Json

from treadle.errors import InvalidAnswerError
from treadle.state.removed import REMOVED_ARGS, REMOVED_TEXT
from treadle.store.connection import Connection
from treadle.store.database import Database
from treadle.store.leases import Lease

ApprovalStatus = Literal["pending", "approved", "rejected", "declined", "expired", "lapsed", "refused", "withdrawn"]


@dataclass(frozen=True)
class Question:
    """What a person is asked. The migrations 0006 and 0014 explain each field."""

    id: str
    key: str
    user_id: str
    thread_id: str
    task_key: str
    call_id: str | None
    position: int
    tool: str
    tool_reference: str | None
    given: dict[str, Any]
    """The arguments as the caller gave them."""
    args: dict[str, Any]
    """The arguments as they are shown, and as they run."""
    args_schema: dict[str, Any]
    preview: str | None
    description: str
    validated: bool
    _: KW_ONLY
    approver_permission: str | None = None
    is_deferred: bool = False
    checkpoint_id: str | None = None
    message_id: str | None = None

    @property
    def is_nested(self) -> bool:
        return self.key != self.task_key

    @property
    def warning(self) -> str:
        """The end of the description, which says that the call may be a repeat. It is empty for most calls."""
        if self.preview is None:
            return self.description.partition("\n\n")[2]
        return self.description[len(self.preview.strip()) :].strip()


@dataclass(frozen=True)
class EditedArguments:
    """A person's arguments for a call. All but `sent` are None until the tool has checked them."""

    sent: dict[str, Any]
    given: dict[str, Any] | None = None
    args: dict[str, Any] | None = None
    preview: str | None = None


@dataclass(frozen=True)
class Decision:
    """A person's answer to one question."""

    approval_id: str
    decided_by: str
    status: Literal["approved", "rejected"]
    reason: str = ""
    edit: EditedArguments | None = None


@dataclass(frozen=True)
class Approval(Question):
    """A stored question, and how it stands."""

    status: ApprovalStatus
    is_open: bool
    revision: int
    edit: EditedArguments | None
    reason: str
    decided_by: str | None
    api_key_id: str | None
    """The API key under which the latest decision was made, if there was one."""
    asked_at: datetime
    expires_at: datetime
    has_expired: bool
    """Whether it was still open when its time ran out, by the database's clock."""

    @property
    def has_started(self) -> bool:
        return self.status == "approved" and not self.is_open

    @property
    def has_lost_args(self) -> bool:
        """Whether its retention period has ended, so that it has no arguments, preview or reason any more."""
        return self.args == REMOVED_ARGS

    @property
    def final_args(self) -> dict[str, Any]:
        """The arguments as edited, or else as they were shown."""
        if self.edit and self.edit.args is not None:
            return self.edit.args
        return self.args

    @property
    def final_description(self) -> str:
        """The description of the call as it would now run."""
        if self.edit is None or self.edit.preview is None:
            return self.description
        return f"{self.edit.preview}\n\n{self.warning}".strip()

    @property
    def is_withdrawn_by_requester(self) -> bool:
        """Whether this is a review that its own user has stopped. That holds if the call is made again."""
        is_stopped = self.status in ("rejected", "withdrawn")
        return self.approver_permission is not None and is_stopped and self.decided_by == self.user_id

    @property
    def is_void(self) -> bool:
        """Whether it was withdrawn only because nothing waited for it. If the call is made again, it is asked anew."""
        return self.status == "withdrawn" and not self.is_withdrawn_by_requester

    @property
    def shown_status(self) -> ApprovalStatus:
        """The status as a person understands it. A rejection holds even once the time to answer has run out."""
        if self.is_withdrawn_by_requester:
            return "withdrawn"
        if self.has_expired and self.status != "rejected":
            return "expired"
        return self.status

    def agrees_with(self, decision: Decision) -> bool:
        """Whether this decision is the one that holds already."""
        return self.status == decision.status and _sent(self.edit) == _sent(decision.edit)

    def too_late(self) -> InvalidAnswerError:
        """Return the error for a decision that comes after this approval has closed."""
        if self.has_started:
            return _has_started(self.tool)
        if self.status == "rejected":
            return InvalidAnswerError(f"The call was answered already: {self.tool} was rejected.")
        return InvalidAnswerError(f"The answer is too late: the request to run {self.tool} was {self.status}.")


_QUESTION_COLUMNS = [field.name for field in fields(Question)]
COLUMNS = ", ".join(field.name for field in fields(Approval) if field.name != "has_expired")
COLUMNS += ", is_open AND expires_at < now() AS has_expired"

_INSERT = f"""
INSERT INTO approvals ({", ".join(_QUESTION_COLUMNS)}, expires_at)
SELECT {", ".join(f"%({column})s" for column in _QUESTION_COLUMNS)}, {{expires_at}}
"""
_ASK = f"""
{_INSERT.format(expires_at="now() + make_interval(secs => %(seconds)s)")} FROM hold_lease(%(lease)s)
ON CONFLICT (key) DO UPDATE SET
    id = excluded.id, tool = excluded.tool, args_schema = excluded.args_schema, position = excluded.position,
    given = excluded.given, args = excluded.args, preview = excluded.preview, description = excluded.description,
    validated = true, asked_at = excluded.asked_at, expires_at = excluded.expires_at,
    status = 'pending', is_open = true, revision = approvals.revision + 1, edit = NULL, reason = '', decided_by = NULL,
    api_key_id = NULL, approver_permission = excluded.approver_permission, is_deferred = excluded.is_deferred,
    checkpoint_id = excluded.checkpoint_id, message_id = excluded.message_id
WHERE approvals.status = 'withdrawn'
"""
_ADOPT = f"""
{_INSERT.format(expires_at="%(expires_at)s")} FROM threads WHERE id = %(thread_id)s AND user_id = %(user_id)s
ON CONFLICT (key) DO UPDATE SET id = excluded.id
"""
# Release 0.1.0 recorded an approval only in the ledger, once the call had started.
_ADOPT_START = """
UPDATE approvals SET
    status = 'approved', is_open = false, is_in_ledger = true, decided_by = approver, revision = revision + 1
FROM ledger WHERE id = %(id)s AND status = 'pending' AND ledger.key = approvals.key AND approver IS NOT NULL
"""
_DECIDE = """
UPDATE approvals SET
    status = %(status)s, reason = %(reason)s, edit = %(edit)s, decided_by = %(decided_by)s, revision = revision + 1
WHERE id = %(approval_id)s
"""
# Keeping the status, as a start does, keeps the revision too. So the statement can be sent twice.
_CLOSE = """
UPDATE treadle.approvals SET
    is_open = false, is_in_ledger = true, status = %(status)s, reason = %(reason)s,
    decided_by = coalesce(%(by)s, decided_by), revision = revision + (status <> %(status)s)::integer
WHERE id = %(id)s AND revision = %(revision)s
    AND NOT (is_open AND %(status)s = 'approved' AND expires_at < clock_timestamp())
"""
# A rejection is not withdrawn but made final, so that it holds if the call is ever made again.
_WITHDRAW = """
UPDATE approvals SET
    is_open = false, revision = revision + (status <> 'rejected')::integer,
    status = CASE WHEN status = 'rejected' THEN status ELSE 'withdrawn' END,
    reason = CASE WHEN status = 'rejected' THEN reason ELSE %(reason)s END
FROM hold_lease(%(lease)s) WHERE thread_id = %(thread_id)s AND is_open
"""


async def ask(database: Database, lease: Lease, question: Question, seconds: float) -> Approval:
    """Store a question that expires after `seconds`. One that was withdrawn is asked anew."""
    await database.run(lambda connection: insert(connection, lease, question, seconds))
    approval = await of_call(database, question.key)
    assert approval, "it has just been stored, under the lease"
    return approval


async def insert(connection: Connection, lease: Lease, question: Question, seconds: float) -> None:
    """Store a question as `ask` does, but in the caller's transaction."""
    await connection.execute(_ASK, _as_params(question) | {"seconds": seconds, "lease": lease.token})


async def of_call(database: Database, key: str) -> Approval | None:
    """Return the approval of the call with this idempotency key. A call has one, on however many branches."""
    rows = await database.fetch(f"SELECT {COLUMNS} FROM approvals WHERE key = %s", [key])
    if not rows:
        return None
    return from_row(rows[0])


async def adopt(database: Database, question: Question, expires_at: datetime) -> None:
    """Store a question that release 0.1.0 asked, which kept it only in a checkpoint."""
    await database.fetch(_ADOPT, _as_params(question) | {"expires_at": expires_at})
    await database.fetch(_ADOPT_START, {"id": question.id})


async def find(
    database: Database, thread_id: str, *, ids: Collection[str] = (), task_keys: Collection[str] = ()
) -> list[Approval]:
    """Return the thread's approvals that have one of these ids or task keys, in the order in which they are shown.

    No task waits for a deferred one, so those are left out.
    """
    rows = await database.fetch(
        f"SELECT {COLUMNS} FROM approvals WHERE thread_id = %s AND (id = ANY(%s) OR task_key = ANY(%s::uuid[]))"
        " AND NOT is_deferred ORDER BY position, asked_at",
        [thread_id, list(ids), list(task_keys)],
    )
    return [from_row(row) for row in rows]


async def decide(
    connection: Connection, user_id: str, decisions: Collection[Decision], *, api_key_id: str | None = None
) -> None:
    """Record decisions on this user's approvals: all of them, or none if one is too late.

    This needs no lease, so a decision counts from now, even while a run holds the thread.
    """
    if not decisions:
        return
    async with connection.transaction():
        # A process that is paused while it starts a call would keep the row locked.
        await connection.execute("SET LOCAL lock_timeout = '2s'")
        for decision in sorted(decisions, key=lambda each: each.approval_id):
            approval = await _lock(connection, user_id, decision.approval_id)
            if approval.approver_permission:
                raise someone_elses(approval)
            if approval.has_expired and decision.status == "approved":
                continue  # The guard tells the model that it expired.
            if approval.is_open:
                await _record(connection, approval, decision, api_key_id)
            elif not approval.agrees_with(decision):
                raise approval.too_late()
        await connection.execute("SET LOCAL lock_timeout = DEFAULT")


async def close(
    connection: Connection, approval: Approval, status: ApprovalStatus, reason: str = "", by: str | None = None
) -> bool:
    """Make an approval final.

    The caller enters the call in the ledger, in the same transaction.

    Return False, and change nothing, if the decision has changed since it was read, or has expired before its start.
    """
    params = {"id": approval.id, "revision": approval.revision, "status": status, "reason": reason, "by": by}
    cursor = await connection.execute(_CLOSE, params)
    return cursor.rowcount == 1


async def keep_open(connection: Connection) -> None:
    """Keep the trigger `close_approval` out of this transaction, which closes its approval itself.

    A tool that runs SET CONSTRAINTS ALL IMMEDIATE would fire it early, and that would look like a new decision.
    """
    await connection.execute("SET LOCAL treadle.closes_approval = 'on'")


async def note_pause(connection: Connection, approval: Approval) -> None:
    """Note that a started call has left the ledger again, because it has paused."""
    await connection.execute("UPDATE approvals SET is_in_ledger = false WHERE id = %s", [approval.id])


async def refuse_edit(database: Database, approval: Approval) -> None:
    """Make an approval pending again, because its tool has refused the edit."""
    await database.fetch(
        "UPDATE approvals SET status = 'pending', edit = NULL, decided_by = NULL, revision = revision + 1"
        " WHERE id = %s AND revision = %s AND is_open",
        [approval.id, approval.revision],
    )


async def withdraw(database: Database, lease: Lease, ids: Collection[str], reason: str) -> None:
    """Close open approvals for which nothing waits any more."""
    if ids:
        params = {"thread_id": lease.thread_id, "lease": lease.token, "reason": reason, "ids": list(ids)}
        await database.fetch(f"{_WITHDRAW} AND id = ANY(%(ids)s)", params)


async def withdraw_since(database: Database, lease: Lease, since: datetime) -> None:
    """Close the approvals of a run that is being rolled back."""
    params = {"thread_id": lease.thread_id, "lease": lease.token, "reason": "Its run was rolled back.", "since": since}
    await database.fetch(f"{_WITHDRAW} AND asked_at >= %(since)s", params)


async def forget_threads(connection: Connection, thread_ids: list[str]) -> None:
    """Close the approvals of deleted threads, and keep only what the audit shows: no preview and no reason."""
    await connection.execute(
        """
        UPDATE approvals SET
            preview = NULL, description = '', given = '{}', is_open = false, revision = revision + is_open::integer,
            status = CASE WHEN is_open THEN 'withdrawn' ELSE status END,
            reason = CASE WHEN is_open THEN 'Its thread was deleted.' ELSE '' END,
            edit = CASE WHEN edit IS NOT NULL THEN json_build_object('sent', edit->'sent', 'args', edit->'args') END
        WHERE thread_id = ANY(%s)
        """,
        [thread_ids],
    )


async def remove_arguments(connection: Connection, keys: list[str]) -> None:
    """Remove the arguments of these calls' approvals, and all that may quote them. The decisions stay."""
    edit = EditedArguments(sent=REMOVED_ARGS, given=REMOVED_ARGS, args=REMOVED_ARGS)
    await connection.execute(
        """
        UPDATE approvals SET
            given = %(args)s, args = %(args)s, preview = NULL, description = %(text)s,
            edit = CASE WHEN edit IS NOT NULL THEN %(edit)s::json END,
            reason = CASE WHEN reason = '' THEN '' ELSE %(text)s END, args_removed_at = now()
        WHERE key = ANY(%(keys)s::uuid[])
        """,
        {"keys": keys, "args": Json(REMOVED_ARGS), "edit": Json(asdict(edit)), "text": REMOVED_TEXT},
    )


async def _lock(connection: Connection, user_id: str, approval_id: str) -> Approval:
    try:
        cursor = await connection.execute(
            f"SELECT {COLUMNS} FROM approvals WHERE id = %s AND user_id = %s FOR UPDATE", [approval_id, user_id]
        )
    except psycopg.errors.LockNotAvailable:
        raise _has_started("the call") from None
    row = await cursor.fetchone()
    if row is None:
        raise InvalidAnswerError(f"No call {approval_id!r} is pending.")
    return from_row(row)


async def _record(connection: Connection, approval: Approval, decision: Decision, api_key_id: str | None) -> None:
    edit = None
    if decision.edit:
        edit = Json(asdict(decision.edit))
    is_repeat = (approval.status, approval.reason, approval.edit) == (decision.status, decision.reason, decision.edit)
    if not is_repeat:
        await connection.execute(_DECIDE, vars(decision) | {"edit": edit})
    if approval.api_key_id != api_key_id:
        # A repeated decision counts too, since its key may be the only one that is still valid.
        await connection.execute("UPDATE approvals SET api_key_id = %s WHERE id = %s", [api_key_id, approval.id])


def someone_elses(approval: Approval) -> InvalidAnswerError:
    """Return the error for the requester's own answer to a review."""
    return InvalidAnswerError(
        f"The call of {approval.tool} is for someone with the permission {approval.approver_permission} to decide. "
        "You can wait, or withdraw it."
    )


def describe_review(status: str, reason: str) -> str:
    """Return why a call that was put to a second person did not run."""
    if status == "refused":
        return reason
    if status == "rejected":
        text = "Not run: the reviewer rejected this call."
        if reason:
            text += f" Their reason: {reason}"
        return text
    if status == "expired":
        return "Not run: the request for review expired before the call could run."
    if status == "lapsed":
        return "Not run: the approval has lapsed, because what the call would do has changed since the review."
    return f"Not run: the request for review was withdrawn. {reason or 'The user withdrew it.'}"


def _has_started(tool: str) -> InvalidAnswerError:
    return InvalidAnswerError(
        f"The call was answered already: {tool} was approved, and has already started. The audit shows its outcome."
    )


def _sent(edit: EditedArguments | None) -> dict[str, Any] | None:
    if edit is None:
        return None
    return edit.sent


def _as_params(question: Question) -> dict[str, Any]:
    asked = {name: getattr(question, name) for name in _QUESTION_COLUMNS}
    return asked | {name: Json(getattr(question, name)) for name in ("given", "args", "args_schema")}


def from_row(row: DictRow) -> Approval:
    row["key"] = str(row["key"])
    row["task_key"] = str(row["task_key"])
    if row["edit"] is not None:
        row["edit"] = EditedArguments(**row["edit"])
    return Approval(**row)
