"""Breakpoints: `interrupt_before` and `interrupt_after`, of a run, of its graph or of a subgraph.

LangGraph stores nothing when it stops at one, and takes the next run with no input as leave to pass it. A run that is
taken over has no input either, so it must first find out whether it had stopped.
"""

from collections.abc import Collection, Mapping
from typing import Any

from langgraph.graph import START
from langgraph.types import StateSnapshot

from treadle.host.checkpoints import Graph

Stops = tuple[Collection[str], Collection[str]]
"""The nodes before which, and those after which, one graph stops. Either may be "*"."""


def of_run(graph: Graph, options: Mapping[str, Any]) -> dict[str, Stops]:
    """Return the breakpoints of a run with these arguments of `astream`, by subgraph. The graph's own are under ""."""
    before = options.get("interrupt_before") or graph.interrupt_before_nodes
    after = options.get("interrupt_after") or graph.interrupt_after_nodes
    found: dict[str, Stops] = {"": (before, after)}
    subgraph: Any
    for name, subgraph in graph.get_subgraphs(recurse=True):
        if hasattr(subgraph, "interrupt_before_nodes"):  # A remote graph has none.
            found[name] = (subgraph.interrupt_before_nodes, subgraph.interrupt_after_nodes)
    return {name: stops for name, stops in found.items() if any(stops)}


async def has_stopped(graph: Graph, thread_id: str, run_id: str, stops: Mapping[str, Stops]) -> bool:
    """Whether the run's last step, in the graph or in a subgraph, ended at one of these breakpoints."""
    if not stops:
        return False
    snapshots = [await graph.aget_state({"configurable": {"thread_id": thread_id}}, subgraphs=True)]
    while snapshots:
        snapshot = snapshots.pop()
        snapshots += [task.state for task in snapshot.tasks if isinstance(task.state, StateSnapshot)]
        metadata: Any = snapshot.metadata or {}
        # The checkpoint that a run starts from, or its fork of that, is one that it was told to go on from.
        if metadata.get("run_id") != run_id or metadata["source"] == "fork":
            continue
        stops_before, stops_after = stops.get(_graph_path(snapshot), ((), ()))
        if _includes(stops_before, snapshot.next):
            return True
        if stops_after and snapshot.next and snapshot.parent_config and metadata["source"] == "loop":
            previous = await graph.aget_state(snapshot.parent_config)
            if _includes(stops_after, [task.name for task in previous.tasks]):
                return True
    return False


def _graph_path(snapshot: StateSnapshot) -> str:
    """Return the name by which `get_subgraphs` knows a state's graph: its namespace, without task ids and counts."""
    parts = snapshot.config["configurable"].get("checkpoint_ns", "").split("|")
    return "|".join(part.partition(":")[0] for part in parts if not part.isdigit())


def _includes(breakpoints: Collection[str], nodes: Collection[str]) -> bool:
    return any(node != START and (breakpoints == "*" or node in breakpoints) for node in nodes)
