"""Serving a project's own Starlette or FastAPI app beside the API.

A request passes `_Entrance`, the project's middleware and `_Fork`, and then reaches either app's routes. The project's
app is not changed, and keeps its own state and exception handlers.
"""

import copy
import logging
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, get_args

from fastapi import APIRouter, FastAPI, routing
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.errors import ServerErrorMiddleware
from starlette.middleware.exceptions import ExceptionMiddleware
from starlette.responses import Response
from starlette.routing import BaseRoute, Match, Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from treadle.errors import ConfigurationError
from treadle.server.dependencies import authenticate_connection

log = logging.getLogger("treadle.server")

MiddlewareOrder = Literal["middleware_first", "auth_first"]

_IRREPLACEABLE = ("/ok", "/ready", "/metrics", "/docs", "/openapi.json")
_ALL_METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")


def install(
    api: FastAPI, custom: Starlette, protected: Sequence[APIRouter], *, route_auth: bool, order: MiddlewareOrder
) -> None:
    """Add the project's routes and middleware to an API that has all of its own. `protected` need credentials."""
    if not isinstance(custom, Starlette):
        raise ConfigurationError(f"http_app must be a Starlette or FastAPI app, and not a {type(custom).__name__}.")
    if order not in get_args(MiddlewareOrder):
        raise ConfigurationError(f"middleware_order must be 'middleware_first' or 'auth_first', and not {order!r}.")
    if not route_auth:
        log.warning("The routes of http.app are open to anyone. enable_custom_route_auth makes them need credentials.")
    table = _RouteTable(api, custom, protected, route_auth=route_auth)
    api.user_middleware += [
        Middleware(ExceptionMiddleware, handlers=api.exception_handlers),
        Middleware(_Entrance, api=api, custom=custom, table=table, authenticates=order == "auth_first"),
        *custom.user_middleware,
        Middleware(_Fork, api=api, custom=custom, table=table),
    ]


class _RouteTable:
    """Says whose route a request is for, and whether that needs credentials."""

    def __init__(self, api: FastAPI, custom: Starlette, protected: Sequence[APIRouter], *, route_auth: bool) -> None:
        self._route_auth = route_auth
        self._treadles = list(_patterns_of(api.routes))
        self._protected = [pattern for router in protected for pattern in _patterns_of(router.routes)]
        self._replacements = []
        for theirs in _patterns_of(custom.routes):
            replaced = next((ours for ours in self._treadles if _replaces(theirs, ours)), None)
            if replaced:
                log.warning("The route %s of http.app replaces Treadle's %s", theirs.name, replaced.name)
                self._replacements.append(theirs)

    def is_for_project(self, scope: Scope) -> bool:
        return _match(self._replacements, scope) is not None or _match(self._treadles, scope) is None

    def needs_credentials(self, scope: Scope) -> bool:
        return _match(self._protected, scope) is not None or (self._route_auth and self.is_for_project(scope))

    def path_params(self, scope: Scope) -> dict[str, Any]:
        """Return the parameters in the path, as Treadle's route names them."""
        return _match(self._protected, scope) or {}


def _patterns_of(routes: Sequence[BaseRoute]) -> Iterator[Route]:
    """Yield a route that is only for matching, for each method of each HTTP route. That of a GET matches HEAD too."""
    flatten: Any = getattr(routing, "iter_route_contexts", iter)  # An older FastAPI keeps its routes flat.
    for route in flatten(routes):
        if isinstance(getattr(route, "original_route", route), Route):
            for method in sorted(set(route.methods or _ALL_METHODS) - {"HEAD"}):
                yield Route(route.path, Response(), methods=[method], name=f"{method} {route.path}")


def _replaces(theirs: Route, ours: Route) -> bool:
    """Whether a project's route has the method of Treadle's, and the same path or a special case of it."""
    is_catch_all = ":path}" in theirs.path
    if is_catch_all or ours.path in _IRREPLACEABLE or theirs.methods != ours.methods:
        return False
    return ours.path_regex.match(theirs.path_format) is not None


def _match(patterns: Iterable[Route], scope: Scope) -> dict[str, Any] | None:
    """Return the path parameters of the first pattern that matches, or None if none does."""
    for pattern in patterns:
        match, found = pattern.matches(scope)
        if match is Match.FULL:
            return dict(found["path_params"])
    return None


async def _authenticate(api: FastAPI, table: _RouteTable, scope: Scope, receive: Receive) -> Receive:
    """Identify the caller if the route needs that. Return what to receive from afterwards."""
    if not table.needs_credentials(scope):
        return receive
    return await authenticate_connection(api, scope, receive, table.path_params(scope))


class _Entrance:
    """Comes before the project's middleware, which expects its own app in the scope, and perhaps a user."""

    def __init__(self, app: ASGIApp, api: FastAPI, custom: Starlette, table: _RouteTable, authenticates: bool) -> None:
        self._app = app
        self._api = api
        self._custom = custom
        self._table = table
        self._authenticates = authenticates

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan":
            scope["app"] = self._custom
            # A browser's preflight has no credentials. If no middleware answers it, the fork still asks for them.
            if self._authenticates and scope.get("method") != "OPTIONS":
                receive = await _authenticate(self._api, self._table, scope, receive)
        await self._app(scope, receive, send)


class _Fork:
    """Sends a request to the API or to the project's routes. It decides last, since middleware may change the path."""

    def __init__(self, app: ASGIApp, api: FastAPI, custom: Starlette, table: _RouteTable) -> None:
        self._api_routes = app
        self._api = api
        self._table = table
        self._projects_routes = _without_middleware(custom)
        # A refusal becomes a response here, so that the project's middleware can add its headers to that too.
        self._guarded_projects_routes = ExceptionMiddleware(self._call_project, api.exception_handlers)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        receive = _with_plain_errors(receive)
        if scope["type"] == "lifespan":
            await self._api_routes(scope, receive, send)
        elif self._table.is_for_project(scope):
            await self._guarded_projects_routes(scope, receive, send)
        else:
            await self._call_api(scope, receive, send)

    async def _call_project(self, scope: Scope, receive: Receive, send: Send) -> None:
        receive = await _authenticate(self._api, self._table, scope, receive)
        await self._projects_routes(scope, receive, send)

    async def _call_api(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Give the API a scope of its own, since the middleware may read its app from the other at any time."""
        api_scope = {**scope, "app": self._api}

        async def send_with_route(message: Message) -> None:
            if message["type"] == "http.response.start":  # The log and the metrics name the route.
                scope.update({key: api_scope[key] for key in ("route", "path_params") if key in api_scope})
            await send(message)

        await self._api_routes(api_scope, receive, send_with_route)


def _with_plain_errors(receive: Receive) -> Receive:
    """Take an error, such as the 413 for a large body, out of the groups in which `BaseHTTPMiddleware` wraps it."""

    async def receive_plainly() -> Message:
        try:
            return await receive()
        except ExceptionGroup as group:
            error: Exception = group
            while isinstance(error, ExceptionGroup) and len(error.exceptions) == 1:
                error = error.exceptions[0]
            raise error from None

    return receive_plainly


def _without_middleware(custom: Starlette) -> ASGIApp:
    """Return the app's routes within its exception handlers."""
    bare = copy.copy(custom)
    bare.user_middleware = []
    stack = bare.build_middleware_stack()
    if isinstance(stack, ServerErrorMiddleware) and stack.handler is None:
        return stack.app  # Treadle then logs an exception, and answers it with a reference and never a traceback.
    return stack
