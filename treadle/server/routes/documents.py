"""The caller's own documents. A name may hold slashes, so it travels in the query."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from fastapi import HTTPException, Query, Request
from starlette.requests import ClientDisconnect

from treadle.errors import ConfigurationError, LimitError
from treadle.knowledge import documents, limits
from treadle.knowledge.reading.formats import format_of
from treadle.server.dependencies import Backend, Caller, Json, routes

router = routes("documents")

Name = Annotated[str, Query(min_length=1, max_length=limits.NAME_BYTES, description="Its suffix gives its type.")]

_FILE = {"required": True, "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}}
_FOR_ONE_USER = 2
_FOR_ALL = 16


class Uploads:
    """Uploads under way. Each holds its file in memory, and may start a process to read it."""

    def __init__(self) -> None:
        self._open: Counter[str] = Counter()

    @contextmanager
    def one_of(self, user_id: str) -> Iterator[None]:
        if self._open[user_id] >= _FOR_ONE_USER or self._open.total() >= _FOR_ALL:
            raise LimitError("Too many uploads are under way. Wait for one to finish.")
        self._open[user_id] += 1
        try:
            yield
        finally:
            self._open -= Counter([user_id])


@router.get("/documents")
async def list_documents(user: Caller, service: Backend) -> Json:
    return Json(await documents.of_owner(service.database, user.user_id))


@router.put("/documents", openapi_extra={"requestBody": _FILE})
async def put_document(request: Request, name: Name, user: Caller, service: Backend) -> Json:
    """The body is the file. It replaces the caller's document of that name."""
    try:
        format_of(name)  # before the body is read
    except ConfigurationError as error:
        raise HTTPException(415, str(error)) from None
    request.scope["treadle.body_bytes"] = limits.FILE_BYTES
    with request.app.state.uploads.one_of(user.user_id):
        try:
            data = await request.body()
        except ClientDisconnect:
            raise HTTPException(400, "The upload was broken off, and nothing was stored.") from None
        return Json(await documents.add(service.database, name, data, owner=user.user_id))


@router.delete("/documents", status_code=204)
async def delete_document(name: Name, user: Caller, service: Backend) -> None:
    await documents.remove(service.database, name, owner=user.user_id)
