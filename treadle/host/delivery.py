"""Putting a thread's updates in its graph, under the lease, so that each appears once on every branch.

An update is on a branch if its message is. A checkpoint's metadata also has the number of the last update that its
branch has had. That saves looking, and keeps an update from coming back once a graph has trimmed its messages.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from langchain_core.messages import AnyMessage, BaseMessage, convert_to_openai_messages
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.types import StateSnapshot

from treadle import private
from treadle.host import pauses, update_messages
from treadle.host.adapter import HostedGraph
from treadle.host.checkpoints import Graph, fields_of, has_fields, has_reducer, read_state, starting_point, write_state
from treadle.host.execution import Execution
from treadle.host.reducers import try_update
from treadle.host.update_messages import Writes
from treadle.state.updates import ThreadUpdate, UpdateKind
from treadle.store import handoffs, reviews, schedules, updates
from treadle.store.checkpoints import FOLLOW_UP, LAST_UPDATE
from treadle.store.connection import Connection
from treadle.store.database import Database
from treadle.store.leases import Lease

log = logging.getLogger("treadle.graph")

_RETRY_OWED_REPLY = timedelta(days=1)


@dataclass(frozen=True)
class Rest:
    """Whether a thread can take its updates now."""

    is_unfinished: bool
    """Its last turn has paused, failed or been stopped."""
    is_paused: bool


async def check_rest(execution: Execution, config: RunnableConfig, saved: CheckpointTuple | None) -> Rest:
    """Find out what the last turn has left open."""
    graph = execution.graph
    if saved is None or not private.is_unfinished(saved, graph.trigger_to_nodes):
        return Rest(is_unfinished=False, is_paused=False)
    snapshot = await pauses.without_started(execution.database, await _read(graph, config))
    is_paused = bool(snapshot.interrupts) or execution.lease.found_status == "interrupted"
    return Rest(is_unfinished=True, is_paused=is_paused)


async def enter(hosted: HostedGraph, execution: Execution, config: RunnableConfig) -> RunnableConfig:
    """Store the updates that this branch lacks, and return the config to go on from. Its turn must be closed."""
    last_number = execution.lease.last_update
    if last_number is None:
        return config
    graph = execution.graph
    saved, config = await starting_point(graph, config)
    newer = await _list_newer(execution, saved)
    if not newer:
        execution.saver.note_delivered(last_number)
        return config
    values = await _read_conversation(graph, config)
    if values is None:
        return config
    execution.saver.note_delivered(last_number)
    missing = update_messages.missing_from(values["messages"], newer)
    if not missing:
        return config
    writes = [write for update in missing for write in update_messages.writes_of(update, is_plain=hosted.is_plain)]
    return await write_state(graph, config, _accepted_writes(graph, values, writes))


async def pass_on(execution: Execution, config: RunnableConfig, saved: CheckpointTuple | None) -> RunnableConfig:
    """Return the config for a turn that goes on as it stands. Its checkpoints have had the same updates as `saved`."""
    if execution.lease.last_update is None:
        return config
    execution.waiting_updates = await _list_newer(execution, saved)
    if execution.waiting_updates:
        await _make_due(execution.database, execution.lease)  # Whatever this turn does not take is delivered after it.
    execution.saver.note_delivered(_last_number(saved))
    if saved and FOLLOW_UP in saved.metadata:
        return as_follow_up(execution, config)
    return config


def as_follow_up(execution: Execution, config: RunnableConfig) -> RunnableConfig:
    """Mark a turn as the agent's reply to updates, and return the config that marks its checkpoints too."""
    execution.is_follow_up = True
    return {**config, "metadata": (config.get("metadata") or {}) | {FOLLOW_UP: True}}


async def after_fork(database: Database, lease: Lease) -> None:
    """Withdraw the requests that an update of an earlier checkpoint has left behind, and deliver the updates anew."""
    if lease.checkpoint_id:
        await reviews.withdraw_left_behind(database, lease, lease.checkpoint_id)
    if lease.last_update is not None:
        await _make_due(database, lease)


async def with_waiting(execution: Execution, values: Any) -> Any:
    """Return a state's values with the messages of the updates that have yet to enter it."""
    if execution.lease.last_update is None or not (isinstance(values, dict) and "messages" in values):
        return values
    latest = await execution.saver.aget_tuple({"configurable": {"thread_id": execution.thread_id}})
    return values | {"messages": update_messages.with_missing(values["messages"], await _list_newer(execution, latest))}


async def empty_input(execution: Execution, config: RunnableConfig) -> dict[str, Any] | None:
    """Return input that begins a turn and adds nothing, or None if the graph holds no conversation."""
    values = await _read_conversation(execution.graph, config)
    if values is None:
        return None
    if has_reducer(execution.graph, "messages"):
        return {"messages": []}
    return {}


