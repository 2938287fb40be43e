"""The `threads` table: whose each thread is, its metadata and its time to live.

`leases.py` owns the two lease columns, and writes the few others that change in the same statement.

A function that takes an `agent`, or a list of them, finds only their threads. `first_agent.py` says whose those with no
name are. The operator's commands pass no agent, and find every agent's.
"""

import time
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal

from psycopg.types.json import Jsonb

from treadle.errors import ConflictError, ThreadNotFoundError
from treadle.settings import ThreadTtl
from treadle.state.messages import new_id
from treadle.store import approvals, checkpoints, leases, ledger, nested_calls
from treadle.store.connection import Connection
from treadle.store.database import Database
from treadle.store.first_agent import OWNING_AGENT

ThreadStatus = Literal["idle", "busy", "interrupted", "error"]
AgentNames = str | list[str]

_TEMPORARY_TTL = ThreadTtl(timedelta(hours=1))
_EXPIRY_BATCH = 500
_RETRY_MARGIN_SECONDS = 1.0

# This reads `runs`, so that a search or a delete sees a thread and its open runs at the same moment.
_HAS_OPEN_RUN = """EXISTS (
    SELECT FROM runs WHERE runs.user_id = threads.user_id AND thread_id = threads.id AND job_id IS NOT NULL
)"""
_AWAITS_SOMEONE = """EXISTS (
    SELECT FROM schedules WHERE thread_id = threads.id AND kind <> 'updates' AND due_at IS NOT NULL
) OR EXISTS (
    SELECT FROM ledger WHERE ledger.user_id = threads.user_id AND thread_id = threads.id
        AND stage = 'waiting' AND outcome = 'running'
)"""
STATUS = f"CASE WHEN lease_until > now() OR {_HAS_OPEN_RUN} THEN 'busy' ELSE status END"
OF_AGENT = f"coalesce({OWNING_AGENT} = ANY(%s::text[]), true)"
_INFO_COLUMNS = "id, user_id, title, created_at, updated_at"
DETAILS_COLUMNS = (
    f"id, title, metadata, {STATUS} AS status, created_at, updated_at,"
    f" {OWNING_AGENT} AS agent, awaits_graph, assistant_id, ttl, prune_after"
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
    ttl: timedelta | None
    prune_after: timedelta | None

    @property
    def shown_metadata(self) -> dict[str, Any]:
        """Its metadata, with its graph and its assistant once it has them."""
        if self.awaits_graph or self.agent is None:
            return self.metadata
        return {"graph_id": self.agent, "assistant_id": self.assistant_id or self.agent} | self.metadata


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


def ttl_columns(ttl: ThreadTtl | None) -> dict[str, timedelta | None]:
    """Return a time to live as the values of its columns.

    Each strategy has its own column, since a worker of release 0.1.0 deletes any thread whose `ttl` has passed.
    """
    if ttl is None:
        return {"ttl": None, "prune_after": None}
    if ttl.strategy == "delete":
        return {"ttl": ttl.idle, "prune_after": None}
    return {"ttl": None, "prune_after": ttl.idle}


async def find(database: Database, thread_id: str, user_id: str, *, agent: str | None = None) -> ThreadInfo | None:
    """Return the user's thread, or None if no one has begun it. Raise if it is another user's or agent's."""
    query = f"SELECT {_INFO_COLUMNS}, {OF_AGENT} AS is_of_agent FROM threads WHERE id = %s"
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


async def find_metadata(database: Database, thread: ThreadInfo) -> dict[str, Any]:
    """Return a thread's metadata, which is empty if the thread has been deleted since it was found."""
    query = "SELECT metadata FROM threads WHERE id = %s AND created_at = %s"
    rows = await database.fetch(query, [thread.id, thread.created_at])
    return next((row["metadata"] for row in rows), {})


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
        f"SELECT {DETAILS_COLUMNS} FROM threads WHERE id = %s AND user_id = %s AND {OF_AGENT}",
        [thread_id, user_id, _names(agent)],
    )
    if not rows:
        raise ThreadNotFoundError(thread_id)
    return ThreadDetails(**rows[0])


async def get_status(connection: Connection, thread_id: str) -> ThreadStatus:
    """Return the status of a thread that the caller's transaction has locked."""
    cursor = await connection.execute(f"SELECT {STATUS} AS status FROM threads WHERE id = %s", [thread_id])
    [row] = await cursor.fetchall()
    status: ThreadStatus = row["status"]
    return status


async def of_user(
    database: Database, user_id: str, limit: int | None, offset: int = 0, *, agent: str | None = None
) -> list[ThreadInfo]:
    """List the user's threads, the most recently used first. With no limit, the temporary ones are included."""
    include_temporary = limit is None
    rows = await database.fetch(
        f"SELECT {_INFO_COLUMNS} FROM threads WHERE user_id = %s AND {OF_AGENT} AND (%s OR NOT temporary)"
        " AND parent_id IS NULL ORDER BY updated_at DESC, id LIMIT %s OFFSET %s",
        [user_id, _names(agent), include_temporary, limit, offset],
    )
    return [ThreadInfo(**row) for row in rows]


