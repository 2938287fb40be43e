"""What happens round every request: its size limit, its patience, its log line and its metrics."""

import logging
import secrets
import time

from fastapi import HTTPException
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from treadle import loops
from treadle.runs.service import Service
from treadle.server import problems
from treadle.store.database import PATIENCE

log = logging.getLogger("treadle.server")

_PATIENCE_SECONDS = 0.5
_QUIET = ("/ok", "/ready", "/metrics", "/web/{name:path}")
_METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")


class Envelope:
    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app = app
        self._service = service

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        if not self._service.started:  # a mounted app is given no lifespan
            await loops.acall(self._service.start(loops.callers_loop()))
        started, answered = time.monotonic(), False

        async def observed(message: Message) -> None:
            nonlocal answered
            if message["type"] == "http.response.start":
                answered = True
                MutableHeaders(scope=message).setdefault("X-Content-Type-Options", "nosniff")
                self._record(scope, message["status"], time.monotonic() - started)
            await send(message)

        patience = PATIENCE.set(_PATIENCE_SECONDS)
        try:
            await self._app(scope, self._limited(scope, receive), observed)
        except Exception:
            reference = secrets.token_hex(4)
            log.exception("A request raised an exception (reference %s)", reference)
            if not answered:
                await problems.response(500, f"Internal error (reference {reference}).")(scope, receive, observed)
        finally:
            PATIENCE.reset(patience)

    def _limited(self, scope: Scope, receive: Receive) -> Receive:
        declared, size = Headers(scope=scope).get("content-length", ""), 0

        async def limited() -> Message:
            nonlocal size
            most = scope.get("treadle.body_bytes", self._service.settings.body_bytes)  # a route may allow more
            too_large = HTTPException(413, f"The body is larger than the limit of {most:,} bytes.")
            if declared.isdecimal() and int(declared) > most:
                raise too_large
            message = await receive()
            if (size := size + len(message.get("body", b""))) > most:
                raise too_large
            return message

        return limited

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        # The route's pattern and not its path, which may hold a user's text and would make labels without end.
        route = getattr(scope.get("route"), "path", "other")
        method = scope["method"] if scope["method"] in _METHODS else "other"
        self._service.metrics.requests.labels(method, route, status).inc()
        self._service.metrics.request_seconds.labels(route).observe(seconds)
        if route not in _QUIET:
            known = scope.get("path_params", {}) | scope.get("state", {})
            fields = {key: known[key] for key in ("user_id", "thread_id", "run_id", "failure") if key in known}
            fields |= {"method": method, "route": route, "status": status, "ms": round(seconds * 1000, 1)}
            log.info("request", extra={"fields": fields})
