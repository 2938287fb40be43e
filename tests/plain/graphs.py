import operator
from typing import Annotated, TypedDict

from langgraph.graph import START, StateGraph


class Tally(TypedDict):
    numbers: Annotated[list, operator.add]


def side_by_side(state=Tally, context=None, **nodes):
    """Return an uncompiled graph whose nodes all run in its first step."""
    builder = StateGraph(state, context_schema=context)
    for name, node in nodes.items():
        builder.add_node(name, node).add_edge(START, name)
    return builder
