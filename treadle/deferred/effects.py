"""The work on effects that needs no thread: timeouts, reconciliation and undo. It goes on after a revocation."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator
from dataclasses import dataclass

from treadle.calls import review, saga
from treadle.calls.aftercare import Aftercare, describe_undo
from treadle.calls.policy import Policy, policy_of
from treadle.calls.refusals import unknown_outcome
from treadle.deferred import owners
from treadle.errors import DatabaseError, NotFoundError
from treadle.host.adapter import HostedGraph
from treadle.host.execution import Invocation
from treadle.host.factory import Access
from treadle.host.host import Host
from treadle.state.context import Context
from treadle.store import outcomes, sagas, schedules, updates
from treadle.store.connection import Connection
from treadle.store.outcomes import EffectRecord
from treadle.store.sagas import Saga
from treadle.store.schedules import Schedule, ScheduleKind

log = logging.getLogger("treadle.runs")

KINDS: tuple[ScheduleKind, ...] = ("effect", "undo", "saga")

_RUNNING_CHECK_SECONDS = 5
_LONGEST_BACKOFF_SECONDS = 300
_MAX_ATTEMPTS = 5
"""After so many attempts in a row, some eight minutes, work whose graph cannot be made goes to the desk."""


@dataclass(frozen=True)
class EffectWork:
    """Does the schedules of those kinds for one agent. Each is safe to do twice, even at once."""

    host: Host
    hosted: HostedGraph
    tool_loop: asyncio.AbstractEventLoop

    async def do(self, kind: ScheduleKind, subject: str) -> None:
        """Do a schedule's work, unless it has been done."""
        schedule = await schedules.find(self.host.database, kind, subject)
        if schedule is None:
            return
        with contextlib.suppress(NotFoundError):  # Its user has just been erased.
            if kind == "saga":
                await self._finish_saga(schedule)
                return
            record = await outcomes.find(self.host.database, subject)
            if record is None:
                await self.host.database.run(lambda connection: schedules.finish(connection, kind, subject))
            elif kind == "undo":
                await self._undo(schedule, record)
            else:
                await self._find_outcome(schedule, record)

    async def _find_outcome(self, schedule: Schedule, record: EffectRecord) -> None:
        """Ask about an unknown outcome, at intervals that double, until it is known or is left to a person."""
        if record.outcome == "running":
            until_timeout = -(record.overdue_seconds or 0)
            await self._postpone("effect", record.key, until_timeout if until_timeout > 0 else _RUNNING_CHECK_SECONDS)
            return
        if record.stage == "background" and await schedules.find(self.host.database, "background", record.key):
            await self._postpone("effect", record.key, _RUNNING_CHECK_SECONDS)  # Its job has yet to report.
            return
        reconcile_seconds = 0.0
        grace_left = 0.0
        if record.outcome == "unknown" and record.reconciles:
            async with self._aftercare(schedule, record.thread_id, record.owner) as aftercare:
                if await aftercare.reconcile(record):
                    return
                policy = aftercare.find_policy(record)
            if policy.reconcile:
                reconcile_seconds = self.host.limits.reconcile_seconds
                grace_left = aftercare.grace_seconds(policy) - record.attempt_seconds
        overdue = record.overdue_seconds or 0
        if overdue >= reconcile_seconds and grace_left <= 0:
            await self.host.database.run(lambda connection: _leave_to_person(connection, record))
            return
        deadlines = [left for left in (grace_left, reconcile_seconds - overdue) if left > 0]
        await self._postpone("effect", record.key, min(max(overdue, 1), _LONGEST_BACKOFF_SECONDS, *deadlines))

    async def _undo(self, schedule: Schedule, record: EffectRecord) -> None:
        by = schedule.data["by"]
        async with self._aftercare(schedule, record.thread_id, record.owner) as aftercare:
            undo = await aftercare.undo(record, by, schedule.data.get("retries"))
        if undo and undo.outcome == "running":
            await self._postpone("undo", record.key, _RUNNING_CHECK_SECONDS)
            return

        async def report(connection: Connection) -> None:
            async with connection.transaction():
                await outcomes.lock(connection, record.key)
                if await schedules.finish(connection, "undo", record.key) and undo:
                    text = describe_undo(undo.outcome, undo.value, undo.note, undo.key)
                    await outcomes.add_update(connection, undo, undo.outcome, text, author=by)

        await self.host.database.run(report)

    async def _finish_saga(self, schedule: Schedule) -> None:
        database = self.host.database
        found = await sagas.find(database, schedule.subject)
        if found and found.status == "open":
            await sagas.abandon_if_left(database, found, self.host.limits.approval_seconds)
            found = await sagas.find(database, schedule.subject)
        if found is None or found.status == "open":
            return
        async with self._aftercare(schedule, found.thread_id, schedule.owner) as aftercare:
            report = await saga.undo_steps(aftercare, found)
        if report.is_complete:
            await database.run(lambda connection: _end_saga(connection, found, report))
        elif all(step.state != "unknown" for step in report.steps):
            # Someone else is undoing a step. One that is unknown makes the saga due when it is settled.
            await self._postpone("saga", found.key, _RUNNING_CHECK_SECONDS)

    async def _postpone(self, kind: ScheduleKind, subject: str, seconds: float) -> None:
        await self.host.database.run(lambda connection: schedules.start_over(connection, kind, subject, seconds))

    @contextlib.asynccontextmanager
    async def _aftercare(self, schedule: Schedule, thread_id: str, owner: bytes | None) -> AsyncIterator[Aftercare]:
        """Give what reconciles and undoes the user's calls. If the graph keeps failing, it finds no tool."""
        async with contextlib.AsyncExitStack() as stack:
            try:
                aftercare = await stack.enter_async_context(self._in_graph(schedule.user_id, thread_id, owner))
            except Exception as error:
                if isinstance(error, DatabaseError) or schedule.attempts < _MAX_ATTEMPTS:
                    raise
                log.exception("The graph cannot be made, so %s is left to a person", schedule.subject)
                caller = Context(schedule.user_id)
                aftercare = Aftercare(self.host.database, self.host.limits, self.tool_loop, caller, lambda _: Policy())
            yield aftercare

    @contextlib.asynccontextmanager
    async def _in_graph(self, user_id: str, thread_id: str, owner: bytes | None) -> AsyncIterator[Aftercare]:
        """Give what finds a call's tool in the graph, as that is made for the call's user."""
        hosted = self.hosted
        config = hosted.check_config({"configurable": {"thread_id": thread_id}})
        invocation = Invocation(None, config, Context(user_id), self.tool_loop)
        as_owner = await owners.as_stored(self.host, hosted, owner, invocation)
        caller = as_owner.caller
        context = as_owner.context
        config = hosted.adapter.build_config(as_owner.config, caller, as_owner.assistant_id, as_owner.auth_user)
        # A graph that is wanted only for its state may be a stand-in, or have been made for another user.
        async with self.host.open_graph(hosted, caller, Access("threads.create_run", config, context)) as graph:

            def find_policy(record: EffectRecord) -> Policy:
                tool = review.find_called_tool(graph, record.tool, record.origin, is_made_per_run=bool(hosted.factory))
                return policy_of(tool)

            yield Aftercare(self.host.database, self.host.limits, self.tool_loop, caller, find_policy)


