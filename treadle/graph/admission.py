"""Checks on a run's caller, config and input. They come before anything is written, which could not be undone."""

from collections.abc import Mapping
from typing import Any
from uuid import UUID

from langchain_core.messages import AnyMessage, HumanMessage, convert_to_messages, message_chunk_to_message
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.graph import END
from langgraph.types import Command

from treadle.errors import InvalidInputError
from treadle.graph import private
from treadle.settings import Limits
from treadle.state.context import Context
from treadle.state.messages import cleaned
from treadle.state.values import check_id, clean

BROUGHT_IDS = "__brought_ids"
"""In admitted input: some messages came with ids, which must be checked against the thread."""

_TITLE_CHARS = 80
_ATTACHMENT_CHARS = 20_000_000


def context(given: Any, schema: type[Context]) -> Context:
    if given is None:
        raise InvalidInputError('A run needs a user. Pass context=Context(user_id="...").')
    if isinstance(given, Mapping) or (type(given) is Context and schema is not Context):
        try:
            given = schema(**(given if isinstance(given, Mapping) else vars(given)))
        except TypeError as error:
            raise InvalidInputError(f"The context does not make a {schema.__name__}: {error}.") from None
    if not isinstance(given, schema):
        raise InvalidInputError(f"The context must be a {schema.__name__}, not a {type(given).__name__}.")
    Context.__post_init__(given)  # a subclass may have replaced it
    return given


def thread_id(given: object) -> str:
    return check_id("thread id", str(given) if isinstance(given, UUID | int) else given)


def config(*configs: RunnableConfig | None) -> RunnableConfig:
    """The run's config, with nothing in it that could replace the saver or the store."""
    merged = private.resolve(*configs)
    given = merged["configurable"]
    if private.is_nested(merged):
        raise InvalidInputError(
            "An agent's graph cannot be a subgraph: the parent would store its thread, without Treadle's "
            "promises. Call `agent.thread(...).run(...)` inside the parent's node instead."
        )
    if given.get("thread_id") is None:
        raise InvalidInputError('A run needs a thread. Pass config={"configurable": {"thread_id": "..."}}.')
    if given.get("checkpoint_ns"):
        raise InvalidInputError("A run cannot start inside a checkpoint_ns.")
    kept = {k: v for k, v in given.items() if not k.startswith("__") and k != "checkpoint_map" and v is not None}
    kept["thread_id"] = thread_id(given["thread_id"])
    return {**merged, "configurable": clean(kept), "metadata": clean(dict(merged.get("metadata") or {}))}


def run_input(given: Any, limits: Limits) -> dict[str, Any] | Command[Any] | None:
    """New input as a dict, an answer as a Command, or None to go on with an unfinished turn."""
    if isinstance(given, Command):
        if given.graph or given.goto not in ((), [], None, END, [END]):
            raise InvalidInputError("Command(goto=...) and Command(graph=...) are not supported as input.")
        update = state_update(given.update, limits) if given.update else None
        if given.resume is None and update and update.get("messages") and not given.goto:
            return run_input(given.update, limits)
        if given.goto and (given.resume is not None or update):
            raise InvalidInputError("Command(goto=END) dismisses what is pending, and takes nothing else.")
        return Command(update=update, resume=given.resume, goto=given.goto or ())
    if given is None:
        return None
    update = state_update(given, limits)
    if not update.get("messages"):
        raise InvalidInputError('The input needs a message, as in {"messages": [("user", "Hello")]}.')
    listed = given["messages"] if isinstance(given["messages"], list) else [given["messages"]]
    named = any(m.get("id") if isinstance(m, dict) else isinstance(m, HumanMessage) for m in listed)
    return update | {BROUGHT_IDS: named}


def state_update(given: Any, limits: Limits) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        raise InvalidInputError(f'The input must be a dict with "messages", not a {type(given).__name__}.')
    update: dict[str, Any] = clean({key: value for key, value in given.items() if key != "messages"})
    if "messages" in given:
        update["messages"] = _messages(given["messages"], limits)
    try:
        JsonPlusSerializer().dumps_typed(update)
    except Exception as error:
        raise InvalidInputError(f"The input cannot be stored: {error}.") from None
    return update


def _messages(given: Any, limits: Limits) -> list[AnyMessage]:
    try:
        converted: Any = convert_to_messages(clean(given if isinstance(given, list) else [given]))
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
    for block in content if isinstance(content, list) else ():
        if isinstance(block, dict) and not isinstance(
            block.get("text" if block.get("type") == "text" else "type"), str
        ):
            raise InvalidInputError('A content block needs a "type", and a text block needs its "text".')
    if not (content.strip() if isinstance(content, str) else content):
        raise InvalidInputError("The message is empty.")
    if isinstance(content, list) and len(str(content)) > _ATTACHMENT_CHARS:
        raise InvalidInputError(f"A message's attachments may have {_ATTACHMENT_CHARS:,} characters in all.")
    if (length := len(message.text)) > limits.message_chars:
        raise InvalidInputError(
            f"The message has {length:,} characters, and the limit is {limits.message_chars:,}. "
            "Shorten it, or raise TREADLE_MESSAGE_CHARS."
        )


def title(update: dict[str, Any]) -> str:
    first = next((m for m in update["messages"] if isinstance(m, HumanMessage)), None)
    return " ".join(first.text[: _TITLE_CHARS * 4].split())[:_TITLE_CHARS] if first else ""
