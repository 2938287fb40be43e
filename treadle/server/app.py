"""The FastAPI application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import Depends, FastAPI
from fastapi.middleware.cors import CORSMiddleware

from treadle import loops
from treadle.agent import Agent
from treadle.runs.service import Service
from treadle.server import problems
from treadle.server.auth import Authenticate, Authenticator
from treadle.server.dependencies import caller
from treadle.server.envelope import Envelope
from treadle.server.rates import Rates
from treadle.server.routes import (
    account,
    assistants,
    documents,
    memories,
    runs,
    sessions,
    state,
    store,
    streams,
    system,
    threads,
    tools,
)
from treadle.server.web import pages
from treadle.settings import ServiceSettings


def create_app(
    agent: Agent,
    *,
    auth: Authenticate | None = None,
    worker: bool = True,
    settings: ServiceSettings | None = None,
) -> FastAPI:
    """An agent's LangGraph-compatible API and web chat, to run with any ASGI server or to mount in your own app.

    Args:
        auth: Your own function from a request to its `Context`. If it gives None, keys and JWTs are tried.
        worker: Whether this process works on runs too, or leaves them to `treadle worker`.
    """
    settings = settings or ServiceSettings()
    service = Service(agent.graph, settings, works=worker)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        await loops.acall(service.start(loops.callers_loop()))
        try:
            yield
        finally:
            await loops.acall(service.stop())

    app = FastAPI(title="Treadle", version=version("treadle"), lifespan=lifespan, docs_url=None, redoc_url=None)
    app.state.agent = agent
    app.state.service = service
    app.state.authenticator = Authenticator(service, auth)
    app.state.rates = Rates(settings.requests_per_second)
    app.state.sign_ins = sessions.Attempts()
    app.state.uploads = documents.Uploads()
    problems.install(app)

    app.include_router(system.public)
    app.include_router(pages.router)
    app.include_router(sessions.public, responses=problems.DOCUMENTED)
    langgraph = (assistants, threads, state, runs, streams, store, system)
    for module in (*langgraph, sessions, account, tools, documents, memories):
        app.include_router(module.router, dependencies=[Depends(caller)], responses=problems.DOCUMENTED)

    app.add_middleware(Envelope, service=service)
    if origins := [origin.strip().rstrip("/") for origin in settings.cors_origins.split(",") if origin.strip()]:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=origins,
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=["Content-Location", "Location", "Retry-After"],
        )
    return app


def health_app(service: Service) -> FastAPI:
    """Only the routes that need no credentials, for a worker."""
    app = FastAPI(openapi_url=None)
    app.state.service = service
    problems.install(app)
    app.include_router(system.public)
    app.add_middleware(Envelope, service=service)
    return app
