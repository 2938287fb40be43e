"""The job queue, which is Procrastinate on Treadle's pool. This module owns the `procrastinate_` tables.

A job names a run, and a thread's jobs share a lock that keeps them in order. A worker takes only the jobs of its own
agents, which it lists in `worker_agents`. `side_jobs.py` describes the jobs that are not runs.
"""

import asyncio
import contextlib
import logging
import math
import time
from collections.abc import Awaitable, Callable, Iterable
from typing import Any
from uuid import UUID

from procrastinate import App, JobContext, sql
from procrastinate.connector import BaseAsyncConnector, Notify
from procrastinate.jobs import Job
from psycopg.types.json import Jsonb

from treadle.errors import DatabaseError
from treadle.host.adapter import Outline
from treadle.runs.agents import ServedAgents
from treadle.runs.side_jobs import SideTask
from treadle.runs.slots import Slots
from treadle.store.connection import Connection
from treadle.store.database import Database
from treadle.store.first_agent import OWNING_AGENT

log = logging.getLogger("treadle.runs")

_QUEUE = "treadle"
_SIDE_QUEUE = "treadle.side"
_TASK = "treadle.run"
_FIRST_ATTEMPT_PRIORITY = 0
_LATER_ATTEMPT_PRIORITY = 1
_NEVER_SECONDS = 10**9
_STUCK_SECONDS = 10

# The row is made again if it is gone, as after a failover to a replica that never had it.
_SEND_HEARTBEAT = """
WITH beat AS (
    INSERT INTO procrastinate_workers (id) OVERRIDING SYSTEM VALUE VALUES (%(worker_id)s)
    ON CONFLICT (id) DO UPDATE SET last_heartbeat = now()
)
INSERT INTO worker_agents (worker_id, agent, tools, digest, dead_after_seconds)
SELECT %(worker_id)s, * FROM jsonb_to_recordset(%(agents)s) AS (agent text, tools text[], digest text, seconds float)
ON CONFLICT DO NOTHING
"""
_JOB_COLUMNS = (
    "id, status, task_name, priority, lock, queueing_lock, args, scheduled_at, queue_name, attempts, worker_id"
)
_TAKE_JOB = f"""
SELECT {_JOB_COLUMNS},
    coalesce((SELECT user_id FROM runs WHERE runs.id = (args->>'run_id')::uuid), '') AS user_id
FROM take_job(%s, %s::text[], %s::text[])
"""
_TAKE_SIDE_JOB = f"SELECT {_JOB_COLUMNS} FROM take_side_job(%s, %s, %s::text[], %s::text[])"
# A worker is judged by its own limit. One of release 0.1.0 states none, so the parameter stands in.
_IS_ALIVE = "last_heartbeat > now() - make_interval(secs => coalesce(dead_after_seconds, %s))"
# A worker that lists no agent is of release 0.1.0, and takes the runs of the default agent and those with no name.
# It does not count while one of them has been moved out of its reach, or that run would wait for ever.
# While the database is read-only, no worker can send a heartbeat.
# The innermost query must not name an outer row. On tables with no statistics, its cost would set off the JIT compiler.
_LIST_UNSERVED_AGENTS = f"""
SELECT agent FROM (SELECT DISTINCT agent FROM runs WHERE job_id IS NOT NULL) AS wanted
WHERE current_setting('transaction_read_only') = 'off' AND NOT EXISTS (
    SELECT FROM procrastinate_workers LEFT JOIN worker_agents AS served ON worker_id = id
    WHERE {_IS_ALIVE} AND CASE
        WHEN served.agent IS NULL THEN coalesce(wanted.agent, 'agent') = 'agent' AND NOT coalesce(
            wanted.agent = ANY(ARRAY(
                SELECT DISTINCT runs.agent FROM runs JOIN procrastinate_jobs AS jobs ON jobs.id = runs.job_id
                WHERE queue_name <> '{_QUEUE}'
            )), false
        )
        ELSE served.agent = coalesce(wanted.agent, (SELECT name FROM first_agent))
    END
)
"""
# A job whose handler failed stays, so that its thread's next run cannot overtake it. The sweep then replaces it.
_FINISH_JOB = """
DELETE FROM procrastinate_jobs AS jobs WHERE id = %(job_id)s
    AND NOT EXISTS (SELECT FROM runs WHERE runs.id = (jobs.args->>'run_id')::uuid AND job_id = jobs.id)
"""

