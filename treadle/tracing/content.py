"""Messages, arguments and results as the GenAI conventions shape them: JSON, and here always of a bounded size."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from langchain_core.messages import BaseMessage, ToolMessage

from treadle.state.values import clean

MAX_TEXT_CHARS = 4000
"""For one text, one call's arguments or one result."""
MAX_MESSAGES_CHARS = 16_000
"""For all the messages in one attribute."""

_ROLES = {"human": "user", "ai": "assistant", "AIMessageChunk": "assistant"}
_ROOM_AROUND_PARTS = 200


def of_input(messages: Sequence[BaseMessage]) -> dict[str, str]:
    """Return the attributes for the system prompt, and for as many of the latest messages as fit."""
    attributes = {}
    instructions = [part for message in messages if message.type == "system" for part in _parts_of(message)]
    if instructions:
        attributes["gen_ai.system_instructions"] = _dumps(_first_that_fit(instructions, MAX_MESSAGES_CHARS))
    latest_first = (_shape(message) for message in reversed(messages) if message.type != "system")
    attributes["gen_ai.input.messages"] = _dumps(_first_that_fit(latest_first, MAX_MESSAGES_CHARS)[::-1])
    return attributes


def of_output(reply: BaseMessage, finish_reason: str) -> dict[str, str]:
    """Return the attribute for a model's reply."""
    return {"gen_ai.output.messages": _dumps([_shape(reply) | {"finish_reason": finish_reason}])}


def of_value(value: Any) -> str:
    """Return a call's arguments or its result as text. What is not text already becomes JSON."""
    if isinstance(value, ToolMessage):
        value = str(value.text)
    if isinstance(value, str):
        return shorten(value)
    return shorten(_dumps(value))


def shorten(text: str, most_chars: int = MAX_TEXT_CHARS) -> str:
    """Return text that can be sent. A lone surrogate would cost the whole batch of spans."""
    if len(text) > most_chars:
        text = text[: most_chars - 1] + "…"
    return str(clean(text))


def _shape(message: BaseMessage) -> dict[str, Any]:
    parts = _first_that_fit(_parts_of(message), MAX_MESSAGES_CHARS - _ROOM_AROUND_PARTS)
    return {"role": _ROLES.get(message.type, message.type), "parts": parts}


def _parts_of(message: BaseMessage) -> list[dict[str, Any]]:
    if isinstance(message, ToolMessage):
        return [{"type": "tool_call_response", "id": message.tool_call_id, "response": of_value(message)}]
    return [_part_of(block) for block in message.content_blocks]


def _part_of(block: Any) -> dict[str, Any]:
    kind = block["type"]
    if kind in ("text", "reasoning"):
        return {"type": kind, "content": shorten(block.get(kind, ""))}
    if kind == "tool_call":
        arguments = block["args"]
        if len(_dumps(arguments)) > MAX_TEXT_CHARS:
            arguments = of_value(arguments)
        return {"type": kind, "id": block.get("id"), "name": block["name"], "arguments": arguments}
    return {"type": kind}  # The bytes of an image or a file are never sent.


def _first_that_fit(items: Iterable[dict[str, Any]], room: int) -> list[dict[str, Any]]:
    kept = []
    for item in items:
        room -= len(_dumps(item)) + len(", ")
        if room < 0:
            break
        kept.append(item)
    return kept


def _dumps(value: Any) -> str:
    return str(clean(json.dumps(value, ensure_ascii=False, default=str, skipkeys=True)))
