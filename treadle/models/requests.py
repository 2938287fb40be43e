"""A thread's messages, as an OpenAI-compatible server is sent them."""

import itertools
import json
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage

from treadle.models import attachments, replies
from treadle.models.assembly import PROVIDER_STATE

Json = dict[str, Any]

_to_json = json.JSONEncoder(ensure_ascii=False).encode


def answer_invalid_calls(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """Return the messages with a result for each invalid call that has none, or every later request is refused.

    A `ToolNode` passes over such calls, so a user's own graph stores them unanswered.
    """
    answered: list[BaseMessage] = []
    for position, message in enumerate(messages):
        answered.append(message)
        if not isinstance(message, AIMessage) or not message.invalid_tool_calls:
            continue
        results = itertools.takewhile(lambda each: isinstance(each, ToolMessage), messages[position + 1 :])
        answered_ids = {getattr(result, "tool_call_id", None) for result in results}
        for call in message.invalid_tool_calls:
            if call["id"] and call["id"] not in answered_ids:
                answered.append(ToolMessage(replies.why_not_run(call), tool_call_id=call["id"]))
    return answered


def move_images_out_of_results(messages: Sequence[BaseMessage], *, takes_images: bool) -> list[BaseMessage]:
    """Return the messages with each tool result as a string, which is all that these servers take there.

    If the model takes images, those of a reply's results follow them in a user message. Else a note stands for each.
    """
    moved: list[BaseMessage] = []
    waiting: list[Any] = []
    for message in messages:
        if waiting and not isinstance(message, ToolMessage):
            moved.append(HumanMessage(waiting))
            waiting = []
        if isinstance(message, ToolMessage) and isinstance(message.content, list):
            text, images = attachments.split_result(message.content, takes_images=takes_images)
            if images:
                waiting.append({"type": "text", "text": f"[Images from the call {message.tool_call_id}, as data:]"})
                waiting += [{"type": "image_url", "image_url": {"url": url}} for url in images]
            message = message.model_copy(update={"content": text})
        moved.append(message)
    if waiting:
        moved.append(HumanMessage(waiting))
    return moved


def convert_plain_message(message: BaseMessage) -> Json | None:
    """Return an ordinary text message as it is sent, or None for any other kind.

    LangChain takes far longer, since it checks each character of the text for an audio block.
    """
    content = message.content
    if not isinstance(content, str) or not message.additional_kwargs.keys() <= {"reasoning_content", PROVIDER_STATE}:
        return None
    if type(message) is ToolMessage:
        return {"content": content, "role": "tool", "tool_call_id": message.tool_call_id}
    if type(message) is HumanMessage and not message.name:
        return {"content": content, "role": "user"}
    if type(message) is not AIMessage or message.name or message.invalid_tool_calls:
        return None
    if not message.tool_calls:
        return {"content": content, "role": "assistant"}
    calls = [
        {"type": "function", "id": call["id"], "function": {"name": call["name"], "arguments": _to_json(call["args"])}}
        for call in message.tool_calls
    ]
    return {"content": content or None, "role": "assistant", "tool_calls": calls}


def send_back(messages: Sequence[BaseMessage], sent: list[Json], model: str, *, always_reasoning: bool) -> None:
    """Add to each reply in `sent` what its provider wants back with it. Another model is sent none of that."""
    pairs = [(message, each) for message, each in zip(messages, sent, strict=True) if each["role"] == "assistant"]
    states = [_provider_state(message, model) for message, _ in pairs]
    with_reasoning = always_reasoning or any(state.get("wants_reasoning") for state in states)
    for (message, each), state in zip(pairs, states, strict=True):
        if with_reasoning:
            each["reasoning_content"] = message.additional_kwargs.get("reasoning_content") or ""
        for key in ("extra_content", "reasoning_details"):
            if key in state:
                each[key] = state[key]
        for call, extra_content in zip(each.get("tool_calls", ()), state.get("calls", ()), strict=False):
            if extra_content:
                call["extra_content"] = extra_content


def _provider_state(message: BaseMessage, model: str) -> Json:
    state = message.additional_kwargs.get(PROVIDER_STATE)
    if isinstance(state, dict) and state.get("model") == model:
        return state
    return {}
