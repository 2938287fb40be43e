"""Deleting what has had its time: old events, idle threads and expired store items."""

from treadle.settings import ServiceSettings
from treadle.store import threads
from treadle.store.database import Database

_BATCH = 500


async def expire(database: Database, settings: ServiceSettings) -> None:
    while await database.fetch(
        f"""
        WITH old AS (
            UPDATE runs SET events_kept = false WHERE id IN (
                SELECT id FROM runs
                WHERE events_kept AND job_id IS NULL AND updated_at < now() - make_interval(secs => %s)
                LIMIT {_BATCH} FOR UPDATE SKIP LOCKED
            ) RETURNING id
        ), gone AS (DELETE FROM run_events WHERE run_id IN (TABLE old))
        TABLE old
        """,
        [settings.event_seconds],
    ):
        pass

    aged = "ttl IS NOT NULL AND updated_at < now() - ttl"
    if settings.thread_ttl_days:
        aged = f"({aged}) OR updated_at < now() - {settings.thread_ttl_days:f} * interval '1 day'"
    idle = f"""({aged}) AND coalesce(lease_until < now(), true) AND NOT EXISTS (
        SELECT FROM runs WHERE runs.user_id = threads.user_id AND thread_id = threads.id AND job_id IS NOT NULL
    )"""
    while rows := await database.fetch(f"SELECT id FROM threads WHERE {idle} LIMIT {_BATCH}"):
        await threads.delete(database, [row["id"] for row in rows], where=idle)

    await database.fetch("DELETE FROM store WHERE expires_at < now()")
