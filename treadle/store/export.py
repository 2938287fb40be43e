"""A thread as plain JSON, read without the graph that wrote it."""

from dataclasses import asdict
from typing import Any

from langchain_core.messages import BaseMessage, RemoveMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.graph import START, StateGraph

from treadle import private
from treadle.state.messages import messages_in
from treadle.state.schema import AgentState
from treadle.state.values import to_json
from treadle.store import attachments, checkpoints, ratings, threads
from treadle.store.database import Database
from treadle.store.saver import Saver
from treadle.store.threads import ThreadInfo

_INTERNAL_CHANNELS = ("__", "branch:", "join:", "jump_to")
_STATE_CHANNELS = ("__previous__", "__root__")
"""They hold all the state of an `@entrypoint`, and of a graph whose state is one value."""


async def export_thread(database: Database, thread: ThreadInfo) -> dict[str, Any]:
    """Return a thread's transcript, its other state fields, and the messages on its abandoned branches."""
    saver = Saver(database)
    config: RunnableConfig = {"configurable": {"thread_id": thread.id, "checkpoint_ns": ""}}
    latest = await saver.aget_tuple(config)
    state = {}
    messages: list[Any] = []
    if latest:
        state = await _state(saver, latest)
        messages = await _messages(saver, latest)
        if messages or not state.get("messages") or _is_left_to_history(latest, "messages"):
            state.pop("messages", None)
    exported = {
        **to_json(asdict(thread)),
        "metadata": await threads.find_metadata(database, thread),
        "ratings": [rating.to_dict() for rating in await ratings.of_thread(database, thread.id, str(thread.user_id))],
        "messages": to_json(messages),
        "state": to_json(state),
        "other_branches": to_json(await _other_messages(saver, thread.id, messages)),
    }
    files = await attachments.export(database, thread.user_id, thread.id)
    if files:
        exported["attachments"] = files
    for namespace in await checkpoints.list_lasting_subgraphs(database, thread.id):
        saved = await saver.aget_tuple({"configurable": {"thread_id": thread.id, "checkpoint_ns": namespace}})
        if saved:
            exported.setdefault("subgraphs", {})[namespace] = to_json(await _state(saver, saved))
    return exported


def _is_left_to_history(saved: CheckpointTuple, channel: str) -> bool:
    metadata: Any = saved.metadata
    return channel in metadata.get(private.DELTA_COUNTERS, ()) and channel not in saved.checkpoint["channel_values"]


async def _state(saver: Saver, saved: CheckpointTuple) -> dict[str, Any]:
    """Return a checkpoint's fields. Only the graph has a `DeltaChannel`'s reducer, so that is given as its updates."""
    state = {}
    for channel, value in saved.checkpoint["channel_values"].items():
        if channel in _STATE_CHANNELS or not channel.startswith(_INTERNAL_CHANNELS):
            state[channel] = _without_snapshot(value)
    deltas = [channel for channel in saved.checkpoint["channel_versions"] if _is_left_to_history(saved, channel)]
    for channel, history in (await saver.aget_delta_channel_history(config=saved.config, channels=deltas)).items():
        updates = [value for _, _, value in history["writes"]]
        state[channel] = {"start": _without_snapshot(history.get("seed")), "updates": updates}
    return state


def _without_snapshot(value: Any) -> Any:
    if private.is_delta_snapshot(value):
        return value.value
    return value


async def _messages(saver: Saver, latest: CheckpointTuple) -> list[Any]:
    """Return the transcript, which is empty if the graph's `messages` are not LangChain's."""
    stored = latest.checkpoint["channel_values"].get("messages")
    if stored is not None and not messages_in({"messages": _without_snapshot(stored)}):
        return []
    # Tasks are named after their node, so finished calls of a paused turn show only if "tools" exists.
    reader = StateGraph(AgentState).add_node("tools", lambda _: None).add_edge(START, "tools").compile(saver)
    config: RunnableConfig = {"configurable": {"thread_id": latest.config["configurable"]["thread_id"]}}
    return messages_in((await reader.aget_state(config)).values)


async def _other_messages(saver: Saver, thread_id: str, transcript: list[BaseMessage]) -> list[BaseMessage]:
    """Return every other message that a step has written, on any branch, once each and the oldest first."""
    seen = {message.id: [message] for message in transcript}
    others: list[BaseMessage] = []
    async for written in saver.writes_to(thread_id, "messages"):
        if not isinstance(written, list):
            written = [written]
        for message in messages_in({"messages": written}):
            versions = seen.setdefault(message.id, [])
            if not isinstance(message, RemoveMessage) and message not in versions:
                versions.append(message)
                others.append(message)
    return others