async def create(
    database: Database,
    thread_id: str,
    user_id: str,
    metadata: dict[str, Any],
    ttl: ThreadTtl | None,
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
        "title": title,
        **ttl_columns(ttl),
    }
    started = time.monotonic()
    is_retry = False

    async def work(connection: Connection) -> list[dict[str, Any]]:
        nonlocal is_retry
        may_have_committed = is_retry
        is_retry = True
        cursor = await connection.execute(
            "INSERT INTO threads (id, user_id, agent, awaits_graph, metadata, ttl, prune_after, title) VALUES"
            " (%(id)s, %(user_id)s, %(agent)s, %(awaits_graph)s, %(metadata)s, %(ttl)s, %(prune_after)s, %(title)s)"
            f" ON CONFLICT DO NOTHING RETURNING {DETAILS_COLUMNS}",
            params,
        )
        if may_have_committed and not cursor.rowcount:
            # The same thread, made since this call began, is the one that an earlier try made.
            cursor = await connection.execute(
                f"SELECT {DETAILS_COLUMNS} FROM threads WHERE id = %(id)s AND user_id = %(user_id)s"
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
    connection: Connection,
    thread_id: str,
    user_id: str,
    metadata: dict[str, Any],
    ttl: ThreadTtl | None,
    *,
    agent: str,
    temporary: bool,
) -> None:
    """Create a thread in the caller's transaction. A temporary thread is listed nowhere, and expires soon."""
    if temporary:
        ttl = _TEMPORARY_TTL
    await connection.execute(
        "INSERT INTO threads (id, user_id, agent, temporary, metadata, ttl, prune_after)"
        " VALUES (%s, %s, %s, %s, %s, %s, %s) ON CONFLICT DO NOTHING",
        [thread_id, user_id, agent, temporary, Jsonb(metadata), *ttl_columns(ttl).values()],
    )


async def create_background(connection: Connection, parent_id: str, key: str) -> str:
    """Create the temporary thread that a background call holds, and return its id. It goes with its parent."""
    thread_id = new_id()
    await connection.execute(
        "INSERT INTO threads (id, user_id, agent, temporary, ttl, parent_id, background_key)"
        " SELECT %s, user_id, agent, true, %s, id, %s FROM threads WHERE id = %s",
        [thread_id, _TEMPORARY_TTL.idle, key, parent_id],
    )
    return thread_id


async def delete_background(database: Database, parent_id: str, key: str) -> None:
    """Delete a background call's temporary thread, which stops the call."""
    await _delete_where(database, "parent_id = %s AND background_key = %s", [parent_id, key])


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


async def lock_for_timer(
    connection: Connection, thread_id: str, user_id: str, *, agent: str, served: list[str] | None = None
) -> None:
    """Lock the user's thread for a timer of this agent's. If it awaits its graph, it becomes that agent's."""
    cursor = await connection.execute(
        "UPDATE threads SET agent = CASE WHEN awaits_graph THEN %s ELSE agent END, awaits_graph = false"
        f" WHERE id = %s AND user_id = %s AND {OF_AGENT} RETURNING {OWNING_AGENT} AS agent",
        [agent, thread_id, user_id, served or [agent]],
    )
    row = await cursor.fetchone()
    if row is None:
        raise ThreadNotFoundError(thread_id)
    if row["agent"] not in (None, agent):
        raise ConflictError(f"Thread {thread_id!r} belongs to the graph {row['agent']!r}, and not to {agent!r}.")


async def is_temporary(connection: Connection, thread_id: str) -> bool:
    """Return whether the thread was made for one run, and is listed nowhere."""
    cursor = await connection.execute("SELECT FROM threads WHERE id = %s AND temporary", [thread_id])
    return cursor.rowcount == 1


async def keep_temporary(connection: Connection, thread_id: str, delay: timedelta) -> None:
    """Lengthen a temporary thread's life by its run's delay, since a worker of release 0.1.0 knows no timers."""
    await connection.execute("UPDATE threads SET ttl = ttl + %s WHERE id = %s AND temporary", [delay, thread_id])


async def update(
    database: Database,
    thread_id: str,
    user_id: str,
    metadata: dict[str, Any],
    ttl: ThreadTtl | None,
    title: str = "",
    *,
    agent: AgentNames,
) -> ThreadDetails:
    """Merge `metadata` in key by key, and set the time to live and the title if they are given.

    A new title alone does not count as use, so the thread keeps its place in the list.
    """
    only_renamed = bool(title) and not (metadata or ttl)
    columns = ttl_columns(ttl)
    new_ttl = [ttl is None, columns["ttl"], ttl is None, columns["prune_after"]]
    rows = await database.fetch(
        "UPDATE threads SET metadata = metadata || %s,"
        " ttl = CASE WHEN %s THEN ttl ELSE %s END, prune_after = CASE WHEN %s THEN prune_after ELSE %s END,"
        " title = coalesce(nullif(%s, ''), title), updated_at = CASE WHEN %s THEN updated_at ELSE now() END"
        f" WHERE id = %s AND user_id = %s AND {OF_AGENT} RETURNING {DETAILS_COLUMNS}",
        [Jsonb(metadata), *new_ttl, title, only_renamed, thread_id, user_id, _names(agent)],
    )
    if not rows:
        raise ThreadNotFoundError(thread_id)
    return ThreadDetails(**rows[0])


