"""LangGraph's private config keys and channel names, in one place."""

from collections.abc import Callable, Collection
from contextvars import copy_context
from dataclasses import dataclass
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph._internal._config import ensure_config
from langgraph._internal._constants import (
    CONFIG_KEY_DURABILITY,
    CONFIG_KEY_RESUMING,
    CONFIG_KEY_RUNTIME,
    CONFIG_KEY_STREAM,
    CONFIG_KEY_TASK_ID,
    NS_END,
    NS_SEP,
    PULL,
    TASKS,
)
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.pregel.protocol import StreamProtocol
from langgraph.runtime import RunControl

StreamWriter = Callable[[Any], None]

_EDGE_TO = "branch:to:"


@dataclass(frozen=True)
class TaskAddress:
    """Where a task is: in which graph, at which step, and within which other tasks."""

    task_id: str | None
    checkpoint_ns: str
    """The namespace of the task's graph, which is empty for the root."""
    checkpoint_id: str | None
    enclosing_task_ids: list[str]
    """The ids of this task and of all those around it."""
    subgraph_checkpoint_ids: list[str]
    """The current checkpoints of the subgraphs that those tasks belong to."""


def task_address(config: RunnableConfig) -> TaskAddress:
    """Return the address of the task that this config was made for."""
    configurable = config.get("configurable", {})
    task_ns = configurable.get("checkpoint_ns") or ""
    graph_ns, _, _ = task_ns.rpartition(NS_SEP)
    checkpoints = configurable.get("checkpoint_map") or {}
    return TaskAddress(
        task_id=configurable.get(CONFIG_KEY_TASK_ID),
        checkpoint_ns=graph_ns,
        checkpoint_id=checkpoints.get(graph_ns),
        enclosing_task_ids=[part.rpartition(NS_END)[2] for part in task_ns.split(NS_SEP)],
        subgraph_checkpoint_ids=[checkpoint_id for ns, checkpoint_id in checkpoints.items() if ns],
    )


def is_nested(config: RunnableConfig) -> bool:
    """Whether a graph that is run with this config would be a subgraph."""
    return CONFIG_KEY_TASK_ID in config.get("configurable", {})


def merge_with_ambient(*configs: RunnableConfig | None) -> RunnableConfig:
    """Return the configs merged over the ambient one, as LangGraph would merge them."""
    return ensure_config(*configs)


def with_configurable(config: RunnableConfig, values: dict[str, Any]) -> RunnableConfig:
    """Return a copy of the config with more configurable values."""
    return {**config, "configurable": config.get("configurable", {}) | values}


def as_new_turn(config: RunnableConfig) -> RunnableConfig:
    """Mark input as new. Otherwise, input that repeats the last run's `run_id` is taken for a reconnect."""
    return with_configurable(config, {CONFIG_KEY_RESUMING: False})


def with_stream_writer(config: RunnableConfig, write: StreamWriter) -> RunnableConfig:
    """Return a copy of the config in which `get_stream_writer()` gives `write`."""
    return _with_runtime(config, stream_writer=write)


def for_tool(config: RunnableConfig) -> RunnableConfig:
    """Return the config in which a tool runs, and which its subgraphs inherit."""
    config = with_configurable(config, {})
    configurable = config["configurable"]
    # A subgraph writes through its parent's stream writer only if the config has a stream, even one with no modes.
    configurable.setdefault(CONFIG_KEY_STREAM, StreamProtocol(lambda chunk: None, set()))
    # A subgraph that has no checkpointer fails under the durability "sync".
    configurable.pop(CONFIG_KEY_DURABILITY, None)
    return config


def without_draining(config: RunnableConfig) -> RunnableConfig:
    """Return a config whose subgraphs do not stop between two steps when the process is asked to leave."""
    return _with_runtime(config, control=RunControl())


def context_bound(write: StreamWriter) -> StreamWriter:
    """Return a writer that works in any thread. LangGraph's reads a context variable, which a new thread lacks."""
    context = copy_context()
    return lambda data: context.copy().run(write, data)


def is_triggered_by_edge(task_path: str) -> bool:
    """Whether a task was started by an edge, and not by a `Send`."""
    return task_path.startswith(f"~{PULL}")


def is_unfinished(saved: CheckpointTuple, triggers: Collection[str]) -> bool:
    """Whether any task is still to run. Unlike `get_state`, this does not load the messages."""
    values = saved.checkpoint["channel_values"]
    if saved.pending_writes or values.get(TASKS):
        return True
    # An edge may lead to a node that a deploy has removed, and so be none of the triggers.
    return any(channel.startswith(_EDGE_TO) or (channel in triggers and channel != TASKS) for channel in values)


def due_nodes(saved: CheckpointTuple) -> set[str]:
    """Return the nodes that an edge or a `Send` has made due, whether or not the graph still has them."""
    values = saved.checkpoint["channel_values"]
    channels = [*values, *(channel for _, channel, _ in saved.pending_writes or ())]
    by_edge = {channel.removeprefix(_EDGE_TO) for channel in channels if channel.startswith(_EDGE_TO)}
    return by_edge | {send.node for send in values.get(TASKS) or ()}


def _with_runtime(config: RunnableConfig, **overrides: Any) -> RunnableConfig:
    runtime = config.get("configurable", {}).get(CONFIG_KEY_RUNTIME)
    if runtime is None:
        return with_configurable(config, {})
    return with_configurable(config, {CONFIG_KEY_RUNTIME: runtime.override(**overrides)})
