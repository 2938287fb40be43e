"""Validation of what a client sends to its thread: its own words, and the state fields that the graph takes as input.

These rules are stricter than the adapter's, which also apply to the application's own code.
"""

from functools import lru_cache
from typing import Any, NotRequired, Required, get_args, get_origin, get_type_hints

from langgraph.types import Command
from pydantic import PydanticUserError, TypeAdapter, ValidationError

from treadle.errors import InvalidInputError
from treadle.host.checkpoints import Graph, input_schema
from treadle.runs.run import DirectCall
from treadle.state import messages
from treadle.state.values import check_id

MAX_MESSAGES = 100

_USER_ROLES = ("user", "human")
_BLOCK_TYPES = ("text", "image", "image_url", "file", "audio", "input_audio")
_RESERVED_KEYS = {"user_id", "user", "permissions", "run_id", "thread_id", "assistant_id", "graph_id"}
_RESERVED_PREFIXES = ("__", "checkpoint", "langgraph_", "treadle", "ls_", "source", "step", "parents", "counters_")


def build_graph_input(
    graph: Graph, values: dict[str, Any] | None, command: Command[Any] | None, direct_call: DirectCall | None
) -> dict[str, Any] | Command[Any] | None:
    """Turn what a client submitted into the one value that the graph takes as input."""
    if direct_call:
        return {"messages": [messages.direct_call(direct_call.name, direct_call.args)]}
    if command is not None:
        if values:
            raise InvalidInputError("Send input or a command, and not both.")
        if command.resume is not None or command.goto:
            if command.update:
                raise InvalidInputError("command.update is not supported beside resume or goto.")
            return Command(resume=command.resume, goto=command.goto)
        values = command.update
    if not values:
        return None
    return check_client_values(graph, values)


def check_client_values(graph: Graph, values: dict[str, Any]) -> dict[str, Any]:
    """Return a client's state update, with each field validated and each message rebuilt as the user's."""
    update = {}
    for key, value in values.items():
        is_unset = value is None and key not in graph.channels
        if key != "messages" and not is_unset:
            update[key] = _check_field(input_schema(graph), key, value)
    if values.get("messages") is not None:
        update["messages"] = _check_messages(values["messages"])
    return update


def without_reserved_keys(config: dict[str, Any], run_metadata: dict[str, Any]) -> dict[str, Any]:
    """Return a client's config, with the run's metadata merged in, and without the keys that a client may not set.

    Tools can read the config, and one written for another server may trust a `user_id` that it finds there.
    """
    checked: dict[str, Any] = {key: config[key] for key in ("tags", "recursion_limit") if key in config}
    checked["metadata"] = _drop_reserved(config.get("metadata", {}) | run_metadata)
    checked["configurable"] = _drop_reserved(config.get("configurable", {}))
    return checked


def _drop_reserved(values: dict[str, Any]) -> dict[str, Any]:
    return {
        key: value
        for key, value in values.items()
        if key not in _RESERVED_KEYS and not key.startswith(_RESERVED_PREFIXES)
    }


@lru_cache(maxsize=256)
def _field_validator(schema: type, key: str) -> TypeAdapter[Any] | None:
    """Return a validator for a state field, or None if there is no such field or Pydantic cannot check its type."""
    hint = get_type_hints(schema, include_extras=True).get(key)
    if hint is None:
        return None
    if get_origin(hint) in (Required, NotRequired):
        hint = get_args(hint)[0]
    try:
        return TypeAdapter(hint)
    except PydanticUserError:
        return None


def _check_field(schema: type, key: str, value: Any) -> Any:
    validator = _field_validator(schema, key)
    if validator is None:
        raise InvalidInputError(f"The agent's state has no field {key[:100]!r} that a client may set.")
    try:
        return validator.validate_python(value)
    except ValidationError as error:
        raise InvalidInputError(f"The state field {key!r} is not valid: {error.errors()[0]['msg']}.") from None


def _check_messages(sent: Any) -> list[dict[str, Any]]:
    if not isinstance(sent, list):
        sent = [sent]
    if len(sent) > MAX_MESSAGES:
        raise InvalidInputError(f"One request may bring {MAX_MESSAGES} messages. The thread keeps the earlier ones.")
    normalised = [_as_dict(message) for message in sent]
    if any(message["role"] in _USER_ROLES for message in normalised):
        # Chat UIs make up results for pending calls. Refusing those would lock their users out.
        normalised = [message for message in normalised if message["role"] != "tool"]
    return [_as_user_message(message) for message in normalised]


def _as_dict(message: Any) -> dict[str, Any]:
    if isinstance(message, str):
        return {"role": "user", "content": message}
    if isinstance(message, list) and len(message) == 2:
        return {"role": message[0], "content": message[1]}
    if not isinstance(message, dict):
        raise InvalidInputError('A message is an object, as in {"role": "user", "content": "Hello"}.')
    return message | {"role": message.get("role", message.get("type"))}


def _as_user_message(message: dict[str, Any]) -> dict[str, Any]:
    """Rebuild a message from its content and id, so that nothing else that the client sent is kept."""
    if message["role"] not in _USER_ROLES:
        raise InvalidInputError(
            f"A client may send user messages only, and not the role {str(message['role'])[:50]!r}."
        )
    content = message.get("content")
    if isinstance(content, list):
        if not all(_is_allowed_block(block) for block in content):
            raise InvalidInputError(f"A content block's type must be one of: {', '.join(_BLOCK_TYPES)}.")
    elif not isinstance(content, str):
        raise InvalidInputError("A message needs content: a string, or a list of blocks.")
    rebuilt = {"role": "user", "content": content}
    if message.get("id") is not None:
        rebuilt["id"] = check_id("message id", message["id"])
    return rebuilt


def _is_allowed_block(block: Any) -> bool:
    if isinstance(block, dict):
        return block.get("type") in _BLOCK_TYPES
    return isinstance(block, str)
