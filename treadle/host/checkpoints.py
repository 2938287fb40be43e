"""Finding the checkpoint that a run starts from."""

from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.graph.state import CompiledStateGraph

from treadle.errors import NotFoundError

Graph = CompiledStateGraph[Any, Any, Any, Any]


def names_checkpoint(config: RunnableConfig) -> bool:
    """Whether the config names a checkpoint, which is how a caller starts a branch."""
    return "checkpoint_id" in config["configurable"]


def at_latest(config: RunnableConfig) -> RunnableConfig:
    """Return a copy of the config that points at the thread's latest checkpoint."""
    configurable = dict(config["configurable"])
    configurable.pop("checkpoint_id", None)
    return {**config, "configurable": configurable}


async def starting_point(graph: Graph, config: RunnableConfig) -> tuple[CheckpointTuple | None, RunnableConfig]:
    """Return the checkpoint that the config points at, and a config that names it only if it is not the latest."""
    saver: Any = graph.checkpointer
    latest = await saver.aget_tuple(at_latest(config))
    named = config["configurable"].get("checkpoint_id")
    if not named or (latest and latest.checkpoint["id"] == named):
        # Naming the latest checkpoint would make LangGraph store every message again.
        return latest, at_latest(config)
    saved = await saver.aget_tuple(config)
    if saved is None:
        # LangGraph would begin from nothing, and the thread's history would be out of reach.
        raise NotFoundError(f"The thread has no checkpoint {named!r}.")
    return saved, config
