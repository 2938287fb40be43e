"""A `Command` that steers a graph, with `update` or `goto`.

LangGraph stores its writes beside the latest checkpoint before it tries them, and applies them whenever that is read.
So a write that a reducer refuses would make the thread unreadable, and one that is sent again would count twice.
"""

import logging
from collections.abc import Iterable
from copy import deepcopy
from dataclasses import replace
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.channels import BaseChannel
from langgraph.graph import END, START
from langgraph.types import Command, Send

from treadle import private
from treadle.errors import InvalidInputError
from treadle.host.checkpoints import Graph, fields_of, is_dismissal, starting_point

log = logging.getLogger("treadle.graph")

_OWN_PREFIXES = ("__", "branch:", "join:")


def steers(given: object) -> bool:
    """Whether a run's input is a command that writes to the state, or names what runs next."""
    return isinstance(given, Command) and bool(given.update or given.goto) and not is_dismissal(given)


def pairs_of(command: Command[Any]) -> list[tuple[str, Any]]:
    """Return a command's update, which is a dict or a list of pairs."""
    if isinstance(command.update, dict):
        return list(command.update.items())
    return [(key, value) for key, value in command.update or ()]


def check_keys(keys: Iterable[str]) -> None:
    """Refuse to write to LangGraph's own channels, which hold its answers, interrupts and edges."""
    for key in keys:
        if key.startswith(_OWN_PREFIXES):
            raise InvalidInputError(f"{key[:100]!r} is not a field of the state.")


def check_destinations(graph: Graph, command: Command[Any]) -> None:
    """Refuse a `goto` that names no node. LangGraph would run nothing, and report success."""
    destinations: Any = command.goto
    if not isinstance(destinations, list | tuple):
        destinations = [destinations]
    for destination in destinations:
        if destination == END:
            continue
        name = destination
        if isinstance(destination, Send):
            name = destination.node
        if name == START or name not in graph.nodes:
            raise InvalidInputError(f"command.goto names {name[:100]!r}, which is not a node of the graph.")


async def once(graph: Graph, config: RunnableConfig, command: Command[Any], run_id: str) -> Command[Any] | None:
    """Return what a run still has to do of its command, or None if that is only to go on. Hold the thread's lease."""
    saved, config = await starting_point(graph, config)
    mark = private.silent_write(run_id)
    if saved and any((channel, value) == mark for _, channel, value in saved.pending_writes or ()):
        if command.resume is None:
            return None
        return Command(resume=command.resume)

    check_destinations(graph, command)
    pairs = [(key, value) for key, value in pairs_of(command) if key in graph.stream_channels_list]
    if pairs:
        _check_reducers(graph, fields_of(await graph.aget_state(config)), pairs)
    # The mark is stored in one statement with the command's writes.
    return replace(command, update=[*pairs, mark])


def _check_reducers(graph: Graph, state: dict[str, Any], pairs: list[tuple[str, Any]]) -> None:
    for key in dict(pairs):
        channel = graph.channels[key]
        assert isinstance(channel, BaseChannel)
        try:
            if key in state:
                trial = channel.from_checkpoint(deepcopy(state[key]))
            else:
                trial = deepcopy(channel)
            trial.update([deepcopy(value) for name, value in pairs if name == key])
        except Exception as error:
            log.warning("A command's update of %r was refused", key, exc_info=error)
            raise InvalidInputError(
                f"command.update was refused: the state's field {key!r} raised {type(error).__name__}."
            ) from None
