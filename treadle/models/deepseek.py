"""What Treadle changes in its own copy of a `ChatDeepSeek`."""

import json
from functools import cache, partial
from typing import Any

from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, HumanMessage, ToolMessage
from langchain_core.outputs import ChatGenerationChunk
from langchain_deepseek import ChatDeepSeek
from openai.resources.chat import AsyncCompletions

from treadle.models.streaming import LeanCompletions

_json = json.JSONEncoder(ensure_ascii=False).encode


def mend(copy: ChatDeepSeek, original: ChatDeepSeek) -> None:
    vars(copy)["_get_request_payload"] = partial(_payload, original)
    if type(original) is ChatDeepSeek and original.output_version != "v1":
        vars(copy)["_convert_chunk_to_generation_chunk"] = partial(_generation, original)
    if type(original.async_client) is AsyncCompletions:
        copy.async_client = LeanCompletions(original.async_client._client)


def _payload(model: ChatDeepSeek, messages: list[BaseMessage], **options: Any) -> dict[str, Any]:
    """With each reply's reasoning, without which DeepSeek refuses the request."""
    ready = [_plain(message) if type(model) is ChatDeepSeek else None for message in messages]
    others = [message for message, sent in zip(messages, ready, strict=True) if sent is None]
    payload: dict[str, Any] = model._get_request_payload(others, **options)
    converted = iter(payload["messages"])
    payload["messages"] = [sent or next(converted) for sent in ready]
    for message, sent in zip(messages, payload["messages"], strict=True):
        if sent["role"] == "assistant":
            sent["reasoning_content"] = message.additional_kwargs.get("reasoning_content") or ""
        elif sent["role"] == "tool" and isinstance(message.content, list):
            sent["content"] = _json(message.content)
    return payload


def _plain(message: BaseMessage) -> dict[str, Any] | None:
    """An ordinary text message, as it is sent. LangChain takes far longer: it seeks audio in each character."""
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


def _generation(model: ChatDeepSeek, chunk: dict[str, Any], kind: type, info: Any) -> ChatGenerationChunk | None:
    """Most pieces are a few characters and nothing else, and copying one is quicker than validating one."""
    match chunk:
        case {"choices": [{"delta": dict(delta)} as choice]} if (
            kind is AIMessageChunk
            and not (info or chunk.get("usage") or choice.get("finish_reason") or choice.get("logprobs"))
            and delta.keys() <= {"content", "reasoning_content"}
            and isinstance(text := delta.get("content") or "", str)
        ):
            thought = delta.get("reasoning_content")
            own = {
                "content": text,
                "additional_kwargs": {} if thought is None else {"reasoning_content": thought},
                "response_metadata": {"model_provider": "deepseek"},
                "tool_calls": [],
                "invalid_tool_calls": [],
                "tool_call_chunks": [],
            }
            blank = _blank()
            return blank.model_copy(update={"text": text, "message": blank.message.model_copy(update=own)})
    return model._convert_chunk_to_generation_chunk(chunk, kind, info)


@cache
def _blank() -> ChatGenerationChunk:
    return ChatGenerationChunk(message=AIMessageChunk(content=""))
