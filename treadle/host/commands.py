"""A `Command` that steers a graph, with `update` or `goto`.

LangGraph stores its writes beside the latest checkpoint before it tries them, and applies them whenever that is read.
So a write that a reducer refuses would make the thread unreadable, and one that is sent again would count twice.
"""

import logging
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.channels import BaseChannel, LastValue
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.graph import END, START
from langgraph.types import Command, Send

from treadle import private
from treadle.errors import InvalidInputError
from treadle.host.checkpoints import (
    Graph,
    fields_of,
    has_fields,
    is_dismissal,
    names_checkpoint,
    starting_point,
)
from treadle.host.execution import Execution
from treadle.host.reducers import stored_values, try_update
from treadle.store import checkpoints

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


def is_stored(saved: CheckpointTuple | None, run_id: str) -> bool:
    """Whether a run has stored its command's writes beside this checkpoint."""
    channel, mark = private.silent_write(run_id)
    return saved is not None and any(name == channel and value == mark for name, value in private.command_writes(saved))


async def once(graph: Graph, config: RunnableConfig, command: Command[Any], run_id: str) -> Command[Any] | None:
    """Return what a run still has to do of its command, or None if that is only to go on. Hold the thread's lease."""
    saved, config = await starting_point(graph, config)
    if is_stored(saved, run_id):
        if command.resume is None:
            return None
        return Command(resume=command.resume)

    check_destinations(graph, command)
    pairs = [(key, value) for key, value in pairs_of(command) if key in graph.stream_channels_list]
    # The mark is stored in one statement with the command's writes.
    return replace(command, update=[*pairs, private.silent_write(run_id)])


def unapplied_update(graph: Graph, saved: CheckpointTuple) -> list[tuple[str, Any]]:
    """Return the updates of the commands that were sent at a checkpoint. Until its step ends, they are only writes."""
    return [
        (key, value)
        for key, value in private.command_writes(saved)
        if key in graph.channels and not key.startswith(_OWN_PREFIXES)
    ]


async def fit_to_state(
    execution: Execution, config: RunnableConfig, saved: CheckpointTuple | None, command: Command[Any]
) -> Command[Any]:
    """Return the command in a form that is safe to store at this checkpoint, or raise InvalidInputError.

    Call it last before the run, since it may store a part of the update.
    """
    graph = execution.graph
    if not command.update or not has_fields(graph):
        return command
    pairs = pairs_of(command)
    _check_reducers(graph, fields_of(await graph.aget_state(config)), pairs)
    if saved is None:
        return command

    # A step that pauses twice gets two commands. LangGraph would apply both as one, which most fields refuse.
    earlier = unapplied_update(graph, saved)
    replaced = {}
    latest = dict(pairs)
    for key in latest.keys() & dict(earlier).keys():
        if isinstance(graph.channels[key], LastValue) and not names_checkpoint(config):
            replaced[key] = execution.saver.serde.dumps_typed(latest[key])
        else:
            both = [(name, value) for name, value in [*earlier, *pairs] if name == key]
            _check_reducers(graph, await stored_values(graph, saved, [key]), both)
    if not replaced:
        return command
    await checkpoints.replace_command_writes(execution.database, execution.lease, saved.checkpoint["id"], replaced)
    others = [(key, value) for key, value in pairs if key not in replaced]
    return replace(command, update=others or [private.silent_write("")])  # LangGraph refuses an empty command.


def _check_reducers(graph: Graph, state: dict[str, Any], pairs: list[tuple[str, Any]]) -> None:
    for key in dict(pairs):
        if not isinstance(graph.channels.get(key), BaseChannel):
            continue
        try:
            try_update(graph.channels, key, [value for name, value in pairs if name == key], state)
        except Exception as error:
            log.warning("A command's update of %r was refused", key, exc_info=error)
            raise InvalidInputError(
                f"command.update was refused: the state's field {key!r} raised {type(error).__name__}."
            ) from None
