"""Trying a field's reducer on copies. A value that it refuses must not be stored, since every read would fail."""

from collections.abc import Collection, Mapping
from copy import deepcopy
from typing import Any

from langgraph.channels import DeltaChannel
from langgraph.checkpoint.base import CheckpointTuple

from treadle import private
from treadle.host.checkpoints import Graph


def try_update(channels: Mapping[str, Any], key: str, updates: list[Any], state: Mapping[str, Any]) -> Any:
    """Return a copy of a field's channel as these updates would leave it in this state, or raise what it would."""
    channel = channels[key]
    if key in state:
        trial = channel.from_checkpoint(deepcopy(state[key]))
    elif channel.is_available():
        trial = deepcopy(channel)  # A reducer may change the initial value in place.
    else:
        trial = channel.copy()  # A deep copy would turn the marker for "no value" into a value.
    trial.update(deepcopy(updates))
    return trial


async def stored_values(graph: Graph, saved: CheckpointTuple, keys: Collection[str]) -> dict[str, Any]:
    """Return a checkpoint's values as its channels load them, with any of these that is a `DeltaChannel`."""
    values = saved.checkpoint["channel_values"]
    if any(isinstance(graph.channels.get(key), DeltaChannel) for key in keys):
        return values | await private.replayed_values(graph, saved)
    return values
