"""Checks on a chat agent's input. They come before anything is written, since a write cannot be undone."""

from collections.abc import Mapping
from typing import Any

from langchain_core.messages import AnyMessage, HumanMessage, convert_to_messages, message_chunk_to_message
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.graph import END
from langgraph.types import Command

from treadle.errors import InvalidInputError
from treadle.settings import Limits
from treadle.state.messages import cleaned
from treadle.state.values import clean

BROUGHT_IDS = "__brought_ids"
"""A key of validated input. It says that some messages came with ids, which must be checked against the thread."""

_ATTACHMENT_CHARS = 20_000_000


def check_input(given: Any, limits: Limits) -> dict[str, Any] | Command[Any] | None:
    """Return new input as a dict, an answer as a Command, or None to go on with an unfinished turn."""
    if given is None:
        return None
    if isinstance(given, Command):
        return _check_command(given, limits)
    update = check_update(given, limits)
    if not update.get("messages"):
        raise InvalidInputError('The input needs a message, as in {"messages": [("user", "Hello")]}.')
    update[BROUGHT_IDS] = any(_may_have_id(message) for message in as_list(given["messages"]))
    return update


def check_update(given: Any, limits: Limits) -> dict[str, Any]:
    """Return a state update that is safe to store."""
    if not isinstance(given, Mapping):
        raise InvalidInputError(f'The input must be a dict with "messages", not a {type(given).__name__}.')
    update: dict[str, Any] = clean({key: value for key, value in given.items() if key != "messages"})
    if "messages" in given:
        update["messages"] = check_messages(given["messages"], limits)
    check_storable(update)
    return update


def check_storable(update: dict[str, Any]) -> None:
    """Raise InvalidInputError if a checkpoint could not hold these values."""
    try:
        JsonPlusSerializer().dumps_typed(update)
    except Exception as error:
        raise InvalidInputError(f"The input cannot be stored: {error}.") from None


def _check_command(command: Command[Any], limits: Limits) -> dict[str, Any] | Command[Any] | None:
    if command.graph or command.goto not in ((), [], None, END, [END]):
        raise InvalidInputError("Command(goto=...) and Command(graph=...) are not supported as input.")
    update = None
    if command.update:
        update = check_update(command.update, limits)
    if command.goto and (command.resume is not None or update):
        raise InvalidInputError("Command(goto=END) dismisses what is pending, and takes nothing else.")
    if command.resume is None and update and update.get("messages"):
        return check_input(command.update, limits)
    return Command(update=update, resume=command.resume, goto=command.goto or ())


def as_list(messages: Any) -> list[Any]:
    if isinstance(messages, list):
        return messages
    return [messages]


def _may_have_id(message: Any) -> bool:
    if isinstance(message, dict):
        return bool(message.get("id"))
    return isinstance(message, HumanMessage)


def check_messages(given: Any, limits: Limits) -> list[AnyMessage]:
    try:
        converted: Any = convert_to_messages(clean(as_list(given)))
    except Exception as error:
        raise InvalidInputError(f"A message is malformed: {str(error).splitlines()[0][:300]}") from None
    messages = [cleaned(message_chunk_to_message(message)) for message in converted]  # type: ignore[arg-type]
    for message in messages:
        if message.type == "chat":
            raise InvalidInputError("A message's role must be user, assistant, system or tool.")
        if isinstance(message, HumanMessage):
            _check_content(message, limits)
    return messages


def _check_content(message: HumanMessage, limits: Limits) -> None:
    content = message.content
    if isinstance(content, str):
        content = content.strip()
    else:
        _check_blocks(content)
    if not content:
        raise InvalidInputError("The message is empty.")
    length = len(message.text)
    if length > limits.message_chars:
        raise InvalidInputError(
            f"The message has {length:,} characters, and the limit is {limits.message_chars:,}. "
            "Shorten it, or raise TREADLE_MESSAGE_CHARS."
        )


def _check_blocks(blocks: list[Any]) -> None:
    for block in blocks:
        if not isinstance(block, dict):
            continue
        kind = block.get("type")
        lacks_text = kind == "text" and not isinstance(block.get("text"), str)
        if lacks_text or not isinstance(kind, str):
            raise InvalidInputError('A content block needs a "type", and a text block needs its "text".')
    if len(str(blocks)) > _ATTACHMENT_CHARS:
        raise InvalidInputError(f"A message's attachments may have {_ATTACHMENT_CHARS:,} characters in all.")
