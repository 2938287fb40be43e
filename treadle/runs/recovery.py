"""Handing a run over to another job, when its worker has died or is stopping."""

from collections.abc import Callable
from uuid import UUID

from treadle.runs.queue import JobQueue
from treadle.runs.repository import LockedRun, RunRepository
from treadle.store.connection import Connection
from treadle.store.database import Database
from treadle.tracing import runs as run_spans

MAX_CRASHES = 3

_WORKER_LOST = {
    "error": "WorkerLostError",
    "message": f"The run's worker stopped under it {MAX_CRASHES} times, so it was given up. Its message is kept.",
}


class Recovery:
    """Replaces the jobs of runs that have to be attempted again."""

    def __init__(
        self, database: Database, repository: RunRepository, queue: JobQueue, *, follows_outage: Callable[[], bool]
    ) -> None:
        self._follows_outage = follows_outage
        self._database = database
        self._repository = repository
        self._queue = queue

    async def hand_over(self, run_id: UUID, job_id: int, *, crashed: bool) -> LockedRun | None:
        """Replace the run's job, if that is still `job_id`. From then on, the old job can change nothing.

        A crash does not count against the run if an outage may have been its cause.

        Returns:
            The run as it was, or None if it had another job.
        """

        async def work(connection: Connection) -> LockedRun | None:
            async with connection.transaction():
                run = await self._repository.lock_run(connection, run_id, job_id)
                if run is None:
                    return None
                crashes = run.crashes
                if crashed and run.status == "running" and not self._follows_outage():
                    crashes += 1
                new_job_id = await self._queue.replace_job(connection, job_id, run_id, run.thread_id, crashes)
                await self._repository.requeue_run(connection, run_id, new_job_id, crashes)
                if crashes >= MAX_CRASHES:
                    await self._repository.give_up_run(connection, run_id, _WORKER_LOST)
                return run

        return await self._database.run(work)

    async def sweep(self, abandoned_job_ids: list[int]) -> int:
        """Hand over each run whose job is gone or abandoned, and return how many there were."""
        lost = await self._repository.list_lost_runs(abandoned_job_ids)
        for run_id, job_id in lost:
            run = await self.hand_over(run_id, job_id, crashed=True)
            if run and run.status == "running":
                attempt = run_spans.Attempt(run_id, run.thread_id, run.agent, run.attempts, run.trace_context)
                run_spans.record_lost(attempt, started_at=run.updated_at)
        if abandoned_job_ids:
            # The remaining jobs had finished their runs, and would keep their threads' locks for ever.
            await self._queue.delete_jobs(abandoned_job_ids)
        return len(lost)