async def _leave_to_person(connection: Connection, seen: EffectRecord) -> None:
    """Put an unknown outcome on the desk. The thread is told, unless it was when the call was made."""
    async with connection.transaction():
        record = await outcomes.lock(connection, seen.key)
        if record.outcome == "running" or await schedules.finish(connection, "effect", record.key) is None:
            return
        if record.outcome == "unknown":
            await outcomes.mark_unknown(connection, record, keeps_reconciling=False)
            if record.stage == "waiting":
                await outcomes.add_update(connection, record, "unknown", str(unknown_outcome(record.tool, record.key)))


async def _end_saga(connection: Connection, ended: Saga, report: saga.Report) -> None:
    async with connection.transaction():
        schedule = await sagas.end(connection, ended)
        if schedule is None or not await outcomes.has_steps(connection, ended.thread_id, ended.key):
            return
        steps = [{"key": step.record.key, "name": step.record.tool, "state": step.state} for step in report.steps]
        data = {
            "key": ended.key,
            "call_id": ended.call_id,
            "name": ended.tool,
            "outcome": report.outcome,
            "steps": steps,
        }
        update = updates.NewUpdate(
            ended.thread_id,
            ended.user_id,
            "undo",
            f"{ended.failure}\n\n{report.text}",
            data=data,
            wants_reply=True,
            thread_existed_at=ended.started_at,
        )
        await updates.add(connection, update, schedule.owner)
