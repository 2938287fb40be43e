"""The `webhook_deliveries` and `webhook_receiver` tables.

Triggers add a delivery and its job in the transaction of their cause, whichever process that is in. A delivery's row
stays until it has been delivered. Only the job that it names may record an attempt.
"""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any
from uuid import UUID

from psycopg.types.json import Jsonb

from treadle.errors import NotFoundError
from treadle.state.messages import new_id
from treadle.state.removed import REMOVED_ARGS
from treadle.store import staff_actions
from treadle.store.connection import Connection
from treadle.store.database import Database
from treadle.store.staff_actions import StaffAction

EVENT_TASK = "treadle.event"
"""The side job that sends one of the operator's events."""
RUN_WEBHOOK_TASK = "treadle.run_webhook"
"""The side job that sends the end of a run to the address that its sender gave."""
RUN_ENDED = "run.ended"
"""The `event` of such a delivery."""

# A delivery that is long overdue has no worker that can send it, or too few.
IS_FAILING = "(attempts >= 3 OR next_attempt_at IS NULL OR next_attempt_at < now() - interval '5 minutes')"

_WANTED_DAYS = 7
_KEPT_DAYS = 14
_LISTED_OF_EACH_KIND = 200
_BATCH = 1000

_STATUS_COLUMNS = """id, event, host, attempts, created_at, next_attempt_at,
    coalesce(last_error, 'No worker has tried to send it. Check that one runs with the webhook settings.') AS last_error
"""
_LIST_FAILING = f"""
SELECT {_STATUS_COLUMNS} FROM webhook_deliveries WHERE {IS_FAILING} AND url IS {{}}
ORDER BY created_at LIMIT {_LISTED_OF_EACH_KIND}
"""
_RENEW_RECEIVER = f"""
INSERT INTO webhook_receiver (host, wanted_until) VALUES (%s, now() + interval '{_WANTED_DAYS} days')
ON CONFLICT (is_only_row) DO UPDATE SET host = excluded.host, wanted_until = excluded.wanted_until
"""


@dataclass(frozen=True)
class Delivery:
    """A message that a job is to send. The migration that made the table explains each field."""

    id: UUID
    event: str
    user_id: str
    thread_id: str
    agent: str | None
    url: str | None = field(repr=False)
    host: str
    data: dict[str, Any] = field(repr=False)
    words: dict[str, Any] | None = field(repr=False)
    job_id: int
    attempts: int
    created_at: datetime


@dataclass(frozen=True)
class DeliveryStatus:
    """What staff see of a delivery, which is nothing of its content, and only the host of its URL."""

    id: UUID
    event: str
    host: str
    attempts: int
    last_error: str
    created_at: datetime
    next_attempt_at: datetime | None
    """None once it has been given up."""


async def has_receiver(database: Database) -> bool:
    """Return whether the operator's events are being recorded."""
    return bool(await database.fetch("SELECT 1 FROM webhook_receiver WHERE wanted_until > now()"))


async def renew_receiver(database: Database, host: str) -> None:
    """Have every process record the operator's events, from now until a week after the last call of this."""
    await database.fetch(_RENEW_RECEIVER, [host])


async def find_for_job(database: Database, delivery_id: str, job_id: int) -> Delivery | None:
    """Return a delivery, unless it is gone, or is another job's now."""
    columns = ", ".join(Delivery.__annotations__)
    query = f"SELECT {columns} FROM webhook_deliveries WHERE id = %s AND job_id = %s"
    rows = await database.fetch(query, [delivery_id, job_id])
    if not rows:
        return None
    return Delivery(**rows[0])


async def record_success(database: Database, delivery: Delivery) -> None:
    """Forget a delivery that has arrived, even if it has been given to another job meanwhile."""
    await database.fetch("DELETE FROM webhook_deliveries WHERE id = %s", [delivery.id])


async def record_failure(
    database: Database, delivery: Delivery, host: str, error: str, retry_seconds: float | None
) -> None:
    """Count a failed attempt. With no `retry_seconds`, the delivery is given up."""
    await database.fetch(
        "UPDATE webhook_deliveries SET job_id = NULL, attempts = attempts + 1, host = %s, last_error = %s,"
        " next_attempt_at = now() + make_interval(secs => %s) WHERE id = %s AND job_id = %s",
        [host, error, retry_seconds, delivery.id, delivery.job_id],
    )


async def queue_due(database: Database) -> None:
    """Add a job for each delivery that is due and has none, because it waited for a retry, or its job was lost."""
    await database.fetch("SELECT queue_due_deliveries()")


async def list_failing(database: Database) -> list[DeliveryStatus]:
    """List the deliveries that keep failing, the oldest first. Runs' webhooks cannot crowd out the operator's."""
    events = _LIST_FAILING.format("NULL")
    run_webhooks = _LIST_FAILING.format("NOT NULL")
    rows = await database.fetch(f"({events}) UNION ALL ({run_webhooks}) ORDER BY created_at")
    return [DeliveryStatus(**row) for row in rows]


async def retry_now(database: Database, delivery_id: UUID, member: str) -> DeliveryStatus:
    """Make a delivery's next attempt now, even if it was given up. One that is under way is not doubled."""
    action_id = new_id()

    async def work(connection: Connection) -> DeliveryStatus:
        async with connection.transaction():
            cursor = await connection.execute(
                "UPDATE webhook_deliveries SET next_attempt_at = least(next_attempt_at, now())"
                f" WHERE id = %s RETURNING user_id, thread_id, {_STATUS_COLUMNS}",
                [delivery_id],
            )
            row = await cursor.fetchone()
            if row is None:
                raise NotFoundError(f"Delivery {delivery_id} was not found. It may have arrived meanwhile.")
            await connection.execute("SELECT queue_if_due(%s)", [delivery_id])
            details = {"event": row["event"], "host": row["host"]}
            action = StaffAction(member, "resend", row.pop("user_id"), row.pop("thread_id"), details, action_id)
            if not await staff_actions.is_recorded(connection, action):
                await staff_actions.record(connection, action)
            return DeliveryStatus(**row)

    return await database.run(work)


async def export(database: Database, user_id: str) -> list[dict[str, Any]]:
    """Return the undelivered messages about a user."""
    return await database.fetch(
        "SELECT id, event, thread_id, host, data, words, attempts, created_at FROM webhook_deliveries"
        " WHERE user_id = %s ORDER BY created_at",
        [user_id],
    )


async def remove_arguments(connection: Connection, thread_ids: list[str], keys: list[str]) -> None:
    """Remove the arguments, the preview and the reason from the undelivered events about these threads' calls."""
    await connection.execute(
        "UPDATE webhook_deliveries SET data = (data::jsonb || %s)::json, words = NULL"
        " WHERE thread_id = ANY(%s) AND data->>'key' = ANY(%s)",
        [Jsonb({"args": REMOVED_ARGS}), thread_ids, keys],
    )


async def delete_expired(database: Database) -> None:
    """Delete what has not been delivered in two weeks."""
    query = f"""
        DELETE FROM webhook_deliveries WHERE id = ANY(ARRAY(
            SELECT id FROM webhook_deliveries WHERE created_at < now() - interval '{_KEPT_DAYS} days'
            LIMIT {_BATCH} FOR UPDATE SKIP LOCKED
        )) RETURNING id
    """
    await database.run_in_batches(query, size=_BATCH)
