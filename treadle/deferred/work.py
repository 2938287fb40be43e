"""The work that a due schedule asks for. A worker does it as a run, and the library does it directly."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from langgraph.types import Command

from treadle.deferred import background, endings, owners
from treadle.deferred.owners import RevokedError
from treadle.errors import DatabaseError, InvalidAnswerError
from treadle.graph import deferred_call
from treadle.graph.results import ToolOutput
from treadle.host.adapter import HostedGraph
from treadle.host.execution import DeferredCall, Delivery, Execution, Invocation
from treadle.host.host import Host
from treadle.state.context import Context
from treadle.store import approvals, handoffs, ledger, outcomes, reviews, schedules
from treadle.store.approvals import Approval
from treadle.store.connection import Connection
from treadle.store.schedules import Schedule

log = logging.getLogger("treadle.runs")

Purpose = Literal["call", "answer", "updates", "background"]
"""
    call         Make a deferred call that has been approved.
    answer       Go on with a turn that paused for a review.
    updates      Put the thread's updates in its graph, and let the agent reply to them.
    background   Make a background call.
"""
Emit = Callable[[Any], None]


@dataclass(frozen=True)
class Work:
    """Work that needs the thread's lease. It is safe to do again."""

    purpose: Purpose
    subject: str
    owner: bytes | None = field(repr=False)


async def advance(connection: Connection, schedule: Schedule) -> Work | None:
    """Do as much of a locked schedule's work as the database can, and return the rest."""
    if schedule.kind == "hold":
        await handoffs.end_if_idle(connection, schedule.thread_id)
        return None
    purpose: Purpose | None = "updates"
    if schedule.kind == "background":
        purpose = "background"
    elif schedule.kind == "review":
        purpose = await reviews.advance(connection, schedule)
    if purpose is None:
        return None
    return Work(purpose, schedule.subject, schedule.owner)


async def do(host: Host, hosted: HostedGraph, work: Work, invocation: Invocation, emit: Emit) -> None:
    """Do the work as its owner. The invocation names the thread and says how to stream, and has no input."""
    revocation = None
    try:
        invocation = await owners.act_as(host, hosted, work.owner, invocation)
    except RevokedError as error:
        revocation = str(error)

    if work.purpose == "updates":
        if revocation:
            invocation = replace(invocation, on_lease=None, only_keeps_input=True)
        await host.run(hosted, replace(invocation, input=Delivery(may_reply=revocation is None)), emit)
        return
    if work.purpose == "background":
        if revocation:
            await background.give_up(host.database, work.subject, revocation)
        else:
            await background.run(host, hosted, work.subject, invocation)
        return
    review = await reviews.find(host.database, [hosted.name], work.subject)
    if review is None:
        return
    if revocation:
        await _give_up(host, hosted, review.approval, revocation)
        if work.purpose == "answer" and invocation.run_id:  # The turn gets no answer, so its run must not succeed.
            raise RevokedError(f"The turn cannot go on. {revocation} Send a new message.")
    elif work.purpose == "call":
        await _execute_call(host, hosted, review.approval, invocation, emit)
    else:
        await _answer(host, hosted, review.approval, invocation, emit)


async def catch_up(
    host: Host, hosted: HostedGraph, thread_id: str, user_id: str, tool_loop: asyncio.AbstractEventLoop
) -> None:
    """Make a thread's approved calls, and expire its requests and its hold, as a worker would have by now."""
    async with host.arrivals(thread_id, user_id):
        due = await schedules.list_due_in_thread(host.database, thread_id, user_id)
    for schedule in due:
        if schedule.kind != "updates" and schedule.agent in (None, hosted.name):
            await _try_now(host, hosted, schedule, tool_loop, purposes=("call",))


async def act_on_review(host: Host, hosted: HostedGraph, request_id: str, tool_loop: asyncio.AbstractEventLoop) -> None:
    """Act on a decision in this process. What cannot be done now is left to a worker, or to the user's next turn."""
    schedule = await schedules.find(host.database, "review", request_id)
    if schedule:
        await _try_now(host, hosted, schedule, tool_loop, purposes=("call", "answer"))


async def _try_now(
    host: Host,
    hosted: HostedGraph,
    schedule: Schedule,
    tool_loop: asyncio.AbstractEventLoop,
    purposes: tuple[Purpose, ...],
) -> None:
    """Do a schedule's work in this process, and only log a failure.

    Work that fails stays due. It must not fail the decision that is stored already, nor the user's own turn.
    """
    try:
        await owners.apart_from_caller(_do_now(host, hosted, schedule, tool_loop, purposes))
    except DatabaseError:
        raise
    except Exception:
        log.exception("The work on %s did not finish, and will be tried again", schedule.subject)


