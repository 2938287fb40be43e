"""Firing users' timers. A side job asks whether the owner still has access, and one transaction does the rest.

That transaction locks the timer, makes its run or its update, and moves it on. So a firing happens once, however many
jobs try it, and a job that is lost is only tried again.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from typing import Any, cast
from uuid import UUID, uuid4

from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from treadle.deferred import owners
from treadle.deferred.owners import RevokedError, StaleOwnerError
from treadle.errors import InvalidInputError
from treadle.host.execution import Invocation
from treadle.host.owner import StoredOwner
from treadle.runs import crons, validation
from treadle.runs.agents import ServedAgents
from treadle.runs.queue import JobQueue
from treadle.runs.repository import RunRepository
from treadle.runs.run import WORKERS_STREAM_MODES, GraphOptions, RunOptions, RunRequest
from treadle.runs.side_jobs import SideTask
from treadle.runs.validation import CheckedRun
from treadle.runs.webhooks.targets import Targets
from treadle.settings import ServiceSettings
from treadle.state.context import Context
from treadle.state.messages import new_id
from treadle.state.values import to_json
from treadle.store import assistants, handoffs, schedules, threads, timers, updates
from treadle.store.connection import Connection
from treadle.store.schedules import Schedule
from treadle.store.timers import Timer, TimerKind

log = logging.getLogger("treadle.runs")

_TASK = "treadle.timer"
_CONCURRENCY = 20
_BUSY_POLL_SECONDS = 0.5
_LATE_AT_END = timedelta(minutes=1)
_REMIND_AGAIN_AFTER = timedelta(hours=3)  # A paused thread neither fills with reminders, nor silences a daily one.
_NOUNS = {"reminder": "reminder", "message": "scheduled message", "cron": "cron", "run": "delayed run"}
_BUSY = {"error": "ConflictError", "message": "The thread was busy at the run's time, and its strategy is 'reject'."}

Step = Callable[[Connection, Timer, datetime], Awaitable[None]]
"""What is done with a timer once it is locked and due. It also gets the database's time."""


