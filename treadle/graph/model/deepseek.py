"""What Treadle changes in its own copy of a `ChatDeepSeek`."""

import json
from collections.abc import AsyncIterator
from functools import partial
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage
from langchain_deepseek import ChatDeepSeek
from openai import AsyncOpenAI, AsyncStream, RequestOptions
from openai.resources.chat import AsyncCompletions

_NOT_IN_THE_BODY = {"extra_headers", "extra_query", "timeout"}


def mend(copy: ChatDeepSeek, original: ChatDeepSeek) -> None:
    vars(copy)["_get_request_payload"] = partial(_payload, original)
    if type(original.async_client) is AsyncCompletions:
        copy.async_client = _PlainCompletions(original.async_client._client)


def _payload(model: ChatDeepSeek, messages: list[BaseMessage], **options: Any) -> dict[str, Any]:
    """With each reply's reasoning, without which DeepSeek refuses the request."""
    # LangChain looks for audio in each character of a reply, so it is given a blank one, which is filled in here.
    blank = AIMessage("")
    given = [blank if type(model) is ChatDeepSeek and _is_plain_reply(m) else m for m in messages]
    payload: dict[str, Any] = model._get_request_payload(given, **options)
    for message, converted, sent in zip(messages, given, payload["messages"], strict=True):
        if converted is blank:
            sent["content"] = message.content
        if sent["role"] == "assistant":
            sent["reasoning_content"] = message.additional_kwargs.get("reasoning_content") or ""
        elif sent["role"] == "tool" and isinstance(message.content, list):
            sent["content"] = json.dumps(message.content, ensure_ascii=False)
    return payload


def _is_plain_reply(message: BaseMessage) -> bool:
    return (
        type(message) is AIMessage
        and isinstance(message.content, str)
        and not (message.name or message.tool_calls or message.invalid_tool_calls)
        and message.additional_kwargs.keys() <= {"reasoning_content"}
    )


class _PlainStream(AsyncStream[object]):
    async def __aiter__(self) -> AsyncIterator[dict[str, Any]]:
        chunk: Any
        async for chunk in self._iterator:
            # LangChain indexes these keys, which the typed chunk always has.
            for choice in chunk.get("choices") or ():
                choice.setdefault("delta", None)
            yield chunk


class _PlainCompletions(AsyncCompletions):
    """Streams as plain JSON.

    The stock method walks the whole history against its type hints, and builds a typed object from each piece
    for LangChain to turn back into a dict. On a long thread that is most of a turn's CPU.
    """

    _client: AsyncOpenAI

    async def create(self, **payload: Any) -> Any:
        if not payload.get("stream") or payload.keys() & _NOT_IN_THE_BODY:
            return await super().create(**payload)
        options: RequestOptions = {"extra_json": payload.pop("extra_body", None) or {}}
        options["security"] = {"bearer_auth": True}
        return await self._client.post(
            "/chat/completions", body=payload, options=options, cast_to=object, stream=True, stream_cls=_PlainStream
        )
