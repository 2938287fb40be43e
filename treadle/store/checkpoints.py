"""Treadle's own statements on LangGraph's checkpoint tables: finding a run's checkpoints, and deleting them.

Checkpoints are inserted only by the saver, with the statements in `checkpoint_rows.py`.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from uuid import UUID

from langgraph.checkpoint.base import CheckpointTuple
from psycopg.types.json import Jsonb

from treadle import private
from treadle.store import checkpoint_values
from treadle.store.connection import Connection
from treadle.store.database import Database
from treadle.store.leases import Lease

FOLLOW_UP = "treadle_follow_up"
"""A key in the metadata of the checkpoints in which a graph replies to updates. They go on with the turn before."""

LAST_UPDATE = "__last_update"
"""A key in a checkpoint's metadata: the number of the last thread update that its branch has had.

LangGraph copies no key that begins so from a run's config, so no caller can set it.
"""

# A repair that closes the previous turn carries the run's id too, but is no part of the run.
_BELONGS_TO_RUN = "metadata->>'run_id' = %(run_id)s AND metadata->>'source' <> 'update'"

_SELECT_PROGRESS = f"""
SELECT max(checkpoint_id) FILTER (WHERE {_BELONGS_TO_RUN}) AS last_of_run, max(checkpoint_id) AS last_of_thread
FROM checkpoints WHERE thread_id = %(thread_id)s AND checkpoint_ns = ''
"""
# If the run branched, its repairs go too, or the last of them would become the thread's latest checkpoint.
# It branched if another checkpoint lies between its first one and that one's parent.
_DELETE_OF_RUN = f"""
WITH of_graph AS (
    SELECT checkpoint_id, parent_checkpoint_id, coalesce(metadata->>'run_id' = %(run_id)s, false) AS is_own
    FROM checkpoints WHERE thread_id = %(thread_id)s AND checkpoint_ns = ''
), first AS (
    SELECT * FROM of_graph WHERE is_own ORDER BY checkpoint_id LIMIT 1
), branched AS (
    SELECT FROM first, (SELECT max(checkpoint_id) AS id FROM of_graph WHERE NOT is_own) AS previous
    WHERE previous.id > first.parent_checkpoint_id AND previous.id < first.checkpoint_id
), deleted AS (
    DELETE FROM checkpoints WHERE thread_id = %(thread_id)s
        AND ({_BELONGS_TO_RUN} OR metadata->>'run_id' = %(run_id)s AND EXISTS (TABLE branched))
    RETURNING checkpoint_id
)
DELETE FROM checkpoint_writes WHERE thread_id = %(thread_id)s AND checkpoint_id IN (TABLE deleted)
"""
# `NOT IN` would take quadratic time once the thread's versions outgrew the memory for a hash.
_DELETE_UNUSED_BLOBS = """
DELETE FROM checkpoint_blobs WHERE thread_id = %(thread_id)s AND (checkpoint_ns, channel, version) IN (
    SELECT checkpoint_ns, channel, version FROM checkpoint_blobs WHERE thread_id = %(thread_id)s
    EXCEPT
    SELECT checkpoint_ns, key, value FROM checkpoints, jsonb_each_text(checkpoint->'channel_versions')
    WHERE thread_id = %(thread_id)s
)
"""
# The writes of a `Command` are those of no task, and so have the nil UUID.
# One that begins a thread is its first input too, and its writes come before that.
_SELECT_STEERED = """
WITH latest_input AS (
    SELECT coalesce(max(checkpoint_id), '') AS id FROM checkpoints
    WHERE thread_id = %(thread_id)s AND checkpoint_ns = '' AND metadata->>'source' = 'input'
        AND metadata->>'step' <> '-1'
)
SELECT EXISTS (
    SELECT FROM checkpoints, latest_input WHERE thread_id = %(thread_id)s AND checkpoint_id > latest_input.id
        AND metadata->>'source' IN ('update', 'fork')
) OR EXISTS (
    SELECT FROM checkpoint_writes, latest_input WHERE thread_id = %(thread_id)s AND checkpoint_id >= latest_input.id
        AND task_id = '00000000-0000-0000-0000-000000000000' AND channel <> '__resume__'
) AS is_steered
"""
_REPLACE_COMMAND_WRITE = """
UPDATE checkpoint_writes SET type = %(type)s, blob = %(blob)b
WHERE thread_id = %(thread_id)s AND checkpoint_ns = '' AND checkpoint_id = %(checkpoint_id)s
    AND task_id = '00000000-0000-0000-0000-000000000000' AND channel = %(channel)s
