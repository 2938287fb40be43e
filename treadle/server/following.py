"""Responses that last as long as a run: its events, or its result."""

import asyncio
import contextlib
import time
from collections.abc import AsyncGenerator, Collection
from typing import Any
from urllib.parse import quote

import anyio
from fastapi.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from treadle import loops
from treadle.errors import DatabaseError, NotFoundError
from treadle.runs import intake
from treadle.runs.frames import dumps, frame, mode_of
from treadle.runs.journal import NO_EVENTS, Numbered, Reader
from treadle.runs.records import Record
from treadle.runs.service import Service
from treadle.server import views

_DELETED = {"error": "RunDeletedError", "message": "The run was rolled back, or its thread was deleted."}


class ServerLeavingError(ConnectionError):
    """Breaks a response off, so that its client asks another process for the rest."""


def address(record: Record) -> str:
    """With no mount prefix, since clients put their own base URL in front."""
    return f"/threads/{quote(record.thread_id, safe='')}/runs/{record.id}"


class _Following(StreamingResponse):
    def __init__(self, service: Service, record: Record, after: int, rejoin: str, cancels: bool) -> None:
        headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
        headers |= {"Content-Location": address(record), "Location": f"{address(record)}/{rejoin}"}
        super().__init__(self._body(), headers=headers)
        self._service, self._record, self._cancels = service, record, cancels
        self._reader = Reader(service.database, record, after, behind=record.attempts > 0 or record.ended)

    def _body(self) -> AsyncGenerator[bytes, None]:
        raise NotImplementedError

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        service, record = self._service, self._record
        await loops.acall(service.journal.follow(self._reader))
        try:
            await super().__call__(scope, receive, send)
        except ServerLeavingError:
            pass
        finally:
            with anyio.CancelScope(shield=True), contextlib.suppress(DatabaseError):
                await loops.acall(service.journal.unfollow(self._reader))
                if self._cancels and not self._reader.ended and not service.stopping:
                    await intake.cancel(service.database, record.user_id, "interrupt", ids=[record.id])

    async def _events(self) -> AsyncGenerator[Numbered, None]:
        """Batches until the run ends. An empty one means that a heartbeat is due."""
        seconds = self._service.settings.heartbeat_seconds
        due = time.monotonic() + seconds
        while not self._reader.ended:
            if self._service.stopped:
                raise ServerLeavingError
            events = await loops.acall(self._reader.read(seconds))
            if events or time.monotonic() >= due:
                due = time.monotonic() + seconds
                yield events

    def _failure(self) -> dict[str, str] | None:
        return self._reader.record.error if self._reader.record else _DELETED


class EventStream(_Following):
    media_type = "text/event-stream"

    def __init__(
        self, service: Service, record: Record, *, after: int = 0, modes: Collection[str] = (), cancels: bool = False
    ) -> None:
        super().__init__(service, record, after, "stream", cancels)
        self._modes = modes

    async def _body(self) -> AsyncGenerator[bytes, None]:
        async for events in self._events():
            wanted = [e for e in events if not self._modes or mode_of(e[1]) in (*self._modes, "metadata")]
            yield b"".join(b"%s\nid: %d\n\n" % (framed, number) for number, framed in wanted) or b": heartbeat\n\n"
        failure = self._failure()
        last = frame("error", failure) if failure else frame("end", None)
        yield b"%s\nid: %d\n\n" % (last, self._reader.after + 1)


class Result(_Following):
    """The state that the run left. Line breaks come before it, to keep proxies from hanging up."""

    media_type = "application/json"

    def __init__(self, service: Service, record: Record, *, cancels: bool = False) -> None:
        super().__init__(service, record, NO_EVENTS, "join", cancels)

    async def _body(self) -> AsyncGenerator[bytes, None]:
        async for _ in self._events():
            yield b"\n"
        while True:
            with contextlib.suppress(DatabaseError):
                yield dumps({"__error__": failure} if (failure := self._failure()) else await self._values())
                return
            if self._service.stopped:
                raise ServerLeavingError
            yield b"\n"
            await asyncio.sleep(0.5)

    async def _values(self) -> dict[str, Any]:
        record = self._reader.record or self._record
        now = await views.snapshot(self._service.graph, record.thread_id)
        if record.checkpoint_id not in (None, now.config["configurable"].get("checkpoint_id")):
            with contextlib.suppress(NotFoundError):  # a later run has moved the thread on
                now = await views.snapshot(self._service.graph, record.thread_id, record.checkpoint_id)
        return {**now.values, **({"__interrupt__": now.interrupts} if now.interrupts else {})}
