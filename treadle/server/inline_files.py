"""Runs whose messages bring files. Such a body may be larger than others, since its files do not stay in it."""

import contextlib
import string
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from functools import partial
from typing import Any

from fastapi import HTTPException, Request, Response
from starlette.types import Message

from treadle.attachments import limits
from treadle.attachments.storing import FileTaker, contents_with_files
from treadle.errors import LimitError
from treadle.runs.agents import ServedAgent
from treadle.server import uploads
from treadle.server.dependencies import CleanRoute, authenticate_early
from treadle.state.context import Context

_RUN_ROUTES = ("/runs", "/runs/stream", "/runs/wait")
_BASE64 = (string.ascii_letters + string.digits + "+/=").encode()
_EXCESS = "treadle.excess_bytes"  # In a request's state: how far its body is over the ordinary limit.


class LargeBodyRoute(CleanRoute):
    """Takes a run's body as an upload if it is over the ordinary limit. `store` then holds the rest of it to that."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        if not ("POST" in (self.methods or ()) and self.path.endswith(_RUN_ROUTES)):
            return handle

        async def with_large_body(request: Request) -> Response:
            limit = request.app.state.settings.body_bytes
            declared = request.headers.get("content-length", "")
            if not (declared.isdecimal() and int(declared) > limit):
                return await handle(request)
            user = await authenticate_early(request)
            async with uploads.received(request, user.user_id, limit + limits.INLINE_BYTES) as body:
                # Parsing takes memory for each value, so a body of many values is refused before that.
                if len(body.translate(None, _BASE64)) > limit // 4:
                    raise _too_large(request)
                request.scope["state"][_EXCESS] = len(body) - limit

                async def receive() -> Message:
                    return {"type": "http.request", "body": body}

                return await handle(Request(request.scope, receive))

        return with_large_body


async def store(request: Request, user: Context, agent: ServedAgent, given: Any) -> Any:
    """Return a run's input, with its files stored and replaced. A graph of the user's own gets them as they came."""
    excess = request.scope["state"].get(_EXCESS, 0)
    turn_to_read = partial(request.app.state.upload_limiter.turn_to_read, user.user_id)
    if excess:
        turn_to_read = partial(_keep_turn, time.monotonic())
    taker = FileTaker(agent.host.database, user.user_id, turn_to_read)
    if not agent.hosted.is_plain:
        await taker.take_from(list(contents_with_files(given)))
    if excess > taker.taken_chars:
        raise _too_large(request, taker.refusals[:1])
    return given


@contextlib.asynccontextmanager
async def _keep_turn(since: float) -> AsyncIterator[None]:
    """Let a large body read its next file, unless it has had its turn for too long.

    A large body has one turn for all its files. Others wait for that, so it may not last for long.
    """
    if time.monotonic() - since > limits.TURN_SECONDS:
        raise LimitError(
            f"Reading the files took more than {limits.TURN_SECONDS} seconds. Send them again to go on from there."
        )
    yield


def _too_large(request: Request, causes: Sequence[str] = ()) -> HTTPException:
    limit = request.app.state.settings.body_bytes
    detail = f"The body is larger than the limit of {limit:,} bytes, not counting the files that are stored apart."
    return HTTPException(413, " ".join([detail, *causes]))
