"""The `threads` table: whose each thread is, its metadata and its time to live.

`leases.py` owns the two lease columns, and writes the few others that change in the same statement.

A function that takes an `agent`, or a list of them, finds only their threads. `first_agent.py` says whose those with no
name are. The operator's commands pass no agent, and find every agent's.
"""

import contextlib
import re
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal

from psycopg.types.json import Jsonb

from treadle.errors import ThreadNotFoundError
from treadle.store import approvals, checkpoints, leases, ledger, nested_calls
from treadle.store.connection import Connection
from treadle.store.database import Database
from treadle.store.first_agent import OWNING_AGENT
from treadle.store.sizes import only_if_small

ThreadStatus = Literal["idle", "busy", "interrupted", "error"]
SortColumn = Literal["id", "status", "created_at", "updated_at"]
AgentNames = str | list[str]

_TEMPORARY_TTL = timedelta(hours=1)
_EXPIRY_BATCH = 500
_RETRY_MARGIN_SECONDS = 1.0

# This reads `runs`, so that a search or a delete sees a thread and its open runs at the same moment.
_HAS_OPEN_RUN = """EXISTS (
    SELECT FROM runs WHERE runs.user_id = threads.user_id AND thread_id = threads.id AND job_id IS NOT NULL
)"""
_STATUS = f"CASE WHEN lease_until > now() OR {_HAS_OPEN_RUN} THEN 'busy' ELSE status END"
_OF_AGENT = f"coalesce({OWNING_AGENT} = ANY(%s::text[]), true)"
_INFO_COLUMNS = "id, user_id, title, created_at, updated_at"
_DETAILS_COLUMNS = (
    f"id, title, metadata, {_STATUS} AS status, created_at, updated_at,"
    f" {OWNING_AGENT} AS agent, awaits_graph, assistant_id"
)


@dataclass(frozen=True)
class ThreadInfo:
    """A thread as the library and the terminal list it."""

    id: str
    user_id: str | None
    title: str
    created_at: datetime
    updated_at: datetime


@dataclass(frozen=True)
class ThreadDetails:
    """A thread as the API shows it, with its metadata and status."""

    id: str
    title: str
    metadata: dict[str, Any]
    status: ThreadStatus
    created_at: datetime
    updated_at: datetime
    agent: str | None
    """None only if release 0.1.0 stored the thread, and no agent has been served since."""
    awaits_graph: bool
    """Whether the thread is still empty, and a run of another graph than `agent` may take it."""
    assistant_id: str | None
    """The assistant of its latest run, unless that was the graph's default."""


@dataclass(frozen=True)
class ThreadQuery:
    """The conditions of a search among one user's threads."""

    user_id: str
    agent: AgentNames
    metadata: dict[str, Any]
    ids: list[str] | None = None
    status: ThreadStatus | None = None
    title: str = ""
    """Words that the title must all contain, in any case."""
    has_graph: bool = False
    """Whether to leave out the threads that still await their graph."""

    def to_sql(self) -> tuple[str, list[Any]]:
        """Return a WHERE clause and its parameters."""
        conditions: dict[str, Any] = {"user_id = %s AND NOT temporary": self.user_id, _OF_AGENT: _names(self.agent)}
        if self.has_graph:
            conditions["awaits_graph = %s"] = False
        if self.metadata:
            conditions["metadata <> '{}' AND metadata @> %s"] = Jsonb(self.metadata)
        if self.ids is not None:
            conditions["id = ANY(%s)"] = self.ids
        if self.status is not None:
            conditions[f"{_STATUS} = %s"] = self.status
        patterns = [f"%{_escape_like(word)}%" for word in self.title.split()]
        if patterns:
            conditions["title ILIKE ALL(%s)"] = patterns
        return " AND ".join(conditions), list(conditions.values())


@dataclass(frozen=True)
class LockedThread:
    """What decides whether a thread can take another run."""

    is_leased: bool
    users_open_runs: int
    """How many runs its owner has open, on all threads."""
    agent: str
    """The agent whose thread it is."""


def _names(agent: AgentNames | None) -> list[str] | None:
    if isinstance(agent, str):
        return [agent]
    return agent


def _escape_like(text: str) -> str:
    return re.sub(r"[%_\\]", r"\\\g<0>", text)


async def find(database: Database, thread_id: str, user_id: str, *, agent: str | None = None) -> ThreadInfo | None:
    """Return the user's thread, or None if no one has begun it. Raise if it is another user's or agent's."""
    query = f"SELECT {_INFO_COLUMNS}, {_OF_AGENT} AS is_of_agent FROM threads WHERE id = %s"
    rows = await database.fetch(query, [_names(agent), thread_id])
    if rows and not rows[0].pop("is_of_agent"):
        raise ThreadNotFoundError(thread_id)
    if not rows or rows[0]["user_id"] is None:
        return None
    if rows[0]["user_id"] != user_id:
        raise ThreadNotFoundError(thread_id)
    return ThreadInfo(**rows[0])


