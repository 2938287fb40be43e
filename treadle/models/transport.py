"""The HTTP transport of the models that Treadle builds: aiohttp, with a way to leave a socket unread for a while.

`openai.DefaultAioHttpClient` cannot do that, so it wakes for every packet. It also belongs to one event loop.
"""

import asyncio
import atexit
import contextlib
import functools
import os
import ssl
from collections.abc import AsyncGenerator, AsyncIterator, Iterator

import aiohttp
import httpx2

PAUSE_READING = "treadle.pause_reading"
"""A response's extension: an async function that leaves its socket unread for so many seconds."""

_CLOSING_SECONDS = 1
_MAX_HEADER_BYTES = 100 * 1024  # It is httpx's limit.

_Holder = AsyncGenerator[aiohttp.ClientSession, None]


class AiohttpTransport(httpx2.AsyncBaseTransport):
    """Sends requests through the running loop's session, so a model may be used from any loop."""

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        session = await _sessions(os.getpid()).get()
        seconds = request.extensions.get("timeout", {})
        with _as_httpx_errors():
            response = await session.request(
                request.method,
                str(request.url.copy_with(userinfo=b"")),  # httpx has made a header of any password in it.
                headers=request.headers.multi_items(),
                data=await request.aread(),
                allow_redirects=False,
                auto_decompress=False,
                max_field_size=_MAX_HEADER_BYTES,
                timeout=aiohttp.ClientTimeout(sock_connect=seconds.get("connect"), sock_read=seconds.get("read")),
            )
        body = _Body(response)
        extensions = {PAUSE_READING: body.pause_reading}
        return httpx2.Response(response.status, headers=response.raw_headers, stream=body, extensions=extensions)


class _Body(httpx2.AsyncByteStream):
    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self._response = response

    async def __aiter__(self) -> AsyncIterator[bytes]:
        with _as_httpx_errors():
            async for data in self._response.content.iter_any():
                yield data

    async def aclose(self) -> None:
        self._response.release()

    async def pause_reading(self, seconds: float) -> None:
        """Wait while the kernel collects the packets, which one read then takes together."""
        connection = self._response.connection
        if connection is None or connection.transport is None:
            return  # All of the response has arrived.
        socket = connection.transport
        if socket.is_closing() or not socket.is_reading():
            return
        socket.pause_reading()
        try:
            await asyncio.sleep(seconds)
        finally:
            if not socket.is_closing():
                socket.resume_reading()


class _Sessions:
    """A process's sessions, one for each event loop. Each is closed when its loop, or the process, ends."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._open: dict[asyncio.AbstractEventLoop, tuple[aiohttp.ClientSession, _Holder]] = {}
        atexit.register(self._close_all)

    async def get(self) -> aiohttp.ClientSession:
        loop = asyncio.get_running_loop()
        if loop not in self._open:
            holder = self._hold(loop)
            self._open[loop] = (await anext(holder), holder)
            await self._forget_closed_loops()
        session, _ = self._open[loop]
        return session

    async def _forget_closed_loops(self) -> None:
        """Let go of the sessions whose loops were closed without a shutdown, so that their sockets are collected."""
        for loop in list(self._open):
            if not loop.is_closed():
                continue
            entry = self._open.pop(loop, None)  # Another thread may have come first.
            if entry:
                _, holder = entry
                await holder.aclose()

    async def _hold(self, loop: asyncio.AbstractEventLoop) -> _Holder:
        """Hold a session open. This is a generator because a loop that shuts down closes its generators."""
        connector = aiohttp.TCPConnector(limit=0, ssl=_ssl_context())
        async with aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar()) as session:
            try:
                yield session
            finally:
                self._open.pop(loop, None)

    def _close_all(self) -> None:
        if os.getpid() != self._pid:
            return  # A forked child inherits this exit handler, and must not close its parent's connections.
        for loop, (session, _) in list(self._open.items()):
            if loop.is_running():
                with contextlib.suppress(TimeoutError):
                    asyncio.run_coroutine_threadsafe(session.close(), loop).result(_CLOSING_SECONDS)


@functools.cache
def _sessions(pid: int) -> _Sessions:
    return _Sessions(pid)


@functools.cache
def _ssl_context() -> ssl.SSLContext:
    return httpx2.create_ssl_context()


@contextlib.contextmanager
def _as_httpx_errors() -> Iterator[None]:
    try:
        yield
    except TimeoutError as error:
        raise httpx2.ReadTimeout(str(error)) from error
    except aiohttp.ClientError as error:
        raise httpx2.NetworkError(str(error)) from error