async def take_waiting(execution: Execution, history: Sequence[AnyMessage]) -> list[AnyMessage]:
    """Return the messages of the updates that waited for a resumed turn, for its next model step to store."""
    waiting = update_messages.missing_from(history, execution.waiting_updates)
    execution.waiting_updates = []
    taken = []
    for update in waiting:
        if len(update_messages.writes_of(update, is_plain=False)) > 1:
            break  # It changes other fields too, and the rest must stay behind it.
        taken.append(update)
    if taken:
        await execution.database.run(
            lambda connection: updates.claim_replies(
                connection, execution.thread_id, execution.run_id, up_to=taken[-1].number
            )
        )
    return [update_messages.message_of(update) for update in taken]


async def is_reply_owed(execution: Execution, kind: UpdateKind | None = None) -> bool:
    """Whether an update waits for the agent's reply, or an earlier attempt at this run was about to give that."""
    return await execution.database.run(
        lambda connection: updates.is_reply_owed(connection, execution.thread_id, execution.run_id, kind=kind)
    )


async def finish(execution: Execution, *, replies: bool) -> None:
    """End the schedule of the updates that have been delivered. With `replies`, no other turn is owed for them."""
    thread_id = execution.thread_id
    last_number = execution.lease.last_update
    if last_number is None:
        return

    async def work(connection: Connection) -> None:
        async with connection.transaction():
            await schedules.lock_thread(connection, thread_id, execution.caller.user_id)
            if replies:
                await updates.claim_replies(connection, thread_id, execution.run_id, up_to=last_number)
            if await updates.find_last_number(connection, thread_id) != last_number:
                return  # Another has come meanwhile.
            if not await updates.is_reply_owed(connection, thread_id):
                await schedules.finish(connection, "updates", thread_id)
            elif await handoffs.is_held(connection, thread_id):
                # The schedule keeps the owner as whom the agent will reply. The hand-back makes it due.
                later = datetime.now(UTC) + _RETRY_OWED_REPLY
                await schedules.set_due(connection, "updates", thread_id, thread_id, due_at=later)

    await execution.database.run(work)


async def wait_for_answer(execution: Execution) -> None:
    """Leave the updates until the thread's pause has ended."""
    execution.lease.status = "interrupted"
    await execution.database.run(
        lambda connection: schedules.wait_for_thread(connection, "updates", execution.thread_id)
    )


async def _make_due(database: Database, lease: Lease) -> None:
    async def work(connection: Connection) -> None:
        async with connection.transaction():
            await schedules.lock_thread(connection, lease.thread_id, str(lease.user_id))
            await schedules.set_due(connection, "updates", lease.thread_id, lease.thread_id)

    await database.run(work)


async def _list_newer(execution: Execution, saved: CheckpointTuple | None) -> list[ThreadUpdate]:
    """List the updates that the branch at `saved` may lack, of those that the thread had when its lease was taken."""
    known = _last_number(saved)
    last_number = execution.lease.last_update or 0
    if known >= last_number:
        return []
    found = await updates.of_thread(execution.database, execution.thread_id, execution.caller.user_id, after=known)
    return [update for update in found if update.number <= last_number]


def _last_number(saved: CheckpointTuple | None) -> int:
    if saved is None:
        return 0
    metadata: Any = saved.metadata
    return int(metadata.get(LAST_UPDATE, 0))


async def _read(graph: Graph, config: RunnableConfig) -> StateSnapshot:
    snapshot, _ = await read_state(graph, config, graph.aget_state)
    return snapshot


async def _read_conversation(graph: Graph, config: RunnableConfig) -> dict[str, Any] | None:
    """Return the state's fields if `messages` holds what a model reads. A graph may use that name otherwise."""
    if not (has_fields(graph) and "messages" in graph.channels):
        return None
    values = fields_of(await _read(graph, config))
    history = values.get("messages") or []
    if not (isinstance(history, list) and all(map(_is_message, history))):
        return None
    return values | {"messages": history}


def _is_message(value: Any) -> bool:
    return isinstance(value, BaseMessage | tuple | list) or (isinstance(value, dict) and "content" in value)


def _in_form_of(history: list[Any], message: BaseMessage) -> Any:
    """Return a message in the form of the graph's first. Nodes that read dicts or pairs would fail on any other."""
    if not history or isinstance(history[0], BaseMessage):
        return message
    as_dict = convert_to_openai_messages(message)
    if isinstance(history[0], dict):
        return as_dict
    return (as_dict["role"], as_dict["content"])


def _accepted_writes(graph: Graph, values: dict[str, Any], writes: Writes) -> Writes:
    """Return the writes that the state takes in one step. After storing one that it refuses, no read would work."""
    history = values["messages"]
    messages = [_in_form_of(history, message) for key, value in writes if key == "messages" for message in value]
    if not has_reducer(graph, "messages"):
        messages = [*history, *messages]
    accepted: Writes = []
    for key in dict.fromkeys(key for key, _ in writes if key != "messages" and key in graph.channels):
        written = [value for name, value in writes if name == key]
        if not has_reducer(graph, key):
            written = written[-1:]
        try:
            try_update(graph.channels, key, written, values)
            accepted += [(key, value) for value in written]
        except Exception:
            log.exception("Dropping an update's write to %r, which the state's reducer refuses", key)
    return [*accepted, ("messages", messages)]
