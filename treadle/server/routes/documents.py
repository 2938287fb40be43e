"""The caller's own documents. A name may hold slashes, so it travels in the query."""

from typing import Annotated

from fastapi import Query, Request

from treadle.knowledge import documents, limits
from treadle.knowledge.reading.formats import format_of
from treadle.server import uploads
from treadle.server.dependencies import Caller, Db, new_router
from treadle.server.responses import Json

router = new_router("documents")

Name = Annotated[str, Query(min_length=1, max_length=limits.NAME_BYTES, description="Its suffix gives its type.")]


@router.get("/documents")
async def list_documents(user: Caller, database: Db) -> Json:
    return Json(await documents.of_owner(database, user.user_id))


@router.put("/documents", openapi_extra=uploads.FILE_BODY)
async def put_document(request: Request, name: Name, user: Caller, database: Db) -> Json:
    """The body is the file. It replaces the caller's document of that name."""
    format_of(name)  # Refuse an unknown type before the body is read.
    async with uploads.received(request, user.user_id, limits.FILE_BYTES) as data:
        return Json(await documents.add(database, name, data, owner=user.user_id))


@router.delete("/documents", status_code=204)
async def delete_document(name: Name, user: Caller, database: Db) -> None:
    await documents.remove(database, name, owner=user.user_id)
