"""The patches that Treadle applies to its own copy of a `ChatDeepSeek`.

They send each reply's reasoning back, as DeepSeek requires, and add fast paths for ordinary messages and chunks.
"""

import json
from functools import cache, partial
from typing import Any

from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, HumanMessage, ToolMessage
from langchain_core.outputs import ChatGenerationChunk
from langchain_deepseek import ChatDeepSeek
from openai.resources.chat import AsyncCompletions

from treadle.models.streaming import LeanCompletions

_json = json.JSONEncoder(ensure_ascii=False).encode


def apply_patches(copy: ChatDeepSeek, original: ChatDeepSeek) -> None:
    """Replace methods of `copy` with ones that wrap those of `original`, which is left unchanged."""
    vars(copy)["_get_request_payload"] = partial(_build_payload, original)
    if type(original) is ChatDeepSeek and original.output_version != "v1":
        vars(copy)["_convert_chunk_to_generation_chunk"] = partial(_convert_chunk, original)
    if type(original.async_client) is AsyncCompletions:
        copy.async_client = LeanCompletions(original.async_client._client)


def _build_payload(model: ChatDeepSeek, messages: list[BaseMessage], **options: Any) -> dict[str, Any]:
    """Build a request's body. It includes each reply's reasoning, without which DeepSeek refuses the request."""
    # Plain messages are converted here, and LangChain converts the rest. A subclass may convert differently.
    ready: list[dict[str, Any] | None] = [None] * len(messages)
    if type(model) is ChatDeepSeek:
        ready = [_convert_plain_message(message) for message in messages]
    others = [message for message, sent in zip(messages, ready, strict=True) if sent is None]
    payload: dict[str, Any] = model._get_request_payload(others, **options)
    converted_by_langchain = iter(payload["messages"])
    payload["messages"] = [sent or next(converted_by_langchain) for sent in ready]

    for message, sent in zip(messages, payload["messages"], strict=True):
        if sent["role"] == "assistant":
            sent["reasoning_content"] = message.additional_kwargs.get("reasoning_content") or ""
        elif sent["role"] == "tool" and isinstance(message.content, list):
            sent["content"] = _json(message.content)
    return payload


def _convert_plain_message(message: BaseMessage) -> dict[str, Any] | None:
    """Return an ordinary text message as it is sent, or None for any other kind.

    LangChain takes far longer, since it checks each character of the text for an audio block.
    """
    content = message.content
    if not isinstance(content, str) or not message.additional_kwargs.keys() <= {"reasoning_content"}:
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
        {"type": "function", "id": call["id"], "function": {"name": call["name"], "arguments": _json(call["args"])}}
        for call in message.tool_calls
    ]
    return {"content": content or None, "role": "assistant", "tool_calls": calls}


def _convert_chunk(model: ChatDeepSeek, chunk: dict[str, Any], kind: type, info: Any) -> ChatGenerationChunk | None:
    """Convert a streamed chunk. Most hold a few characters and nothing else, and those take a fast path."""
    delta = _plain_delta(chunk)
    if delta is None or kind is not AIMessageChunk or info:
        return model._convert_chunk_to_generation_chunk(chunk, kind, info)

    text = delta.get("content") or ""
    additional_kwargs = {}
    if delta.get("reasoning_content") is not None:
        additional_kwargs["reasoning_content"] = delta["reasoning_content"]
    # Copying an empty chunk is quicker than validating a new one. Each copy needs its own lists and dicts.
    fields: dict[str, Any] = {
        "content": text,
        "additional_kwargs": additional_kwargs,
        "response_metadata": {"model_provider": "deepseek"},
        "tool_calls": [],
        "invalid_tool_calls": [],
        "tool_call_chunks": [],
    }
    empty = _empty_chunk()
    return empty.model_copy(update={"text": text, "message": empty.message.model_copy(update=fields)})


def _plain_delta(chunk: dict[str, Any]) -> dict[str, Any] | None:
    """Return a chunk's delta if the chunk holds only text or reasoning, and otherwise None."""
    match chunk:
        case {"choices": [{"delta": dict(delta)} as choice]}:
            if chunk.get("usage") or choice.get("finish_reason") or choice.get("logprobs"):
                return None
            if delta.keys() <= {"content", "reasoning_content"} and isinstance(delta.get("content") or "", str):
                return delta
    return None


@cache
def _empty_chunk() -> ChatGenerationChunk:
    return ChatGenerationChunk(message=AIMessageChunk(content=""))
