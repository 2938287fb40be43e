"""The client for every server that speaks OpenAI's chat completions.

The SDK sends the request and retries it. The reply's bytes go to `assembly`, and LangChain sees only clean chunks.
"""

import asyncio
import contextlib
import time
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from typing import Any, ClassVar

import httpx2
import openai
from langchain_core.exceptions import IncompleteStreamError
from langchain_core.language_models import LanguageModelInput
from langchain_core.language_models.chat_models import generate_from_stream
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.outputs import ChatGenerationChunk, ChatResult
from langchain_openai import StreamChunkTimeoutError
from langchain_openai.chat_models import base
from openai.resources.chat import AsyncCompletions, Completions

from treadle.models import failures, metering, replies, requests
from treadle.models.assembly import PROVIDER_STATE, ReplyReader
from treadle.models.pacing import Pace
from treadle.models.requests import Json
from treadle.models.transport import PAUSE_READING

_REQUEST_OPTIONS = ("extra_headers", "extra_query", "timeout")
_LEFT_TO_LANGCHAIN = ("logprobs", "audio", "functions")
_LAST_BYTES_SECONDS = 0.1
_SHORTEST_WAIT_SECONDS = 0.002
_STATUS_ERRORS = {
    openai.BadRequestError: base.OpenAIInvalidRequestError,
    openai.AuthenticationError: base.OpenAIAuthenticationError,
    openai.PermissionDeniedError: base.OpenAIPermissionDeniedError,
    openai.NotFoundError: base.OpenAIModelNotFoundError,
    openai.RateLimitError: base.OpenAIRateLimitError,
    openai.InternalServerError: base.OpenAIAPIError,
}


