"""Pruning a thread, which keeps its present state and deletes its history."""

from typing import Any

from langgraph.checkpoint.base import CheckpointTuple
from langgraph.pregel import Pregel

from treadle import private
from treadle.errors import ConflictError
from treadle.store import checkpoints
from treadle.store.checkpoint_rows import NewRows
from treadle.store.connection import Connection
from treadle.store.database import Database
from treadle.store.leases import Lease

_SELECT_BEGUN_RUN = """
SELECT FROM threads JOIN runs ON (runs.user_id, runs.thread_id) = (threads.user_id, threads.id)
WHERE threads.id = %s AND job_id IS NOT NULL AND started_at IS NOT NULL
"""


async def keep_latest(database: Database, lease: Lease, graph: Pregel[Any, Any, Any, Any]) -> None:
    """Delete all of the leased thread's checkpoints but the latest, or raise ConflictError and delete nothing.

    `graph` is the thread's own, on the lease's saver. What the thread is paused at stays, in subgraphs too.
    So does the state of a subgraph that keeps it from call to call, with its history if it has a `DeltaChannel`.
    """
    saver: Any = graph.checkpointer
    latest = await saver.aget_tuple({"configurable": {"thread_id": lease.thread_id}})
    if latest is None:
        return
    replayed = await private.replayed_values(graph, latest)
    _check_nothing_is_lost(lease.thread_id, latest, replayed)
    snapshots = [channel for channel, value in replayed.items() if private.is_delta_snapshot(value)]
    rows = NewRows()
    for channel, value in replayed.items():
        version = str(latest.checkpoint["channel_versions"][channel])
        rows.blobs.append((lease.thread_id, "", channel, version, *saver.serde.dumps_typed(value)))

    async def work(connection: Connection) -> None:
        async with connection.transaction():
            await lease.fence(connection)
            # A run that waits to be taken over needs its checkpoints, to know how far it came and to roll back.
            begun = await connection.execute(_SELECT_BEGUN_RUN, [lease.thread_id])
            if begun.rowcount:
                raise ConflictError(f"Thread {lease.thread_id!r} has a run in progress. Prune it once that has ended.")
            if rows:
                await connection.execute(*rows.insert())
            await checkpoints.delete_earlier(connection, lease, latest, snapshots)

    await lease.finish(database.run(work))


def _check_nothing_is_lost(thread_id: str, latest: CheckpointTuple, replayed: dict[str, Any]) -> None:
    """Raise if a channel lives only in the history, and the graph has no reducer to rebuild it with."""
    metadata: Any = latest.metadata
    written = metadata.get(private.DELTA_COUNTERS, {}).keys() & latest.checkpoint["channel_versions"].keys()
    unknown = sorted(written - latest.checkpoint["channel_values"].keys() - replayed.keys())
    if unknown:
        raise ConflictError(
            f"Thread {thread_id!r} was not pruned: its history holds the channel {unknown[0]!r}, "
            "which its graph does not have now."
        )
