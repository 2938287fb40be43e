"""The caller's attachments: uploading one ahead of its message, and reading it back."""

from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import Path, Query, Request, Response
from fastapi.responses import StreamingResponse

from treadle.attachments import blocks, conversion, limits, storing
from treadle.server import uploads
from treadle.server.dependencies import Caller, Db, new_router
from treadle.server.responses import Json
from treadle.state.values import clean
from treadle.store import attachments

router = new_router("attachments")

Name = Annotated[str, Query(min_length=1, max_length=limits.NAME_CHARS, description="Its suffix gives its type.")]
AttachmentId = Annotated[str, Path(pattern="^[0-9a-f]{32}$")]

_PART_BYTES = 1_000_000  # A slow reader holds no more than this.
# Even a browser that is led to one of these addresses runs nothing from it, and keeps nothing for its next user.
_INERT = {"Content-Security-Policy": "default-src 'none'; sandbox", "Cache-Control": "no-store"}


@router.post("/attachments", openapi_extra=uploads.FILE_BODY)
async def upload_attachment(request: Request, name: Name, user: Caller, database: Db) -> Json:
    """The body is the file. The reply is the content block to put in a message, within a day."""
    suffix = conversion.suffix_of(name)
    async with uploads.received(request, user.user_id, limits.FILE_BYTES) as data:
        stored = await storing.add(database, user.user_id, suffix, data)
    return Json(blocks.reference_to(stored, clean(name)))


@router.get("/attachments/{attachment_id}", response_class=Response)
async def download_attachment(attachment_id: AttachmentId, user: Caller, database: Db) -> Response:
    """The file as it was sent, always as a download."""
    size = await attachments.size_of(database, user.user_id, attachment_id)

    async def read_parts() -> AsyncIterator[bytes]:
        for start in range(0, size, _PART_BYTES):
            yield await attachments.read(database, user.user_id, attachment_id, "data", start, _PART_BYTES)

    headers = _INERT | {"Content-Disposition": "attachment", "Content-Length": str(size)}
    return StreamingResponse(read_parts(), media_type="application/octet-stream", headers=headers)


@router.head("/attachments/{attachment_id}", response_class=Response)
async def check_attachment(attachment_id: AttachmentId, user: Caller, database: Db) -> Response:
    """Whether the file is still stored. The status is 404 once it has expired."""
    size = await attachments.size_of(database, user.user_id, attachment_id)
    return Response(headers=_INERT | {"Content-Length": str(size)})


@router.get("/attachments/{attachment_id}/scaled", response_class=Response)
async def get_scaled_image(attachment_id: AttachmentId, user: Caller, database: Db) -> Response:
    """The copy of an image that a model is shown."""
    scaled = await attachments.read(database, user.user_id, attachment_id, "scaled")
    return Response(scaled, media_type="image/jpeg", headers=_INERT)
