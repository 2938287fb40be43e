"""The middleware around every request: its size limit, its outage timeout, its trace, its log line and its metrics."""

import asyncio
import logging
import secrets
import time

from fastapi import HTTPException
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from treadle import loops
from treadle.runs.metrics import Metrics
from treadle.runs.service import RunService
from treadle.server import problems
from treadle.state.user import requesting_user
from treadle.store.database import default_outage_timeout
from treadle.store.shares import current_user
from treadle.tracing import runs as run_spans

log = logging.getLogger("treadle.server")

BODY_LIMIT_KEY = "treadle.body_bytes"
"""A route may set this key of the scope's state, before it reads the body, to allow a larger one."""

_OUTAGE_TIMEOUT_SECONDS = 0.5
_UNLOGGED_ROUTES = ("/ok", "/ready", "/metrics", "/web/{name:path}")
_KNOWN_METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")
_LOGGED_FIELDS = ("user_id", "thread_id", "run_id", "failure")


class RequestMiddleware:
    """Limits and records each HTTP request, and turns an unexpected exception into a 500 with a reference."""

    def __init__(self, app: ASGIApp, service: RunService, metrics: Metrics, body_bytes: int) -> None:
        self._app = app
        self._service = service
        self._metrics = metrics
        self._body_bytes = body_bytes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        if not self._service.started:  # A mounted app is given no lifespan.
            await self._service.start(loops.callers_loop())
        started_at = time.monotonic()
        response_started = False

        async def send_and_record(message: Message) -> None:
            nonlocal response_started
            if message["type"] == "http.response.start":
                response_started = True
                MutableHeaders(scope=message).setdefault("X-Content-Type-Options", "nosniff")
                self._record(scope, message["status"], time.monotonic() - started_at)
            await send(message)

        token = default_outage_timeout.set(_OUTAGE_TIMEOUT_SECONDS)
        # Authentication sets these two, and they must not outlast the request.
        user_token = current_user.set(None)
        fields_token = requesting_user.set(None)
        try:
            with run_spans.joining(Headers(scope=scope)):
                await self._app(scope, self._limit_body(scope, receive), send_and_record)
        except asyncio.CancelledError:
            # A server that stops cancels the requests that outlast its wait. It would answer them with 500.
            if not response_started:
                response = problems.response(503, "The server is stopping. Try again.")
                await response(scope, receive, send_and_record)
            raise
        except Exception:
            reference = secrets.token_hex(4)
            log.exception("A request raised an exception (reference %s)", reference)
            if not response_started:
                response = problems.response(500, f"Internal error (reference {reference}).")
                await response(scope, receive, send_and_record)
        finally:
            default_outage_timeout.reset(token)
            current_user.reset(user_token)
            requesting_user.reset(fields_token)

    def _limit_body(self, scope: Scope, receive: Receive) -> Receive:
        declared = Headers(scope=scope).get("content-length", "")
        state = scope.setdefault("state", {})  # Unlike the scope, it is not copied on its way to the route.
        received = 0

        async def receive_within_limit() -> Message:
            nonlocal received
            limit = state.get(BODY_LIMIT_KEY, self._body_bytes)
            too_large = HTTPException(413, f"The body is larger than the limit of {limit:,} bytes.")
            if declared.isdecimal() and int(declared) > limit:
                raise too_large
            message = await receive()
            received += len(message.get("body", b""))
            if received > limit:
                raise too_large
            return message

        return receive_within_limit

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        # Use the route's pattern, since its path may hold a user's text and would make labels without end.
        route = getattr(scope.get("route"), "path", "other")
        method = scope["method"]
        if method not in _KNOWN_METHODS:
            method = "other"
        self._metrics.requests.labels(method, route, status).inc()
        self._metrics.request_seconds.labels(route).observe(seconds)
        if route not in _UNLOGGED_ROUTES:
            known = scope.get("path_params", {}) | scope.get("state", {})
            fields = {key: known[key] for key in _LOGGED_FIELDS if key in known}
            fields |= {"method": method, "route": route, "status": status, "ms": round(seconds * 1000, 1)}
            log.info("request", extra={"fields": fields})
