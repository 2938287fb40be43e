"""A thread as plain JSON, read without the agent that wrote it."""

from dataclasses import asdict
from typing import Any

from langchain_core.messages import AnyMessage, BaseMessage, RemoveMessage
from langchain_core.runnables import RunnableConfig
from langgraph.graph import START, StateGraph

from treadle.state.schema import AgentState
from treadle.state.values import to_json
from treadle.store.database import Database
from treadle.store.saver import Saver
from treadle.store.threads import ThreadInfo

_INTERNAL = ("__", "branch:", "messages", "jump_to")


async def export_thread(database: Database, thread: ThreadInfo) -> dict[str, Any]:
    """The transcript, the other state fields, and the messages that are on no longer followed branches."""
    saver = Saver(database)
    config: RunnableConfig = {"configurable": {"thread_id": thread.id, "checkpoint_ns": ""}}
    history = [saved async for saved in saver.alist(config)]
    # Tasks are named after their node, so finished calls of a paused turn show only if "tools" exists.
    reader = StateGraph(AgentState).add_node("tools", lambda _: None).add_edge(START, "tools").compile(saver)
    messages: list[AnyMessage] = (await reader.aget_state(config)).values.get("messages", [])

    written = (
        message
        for saved in reversed(history)
        for _, channel, value in saved.pending_writes or ()
        if channel == "messages" and isinstance(value, list)
        for message in value
        if isinstance(message, BaseMessage) and not isinstance(message, RemoveMessage)
    )
    current = {message.id: message for message in messages}
    others = [message for message in written if current.get(message.id) != message]
    values = history[0].checkpoint["channel_values"] if history else {}
    return {
        **to_json(asdict(thread)),
        "messages": to_json(messages),
        "state": to_json({key: value for key, value in values.items() if not key.startswith(_INTERNAL)}),
        "other_branches": to_json(others),
    }
