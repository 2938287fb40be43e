"""A fast path for streamed completions, which takes a third of the CPU that the OpenAI SDK does.

The SDK walks the whole history against its type hints, parses HTTP in Python, and builds a typed object from
each piece for LangChain to turn back into a dict. Here aiohttp makes the first try. The SDK still gives the
address, the headers and the errors, and makes every retry.
"""

import asyncio
import atexit
import contextlib
import functools
import os
from collections.abc import AsyncGenerator, Iterator
from typing import Any

import aiohttp
import httpx2
import openai
import pydantic_core
from openai._base_client import AsyncHttpxClientWrapper
from openai._models import FinalRequestOptions
from openai._streaming import SSEDecoder
from openai.resources.chat import AsyncCompletions

from treadle import loops

_NOT_IN_THE_BODY = {"extra_headers", "extra_query", "timeout"}
_LAST_BYTES_SECONDS = 0.1


@functools.cache
def _session(pid: int) -> aiohttp.ClientSession:
    """Return the process's one session, which belongs to its main loop. `pid` gives a forked child its own."""
    connector = aiohttp.TCPConnector(limit=0, ssl=httpx2.create_ssl_context())
    session = aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar())
    atexit.register(_close_session, session, pid)
    return session


def _close_session(session: aiohttp.ClientSession, owner_pid: int) -> None:
    # A forked child inherits this exit handler, and must not close its parent's connections.
    if os.getpid() == owner_pid:
        loops.call(session.close())


class LeanCompletions(AsyncCompletions):
    """The SDK's completions resource, with the first try of an ordinary streamed request made through aiohttp."""

    _client: openai.AsyncOpenAI

    async def create(self, **payload: Any) -> Any:
        """Send a request. On the fast path, the result is a context manager that gives the chunks as dicts."""
        if not self._can_use_fast_path(payload):
            return await super().create(**payload)
        try:
            response = await self._send(payload)
        except (openai.APIConnectionError, openai.APIStatusError) as error:
            refusal = getattr(error, "response", None)
            if not self._should_retry(refusal):
                raise
        else:
            return contextlib.aclosing(self._chunks(response))
        return await self._retry_with_sdk(payload, refusal)

    def _should_retry(self, refusal: httpx2.Response | None) -> bool:
        if not self._client.max_retries:
            return False
        return refusal is None or self._client._should_retry(refusal)

    async def _retry_with_sdk(self, payload: dict[str, Any], refusal: httpx2.Response | None) -> Any:
        """Wait as long as the SDK would after a first failure, and leave the remaining tries to it."""
        client = self._client
        headers = None
        if refusal is not None:
            headers = refusal.headers
        options = FinalRequestOptions(method="post", url=self._url)
        await asyncio.sleep(client._calculate_retry_timeout(client.max_retries, options, headers))
        retrying = client.with_options(max_retries=client.max_retries - 1)
        return await retrying.chat.completions.create(**payload)

    @property
    def _url(self) -> str:
        return str(self._client._prepare_url("/chat/completions"))

    def _can_use_fast_path(self, payload: dict[str, Any]) -> bool:
        """Return whether this is a streamed request on the main loop, with nothing that only the SDK can handle."""
        if not payload.get("stream") or not loops.on_main_loop():
            return False
        if payload.keys() & _NOT_IN_THE_BODY:
            return False
        http = self._client._client
        base_url = self._client.base_url
        if type(http) is not AsyncHttpxClientWrapper:
            return False  # The user supplied an HTTP client.
        if http._transport_for_url(base_url) is not http._transport:
            return False  # A proxy is in use.
        return not (self._client.default_query or base_url.query or base_url.userinfo)

    async def _send(self, payload: dict[str, Any]) -> aiohttp.ClientResponse:
        """Post the request, and return the open response. A failure raises the error that the SDK would."""
        client = self._client
        body = dict(payload)
        extra_body = body.pop("extra_body", None)
        body.update(extra_body or {})
        all_headers = client.auth_headers | client.default_headers
        headers = {name: value for name, value in all_headers.items() if isinstance(value, str)}
        seconds = httpx2.Timeout(client.timeout)
        timeout = aiohttp.ClientTimeout(sock_connect=seconds.connect, sock_read=seconds.read)
        with self._sdk_errors():
            response = await _session(os.getpid()).post(
                self._url, data=pydantic_core.to_json(body), headers=headers, timeout=timeout
            )
            if 200 <= response.status < 300:
                return response
            content = await response.read()
        # aiohttp has decoded the content, so the header that names its encoding is dropped.
        kept = [(name, value) for name, value in response.raw_headers if name.lower() != b"content-encoding"]
        refusal = httpx2.Response(response.status, headers=kept, content=content, request=self._request())
        raise client._make_status_error_from_response(refusal)

    async def _chunks(self, response: aiohttp.ClientResponse) -> AsyncGenerator[dict[str, Any], None]:
        async with response:
            with self._sdk_errors():
                async for event in SSEDecoder().aiter_bytes(response.content.iter_any()):
                    if event.data.startswith("[DONE]"):
                        break
                    chunk = event.json()
                    if chunk.get("error"):
                        raise self._stream_error(chunk["error"])
                    for choice in chunk.get("choices") or ():
                        choice.setdefault("delta", None)  # LangChain expects this key.
                    yield chunk
            # The connection can be used again only if the response was read to its end.
            with contextlib.suppress(TimeoutError, aiohttp.ClientError):
                async with asyncio.timeout(_LAST_BYTES_SECONDS):
                    await response.content.wait_eof()

    def _stream_error(self, error: Any) -> openai.APIError:
        message = "The stream ended in an error"
        if isinstance(error, dict) and error.get("message"):
            message = str(error["message"])
        return openai.APIError(message, self._request(), body=error)

    def _request(self) -> httpx2.Request:
        return httpx2.Request("POST", self._url)

    @contextlib.contextmanager
    def _sdk_errors(self) -> Iterator[None]:
        """Turn aiohttp's errors into the SDK's."""
        try:
            yield
        except TimeoutError as error:
            raise openai.APITimeoutError(self._request()) from error
        except aiohttp.ClientError as error:
            raise openai.APIConnectionError(request=self._request()) from error
