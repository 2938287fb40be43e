"""The checkpointer."""

import contextlib
import copy
import secrets
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from typing import Any, Self, TypeVar

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import WRITES_IDX_MAP, CheckpointTuple, DeltaChannelHistory
from langgraph.checkpoint.postgres.base import BasePostgresSaver

from treadle import loops
from treadle.errors import DatabaseError, LeaseLostError, TreadleError
from treadle.store import history, threads
from treadle.store.connection import Connection
from treadle.store.database import Database, Work
from treadle.store.leases import Lease
from treadle.store.stock import Insert, Inserts, SaverOn

T = TypeVar("T")


class Saver(BasePostgresSaver):
    """LangGraph's saver, usable from any thread or loop. It writes only under a lease.

    Each operation gets a stock saver of its own, since a shared one serialises every query.
    """

    def __init__(self, database: Database) -> None:
        super().__init__()
        self._database = database
        self._histories = history.Histories()
        self._lease: Lease | None = None
        self._runs_alone: Callable[[str], bool] = lambda task_path: False
        self._unsent = Inserts()
        self._latest: list[CheckpointTuple | None] = []

    @contextlib.asynccontextmanager
    async def under(self, lease: Lease, runs_alone: Callable[[str], bool]) -> AsyncIterator[Self]:
        """A saver for one run, which shares this one's memory of histories."""
        saver = copy.copy(self)
        saver._lease, saver._unsent, saver._latest = lease, Inserts(), []
        saver._runs_alone = runs_alone
        try:
            yield saver
        finally:
            with contextlib.suppress(DatabaseError, LeaseLostError):  # as if the run had stopped a moment sooner
                await saver._send()

    def expect(self, latest: CheckpointTuple | None) -> None:
        """Answer the next request for the held thread's latest checkpoint with the one that was just read."""
        self._latest.append(latest)

    async def _send(self, *more: Insert) -> None:
        if self._lease and (inserts := Inserts([*self._unsent, *more])):
            self._unsent.clear()
            self._latest.clear()
            await loops.acall(self._lease.finish(self._database.fetch(*inserts.fenced(self._lease.token))))

    async def _read(self, work: Work[T]) -> T:
        await self._send()
        return await self._database.run(work)

    def _held(self) -> Lease:
        if self._lease is None:
            raise TreadleError("Write to a thread through its graph, which takes the thread's lease.")
        return self._lease

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        at = config["configurable"]
        if self._latest and not (at.get("checkpoint_ns") or at.get("checkpoint_id")):
            return self._latest.pop()
        return await self._read(lambda connection: SaverOn(connection, self.serde).aget_tuple(config))

    async def _list(self, config: RunnableConfig | None, options: dict[str, Any]) -> Sequence[CheckpointTuple]:
        async def work(connection: Connection) -> Sequence[CheckpointTuple]:
            return [saved async for saved in SaverOn(connection, self.serde).alist(config, **options)]

        return await self._read(work)

    async def alist(self, config: RunnableConfig | None, **options: Any) -> AsyncIterator[CheckpointTuple]:
        for saved in await self._list(config, options):
            yield saved

    async def aget_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        return await self._read(lambda connection: self._histories.read(connection, self.serde, config, channels))

    async def aput(self, *args: Any, **options: Any) -> RunnableConfig:
        lease, inserts = self._held(), Inserts()
        stored = await SaverOn(inserts, self.serde).aput(*args, **options)
        await self._send(*inserts)
        if not stored["configurable"]["checkpoint_ns"]:
            lease.checkpoint_id = stored["configurable"]["checkpoint_id"]
        return stored

    async def aput_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        lease, inserts, channels = self._held(), Inserts(), {channel for channel, _ in writes}
        if "__interrupt__" in channels:
            lease.status = "interrupted"
        await SaverOn(inserts, self.serde).aput_writes(config, writes, task_id, task_path)
        is_alone = self._runs_alone(task_path) and not config["configurable"].get("checkpoint_ns")
        if is_alone and channels.isdisjoint(WRITES_IDX_MAP):
            # Its step has ended well, and nothing more happens until the step's checkpoint commits. One commit will do.
            self._unsent.extend(inserts)
        else:
            await self._send(*inserts)

    def get_next_version(self, current: str | None, channel: None) -> str:
        """A count, and a tag that tells branches apart. The stock one is 51 characters, seven times a checkpoint."""
        return f"{int((current or '0').partition('.')[0]) + 1:08}.{secrets.token_urlsafe(6)}"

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
