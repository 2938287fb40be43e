"""From a user's graph, or its factory, to what the host runs."""

import hashlib
from typing import Any

from langgraph.graph import START, StateGraph

from treadle.errors import DefinitionError
from treadle.graph.compiled import AgentGraph
from treadle.graph.plain.adapter import PlainAdapter
from treadle.host.adapter import HostedGraph, Outline
from treadle.host.checkpoints import Graph
from treadle.host.factory import GraphFactory, as_graph
from treadle.settings import Limits


def host_plain_graph(given: Any, name: str, limits: Limits) -> HostedGraph:
    """Return a graph with its adapter. A factory is called once now, to learn the graph's shape."""
    if isinstance(given, AgentGraph):
        raise DefinitionError("This graph belongs to a Treadle agent already. Serve that agent as it is.")
    factory = None
    graph = as_graph(given)
    if graph is None:
        if not callable(given):
            raise DefinitionError(
                f"from_graph() takes a LangGraph graph, or a function that makes one, and not a {type(given).__name__}."
            )
        factory = GraphFactory(given)
        # Each run takes its config from the graph that is made for it.
        graph = (factory.build_for_inspection() or _unknown_shape()).copy({"config": None})
    digest = hashlib.sha256(ascii(sorted(graph.nodes)).encode()).hexdigest()
    return HostedGraph(name, graph, PlainAdapter(name, graph, limits, factory), Outline(digest=digest), factory)


def _unknown_shape() -> Graph:
    """Return a stand-in for the graph of a factory that needs a user or a config. It takes any input."""
    builder: Any = StateGraph(dict)
    graph: Graph = builder.add_node("graph", lambda state: state).add_edge(START, "graph").compile()
    return graph
