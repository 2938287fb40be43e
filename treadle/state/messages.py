"""Reading a thread's messages, and the few that Treadle writes itself."""

from collections.abc import Sequence
from typing import Any, Literal
from uuid import uuid4

from langchain_core.messages import AIMessage, AnyMessage, BaseMessage, HumanMessage, ToolCall, ToolMessage

from treadle.state.values import clean

# The key in `response_metadata` that tells Treadle's own messages from the model's.
ORIGIN = "treadle"

UPDATE_ID_PREFIX = "update-"
"""The beginning of the id of each message that stands for a thread update."""

UPDATE_LABEL = "[Update, not the user's words."
"""The beginning of its text."""

_TITLE_CHARS = 80


def new_id() -> str:
    return str(uuid4())


def origin(message: BaseMessage) -> Literal["notice", "call", "update"] | None:
    """Return which kind of Treadle's own messages this is, or None for anyone else's."""
    return message.response_metadata.get(ORIGIN)


def notice(text: str) -> AIMessage:
    """Return a message from Treadle to the user, such as that a budget has run out."""
    return AIMessage(text, id=new_id(), response_metadata={ORIGIN: "notice"})


def direct_call(name: str, args: dict[str, Any]) -> AIMessage:
    """Return a call that the application makes in place of the model."""
    call = ToolCall(name=name, args=args, id=f"call_{uuid4().hex[:24]}", type="tool_call")
    return AIMessage("", id=new_id(), tool_calls=[call], response_metadata={ORIGIN: "call"})


def error_result(call: ToolCall, text: str) -> ToolMessage:
    return ToolMessage(clean(text), id=new_id(), name=call["name"], tool_call_id=call["id"], status="error")


def begins_turn(message: BaseMessage) -> bool:
    """Whether this is a user's message or a direct call. An update begins no turn, even in the user's role."""
    if isinstance(message, HumanMessage):
        return origin(message) != "update"
    return origin(message) == "call"


def messages_in(values: Any) -> list[AnyMessage]:
    """Return the LangChain messages of any graph's state. It may have none, or use that field for something else."""
    if not (isinstance(values, dict) and isinstance(values.get("messages"), list | tuple)):
        return []
    messages: list[Any] = [each for each in values["messages"] if isinstance(each, BaseMessage)]
    return messages


def current_turn(messages: Sequence[AnyMessage]) -> list[AnyMessage]:
    """Return the last user message or direct call, and all that follows it."""
    start = next((i for i in reversed(range(len(messages))) if begins_turn(messages[i])), 0)
    return list(messages[start:])


def since_last_update(turn: Sequence[AnyMessage]) -> list[AnyMessage]:
    """Return a turn from its last update on, or all of it. The agent's reply to an update has budgets of its own."""
    start = next((i for i in reversed(range(len(turn))) if origin(turn[i]) == "update"), 0)
    return list(turn[start:])


def last_reply(messages: Sequence[AnyMessage]) -> tuple[AIMessage | None, list[ToolMessage]]:
    """Return the last assistant message, and the results that follow it."""
    results: list[ToolMessage] = []
    for message in reversed(messages):
        if isinstance(message, AIMessage):
            return message, results[::-1]
        if isinstance(message, ToolMessage):
            results.append(message)
    return None, []


def unanswered_calls(messages: Sequence[AnyMessage]) -> list[ToolCall]:
    """Return the calls of the last reply that have no result."""
    reply, results = last_reply(messages)
    if reply is None:
        return []
    answered = {result.tool_call_id for result in results}
    return [call for call in reply.tool_calls if call["id"] not in answered]


def title_of(messages: Sequence[BaseMessage]) -> str:
    """Return the title of a thread that begins with these messages."""
    for message in messages:
        if isinstance(message, HumanMessage):
            words = message.text[: _TITLE_CHARS * 4].split() or _file_names(message)
            return " ".join(words)[:_TITLE_CHARS]
    return ""


def _file_names(message: BaseMessage) -> list[str]:
    references = [block.get("attachment") for block in message.content if isinstance(block, dict)]
    return [str(reference.get("name", "")) for reference in references if isinstance(reference, dict)]


def cleaned(message: AnyMessage) -> AnyMessage:
    """Return a copy that is safe to store, and has an id."""
    return message.model_copy(update=clean(dict(message)) | {"id": clean(message.id) or new_id()})
