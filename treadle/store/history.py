"""A thread's messages, without reading and validating every one again on each turn.

They are stored as each step's additions. A checkpoint's past never changes, so a process remembers the
past that it last read, and reads only the steps since. Another process's turns are simply more steps.
"""

import pickle
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from cachetools import LRUCache
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import DeltaChannelHistory, PendingWrite, writes_sort_key
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.serde.base import SerializerProtocol

from treadle.store.connection import Connection

_CHANNEL = "messages"
_CACHE_BYTES = 64_000_000
_STEPS = f"""
SELECT c.checkpoint_id, c.parent_checkpoint_id, w.task_path, w.task_id, w.idx, w.type, w.blob,
    c.checkpoint->'channel_values' ? '{_CHANNEL}' AS snapshot
FROM checkpoints AS c LEFT JOIN LATERAL (
    SELECT * FROM checkpoint_writes
    WHERE (thread_id, checkpoint_ns, checkpoint_id, channel) = (c.thread_id, '', c.checkpoint_id, '{_CHANNEL}')
    OFFSET 0 -- or the planner may read every write of the thread
) AS w ON true
WHERE c.thread_id = %s AND c.checkpoint_ns = '' AND c.checkpoint_id BETWEEN %s AND %s
"""


@dataclass(frozen=True)
class _Past:
    """What came before a checkpoint. Pickled, so that each reader gets objects of its own to change."""

    checkpoint_id: str
    first: bytes
    """The history as it was first read."""
    later: tuple[bytes, ...] = ()
    """The writes that each later read has added."""

    def size(self) -> int:
        return 1000 + len(self.first) + sum(map(len, self.later))

    def extended(self, checkpoint_id: str, added: list[PendingWrite]) -> "_Past":
        """Return the past of a later checkpoint, to which these writes lead."""
        if not added:
            return _Past(checkpoint_id, self.first, self.later)
        return _Past(checkpoint_id, self.first, (*self.later, pickle.dumps(added)))

    def load(self) -> DeltaChannelHistory:
        history: DeltaChannelHistory = pickle.loads(self.first)
        history["writes"] += [write for part in self.later for write in pickle.loads(part)]
        return history


class HistoryCache:
    """The messages that this process last read of each thread. It is used on the main loop only."""

    def __init__(self) -> None:
        self._pasts: LRUCache[str, _Past] = LRUCache(_CACHE_BYTES, _Past.size)

    async def read(
        self, connection: Connection, serde: SerializerProtocol, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        """Return what the stock saver's `aget_delta_channel_history` gives."""
        address = config["configurable"]
        stock = partial(AsyncPostgresSaver(connection, serde=serde).aget_delta_channel_history, config=config)
        thread_id = address["thread_id"]
        checkpoint_id = address.get("checkpoint_id")
        known = self._pasts.get(thread_id)
        if _CHANNEL not in channels or address.get("checkpoint_ns") or not checkpoint_id:
            return await stock(channels=channels)
        if known and checkpoint_id < known.checkpoint_id:  # The next turn will not start from this older one.
            return await stock(channels=channels)

        added = None
        if known:
            added = await _writes_between(connection, serde, thread_id, known.checkpoint_id, checkpoint_id)
        if known and added is not None:
            found = {**await stock(channels=[name for name in channels if name != _CHANNEL])}
            found[_CHANNEL] = known.load()
            found[_CHANNEL]["writes"] += added
            past = known.extended(checkpoint_id, added)
        else:
            found = {**await stock(channels=channels)}
            past = _Past(checkpoint_id, pickle.dumps(found[_CHANNEL]))
        if past.size() <= _CACHE_BYTES:
            self._pasts[thread_id] = past
        return found


async def _writes_between(
    connection: Connection, serde: SerializerProtocol, thread_id: str, start: str, end: str
) -> list[PendingWrite] | None:
    """Return the writes that lead from one checkpoint to the other, or None if none do, or they pass a snapshot."""
    rows = await (await connection.execute(_STEPS, [thread_id, start, end], binary=True)).fetchall()
    parents = {row["checkpoint_id"]: row["parent_checkpoint_id"] for row in rows if not row["snapshot"]}
    path = [end]
    while path[-1] != start and path[-1] in parents:
        path.append(parents[path[-1]])
    if path[-1] not in parents:
        return None
    steps = set(path[1:])
    added = [row for row in rows if row["checkpoint_id"] in steps and row["blob"] is not None]
    added.sort(key=lambda row: (row["checkpoint_id"], writes_sort_key(row["task_path"], row["task_id"], row["idx"])))
    return [(row["task_id"], _CHANNEL, serde.loads_typed((row["type"], row["blob"]))) for row in added]
