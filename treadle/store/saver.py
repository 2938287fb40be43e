"""The checkpointer."""

import contextlib
import copy
import secrets
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self, TypeVar

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    DeltaChannelHistory,
)
from langgraph.checkpoint.postgres.base import BasePostgresSaver
from psycopg.rows import DictRow

from treadle import loops
from treadle.errors import DatabaseError, DefinitionError, LeaseLostError, TreadleError
from treadle.store import checkpoint_ids, checkpoint_rows, history, threads
from treadle.store.checkpoint_ids import CheckpointIds
from treadle.store.checkpoint_rows import NewRows, Row, Statement
from treadle.store.connection import Connection
from treadle.store.database import Database, Work
from treadle.store.leases import Lease

T = TypeVar("T")


class Saver(BasePostgresSaver):
    """LangGraph's saver, usable from any thread or loop. It writes only under a lease."""

    def __init__(self, database: Database) -> None:
        super().__init__()
        checkpoint_ids.install()
        self._database = database
        self._histories = history.HistoryCache()
        self._start(None, lambda task_path: False)

    def _start(self, lease: Lease | None, runs_alone: Callable[[str], bool]) -> None:
        self._lease = lease
        self._runs_alone = runs_alone
        self.treadle_checkpoint_ids = CheckpointIds()
        """`checkpoint_ids` looks for this name on the saver of every graph that runs."""
        self._unsent_writes: list[Row] = []
        self._expected: list[CheckpointTuple | None] = []
        self._paused_tasks: set[str] = set()
        self._paused_checkpoints: set[str] = set()
        self._skipped_checkpoints: set[str] = set()

    @contextlib.asynccontextmanager
    async def under(self, lease: Lease, runs_alone: Callable[[str], bool]) -> AsyncIterator[Self]:
        """Yield a saver for one execution, which shares this one's cache of histories.

        `runs_alone` says, of a task's path, whether the task is the only one of its step.
        """
        saver = copy.copy(self)
        saver._start(lease, runs_alone)
        try:
            with checkpoint_ids.taken_from(saver.treadle_checkpoint_ids):
                yield saver
        finally:
            # If this fails, it is as if the run had stopped a moment sooner.
            with contextlib.suppress(DatabaseError, LeaseLostError):
                await saver._send()

    def expect(self, latest: CheckpointTuple | None) -> None:
        """Answer the next request for the held thread's latest checkpoint with the one that was just read."""
        self._expected.append(latest)

    def pause_subgraphs(self, checkpoint_ids: Iterable[str], task_ids: Iterable[str]) -> None:
        """Store nothing more of these subgraph tasks but their interrupts, and no step after these checkpoints.

        If a task swallows a pause and goes on, its subgraph still resumes from the step that paused.
        """
        self._paused_checkpoints.update(checkpoint_ids)
        self._paused_tasks.update(task_ids)

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        self._check_thread(config)
        address = config["configurable"]
        if self._expected and not (address.get("checkpoint_ns") or address.get("checkpoint_id")):
            return self._expected.pop()
        one: RunnableConfig = {"configurable": {**address, "checkpoint_ns": address.get("checkpoint_ns") or ""}}
        is_held = self._lease is not None
        rows = await self._select(checkpoint_rows.select(one, limit=1, with_newest_id=is_held))
        if not rows:
            return None
        if is_held:
            # LangGraph reads a checkpoint before it makes one, so this is in time for the execution's first id.
            self.treadle_checkpoint_ids.stay_after(rows[0]["newest_id"])
        return checkpoint_rows.load(self.serde, rows[0])

    async def alist(self, config: RunnableConfig | None, **options: Any) -> AsyncIterator[CheckpointTuple]:
        for saved in await self._list(config, options):
            yield saved

    async def aget_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        return await self._read(lambda connection: self._histories.read(connection, self.serde, config, channels))

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        lease = self._held_lease()
        self._check_thread(config)
        parent = config["configurable"]
        parent_id = parent.get("checkpoint_id")
        checkpoint_id = checkpoint["id"]
        stored = checkpoint_rows.address(parent["thread_id"], parent["checkpoint_ns"], checkpoint_id)
        if parent_id and checkpoint_id < parent_id:
            raise TreadleError(
                "A step was not stored, because it would sort before the step that it follows. "
                "Correct this host's clock."
            )
        if parent_id in self._paused_checkpoints or parent_id in self._skipped_checkpoints:
            self._skipped_checkpoints.add(checkpoint_id)
            return stored
        await self._send(checkpoint_rows.dump_checkpoint(self.serde, config, checkpoint, metadata, new_versions))
        if not parent["checkpoint_ns"]:
            lease.checkpoint_id = checkpoint_id
        return stored

    async def aput_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        lease = self._held_lease()
        address = config["configurable"]
        channels = {channel for channel, _ in writes}
        has_output = not channels <= WRITES_IDX_MAP.keys()
        in_subgraph = bool(address.get("checkpoint_ns"))
        if address["checkpoint_id"] in self._skipped_checkpoints:
            return
        if in_subgraph and has_output and task_id in self._paused_tasks:
            return
        if "__interrupt__" in channels:
            lease.status = "interrupted"

        rows = checkpoint_rows.dump_writes(self.serde, config, writes, task_id, task_path)
        if not in_subgraph and self._runs_alone(task_path) and channels.isdisjoint(WRITES_IDX_MAP):
            # Its step has ended well, and nothing more happens until the step's checkpoint commits. One commit will do.
            self._unsent_writes.extend(rows.writes)
        else:
            await self._send(rows)

    def get_next_version(self, current: str | None, channel: None) -> str:
        """Return a count, and a tag that tells branches apart.

        The stock version is 51 characters long, and a checkpoint holds seven of them.
        """
        count, _, _ = (current or "0").partition(".")
        return f"{int(count) + 1:08}.{secrets.token_urlsafe(6)}"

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

    def _held_lease(self) -> Lease:
        if self._lease is None:
            raise TreadleError("Write to a thread through its graph, which takes the thread's lease.")
        return self._lease

    def _check_thread(self, config: RunnableConfig) -> None:
        """Refuse a subgraph that names another thread, which may be another user's."""
        if self._lease and str(config["configurable"]["thread_id"]) != self._lease.thread_id:
            raise DefinitionError(
                "A subgraph that uses Treadle's checkpointer is stored in its parent's thread. "
                "Leave `thread_id` as it is in its config, or give it a checkpointer of its own."
            )

    async def _send(self, rows: NewRows | None = None) -> None:
        """Commit these rows, and the writes that were kept back, in one statement that checks the lease."""
        rows = rows or NewRows()
        rows.writes[:0] = self._unsent_writes
        if self._lease is None or not rows:
            return
        self._unsent_writes.clear()
        self._expected.clear()
        await loops.acall(self._lease.finish(self._database.fetch(*rows.fenced_insert(self._lease.token))))

    async def _read(self, work: Work[T]) -> T:
        await self._send()
        return await self._database.run(work)

    async def _select(self, statement: Statement) -> Sequence[DictRow]:
        async def work(connection: Connection) -> Sequence[DictRow]:
            cursor = await connection.execute(*statement, binary=True)
            return await cursor.fetchall()

        return await self._read(work)

    async def _list(self, config: RunnableConfig | None, options: dict[str, Any]) -> Sequence[CheckpointTuple]:
        rows = await self._select(checkpoint_rows.select(config, **options))
        return [checkpoint_rows.load(self.serde, row) for row in rows]
