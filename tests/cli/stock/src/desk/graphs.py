"""Graphs that were written for `langgraph dev`."""

from dataclasses import dataclass
from typing import TypedDict

from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import interrupt

from treadle import chat_model, tool

from .names import DESK


@dataclass
class Options:
    tone: str = "plain"


@tool(approval=True, effect=True)
def refund(order: str) -> str:
    """Refund an order."""
    return f"Refunded {order}"


def think(state):
    return {"messages": chat_model("deepseek:deepseek-flash").bind_tools([refund]).invoke(state["messages"])}


def sign(state):
    return {"messages": [("assistant", f"Signed, {DESK}")]}


expert = (
    StateGraph(MessagesState)
    .add_sequence([("tools", ToolNode([refund])), think])
    .add_edge(START, "think")
    .add_conditional_edges("think", tools_condition)
    .compile()
)
front = (
    StateGraph(MessagesState, context_schema=Options)
    .add_sequence([("expert", expert), sign])
    .add_edge(START, "expert")
    .compile()
)


def confirm(state):
    return {"messages": [AIMessage(f"You said {interrupt('Take it back?')!r}")]}


def collect(state):
    return {"messages": [AIMessage("Collected")]}


def make_returns(config):
    assert config["configurable"]["langgraph_auth_user"]  # So its shape is not known until it runs.
    builder = StateGraph(MessagesState).add_sequence([confirm, collect]).add_edge(START, "confirm")
    return builder.compile(interrupt_before=["collect"])


class Sum(TypedDict):
    numbers: list[int]
    total: int


sums = StateGraph(Sum).add_node("add", lambda state: {"total": sum(state["numbers"])}).add_edge(START, "add")
