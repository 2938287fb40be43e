"""Reading, updating and copying a thread's state, without a run."""

import contextlib
import logging
from collections.abc import AsyncIterator, Iterator
from datetime import datetime
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.graph import END, START
from langgraph.types import StateSnapshot

from treadle import loops, private
from treadle.errors import ConflictError, NotFoundError, ThreadNotFoundError, TreadleError
from treadle.graph import repair
from treadle.graph.compiled import AgentGraph
from treadle.graph.model_step import VIEW
from treadle.host import interrupts, pauses
from treadle.host.adapter import HostedGraph
from treadle.host.checkpoints import names_checkpoint, starting_point
from treadle.host.host import Host
from treadle.runs import validation
from treadle.settings import ServiceSettings
from treadle.state.context import Context
from treadle.state.messages import new_id
from treadle.store import ledger, threads
from treadle.store.threads import ThreadDetails

log = logging.getLogger("treadle.runs")

_HISTORY_PAGE = 10


def thread_config(thread_id: str, checkpoint_id: str | None = None) -> RunnableConfig:
    """Return the config that points at a thread's checkpoint, by default its latest."""
    configurable = {"thread_id": thread_id, "checkpoint_ns": ""}
    if checkpoint_id:
        configurable["checkpoint_id"] = checkpoint_id
    return {"configurable": configurable}


def _no_such_checkpoint(checkpoint_id: str) -> NotFoundError:
    return NotFoundError(f"The thread has no checkpoint {checkpoint_id!r}.")


@contextlib.contextmanager
def _reading_state(thread_id: str) -> Iterator[None]:
    """Turn a failure of the state's schema or reducers into an error about this one thread."""
    try:
        yield
    except TreadleError:
        raise
    except Exception as error:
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
        self._host = host
        self._hosted = hosted
        self._graph = AgentGraph.wrap(host, hosted)

    async def get(self, thread_id: str, checkpoint_id: str | None = None) -> StateSnapshot:
        """Return the state at a checkpoint, by default the latest."""
        with _reading_state(thread_id):
            snapshot = await self._graph.aget_state(thread_config(thread_id, checkpoint_id))
        if checkpoint_id and snapshot.created_at is None:
            raise _no_such_checkpoint(checkpoint_id)
        return self._presented(snapshot)

    async def get_own(self, user_id: str, thread: ThreadDetails, checkpoint_id: str | None = None) -> StateSnapshot:
        """Return the state of a thread that was just found to be the user's, if it still is once it has been read."""
        snapshot = await self.get(thread.id, checkpoint_id)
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

    async def check_checkpoint(self, thread_id: str, checkpoint_id: str) -> None:
        """Raise unless the thread has this checkpoint."""
        if not await self._host.saver.aget_tuple(thread_config(thread_id, checkpoint_id)):
            raise _no_such_checkpoint(checkpoint_id)

    async def call_outcomes(self, user_id: str, snapshot: StateSnapshot) -> dict[str, dict[str, Any]]:
        """Return what the ledger knows of the calls that have no result in a state, as after a stop, by call id."""
        thread_id = snapshot.config["configurable"]["thread_id"]
        outcomes = {}
        for call in repair.open_calls(user_id, thread_id, snapshot.values.get("messages", [])):
            entry = await ledger.find(self._host.database, call.key)
            if entry:
                outcome = {"outcome": entry.exact_outcome, "args": entry.args, "key": entry.key}
                outcomes[str(call.tool_call["id"])] = outcome
                continue
            for nested in await ledger.nested_effects(self._host.database, thread_id, call.key):
                if nested.outcome == "unknown":
                    outcome = {"outcome": "unknown", "args": call.tool_call["args"], "key": nested.key}
                    outcomes[str(call.tool_call["id"])] = outcome
        return outcomes

    async def history(
        self, thread_id: str, *, checkpoint_id: str | None, before: str | None, metadata: dict[str, Any], limit: int
    ) -> AsyncIterator[StateSnapshot]:
        """Yield the states that match, the newest first, from every branch."""
        config = thread_config(thread_id, checkpoint_id)
        while limit > 0:
            # LangGraph holds all the checkpoints that it is asked for, so it is asked for a few at a time.
            page_size = min(limit, _HISTORY_PAGE)
            before_config = None
            if before:
                before_config = thread_config(thread_id, before)
            found = 0
            with _reading_state(thread_id):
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
        thread = await threads.get_details(self._host.database, thread_id, caller.user_id, agent=self._hosted.name)
        if thread.status == "busy":
            raise ConflictError(f"Thread {thread_id!r} has a run open. Wait for it, or cancel it, first.")
        values = self._hosted.adapter.check_update(values)

        async with self._host.hold(self._hosted, thread_id, caller) as execution:
            graph = execution.graph
            saved, config = await starting_point(graph, config)
            if saved and private.is_unfinished(saved, graph.trigger_to_nodes):
                may_decline = values.get("messages") or names_checkpoint(config)
                if not may_decline and (await self._graph.aget_state(config)).interrupts:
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
        with _reading_state(source.id):
            snapshot = await self._graph.aget_state({"configurable": {"thread_id": source.id}})
        saved, _ = await starting_point(self._graph, snapshot.config)
        # The thread may have been deleted, and its id taken by another user, before its state was read.
        await self.check_owner(caller.user_id, source.id, existed_at=source.created_at)
        created = await threads.create(
            database, new_id(), caller.user_id, source.metadata, None, source.title, agent=self._hosted.name
        )
        assert created, "a new id is never taken"
        if saved is None:
            return created

        closing_results = await self._hosted.adapter.results_for_copy(database, caller, snapshot)
        # The copy has new keys, so it must know of the original's effects to ask before it repeats one.
        started = await ledger.started_in_thread(database, caller.user_id, source.id)
        inherited = {entry.key: entry.message_id for entry in started}
        # The copy is told that a pending call did not run. If the original runs it, no message of the copy made it.
        pause = await pauses.read(database, snapshot)
        inherited |= {approval.key: "" for approval in pause.approvals.values() if approval.is_open}
        await threads.inherit_calls(database, created.id, inherited)
        values = dict(snapshot.values)
        if VIEW in saved.checkpoint["channel_values"]:
            values[VIEW] = saved.checkpoint["channel_values"][VIEW]
        values["messages"] = [*values.get("messages", []), *closing_results]

        config: RunnableConfig = {"configurable": {"thread_id": created.id}}
        async with self._host.hold(self._hosted, created.id, caller) as execution:
            await execution.graph.aupdate_state(config, values, as_node="model")
            await execution.graph.aupdate_state(config, None, as_node=END)
        return created
