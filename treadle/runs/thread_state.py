"""Reading, updating and copying a thread's state, without a run."""

from collections.abc import AsyncIterator
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.graph import END, START
from langgraph.types import StateSnapshot

from treadle import loops
from treadle.errors import ConflictError, NotFoundError
from treadle.graph import repair
from treadle.graph.compiled import AgentGraph
from treadle.graph.model_step import VIEW
from treadle.host import private
from treadle.host.adapter import HostedGraph
from treadle.host.checkpoints import names_checkpoint, starting_point
from treadle.host.execution import Execution
from treadle.host.host import Host
from treadle.runs import validation
from treadle.state.context import Context
from treadle.state.messages import new_id
from treadle.store import threads
from treadle.store.leases import Lease
from treadle.store.threads import ThreadDetails


def thread_config(thread_id: str, checkpoint_id: str | None = None) -> RunnableConfig:
    """Return the config that points at a thread's checkpoint, by default its latest."""
    configurable = {"thread_id": thread_id, "checkpoint_ns": ""}
    if checkpoint_id:
        configurable["checkpoint_id"] = checkpoint_id
    return {"configurable": configurable}


def _no_such_checkpoint(checkpoint_id: str) -> NotFoundError:
    return NotFoundError(f"The thread has no checkpoint {checkpoint_id!r}.")


class ThreadStates:
    """The states of one graph's threads. Use it from any loop.

    The methods that only read take no caller, so check the thread's owner before calling them.
    """

    def __init__(self, host: Host, hosted: HostedGraph) -> None:
        self._host = host
        self._hosted = hosted
        self._graph = AgentGraph.wrap(host, hosted)

    async def get(self, thread_id: str, checkpoint_id: str | None = None) -> StateSnapshot:
        """Return the state at a checkpoint, by default the latest."""
        snapshot = await self._graph.aget_state(thread_config(thread_id, checkpoint_id))
        if checkpoint_id and snapshot.created_at is None:
            raise _no_such_checkpoint(checkpoint_id)
        return snapshot

    async def get_preferring_latest(self, thread_id: str, checkpoint_id: str | None) -> StateSnapshot:
        """Return the state at a checkpoint, and read it as the latest if it is.

        LangGraph includes the results of a step's finished tasks only in a state that is read as the latest.
        """
        latest = await self.get(thread_id)
        if not checkpoint_id or checkpoint_id == latest.config["configurable"].get("checkpoint_id"):
            return latest
        return await self.get(thread_id, checkpoint_id)

    async def check_checkpoint(self, thread_id: str, checkpoint_id: str) -> None:
        """Raise unless the thread has this checkpoint."""
        if not await self._host.saver.aget_tuple(thread_config(thread_id, checkpoint_id)):
            raise _no_such_checkpoint(checkpoint_id)

    def history(
        self, thread_id: str, *, checkpoint_id: str | None, before: str | None, metadata: dict[str, Any], limit: int
    ) -> AsyncIterator[StateSnapshot]:
        """Yield the states that match, the newest first, from every branch."""
        before_config = None
        if before:
            before_config = thread_config(thread_id, before)
        config = thread_config(thread_id, checkpoint_id)
        return self._graph.aget_state_history(config, filter=metadata, before=before_config, limit=limit)

    async def update(
        self, caller: Context, thread_id: str, values: dict[str, Any], checkpoint_id: str | None = None
    ) -> RunnableConfig:
        """Apply a client's `values`, and return the new checkpoint's config.

        If they bring messages, a run with no input answers those.
        """
        values = validation.check_client_values(self._hosted.graph, values)
        return await loops.acall(self._update(caller, thread_id, values, thread_config(thread_id, checkpoint_id)))

    async def _update(
        self, caller: Context, thread_id: str, values: dict[str, Any], config: RunnableConfig
    ) -> RunnableConfig:
        thread = await threads.get_details(self._host.database, thread_id, caller.user_id)
        if thread.status == "busy":
            raise ConflictError(f"Thread {thread_id!r} has a run open. Wait for it, or cancel it, first.")
        values = self._hosted.adapter.check_update(values)

        async with self._host.hold(self._hosted, thread_id, caller) as execution:
            graph = execution.graph
            saved, config = await starting_point(graph, config)
            if saved and private.is_unfinished(saved, graph.trigger_to_nodes):
                may_decline = values.get("messages") or names_checkpoint(config)
                if not may_decline and (await graph.aget_state(config)).interrupts:
                    raise ConflictError("A call is pending, and an update would decline it. Answer it first.")
                config = await self._hosted.adapter.close_turn(execution, config, saved, "message")
            messages = await repair.with_free_ids(graph, config, values.get("messages", []), new_turn=False)
            as_node = "model"
            if messages:
                as_node = START
            execution.lease.status = "idle"
            return await graph.aupdate_state(config, values | {"messages": messages}, as_node=as_node)

    async def copy(self, caller: Context, source: ThreadDetails) -> ThreadDetails:
        """Create a thread with the source's current state, and with its pending calls declined.

        Earlier checkpoints are not copied, since from those an effect could run again under the new thread's keys.
        """
        return await loops.acall(self._copy(caller, source))

    async def _copy(self, caller: Context, source: ThreadDetails) -> ThreadDetails:
        database = self._host.database
        snapshot = await self._graph.aget_state({"configurable": {"thread_id": source.id}})
        saved, _ = await starting_point(self._graph, snapshot.config)
        # The thread may have been deleted, and its id taken by another user, before its state was read.
        await threads.get_details(database, source.id, caller.user_id)
        created = await threads.create(database, new_id(), caller.user_id, source.metadata, None, source.title)
        assert created, "a new id is never taken"
        if saved is None:
            return created

        # The source is only read, so this execution has a lease that was never taken.
        reading = Execution(database, self._host.limits, caller, Lease(source.id), self._host.saver, self._graph)
        closing_results = await self._hosted.adapter.results_for_copy(reading, snapshot)
        values = dict(snapshot.values)
        if VIEW in saved.checkpoint["channel_values"]:
            values[VIEW] = saved.checkpoint["channel_values"][VIEW]
        values["messages"] = [*values.get("messages", []), *closing_results]

        config: RunnableConfig = {"configurable": {"thread_id": created.id}}
        async with self._host.hold(self._hosted, created.id, caller) as execution:
            await execution.graph.aupdate_state(config, values, as_node="model")
            await execution.graph.aupdate_state(config, None, as_node=END)
        return created
