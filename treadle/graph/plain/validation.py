"""Checks on the input of any graph. They come before anything is written, since a write cannot be undone."""

import contextlib
from collections.abc import Mapping
from dataclasses import fields, is_dataclass, replace
from typing import Any

from langchain_core.messages import BaseMessage, convert_to_messages
from langgraph.channels import BinaryOperatorAggregate, DeltaChannel
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.graph import add_messages
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Command
from pydantic import BaseModel, ValidationError

from treadle.errors import InvalidInputError
from treadle.graph.validation import as_list, check_messages, check_storable
from treadle.host.checkpoints import Graph, has_fields, state_schema
from treadle.host.reducers import stored_values, try_update
from treadle.settings import Limits
from treadle.state.values import clean

WHOLE_INPUT = "__whole_input"
"""The one key of new input that is not a dict, such as the text or the number that an `@entrypoint` takes."""

DROPS_REFUSED = "__drops_refused"
"""A key of input that is only being kept. A field that its reducer refuses is then dropped, to keep the others."""


def check_input(graph: Graph, given: Any, limits: Limits) -> dict[str, Any] | Command[Any] | None:
    """Return new input as a dict, a Command that is safe to store, or None to go on with an unfinished turn."""
    if given is None:
        return None
    if isinstance(given, Command):
        return _check_command(graph, given, limits)
    if has_fields(graph) or isinstance(given, dict):
        return check_update(graph, given, limits)
    return _storable({WHOLE_INPUT: given})


def check_update(graph: Graph, given: Any, limits: Limits) -> dict[str, Any]:
    """Return a state update that is safe to store, with its values in the form in which they were given."""
    update = _storable(_as_dict(given))
    if not has_fields(graph):
        return update
    if _are_messages(update.get("messages")) and _holds_messages(graph):
        check_messages(update["messages"], limits)
    schema = state_schema(graph)
    if isinstance(schema, type) and issubclass(schema, BaseModel):
        _check_against_model(graph, schema, update)
    return update


def _check_command(graph: Graph, command: Command[Any], limits: Limits) -> Command[Any]:
    if command.graph:
        raise InvalidInputError("Command(graph=...) is not supported as input, since the graph has no parent.")
    if command.resume is None and not command.update and not command.goto:
        raise InvalidInputError("A Command needs a resume, an update or a goto.")
    if command.update and has_fields(graph):
        if isinstance(command.update, list | tuple):
            pairs: list[tuple[str, Any]] = []
            for key, value in command.update:
                pairs += check_update(graph, {key: value}, limits).items()
            return replace(command, update=pairs)
        return replace(command, update=check_update(graph, command.update, limits))
    return command


def _as_dict(given: Any) -> dict[str, Any]:
    if isinstance(given, BaseModel):
        return {name: value for name, value in given if name in given.model_fields_set}
    if is_dataclass(given) and not isinstance(given, type):
        return {each.name: getattr(given, each.name) for each in fields(given)}
    if not isinstance(given, Mapping):
        raise InvalidInputError(f"The input must be a dict of the state's fields, not a {type(given).__name__}.")
    return dict(given)


def _storable(given: dict[str, Any]) -> dict[str, Any]:
    cleaned: dict[str, Any] = clean(given)
    check_storable(cleaned)
    return cleaned


def _are_messages(value: Any) -> bool:
    """Whether a value is meant as messages. A reducer may also take instructions, such as `Overwrite`."""
    return isinstance(value, str | list | BaseMessage) or (isinstance(value, dict) and "content" in value)


def _holds_messages(graph: Graph) -> bool:
    """Whether the field `messages` turns what it is given into LangChain's messages, as `add_messages` does."""
    try:
        [message] = _reduce_alone(graph, "messages", [{"role": "user", "content": "Hello"}])
    except Exception:
        return False
    return isinstance(message, BaseMessage)


def _reduce_alone(graph: Graph, key: str, value: Any) -> Any:
    """Return what a field would hold if this were the first value that it was given."""
    return try_update(graph.channels, key, [value], {}).get()


def _check_against_model(graph: Graph, schema: type[BaseModel], update: dict[str, Any]) -> None:
    """Refuse a value that a pydantic state would. In a field that accumulates, it would fail every later turn."""
    values = {}
    for key, value in update.items():
        with contextlib.suppress(Exception):  # A reducer may need the field's present value.
            values[key] = _reduce_alone(graph, key, value)
    try:
        schema.model_validate(values)
    except ValidationError as refusal:
        for error in refusal.errors():
            if error["loc"] and error["loc"][0] in values:
                place = ".".join(map(str, error["loc"]))
                raise InvalidInputError(f"The state field {place[:100]!r} is not valid: {error['msg']}.") from None
    except Exception:
        return  # A validator may need fields that only the thread has.


def input_fields(graph: Graph, given: Any) -> dict[str, Any]:
    """Return the fields of some input that the graph takes. LangGraph ignores the others."""
    assert isinstance(graph, CompiledStateGraph)
    names = graph.builder.schemas[graph.builder.input_schema]
    return {key: value for key, value in _as_dict(given).items() if key in names}


async def find_refusals(graph: Graph, saved: CheckpointTuple | None, fields: dict[str, Any]) -> dict[str, Exception]:
    """Return what the thread's reducers would raise, by field. Once such a value was stored, every read would fail."""
    doubtful = {key: value for key, value in fields.items() if _may_be_refused(graph, key, value)}
    stored = {}
    if saved:
        stored = await stored_values(graph, saved, doubtful)
    refusals = {}
    for key, value in doubtful.items():
        try:
            try_update(graph.channels, key, [value], stored)
        except Exception as error:
            refusals[key] = error
    return refusals


async def without_refused(graph: Graph, saved: CheckpointTuple | None, fields: dict[str, Any]) -> dict[str, Any]:
    refusals = await find_refusals(graph, saved, fields)
    return {key: value for key, value in fields.items() if key not in refusals}


def _may_be_refused(graph: Graph, key: str, value: Any) -> bool:
    """Whether a value needs a trial on the field's present value. For new messages, that would copy the history."""
    channel = graph.channels.get(key)
    if isinstance(channel, BinaryOperatorAggregate):
        return not (channel.operator is add_messages and _only_adds_messages(value))
    if not isinstance(channel, DeltaChannel):
        return False
    if key != "messages" or not _only_adds_messages(value):
        return True
    try:
        _reduce_alone(graph, key, value)
    except Exception:
        return True
    return False


def _only_adds_messages(value: Any) -> bool:
    try:
        return not any(message.type == "remove" for message in convert_to_messages(as_list(value)))
    except Exception:
        return False
