"""Accepting a run, in one transaction, and asking one to stop."""

from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, Literal
from uuid import UUID, uuid4

from psycopg.types.json import Jsonb

from treadle.errors import ConflictError, LimitError, ThreadNotFoundError
from treadle.runs import notices
from treadle.runs.queue import Queue
from treadle.runs.records import COLUMNS, Cancel, Order, Record, Strategy
from treadle.store.connection import Connection
from treadle.store.database import Database

TEMPORARY_TTL = timedelta(hours=1)

_ADD = f"""
INSERT INTO runs (id, thread_id, user_id, strategy, modes, metadata, idempotency_key, fingerprint, job_id, request)
VALUES (
    %(id)s, %(thread_id)s, %(user_id)s, %(strategy)s, %(modes)s, %(metadata)s, %(idempotency_key)s, %(fingerprint)s,
    %(job_id)s, %(request)s
)
RETURNING {COLUMNS}
"""
# A queued run is over at once for its client. Its job stays, to put its message in the thread.
_CANCEL = f"""
UPDATE runs SET
    cancel = CASE WHEN cancel = 'rollback' THEN cancel ELSE %(action)s END, updated_at = clock_timestamp(),
    status = CASE WHEN status = 'pending' THEN 'interrupted' ELSE status END
WHERE user_id = %(user_id)s AND job_id IS NOT NULL AND status = ANY(%(statuses)s)
    AND coalesce(thread_id = %(thread_id)s, true) AND coalesce(id = ANY(%(ids)s::uuid[]), true)
RETURNING pg_notify('{notices.CANCELLED}', id::text), pg_notify('{notices.CHANGED}', id::text)
"""
_OPEN = ["pending", "running"]


@dataclass(frozen=True)
class Submission:
    thread_id: str
    user_id: str
    order: Order
    modes: list[str]
    strategy: Strategy = "enqueue"
    metadata: dict[str, Any] = field(default_factory=dict)
    begin: Literal["never", "kept", "temporary"] = "never"
    """Whether to begin the thread if there is none."""
    idempotency_key: str | None = None
    fingerprint: str = ""
    """Of the request, to tell a retry from another use of its key."""
    id: UUID = field(default_factory=uuid4)


async def repeated(connection: Connection, user_id: str, key: str | None, fingerprint: str) -> Record | None:
    """The run that this idempotency key has made already."""
    found = await connection.execute(
        f"SELECT {COLUMNS} FROM runs WHERE user_id = %s AND idempotency_key = %s", [user_id, key]
    )
    row = await found.fetchone()
    if row and row["fingerprint"] != fingerprint:
        raise ConflictError("This Idempotency-Key was used for a different request. Use a new key for each run.")
    return Record(**row) if row else None


async def accept(database: Database, queue: Queue, run: Submission, most_open: int) -> Record:
    tried = False

    async def work(connection: Connection) -> Record:
        nonlocal tried
        if tried:  # the connection broke, perhaps after the commit
            found = await connection.execute(f"SELECT {COLUMNS} FROM runs WHERE id = %s", [run.id])
            if row := await found.fetchone():
                return Record(**row)
        tried = True
        async with connection.transaction():
            if run.idempotency_key is not None:
                name = f"{run.user_id} {run.idempotency_key}"
                await connection.execute("SELECT pg_advisory_xact_lock(hashtextextended(%s, 0))", [name])
                if earlier := await repeated(connection, run.user_id, run.idempotency_key, run.fingerprint):
                    return earlier
            await _make_way(connection, run, most_open)
            job_id = await queue.add(connection, run.id, run.thread_id)
            params = vars(run) | {"metadata": Jsonb(run.metadata), "request": run.order.dumps(), "job_id": job_id}
            added = await connection.execute(_ADD, params)
            return Record(**(await added.fetchall())[0])

    return await database.run(work)


async def _make_way(connection: Connection, run: Submission, most_open: int) -> None:
    mine = {"thread_id": run.thread_id, "user_id": run.user_id}
    if run.begin != "never":
        temporary = run.begin == "temporary"
        await connection.execute(
            "INSERT INTO threads (id, user_id, temporary, ttl) VALUES (%s, %s, %s, %s) ON CONFLICT DO NOTHING",
            [run.thread_id, run.user_id, temporary, TEMPORARY_TTL if temporary else None],
        )
    # This row lock puts a thread's submissions in order, and keeps the thread from expiring meanwhile.
    locked = await connection.execute(
        """
        UPDATE threads SET updated_at = now() WHERE id = %(thread_id)s AND user_id = %(user_id)s
        RETURNING lease_until > now() AS held,
            (SELECT count(*) FROM runs WHERE user_id = %(user_id)s AND job_id IS NOT NULL) AS open
        """,
        mine,
    )
    if not (thread := await locked.fetchone()):
        raise ThreadNotFoundError(run.thread_id)
    if thread["open"] >= most_open:
        raise LimitError(f"You have {most_open:,} runs open, which is the limit. Wait for some to finish.")
    if run.strategy == "reject":
        others = await connection.execute(
            "SELECT 1 FROM runs WHERE user_id = %(user_id)s AND thread_id = %(thread_id)s AND job_id IS NOT NULL", mine
        )
        if thread["held"] or others.rowcount:
            raise ConflictError(f"Thread {run.thread_id!r} is busy, and multitask_strategy is 'reject'.")
    elif run.strategy != "enqueue":
        await connection.execute(_CANCEL, mine | {"action": run.strategy, "statuses": _OPEN, "ids": None})


async def cancel(
    database: Database,
    user_id: str,
    action: Cancel,
    *,
    thread_id: str | None = None,
    ids: list[UUID] | None = None,
    status: str | None = None,
) -> int:
    """Ask the user's open runs that match to stop, and say how many there were."""
    params = {"user_id": user_id, "action": action, "thread_id": thread_id, "ids": ids}
    return len(await database.fetch(_CANCEL, params | {"statuses": [status] if status else _OPEN}))
