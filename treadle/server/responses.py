"""The response classes: plain JSON, a JSON list of any length, and the two that last as long as a run."""

import asyncio
import contextlib
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Collection
from typing import Any
from urllib.parse import quote

import anyio
from fastapi import Response
from fastapi.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from treadle.errors import ConflictError, DatabaseError, NotFoundError
from treadle.runs import sse
from treadle.runs.event_log import SKIP_ALL_EVENTS, EventReader, StoredEvent
from treadle.runs.run import Run
from treadle.runs.service import RunService

RUN_DELETED = {"error": "RunDeletedError", "message": "The run was rolled back, or its thread was deleted."}
HEARTBEAT = b": heartbeat\n\n"
STREAM_HEADERS = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}

_CHUNK_BYTES = 1_000_000


class Json(Response):
    """A JSON response. A route returns it directly, which skips FastAPI's slow walk through every message."""

    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return sse.encode_json(content)


async def json_list(
    items: AsyncGenerator[Any, None],
    *,
    opening: bytes = b"[",
    closing: bytes = b"]",
    check: Callable[[], Awaitable[None]] | None = None,
) -> Response:
    """Respond with a list, of which only one chunk is in memory at a time.

    `check` is called after each chunk is read and before it is sent. An error in the first chunk gets its own status.
    A later one breaks the response off, so that a client cannot take a part of the list for all of it.
    """

    async def read_chunks() -> AsyncGenerator[bytes, None]:
        chunk = bytearray(opening)
        separator = b""
        async with contextlib.aclosing(items):
            async for item in items:
                chunk += separator
                chunk += sse.encode_json(item)
                separator = b","
                if len(chunk) >= _CHUNK_BYTES:
                    if check:
                        await check()
                    yield bytes(chunk)
                    chunk.clear()
        if check:
            await check()
        yield bytes(chunk + closing)

    chunks = read_chunks()
    first = await anext(chunks)
    if len(first) < _CHUNK_BYTES:
        await chunks.aclose()
        return Response(first, media_type=Json.media_type)

    async def all_chunks() -> AsyncGenerator[bytes, None]:
        async with contextlib.aclosing(chunks):
            yield first
            async for chunk in chunks:
                yield chunk

    return StreamingResponse(all_chunks(), media_type=Json.media_type)


def location_headers(run: Run, rejoin_route: str) -> dict[str, str]:
    """Return the headers that tell a client where a run is, and where to rejoin it.

    The paths have no mount prefix, since clients put their own base URL in front.
    """
    path = f"/threads/{quote(run.thread_id, safe='')}/runs/{run.id}"
    return {"Content-Location": path, "Location": f"{path}/{rejoin_route}"}


class ServerStoppedError(ConnectionError):
    """Breaks a response off, so that its client asks another process for the rest."""


class _RunResponse(StreamingResponse):
    """A response that follows a run until it ends."""

    rejoin_route: str
    _reader: EventReader

    def __init__(
        self, service: RunService, run: Run, *, after: int, heartbeat_seconds: float, cancel_on_disconnect: bool
    ) -> None:
        headers = STREAM_HEADERS | location_headers(run, self.rejoin_route)
        super().__init__(self._body(), headers=headers)
        self._service = service
        self._run = run
        self._after = after
        self._heartbeat_seconds = heartbeat_seconds
        self._cancel_on_disconnect = cancel_on_disconnect

    def _body(self) -> AsyncGenerator[bytes, None]:
        raise NotImplementedError

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._reader = await self._service.events(self._run, after=self._after)
        try:
            await super().__call__(scope, receive, send)
        except ServerStoppedError:
            pass
        finally:
            with anyio.CancelScope(shield=True), contextlib.suppress(DatabaseError):
                await self._service.unsubscribe(self._reader)
                client_left = not self._reader.ended and not self._service.stopping
                if client_left and self._cancel_on_disconnect:
                    await self._service.cancel(self._run.user_id, "interrupt", run_ids=[self._run.id])

    async def _batches(self) -> AsyncGenerator[list[StoredEvent], None]:
        """Yield batches of events until the run ends. An empty one means that a heartbeat is due."""
        heartbeat_due = time.monotonic() + self._heartbeat_seconds
        while not self._reader.ended:
            if self._service.stopped:
                raise ServerStoppedError
            events = await self._reader.read(self._heartbeat_seconds)
            if events or time.monotonic() >= heartbeat_due:
                heartbeat_due = time.monotonic() + self._heartbeat_seconds
                yield events

    def _run_error(self) -> dict[str, str] | None:
        if self._reader.run is None:
            return RUN_DELETED
        return self._reader.run.error


