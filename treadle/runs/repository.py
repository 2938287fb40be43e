"""The `runs` table."""

from collections.abc import AsyncIterator, Collection
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from psycopg.abc import Params
from psycopg.rows import DictRow
from psycopg.types.json import Jsonb

from treadle.deferred.work import Work
from treadle.runs.notifications import RUN_CANCELLED, RUN_CHANGED
from treadle.runs.run import (
    OPEN_STATUSES,
    RUN_COLUMNS,
    CancelAction,
    GraphOptions,
    Run,
    RunOptions,
    RunRequest,
    RunStatus,
)
from treadle.store.connection import Connection
from treadle.store.database import Database
from treadle.store.first_agent import OWNING_AGENT
from treadle.tracing import runs as run_spans

_EXPIRY_BATCH = 500
_RUNS_READ_AT_ONCE = 20
_IS_DELAYED = "(status = 'pending' AND job_id IS NULL)"

# An approved call is never stopped, since its outcome would be unknown.
_CANCEL = f"""
UPDATE runs SET
    cancel = CASE WHEN cancel = 'rollback' THEN cancel ELSE %(action)s END, updated_at = clock_timestamp(),
    status = CASE WHEN status = 'pending' THEN 'interrupted' ELSE status END
WHERE user_id = %(user_id)s AND job_id IS NOT NULL AND status = ANY(%(statuses)s)
    AND coalesce({OWNING_AGENT} = ANY(%(agents)s), true)
    AND coalesce(thread_id = %(thread_id)s, true) AND coalesce(id = ANY(%(run_ids)s::uuid[]), true)
    AND (purpose IS NULL OR (purpose NOT IN ('call', 'background') AND NOT %(spares_deferred_work)s))
RETURNING pg_notify('{RUN_CANCELLED}', id::text), pg_notify('{RUN_CHANGED}', id::text)
"""


@dataclass(frozen=True)
class LockedRun:
    """What decides how a run is handed over to another job, and what its trace needs if its worker has died."""

    thread_id: str
    status: RunStatus
    crashes: int
    agent: str | None
    attempts: int
    updated_at: datetime
    trace_context: dict[str, str] | None


@dataclass(frozen=True)
class OpenRuns:
    """What a worker regularly needs to know about the open runs."""

    wanted_job_ids: set[int]
    """Those of the worker's jobs whose run is still theirs, and has not been cancelled."""
    queued: int
    """How many runs wait for any worker."""


