"""The worker, which executes jobs, recovers the runs of dead workers, and deletes what has expired."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import asdict
from uuid import UUID

from treadle.errors import DatabaseError
from treadle.runs import pruning
from treadle.runs.agents import ServedAgents
from treadle.runs.attempt import RunAttempt
from treadle.runs.event_log import EventLog
from treadle.runs.heartbeat import Heartbeat
from treadle.runs.metrics import Metrics
from treadle.runs.queue import JobQueue
from treadle.runs.recovery import MAX_CRASHES, Recovery
from treadle.runs.repository import RunRepository
from treadle.runs.run import Run, RunStatus
from treadle.settings import ServiceSettings
from treadle.state.operations import total_cost, total_usage
from treadle.store import retention, threads
from treadle.tracing import runs as run_spans

log = logging.getLogger("treadle.runs")

current_run: ContextVar[Run | None] = ContextVar("treadle_current_run", default=None)
"""The run that this task is working on, so that every log line can name it and its thread."""

_STOP_SECONDS = 5


class Worker:
    """The part of a process that works on runs. `RunService` starts its background tasks."""

    def __init__(
        self,
        *,
        agents: ServedAgents,
        repository: RunRepository,
        queue: JobQueue,
        event_log: EventLog,
        metrics: Metrics,
        settings: ServiceSettings,
        tool_loop: asyncio.AbstractEventLoop,
    ) -> None:
        self._agents = agents
        self._database = agents.database
        self._repository = repository
        self._queue = queue
        self._event_log = event_log
        self._metrics = metrics
        self._settings = settings
        self._tool_loop = tool_loop
        self._dead_after_seconds = agents.shortest_lease_seconds
        self.heartbeat = Heartbeat(agents.database, queue.send_heartbeat, self._dead_after_seconds)
        self._recovery = Recovery(agents.database, repository, queue, follows_outage=self.heartbeat.follows_outage)
        self._job_ids: set[int] = set()
        """The jobs that this worker holds, including those whose attempt has not started."""
        self._attempts: dict[int, RunAttempt] = {}
        self._last_attempt_lock = asyncio.Lock()

    # Executing

    async def process_jobs(self) -> None:
        """Take jobs from the queue and execute their runs, until cancelled."""
        await self._queue.process_jobs(self._handle_job)

    async def _handle_job(self, run_id: UUID, job_id: int, crashes: int) -> None:
        self._job_ids.add(job_id)
        try:
            if crashes == MAX_CRASHES - 1:
                # A crash counts against every run in the process, so runs on their last attempt go one at a time.
                async with self._last_attempt_lock:
                    await self._attempt_run(run_id, job_id)
            else:
                await self._attempt_run(run_id, job_id)
        finally:
            self._job_ids.remove(job_id)
            self._attempts.pop(job_id, None)

    async def _attempt_run(self, run_id: UUID, job_id: int) -> None:
        run = await self._repository.start_run(run_id, job_id)
        if run is None:
            return
        current_run.set(run)
        agent = self._agents.get(run.agent)
        attempt = RunAttempt(
            run,
            host=agent.host,
            hosted=agent.hosted,
            repository=self._repository,
            event_log=self._event_log,
            recovery=self._recovery,
            tool_loop=self._tool_loop,
            group_approvals=self._settings.group_approvals,
        )
        self._attempts[job_id] = attempt
        with run_spans.attempting(run_spans.Attempt(run.id, run.thread_id, run.agent, run.attempts, run.trace_context)):
            with self._metrics.running.track_inprogress(), self._metrics.run_seconds.time():
                status = await attempt.execute()
            self._record_outcome(attempt, status)

    def _record_outcome(self, attempt: RunAttempt, status: RunStatus | None) -> None:
        currency = self._database.prices.currency
        self._metrics.count_tokens(attempt.operations)
        if self._settings.cost_metrics:
            self._metrics.count_cost(attempt.operations, self._agents.get(attempt.run.agent).name, currency)
        usage = asdict(total_usage(attempt.operations))
        usage |= {"cost": total_cost(attempt.operations, currency).to_dict()["amount"], "currency": currency}
        if status:
            self._metrics.runs.labels(status).inc()
        run_spans.note_status(status or "handed_over")
        log.info("run %s", status or "handed over", extra={"fields": {"attempt": attempt.run.attempts, **usage}})

    # Stopping

    def stop_run(self, run_id: str) -> None:
        """Stop this worker's attempt at a run, if it has one."""
        for attempt in self._attempts.values():
            if str(attempt.run.id) == run_id:
                attempt.stop()

    async def drain(self) -> None:
        """Take no more jobs. Let runs finish, then stop them between steps, and then stop them wherever they are."""
        self._queue.pause()
        half = self._settings.drain_seconds / 2
        await self._wait_for_jobs(half)
        await self._wait_for_jobs(half, RunAttempt.stop_after_step)
        await self._wait_for_jobs(_STOP_SECONDS, RunAttempt.stop)

    async def _wait_for_jobs(self, seconds: float, stop: Callable[[RunAttempt], None] | None = None) -> None:
        """Wait until no job is left. `stop` is applied on every poll, since an attempt may start meanwhile."""
        deadline = time.monotonic() + seconds
        while self._job_ids and time.monotonic() < deadline:
            if stop:
                for attempt in self._attempts.values():
                    stop(attempt)
            await asyncio.sleep(0.05)

    # Monitoring

    async def monitor_runs(self) -> None:
        """Stop the attempts that are no longer wanted, and recover the runs of dead workers, until cancelled."""
        interval = self._dead_after_seconds / 10
        orphaned: set[int] = set()
        while True:
            await asyncio.sleep(interval)
            began = time.monotonic()
            with contextlib.suppress(DatabaseError):
                await self._stop_unwanted_attempts()
                orphaned_before = orphaned
                orphaned = await self._list_orphaned_jobs()
                stalled = await self._queue.list_stalled_jobs(self._dead_after_seconds)

                # Any of the reads above may have waited out an outage, so this is asked after them all.
                is_fresh = time.monotonic() - began < 4 * interval
                if is_fresh and self.heartbeat.may_judge_others():
                    recovered = await self._recovery.sweep([*stalled, *(orphaned & orphaned_before)])
                    self._metrics.recovered.inc(recovered)

    async def _stop_unwanted_attempts(self) -> None:
        """Stop the attempts whose run was deleted, taken over, or cancelled by a notification that was missed."""
        attempts = dict(self._attempts)
        open_runs = await self._repository.check_open_runs(list(attempts))
        self._metrics.queued.set(open_runs.queued)
        for job_id, attempt in attempts.items():
            if job_id not in open_runs.wanted_job_ids:
                attempt.stop()

    async def _list_orphaned_jobs(self) -> set[int]:
        """List the jobs that were given to this worker but never reached it, because the reply to a fetch was lost."""
        given = await self._queue.list_own_jobs()
        return given - self._job_ids

    # Expiring

    async def delete_expired(self) -> None:
        """Regularly delete old events, idle threads and all else that has expired, until cancelled."""
        while True:
            try:
                await self._repository.expire_events(self._settings.event_seconds)
                await threads.delete_expired(self._database, self._settings.thread_ttl_days, agent=self._agents.names)
                await retention.sweep(self._database, self._settings)
                await pruning.prune_expired(self._agents)
            except DatabaseError as error:
                log.warning("What has expired could not all be removed, and will be tried again: %s", error)
            await asyncio.sleep(min(60, self._settings.event_seconds))
