"""Serving the chat, the desk and the API's reference. None may load anything from another host."""

import gzip
import hashlib
from functools import cache, lru_cache
from pathlib import Path

from fastapi import APIRouter, Request, Response

from treadle.errors import NotFoundError

router = APIRouter(include_in_schema=False)

STATIC = Path(__file__).with_name("static")

_POLICY = {
    "default-src": "'none'",
    "script-src": "'self'",
    "style-src": "'self'",
    "img-src": "'self' data: blob:",
    "font-src": "'self'",
    "connect-src": "'self'",
    "base-uri": "'none'",
    "form-action": "'none'",
    "frame-ancestors": "'none'",
}
# In the chat, no string becomes markup except through the sanitiser. Swagger UI cannot live with that.
CHAT_POLICY = _POLICY | {"require-trusted-types-for": "'script'", "trusted-types": "dompurify"}

_HEADERS = {
    "Cache-Control": "no-cache",  # Always revalidate, so that an upgrade never mixes old modules with new.
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "Vary": "Accept-Encoding",
    "X-DNS-Prefetch-Control": "off",  # Looking up a link's host would carry data out too.
}
# These are not left to the system, whose table may call a module text/plain, which no browser will run.
_MEDIA_TYPES = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
    ".woff2": "font/woff2",
}


@router.api_route("/", methods=["GET", "HEAD"])
async def chat(request: Request) -> Response:
    return respond(request, STATIC / "index.html", CHAT_POLICY)


@router.api_route("/desk", methods=["GET", "HEAD"])
async def desk(request: Request) -> Response:
    return respond(request, STATIC / "desk.html", CHAT_POLICY)


@router.get("/docs")
async def reference(request: Request) -> Response:
    return respond(request, STATIC / "reference.html", _POLICY)


@router.get("/web/{name:path}")
async def asset(request: Request, name: str) -> Response:
    if name not in _assets():
        raise NotFoundError("The web chat has no such file.")
    return respond(request, _assets()[name], CHAT_POLICY)


@cache
def _assets() -> dict[str, Path]:
    """Return the static files by name. A request only picks from these, so it cannot name another path."""
    return {path.relative_to(STATIC).as_posix(): path for path in STATIC.rglob("*") if path.is_file()}


@lru_cache(maxsize=256)
def _read(path: Path, _modified: int) -> tuple[bytes, bytes, str]:
    """Return a file's bytes, the same compressed, and its ETag.

    They are cached, since a page is some seventy small files, which are served on the loop that runs the agent.
    """
    plain = path.read_bytes()
    return plain, gzip.compress(plain, 6), f'W/"{hashlib.sha256(plain).hexdigest()[:20]}"'


def respond(request: Request, path: Path, policy: dict[str, str]) -> Response:
    """Serve a static file under a Content-Security-Policy."""
    plain, compressed, etag = _read(path, path.stat().st_mtime_ns)
    rules = "; ".join(f"{name} {value}" for name, value in policy.items())
    headers = _HEADERS | {"Content-Security-Policy": rules, "ETag": etag}
    media_type = _MEDIA_TYPES.get(path.suffix, "text/plain")
    if etag in request.headers.get("if-none-match", ""):
        return Response(status_code=304, headers=headers)
    if "gzip" in request.headers.get("accept-encoding", ""):
        return Response(compressed, headers=headers | {"Content-Encoding": "gzip"}, media_type=media_type)
    return Response(plain, headers=headers, media_type=media_type)
