"""The checkpointer."""

import contextlib
import copy
import secrets
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sequence
from functools import partial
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

from treadle import loops, private
from treadle.errors import DatabaseError, DefinitionError, LeaseLostError, TreadleError
from treadle.store import checkpoint_ids, checkpoint_rows, checkpoints, history, large_values, task_results, threads
from treadle.store.checkpoint_ids import CheckpointIds
from treadle.store.checkpoint_rows import NewRows, Statement
from treadle.store.checkpoint_values import MissingValueError, Row, Value
from treadle.store.connection import Connection
from treadle.store.database import Database, Work
from treadle.store.large_values import Reference, Resolver, ValueCache, WithReferences
from treadle.store.leases import Lease
from treadle.store.outbox import Outbox

T = TypeVar("T")


class Saver(BasePostgresSaver, task_results.Committer):
    """LangGraph's saver, usable from any thread or loop. It writes only under a lease."""

    def __init__(self, database: Database) -> None:
        super().__init__()
        checkpoint_ids.install()
        task_results.install()
        self._database = database
        self._histories = history.HistoryCache()
        self._values = ValueCache()
        self._lease: Lease | None = None
        self._outbox: Outbox | None = None
        self._reset_execution_state()

    def _reset_execution_state(self) -> None:
        self.treadle_checkpoint_ids = CheckpointIds()
        """`checkpoint_ids` looks for this name on the saver of every graph that runs."""
        self._expected: list[CheckpointTuple | None] = []
        self._paused_tasks: set[str] = set()
        self._paused_checkpoints: set[str] = set()
        self._skipped_checkpoints: set[str] = set()
        self._delivered_update: int | None = None

    @contextlib.asynccontextmanager
    async def under(self, lease: Lease, *, stores_differences: bool) -> AsyncIterator[Self]:
        """Yield a saver for one execution, which shares this one's caches.

        With `stores_differences`, it keeps each large value as its difference from an earlier one.
        """
        saver = copy.copy(self)
        saver._reset_execution_state()
        saver._lease = lease
        saver._outbox = Outbox(self._database, lease, stores_differences=stores_differences)
        try:
            with checkpoint_ids.taken_from(saver.treadle_checkpoint_ids):
                yield saver
        finally:
            # If this fails, it is as if the run had stopped a moment sooner.
            with contextlib.suppress(DatabaseError, LeaseLostError):
                await saver.commit_results()

    async def commit_results(self) -> None:
        """Return once all that the saver has been given is committed."""
        if self._outbox:
            await loops.acall(self._outbox.send())

    def expect(self, latest: CheckpointTuple | None) -> None:
        """Answer the next request for the held thread's latest checkpoint with the one that was just read."""
        self._expected.append(latest)

    def note_delivered(self, number: int) -> None:
        """Mark the checkpoints that follow as having had the thread's updates up to this number."""
        self._delivered_update = number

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
        namespace = address.get("checkpoint_ns") or ""  # With None, `select` would look in the subgraphs too.
        in_one_graph: RunnableConfig = {"configurable": {**address, "checkpoint_ns": namespace}}
        is_held = self._lease is not None
        statement = checkpoint_rows.select(in_one_graph, limit=1, with_newest_id=is_held)
        found = await self._load(statement, is_start=True)
        return next(found, None)

    async def alist(self, config: RunnableConfig | None, **options: Any) -> AsyncIterator[CheckpointTuple]:
        for saved in await self._load(checkpoint_rows.select(config, **options)):
            yield saved

    async def aget_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        async def work(connection: Connection) -> Mapping[str, DeltaChannelHistory]:
            found = await self._histories.read(connection, WithReferences(self.serde), config, channels)
            loaded = [value for each in found.values() for value in large_values.history_contents(each)]
            values = await self._values.read(connection, str(config["configurable"]["thread_id"]), loaded)
            return {channel: Resolver(self.serde, values).history(each) for channel, each in found.items()}

        return await self._read(work)

    async def writes_to(self, thread_id: str, channel: str) -> AsyncIterator[Any]:
        """Yield all that the graph's tasks have written to a channel, on any branch, the oldest first."""
        after: Row = ("", "", 0)

        async def read_page(connection: Connection) -> Sequence[tuple[Row, Any]]:
            cursor = await connection.execute(*checkpoint_rows.select_writes(thread_id, channel, after), binary=True)
            rows = await cursor.fetchall()
            loaded = [WithReferences(self.serde).loads_typed((row["type"], row["blob"])) for row in rows]
            resolver = Resolver(self.serde, await self._values.read(connection, thread_id, loaded))
            keys = [(row["checkpoint_id"], row["task_id"], row["idx"]) for row in rows]
            return [(key, partial(resolver.value, each)) for key, each in zip(keys, loaded, strict=True)]

        while page := await self._read(read_page):
            for _, resolve in page:
                yield resolve()
            after, _ = page[-1]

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
            await self.commit_results()
            return stored
        if lease.last_update is not None and not parent["checkpoint_ns"]:
            metadata = await self._with_last_update(metadata, lease.thread_id, parent_id)
        rows = checkpoint_rows.dump_checkpoint(self.serde, config, checkpoint, metadata, new_versions)
        await loops.acall(self._store(rows, may_wait=False))
        if not parent["checkpoint_ns"]:
            lease.checkpoint_id = checkpoint_id
        return stored

    async def _with_last_update(self, metadata: Any, thread_id: str, parent_id: str | None) -> Any:
        """Add to a checkpoint's metadata the number of the last thread update that it has had.

        A checkpoint has had the same updates as its parent, whoever writes it, unless more were just delivered.
        """
        number = self._delivered_update
        if number is None and parent_id:
            number = await checkpoints.find_last_update(self._database, thread_id, parent_id)
        return {**metadata, checkpoints.LAST_UPDATE: number or 0}

    async def aput_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        lease = self._held_lease()
        self._check_thread(config)
        address = config["configurable"]
        writes = private.without_partial_output(writes)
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
        # If the step has ended well, nothing more happens until its checkpoint commits. One commit will do.
        may_wait = task_results.ends_its_step() and channels.isdisjoint(WRITES_IDX_MAP)
        await loops.acall(self._store(rows, may_wait=may_wait))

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
        return loops.call(self._load(checkpoint_rows.select(config, **options)))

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

    async def _store(self, rows: NewRows, *, may_wait: bool) -> None:
        """Commit the rows, in a statement that checks the lease. With `may_wait`, leave them for the next one."""
        assert self._lease and self._outbox
        self._expected.clear()
        for place, value in self._outbox.add(rows).items():
            self._values.remember(self._lease.thread_id, place, value)
        if may_wait:
            self._outbox.send_soon()
        else:
            await self._outbox.send()

    async def _read(self, work: Work[T]) -> T:
        await self.commit_results()
        with contextlib.suppress(MissingValueError):  # A rollback or a deletion came between its two statements.
            return await self._database.run(work)
        try:
            return await self._database.run(work)
        except MissingValueError:
            raise DatabaseError("A part of this thread's state is missing from `checkpoint_values`.") from None

    async def _load(self, statement: Statement, *, is_start: bool = False) -> Iterator[CheckpointTuple]:
        """Return the checkpoints that a `select` finds. `is_start` says that new steps may follow from them."""

        async def work(connection: Connection) -> Iterator[CheckpointTuple]:
            cursor = await connection.execute(*statement, binary=True)
            rows = await cursor.fetchall()
            if rows and "newest_id" in rows[0]:
                # LangGraph reads a checkpoint before it makes one, so this is in time for the execution's first id.
                self.treadle_checkpoint_ids.stay_after(rows[0]["newest_id"])
            found = [(row["thread_id"], checkpoint_rows.load(WithReferences(self.serde), row)) for row in rows]
            loaded: dict[str, list[Any]] = defaultdict(list)
            for thread_id, saved in reversed(found):
                loaded[thread_id] += large_values.contents(saved)
            values = {each: await self._values.read(connection, each, loaded[each]) for each in loaded}
            if is_start:
                for thread_id, saved in found:
                    self._remember(saved, values[thread_id])
            return (Resolver(self.serde, values[thread_id]).checkpoint(saved) for thread_id, saved in found)

        return await self._read(work)

    def _remember(self, saved: CheckpointTuple, values: Mapping[bytes, Value]) -> None:
        """Keep a checkpoint's large values, for the next read and as the bases of the next step."""
        address = saved.config["configurable"]
        for channel, loaded in saved.checkpoint["channel_values"].items():
            if isinstance(loaded, Reference):
                place = (address["checkpoint_ns"], channel)
                self._values.remember(address["thread_id"], place, values[loaded.id])
                if self._outbox:
                    self._outbox.add_base(place, values[loaded.id])
