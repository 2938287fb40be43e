"""Procrastinate, on Treadle's pool. A job names a run, and a thread's jobs share a lock that keeps their order."""

import asyncio
import contextlib
import logging
import math
from collections.abc import Awaitable, Callable, Iterable
from typing import Any
from uuid import UUID

from procrastinate import App, JobContext, sql
from procrastinate.connector import BaseAsyncConnector, Notify
from procrastinate.jobs import Job
from psycopg.types.json import Jsonb

from treadle.errors import DatabaseError
from treadle.store.connection import Connection
from treadle.store.database import Database

log = logging.getLogger("treadle.runs")

QUEUE = "treadle"
CHANNEL = f"procrastinate_queue_v1#{QUEUE}"

_TASK = "treadle.run"


class _Connector(BaseAsyncConnector):
    """Waits out an outage, where Procrastinate's own would end the worker, and never misses a wake-up."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._woken = False
        self._notice = asyncio.Event()
        self.paused = False
        self.worker_id: int | None = None

    def wake(self, _: object = None) -> None:
        self._woken = True
        self._notice.set()

    async def listen_notify(self, on_notification: Notify, channels: Iterable[str]) -> None:
        while await self._notice.wait():
            self._notice.clear()
            await on_notification(channel=CHANNEL, payload='{"type": "job_inserted"}')

    async def execute_query_all_async(self, query: str, **arguments: Any) -> list[dict[str, Any]]:
        return await self._database.fetch(query, arguments, patience=math.inf)

    async def execute_query_one_async(self, query: str, **arguments: Any) -> dict[str, Any]:
        if query != sql.queries["fetch_job"]:
            return (await self.execute_query_all_async(query, **arguments))[0]
        # The worker forgets a wake-up that comes while it is fetching, so look again for it.
        self.worker_id, self._woken = arguments["worker_id"], True
        while self._woken and not self.paused:
            self._woken = False
            with contextlib.suppress(DatabaseError):
                [job] = await self._database.fetch(query, arguments, patience=1)
                if job["id"] is not None:
                    return job
        return {"id": None}

    async def execute_query_async(self, query: str, **arguments: Any) -> None:
        if query != sql.queries["finish_job"]:
            await self.execute_query_all_async(query, **arguments)
            return
        with contextlib.suppress(DatabaseError):  # the job was handed over, or the sweep will remove it
            await self._database.fetch(query, arguments, patience=1)
        self.wake()  # nothing else says that the thread's next job is free

    async def execute_query_all_async_with_connection(
        self, connection: Connection, query: str, **arguments: Any
    ) -> list[dict[str, Any]]:
        jobs = [tuple(job._replace(args=Jsonb(job.args))) for job in arguments["jobs"]]
        return await (await connection.execute(query, {"jobs": jobs})).fetchall()


class Queue:
    def __init__(self, database: Database) -> None:
        self.connector = _Connector(database)
        self._app = App(connector=self.connector)

    async def add(self, connection: Connection, run_id: UUID, thread_id: str, *, crashes: int | None = None) -> int:
        """Add a job in the caller's transaction. With `crashes`, it is a later attempt, and goes first."""
        job = Job(
            queue=QUEUE,
            task_name=_TASK,
            lock=thread_id,
            queueing_lock=None,
            priority=int(crashes is not None),
            task_kwargs={"run_id": str(run_id), "crashes": crashes or 0},
        )
        added = await self._app.job_manager.defer_job_async(job, connection)
        assert added.id is not None
        return added.id

    async def work(self, do: Callable[[UUID, int, int], Awaitable[None]], concurrency: int, heartbeat: float) -> None:
        """Call `do(run_id, job_id, crashes)` for each job, until cancelled."""

        @self._app.task(name=_TASK, queue=QUEUE, pass_context=True)
        async def _(context: JobContext, run_id: str, crashes: int) -> None:
            await do(UUID(run_id), context.job.id or 0, crashes)

        while True:
            try:
                await self._app.run_worker_async(
                    queues=[QUEUE],
                    concurrency=concurrency,
                    delete_jobs="always",
                    install_signal_handlers=False,
                    fetch_job_polling_interval=1,
                    abort_job_polling_interval=3600,  # a cancel is a column of the run, and outlives its job
                    update_heartbeat_interval=heartbeat,
                    stalled_worker_timeout=24 * 3600,  # a paused worker that lost its row could fetch nothing
                    shutdown_graceful_timeout=0,
                )
            except Exception as error:
                log.warning("The worker stopped, and will start again: %s", error)
            await asyncio.sleep(1)
