"""What a client may put in its thread: its own words, and the state fields that the agent takes as input."""

from functools import lru_cache
from typing import Any, NotRequired, Required, get_args, get_origin, get_type_hints

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from treadle.errors import InvalidInputError
from treadle.graph.compiled import AgentGraph
from treadle.state.values import check_id

MAX_MESSAGES = 100

_BLOCKS = ("text", "image", "image_url", "file", "audio", "input_audio")
_NOT_THE_CLIENTS = {"user_id", "user", "permissions", "run_id", "thread_id", "assistant_id", "graph_id"}


def state_update(graph: AgentGraph, values: dict[str, Any]) -> dict[str, Any]:
    update = {
        key: _field(graph.builder.input_schema, key, value)
        for key, value in values.items()
        if key != "messages" and not (value is None and key not in graph.channels)
    }
    if values.get("messages") is not None:
        update["messages"] = _messages(values["messages"])
    return update


def settable(given: dict[str, Any]) -> dict[str, Any]:
    """Config that tools may read. A tool written for another server may trust a `user_id` that it finds there."""
    reserved = ("__", "checkpoint", "langgraph_", "treadle", "ls_", "source", "step", "parents", "counters_")
    return {k: v for k, v in given.items() if k not in _NOT_THE_CLIENTS and not k.startswith(reserved)}


@lru_cache(maxsize=256)
def _adapter(schema: type, key: str) -> TypeAdapter[Any] | None:
    hint = get_type_hints(schema, include_extras=True).get(key)
    try:
        return hint and TypeAdapter(get_args(hint)[0] if get_origin(hint) in (Required, NotRequired) else hint)
    except PydanticUserError:
        return None


def _field(schema: type, key: str, value: Any) -> Any:
    if not (adapter := _adapter(schema, key)):
        raise InvalidInputError(f"The agent's state has no field {key[:100]!r} that a client may set.")
    try:
        return adapter.validate_python(value)
    except ValidationError as error:
        raise InvalidInputError(f"The state field {key!r} is not valid: {error.errors()[0]['msg']}.") from None


def _messages(given: Any) -> list[dict[str, Any]]:
    listed = given if isinstance(given, list) else [given]
    if len(listed) > MAX_MESSAGES:
        raise InvalidInputError(f"One request may bring {MAX_MESSAGES} messages. The thread keeps the earlier ones.")
    spelt = [_as_dict(message) for message in listed]
    if any(message["role"] in ("user", "human") for message in spelt):
        # Chat UIs make up results for pending calls. Refusing those would lock their users out.
        spelt = [message for message in spelt if message["role"] != "tool"]
    return [_human(message) for message in spelt]


def _as_dict(message: Any) -> dict[str, Any]:
    if isinstance(message, str):
        return {"role": "user", "content": message}
    if isinstance(message, list) and len(message) == 2:
        return {"role": message[0], "content": message[1]}
    if not isinstance(message, dict):
        raise InvalidInputError('A message is an object, as in {"role": "user", "content": "Hello"}.')
    return message | {"role": message.get("role", message.get("type"))}


def _human(message: dict[str, Any]) -> dict[str, Any]:
    """Built anew from its content and id, so that nothing else that the client sent is kept."""
    if message["role"] not in ("user", "human"):
        raise InvalidInputError(
            f"A client may send user messages only, and not the role {str(message['role'])[:50]!r}."
        )
    content = message.get("content")
    if isinstance(content, list):
        for block in content:
            if not (isinstance(block, str) or (isinstance(block, dict) and block.get("type") in _BLOCKS)):
                raise InvalidInputError(f"A content block's type must be one of: {', '.join(_BLOCKS)}.")
    elif not isinstance(content, str):
        raise InvalidInputError("A message needs content: a string, or a list of blocks.")
    named = {} if message.get("id") is None else {"id": check_id("message id", message["id"])}
    return {"role": "user", "content": content, **named}
