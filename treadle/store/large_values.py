"""Reading the values that checkpoints and writes name by id. A process remembers each thread's latest."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cachetools import LRUCache
from langgraph.checkpoint.base import CheckpointTuple, DeltaChannelHistory
from langgraph.checkpoint.serde.base import SerializerProtocol

from treadle.store import checkpoint_values
from treadle.store.checkpoint_values import TYPE_PREFIX, Place, Value, is_lasting, size_of
from treadle.store.connection import Connection

_CACHE_BYTES = 64_000_000


@dataclass(frozen=True)
class Reference:
    """Stands for a value until its bytes have been read."""

    type: str
    id: bytes


class WithReferences(SerializerProtocol):
    """A serialiser that loads a row which holds only an id as a `Reference`."""

    def __init__(self, serde: SerializerProtocol) -> None:
        self._serde = serde

    def dumps_typed(self, obj: Any) -> tuple[str, bytes]:
        return self._serde.dumps_typed(obj)

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        kind, blob = data
        if kind.startswith(TYPE_PREFIX):
            return Reference(kind.removeprefix(TYPE_PREFIX), blob)
        return self._serde.loads_typed(data)


class ValueCache:
    """The last value of each lasting channel of recent threads. It is used on the main loop only.

    It is asked only for an id that was just read from the database, so it cannot bring back what was deleted.
    """

    def __init__(self) -> None:
        self._threads: LRUCache[str, dict[Place, Value]] = LRUCache(_CACHE_BYTES, _total_size)

    def remember(self, thread_id: str, place: Place, value: Value) -> None:
        """Keep a channel's value, unless its namespace is that of a single call of a subgraph."""
        latest = self._threads.get(thread_id, {}) | {place: value}
        if is_lasting(place) and _total_size(latest) <= _CACHE_BYTES:
            self._threads[thread_id] = latest

    async def read(self, connection: Connection, thread_id: str, loaded: Iterable[Any]) -> Mapping[bytes, Value]:
        """Return the values of the references among what was loaded."""
        ids = [each.id for each in loaded if isinstance(each, Reference)]
        if not ids:
            return {}
        return await checkpoint_values.read(connection, thread_id, ids, self._threads.get(thread_id, {}).values())


def _total_size(latest: dict[Place, Value]) -> int:
    return 1000 + sum(map(size_of, latest.values()))


def contents(saved: CheckpointTuple) -> list[Any]:
    """Return the values of a checkpoint's channels and writes."""
    return [*saved.checkpoint["channel_values"].values(), *(value for _, _, value in saved.pending_writes or ())]


def history_contents(history: DeltaChannelHistory) -> list[Any]:
    """Return the values of a `DeltaChannel`'s seed and writes."""
    return [history.get("seed"), *(value for _, _, value in history["writes"])]


@dataclass(frozen=True)
class Resolver:
    """Replaces references with objects. Each gets objects of its own, which a node may change."""

    serde: SerializerProtocol
    values: Mapping[bytes, Value]

    def value(self, loaded: Any) -> Any:
        if isinstance(loaded, Reference):
            return self.serde.loads_typed((loaded.type, self.values[loaded.id].data))
        return loaded

    def checkpoint(self, saved: CheckpointTuple) -> CheckpointTuple:
        channels = saved.checkpoint["channel_values"]
        saved.checkpoint["channel_values"] = {name: self.value(loaded) for name, loaded in channels.items()}
        return saved._replace(pending_writes=self._writes(saved.pending_writes or ()))

    def history(self, history: DeltaChannelHistory) -> DeltaChannelHistory:
        if not self.values:
            return history
        resolved: DeltaChannelHistory = {"writes": self._writes(history["writes"])}
        if "seed" in history:
            resolved["seed"] = self.value(history["seed"])
        return resolved

    def _writes(self, writes: Sequence[tuple[str, str, Any]]) -> list[tuple[str, str, Any]]:
        return [(task_id, channel, self.value(loaded)) for task_id, channel, loaded in writes]
