"""Reading and writing a graph's state, and finding the checkpoint that a run starts from."""

import logging
from collections.abc import Awaitable, Callable
from dataclasses import is_dataclass
from operator import itemgetter
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.channels import BinaryOperatorAggregate, DeltaChannel
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.graph import END
from langgraph.graph.state import CompiledStateGraph
from langgraph.pregel import NodeBuilder, Pregel
from langgraph.types import Command, StateSnapshot
from pydantic import BaseModel

from treadle import private
from treadle.errors import NotFoundError, TreadleError

log = logging.getLogger("treadle.graph")

Graph = Pregel[Any, Any, Any, Any]

_WRITER = "__close_turn__"


def state_schema(graph: Graph) -> Any:
    """Return the class of a graph's state, or None if it is not a StateGraph."""
    if isinstance(graph, CompiledStateGraph):
        return graph.builder.state_schema
    return None


def as_node_input(graph: Graph, values: Any) -> Any:
    """Return a state's values as the graph's nodes get them: an instance, if its schema is a model or a dataclass."""
    schema = state_schema(graph)
    if isinstance(schema, type) and (issubclass(schema, BaseModel) or is_dataclass(schema)):
        return schema(**values)
    return values


def input_schema(graph: Graph) -> Any:
    """Return the class of a graph's input, or None if it is not a StateGraph."""
    if isinstance(graph, CompiledStateGraph):
        return graph.builder.input_schema
    return None


def has_fields(graph: Graph) -> bool:
    """Whether the graph's input is made of state fields. That of an `@entrypoint` is one value of any type."""
    return state_schema(graph) is not None and "__root__" not in graph.channels


def has_reducer(graph: Graph, key: str) -> bool:
    """Whether a field adds what it is given to what it has."""
    return isinstance(graph.channels[key], BinaryOperatorAggregate | DeltaChannel)


def fields_of(snapshot: StateSnapshot) -> dict[str, Any]:
    """Return a state's fields. That of an `@entrypoint` is one value of any type, and has none."""
    if isinstance(snapshot.values, dict):
        return snapshot.values
    return {}


def output_of(graph: Graph, values: Any) -> Any:
    """Return the part of a state that is the graph's output."""
    if isinstance(graph.output_channels, str) or not isinstance(values, dict):
        return values
    return {key: value for key, value in values.items() if key in graph.output_channels}


def is_dismissal(command: Command[Any]) -> bool:
    """Whether the command only ends the unfinished turn."""
    return command.goto in (END, [END], (END,)) and command.resume is None and not command.update


def names_checkpoint(config: RunnableConfig) -> bool:
    """Whether the config names a checkpoint, which is how a caller starts a branch."""
    return "checkpoint_id" in config["configurable"]


def at_latest(config: RunnableConfig) -> RunnableConfig:
    """Return a copy of the config that points at the thread's latest checkpoint."""
    configurable = dict(config["configurable"])
    configurable.pop("checkpoint_id", None)
    configurable.pop("checkpoint_map", None)
    return {**config, "configurable": configurable}


def without_schemas(graph: Graph) -> Graph:
    """Return a plain copy that only reads and updates the state, and does so even if a node's schema refuses it.

    LangGraph makes the input of each node that is due, whenever it reads or updates a state.
    """
    nodes = {name: node.copy({"mapper": None}) for name, node in graph.nodes.items()}
    return private.copy_graph(graph, getattr(graph, "plain_class", type(graph)), nodes=nodes)


async def read_state(
    graph: Graph, config: RunnableConfig, read: Callable[[RunnableConfig], Awaitable[StateSnapshot]]
) -> tuple[StateSnapshot, bool]:
    """Return the state that `read` gives, and True. If the last step cannot go on, return its checkpoint's, and False.

    That is so if a reducer refuses a result of that step, or a node's schema refuses the state.
    """
    try:
        return await read(config), True
    except TreadleError:
        raise
    except Exception as error:
        saver: Any = graph.checkpointer
        saved = await saver.aget_tuple(config)
        if saved is None:
            raise
        at_checkpoint = private.with_configurable(config, {"checkpoint_id": saved.checkpoint["id"]})
        snapshot = await without_schemas(graph).aget_state(at_checkpoint)
        log.warning("The state is read without its last step, which raised %s", type(error).__name__)
        return snapshot, False


async def starting_point(graph: Graph, config: RunnableConfig) -> tuple[CheckpointTuple | None, RunnableConfig]:
    """Return the checkpoint that the config points at, and a config that names it only if it is not the latest."""
    saver: Any = graph.checkpointer
    latest = await saver.aget_tuple(at_latest(config))
    named = config["configurable"].get("checkpoint_id")
    is_latest = latest and latest.checkpoint["id"] == named and "checkpoint_map" not in config["configurable"]
    if not named or is_latest:
        # Naming the latest checkpoint would make LangGraph store every message again.
        return latest, at_latest(config)
    saved = await saver.aget_tuple(config)
    if saved is None:
        # LangGraph would begin from nothing, and the thread's history would be out of reach.
        raise NotFoundError(f"The thread has no checkpoint {named!r}.")
    return saved, config


async def write_state(graph: Graph, config: RunnableConfig, writes: list[tuple[str, Any]]) -> RunnableConfig:
    """Update the state as a node that has no edges, and return the config to go on from.

    Any of the graph's own nodes would run its router.
    """
    writer = NodeBuilder()
    for position, (key, _) in enumerate(writes):
        writer.write_to(**{key: itemgetter(position)})
    writing = without_schemas(graph)
    writing.nodes[_WRITER] = writer.build()
    await writing.aupdate_state(config, [value for _, value in writes], as_node=_WRITER)
    return at_latest(config)
