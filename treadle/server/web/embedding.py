"""Serving the chat bubble: the script that another site loads, and the page that the script frames."""

import json

from fastapi import APIRouter, Request, Response

from treadle.errors import NotFoundError
from treadle.server.responses import Json
from treadle.server.web import pages
from treadle.server.web.bubble import Bubble

router = APIRouter(include_in_schema=False)

_NO_CACHE = {"Cache-Control": "no-cache"}


def _get_bubble(request: Request) -> Bubble:
    bubble: Bubble = request.app.state.bubble
    if not bubble.origins:
        raise NotFoundError("No site may embed this chat. List the origins of yours in TREADLE_BUBBLE_FILE.")
    return bubble


@router.get("/bubble.js")
async def script(request: Request) -> Response:
    settings = json.dumps(_get_bubble(request).for_anyone())
    source = (pages.STATIC / "bubble/loader.js").read_text("utf-8")
    # The block keeps the script's names out of the site's own scope.
    program = f'"use strict";\n{{\nconst settings = {settings};\n{source}}}\n'
    headers = _NO_CACHE | {"Cross-Origin-Resource-Policy": "cross-origin"}
    return Response(program, media_type="text/javascript", headers=headers)


@router.get("/bubble.json")
async def settings(request: Request) -> Response:
    return Json(_get_bubble(request).for_anyone(), headers=_NO_CACHE)


@router.get("/bubble")
async def page(request: Request) -> Response:
    policy = pages.CHAT_POLICY | {"frame-ancestors": " ".join(_get_bubble(request).origins)}
    return pages.respond(request, pages.STATIC / "bubble.html", policy)