class Firing:
    """Fires the timers of this process's agents."""

    def __init__(
        self,
        agents: ServedAgents,
        repository: RunRepository,
        queue: JobQueue,
        settings: ServiceSettings,
        webhook_targets: Targets,
        tool_loop: asyncio.AbstractEventLoop,
    ) -> None:
        self._agents = agents
        self._database = agents.database
        self._repository = repository
        self._queue = queue
        self._settings = settings
        self._targets = webhook_targets
        self._tool_loop = tool_loop
        queue.add_side_task(SideTask(_TASK, self._fire, _CONCURRENCY))

    async def take(self, connection: Connection, due: Schedule) -> None:
        """Give a locked timer to a side job, unless it has to wait."""
        if await self._put_off(connection, due):
            return
        await schedules.retry_later(connection, due)
        await self._queue.add_side_job(connection, _TASK, f"{due.kind} {due.subject}", due.user_id, str(due.agent))

    async def _put_off(self, connection: Connection, due: Schedule) -> bool:
        """Make a run wait until its thread is at rest, and return whether it must. A reminder waits as an update."""
        if due.kind == "reminder":
            return False
        if due.thread_id:
            status = await threads.get_status(connection, due.thread_id)
            if status == "interrupted" or await handoffs.is_held(connection, due.thread_id):
                await schedules.wait_for_thread(connection, due.kind, due.subject)
                return True
            must_wait = status == "busy" and due.data.get("strategy", "enqueue") == "enqueue"
            must_wait = must_wait or await timers.is_behind_another(connection, due.kind, due.subject)
        else:
            must_wait = await self._repository.has_open_work(connection, due.user_id, due.subject)
        if must_wait:
            await schedules.start_over(connection, due.kind, due.subject, _BUSY_POLL_SECONDS)
        return must_wait

    async def _fire(self, subject: str, _job_id: int) -> None:
        kind, timer_id = subject.split()
        seen = await timers.find(self._database, cast(TimerKind, kind), timer_id)
        if seen is None or seen.planned_at is None:
            return
        try:
            step = await self._prepare(seen)
        except Exception:
            log.exception("The %s %s could not be fired, and will be tried again", _NOUNS[kind], timer_id)
            return

        async def work(connection: Connection) -> None:
            async with connection.transaction():
                locked = await timers.lock(connection, seen)
                if locked is None:
                    return
                timer, now = locked
                if timer.planned_at and timer.planned_at == seen.planned_at and timer.planned_at <= now:
                    await step(connection, timer, now)

        await self._database.run(work)

    async def _prepare(self, timer: Timer) -> Step:
        """Do all that may call the user's code, which must not hold a lock."""
        agent = self._agents.get(timer.agent)
        blank = Invocation(None, {"configurable": {}}, Context(timer.user_id), self._tool_loop)
        try:
            owner = await owners.act_as(agent.host, agent.hosted, timer.owner, blank)
        except RevokedError as error:
            if timer.kind == "reminder" and isinstance(error, StaleOwnerError):
                return partial(_remind_for_last_time, reason=str(error))
            return partial(self._stop, reason=str(error))
        if timer.kind == "reminder":
            return _remind
        if timer.kind == "run":
            return partial(self._when_free, partial(self._queue_delayed, owner=owner))
        try:
            if timer.kind == "cron":
                run = await self._check_cron(timer, owner)
            else:
                run = _to_run(timer, owner)
        except InvalidInputError as error:
            return partial(self._stop, reason=f"Its run is no longer valid. {error}")
        return partial(self._when_free, partial(self._add_run, run=run, owner=owner))

    async def _check_cron(self, cron: Timer, owner: Invocation) -> CheckedRun:
        if owner.assistant_id and await assistants.find(self._database, cron.user_id, owner.assistant_id) is None:
            raise InvalidInputError("Its assistant has been deleted.")
        submission = crons.to_submission(cron, self._targets)
        return await validation.check_run(self._agents, owner.caller, submission, self._tool_loop)

    async def _when_free(
        self,
        start: Callable[[Connection, Timer], Awaitable[None]],
        connection: Connection,
        timer: Timer,
        now: datetime,
    ) -> None:
        """Start a timer's run, and move the timer on. Its thread may have changed since the timer was taken."""
        has_ended = timer.end_time is not None and now - _LATE_AT_END > timer.end_time
        if not has_ended:
            due = Schedule(timer.kind, timer.id, timer.user_id, timer.thread_id or "", timer.agent, None, 0, timer.data)
            if await self._put_off(connection, due):
                return
            if await self._apply_strategy(connection, timer):
                await start(connection, timer)
        await timers.move_on(connection, timer, now)

    async def _apply_strategy(self, connection: Connection, timer: Timer) -> bool:
        """Make room on a busy thread. Return False if the firing is dropped instead."""
        strategy = timer.data.get("strategy", "enqueue")
        if strategy == "enqueue" or not timer.thread_id:
            return True
        if await threads.get_status(connection, timer.thread_id) != "busy":
            return True
        if strategy == "reject":
            if timer.kind == "run":
                await self._repository.end_delayed(connection, UUID(timer.id), error=_BUSY)
            return False
        await self._repository.cancel_runs(
            timer.user_id,
            strategy,
            agents=[timer.agent],
            thread_id=timer.thread_id,
            spares_deferred_work=True,
            connection=connection,
        )
        return True

    async def _add_run(self, connection: Connection, timer: Timer, *, run: CheckedRun, owner: Invocation) -> None:
        options = replace(run.options, key_id=owner.key_id, auth_user=owner.auth_user)
        if timer.thread_id is None:
            await threads.create_if_missing(
                connection,
                run.thread_id,
                timer.user_id,
                options.thread_metadata,
                self._settings.new_thread_ttl,
                agent=timer.agent,
                temporary=options.create_thread == "temporary",
            )
        run_id = uuid4()
        await self._repository.insert_run(
            connection,
            run_id=run_id,
            thread_id=run.thread_id,
            user_id=timer.user_id,
            agent=timer.agent,
            job_id=await self._add_job(connection, timer, run_id, run.thread_id, owner),
            request=run.request,
            options=options,
            graph_options=_with_vouched_at(run.graph_options or GraphOptions(), owner),
            timer_id=timer.id,
        )

    async def _queue_delayed(self, connection: Connection, timer: Timer, *, owner: Invocation) -> None:
        """Give a delayed run its job, and its user's context as that is now."""
        run = await self._repository.lock_delayed(connection, UUID(timer.id))
        if run is None or run.request is None:
            return
        request, _ = RunRequest.loads(run.request)
        graph_options, _ = GraphOptions.of(run)
        job_id = await self._add_job(connection, timer, run.id, run.thread_id, owner)
        request = replace(request, context=StoredOwner.of(owner).caller)
        graph_options = _with_vouched_at(graph_options, owner)
        await self._repository.queue_delayed(connection, run.id, job_id, request, graph_options)

    async def _add_job(
        self, connection: Connection, timer: Timer, run_id: UUID, thread_id: str, owner: Invocation
    ) -> int:
        await threads.lock_for_new_run(
            connection,
            thread_id,
            timer.user_id,
            agent=timer.agent,
            served=[timer.agent],
            assistant_id=owner.assistant_id,
        )
        return await self._queue.add_job(connection, run_id, thread_id)

    async def _stop(self, connection: Connection, timer: Timer, _now: datetime, *, reason: str) -> None:
        if timer.kind == "run":
            error = {"error": "PermissionDeniedError", "message": f"The run was not made. {reason}"}
            await self._repository.end_delayed(connection, UUID(timer.id), error=error)
        await _end(connection, timer, reason)


