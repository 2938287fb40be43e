"""The caller's own documents. A name may hold slashes, so it travels in the query."""

import asyncio
import tempfile
from typing import IO, Annotated

from fastapi import HTTPException, Query, Request
from starlette.requests import ClientDisconnect

from treadle.errors import ConfigurationError
from treadle.knowledge import documents, limits
from treadle.knowledge.reading.formats import format_of
from treadle.server.dependencies import Caller, Db, new_router
from treadle.server.middleware import BODY_LIMIT_KEY
from treadle.server.responses import Json
from treadle.store import erasures

router = new_router("documents")

Name = Annotated[str, Query(min_length=1, max_length=limits.NAME_BYTES, description="Its suffix gives its type.")]

_STALL_SECONDS = 60
_FILE_BODY = {
    "required": True,
    "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
}


@router.get("/documents")
async def list_documents(user: Caller, database: Db) -> Json:
    return Json(await documents.of_owner(database, user.user_id))


@router.put("/documents", openapi_extra={"requestBody": _FILE_BODY})
async def put_document(request: Request, name: Name, user: Caller, database: Db) -> Json:
    """The body is the file. It replaces the caller's document of that name."""
    try:
        format_of(name)  # Refuse an unknown type before the body is read.
    except ConfigurationError as error:
        raise HTTPException(415, str(error)) from None
    request.scope["state"][BODY_LIMIT_KEY] = limits.FILE_BYTES
    limiter = request.app.state.upload_limiter
    # The file arrives on disk, so that a slow sender holds nothing that others need.
    with limiter.slot(user.user_id), erasures.fenced(), tempfile.TemporaryFile() as file:
        await _receive(request, file)
        async with limiter.turn_to_read(user.user_id):
            file.seek(0)
            data = await asyncio.to_thread(file.read)
            return Json(await documents.add(database, name, data, owner=user.user_id))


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


@router.delete("/documents", status_code=204)
async def delete_document(name: Name, user: Caller, database: Db) -> None:
    await documents.remove(database, name, owner=user.user_id)
