"""Turning due schedules into runs and jobs. Every worker does this, and a row's lock lets only one of them take it."""

import asyncio
import contextlib
import logging
from functools import partial
from typing import cast
from uuid import uuid4

from treadle.deferred import effects
from treadle.deferred import work as deferred
from treadle.deferred.work import Work
from treadle.errors import DatabaseError
from treadle.runs.agents import ServedAgent, ServedAgents
from treadle.runs.firing import Firing
from treadle.runs.queue import JobQueue
from treadle.runs.repository import RunRepository
from treadle.runs.run import WORKERS_STREAM_MODES, GraphOptions, RunOptions, RunRequest
from treadle.runs.side_jobs import SideTask
from treadle.store import background, schedules, threads, timers
from treadle.store.connection import Connection
from treadle.store.schedules import Schedule, ScheduleKind

log = logging.getLogger("treadle.runs")

_KINDS: list[ScheduleKind] = ["review", "updates", "hold", "background", *effects.KINDS, *timers.KINDS]
_EFFECT_TASK = "treadle.effect"
_EFFECT_CONCURRENCY = 20
_BACKGROUND_CHECK_SECONDS = 30
_BATCH = 100
_IDLE_POLL_SECONDS = 1.0
_BUSY_POLL_SECONDS = 0.2


class Scheduler:
    """Takes the due schedules of this process's agents."""

    def __init__(
        self,
        agents: ServedAgents,
        repository: RunRepository,
        queue: JobQueue,
        firing: Firing,
        tool_loop: asyncio.AbstractEventLoop,
    ) -> None:
        self._agents = agents
        self._database = agents.database
        self._repository = repository
        self._queue = queue
        self._firing = firing
        self._tool_loop = tool_loop
        self._wakeup = asyncio.Event()
        queue.add_side_task(SideTask(_EFFECT_TASK, self._do_effect_work, _EFFECT_CONCURRENCY))

    def wake(self) -> None:
        """Look for due work now, without waiting for the next poll."""
        self._wakeup.set()

    async def run_forever(self) -> None:
        """Take due work, until cancelled."""
        while True:
            self._wakeup.clear()
            due = await schedules.list_due(self._database, self._agents.names, _KINDS, _BATCH)
            for schedule in due:
                await self._take(schedule)
            if len(due) < _BATCH:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_BUSY_POLL_SECONDS if due else _IDLE_POLL_SECONDS):
                        await self._wakeup.wait()

    async def _take(self, schedule: Schedule) -> None:
        try:
            await self._database.run(partial(self._start, schedule=schedule))
        except DatabaseError:
            # The database has refused this one, which must not hold up those behind it.
            log.exception("Work of the kind %r could not be started, and will be tried again", schedule.kind)
            await self._database.run(partial(schedules.retry_later, schedule=schedule))

    async def _start(self, connection: Connection, schedule: Schedule) -> None:
        async with connection.transaction():
            locked = await schedules.lock_if_due(connection, schedule)
            if locked is None or await self._wait_for_rest(connection, locked):
                return
            if locked.kind in timers.KINDS:
                await self._firing.take(connection, locked)
            elif locked.kind in effects.KINDS:
                await self._start_side_job(connection, locked)
            else:
                await self._start_run(connection, locked)

    async def _start_side_job(self, connection: Connection, schedule: Schedule) -> None:
        """Queue a locked schedule's work on an effect, which needs no thread."""
        await schedules.retry_later(connection, schedule)
        subject = f"{schedule.kind} {schedule.subject}"
        agent = self._agent_of(schedule)
        await self._queue.add_side_job(connection, _EFFECT_TASK, subject, schedule.user_id, agent.name)

    async def _start_run(self, connection: Connection, schedule: Schedule) -> None:
        """Make a run of a locked schedule's work, unless no work is left or a run is doing it already."""
        work = await deferred.advance(connection, schedule)
        if work is None:
            return
        await schedules.retry_later(connection, schedule)
        if await self._repository.has_open_work(connection, schedule.user_id, work.subject):
            if work.purpose == "background":  # However long it has run, its loss is noticed soon.
                await schedules.postpone(connection, schedule.kind, schedule.subject, _BACKGROUND_CHECK_SECONDS)
            return
        if work.purpose != "background":
            await self._add_run(connection, schedule, work, schedule.thread_id)
        elif schedule.attempts == 0:
            thread_id = await threads.create_background(connection, schedule.thread_id, work.subject)
            await self._add_run(connection, schedule, work, thread_id)
        else:
            await background.end(connection, work.subject, "Its job failed, or its worker kept stopping under it.")

    async def _do_effect_work(self, subject: str, _job_id: int) -> None:
        kind, key = subject.split()
        schedule = await schedules.find(self._database, cast(ScheduleKind, kind), key)
        if schedule:
            agent = self._agent_of(schedule)
            await effects.EffectWork(agent.host, agent.hosted, self._tool_loop).do(schedule.kind, key)

    def _agent_of(self, schedule: Schedule) -> ServedAgent:
        return self._agents.get(schedule.agent or self._agents.heir)

    async def _wait_for_rest(self, connection: Connection, schedule: Schedule) -> bool:
        """Put updates off while their thread is busy or paused, and return whether it is."""
        if schedule.kind != "updates":
            return False
        status = await threads.get_status(connection, schedule.thread_id)
        if status == "interrupted":
            await schedules.wait_for_thread(connection, schedule.kind, schedule.subject)
        elif status == "busy":
            await schedules.postpone(connection, schedule.kind, schedule.subject, _BUSY_POLL_SECONDS)
        return status in ("interrupted", "busy")

    async def _add_run(self, connection: Connection, schedule: Schedule, work: Work, thread_id: str) -> None:
        run_id = uuid4()
        metadata = {"treadle_purpose": work.purpose}
        config = {"configurable": {"thread_id": thread_id}}
        await self._repository.insert_run(
            connection,
            run_id=run_id,
            thread_id=thread_id,
            user_id=schedule.user_id,
            agent=self._agent_of(schedule).name,
            job_id=await self._queue.add_job(connection, run_id, thread_id),
            request=RunRequest(None, config, {"owner": work.owner}),
            options=RunOptions(stream_modes=WORKERS_STREAM_MODES, metadata=metadata),
            graph_options=GraphOptions(),  # This keeps the run from a worker of release 0.1.0.
            work=work,
        )
