"""Receiving a large body, within the limits on uploads."""

import asyncio
import contextlib
import tempfile
from collections.abc import AsyncIterator
from typing import IO

from fastapi import HTTPException, Request
from starlette.requests import ClientDisconnect

from treadle.server.middleware import BODY_LIMIT_KEY
from treadle.store import erasures

FILE_BODY = {
    "requestBody": {
        "required": True,
        "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
    }
}
"""How the API's reference describes a body that is a file."""

_STALL_SECONDS = 60


@contextlib.asynccontextmanager
async def received(request: Request, user_id: str, max_bytes: int) -> AsyncIterator[bytes]:
    """Give the request's body, once it has arrived and it is the user's turn to have a file in memory."""
    request.scope["state"][BODY_LIMIT_KEY] = max_bytes
    limiter = request.app.state.upload_limiter
    # The file arrives on disk, so that a slow sender holds nothing that others need.
    with limiter.slot(user_id), erasures.fenced(), tempfile.TemporaryFile() as file:
        await _receive(request, file)
        async with limiter.turn_to_read(user_id):
            file.seek(0)
            yield await asyncio.to_thread(file.read)


async def _receive(request: Request, file: IO[bytes]) -> None:
    """Write the request's body to the file, unless its sender leaves or stalls."""
    loop = asyncio.get_running_loop()
    try:
        async with asyncio.timeout(_STALL_SECONDS) as deadline:
            async for chunk in request.stream():
                file.write(chunk)
                deadline.reschedule(loop.time() + _STALL_SECONDS)
    except ClientDisconnect:
        raise HTTPException(400, "The upload was broken off, and nothing was stored.") from None
    except TimeoutError:
        raise HTTPException(408, f"The upload stalled for {_STALL_SECONDS} s, and nothing was stored.") from None
