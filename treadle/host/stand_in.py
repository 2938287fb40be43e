"""A graph with no nodes, which reads a thread and keeps its input while the factory has never made the real one."""

from collections.abc import Collection
from typing import Annotated, Any

from langchain_core.messages import BaseMessage
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.constants import TASKS
from langgraph.graph import END, START, StateGraph, add_messages
from typing_extensions import TypedDict

from treadle import private
from treadle.host.checkpoints import Graph


def stand_in_for(saved: CheckpointTuple | None, new_fields: Collection[str]) -> Graph | None:
    """Return a graph whose state has the thread's fields and the new ones, or None if it could lose any of the thread.

    The reducers are unknown. So messages are appended, and any other field takes new input only if it has no value.
    """
    stored: dict[str, Any] = {}
    if saved:
        if private.is_unfinished(saved, [START]) or saved.metadata.get(private.DELTA_COUNTERS):
            return None
        stored = {key: value for key, value in saved.checkpoint["channel_values"].items() if key != TASKS}
    if any(key.startswith("__") for key in stored):
        return None  # It is an `@entrypoint`, whose state has no fields.

    fields: dict[str, Any] = {key: Any for key in [*stored, *new_fields] if not key.startswith("__")}
    accepted: dict[str, Any] = {key: Any for key in fields if key not in stored}
    if not saved or ("messages" in fields and _are_langchain_messages(stored.get("messages", []))):
        fields["messages"] = accepted["messages"] = Annotated[list[Any], add_messages]
    typed_dict: Any = TypedDict
    builder = StateGraph(typed_dict("State", fields), input_schema=typed_dict("Input", accepted or {"nothing": Any}))
    return builder.add_edge(START, END).compile()


def _are_langchain_messages(messages: Any) -> bool:
    """Whether `add_messages` would leave these as they are. A graph may keep strings, or a provider's dicts."""
    return isinstance(messages, list) and all(isinstance(each, BaseMessage) for each in messages)