def _to_run(message: Timer, owner: Invocation) -> CheckedRun:
    """Return the run of a scheduled message. The library checked it, and unlike a client is trusted."""
    assert message.thread_id is not None
    given = JsonPlusSerializer().loads_typed(("msgpack", message.input or b""))
    config = {"configurable": owner.config["configurable"] | {"thread_id": message.thread_id}}
    request = RunRequest(given, config, StoredOwner.of(owner).caller)
    options = RunOptions(stream_modes=WORKERS_STREAM_MODES, metadata={"schedule_id": message.id})
    return CheckedRun(message.thread_id, options, request, GraphOptions(to_json(owner.context)), [], [])


def _with_vouched_at(options: GraphOptions, owner: Invocation) -> GraphOptions:
    assert owner.vouched_at is not None
    return replace(options, vouched_at=owner.vouched_at.isoformat())


async def _remind(connection: Connection, reminder: Timer, now: datetime) -> None:
    """Give a reminder, unless the agent has yet to reply to a recent firing of it."""
    since = now - _REMIND_AGAIN_AFTER
    if not await updates.is_reminder_unanswered(connection, str(reminder.thread_id), reminder.id, since):
        await updates.add(connection, _to_update(reminder, wants_reply=True), reminder.owner)
    await timers.move_on(connection, reminder, now)


async def _remind_for_last_time(connection: Connection, reminder: Timer, _now: datetime, *, reason: str) -> None:
    """Show a reminder with no reply from the agent, and end it.

    Its user signed in too long ago for the agent to run. Showing them their own words needs no credential.
    """
    await updates.add(connection, _to_update(reminder, wants_reply=False))
    if reminder.data["repeat"]:
        await _end(connection, reminder, reason)
    else:
        await schedules.finish(connection, reminder.kind, reminder.id)


def _to_update(reminder: Timer, *, wants_reply: bool) -> updates.NewUpdate:
    return updates.NewUpdate(
        str(reminder.thread_id),
        reminder.user_id,
        "reminder",
        reminder.data["text"],
        data={"reminder_id": reminder.id, "due_at": reminder.to_scheduled().due_at},
        wants_reply=wants_reply,
        id=new_id() if reminder.data["repeat"] else reminder.id,
    )


async def _end(connection: Connection, timer: Timer, reason: str) -> None:
    """Stop a timer, and say so in its thread. A cron stays, disabled, so that its user can enable it again."""
    noun = _NOUNS[timer.kind]
    log.warning("The %s %s has stopped. %s", noun, timer.id, reason)
    if timer.kind == "cron":
        stopped = timer.data | {"enabled": False, "stopped_reason": reason}
        await timers.change(connection, replace(timer, planned_at=None, data=stopped))
    else:
        await schedules.finish(connection, timer.kind, timer.id)
    if timer.thread_id:
        data: dict[str, Any] = {"schedule_id": timer.id, "of": timer.kind, "text": timer.data.get("text")}
        text = f"A {noun} has stopped, and will not fire unless it is set again. {reason}"
        await updates.add(connection, updates.NewUpdate(timer.thread_id, timer.user_id, "stopped", text, data=data))
