"""Reading, updating and copying a thread's state, without a run."""

import contextlib
import logging
from collections.abc import AsyncIterator, Iterable, Iterator
from datetime import datetime
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.types import StateSnapshot, StateUpdate

from treadle import loops
from treadle.errors import ConflictError, InvalidInputError, NotFoundError, ThreadNotFoundError, TreadleError
from treadle.graph.compiled import AgentGraph
from treadle.host import delivery, interrupts, rating
from treadle.host.adapter import HostedGraph
from treadle.host.clients import Supersteps
from treadle.host.host import Host
from treadle.settings import ServiceSettings
from treadle.state.context import Context
from treadle.state.messages import new_id
from treadle.state.ratings import Rating, Score
from treadle.store import approvals, attachments, threads
from treadle.store.approvals import Approval
from treadle.store.threads import ThreadDetails

log = logging.getLogger("treadle.runs")

_HISTORY_PAGE = 10


def thread_config(thread_id: str, checkpoint_id: str | None = None, namespace: str = "") -> RunnableConfig:
    """Return the config that points at a checkpoint of a thread or of a subgraph in it, by default the latest."""
    configurable = {"thread_id": thread_id, "checkpoint_ns": namespace}
    if checkpoint_id:
        configurable["checkpoint_id"] = checkpoint_id
    return {"configurable": configurable}


def _no_such_checkpoint(checkpoint_id: str) -> NotFoundError:
    return NotFoundError(f"The thread has no checkpoint {checkpoint_id!r}.")


def _no_such_subgraph(namespace: str) -> NotFoundError:
    return NotFoundError(f"The thread has no subgraph {namespace!r} that can be read. One that a tool calls cannot.")


@contextlib.contextmanager
def _reading_state(thread_id: str, namespace: str = "") -> Iterator[None]:
    """Turn a failure of the state's schema or reducers into an error about this one thread."""
    try:
        yield
    except TreadleError:
        raise
    except Exception as error:
        if namespace and isinstance(error, ValueError) and str(error).startswith("Subgraph "):
            raise _no_such_subgraph(namespace) from None
        log.exception("The state of thread %r cannot be read", thread_id)
        raise ConflictError(
            f"The state of thread {thread_id!r} cannot be read ({type(error).__name__}): what it stored does not fit "
            "the agent's state as that is defined now. Make the field's reducer accept the old value, "
            "or begin a new thread."
        ) from error