async def find_owner(database: Database, thread_id: str) -> str | None:
    """Return the id of a thread's user, for the operator's methods, which name no caller."""
    rows = await database.fetch("SELECT user_id FROM threads WHERE id = %s", [thread_id])
    if not rows:
        return None
    owner: str | None = rows[0]["user_id"]
    return owner


async def get(database: Database, thread_id: str, user_id: str, *, agent: str | None = None) -> ThreadInfo:
    """Return the user's thread, or raise."""
    thread = await find(database, thread_id, user_id, agent=agent)
    if thread is None:
        raise ThreadNotFoundError(thread_id)
    return thread


async def get_details(
    database: Database, thread_id: str, user_id: str, *, agent: AgentNames | None = None
) -> ThreadDetails:
    """Return the user's thread with its metadata and status, or raise."""
    rows = await database.fetch(
        f"SELECT {_DETAILS_COLUMNS} FROM threads WHERE id = %s AND user_id = %s AND {_OF_AGENT}",
        [thread_id, user_id, _names(agent)],
    )
    if not rows:
        raise ThreadNotFoundError(thread_id)
    return ThreadDetails(**rows[0])


async def of_user(
    database: Database, user_id: str, limit: int | None, offset: int = 0, *, agent: str | None = None
) -> list[ThreadInfo]:
    """List the user's threads, the most recently used first. With no limit, the temporary ones are included."""
    include_temporary = limit is None
    rows = await database.fetch(
        f"SELECT {_INFO_COLUMNS} FROM threads WHERE user_id = %s AND {_OF_AGENT} AND (%s OR NOT temporary)"
        " ORDER BY updated_at DESC, id LIMIT %s OFFSET %s",
        [user_id, _names(agent), include_temporary, limit, offset],
    )
    return [ThreadInfo(**row) for row in rows]


async def search(
    database: Database, query: ThreadQuery, sort_by: SortColumn, *, descending: bool, limit: int, offset: int
) -> AsyncIterator[ThreadDetails]:
    """Yield one page of the threads that match. One with large metadata is read only when its turn comes."""
    where, params = query.to_sql()
    order: str = sort_by
    if descending:
        order += " DESC"
    columns = _DETAILS_COLUMNS.replace("metadata", f"{only_if_small('metadata')} AS metadata")
    rows = await database.fetch(
        f"SELECT {columns} FROM threads WHERE {where} ORDER BY {order}, id LIMIT %s OFFSET %s",
        [*params, limit, offset],
    )
    for row in rows:
        if row["metadata"] is not None:
            yield ThreadDetails(**row)
            continue
        with contextlib.suppress(ThreadNotFoundError):  # It may have been deleted since.
            yield await get_details(database, row["id"], query.user_id)


async def count(database: Database, query: ThreadQuery) -> int:
    """Count the threads that match."""
    where, params = query.to_sql()
    [row] = await database.fetch(f"SELECT count(*) FROM threads WHERE {where}", params)
    return int(row["count"])


async def create(
    database: Database,
    thread_id: str,
    user_id: str,
    metadata: dict[str, Any],
    ttl: timedelta | None,
    title: str = "",
    *,
    agent: str,
    awaits_graph: bool = False,
) -> ThreadDetails | None:
    """Create a thread. Return None if the id is taken."""
    params = {
        "id": thread_id,
        "user_id": user_id,
        "agent": agent,
        "awaits_graph": awaits_graph,
        "metadata": Jsonb(metadata),
        "ttl": ttl,
        "title": title,
    }
    started = time.monotonic()
    is_retry = False

    async def work(connection: Connection) -> list[dict[str, Any]]:
        nonlocal is_retry
        may_be_committed = is_retry
        is_retry = True
        cursor = await connection.execute(
            "INSERT INTO threads (id, user_id, agent, awaits_graph, metadata, ttl, title)"
            " VALUES (%(id)s, %(user_id)s, %(agent)s, %(awaits_graph)s, %(metadata)s, %(ttl)s, %(title)s)"
            f" ON CONFLICT DO NOTHING RETURNING {_DETAILS_COLUMNS}",
            params,
        )
        if may_be_committed and not cursor.rowcount:
            # The same thread, made since this call began, is the one that an earlier try made.
            cursor = await connection.execute(
                f"SELECT {_DETAILS_COLUMNS} FROM threads WHERE id = %(id)s AND user_id = %(user_id)s"
                " AND agent = %(agent)s AND metadata = %(metadata)s"
                " AND created_at > now() - make_interval(secs => %(seconds)s)",
                params | {"seconds": time.monotonic() - started + _RETRY_MARGIN_SECONDS},
            )
        return await cursor.fetchall()

    rows = await database.run(work)
    if not rows:
        return None
    return ThreadDetails(**rows[0])


async def inherit_calls(database: Database, thread_id: str, message_ids: dict[str, str | None]) -> None:
    """Note, on a copy, the calls that its original had started: the message that made each, by the call's key."""
    if message_ids:
        await database.fetch("UPDATE threads SET inherited_calls = %s WHERE id = %s", [Jsonb(message_ids), thread_id])


