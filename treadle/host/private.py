"""LangGraph's private config keys and channel names, in one place."""

from collections.abc import Callable, Collection
from contextvars import copy_context
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph._internal._config import ensure_config
from langgraph._internal._constants import CONFIG_KEY_RESUMING, CONFIG_KEY_RUNTIME, CONFIG_KEY_TASK_ID, PULL, TASKS
from langgraph.checkpoint.base import CheckpointTuple

Writer = Callable[[Any], None]


def is_nested(config: RunnableConfig) -> bool:
    return CONFIG_KEY_TASK_ID in config.get("configurable", {})


def merge_with_ambient(*configs: RunnableConfig | None) -> RunnableConfig:
    """The caller's config over the ambient one, as LangGraph would merge them."""
    return ensure_config(*configs)


def as_new_turn(config: RunnableConfig) -> RunnableConfig:
    """Otherwise, input that repeats the last run's `run_id` is taken for a reconnect, and dropped."""
    return {**config, "configurable": {**config["configurable"], CONFIG_KEY_RESUMING: False}}


def with_stream_writer(config: RunnableConfig, write: Writer) -> RunnableConfig:
    """A copy in which `get_stream_writer()` gives `write`."""
    runtime = config["configurable"][CONFIG_KEY_RUNTIME].override(stream_writer=write)
    return {**config, "configurable": {**config["configurable"], CONFIG_KEY_RUNTIME: runtime}}


def context_bound(write: Writer) -> Writer:
    """LangGraph's writer reads a context variable, which a thread that the tool starts would lack."""
    context = copy_context()
    return lambda data: context.copy().run(write, data)


def is_triggered_by_edge(task_path: str) -> bool:
    """Whether a task was started by an edge, and not by a `Send`."""
    return task_path.startswith(f"~{PULL}")


def is_unfinished(saved: CheckpointTuple, triggers: Collection[str]) -> bool:
    """Whether any task is still to run. Unlike `get_state`, this does not load the messages."""
    values = saved.checkpoint["channel_values"]
    return bool(saved.pending_writes or values.get(TASKS)) or any(c in values for c in triggers if c != TASKS)
