"""Giving a run to another job, when its worker has died or is leaving."""

from uuid import UUID

from psycopg.types.json import Jsonb

from treadle.runs import notices
from treadle.runs.queue import Queue
from treadle.store.connection import Connection
from treadle.store.database import Database

MOST_CRASHES = 3

_GAVE_UP = {
    "error": "WorkerLostError",
    "message": f"The run's worker stopped under it {MOST_CRASHES} times, so it was given up. Its message is kept.",
}
_STALLED = """
SELECT jobs.id FROM procrastinate_jobs AS jobs LEFT JOIN procrastinate_workers AS workers ON workers.id = worker_id
WHERE status = 'doing' AND coalesce(last_heartbeat < now() - make_interval(secs => %s), true)
"""


async def hand_over(database: Database, queue: Queue, run_id: UUID, job_id: int, *, crashed: bool) -> None:
    """Replace the run's job, if it is still `job_id`. From then on, the old job can change nothing."""

    async def work(connection: Connection) -> None:
        async with connection.transaction():
            found = await connection.execute(
                "SELECT thread_id, status, crashes FROM runs WHERE id = %s AND job_id = %s FOR UPDATE", [run_id, job_id]
            )
            if not (run := await found.fetchone()):
                return
            crashes = run["crashes"] + (crashed and run["status"] == "running")
            await connection.execute("DELETE FROM procrastinate_jobs WHERE id = %s", [job_id])
            await connection.execute(
                "UPDATE runs SET job_id = %s, crashes = %s, updated_at = clock_timestamp(),"
                " status = CASE WHEN status = 'running' THEN 'pending' ELSE status END WHERE id = %s",
                [await queue.add(connection, run_id, run["thread_id"], crashes=crashes), crashes, run_id],
            )
            if crashes >= MOST_CRASHES:  # the new job only makes sure of the message
                await connection.execute(
                    "UPDATE runs SET status = 'error', error = %s, cancel = coalesce(cancel, 'interrupt')"
                    " WHERE id = %s RETURNING pg_notify(%s, id::text)",
                    [Jsonb(_GAVE_UP), run_id, notices.CHANGED],
                )

    await database.run(work)


async def stalled(database: Database, seconds: float) -> list[int]:
    """The jobs of the workers that have been silent for `seconds`."""
    return [row["id"] for row in await database.fetch(_STALLED, [seconds])]


async def sweep(database: Database, queue: Queue, abandoned: list[int]) -> int:
    """Hand over each run whose job is gone, or is `abandoned`."""
    lost = await database.fetch(
        "SELECT id, job_id FROM runs WHERE job_id IS NOT NULL"
        " AND (job_id = ANY(%s) OR NOT EXISTS (SELECT FROM procrastinate_jobs WHERE id = job_id)) ORDER BY created_at",
        [abandoned],
    )
    for run in lost:
        await hand_over(database, queue, run["id"], run["job_id"], crashed=True)
    if abandoned:  # the rest had finished their runs, and would keep their threads' locks for ever
        await database.fetch("DELETE FROM procrastinate_jobs WHERE id = ANY(%s)", [abandoned])
        queue.connector.wake()
    return len(lost)
