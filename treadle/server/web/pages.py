"""Serving the chat and the API's reference. Neither may load anything from another host."""

from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

_STATIC = Path(__file__).with_name("static")

_POLICY = {
    "default-src": "'none'",
    "script-src": "'self'",
    "style-src": "'self'",
    "img-src": "'self' data:",
    "connect-src": "'self'",
    "base-uri": "'none'",
    "form-action": "'none'",
    "frame-ancestors": "'none'",
}
# In the chat, no string becomes markup except through the sanitiser. Swagger UI cannot live with that.
_CHAT_POLICY = _POLICY | {"require-trusted-types-for": "'script'", "trusted-types": "dompurify"}

# Not left to the system, whose table may call a module text/plain, which no browser will run.
_TYPES = {".js": "text/javascript; charset=utf-8", ".css": "text/css; charset=utf-8", ".svg": "image/svg+xml"}


def _headers(policy: dict[str, str]) -> dict[str, str]:
    return {
        "Content-Security-Policy": "; ".join(f"{name} {value}" for name, value in policy.items()),
        "Cache-Control": "no-cache",  # always revalidated, so an upgrade never mixes old modules with new
        "Cross-Origin-Opener-Policy": "same-origin",
        "Referrer-Policy": "no-referrer",
        "X-DNS-Prefetch-Control": "off",  # looking up a link's host would carry data out too
    }


class _Assets(StaticFiles):
    def file_response(self, full_path: Any, *args: Any, **options: Any) -> Response:
        response = super().file_response(full_path, *args, **options)
        response.headers.update(_headers(_CHAT_POLICY))
        response.headers["Content-Type"] = _TYPES.get(Path(full_path).suffix, "text/plain; charset=utf-8")
        return response


async def _chat(_: Request) -> Response:
    return FileResponse(_STATIC / "index.html", media_type="text/html", headers=_headers(_CHAT_POLICY))


async def _reference(_: Request) -> Response:
    return FileResponse(_STATIC / "reference.html", media_type="text/html", headers=_headers(_POLICY))


def install(app: FastAPI) -> None:
    app.add_route("/", _chat, include_in_schema=False)
    app.add_route("/docs", _reference, include_in_schema=False)
    app.mount("/web", _Assets(directory=_STATIC))
