"""The checkpointer."""

from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple, DeltaChannelHistory
from langgraph.checkpoint.postgres.base import BasePostgresSaver

from treadle import loops
from treadle.errors import TreadleError
from treadle.store import threads
from treadle.store.connection import Connection
from treadle.store.database import Database, Work
from treadle.store.leases import Lease
from treadle.store.stock import FencedSaver

T = TypeVar("T")


class Saver(BasePostgresSaver):
    """LangGraph's saver, usable from any thread or loop. It writes only under a lease.

    Each operation gets a stock saver of its own, since a shared one serialises every query.
    """

    def __init__(self, database: Database, lease: Lease | None = None) -> None:
        super().__init__()
        self._database = database
        self._lease = lease

    def _on(self, connection: Connection) -> FencedSaver:
        saver = FencedSaver(connection, serde=self.serde)
        saver.lease = self._lease.token if self._lease else None
        return saver

    async def _write(self, work: Work[T]) -> T:
        if self._lease is None:
            raise TreadleError("Write to a thread through its graph, which takes the thread's lease.")
        return await loops.acall(self._lease.finish(self._database.run(work)))

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return await self._database.run(lambda connection: self._on(connection).aget_tuple(config))

    async def _list(self, config: RunnableConfig | None, options: dict[str, Any]) -> Sequence[CheckpointTuple]:
        async def work(connection: Connection) -> Sequence[CheckpointTuple]:
            return [saved async for saved in self._on(connection).alist(config, **options)]

        return await self._database.run(work)

    async def alist(self, config: RunnableConfig | None, **options: Any) -> AsyncIterator[CheckpointTuple]:
        for saved in await self._list(config, options):
            yield saved

    async def aget_delta_channel_history(self, **options: Any) -> Mapping[str, DeltaChannelHistory]:
        return await self._database.run(lambda c: self._on(c).aget_delta_channel_history(**options))

    async def aput(self, *args: Any, **options: Any) -> RunnableConfig:
        stored = await self._write(lambda connection: self._on(connection).aput(*args, **options))
        if self._lease and not stored["configurable"]["checkpoint_ns"]:
            self._lease.checkpoint_id = stored["configurable"]["checkpoint_id"]
        return stored

    async def aput_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        if self._lease and any(channel == "__interrupt__" for channel, _ in writes):
            self._lease.status = "interrupted"
        await self._write(lambda c: self._on(c).aput_writes(config, writes, task_id, task_path))

    async def adelete_thread(self, thread_id: str) -> None:
        await threads.delete(self._database, [str(thread_id)])

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return loops.call(self.aget_tuple(config))

    def list(self, config: RunnableConfig | None, **options: Any) -> Iterator[CheckpointTuple]:
        return iter(loops.call(self._list(config, options)))

    def get_delta_channel_history(self, **options: Any) -> Mapping[str, DeltaChannelHistory]:
        return loops.call(self.aget_delta_channel_history(**options))

    def put(self, *args: Any, **options: Any) -> RunnableConfig:
        return loops.call(self.aput(*args, **options))

    def put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        loops.call(self.aput_writes(config, writes, task_id, task_path))

    def delete_thread(self, thread_id: str) -> None:
        loops.call(self.adelete_thread(thread_id))