class StrictChat(base.BaseChatOpenAI):
    """Reads replies strictly, and sends back what their provider needs.

    It goes between a LangChain class and `BaseChatOpenAI`, so that class's own overrides still run.
    """

    always_wants_reasoning: ClassVar[bool] = False
    """Whether the provider needs `reasoning_content` on every reply, even if it has never sent any."""

    def _get_request_payload(
        self, input_: LanguageModelInput, *, stop: list[str] | None = None, **options: Any
    ) -> Json:
        given = self._convert_input(input_).to_messages()
        takes_images = bool((self.profile or {}).get("image_inputs"))
        messages = requests.move_images_out_of_results(requests.answer_invalid_calls(given), takes_images=takes_images)
        converted = [requests.convert_plain_message(message) for message in messages]
        others = [message for message, sent in zip(messages, converted, strict=True) if sent is None]
        payload = super()._get_request_payload(others, stop=stop, **options)
        if "messages" not in payload:  # It is for the Responses API.
            return super()._get_request_payload(given, stop=stop, **options)

        converted_by_langchain = iter(payload["messages"])
        payload["messages"] = [sent or next(converted_by_langchain) for sent in converted]
        requests.send_back(messages, payload["messages"], self.model_name, always_reasoning=self.always_wants_reasoning)
        return payload

    async def _astream(
        self, messages: list[BaseMessage], stop: list[str] | None = None, run_manager: Any = None, **options: Any
    ) -> AsyncIterator[ChatGenerationChunk]:
        payload = self._build_payload(messages, stop, options, stream=True)
        if not self._can_read(payload, self.async_client):
            async for chunk in super()._astream(messages, stop, run_manager, **options):
                yield chunk
            return
        async with contextlib.aclosing(self._aread(payload)) as chunks:
            async for chunk in chunks:
                if run_manager:
                    await run_manager.on_llm_new_token(chunk.text, chunk=chunk)
                yield chunk

    def _stream(
        self, messages: list[BaseMessage], stop: list[str] | None = None, run_manager: Any = None, **options: Any
    ) -> Iterator[ChatGenerationChunk]:
        payload = self._build_payload(messages, stop, options, stream=True)
        if not self._can_read(payload, self.client):
            yield from super()._stream(messages, stop, run_manager, **options)
            return
        for chunk in self._read(payload):
            if run_manager:
                run_manager.on_llm_new_token(chunk.text, chunk=chunk)
            yield chunk

    async def _agenerate(
        self, messages: list[BaseMessage], stop: list[str] | None = None, run_manager: Any = None, **options: Any
    ) -> ChatResult:
        payload = self._build_payload(messages, stop, options, stream=False)
        if not self._can_read(payload, self.async_client):
            return await super()._agenerate(messages, stop, run_manager, **options)
        return generate_from_stream(iter([chunk async for chunk in self._aread(payload)]))

    def _generate(
        self, messages: list[BaseMessage], stop: list[str] | None = None, run_manager: Any = None, **options: Any
    ) -> ChatResult:
        payload = self._build_payload(messages, stop, options, stream=False)
        if not self._can_read(payload, self.client):
            return super()._generate(messages, stop, run_manager, **options)
        return generate_from_stream(self._read(payload))

    def _build_payload(
        self, messages: list[BaseMessage], stop: list[str] | None, options: Json, *, stream: bool
    ) -> Json:
        options = options | {"stream": stream}
        wants_usage = options.pop("stream_usage", self.stream_usage)
        payload = self._get_request_payload(messages, stop=stop, **options)
        if stream and wants_usage:
            payload.setdefault("stream_options", {"include_usage": True})
        return payload

    def _can_read(self, payload: Json, client: object) -> bool:
        """Return whether the reply will be one chat message, with nothing that only LangChain's reader keeps."""
        if "messages" not in payload or not isinstance(client, Completions | AsyncCompletions):
            return False
        body = payload | dict(payload.get("extra_body") or {})
        if isinstance(body.get("response_format"), type) or (body.get("n") or 1) > 1:
            return False
        return not any(body.get(key) for key in _LEFT_TO_LANGCHAIN)

    async def _aread(self, payload: Json) -> AsyncGenerator[ChatGenerationChunk, None]:
        reader = self._new_reader()
        pace = Pace()
        silence = self._new_silence_limit(payload, reader)
        given: list[ChatGenerationChunk] = []
        async with contextlib.AsyncExitStack() as stack:
            stack.enter_context(_as_langchain_errors())
            async with silence.applied():
                request = self.async_client.with_streaming_response.create(**_as_arguments(payload))
                response = (await stack.enter_async_context(request)).http_response
            pause_reading = response.extensions.get(PAUSE_READING)
            body = await stack.enter_async_context(contextlib.aclosing(response.aiter_bytes()))
            while True:
                async with silence.applied():
                    data = await anext(body, None)
                if data is None:
                    break
                reader.feed(data)
                if reader.saw_end_marker:
                    await _drain(body)
                    break
                chunk = reader.take_chunk()
                if chunk:
                    given.append(self._convert(chunk))
                    pace.note_text(is_answer=bool(given[-1].text))
                    yield given[-1]
                seconds = pace.seconds_to_wait()
                if pause_reading and seconds >= _SHORTEST_WAIT_SECONDS:
                    await pause_reading(seconds)
        for last in self._finish(reader, response, given):
            yield last

    def _read(self, payload: Json) -> Iterator[ChatGenerationChunk]:
        reader = self._new_reader()
        silence = self._new_silence_limit(payload, reader)
        given: list[ChatGenerationChunk] = []
        arguments = _as_arguments(payload)
        if silence.seconds and self.request_timeout is None and self.http_client is None:
            arguments.setdefault("timeout", silence.seconds)  # Nothing else can interrupt a blocking read.
        with _as_langchain_errors(), self.client.with_streaming_response.create(**arguments) as response:
            for data in response.iter_bytes():
                reader.feed(data)
                silence.check()
                if reader.saw_end_marker:
                    break
                chunk = reader.take_chunk()
                if chunk:
                    given.append(self._convert(chunk))
                    yield given[-1]
                    silence.restart()  # The time that the caller took is not the server's.
        yield from self._finish(reader, response.http_response, given)

    def _new_reader(self) -> ReplyReader:
        reader = ReplyReader(requires_finish_reason=self.require_finish_signal is not False)
        metering.measure(reader)
        return reader

    def _new_silence_limit(self, payload: Json, reader: ReplyReader) -> "_SilenceLimit":
        seconds = None
        if payload["stream"]:
            seconds = self.stream_chunk_timeout
        return _SilenceLimit(seconds, reader, self.model_name)

    def _finish(
        self, reader: ReplyReader, response: httpx2.Response, given: list[ChatGenerationChunk]
    ) -> Iterator[ChatGenerationChunk]:
        """Give the last chunk. Then raise if the server gave up on its text, which LangChain takes for a success."""
        last = self._convert_last(reader, response)
        yield last
        ending = last.generation_info or {}
        if not ending.get(replies.UNFINISHED):
            return
        partial = generate_from_stream(iter([*given, last])).generations[0].message
        assert isinstance(partial, AIMessage)
        partial.response_metadata.update(ending)
        if replies.broke_off(partial):
            reason = ending["finish_reason"][:100]
            raise IncompleteStreamError(f"The reply broke off (finish_reason: {reason}).", raw_message=partial)

    def _convert(self, chunk: Json, info: Json | None = None) -> ChatGenerationChunk:
        converted = self._convert_chunk_to_generation_chunk(chunk, AIMessageChunk, info)
        assert converted, "LangChain skips only a chunk that has no delta"
        reasoning = chunk["choices"][0]["delta"].get("reasoning_content")
        if reasoning:
            converted.message.additional_kwargs["reasoning_content"] = reasoning
        return converted

    def _convert_last(self, reader: ReplyReader, response: httpx2.Response) -> ChatGenerationChunk:
        chunk = reader.take_last_chunk()
        if not reader.document_count:
            raise failures.StreamError("it sent no chat completion; if that lasts, check its base URL")
        info = reader.describe_ending()
        if self.include_response_headers:
            info["headers"] = dict(response.headers)
        converted = self._convert(chunk, info)
        assert isinstance(converted.message, AIMessageChunk)

        [choice] = chunk["choices"]
        if choice["finish_reason"]:
            converted.message.chunk_position = "last"
        state = choice["delta"].get(PROVIDER_STATE, {})
        if self.always_wants_reasoning:
            state.pop("wants_reasoning", None)
        if state:
            converted.message.additional_kwargs[PROVIDER_STATE] = state | {"model": self.model_name}
        return converted