JOB_ADDED = f"procrastinate_queue_v1#{_QUEUE}"
"""The channel on which Procrastinate announces a new job."""
SIDE_JOB_ADDED = f"procrastinate_queue_v1#{_SIDE_QUEUE}"

JobHandler = Callable[[UUID, int, int], Awaitable[None]]
"""Called with the run's id, the job's id, and how many times a worker has crashed under the run."""


class _Connector(BaseAsyncConnector):
    """A connector that waits out an outage, where Procrastinate's own would end the worker, and misses no wake-up."""

    def __init__(self, database: Database, agents: list[str], slots: Slots) -> None:
        self._database = database
        self._agents = agents
        self._slots = slots
        self._may_have_jobs = False
        self._wakeup = asyncio.Event()
        self.side_tasks: list[SideTask] = []
        self.paused = False
        self.worker_id: int | None = None
        self.registered = asyncio.Event()
        self.fetched_at = time.monotonic()
        """When the database last answered a request for a job."""

    def wake(self) -> None:
        self._may_have_jobs = True
        self._wakeup.set()

    async def listen_notify(self, on_notification: Notify, channels: Iterable[str]) -> None:
        while True:
            await self._wakeup.wait()
            self._wakeup.clear()
            await on_notification(channel=JOB_ADDED, payload='{"type": "job_inserted"}')

    async def execute_query_all_async(self, query: str, **arguments: Any) -> list[dict[str, Any]]:
        return await self._database.fetch(query, arguments, outage_timeout=math.inf)

    async def execute_query_one_async(self, query: str, **arguments: Any) -> dict[str, Any]:
        if query == sql.queries["fetch_job"]:
            return await self._fetch_job(arguments["worker_id"])
        rows = await self.execute_query_all_async(query, **arguments)
        return rows[0]

    async def execute_query_async(self, query: str, **arguments: Any) -> None:
        if query == sql.queries["finish_job"]:
            await self._finish_job(arguments["job_id"])
        else:
            await self.execute_query_all_async(query, **arguments)

    async def execute_query_all_async_with_connection(
        self, connection: Connection, query: str, **arguments: Any
    ) -> list[dict[str, Any]]:
        jobs = [tuple(job._replace(args=Jsonb(job.args))) for job in arguments["jobs"]]
        cursor = await connection.execute(query, {"jobs": jobs})
        return await cursor.fetchall()

    async def _fetch_job(self, worker_id: int) -> dict[str, Any]:
        self.worker_id = worker_id
        self.registered.set()
        # Procrastinate's worker forgets a wake-up that comes while it is fetching, so fetch again after one.
        self._may_have_jobs = True
        while self._may_have_jobs and not self.paused:
            self._may_have_jobs = False
            with contextlib.suppress(DatabaseError):
                job = await self._take_run_job() or await self._take_side_job()
                if job:
                    return job
        return {"id": None}

    async def _take_run_job(self) -> dict[str, Any] | None:
        if self._slots.free <= 0:  # Procrastinate's own limit includes the slots of side jobs.
            self.fetched_at = time.monotonic()
            return None
        job = await self._take_fairest_job()
        self.fetched_at = time.monotonic()
        if job:
            self._slots.take(job["id"], job["user_id"])
        return job

    async def _take_side_job(self) -> dict[str, Any] | None:
        for task in self.side_tasks:
            if not task.begin_look():
                continue
            # A job that is no user's may fill every slot.
            skipped_users = task.slots.users_at_limit() - {""}
            params = [self.worker_id, task.name, self._agents, list(skipped_users)]
            rows = await self._database.fetch(_TAKE_SIDE_JOB, params, outage_timeout=1)
            if rows:
                [job] = rows
                task.slots.take(job["id"], job["args"]["user_id"])
                task.wake()
                # Procrastinate logs a job's arguments, and its handler needs only this one.
                return job | {"args": {"subject": job["args"]["subject"]}}
        return None

    async def _take_fairest_job(self) -> dict[str, Any] | None:
        """Take the oldest job of a user who holds few slots, or else of any user who may have another."""
        at_limit = self._slots.users_at_limit()
        busy = self._slots.busy_users()
        job = await self._take_job(at_limit | busy)
        if job is None and not busy <= at_limit:
            return await self._take_job(at_limit)
        return job

    async def _take_job(self, skipped_users: set[str]) -> dict[str, Any] | None:
        params = [self.worker_id, self._agents, list(skipped_users)]
        rows = await self._database.fetch(_TAKE_JOB, params, outage_timeout=1)
        if not rows:
            return None
        return rows[0]

    async def _finish_job(self, job_id: int) -> None:
        try:
            with contextlib.suppress(DatabaseError):  # The sweep will remove it.
                await self._database.fetch(_FINISH_JOB, {"job_id": job_id}, outage_timeout=1)
        finally:
            self._slots.release(job_id)
            for task in self.side_tasks:
                if task.slots.holds(job_id):
                    task.slots.release(job_id)
                    task.wake()
        self.wake()  # Nothing else announces that the thread's next job is free.


