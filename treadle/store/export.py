"""A thread as plain JSON, read without the agent that wrote it."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from langchain_core.messages import AnyMessage, BaseMessage, RemoveMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.graph import START, StateGraph

from treadle.state.schema import AgentState
from treadle.state.values import to_json
from treadle.store.database import Database
from treadle.store.saver import Saver
from treadle.store.threads import ThreadInfo

_INTERNAL_CHANNELS = ("__", "branch:", "messages", "jump_to")


async def export_thread(database: Database, thread: ThreadInfo) -> dict[str, Any]:
    """Return a thread's transcript, its other state fields, and the messages on its abandoned branches."""
    saver = Saver(database)
    config: RunnableConfig = {"configurable": {"thread_id": thread.id, "checkpoint_ns": ""}}
    history = [saved async for saved in saver.alist(config)]
    # Tasks are named after their node, so finished calls of a paused turn show only if "tools" exists.
    reader = StateGraph(AgentState).add_node("tools", lambda _: None).add_edge(START, "tools").compile(saver)
    messages: list[AnyMessage] = (await reader.aget_state(config)).values.get("messages", [])

    current = {message.id: message for message in messages}
    abandoned = [message for message in _written_messages(history) if current.get(message.id) != message]
    values = {}
    if history:
        values = history[0].checkpoint["channel_values"]
    return {
        **to_json(asdict(thread)),
        "messages": to_json(messages),
        "state": to_json({key: value for key, value in values.items() if not key.startswith(_INTERNAL_CHANNELS)}),
        "other_branches": to_json(abandoned),
    }


def _written_messages(history: list[CheckpointTuple]) -> Iterator[BaseMessage]:
    """Yield every message that a step has written, on any branch, the oldest first."""
    for saved in reversed(history):
        for _, channel, value in saved.pending_writes or ():
            if channel != "messages" or not isinstance(value, list):
                continue
            for message in value:
                if isinstance(message, BaseMessage) and not isinstance(message, RemoveMessage):
                    yield message