class RunRepository:
    """Every operation on the `runs` table.

    A run is open while it has a `job_id`. Only that job may start or finish it, which fences a worker that wakes up
    after its run was taken over. These are all the transitions:

        Method                   From                To
        insert_run                                   pending
        queue_delayed            pending, no job     pending, with a job
        end_delayed              pending, no job     interrupted, error or deleted
        start_run                pending             running; a cancelled run keeps its status
        cancel_runs              pending             interrupted, and `cancel` is set
        cancel_runs              running             running, and `cancel` is set
        requeue_run              running             pending, with a new job; any other status is kept
        give_up_run              any open run        error, and `cancel` is set
        give_up_runs_of          pending, running    error, and `cancel` is set
        finish_run               any open run        success, error or interrupted, with no job
        delete_rolled_back_run   a cancelled run     deleted
        delete_run               a run with no job   deleted

    A run that is cancelled while it is queued, or is given up, is over at once for its client. It stays open, because
    its job still has to put its message in the thread. Deleting a thread deletes its runs, whatever their state.

    A method that takes a `connection` works in the caller's transaction.
    """

    def __init__(self, database: Database) -> None:
        self._database = database

    # Reading

    async def find_run(self, run_id: UUID, connection: Connection | None = None) -> Run | None:
        """Return the run with this id, whoever owns it."""
        return await self._fetch_run(f"SELECT {RUN_COLUMNS} FROM runs WHERE id = %s", [run_id], connection)

    async def find_run_by_key(self, user_id: str, key: str, connection: Connection | None = None) -> Run | None:
        """Return the run that the user submitted with this idempotency key."""
        query = f"SELECT {RUN_COLUMNS} FROM runs WHERE user_id = %s AND idempotency_key = %s"
        return await self._fetch_run(query, [user_id, key], connection)

    async def list_runs(
        self, thread_id: str, user_id: str, status: str | None, limit: int, offset: int
    ) -> AsyncIterator[Run]:
        """Yield a thread's runs, the newest first, with only a few in memory at a time.

        One statement chooses them all, since a run that came or went would shift the offset of a later one.
        """
        matches = "thread_id = %s AND user_id = %s AND coalesce(status = %s, true)"
        params = [thread_id, user_id, status]
        chosen = await self._database.fetch(
            f"SELECT id FROM runs WHERE {matches} ORDER BY created_at DESC, id LIMIT %s OFFSET %s",
            [*params, limit, offset],
        )
        for start in range(0, len(chosen), _RUNS_READ_AT_ONCE):
            run_ids = [row["id"] for row in chosen[start : start + _RUNS_READ_AT_ONCE]]
            query = f"SELECT {RUN_COLUMNS} FROM runs WHERE {matches} AND id = ANY(%s) ORDER BY created_at DESC, id"
            for row in await self._database.fetch(query, [*params, run_ids]):
                yield Run(**row)

    async def find_first_since(self, thread_id: str, user_id: str, since: datetime) -> Run | None:
        """Return the thread's first run that was accepted at that time or later."""
        matches = f"thread_id = %s AND user_id = %s AND created_at >= %s AND NOT {_IS_DELAYED}"
        query = f"SELECT {RUN_COLUMNS} FROM runs WHERE {matches} ORDER BY created_at LIMIT 1"
        return await self._fetch_run(query, [thread_id, user_id, since])

    async def find_open_since(self, thread_id: str, user_id: str) -> datetime:
        """Return a time from which the thread has all of its open runs, and all that are yet to be committed."""
        [row] = await self._database.fetch(
            f"""
            SELECT coalesce(
                min(created_at) FILTER (WHERE status = ANY(%s)), max(created_at) + interval '1 microsecond', 'epoch'
            ) AS since FROM runs WHERE thread_id = %s AND user_id = %s AND NOT {_IS_DELAYED}
            """,
            [list(OPEN_STATUSES), thread_id, user_id],
        )
        since: datetime = row["since"]
        return since

    async def has_open_run(self, connection: Connection, thread_id: str, user_id: str) -> bool:
        """Return whether a job still has work to do on the thread."""
        cursor = await connection.execute(
            "SELECT 1 FROM runs WHERE user_id = %s AND thread_id = %s AND job_id IS NOT NULL", [user_id, thread_id]
        )
        return cursor.rowcount > 0

    async def has_open_work(self, connection: Connection, user_id: str, subject: str) -> bool:
        """Return whether a run that was made from the user's schedule with this subject is still open."""
        cursor = await connection.execute(
            "SELECT 1 FROM runs WHERE user_id = %s AND subject = %s AND job_id IS NOT NULL", [user_id, subject]
        )
        return cursor.rowcount > 0

    async def is_storing_message(self, thread_id: str, user_id: str, *, within_seconds: float) -> bool:
        """Return whether the thread's next job only stores the message of a run that ended this recently."""
        rows = await self._database.fetch(
            """
            SELECT status <> ALL(%s) AND updated_at > now() - make_interval(secs => %s) AS is_storing FROM runs
            WHERE user_id = %s AND thread_id = %s AND job_id IS NOT NULL ORDER BY created_at LIMIT 1
            """,
            [list(OPEN_STATUSES), within_seconds, user_id, thread_id],
        )
        return bool(rows) and rows[0]["is_storing"]

    async def has_same_job(self, run: Run) -> bool:
        """Return whether the run still exists, and still belongs to the job that it had when it was read."""
        rows = await self._database.fetch("SELECT 1 FROM runs WHERE id = %s AND job_id = %s", [run.id, run.job_id])
        return bool(rows)

    async def check_open_runs(self, job_ids: list[int]) -> OpenRuns:
        """Find which of these jobs should go on, and count the queued runs."""
        [row] = await self._database.fetch(
            "SELECT array_agg(job_id) FILTER (WHERE job_id = ANY(%s) AND cancel IS NULL) AS wanted,"
            " count(*) FILTER (WHERE status = 'pending') AS queued FROM runs WHERE job_id IS NOT NULL",
            [job_ids],
        )
        return OpenRuns(wanted_job_ids=set(row["wanted"] or ()), queued=row["queued"])

    async def list_lost_runs(self, abandoned_job_ids: list[int]) -> list[tuple[UUID, int]]:
        """List the id and job id of each open run whose job is gone or abandoned, the oldest first."""
        # This reads `procrastinate_jobs`, so that a run and its job are seen at the same moment.
        rows = await self._database.fetch(
            """
            SELECT id, job_id FROM runs WHERE job_id IS NOT NULL
                AND (job_id = ANY(%s) OR NOT EXISTS (SELECT FROM procrastinate_jobs WHERE id = job_id))
            ORDER BY created_at
            """,
            [abandoned_job_ids],
        )
        return [(row["id"], row["job_id"]) for row in rows]

    async def list_open_runs_of(self, agent: str | None) -> list[Run]:
        """List an agent's open runs, the oldest first."""
        rows = await self._database.fetch(
            f"SELECT {RUN_COLUMNS} FROM runs WHERE job_id IS NOT NULL AND agent IS NOT DISTINCT FROM %s"
            " ORDER BY created_at",
            [agent],
        )
        return [Run(**row) for row in rows]

    # Accepting and cancelling

    async def lock_idempotency_key(self, connection: Connection, user_id: str, key: str) -> None:
        """Wait for any other transaction that is accepting a run with this key."""
        await connection.execute("SELECT pg_advisory_xact_lock(hashtextextended(%s, 0))", [f"{user_id} {key}"])

    async def insert_run(
        self,
        connection: Connection,
        *,
        run_id: UUID,
        thread_id: str,
        user_id: str,
        agent: str,
        job_id: int | None,
        request: RunRequest,
        options: RunOptions,
        graph_options: GraphOptions | None = None,
        work: Work | None = None,
        timer_id: str | None = None,
    ) -> Run:
        """Add a pending run. One with no job is delayed."""
        trace_context = run_spans.submit(run_id, thread_id, agent, work.purpose if work else None)
        cursor = await connection.execute(
            f"""
            INSERT INTO runs (
                id, thread_id, user_id, job_id, request, strategy, modes, metadata, idempotency_key, fingerprint,
                agent, key_id, assistant_id, auth_user, graph_options, webhook, purpose, subject, trace_context
            ) VALUES (
                %(id)s, %(thread_id)s, %(user_id)s, %(job_id)s, %(request)s, %(strategy)s, %(modes)s, %(metadata)s,
                %(idempotency_key)s, %(fingerprint)s, %(agent)s, %(key_id)s, %(assistant_id)s, %(auth_user)s,
                %(graph_options)s, %(webhook)s, %(purpose)s, %(subject)s, %(trace_context)s
            )
            RETURNING {RUN_COLUMNS}
            """,
            {
                "id": run_id,
                "thread_id": thread_id,
                "user_id": user_id,
                "job_id": job_id,
                "request": request.dumps(),
                "strategy": options.strategy,
                "modes": sorted(set(options.stream_modes)),
                "metadata": Jsonb(options.metadata),
                "idempotency_key": options.idempotency_key,
                "fingerprint": options.fingerprint,
                "agent": agent,
                "key_id": options.key_id,
                "assistant_id": options.assistant_id,
                "auth_user": options.auth_user and Jsonb(options.auth_user),
                "graph_options": graph_options and Jsonb(vars(graph_options)),
                "webhook": options.webhook and Jsonb({"url": options.webhook.url, "host": options.webhook.host}),
                "purpose": work and work.purpose,
                "subject": work.subject if work else timer_id,
                "trace_context": trace_context and Jsonb(trace_context),
            },
        )
        [row] = await cursor.fetchall()
        return Run(**row)

    async def cancel_runs(
        self,
        user_id: str,
        action: CancelAction,
        *,
        agents: list[str],
        thread_id: str | None = None,
        run_ids: list[UUID] | None = None,
        statuses: Collection[RunStatus] = OPEN_STATUSES,
        spares_deferred_work: bool = False,
        connection: Connection | None = None,
    ) -> int:
        """Mark the user's open runs that match as cancelled, notify their workers, and return how many there were.

        With `spares_deferred_work`, the runs that have a `purpose` go on, such as one that delivers updates.
        """
        params = {
            "user_id": user_id,
            "agents": agents,
            "action": action,
            "thread_id": thread_id,
            "run_ids": run_ids,
            "statuses": list(statuses),
            "spares_deferred_work": spares_deferred_work,
        }
        return len(await self._fetch(_CANCEL, params, connection))

    # Delaying

    async def list_delayed(self, user_id: str, agents: list[str]) -> list[Run]:
        """List the user's runs that wait for their time."""
        query = f"SELECT {RUN_COLUMNS} FROM runs WHERE user_id = %s AND agent = ANY(%s) AND {_IS_DELAYED}"
        return [Run(**row) for row in await self._database.fetch(query, [user_id, agents])]

    async def list_threads_with_runs(self, user_id: str) -> set[str]:
        """Return the ids of the user's threads that have an open or a delayed run."""
        query = f"SELECT thread_id FROM runs WHERE user_id = %s AND (job_id IS NOT NULL OR {_IS_DELAYED})"
        return {row["thread_id"] for row in await self._database.fetch(query, [user_id])}

    async def lock_delayed(self, connection: Connection, run_id: UUID) -> Run | None:
        """Lock a run and return it with its request, if it is still delayed."""
        query = f"SELECT {RUN_COLUMNS}, request, graph_options FROM runs WHERE id = %s AND {_IS_DELAYED} FOR UPDATE"
        return await self._fetch_run(query, [run_id], connection)

    async def queue_delayed(
        self, connection: Connection, run_id: UUID, job_id: int, request: RunRequest, graph_options: GraphOptions
    ) -> None:
        """Give a locked run its first job. It counts as created now, since that time orders a thread's runs."""
        await connection.execute(
            "UPDATE runs SET job_id = %s, request = %s, graph_options = %s, events_kept = true,"
            " created_at = clock_timestamp(), updated_at = clock_timestamp() WHERE id = %s",
            [job_id, request.dumps(), Jsonb(vars(graph_options)), run_id],
        )

    async def end_delayed(
        self,
        connection: Connection,
        run_id: UUID,
        *,
        cancel: CancelAction | None = None,
        error: dict[str, str] | None = None,
    ) -> bool:
        """Cancel or fail a run that is still delayed, and return whether it was."""
        change = """
            UPDATE runs SET
                status = %(status)s, cancel = %(cancel)s, error = %(error)s, request = NULL, graph_options = NULL,
                trace_context = NULL, updated_at = clock_timestamp()
        """
        if cancel == "rollback":
            change = "DELETE FROM runs"
        cursor = await connection.execute(
            f"{change} WHERE id = %(id)s AND {_IS_DELAYED} RETURNING pg_notify('{RUN_CHANGED}', id::text)",
            {
                "id": run_id,
                "status": "error" if error else "interrupted",
                "cancel": cancel,
                "error": error and Jsonb(error),
            },
        )
        return cursor.rowcount == 1

    # Executing

    async def start_run(self, run_id: UUID, job_id: int) -> Run | None:
        """Count a new attempt, and return the run with its request. Return None if it is no longer this job's."""
        # This reads `api_keys`, which saves every turn a round trip.
        return await self._fetch_run(
            f"""
            UPDATE runs SET
                status = CASE WHEN cancel IS NULL THEN 'running' ELSE status END, attempts = attempts + 1,
                started_at = coalesce(started_at, CASE WHEN cancel IS NULL THEN clock_timestamp() END),
                updated_at = clock_timestamp()
            WHERE id = %s AND job_id = %s RETURNING {RUN_COLUMNS}, request, auth_user, graph_options, trace_context,
                key_id IS NOT NULL
                AND NOT EXISTS (SELECT FROM api_keys WHERE api_keys.id = key_id AND revoked_at IS NULL)
                AS key_is_revoked
            """,
            [run_id, job_id],
        )

    async def finish_run(
        self,
        run: Run,
        status: RunStatus,
        *,
        error: dict[str, str] | None,
        checkpoint_id: str | None,
        cancel_handled: bool,
        sender: str,
    ) -> Run | None:
        """Close a run, and notify its readers. A run that was given up keeps the status and error that it has.

        Return None, and change nothing, if the run is another job's now, or if a rollback has been requested and
        `cancel_handled` is false. `sender` names the event log that tells its own readers, and so ignores the
        notification.
        """
        stored_error = None
        if error:
            stored_error = Jsonb(error)
        rows = await self._database.fetch(
            f"""
            UPDATE runs SET
                status = CASE WHEN error IS NULL THEN %(status)s ELSE status END, error = coalesce(error, %(error)s),
                checkpoint_id = %(checkpoint_id)s, job_id = NULL, request = NULL, graph_options = NULL,
                trace_context = NULL, updated_at = clock_timestamp()
            WHERE id = %(id)s AND job_id = %(job_id)s AND (cancel IS DISTINCT FROM 'rollback' OR %(cancel_handled)s)
            RETURNING {RUN_COLUMNS}, pg_notify('{RUN_CHANGED}', id || ' ' || %(sender)s)
            """,
            {
                "id": run.id,
                "job_id": run.job_id,
                "status": status,
                "error": stored_error,
                "checkpoint_id": checkpoint_id,
                "cancel_handled": cancel_handled,
                "sender": sender,
            },
        )
        if not rows:
            return None
        del rows[0]["pg_notify"]
        return Run(**rows[0])

    # Handing over

    async def lock_run(self, connection: Connection, run_id: UUID, job_id: int) -> LockedRun | None:
        """Lock a run until the transaction ends. Return None if it is no longer this job's."""
        cursor = await connection.execute(
            "SELECT thread_id, status, crashes, agent, attempts, updated_at, trace_context"
            " FROM runs WHERE id = %s AND job_id = %s FOR UPDATE",
            [run_id, job_id],
        )
        row = await cursor.fetchone()
        if row is None:
            return None
        return LockedRun(**row)

    async def requeue_run(self, connection: Connection, run_id: UUID, job_id: int, crashes: int) -> None:
        """Give a locked run to a new job."""
        await connection.execute(
            "UPDATE runs SET job_id = %s, crashes = %s, updated_at = clock_timestamp(),"
            " status = CASE WHEN status = 'running' THEN 'pending' ELSE status END WHERE id = %s",
            [job_id, crashes, run_id],
        )

    async def give_up_run(self, connection: Connection, run_id: UUID, error: dict[str, str]) -> None:
        """Fail a locked run, and cancel it so that its job only stores its message."""
        await connection.execute(
            "UPDATE runs SET status = 'error', error = %s, cancel = coalesce(cancel, 'interrupt')"
            " WHERE id = %s RETURNING pg_notify(%s, id::text)",
            [Jsonb(error), run_id, RUN_CHANGED],
        )

    async def give_up_runs_of(self, agent: str | None, older_than_seconds: float, error: dict[str, str]) -> int:
        """Give up an agent's pending and running runs of that age, and return how many there were."""
        rows = await self._database.fetch(
            """
            UPDATE runs SET
                status = 'error', error = %s, cancel = coalesce(cancel, 'interrupt'), updated_at = clock_timestamp()
            WHERE job_id IS NOT NULL AND status = ANY(%s) AND agent IS NOT DISTINCT FROM %s
                AND created_at < now() - make_interval(secs => %s)
            RETURNING pg_notify(%s, id::text)
            """,
            [Jsonb(error), list(OPEN_STATUSES), agent, older_than_seconds, RUN_CHANGED],
        )
        return len(rows)

    # Deleting

    async def delete_run(self, run_id: UUID) -> None:
        """Delete a run and its events."""
        await self._database.fetch("DELETE FROM runs WHERE id = %s", [run_id])

    async def delete_rolled_back_run(self, run: Run) -> None:
        """Delete a run if it is still its job's, and notify its readers."""
        await self._database.fetch(
            "DELETE FROM runs WHERE id = %s AND job_id = %s RETURNING pg_notify(%s, id::text)",
            [run.id, run.job_id, RUN_CHANGED],
        )

    async def expire_events(self, seconds: float) -> None:
        """Delete the events of the runs that finished more than `seconds` ago."""
        # One statement spans `runs` and `run_events`, so that `events_kept` is never true of deleted events.
        query = f"""
            WITH expired AS (
                UPDATE runs SET events_kept = false WHERE id IN (
                    SELECT id FROM runs
                    WHERE events_kept AND job_id IS NULL AND updated_at < now() - make_interval(secs => %s)
                    LIMIT {_EXPIRY_BATCH} FOR UPDATE SKIP LOCKED
                ) RETURNING id
            ), deleted AS (DELETE FROM run_events WHERE run_id IN (TABLE expired))
            TABLE expired
        """
        while True:
            expired = await self._database.fetch(query, [seconds])
            if not expired:
                return

    async def _fetch(self, query: str, params: Params, connection: Connection | None) -> list[DictRow]:
        if connection is None:
            return await self._database.fetch(query, params)
        cursor = await connection.execute(query, params)
        return await cursor.fetchall()

    async def _fetch_run(self, query: str, params: Params, connection: Connection | None = None) -> Run | None:
        rows = await self._fetch(query, params, connection)
        if not rows:
            return None
        return Run(**rows[0])