async def delete(database: Database, thread_ids: list[str], user_id: str | None = None) -> None:
    """Delete the threads, all but their audit, and stop their runs. With `user_id`, delete only that user's."""
    await _delete_where(database, "id = ANY(%s) AND coalesce(user_id = %s, true)", [thread_ids, user_id])


async def delete_if_unused(database: Database, thread_id: str, user_id: str, created_at: datetime) -> None:
    """Take back the creation of a thread, unless someone has sent it a run since."""
    has_no_run = "NOT EXISTS (SELECT FROM runs WHERE runs.user_id = threads.user_id AND thread_id = threads.id)"
    condition = f"id = %s AND user_id = %s AND created_at = %s AND {has_no_run}"
    await _delete_where(database, condition, [thread_id, user_id, created_at])


async def delete_expired(database: Database, ttl_days: float | None, *, agent: AgentNames) -> None:
    """Delete the threads that have been idle for longer than their own time to live, or the agent's `ttl_days`."""
    too_old = "ttl IS NOT NULL AND updated_at < now() - ttl"
    params = []
    if ttl_days:
        too_old = f"({too_old}) OR ({OF_AGENT} AND updated_at < now() - {ttl_days:f} * interval '1 day')"
        params.append(_names(agent))
    is_in_use = f"coalesce(lease_until >= now(), false) OR {_HAS_OPEN_RUN} OR {_AWAITS_SOMEONE}"
    expired = f"({too_old}) AND NOT ({is_in_use})"
    while True:
        rows = await database.fetch(f"SELECT id FROM threads WHERE {expired} LIMIT {_EXPIRY_BATCH}", params)
        if not rows:
            return
        # The condition is checked again, since a thread may have been used since it was selected.
        await _delete_where(database, f"id = ANY(%s) AND {expired}", [[row["id"] for row in rows], *params])


async def claim_for_pruning(database: Database, *, agent: AgentNames) -> tuple[str, ThreadDetails] | None:
    """Return a thread that is due to lose its history, and its user. It is not returned again until it is used."""
    rows = await database.fetch(
        f"""
        UPDATE threads SET pruned_at = now() WHERE id = (
            SELECT id FROM threads
            WHERE prune_after IS NOT NULL AND updated_at < now() - prune_after
                AND coalesce(pruned_at < updated_at, true) AND {OF_AGENT} AND {STATUS} <> 'busy'
            LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED
        ) RETURNING user_id, {DETAILS_COLUMNS}
        """,
        [_names(agent)],
    )
    if not rows:
        return None
    return rows[0].pop("user_id"), ThreadDetails(**rows[0])


async def restore_last_use(database: Database, lease: leases.Lease, used_at: datetime) -> bool:
    """Undo what taking the lease did to the time of the thread's last use. Return False if a run has come since."""
    rows = await database.fetch(
        """
        UPDATE threads SET updated_at = %(used_at)s WHERE id = %(id)s AND lease = %(token)s AND NOT EXISTS (
            SELECT FROM runs
            WHERE runs.user_id = threads.user_id AND thread_id = threads.id AND runs.created_at > %(used_at)s
        ) RETURNING id
        """,
        {"id": lease.thread_id, "token": lease.token, "used_at": used_at},
    )
    return bool(rows)


async def _delete_where(database: Database, condition: str, params: list[Any]) -> None:
    leased = await database.fetch(
        f"WITH doomed AS (SELECT id, lease FROM threads WHERE {condition})"
        " SELECT lease FROM doomed WHERE lease IS NOT NULL"
        " UNION ALL SELECT lease FROM threads WHERE parent_id IN (SELECT id FROM doomed) AND lease IS NOT NULL",
        params,
    )
    if leased:
        await leases.terminate_transactions(database, [row["lease"] for row in leased])

    async def work(connection: Connection) -> None:
        async with connection.transaction():
            # The thread's row goes first, which waits for writes in flight and fences all later ones.
            deleted = await connection.execute(
                f"DELETE FROM threads WHERE {condition}"
                " RETURNING id || ARRAY(SELECT id FROM threads AS child WHERE parent_id = threads.id) AS ids",
                params,
            )
            ids = [each async for row in deleted for each in row["ids"]]
            await checkpoints.delete_of_threads(connection, ids)
            await approvals.forget_threads(connection, ids)
            await nested_calls.forget_threads(connection, ids)
            await ledger.forget_threads(connection, ids)

    await database.run(work)