"""
_COPY_THREAD = f"""
WITH source AS (
    SELECT id FROM threads WHERE id = %(source_id)s AND user_id = %(user_id)s
), steps AS (
    INSERT INTO checkpoints (thread_id, checkpoint_ns, checkpoint_id, parent_checkpoint_id, type, checkpoint, metadata)
    SELECT %(copy_id)s, checkpoint_ns, checkpoint_id, parent_checkpoint_id, type, checkpoint, metadata - 'thread_id'
    FROM checkpoints WHERE thread_id IN (TABLE source)
), blobs AS (
    INSERT INTO checkpoint_blobs (thread_id, checkpoint_ns, channel, version, type, blob)
    SELECT %(copy_id)s, checkpoint_ns, channel, version, type, blob
    FROM checkpoint_blobs WHERE thread_id IN (TABLE source)
), writes AS (
    INSERT INTO checkpoint_writes
        (thread_id, checkpoint_ns, checkpoint_id, task_id, task_path, idx, channel, type, blob)
    SELECT %(copy_id)s, checkpoint_ns, checkpoint_id, task_id, task_path, idx, channel, type, blob
    FROM checkpoint_writes WHERE thread_id IN (TABLE source)
)
{checkpoint_values.COPY_OF_THREAD}
"""
_MAKE_FIRST = f"""
UPDATE checkpoints SET
    parent_checkpoint_id = NULL, metadata = metadata - '{private.DELTA_COUNTERS}',
    checkpoint = jsonb_set(checkpoint, '{{channel_values}}', checkpoint->'channel_values' || %(marks)s)
WHERE thread_id = %(thread_id)s AND checkpoint_ns = '' AND checkpoint_id = %(latest)s
"""
# A subgraph's namespace has a colon if it lasts for one call. Without one, it keeps its state from call to call.
_DELETE_EARLIER = f"""
WITH steps AS (
    SELECT checkpoint_ns, checkpoint_id,
        checkpoint_id >= %(latest)s OR coalesce(metadata->'parents'->>'' = %(latest)s, false) AS is_current,
        metadata ? '{private.DELTA_COUNTERS}' AS needs_ancestors
    FROM checkpoints WHERE thread_id = %(thread_id)s
), judged AS (
    SELECT checkpoint_ns, checkpoint_id, CASE
        WHEN checkpoint_ns = '' THEN is_current
        WHEN checkpoint_ns LIKE '%%:%%' THEN bool_or(is_current) OVER graph
        ELSE is_current OR checkpoint_id = max(checkpoint_id) OVER graph OR bool_or(needs_ancestors) OVER graph
    END AS is_kept
    FROM steps WINDOW graph AS (PARTITION BY checkpoint_ns)
)
DELETE FROM checkpoints WHERE thread_id = %(thread_id)s
    AND (checkpoint_ns, checkpoint_id) IN (SELECT checkpoint_ns, checkpoint_id FROM judged WHERE NOT is_kept)
"""
_FORGET_DELETED_PARENTS = """
UPDATE checkpoints AS c SET parent_checkpoint_id = NULL
WHERE thread_id = %(thread_id)s AND parent_checkpoint_id IS NOT NULL AND NOT EXISTS (
    SELECT FROM checkpoints
    WHERE (thread_id, checkpoint_ns, checkpoint_id) = (c.thread_id, c.checkpoint_ns, c.parent_checkpoint_id)
)
"""
_DELETE_UNUSED_WRITES = """
DELETE FROM checkpoint_writes AS w WHERE thread_id = %(thread_id)s AND NOT EXISTS (
    SELECT FROM checkpoints
    WHERE (thread_id, checkpoint_ns, checkpoint_id) = (w.thread_id, w.checkpoint_ns, w.checkpoint_id)
)
"""

_SELECT_ANCESTRY = f"""
WITH RECURSIVE ancestry AS (
    SELECT checkpoint_id, parent_checkpoint_id, metadata FROM checkpoints
    WHERE thread_id = %(thread_id)s AND checkpoint_ns = '' AND checkpoint_id = %(checkpoint_id)s
    UNION ALL
    SELECT parent.checkpoint_id, parent.parent_checkpoint_id, parent.metadata FROM checkpoints AS parent, ancestry
    WHERE thread_id = %(thread_id)s AND checkpoint_ns = '' AND parent.checkpoint_id = ancestry.parent_checkpoint_id
)
SELECT parent_checkpoint_id AS parent_id, metadata->>'source' AS source,
    metadata->>'source' = 'update' AND metadata ? %(mark)s AS is_marked, metadata ? '{FOLLOW_UP}' AS is_follow_up
