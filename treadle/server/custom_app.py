"""Serving a project's own Starlette or FastAPI app, which is `http.app` in langgraph.json, beside the API.

Treadle's app stays the outer one. So its limits apply to every request, and its routes authenticate their callers
whatever the project's middleware does.
"""

import copy
import logging
import re
from collections.abc import Iterator, Sequence
from typing import Any, Literal

from fastapi import APIRouter, FastAPI, routing
from starlette.applications import Starlette
from starlette.datastructures import URLPath
from starlette.middleware import Middleware
from starlette.middleware.exceptions import ExceptionMiddleware
from starlette.routing import BaseRoute, Match, NoMatchFound, Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from treadle.errors import ConfigurationError
from treadle.server.dependencies import authenticate_connection

log = logging.getLogger("treadle.server")

MiddlewareOrder = Literal["middleware_first", "auth_first"]

_ALWAYS_TREADLES = ("/ok", "/ready", "/metrics", "/docs", "/openapi.json")


def install(
    api: FastAPI, custom: Starlette, protected: Sequence[APIRouter], *, route_auth: bool, order: MiddlewareOrder
) -> None:
    """Add the routes and the middleware of `custom` to `api`, whose `protected` routers need credentials."""
    if not isinstance(custom, Starlette):
        raise ConfigurationError(f"http_app must be a Starlette or FastAPI app, and not a {type(custom).__name__}.")
    if order not in ("middleware_first", "auth_first"):
        raise ConfigurationError(f"middleware_order is 'middleware_first' or 'auth_first', and not {order!r}.")

    public = _without_middleware(custom)
    authenticated = _answering_errors(_Authenticated(public, api), api)
    needs_credentials: list[BaseRoute] = [route for router in protected for route in router.routes]
    protected_endpoints = set(_list_endpoints(needs_credentials))

    for method, path in _find_replaced(api, custom):
        log.warning("The app's own route replaces Treadle's %s %s, and no @auth.on handler is asked.", method, path)
        target = public
        if route_auth or (method, path) in protected_endpoints:
            target = authenticated
        api.router.routes.insert(0, Route(path, target, methods=[method], include_in_schema=False))

    if route_auth:
        others = _CustomRoutes(custom, authenticated)
        needs_credentials.append(others)
    else:
        others = _CustomRoutes(custom, public)
        log.warning("The app's own routes are open to anyone. Set enable_custom_route_auth to ask for credentials.")
    api.router.routes.append(others)

    middleware = [Middleware(_AsApp, custom), *custom.user_middleware, Middleware(_AsApp, api)]
    middleware.append(Middleware(_PlainErrors))
    if order == "auth_first":
        open_routes = [route for route in _flatten(api.routes) if _is_public(route, protected_endpoints)]
        middleware.insert(0, Middleware(_AuthenticateFirst, api, needs_credentials, open_routes))
    api.user_middleware.extend(middleware)


def _without_middleware(custom: Starlette) -> ASGIApp:
    """Return the app with its state, routes and error handlers. Its middleware has run by the time this is called."""
    bare = copy.copy(custom)
    bare.user_middleware = []
    bare.middleware_stack = None
    return bare


def _answering_errors(app: ASGIApp, api: FastAPI) -> ASGIApp:
    """Turn a refusal into the API's usual response, in a place where the API itself would not."""
    handlers: Any = api.exception_handlers
    return ExceptionMiddleware(app, handlers)


def _flatten(routes: Sequence[BaseRoute]) -> Iterator[Any]:
    """Yield routes with those of their included routers, which older versions of FastAPI copy in by themselves."""
    yield from getattr(routing, "iter_route_contexts", iter)(routes)


def _list_endpoints(routes: Sequence[Any]) -> Iterator[tuple[str, str]]:
    for route in routes:
        for method in getattr(route, "methods", None) or ():
            yield method, route.path


def _is_public(route: Any, protected_endpoints: set[tuple[str, str]]) -> bool:
    endpoints = set(_list_endpoints([route]))
    return bool(endpoints) and not endpoints & protected_endpoints


def _find_replaced(api: FastAPI, custom: Starlette) -> list[tuple[str, str]]:
    """List the API's endpoints that the app has too. A route that merely matches their paths replaces none."""

    def shape(path: str) -> str:
        return re.sub(r"\{[^}]*\}", "{}", path)

    theirs = {(method, shape(path)) for method, path in _list_endpoints(list(_flatten(custom.routes)))}
    ours = _list_endpoints(list(_flatten(api.routes)))
    return [(method, path) for method, path in ours if (method, shape(path)) in theirs and path not in _ALWAYS_TREADLES]


class _CustomRoutes(BaseRoute):
    """Passes on the requests that one of the app's routes matches."""

    def __init__(self, custom: Starlette, target: ASGIApp) -> None:
        self._custom = custom
        self._target = target

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        found = Match.NONE
        for route in self._custom.routes:
            match, details = route.matches(dict(scope))
            if match is Match.FULL:
                return match, {"path_params": details.get("path_params", {})}
            if match is Match.PARTIAL:
                found = match
        return found, {}

    def url_path_for(self, name: str, /, **path_params: Any) -> URLPath:
        for route in self._custom.routes:
            try:
                return route.url_path_for(name, **path_params)
            except NoMatchFound:
                continue
        raise NoMatchFound(name, path_params)

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._target(scope, receive, send)


class _AsApp:
    """Makes `request.app` the given app, since middleware looks there for the state that its own lifespan set."""

    def __init__(self, app: ASGIApp, owner: Starlette) -> None:
        self._app = app
        self._owner = owner

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        outer = scope["app"]

        async def send_as_outer(message: Message) -> None:
            scope["app"] = outer
            await send(message)

        scope["app"] = self._owner
        try:
            await self._app(scope, receive, send_as_outer)
        finally:
            scope["app"] = outer


class _PlainErrors:
    """Takes the refusal of a body that is too large out of the group in which `@app.middleware` raises it."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def receive_plainly() -> Message:
            try:
                return await receive()
            except ExceptionGroup as group:
                error: Exception = group
                while isinstance(error, ExceptionGroup):
                    error = error.exceptions[0]
                raise error from None

        await self._app(scope, receive_plainly, send)


class _Authenticated:
    """Lets only a request or a WebSocket with valid credentials through."""

    def __init__(self, app: ASGIApp, api: FastAPI) -> None:
        self._app = app
        self._api = api

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        receive = await authenticate_connection(self._api, scope, receive)
        await self._app(scope, receive, send)


class _AuthenticateFirst:
    """Authenticates a request before the app's middleware sees it, if its route needs credentials."""

    def __init__(self, app: ASGIApp, api: FastAPI, protected: list[BaseRoute], public: list[Any]) -> None:
        self._app = app
        self._authenticated = _answering_errors(_Authenticated(app, api), api)
        self._protected = protected
        self._public = public

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or _match(self._public, scope) is not None:
            await self._app(scope, receive, send)
            return
        details = _match(self._protected, scope)
        if details is None:
            await self._app(scope, receive, send)
            return
        scope["path_params"] = details.get("path_params", {})
        await self._authenticated(scope, receive, send)


def _match(routes: Sequence[Any], scope: Scope) -> Scope | None:
    """Return what the first route that matches the request finds in it."""
    for route in routes:
        match, details = route.matches(dict(scope))
        if match is Match.FULL:
            return dict(details)
    return None