class EventStream(_RunResponse):
    """A run's events after the id `after`, and then an `end` or an `error` event. `modes` selects among them."""

    media_type = "text/event-stream"
    rejoin_route = "stream"

    def __init__(
        self,
        service: RunService,
        run: Run,
        *,
        heartbeat_seconds: float,
        cancel_on_disconnect: bool,
        after: int = 0,
        modes: Collection[str] = (),
    ) -> None:
        super().__init__(
            service, run, after=after, heartbeat_seconds=heartbeat_seconds, cancel_on_disconnect=cancel_on_disconnect
        )
        self._modes = modes

    async def _body(self) -> AsyncGenerator[bytes, None]:
        async for events in self._batches():
            chunk = b"".join(sse.with_id(event.encoded, event.id) for event in events if self._is_wanted(event))
            yield chunk or HEARTBEAT
        error = self._run_error()
        if error:
            ending = sse.encode_event("error", error)
        else:
            ending = sse.encode_event("end", None)
        yield sse.with_id(ending, self._reader.last_id + 1)

    def _is_wanted(self, event: StoredEvent) -> bool:
        return not self._modes or sse.stream_mode_of(event.encoded) in (*self._modes, "metadata")


class RunResult(_RunResponse):
    """The state that a run leaves. Line breaks are sent until then, to keep proxies from hanging up."""

    media_type = "application/json"
    rejoin_route = "join"

    def __init__(
        self,
        service: RunService,
        run: Run,
        *,
        heartbeat_seconds: float,
        cancel_on_disconnect: bool,
    ) -> None:
        super().__init__(
            service,
            run,
            after=SKIP_ALL_EVENTS,
            heartbeat_seconds=heartbeat_seconds,
            cancel_on_disconnect=cancel_on_disconnect,
        )
        self._states = service.agents.get(run.agent).states

    async def _body(self) -> AsyncGenerator[bytes, None]:
        async for _ in self._batches():
            yield b"\n"
        while True:
            with contextlib.suppress(DatabaseError):  # The response waits out an outage.
                yield sse.encode_json(await self._read_result())
                return
            if self._service.stopped:
                raise ServerStoppedError
            yield b"\n"
            await asyncio.sleep(0.5)

    async def _read_result(self) -> Any:
        error = self._run_error()
        if error:
            return {"__error__": error}
        try:
            return await self._read_state(self._reader.run or self._run)
        except NotFoundError:
            return {"__error__": RUN_DELETED}
        except ConflictError as unreadable:
            return {"__error__": {"error": type(unreadable).__name__, "message": str(unreadable)}}

    async def _read_state(self, run: Run) -> Any:
        snapshot = await self._states.get(run.thread_id)
        latest_id = snapshot.config["configurable"].get("checkpoint_id")
        if run.checkpoint_id is not None and run.checkpoint_id != latest_id:
            # A later run has moved the thread on.
            with contextlib.suppress(NotFoundError):
                snapshot = await self._states.get(run.thread_id, run.checkpoint_id)
        if run.checkpoint_id != snapshot.config["configurable"].get("checkpoint_id"):
            await self._states.check_owner(run.user_id, run.thread_id, existed_at=run.created_at)
        output = self._states.clients.output(snapshot.values)
        if not snapshot.interrupts:
            return output
        if not isinstance(output, dict):
            output = {}
        return output | {"__interrupt__": snapshot.interrupts}