async def _do_now(
    host: Host,
    hosted: HostedGraph,
    schedule: Schedule,
    tool_loop: asyncio.AbstractEventLoop,
    purposes: tuple[Purpose, ...],
) -> None:
    """Do a schedule's work in this process, if it is due and has one of these purposes."""

    async def advance_if_due(connection: Connection) -> Work | None:
        async with connection.transaction():
            locked = await schedules.lock_if_due(connection, schedule)
            if locked is None:
                return None
            return await advance(connection, locked)

    work = await host.database.run(advance_if_due)
    if work is None or work.purpose not in purposes:
        return
    config: Any = {"configurable": {"thread_id": schedule.thread_id}}
    invocation = Invocation(
        None,
        hosted.check_config(config),
        Context(schedule.user_id),
        tool_loop,
        {"stream_mode": "custom"},
        may_create_thread=False,
        answers_are_recorded=True,
    )
    await do(host, hosted, work, invocation, lambda _: None)


async def _execute_call(host: Host, hosted: HostedGraph, seen: Approval, invocation: Invocation, emit: Emit) -> None:
    database = host.database
    async with host.hold_for(hosted, invocation) as (execution, config):
        await _withdraw_if_left_behind(execution)
        approval = await approvals.of_call(database, seen.key)
        is_reported = await schedules.find(database, "review", seen.id) is None
        if approval is None or approval.status != "approved" or is_reported:
            return
        output = await deferred_call.execute(hosted, execution, config, _to_call(approval), emit)
        await execution.lease.finish(_report(host, approval, output))


async def _withdraw_if_left_behind(execution: Execution) -> None:
    """Withdraw the requests for review that are not on the thread's latest branch.

    Making a branch does that too, unless a worker of release 0.1.0 made it.
    """
    latest = await execution.saver.aget_tuple({"configurable": {"thread_id": execution.thread_id}})
    if latest:
        await reviews.withdraw_left_behind(execution.database, execution.lease, latest.checkpoint["id"])


async def _report(host: Host, seen: Approval, output: ToolOutput) -> None:
    """Tell the thread what became of a call that was made."""
    approval = await approvals.of_call(host.database, seen.key)
    if approval is None or approval.status == "pending":
        return  # It has been put to someone else.
    message = output.message
    if approval.is_open:
        await reviews.end(host.database, approval, "refused", str(message.text))  # It never reached its tool.
        return
    await _store_report(host, approval, output)


def _to_call(approval: Approval) -> DeferredCall:
    return DeferredCall(
        key=approval.key,
        tool=approval.tool,
        given=approval.given,
        call_id=approval.call_id,
        message_id=approval.message_id,
        is_nested=approval.is_nested,
        tool_reference=approval.tool_reference,
    )


async def _store_report(host: Host, approval: Approval, output: ToolOutput | None) -> None:
    async def work(connection: Connection) -> None:
        async with connection.transaction():
            # With the thread locked, no later result can be told between this reading and the report.
            await schedules.lock_thread(connection, approval.thread_id, approval.user_id)
            record = await outcomes.read(connection, approval.key)
            if output and not (record and approval.has_started):
                ending = reviews.Ending(approval.shown_status, str(output.message.text))
                await reviews.report(connection, approval, ending)
            elif record:
                await reviews.report(connection, approval, endings.of_call(record, output))

    await host.database.run(work)


async def _answer(host: Host, hosted: HostedGraph, approval: Approval, invocation: Invocation, emit: Emit) -> None:
    """Resume the paused turn. The guard reads the decision from its row, so the answer only names the interrupt."""
    resume = {approval.id: {"decisions": [{"type": "approve"}]}}
    try:
        await host.run(hosted, replace(invocation, input=Command(resume=resume)), emit)
    except InvalidAnswerError:
        await reviews.end(host.database, approval, "withdrawn", "Its turn no longer waits for it.")
    except Exception:
        if approval.has_expired:  # A turn that fails before it reaches the call would be tried for ever.
            await reviews.end(host.database, approval, "expired", "")
        raise


async def _give_up(host: Host, hosted: HostedGraph, approval: Approval, revocation: str) -> None:
    """End a review whose requester's access has ended. Its call may have started before that."""
    async with host.hold(hosted, approval.thread_id, Context(approval.user_id)):
        await reviews.end(host.database, approval, "refused", f"Not run. {revocation}")
        record = await outcomes.find(host.database, approval.key)
        if record and approval.is_deferred and record.outcome not in ledger.REFUSED:
            await _store_report(host, approval, None)
