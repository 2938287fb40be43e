"""Listing, exporting and erasing everything that is stored of a user.

This is the one module that reads and deletes across tables, by `user_id`. An erasure has to be one transaction, and
some of the tables belong to higher layers, which this one cannot import.
"""

import contextlib
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from treadle.errors import NotFoundError
from treadle.state.context import SHARED
from treadle.state.values import check_id, to_json
from treadle.store import assistants, attachments, audit, erasures, items, operations, threads, timers, usage, webhooks
from treadle.store.connection import Connection
from treadle.store.database import Database
from treadle.store.export import export_thread
from treadle.store.vectors import entries

# Tables with a `user_id` column, apart from `threads`. tests/store/test_every_table.py checks it.
TABLES = (
    "approvals",
    "ledger",
    "nested_calls",
    "call_history",
    "usage",
    "model_usage",
    "runs",
    "api_keys",
    "sessions",
    "knowledge_documents",
    "knowledge_segments",
    "memories",
    "assistants",
    "assistant_versions",
    "thread_attachments",
    "attachments",
    "schedules",
    "sagas",
    "thread_updates",
    "handoffs",
    "operations",
    "ratings",
    "staff_actions",
    "webhook_deliveries",  # It is the last, since deleting from the others may add to it.
)

_RUNS = """
    SELECT id, thread_id, status, metadata, error, created_at, request FROM runs WHERE user_id = %s ORDER BY created_at
"""
_SESSIONS = "SELECT permissions, timezone, key_id, opened, expires_at FROM sessions WHERE user_id = %s ORDER BY 5"
_APPROVALS = """
    SELECT id, key, thread_id, tool, args, description, edit, status, reason, decided_by, asked_at, expires_at
    FROM approvals WHERE user_id = %s ORDER BY asked_at
"""
_NESTED_CALLS = "SELECT key, parent_key, thread_id, tool, made_at FROM nested_calls WHERE user_id = %s ORDER BY made_at"
_DUE_WORK = (
    "SELECT kind, subject, thread_id, created_at FROM schedules WHERE user_id = %s AND kind <> ALL(%s) ORDER BY 4"
)
# Whom it was done for, and about what, is that other user's data.
_ACTS_FOR_OTHERS = """
    SELECT key, event AS action, happened_at FROM call_history WHERE actor = %(user)s AND user_id <> %(user)s
    UNION ALL
    SELECT id, 'staff:' || action, happened_at FROM staff_actions WHERE member = %(user)s AND user_id <> %(user)s
    ORDER BY happened_at
"""
_KEYS = "SELECT id, permissions, timezone, created_at, revoked_at FROM api_keys WHERE user_id = %s ORDER BY created_at"
_MEMORIES = "SELECT id, text, updated_at FROM memories WHERE user_id = %s ORDER BY updated_at"
_UPDATES = """
    SELECT id, thread_id, kind, author, text, data, created_at FROM thread_updates WHERE user_id = %s ORDER BY number
"""
_KEPT_FOR_LATER = """
    SELECT key, tool, value AS result, owner IS NOT NULL AS keeps_context FROM ledger
    WHERE user_id = %s AND (value IS NOT NULL OR owner IS NOT NULL) ORDER BY started_at DESC
"""
_SAGAS = "SELECT key, thread_id, tool, status, failure, started_at FROM sagas WHERE user_id = %s ORDER BY started_at"
_HANDOFFS = "SELECT thread_id, reason, requested_at, held_by, held_until FROM handoffs WHERE user_id = %s ORDER BY 1"
_DOCUMENTS = """
    SELECT source, size, added_at, unread, (
        SELECT json_agg(json_build_object('text', text, 'page', page, 'heading', heading) ORDER BY position)
        FROM knowledge_passages WHERE document_id = id
    ) AS passages
    FROM knowledge_documents WHERE user_id = %s ORDER BY source
"""

# A job names its thread or its user. One that a worker has taken goes as soon as that finds nothing to do.
_DELETE_JOBS = """
    DELETE FROM procrastinate_jobs WHERE status = 'todo' AND (id = ANY(%s::bigint[]) OR args->>'user_id' IN (%s, %s))
"""


@dataclass(frozen=True)
class UserInfo:
    """A user as `treadle users` lists them."""

    id: str
    threads: int = 0
    tokens: int = 0
    last_seen: datetime | None = None


async def everyone(database: Database) -> list[UserInfo]:
    """List every user of whom anything is stored."""
    known = " UNION ".join(f"SELECT user_id FROM {table}" for table in ("threads", *TABLES))
    rows = await database.fetch(f"""
        SELECT user_id AS id, coalesce(threads, 0) AS threads, coalesce(tokens, 0) AS tokens, last_seen
        FROM ({known}) AS known
        LEFT JOIN (
            SELECT user_id, count(*) AS threads, max(updated_at) AS last_seen FROM threads
            WHERE parent_id IS NULL GROUP BY 1
        ) AS t USING (user_id)
        LEFT JOIN (
            SELECT user_id, sum(input_tokens + output_tokens)::bigint AS tokens FROM usage GROUP BY 1
        ) AS u USING (user_id)
        WHERE user_id <> '{SHARED}'
    """)
    users = {user_id: UserInfo(user_id) for user_id in await items.list_owners(database)}
    users |= {row["id"]: UserInfo(**row) for row in rows}
    return [users[user_id] for user_id in sorted(users)]


