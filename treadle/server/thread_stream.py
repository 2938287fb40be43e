"""The response of `threads.join_stream`: one thread's runs and states, for as long as its client listens."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Awaitable, Callable, Collection
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, Self

import anyio
from fastapi import HTTPException
from fastapi.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from treadle import loops
from treadle.errors import DatabaseError, TreadleError
from treadle.runs import sse
from treadle.runs.event_log import SKIP_ALL_EVENTS
from treadle.runs.run import Run
from treadle.runs.service import RunService
from treadle.runs.thread_watcher import Watch
from treadle.server import views
from treadle.server.responses import HEARTBEAT, RUN_DELETED, STREAM_HEADERS, ServerStoppedError
from treadle.store import updates
from treadle.store.threads import ThreadDetails

ThreadStreamMode = Literal["run_modes", "lifecycle", "state_update"]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_START_EVENT = 1  # A run's first stored event is its `metadata`. This stream sends that even if none is stored.
_OUTAGE_WAIT_SECONDS = 0.5
_UPDATE_WAIT_SECONDS = 1.0


@dataclass(frozen=True)
class Position:
    """A place in a thread's stream: after this event of the run that was accepted at this time."""

    accepted_at: datetime = _EPOCH
    event_id: int = 0

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read an event's id. "-" is the beginning of the thread."""
        if text == "-":
            return cls()
        microseconds, event_id = text.split("-")
        return cls(_EPOCH + int(microseconds) * _MICROSECOND, int(event_id))

    def __str__(self) -> str:
        return f"{(self.accepted_at - _EPOCH) // _MICROSECOND}-{self.event_id}"


@dataclass(frozen=True)
class Subscription:
    """What a client has asked to be sent."""

    user_id: str
    thread_id: str
    modes: Collection[ThreadStreamMode]
    select: Collection[str] | None
    """The fields of a state, if not all."""
    start: Position
    location: str
    """Where the SDKs ask again if the connection breaks."""


class ThreadStream(StreamingResponse):
    """It outlasts credentials and threads, so `check_access` is called again before each run and each state."""

    media_type = "text/event-stream"
    _watch: Watch

    def __init__(
        self,
        service: RunService,
        subscription: Subscription,
        check_access: Callable[[], Awaitable[ThreadDetails]],
        heartbeat_seconds: float,
    ) -> None:
        super().__init__(self._body(), headers=STREAM_HEADERS | {"Location": subscription.location})
        self._service = service
        self._subscription = subscription
        self._check_access = check_access
        self._heartbeat_seconds = heartbeat_seconds
        self._position = subscription.start
        self._sent_state: tuple[Position, str | None] | None = None
        self._last_update = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        watcher = self._service.thread_watcher
        self._watch = await loops.acall(watcher.add(self._subscription.user_id, self._subscription.thread_id))
        try:
            with contextlib.suppress(ServerStoppedError):
                await super().__call__(scope, receive, send)
        finally:
            with anyio.CancelScope(shield=True):
                await loops.acall(watcher.remove(self._watch))

    async def _body(self) -> AsyncGenerator[bytes, None]:
        has_changed = True
        while True:
            yield HEARTBEAT
            self._check_running()
            try:
                if has_changed:
                    async with contextlib.aclosing(self._catch_up()) as chunks:
                        async for chunk in chunks:
                            yield chunk
            except DatabaseError:
                await asyncio.sleep(_OUTAGE_WAIT_SECONDS)
                continue
            except TreadleError as error:
                yield self._event("error", {"error": type(error).__name__, "message": str(error)})
                return
            except HTTPException as error:
                yield self._event("error", {"error": "AccessEndedError", "message": error.detail})
                return
            has_changed = await self._watch.wait(self._heartbeat_seconds)

    async def _catch_up(self) -> AsyncGenerator[bytes, None]:
        """Yield all that is new, until the thread has no run left to follow."""
        wanted = self._subscription
        while True:
            run = await self._service.find_next(wanted.user_id, wanted.thread_id, self._position.accepted_at)
            thread = await self._check_access()
            yield await self._new_updates()
            # Only the newest state is read, so a replay would send the same one before each of its runs.
            is_replaying = run is not None and run.ended and self._sent_state is not None
            if "state_update" in wanted.modes and not is_replaying:
                yield await self._state_if_new(thread)
            if run is None:
                return
            async with contextlib.aclosing(self._follow(run)) as chunks:
                async for chunk in chunks:
                    yield chunk

    async def _new_updates(self) -> bytes:
        """Return the events of the thread's updates since the stream's start. After a reconnect, some come again."""
        wanted = self._subscription
        found = await updates.of_thread(
            self._service.agents.database,
            wanted.thread_id,
            wanted.user_id,
            after=self._last_update,
            since=wanted.start.accepted_at,
        )
        if not found:
            return HEARTBEAT
        self._last_update = found[-1].number
        return b"".join(self._event("thread_update", update.to_dict()) for update in found)

    async def _state_if_new(self, thread: ThreadDetails) -> bytes:
        """Return the state's event if it has a new checkpoint, or a run has ended, which may have made none."""
        states = self._service.agents.get(thread.agent).states
        view = views.state_view(await states.get_own(self._subscription.user_id, thread))
        state = (self._position, view["checkpoint_id"])
        if state == self._sent_state:
            return HEARTBEAT
        self._sent_state = state
        return self._event("state_update", views.select_fields(view, self._subscription.select))

    async def _follow(self, run: Run) -> AsyncGenerator[bytes, None]:
        """Yield a run's start, its events and its end, as far as they are wanted."""
        modes = self._subscription.modes
        wants_events = "run_modes" in modes
        wants_lifecycle = wants_events or "lifecycle" in modes
        if self._position.accepted_at != run.created_at or not self._position.event_id:
            self._position = Position(run.created_at, _START_EVENT)
            if wants_lifecycle:
                yield self._event("metadata", {"run_id": run.id, "attempt": 1})

        after = SKIP_ALL_EVENTS
        if wants_events:
            after = self._position.event_id
        reader = await self._service.events(run, after=after)
        try:
            while not reader.ended:
                self._check_running()
                chunk = b""
                for event in await reader.read(min(self._heartbeat_seconds, _UPDATE_WAIT_SECONDS)):
                    self._position = Position(run.created_at, event.id)
                    chunk += sse.with_id(event.encoded, str(self._position))
                yield chunk or HEARTBEAT
                if await self._watch.wait(0):
                    await self._check_access()
                    yield await self._new_updates()
        finally:
            with anyio.CancelScope(shield=True):
                await self._service.unsubscribe(reader)

        error: dict[str, str] | None = RUN_DELETED
        if reader.run:
            error = reader.run.error
        if error and wants_events:
            yield self._event("error", error | {"run_id": str(run.id)})
        self._position = Position(run.created_at + _MICROSECOND)
        if wants_lifecycle:
            yield self._event("metadata", {"status": "run_done", "run_id": run.id})

    def _event(self, name: str, data: Any) -> bytes:
        return sse.with_id(sse.encode_event(name, data), str(self._position))

    def _check_running(self) -> None:
        if self._service.stopped:
            raise ServerStoppedError
