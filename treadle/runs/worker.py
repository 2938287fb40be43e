"""A worker: it takes jobs, watches over its own runs and the other workers', and leaves in good order."""

import asyncio
import contextlib
import logging
import time
from dataclasses import asdict
from uuid import UUID

from treadle.errors import DatabaseError
from treadle.graph.compiled import AgentGraph
from treadle.runs import expiry, recovery
from treadle.runs.attempt import Attempt, current_record
from treadle.runs.journal import Journal
from treadle.runs.metrics import Metrics
from treadle.runs.queue import Queue
from treadle.runs.records import COLUMNS, Record
from treadle.settings import ServiceSettings

log = logging.getLogger("treadle.runs")

_START = f"""
UPDATE runs SET
    status = CASE WHEN cancel IS NULL THEN 'running' ELSE status END, attempts = attempts + 1,
    started_at = coalesce(started_at, CASE WHEN cancel IS NULL THEN clock_timestamp() END),
    updated_at = clock_timestamp()
WHERE id = %s AND job_id = %s RETURNING {COLUMNS}, request
"""


class Worker:
    def __init__(
        self,
        graph: AgentGraph,
        queue: Queue,
        journal: Journal,
        metrics: Metrics,
        settings: ServiceSettings,
        tool_loop: asyncio.AbstractEventLoop,
    ) -> None:
        self._graph, self._queue, self._journal, self._metrics = graph, queue, journal, metrics
        self._settings, self._tool_loop = settings, tool_loop
        self._database = graph._host.database
        self._silence = graph._host.limits.lease_seconds
        self._jobs: dict[int, Attempt | None] = {}
        self._last_chance = asyncio.Lock()

    async def take_jobs(self) -> None:
        await self._queue.work(self._do, self._settings.concurrency, heartbeat=self._silence / 5)

    def cancelled(self, run_id: str) -> None:
        for attempt in self._attempts():
            if str(attempt.record.id) == run_id:
                attempt.stop()

    async def drain(self) -> None:
        """Take no more jobs. Let runs finish; then stop them between steps; then wherever they are."""
        self._queue.connector.paused = True
        seconds = self._settings.drain_seconds
        for step, wait in [(None, seconds / 2), (Attempt.pause, seconds / 2), (Attempt.stop, 5)]:
            deadline = time.monotonic() + wait
            while self._jobs and time.monotonic() < deadline:
                for attempt in self._attempts():
                    if step:
                        step(attempt)
                await asyncio.sleep(0.05)

    def _attempts(self) -> list[Attempt]:
        return [attempt for attempt in self._jobs.values() if attempt]

    async def _do(self, run_id: UUID, job_id: int, crashes: int) -> None:
        async def hand_over(crashed: bool) -> None:
            await recovery.hand_over(self._database, self._queue, run_id, job_id, crashed=crashed)

        self._jobs[job_id] = None
        try:
            # A crash counts against every run in the process, so on their last try they go one at a time.
            async with self._last_chance if crashes == recovery.MOST_CRASHES - 1 else contextlib.nullcontext():
                if not (rows := await self._database.fetch(_START, [run_id, job_id])):
                    return
                current_record.set(record := Record(**rows[0]))
                self._jobs[job_id] = attempt = Attempt(self._graph, self._journal, record, self._tool_loop)
                with self._metrics.running.track_inprogress(), self._metrics.run_seconds.time():
                    status = await attempt.make(hand_over)
        finally:
            del self._jobs[job_id]
        for kind, tokens in (spent := asdict(attempt.usage)).items():
            self._metrics.tokens.labels(kind.removesuffix("_tokens")).inc(tokens)
        if status:
            self._metrics.runs.labels(status).inc()
        log.info("run %s", status or "handed over", extra={"fields": {"attempt": record.attempts, **spent}})

    async def watch(self) -> None:
        beat = self._silence / 10
        steady_since = last = time.monotonic()
        unheld: set[int] = set()
        while True:
            await asyncio.sleep(beat)
            with contextlib.suppress(DatabaseError):
                await self._stop_unwanted()
                # A job is ours and unheld when the reply to its fetch was lost.
                unheld, before = await self._unheld(), unheld
                stalled = await recovery.stalled(self._database, self._silence)
                # After an outage every worker looks dead, until it has had time to beat again.
                # Any of the reads may have waited one out, so the clock is read after them all.
                if time.monotonic() - last > 4 * beat:
                    steady_since = time.monotonic()
                last = time.monotonic()
                if last - steady_since > 3 * beat:
                    found = await recovery.sweep(self._database, self._queue, [*stalled, *(unheld & before)])
                    self._metrics.recovered.inc(found)

    async def _stop_unwanted(self) -> None:
        """Find the cancels whose notice was missed, and the runs that were deleted or taken over."""
        held = {job_id: attempt for job_id, attempt in self._jobs.items() if attempt}
        [row] = await self._database.fetch(
            "SELECT array_agg(job_id) FILTER (WHERE job_id = ANY(%s) AND cancel IS NULL) AS wanted,"
            " count(*) FILTER (WHERE status = 'pending') AS queued FROM runs WHERE job_id IS NOT NULL",
            [list(held)],
        )
        self._metrics.queued.set(row["queued"])
        for job_id in held.keys() - set(row["wanted"] or ()):
            held[job_id].stop()

    async def _unheld(self) -> set[int]:
        rows = await self._database.fetch(
            "SELECT id FROM procrastinate_jobs WHERE status = 'doing' AND worker_id = %s",
            [self._queue.connector.worker_id],
        )
        return {row["id"] for row in rows} - self._jobs.keys()

    async def tidy(self) -> None:
        while True:
            with contextlib.suppress(DatabaseError):
                await expiry.expire(self._database, self._settings)
            await asyncio.sleep(min(60, self._settings.event_seconds))
