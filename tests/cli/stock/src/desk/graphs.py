"""Graphs that were written for `langgraph dev`."""

from dataclasses import dataclass
from typing import TypedDict

from langchain_core.messages import AIMessage
from langchain_deepseek import ChatDeepSeek
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt

from .names import DESK


@dataclass
class Options:
    tone: str = "plain"


def think(state):
    return {"messages": ChatDeepSeek(model="deepseek-flash").invoke(state["messages"][-1:])}


def sign(state):
    return {"messages": [("assistant", f"Signed, {DESK}")]}


expert = StateGraph(MessagesState).add_node(think).add_edge(START, "think").compile()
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
    builder = StateGraph(MessagesState).add_sequence([confirm, collect]).add_edge(START, "confirm")
    return builder.compile(interrupt_before=["collect"])


class Sum(TypedDict):
    numbers: list[int]
    total: int


sums = StateGraph(Sum).add_node("add", lambda state: {"total": sum(state["numbers"])}).add_edge(START, "add")