FROM ancestry ORDER BY checkpoint_id DESC
"""
_SELECT_OFF_BRANCH = """
WITH RECURSIVE branch (id) AS (
    VALUES (%(tip_id)s::text)
    UNION ALL
    SELECT parent_checkpoint_id FROM checkpoints, branch
    WHERE thread_id = %(thread_id)s AND checkpoint_ns = '' AND checkpoint_id = branch.id AND id > %(checkpoint_id)s
)
SELECT NOT EXISTS (SELECT FROM branch WHERE id = %(checkpoint_id)s) AND EXISTS (
    SELECT FROM checkpoints
    WHERE thread_id = %(thread_id)s AND checkpoint_ns = '' AND checkpoint_id <= %(checkpoint_id)s
) AS is_off_branch
"""


@dataclass(frozen=True)
class Ancestor:
    """A checkpoint on the way to another, and how it came from its own parent."""

    parent_id: str | None
    source: str
    is_marked: bool
    is_follow_up: bool


async def list_ancestry(database: Database, thread_id: str, checkpoint_id: str, mark: str) -> list[Ancestor]:
    """Return the steps that led to a checkpoint, the last first. An update is marked if its metadata has that key."""
    params = {"thread_id": thread_id, "checkpoint_id": checkpoint_id, "mark": mark}
    return [Ancestor(**row) for row in await database.fetch(_SELECT_ANCESTRY, params)]


async def find_last_update(database: Database, thread_id: str, checkpoint_id: str) -> int:
    """Return the number of the last thread update that a checkpoint's branch has had, or 0."""
    [row] = await database.fetch(
        f"SELECT coalesce(max((metadata->>'{LAST_UPDATE}')::bigint), 0) AS number FROM checkpoints"
        " WHERE thread_id = %s AND checkpoint_ns = '' AND checkpoint_id = %s",
        [thread_id, checkpoint_id],
    )
    return int(row["number"])


async def is_off_branch(database: Database, thread_id: str, checkpoint_id: str, tip_id: str) -> bool:
    """Whether a checkpoint is neither `tip_id` nor an ancestor of it. One that was pruned came before all the rest."""
    params = {"thread_id": thread_id, "checkpoint_id": checkpoint_id, "tip_id": tip_id}
    [row] = await database.fetch(_SELECT_OFF_BRANCH, params)
    return bool(row["is_off_branch"])


@dataclass(frozen=True)
class RunProgress:
    """What a run has stored in its thread."""

    has_begun: bool
    """The run has stored a checkpoint."""
    is_superseded: bool
    """Something else has stored a checkpoint after the run's last one."""


async def get_run_progress(database: Database, thread_id: str, run_id: UUID) -> RunProgress:
    """Compare the run's last checkpoint with the thread's."""
    [row] = await database.fetch(_SELECT_PROGRESS, {"thread_id": thread_id, "run_id": str(run_id)})
    if row["last_of_run"] is None:
        return RunProgress(has_begun=False, is_superseded=False)
    return RunProgress(has_begun=True, is_superseded=row["last_of_run"] != row["last_of_thread"])


async def is_steered(database: Database, thread_id: str) -> bool:
    """Whether a command, an update or a fork has changed the thread's course since its last input."""
    [row] = await database.fetch(_SELECT_STEERED, {"thread_id": thread_id})
    return bool(row["is_steered"])


async def find_latest_id(connection: Connection, thread_id: str) -> str | None:
    """Return the id of the graph's latest checkpoint."""
    query = "SELECT max(checkpoint_id) AS id FROM checkpoints WHERE thread_id = %s AND checkpoint_ns = ''"
    [row] = await (await connection.execute(query, [thread_id])).fetchall()
    latest: str | None = row["id"]
    return latest