class _SilenceLimit:
    """LangChain's `stream_chunk_timeout`: how long a server may send nothing but keep-alives."""

    def __init__(self, seconds: float | None, reader: ReplyReader, model: str) -> None:
        self.seconds = seconds
        self._reader = reader
        self._model = model
        self._document_count = 0
        self._began_at = time.monotonic()

    def applied(self) -> contextlib.AbstractAsyncContextManager[None]:
        """Limit an async wait."""
        if not self.seconds:
            return contextlib.nullcontext()
        return self._timeout()

    def check(self) -> None:
        """Raise if the limit has passed, after a blocking read."""
        if self.seconds and self._seconds_left() <= 0:
            raise self._error()

    def restart(self) -> None:
        self._document_count = self._reader.document_count
        self._began_at = time.monotonic()

    def _seconds_left(self) -> float:
        if self._document_count != self._reader.document_count:
            self.restart()
        return self._began_at + (self.seconds or 0) - time.monotonic()

    @contextlib.asynccontextmanager
    async def _timeout(self) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(self._seconds_left()):
                yield
        except TimeoutError:
            raise self._error() from None

    def _error(self) -> StreamChunkTimeoutError:
        return StreamChunkTimeoutError(self.seconds or 0, model_name=self._model, chunks_received=self._document_count)


def _as_arguments(payload: Json) -> Json:
    """Return the arguments of the SDK's `create`. The body goes in `extra_body`, which the SDK sends unchecked."""
    body = dict(payload)
    options = {key: body.pop(key) for key in _REQUEST_OPTIONS if key in body}
    body.update(body.pop("extra_body", None) or {})
    return {"model": body["model"], "messages": [], "stream": body["stream"], "extra_body": body, **options}


async def _drain(body: AsyncIterator[bytes]) -> None:
    """Read a response to its end, without which its connection cannot be used again."""
    with contextlib.suppress(TimeoutError, httpx2.TransportError):
        async with asyncio.timeout(_LAST_BYTES_SECONDS):
            async for _ in body:
                pass


@contextlib.contextmanager
def _as_langchain_errors() -> Iterator[None]:
    """Raise the errors that LangChain's own client would, which retries and fallbacks look for."""
    try:
        yield
    except openai.APIStatusError as error:
        kind: Any = _STATUS_ERRORS.get(type(error))
        if isinstance(error, openai.BadRequestError) and failures.is_about_context(error):
            kind = base.OpenAIContextOverflowError
        if kind is None:
            raise
        raise kind(error.message, response=error.response, body=error.body) from error
    except (openai.APITimeoutError, httpx2.TimeoutException) as error:
        raise base.OpenAITimeoutError(error.request) from error
    except openai.APIConnectionError as error:
        raise base.OpenAIConnectionError(message=error.message, request=error.request) from error
    except httpx2.RequestError as error:
        raise failures.StreamError("its reply broke off") from error