async def create_if_missing(
    connection: Connection, thread_id: str, user_id: str, *, agent: str, temporary: bool
) -> None:
    """Create a thread in the caller's transaction. A temporary thread is listed nowhere, and expires soon."""
    ttl = None
    if temporary:
        ttl = _TEMPORARY_TTL
    await connection.execute(
        "INSERT INTO threads (id, user_id, agent, temporary, ttl) VALUES (%s, %s, %s, %s, %s) ON CONFLICT DO NOTHING",
        [thread_id, user_id, agent, temporary, ttl],
    )


async def lock_for_new_run(
    connection: Connection, thread_id: str, user_id: str, *, agent: str, served: list[str], assistant_id: str | None
) -> LockedThread:
    """Lock the user's thread until the caller's transaction ends, and mark it as used.

    It may be the thread of any `served` agent. If it awaits its graph, it becomes `agent`'s.
    The lock puts a thread's new runs in order, and keeps the thread from expiring meanwhile.
    """
    # The statement also counts in `runs`, which saves every turn a round trip.
    cursor = await connection.execute(
        f"""
        UPDATE threads SET
            updated_at = now(), assistant_id = %(assistant_id)s,
            agent = CASE WHEN awaits_graph THEN %(agent)s ELSE agent END, awaits_graph = false
        WHERE id = %(thread_id)s AND user_id = %(user_id)s AND coalesce({OWNING_AGENT} = ANY(%(served)s), true)
        RETURNING coalesce(lease_until > now(), false) AS is_leased, coalesce({OWNING_AGENT}, %(agent)s) AS agent,
            (SELECT count(*) FROM runs WHERE user_id = %(user_id)s AND job_id IS NOT NULL) AS users_open_runs
        """,
        {"thread_id": thread_id, "user_id": user_id, "agent": agent, "served": served, "assistant_id": assistant_id},
    )
    row = await cursor.fetchone()
    if row is None:
        raise ThreadNotFoundError(thread_id)
    return LockedThread(**row)


async def update(
    database: Database,
    thread_id: str,
    user_id: str,
    metadata: dict[str, Any],
    ttl: timedelta | None,
    title: str = "",
    *,
    agent: AgentNames,
) -> ThreadDetails:
    """Merge `metadata` in key by key, and set the time to live and the title if they are given.

    A new title alone does not count as use, so the thread keeps its place in the list.
    """
    only_renamed = bool(title) and not (metadata or ttl)
    rows = await database.fetch(
        "UPDATE threads SET metadata = metadata || %s, ttl = coalesce(%s, ttl),"
        " title = coalesce(nullif(%s, ''), title), updated_at = CASE WHEN %s THEN updated_at ELSE now() END"
        f" WHERE id = %s AND user_id = %s AND {_OF_AGENT} RETURNING {_DETAILS_COLUMNS}",
        [Jsonb(metadata), ttl, title, only_renamed, thread_id, user_id, _names(agent)],
    )
    if not rows:
        raise ThreadNotFoundError(thread_id)
    return ThreadDetails(**rows[0])


async def delete(database: Database, thread_ids: list[str], user_id: str | None = None) -> None:
    """Delete the threads, all but their audit, and stop their runs. With `user_id`, delete only that user's."""
    await _delete_where(database, "id = ANY(%s) AND coalesce(user_id = %s, true)", [thread_ids, user_id])


async def delete_expired(database: Database, ttl_days: float | None, *, agent: AgentNames) -> None:
    """Delete the threads that have been idle for longer than their own time to live, or the agent's `ttl_days`."""
    too_old = "ttl IS NOT NULL AND updated_at < now() - ttl"
    params = []
    if ttl_days:
        too_old = f"({too_old}) OR ({_OF_AGENT} AND updated_at < now() - {ttl_days:f} * interval '1 day')"
        params.append(_names(agent))
    expired = f"({too_old}) AND coalesce(lease_until < now(), true) AND NOT {_HAS_OPEN_RUN}"
    while True:
        rows = await database.fetch(f"SELECT id FROM threads WHERE {expired} LIMIT {_EXPIRY_BATCH}", params)
        if not rows:
            return
        # The condition is checked again, since a thread may have been used since it was selected.
        await _delete_where(database, f"id = ANY(%s) AND {expired}", [[row["id"] for row in rows], *params])


async def _delete_where(database: Database, condition: str, params: list[Any]) -> None:
    leased = await database.fetch(f"SELECT lease FROM threads WHERE {condition} AND lease IS NOT NULL", params)
    if leased:
        await leases.terminate_transactions(database, [row["lease"] for row in leased])

    async def work(connection: Connection) -> None:
        async with connection.transaction():
            # The thread's row goes first, which waits for writes in flight and fences all later ones.
            deleted = await connection.execute(f"DELETE FROM threads WHERE {condition} RETURNING id", params)
            ids = [row["id"] async for row in deleted]
            await checkpoints.delete_of_threads(connection, ids)
            await approvals.forget_threads(connection, ids)
            await nested_calls.forget_threads(connection, ids)
            await ledger.forget_threads(connection, ids)

    await database.run(work)