class JobQueue:
    """Every operation on the jobs. A method that takes a `connection` works in the caller's transaction."""

    def __init__(self, agents: ServedAgents, concurrency: int) -> None:
        self._database = agents.database
        self._agents = agents
        self._slots = Slots(concurrency)
        self._connector = _Connector(agents.database, agents.names, self._slots)
        self._app = App(connector=self._connector)

    async def add_job(self, connection: Connection, run_id: UUID, thread_id: str) -> int:
        """Add the job for a run's first attempt, and return its id."""
        return await self._defer(connection, run_id, thread_id, crashes=0, priority=_FIRST_ATTEMPT_PRIORITY)

    async def add_side_job(self, connection: Connection, task: str, subject: str, user_id: str, agent: str) -> None:
        """Add a job for a `SideTask`, which only a worker that serves this agent takes."""
        await connection.execute("SELECT add_side_job(%s, %s, %s, %s, 0)", [task, subject, user_id, agent])

    async def replace_job(self, connection: Connection, job_id: int, run_id: UUID, thread_id: str, crashes: int) -> int:
        """Replace a job with one that goes ahead of the thread's later runs, and return the new id."""
        await connection.execute("DELETE FROM procrastinate_jobs WHERE id = %s", [job_id])
        return await self._defer(connection, run_id, thread_id, crashes=crashes, priority=_LATER_ATTEMPT_PRIORITY)

    async def delete_jobs(self, job_ids: list[int]) -> None:
        """Delete jobs, which frees the next job of each one's thread."""
        await self._database.fetch("DELETE FROM procrastinate_jobs WHERE id = ANY(%s)", [job_ids])
        self.wake()

    async def list_stalled_jobs(self, seconds: float) -> list[int]:
        """List the jobs of dead workers, each by its own agent's limit, or by `seconds` if the worker states none."""
        rows = await self._database.fetch(
            f"""
            SELECT DISTINCT jobs.id FROM procrastinate_jobs AS jobs
            LEFT JOIN procrastinate_workers AS workers ON workers.id = jobs.worker_id
            LEFT JOIN worker_agents ON worker_agents.worker_id = workers.id AND coalesce(
                worker_agents.agent = (SELECT {OWNING_AGENT} FROM runs WHERE runs.id = (args->>'run_id')::uuid), true
            )
            WHERE status = 'doing' AND NOT coalesce({_IS_ALIVE}, false)
            """,
            [seconds],
        )
        return [row["id"] for row in rows]

    async def list_own_jobs(self) -> set[int]:
        """List the jobs that the database has given to this process, without the side jobs that it is working on."""
        rows = await self._database.fetch(
            "SELECT id FROM procrastinate_jobs WHERE status = 'doing' AND worker_id = %s", [self._connector.worker_id]
        )
        side_tasks = self._connector.side_tasks
        return {row["id"] for row in rows if not any(task.slots.holds(row["id"]) for task in side_tasks)}

    async def send_heartbeat(self) -> None:
        """Record that this process's worker is alive, and what it serves, as soon as it has registered."""
        await self._connector.registered.wait()
        agents = [
            {
                "agent": agent.name,
                "tools": sorted(agent.hosted.outline.tools),
                "digest": agent.hosted.outline.digest,
                "seconds": agent.host.limits.lease_seconds,
            }
            for agent in self._agents
        ]
        await self._database.fetch(_SEND_HEARTBEAT, {"worker_id": self._connector.worker_id, "agents": Jsonb(agents)})

    async def list_outlines(self, agent: str, seconds: float) -> list[Outline]:
        """List the different agents of this name among the living workers."""
        rows = await self._database.fetch(
            "SELECT DISTINCT tools, digest FROM worker_agents JOIN procrastinate_workers ON id = worker_id"
            f" WHERE agent = %s AND {_IS_ALIVE}",
            [agent, seconds],
        )
        return [Outline(frozenset(row["tools"]), row["digest"]) for row in rows]

    async def list_unserved_agents(self, seconds: float) -> list[str | None]:
        """List the agents that have open runs, and no living worker."""
        rows = await self._database.fetch(_LIST_UNSERVED_AGENTS, [seconds])
        return [row["agent"] for row in rows]

    def check_job_loop(self) -> str | None:
        """Return why this process is not taking jobs, or None if it is, or has no room for one."""
        connector = self._connector
        silence = time.monotonic() - connector.fetched_at
        if silence < _STUCK_SECONDS or connector.paused or self._slots.free <= 0:
            return None
        return f"The worker has not been able to look for runs for {silence:.0f} s."

    def wake(self) -> None:
        """Look for a job now, without waiting for the next poll."""
        self._connector.wake()

    def add_side_task(self, task: SideTask) -> None:
        """Take one more kind of job. Call it before `process_jobs`."""
        self._connector.side_tasks.append(task)

        @self._app.task(name=task.name, queue=_SIDE_QUEUE, pass_context=True)
        async def handle_side_job(context: JobContext, subject: str) -> None:
            assert context.job.id is not None
            await task.handler(subject, context.job.id)

    def wake_side_tasks(self) -> None:
        """Look for side jobs now."""
        for task in self._connector.side_tasks:
            task.wake()
            self.wake()

    def pause(self) -> None:
        """Take no more jobs."""
        self._connector.paused = True

    async def process_jobs(self, handler: JobHandler) -> None:
        """Call `handler` for each job, until cancelled."""

        @self._app.task(name=_TASK, queue=_QUEUE, pass_context=True)
        async def handle_job(context: JobContext, run_id: str, crashes: int) -> None:
            assert context.job.id is not None
            await handler(UUID(run_id), context.job.id, crashes)

        side_slots = sum(task.slots.size for task in self._connector.side_tasks)
        while True:
            try:
                await self._app.run_worker_async(
                    queues=[_QUEUE, _SIDE_QUEUE],
                    concurrency=self._slots.size + side_slots,
                    delete_jobs="always",
                    install_signal_handlers=False,
                    fetch_job_polling_interval=1,
                    abort_job_polling_interval=3600,  # A cancel is a column of the run, so that it outlives its job.
                    update_heartbeat_interval=_NEVER_SECONDS,  # Procrastinate's heartbeat ends at its first error.
                    stalled_worker_timeout=24 * 3600,  # A paused worker that lost its row could fetch nothing.
                    shutdown_graceful_timeout=0,
                )
            except Exception as error:
                log.warning("The worker stopped, and will start again: %s", error)
            await asyncio.sleep(1)

    async def _defer(self, connection: Connection, run_id: UUID, thread_id: str, *, crashes: int, priority: int) -> int:
        job = Job(
            queue=_QUEUE,
            task_name=_TASK,
            lock=thread_id,
            queueing_lock=None,
            priority=priority,
            task_kwargs={"run_id": str(run_id), "crashes": crashes},
        )
        deferred = await self._app.job_manager.defer_job_async(job, connection)
        assert deferred.id is not None
        return deferred.id
