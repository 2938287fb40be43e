"""What a client may send to the chat agent: its own words, and the state fields that the graph takes as input."""

from functools import lru_cache
from typing import Any, NotRequired, Required, get_args, get_origin, get_type_hints

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from treadle.errors import InvalidInputError
from treadle.host.checkpoints import Graph, input_schema
from treadle.state.values import check_id

MAX_MESSAGES = 100

_USER_ROLES = ("user", "human")
_BLOCK_TYPES = ("text", "image", "image_url", "file", "audio", "input_audio")


def check_values(graph: Graph, values: Any) -> dict[str, Any]:
    """Return a client's state update, with each field validated and each message rebuilt as the user's."""
    if not isinstance(values, dict):
        raise InvalidInputError('The input or update must be an object, as in {"messages": ["Hello"]}.')
    update = {}
    for key, value in values.items():
        is_unset = value is None and key not in graph.channels
        if key != "messages" and not is_unset:
            update[key] = _check_field(input_schema(graph), key, value)
    if values.get("messages") is not None:
        update["messages"] = _check_messages(values["messages"])
    return update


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