async def export(database: Database, user_id: str) -> dict[str, Any]:
    """Return everything that is stored of the user, as plain JSON."""
    await _check_known(database, user_id)
    own_threads = await threads.of_user(database, user_id, None)
    stored = await items.UserStore(database, user_id).asearch((), limit=2**31, refresh_ttl=False)
    return {
        "user_id": user_id,
        "threads": [await export_thread(database, thread) for thread in own_threads],
        "thread_updates": to_json(await database.fetch(_UPDATES, [user_id])),
        "handoffs": to_json(await database.fetch(_HANDOFFS, [user_id])),
        "store": [to_json(item.dict()) for item in stored],
        "audit": [entry.to_dict() for entry in await audit.search(database, user_id=user_id)],
        "approvals": to_json(await database.fetch(_APPROVALS, [user_id])),
        "nested_calls": to_json(await database.fetch(_NESTED_CALLS, [user_id])),
        "acts_for_others": to_json(await list_acts_for_others(database, user_id)),
        "kept_for_later": to_json(await database.fetch(_KEPT_FOR_LATER, [user_id])),
        "sagas": to_json(await database.fetch(_SAGAS, [user_id])),
        "usage": to_json(await database.fetch("SELECT * FROM usage WHERE user_id = %s ORDER BY day", [user_id])),
        "model_usage": await usage.export(database, user_id),
        "runs": to_json([_with_input(run) for run in await database.fetch(_RUNS, [user_id])]),
        "operations": await operations.export(database, user_id),
        "schedules": to_json(await timers.export(database, user_id)),
        "due_work": to_json(await database.fetch(_DUE_WORK, [user_id, list(timers.KINDS)])),
        "assistants": to_json(await assistants.export(database, user_id)),
        "keys": to_json(await database.fetch(_KEYS, [user_id])),
        "sessions": to_json(await database.fetch(_SESSIONS, [user_id])),
        "documents": to_json(await database.fetch(_DOCUMENTS, [user_id])),
        "unsent_attachments": await attachments.export(database, user_id, None),
        "webhooks": to_json(await webhooks.export(database, user_id)),
        "memories": to_json(await database.fetch(_MEMORIES, [user_id])),
        "embeddings": await entries.export(database, user_id, items.scope(user_id)),
    }


def _with_input(run: dict[str, Any]) -> dict[str, Any]:
    """Give an open run its input, which may not be in its thread yet. The rest of its request may hold secrets."""
    request = run.pop("request")
    if request:
        with contextlib.suppress(Exception):  # No worker could read it either.
            run["input"] = JsonPlusSerializer().loads_typed(("msgpack", request))["input"]
    return run


async def list_acts_for_others(database: Database, user_id: str) -> list[dict[str, Any]]:
    """List what the user has decided, settled or done as staff for other users, which is in those users' audit."""
    return await database.fetch(_ACTS_FOR_OTHERS, {"user": user_id})


async def erase(database: Database, user_id: str) -> None:
    """Delete all that is stored of the user, the audit too.

    What they wrote under "@shared" is everyone's, and stays. So does their id in other users' audit and threads.
    """
    await _check_known(database, user_id)
    await _erase_once(database, user_id)
    # A request may have begun a thread just before the user's keys went.
    if await threads.of_user(database, user_id, None):
        await _erase_once(database, user_id)
    await erasures.delete_expired(database)


async def _erase_once(database: Database, user_id: str) -> None:
    own_threads = await threads.of_user(database, user_id, None)
    open_runs = await database.fetch("SELECT job_id FROM runs WHERE user_id = %s AND job_id IS NOT NULL", [user_id])
    job_ids = [run["job_id"] for run in open_runs]
    await threads.delete(database, [thread.id for thread in own_threads], user_id)

    async def work(connection: Connection) -> None:
        async with connection.transaction():
            await connection.execute("SELECT hold_knowledge(%s)", [user_id])
            await erasures.lock(connection, user_id)
            await items.delete_of_user(connection, user_id)
            for table in TABLES:
                await connection.execute(f"DELETE FROM {table} WHERE user_id = %s", [user_id])
            await connection.execute(_DELETE_JOBS, [job_ids, user_id, items.scope(user_id)])
            await erasures.record(connection, user_id)

    await database.run(work)


async def _check_known(database: Database, user_id: str) -> None:
    check_id("user id", user_id)
    conditions = [f"EXISTS (SELECT FROM {table} WHERE user_id = %(user)s)" for table in ("threads", *TABLES)]
    conditions.append("EXISTS (SELECT FROM store WHERE prefix ^@ %(scope)s)")
    query = "SELECT 1 WHERE " + " OR ".join(conditions)
    params = {"user": user_id, "scope": items.scope(user_id) + "."}
    if user_id == SHARED or not (await database.fetch(query, params) or await list_acts_for_others(database, user_id)):
        raise NotFoundError(f"Nothing is stored of user {user_id!r}. `treadle users` lists them all.")
