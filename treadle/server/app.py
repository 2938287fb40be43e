"""The FastAPI application."""

import asyncio
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from importlib.metadata import version
from typing import Any

from fastapi import Depends, FastAPI, Request, Response
from langgraph_sdk import Auth
from starlette.applications import Starlette
from starlette.routing import Route

from treadle import loops
from treadle.agent import Agent
from treadle.errors import ConfigurationError
from treadle.runs.metrics import Metrics
from treadle.runs.service import RunService
from treadle.server import cors as cors_rules
from treadle.server import custom_app, problems
from treadle.server.auth import Authenticate, Authenticator
from treadle.server.authorizer import read_handlers
from treadle.server.limiters import RateLimiter, SignInLimiter, UploadLimiter
from treadle.server.middleware import RequestMiddleware
from treadle.server.route_rules import authorize
from treadle.server.routes import (
    account,
    approvals,
    assistants,
    attachments,
    crons,
    desk,
    desk_audit,
    documents,
    feedback,
    following,
    graphs,
    memories,
    outcomes,
    overview,
    reminders,
    runs,
    sessions,
    staff,
    state,
    store,
    system,
    threads,
    tools,
    unread,
    webhooks,
)
from treadle.server.web import embedding, pages
from treadle.server.web.bubble import read_bubble
from treadle.settings import ServiceSettings
from treadle.store.database import Database
from treadle.store.overview import Overview
from treadle.tracing import provider as trace_provider

# What each `http.disable_*` of langgraph.json removes. Treadle's own routes go with those whose data they reach.
ROUTE_GROUPS = {
    "assistants": (assistants, graphs),
    "threads": (threads, state, following, feedback, attachments, staff, overview, desk_audit),
    "runs": (runs, tools, outcomes, crons, reminders, approvals),
    "store": (store, documents, memories),
    "meta": (),
}
# FastAPI would make a trace of every probe and poll, with its path and query, which may hold a user's id or text.
_NO_REQUEST_SPANS: Any = {"tracing": False}


def create_app(
    agent: Agent | Sequence[Agent],
    *,
    auth: Authenticate | Auth | None = None,
    worker: bool = True,
    settings: ServiceSettings | None = None,
    http_app: Starlette | None = None,
    enable_custom_route_auth: bool = False,
    middleware_order: custom_app.MiddlewareOrder = "middleware_first",
    cors: Mapping[str, Any] | None = None,
    thread_ttl: Mapping[str, Any] | None = None,
    store_ttl: Mapping[str, Any] | None = None,
    disable_routes: Collection[str] = (),
    bubble: Mapping[str, Any] | None = None,
) -> FastAPI:
    """Create an agent's LangGraph-compatible API and web chat, to run with any ASGI server or mount in your own app.

    Args:
        agent: One agent, or a list of agents with different names, which share one pool and one worker.
        auth: Your own function from a request to its `Context`. If it gives None, keys and JWTs are tried.
            Or a `langgraph_sdk.Auth`, with its handlers.
        worker: Whether this process works on runs too, or leaves them to `treadle worker`.
        http_app: Your own Starlette or FastAPI app, whose routes, middleware and lifespan are added to the API's.
        enable_custom_route_auth: Whether the routes of `http_app` need credentials.
        middleware_order: Whether the middleware of `http_app` runs before authentication, or after it.
        cors: What `http.cors` holds in langgraph.json.
        thread_ttl: What `checkpointer.ttl` holds there.
        store_ttl: What `store.ttl` holds there. A separate worker gets both from `ServiceSettings.with_ttls`.
        disable_routes: Groups of routes to leave out: "assistants", "threads", "runs", "store" or "meta".
        bubble: The chat that your own site embeds, with the keys of the file that TREADLE_BUBBLE_FILE would name.
    """
    if not set(disable_routes) <= ROUTE_GROUPS.keys():
        raise ConfigurationError(f"disable_routes takes a list of these: {', '.join(ROUTE_GROUPS)}.")
    settings = (settings or ServiceSettings()).with_ttls(thread_ttl, store_ttl)
    metrics = Metrics()
    service = RunService(agent, settings, metrics, worker=worker)
    database = service.agents.database

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[Any]:
        async with AsyncExitStack() as stack:
            shared_state = None
            if http_app is not None:  # It comes first and goes last, since runs may use what it opens.
                shared_state = await stack.enter_async_context(http_app.router.lifespan_context(http_app))
            await service.start(loops.callers_loop())
            # After a SIGTERM, uvicorn ends the process without running its exit handlers.
            stack.push_async_callback(asyncio.to_thread, trace_provider.flush)
            stack.push_async_callback(service.stop)
            yield shared_state

    app = FastAPI(
        title="Treadle",
        version=version("treadle"),
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        telemetry=_NO_REQUEST_SPANS,
    )
    _install_core(app, service, database, metrics, settings)
    app.state.agents = service.agents
    app.state.authenticator = Authenticator(service.agents, settings, auth)
    app.state.handlers = read_handlers(auth)
    app.state.rate_limiter = RateLimiter(settings.requests_per_second)
    app.state.sign_in_limiter = SignInLimiter()
    app.state.upload_limiter = UploadLimiter()
    app.state.overview = Overview(database)
    app.state.bubble = read_bubble(bubble, settings, service.agents.names)

    app.include_router(pages.router)
    app.include_router(embedding.router)
    app.include_router(sessions.public, responses=problems.DOCUMENTED)
    langgraph_api = (assistants, graphs, threads, state, following, crons, runs, store, system)
    treadle_api = (
        sessions,
        account,
        approvals,
        tools,
        documents,
        attachments,
        memories,
        reminders,
        unread,
        feedback,
        webhooks,
    )
    desk_api = (desk, staff, outcomes, overview, desk_audit)
    disabled = [module for group in disable_routes for module in ROUTE_GROUPS[group]]
    protected = [module for module in (*langgraph_api, *treadle_api, *desk_api) if module not in disabled]
    app.state.protected_paths = {route.path for module in protected for route in module.router.routes}
    if "meta" in disable_routes:
        hidden = [Route(path, _refuse_disabled) for path in ("/info", "/metrics", "/docs", "/openapi.json")]
        app.router.routes[:0] = hidden
    for module in protected:
        app.include_router(module.router, dependencies=[Depends(authorize)], responses=problems.DOCUMENTED)

    if http_app is not None:
        routers = [module.router for module in protected]
        custom_app.install(app, http_app, routers, route_auth=enable_custom_route_auth, order=middleware_order)
        cors_rules.check_projects_rules(http_app)
    cors_rules.install(app, cors, settings)
    return app


async def _refuse_disabled(_: Request) -> Response:
    return problems.response(404, "Not Found")


def create_health_app(service: RunService, database: Database, metrics: Metrics, settings: ServiceSettings) -> FastAPI:
    """Create a worker's app, which has only the health and metrics routes."""
    app = FastAPI(openapi_url=None, telemetry=_NO_REQUEST_SPANS)
    _install_core(app, service, database, metrics, settings)
    return app


def _install_core(
    app: FastAPI, service: RunService, database: Database, metrics: Metrics, settings: ServiceSettings
) -> None:
    """Add what both apps have: the error handlers, the request middleware, and the health and metrics routes."""
    app.state.service = service
    app.state.database = database
    app.state.metrics = metrics
    app.state.settings = settings
    problems.install(app)
    app.add_middleware(RequestMiddleware, service=service, metrics=metrics, body_bytes=settings.body_bytes)
    app.include_router(system.public)
