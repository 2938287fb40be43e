"""The FastAPI application."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import Depends, FastAPI
from fastapi.middleware.cors import CORSMiddleware

from treadle import loops
from treadle.agent import Agent
from treadle.runs.metrics import Metrics
from treadle.runs.service import RunService
from treadle.server import problems
from treadle.server.auth import Authenticate, Authenticator
from treadle.server.dependencies import authenticate
from treadle.server.limiters import RateLimiter, SignInLimiter, UploadLimiter
from treadle.server.middleware import RequestMiddleware
from treadle.server.routes import (
    account,
    assistants,
    documents,
    memories,
    runs,
    sessions,
    state,
    store,
    system,
    threads,
    tools,
)
from treadle.server.web import pages
from treadle.settings import ServiceSettings
from treadle.store.database import Database


def create_app(
    agent: Agent | Sequence[Agent],
    *,
    auth: Authenticate | None = None,
    worker: bool = True,
    settings: ServiceSettings | None = None,
) -> FastAPI:
    """Create an agent's LangGraph-compatible API and web chat, to run with any ASGI server or mount in your own app.

    Args:
        agent: One agent, or a list of agents with different names, which share one pool and one worker.
        auth: Your own function from a request to its `Context`. If it gives None, keys and JWTs are tried.
        worker: Whether this process works on runs too, or leaves them to `treadle worker`.
    """
    settings = settings or ServiceSettings()
    metrics = Metrics()
    service = RunService(agent, settings, metrics, worker=worker)
    database = service.agents.database

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        await service.start(loops.callers_loop())
        try:
            yield
        finally:
            await service.stop()

    app = FastAPI(title="Treadle", version=version("treadle"), lifespan=lifespan, docs_url=None, redoc_url=None)
    _install_core(app, service, database, metrics, settings)
    app.state.agents = service.agents
    app.state.authenticator = Authenticator(service.agents, settings, auth)
    app.state.rate_limiter = RateLimiter(settings.requests_per_second)
    app.state.sign_in_limiter = SignInLimiter()
    app.state.upload_limiter = UploadLimiter()

    app.include_router(pages.router)
    app.include_router(sessions.public, responses=problems.DOCUMENTED)
    langgraph_api = (assistants, threads, state, runs, store, system)
    treadle_api = (sessions, account, tools, documents, memories)
    for module in (*langgraph_api, *treadle_api):
        app.include_router(module.router, dependencies=[Depends(authenticate)], responses=problems.DOCUMENTED)

    origins = [origin.strip().rstrip("/") for origin in settings.cors_origins.split(",") if origin.strip()]
    if origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=origins,
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=["Content-Location", "Location", "Retry-After"],
        )
    return app


def create_health_app(service: RunService, database: Database, metrics: Metrics, settings: ServiceSettings) -> FastAPI:
    """Create a worker's app, which has only the health and metrics routes."""
    app = FastAPI(openapi_url=None)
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