class ThreadStates:
    """The states of one graph's threads. Use it from any loop.

    The methods that only read take no caller, so check the thread's owner before calling them, and call
    `check_owner` afterwards.
    """

    def __init__(self, host: Host, hosted: HostedGraph, settings: ServiceSettings) -> None:
        self._group_approvals = settings.group_approvals
        self._new_thread_ttl = settings.new_thread_ttl
        self._host = host
        self._hosted = hosted
        self._graph = AgentGraph.wrap(host, hosted)
        self.clients = hosted.adapter.client_rules(hosted)

    async def get(
        self, thread_id: str, checkpoint_id: str | None = None, namespace: str = "", subgraphs: bool = False
    ) -> StateSnapshot:
        """Return the state at a checkpoint, by default the latest. With `subgraphs`, each task has its own too."""
        await self._check_namespace(thread_id, namespace)
        config = thread_config(thread_id, checkpoint_id, namespace)
        with _reading_state(thread_id, namespace):
            snapshot = await self._graph.aget_state(config, subgraphs=subgraphs and self._hosted.is_plain)
        if checkpoint_id and snapshot.created_at is None:
            raise _no_such_checkpoint(checkpoint_id)
        return self._presented(snapshot)

    async def get_own(
        self,
        user_id: str,
        thread: ThreadDetails,
        checkpoint_id: str | None = None,
        namespace: str = "",
        subgraphs: bool = False,
    ) -> StateSnapshot:
        """Return the state of a thread that was just found to be the user's, if it still is once it has been read."""
        snapshot = await self.get(thread.id, checkpoint_id, namespace, subgraphs)
        await self.check_owner(user_id, thread.id, existed_at=thread.created_at)
        return snapshot

    async def check_owner(self, user_id: str, thread_id: str, *, existed_at: datetime) -> None:
        """Raise unless the thread has been the user's since then. A deleted thread's id can be taken by anyone."""
        thread = await threads.get(self._host.database, thread_id, user_id, agent=self._hosted.name)
        if thread.created_at > existed_at:
            raise ThreadNotFoundError(thread_id)

    async def get_preferring_latest(self, thread_id: str, checkpoint_id: str | None) -> StateSnapshot:
        """Return the state at a checkpoint, and read it as the latest if it is.

        LangGraph includes the results of a step's finished tasks only in a state that is read as the latest.
        """
        latest = await self.get(thread_id)
        if not checkpoint_id or checkpoint_id == latest.config["configurable"].get("checkpoint_id"):
            return latest
        return await self.get(thread_id, checkpoint_id)

    async def path_to(self, thread_id: str, checkpoint_id: str | None, namespace: str = "") -> dict[str, str]:
        """Return the ids of a checkpoint and of those of the graphs around it, by namespace. Raise if there is none."""
        await self._check_namespace(thread_id, namespace)
        saved = await self._host.saver.aget_tuple(thread_config(thread_id, checkpoint_id, namespace))
        if saved is None:
            raise _no_such_checkpoint(str(checkpoint_id))
        return saved.metadata.get("parents", {}) | {namespace: saved.checkpoint["id"]}

    async def _check_namespace(self, thread_id: str, namespace: str) -> None:
        """Raise unless a client may reach this subgraph's state. What the chat agent's tools store is their own."""
        if not namespace:
            return
        if not self._hosted.is_plain:
            raise InvalidInputError(
                "This agent has no subgraphs that a client may open, so checkpoint_ns must be empty."
            )
        if await self._host.saver.aget_tuple(thread_config(thread_id, None, namespace)) is None:
            raise _no_such_subgraph(namespace)

    async def call_outcomes(self, user_id: str, snapshot: StateSnapshot) -> dict[str, dict[str, Any]]:
        """Return what the ledger knows of the calls that have no result in a state, as after a stop, by call id."""
        return await self.clients.call_outcomes(self._host.database, user_id, snapshot)

    async def approvals_in(self, snapshot: StateSnapshot, started_keys: Iterable[str]) -> list[Approval]:
        """Return the approvals that a state waits for, and those of the calls with these keys, which it has dropped."""
        database = self._host.database
        thread_id = snapshot.config["configurable"]["thread_id"]
        ids = [interrupt.id for interrupt in interrupts.ungrouped(snapshot.interrupts)]
        waiting = await approvals.find(database, thread_id, ids=ids)
        started = [await approvals.of_call(database, key) for key in started_keys]
        return [approval for approval in [*waiting, *started] if approval]

    async def history(
        self,
        thread_id: str,
        *,
        checkpoint_id: str | None,
        before: str | None,
        metadata: dict[str, Any],
        limit: int,
        namespace: str = "",
    ) -> AsyncIterator[StateSnapshot]:
        """Yield the states that match, the newest first, from every branch."""
        await self._check_namespace(thread_id, namespace)
        config = thread_config(thread_id, checkpoint_id, namespace)
        while limit > 0:
            # LangGraph holds all the checkpoints that it is asked for, so it is asked for a few at a time.
            page_size = min(limit, _HISTORY_PAGE)
            before_config = None
            if before:
                before_config = thread_config(thread_id, before, namespace)
            found = 0
            with _reading_state(thread_id, namespace):
                async for snapshot in self._graph.aget_state_history(
                    config, filter=metadata, before=before_config, limit=page_size
                ):
                    found += 1
                    before = snapshot.config["configurable"]["checkpoint_id"]
                    yield self._presented(snapshot)
            if found < page_size:
                return
            limit -= found

    def _presented(self, snapshot: StateSnapshot) -> StateSnapshot:
        """Return a state as clients see it. A group of approvals is shown on the first task that waits."""
        waiting = [task for task in snapshot.tasks if task.interrupts and task.result is None]
        if not (self._group_approvals and waiting):
            return snapshot
        grouped = tuple(interrupts.grouped(each for task in waiting for each in task.interrupts))
        shown = {task.id: () for task in waiting} | {waiting[0].id: grouped}
        tasks = tuple(task._replace(interrupts=shown.get(task.id, task.interrupts)) for task in snapshot.tasks)
        return snapshot._replace(tasks=tasks, interrupts=grouped)

    async def update(
        self,
        caller: Context,
        thread_id: str,
        values: Any,
        checkpoint_id: str | None = None,
        *,
        namespace: str = "",
        as_node: str | None = None,
    ) -> RunnableConfig:
        """Apply a client's `values`, as if that node had returned them, and return the new checkpoint's config."""
        supersteps = [[StateUpdate(values, as_node)]]
        return await self.update_in_steps(caller, thread_id, supersteps, checkpoint_id, namespace)

    async def update_in_steps(
        self,
        caller: Context,
        thread_id: str,
        supersteps: Supersteps,
        checkpoint_id: str | None = None,
        namespace: str = "",
    ) -> RunnableConfig:
        """Apply a client's updates, with a checkpoint for each step, and return the last one's config."""
        supersteps = self.clients.check_updates(supersteps)
        thread = await threads.get_details(self._host.database, thread_id, caller.user_id, agent=self._hosted.name)
        if thread.awaits_graph:
            raise ConflictError(f"Thread {thread_id!r} has no graph yet. Create it with a graph_id, or run one on it.")
        if thread.status == "busy":
            raise ConflictError(f"Thread {thread_id!r} has a run open. Wait for it, or cancel it, first.")

        async def apply() -> RunnableConfig:
            async with self._host.hold(self._hosted, thread_id, caller) as execution:
                config = thread_config(thread_id, checkpoint_id, namespace)
                if namespace:
                    path = await self.path_to(thread_id, checkpoint_id, namespace)
                    config["configurable"]["checkpoint_map"] = path
                updated = await self.clients.apply_updates(execution, config, supersteps)
                if checkpoint_id:
                    await delivery.after_fork(execution.database, execution.lease)
                return updated

        return await loops.acall(apply())

    async def rate(self, caller: Context, thread_id: str, message_id: str, score: Score, comment: str) -> Rating:
        """Store the caller's rating of an answer in their thread."""
        with _reading_state(thread_id):
            return await rating.rate(self._host, self._hosted, caller, thread_id, message_id, score, comment)

    async def copy(self, caller: Context, source: ThreadDetails, copy_id: str | None = None) -> ThreadDetails:
        """Create a thread with the source's state. A call that waits for approval is declined in the copy."""
        return await loops.acall(self._copy(caller, source, copy_id or new_id()))

    async def _copy(self, caller: Context, source: ThreadDetails, copy_id: str) -> ThreadDetails:
        database = self._host.database
        with _reading_state(source.id):
            snapshot = await self._graph.aget_state({"configurable": {"thread_id": source.id}})
        # The thread may have been deleted, and its id taken by another user, before its state was read.
        await self.check_owner(caller.user_id, source.id, existed_at=source.created_at)
        created = await threads.create(
            database,
            copy_id,
            caller.user_id,
            source.metadata,
            self._new_thread_ttl,
            source.title,
            agent=self._hosted.name,
            awaits_graph=source.awaits_graph,
        )
        assert created, "a new id is never taken"
        if snapshot.created_at is None:
            return created
        async with self._host.hold(self._hosted, created.id, caller) as execution:
            await attachments.copy_links(database, caller.user_id, source.id, created.id)
            await self.clients.copy_state(execution, snapshot)
        return await threads.get_details(database, created.id, caller.user_id)
