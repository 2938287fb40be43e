"""A streamed completion, with a third of the CPU that the OpenAI SDK takes for one.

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
    """One for each process, on its main loop."""
    connector = aiohttp.TCPConnector(limit=0, ssl=httpx2.create_ssl_context())
    session = aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar())
    atexit.register(lambda: loops.call(session.close()) if os.getpid() == pid else None)
    return session


class LeanCompletions(AsyncCompletions):
    _client: openai.AsyncOpenAI

    async def create(self, **payload: Any) -> Any:
        if not self._is_ordinary(payload):
            return await super().create(**payload)
        try:
            return contextlib.aclosing(self._chunks(await self._send(payload)))
        except (openai.APIConnectionError, openai.APIStatusError) as error:
            client, response = self._client, getattr(error, "response", None)
            if not client.max_retries or (response and not client._should_retry(response)):
                raise
        options = FinalRequestOptions(method="post", url=self._url)
        await asyncio.sleep(client._calculate_retry_timeout(client.max_retries, options, response and response.headers))
        return await client.with_options(max_retries=client.max_retries - 1).chat.completions.create(**payload)

    @property
    def _url(self) -> str:
        return str(self._client._prepare_url("/chat/completions"))

    def _is_ordinary(self, payload: dict[str, Any]) -> bool:
        """Anything else is left to the SDK: a proxy, a user's own HTTP client, another loop, a whole reply."""
        http, base = self._client._client, self._client.base_url
        return (
            bool(payload.get("stream"))
            and loops.on_main_loop()
            and type(http) is AsyncHttpxClientWrapper
            and http._transport_for_url(base) is http._transport
            and not (payload.keys() & _NOT_IN_THE_BODY or self._client.default_query or base.query or base.userinfo)
        )

    async def _send(self, payload: dict[str, Any]) -> aiohttp.ClientResponse:
        client = self._client
        body = {key: value for key, value in payload.items() if key != "extra_body"} | (payload.get("extra_body") or {})
        headers = {k: v for k, v in (client.auth_headers | client.default_headers).items() if isinstance(v, str)}
        seconds = httpx2.Timeout(client.timeout)
        timeout = aiohttp.ClientTimeout(sock_connect=seconds.connect, sock_read=seconds.read)
        with self._sdk_errors():
            response = await _session(os.getpid()).post(
                self._url, data=pydantic_core.to_json(body), headers=headers, timeout=timeout
            )
            if 200 <= response.status < 300:
                return response
            content = await response.read()
        kept = [pair for pair in response.raw_headers if pair[0].lower() != b"content-encoding"]  # it is decoded
        refusal = httpx2.Response(response.status, headers=kept, content=content, request=self._request())
        raise client._make_status_error_from_response(refusal)

    async def _chunks(self, response: aiohttp.ClientResponse) -> AsyncGenerator[dict[str, Any], None]:
        async with response:
            with self._sdk_errors():
                async for event in SSEDecoder().aiter_bytes(response.content.iter_any()):
                    if event.data.startswith("[DONE]"):
                        break
                    chunk = event.json()
                    if error := chunk.get("error"):
                        said = error.get("message") if isinstance(error, dict) else None
                        raise openai.APIError(str(said or "The stream ended in an error"), self._request(), body=error)
                    for choice in chunk.get("choices") or ():
                        choice.setdefault("delta", None)  # LangChain indexes it
                    yield chunk
            # The connection can be used again only if the response was read to its end.
            with contextlib.suppress(TimeoutError, aiohttp.ClientError):
                async with asyncio.timeout(_LAST_BYTES_SECONDS):
                    await response.content.wait_eof()

    def _request(self) -> httpx2.Request:
        return httpx2.Request("POST", self._url)

    @contextlib.contextmanager
    def _sdk_errors(self) -> Iterator[None]:
        try:
            yield
        except TimeoutError as error:
            raise openai.APITimeoutError(self._request()) from error
        except aiohttp.ClientError as error:
            raise openai.APIConnectionError(request=self._request()) from error
