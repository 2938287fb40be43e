"""A thread's messages as staff see them.

Each message is made anew from the few parts that they may see, so a part that no one thought of is left out.
"""

import re
from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, SystemMessage, ToolCall, ToolMessage

from treadle.attachments import blocks
from treadle.state.messages import ORIGIN, origin
from treadle.state.turn import Pending
from treadle.state.updates import ThreadUpdate

WITHHELD = "Withheld from staff."

_RESULT_METADATA = ("outcome", "approval_id", "reference", "decided_by", "seconds")
_UPDATE_DATA = ("event", "ending", "approval_id", "key", "call_id", "name", "edited", "outcome", "steps")
_UPDATES_OF_CALLS = ("approval", "result", "undo")
# The report of a call that has failed or was stopped gives each effect within it as a name and JSON arguments.
_STEP = re.compile(r"(?<![\w.-])([\w.-]+) \{")


def for_staff(
    messages: Sequence[AnyMessage], updates: Sequence[ThreadUpdate], private: Container[object], *, is_plain: bool
) -> list[AnyMessage]:
    """Return what staff see of a state's messages, followed by the updates that have not entered it yet."""
    waiting = {update.message_id: update for update in updates}
    tool_names: dict[str | None, str] = {}
    withheld_texts: set[str] = set()
    private_calls: set[str | None] = set()
    shown: list[AnyMessage] = []
    for message in messages:
        if message.id in waiting:
            shown.append(_stored_update(waiting.pop(message.id), private, private_calls))
        elif isinstance(message, SystemMessage):
            # A copy of a thread has the messages of its original's updates, but not their rows. In a graph of the
            # user's own, a client could have written such a message itself.
            if not is_plain and "update" in message.response_metadata:
                shown.append(_update(message.id, message.response_metadata["update"], private, private_calls))
        elif isinstance(message, HumanMessage):
            if "update" not in message.response_metadata:
                shown.append(HumanMessage(_text_of(message.content), id=message.id))
        elif isinstance(message, AIMessage):
            tool_names |= {call["id"]: call["name"] for call in message.tool_calls}
            private_calls |= {call["id"] for call in message.tool_calls if call["name"] in private}
            # The notice that ends a direct call repeats its result.
            if origin(message) != "notice" or message.text not in withheld_texts:
                shown.append(_reply(message, private))
        elif isinstance(message, ToolMessage):
            name = tool_names.get(message.tool_call_id, message.name)
            shown.append(_result(message, name, private))
            if shown[-1].response_metadata.get("withheld"):
                withheld_texts.add(message.text)
    return shown + [_stored_update(update, private, private_calls) for update in waiting.values()]


def pending_for_staff(pending: Pending, private: Container[object]) -> Pending:
    """Return what staff see of a call that waits for a person."""
    if pending.name in private:
        return replace(pending, args={}, description=WITHHELD)
    return pending


def words_in(transcript: Sequence[AnyMessage]) -> list[str]:
    """Return what the customer, the model and staff have said in a transcript that `for_staff` made."""
    return [
        message.text
        for message in transcript
        if message.type in ("human", "ai") or message.response_metadata.get("update", {}).get("kind") == "staff"
    ]


def _text_of(content: Any) -> str:
    """Return a message's text and the names of its files, without its reasoning or any other block."""
    if not isinstance(content, list):
        return str(content)
    parts = []
    for block in content:
        if isinstance(block, str):
            parts.append(block)
        elif blocks.is_file(block):
            parts.append(f"[Attachment: {blocks.name_of(block) or 'unnamed'}]")
        elif block.get("type") == "text":
            parts.append(str(block.get("text", "")))
    return "\n".join(parts)


def _reply(message: AIMessage, private: Container[object]) -> AIMessage:
    calls = []
    for call in message.tool_calls:
        args = call["args"]
        if call["name"] in private:
            args = {}
        calls.append(ToolCall(name=call["name"], args=args, id=call["id"], type="tool_call"))
    metadata = {}
    if origin(message) in ("notice", "call"):
        metadata[ORIGIN] = origin(message)
    return AIMessage(_text_of(message.content), id=message.id, tool_calls=calls, response_metadata=metadata)


def _result(message: ToolMessage, name: str | None, private: Container[object]) -> ToolMessage:
    metadata = _only(message.response_metadata, _RESULT_METADATA)
    if name in private or (message.status == "error" and _names_private_step(_text_of(message.content), private)):
        text = WITHHELD
        metadata["withheld"] = True
    else:
        text = _text_of(message.content)
        metadata |= _only(message.response_metadata, ["edited_args"])
    return ToolMessage(
        text,
        id=message.id,
        name=name,
        tool_call_id=message.tool_call_id,
        status=message.status,
        response_metadata=metadata,
    )


def _names_private_step(text: str, private: Container[object]) -> bool:
    return any(name in private for name in _STEP.findall(text))


def _stored_update(update: ThreadUpdate, private: Container[object], private_calls: set[str | None]) -> AnyMessage:
    if update.kind == "message":
        return HumanMessage(_text_of(update.data.get("content", update.text)), id=update.message_id)
    return _update(update.message_id, update.to_dict(), private, private_calls)


def _is_private(update: Mapping[str, Any], private: Container[object], private_calls: set[str | None]) -> bool:
    """Return whether an update tells of a private tool's call, of a call within one, or of a private step."""
    data = update["data"]
    if update["kind"] == "reminder":
        return "set_reminder" in private
    if update["kind"] not in _UPDATES_OF_CALLS:
        return False
    names = [data.get("name"), *(step["name"] for step in data.get("steps", []))]
    if any(name in private for name in names) or data.get("call_id") in private_calls:
        return True
    return data.get("outcome") != "succeeded" and _names_private_step(update["text"], private)


def _update(
    message_id: str | None, update: Mapping[str, Any], private: Container[object], private_calls: set[str | None]
) -> SystemMessage:
    text = update["text"]
    data = _only(update["data"], _UPDATE_DATA)
    if _is_private(update, private, private_calls):
        text = WITHHELD
        data |= {"args": {}, "withheld": True}
    else:
        data |= _only(update["data"], ["args", "reason"])
    shown = _only(update, ["id", "number", "kind", "author", "created_at"]) | {"text": text, "data": data}
    return SystemMessage(text, id=message_id, response_metadata={ORIGIN: "update", "update": shown})


def _only(values: Mapping[str, Any], keys: Sequence[str]) -> dict[str, Any]:
    return {key: values[key] for key in keys if key in values}