async def list_branch_tips(database: Database, thread_id: str) -> list[str]:
    """List the last checkpoint of each branch. Where two branches part, the one that began first comes first."""
    rows = await database.fetch(
        "SELECT checkpoint_id, parent_checkpoint_id FROM checkpoints"
        " WHERE thread_id = %s AND checkpoint_ns = '' ORDER BY checkpoint_id DESC",
        [thread_id],
    )
    children: dict[str, list[str]] = {row["checkpoint_id"]: [] for row in rows}
    unvisited: list[str] = []
    for row in rows:
        if row["parent_checkpoint_id"] in children:
            children[row["parent_checkpoint_id"]].append(row["checkpoint_id"])
        else:
            unvisited.append(row["checkpoint_id"])  # It is a root.
    tips = []
    while unvisited:
        checkpoint_id = unvisited.pop()
        unvisited += children[checkpoint_id]
        if not children[checkpoint_id]:
            tips.append(checkpoint_id)
    return tips


async def list_lasting_subgraphs(database: Database, thread_id: str) -> list[str]:
    """List the namespaces of the subgraphs that keep their state from call to call."""
    rows = await database.fetch(
        "SELECT DISTINCT checkpoint_ns FROM checkpoints"
        " WHERE thread_id = %s AND checkpoint_ns > '' AND strpos(checkpoint_ns, ':') = 0 ORDER BY 1",
        [thread_id],
    )
    return [row["checkpoint_ns"] for row in rows]


async def copy_thread(database: Database, lease: Lease, source_id: str, user_id: str) -> None:
    """Give the leased thread, which is new, all the checkpoints of another of the user's threads."""

    async def work(connection: Connection) -> None:
        async with connection.transaction():
            await lease.fence(connection)
            await delete_of_threads(connection, [lease.thread_id])  # A first try may have committed.
            params = {"source_id": source_id, "user_id": user_id, "copy_id": lease.thread_id}
            await connection.execute(_COPY_THREAD, params)

    await lease.finish(database.run(work))


async def replace_command_writes(
    database: Database, lease: Lease, checkpoint_id: str, values: Mapping[str, tuple[str, bytes]]
) -> None:
    """Replace what a `Command` wrote to these channels beside a checkpoint. Each value is a type and its bytes."""
    step = {"thread_id": lease.thread_id, "checkpoint_id": checkpoint_id}

    async def work(connection: Connection) -> None:
        async with connection.transaction():
            await lease.fence(connection)
            for channel, (kind, blob) in values.items():
                params = step | {"channel": channel, "type": kind, "blob": blob}
                await connection.execute(_REPLACE_COMMAND_WRITE, params)

    await lease.finish(database.run(work))


async def delete_of_run(database: Database, lease: Lease, run_id: UUID) -> None:
    """Delete a run's checkpoints from the leased thread, with their writes and the values that only they used."""
    params = {"thread_id": lease.thread_id, "run_id": str(run_id)}

    async def work(connection: Connection) -> None:
        async with connection.transaction():
            await lease.fence(connection)
            await connection.execute(_DELETE_OF_RUN, params)
            await _delete_unused(connection, lease)

    await lease.finish(database.run(work))


async def delete_earlier(connection: Connection, lease: Lease, latest: CheckpointTuple, snapshots: list[str]) -> None:
    """Delete what came before the graph's latest checkpoint, in the caller's transaction.

    The caller has stored a blob for each channel that was left to the earlier steps. `snapshots` are those of them
    that are a `DeltaChannel`.
    """
    marks = Jsonb(dict.fromkeys(snapshots, True))
    params = {"thread_id": lease.thread_id, "latest": latest.checkpoint["id"], "marks": marks}
    for statement in (_MAKE_FIRST, _DELETE_EARLIER, _FORGET_DELETED_PARENTS, _DELETE_UNUSED_WRITES):
        await connection.execute(statement, params, prepare=False)
    await _delete_unused(connection, lease)


async def _delete_unused(connection: Connection, lease: Lease) -> None:
    """Delete the blobs and values that nothing uses. Whatever deletes some of a thread's checkpoints must end so."""
    lease.deletions += 1
    await connection.execute(_DELETE_UNUSED_BLOBS, {"thread_id": lease.thread_id}, prepare=False)
    await checkpoint_values.delete_unused(connection, lease.thread_id)


async def delete_of_threads(connection: Connection, thread_ids: list[str]) -> None:
    """Delete all checkpoints of the threads, in the caller's transaction."""
    await connection.execute("DELETE FROM checkpoints WHERE thread_id = ANY(%s)", [thread_ids])
    await connection.execute("DELETE FROM checkpoint_blobs WHERE thread_id = ANY(%s)", [thread_ids])
    await connection.execute("DELETE FROM checkpoint_writes WHERE thread_id = ANY(%s)", [thread_ids])
    await checkpoint_values.delete_of_threads(connection, thread_ids)
