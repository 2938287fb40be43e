"""Running the service as a process, until a signal says to drain and stop."""

import asyncio
import concurrent.futures
import gc
import logging
import signal
import socket
import threading
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass
from typing import Any

import uvicorn
from fastapi import FastAPI
from starlette.applications import Starlette
from starlette.routing import Mount, Route, Router
from starlette.types import ASGIApp, Receive, Scope, Send

from treadle import loops
from treadle.errors import ConfigurationError
from treadle.runs.service import RunService

log = logging.getLogger("treadle.server")


@dataclass(frozen=True)
class Site:
    """What a process serves over HTTP."""

    app: FastAPI
    http_app: Starlette | None = None
    """A project's own app. Its lifespan surrounds the service's, since runs may use what it opens."""
    prefix: str = ""
    """The path that every route is under. The probes and the metrics answer without it too."""


def is_app(found: object) -> bool:
    """Return whether this can be a site's `http_app`."""
    return isinstance(found, Starlette)


def listen(host: str, port: int) -> socket.socket:
    """Open the listening socket, before the server starts, so that its port is known."""
    family = socket.AF_INET
    if ":" in host:
        family = socket.AF_INET6
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise ConfigurationError(f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --port.") from None
    # Accepted sockets inherit it. Without it, small events wait on each other's acknowledgements.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def run(
    service: RunService,
    site: Site,
    listener: socket.socket | None,
    *,
    on_started: Callable[[], None] = lambda: None,
    stop_requested: threading.Event | None = None,
) -> None:
    """Serve until SIGTERM, Ctrl-C or `stop_requested`, and then drain. A second signal ends the process at once."""
    stop_requested = stop_requested or threading.Event()

    def on_signal(*_: object) -> None:
        stop_requested.set()
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, signal.SIG_DFL)

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, on_signal)
    loop = _serving_loop(service, site)
    serving = loops.Job(_serve_within_lifespan(service, site, listener, on_started, stop_requested), loop).outcome
    # A signal may reach any thread, but only this one runs handlers, and only when it is awake.
    while not serving.done():
        concurrent.futures.wait([serving], timeout=0.1)
    serving.result()


def _serving_loop(service: RunService, site: Site) -> asyncio.AbstractEventLoop:
    """Return the runs' own loop if possible, so that no request or token has to cross between threads.

    What a project's lifespan opens belongs to one loop, which has to be that of the code that uses it. The async
    nodes of a project's graph run on the main loop, and the async tools of an `Agent` on the tool loop.
    """
    has_own_graph = any(agent.hosted.is_plain for agent in service.agents)
    if site.http_app is None or has_own_graph:
        return loops.main_loop()
    return loops.tool_loop()


async def _serve_within_lifespan(
    service: RunService,
    site: Site,
    listener: socket.socket | None,
    on_started: Callable[[], None],
    stop_requested: threading.Event,
) -> None:
    async with AsyncExitStack() as stack:
        app: ASGIApp = site.app
        if site.prefix:
            probes = [Route(path, site.app) for path in ("/ok", "/ready", "/metrics")]
            app = Router([*probes, Mount(site.prefix, site.app)])
        if site.http_app is not None:
            try:
                state = await stack.enter_async_context(site.http_app.router.lifespan_context(site.http_app))
            except Exception as error:
                log.exception("The lifespan of http.app raised an exception")
                raise ConfigurationError(f"The lifespan of http.app failed: {type(error).__name__}: {error}") from None
            app = _WithState(app, state or {})
        await _serve(service, app, listener, on_started, stop_requested)


class _WithState:
    """Gives each request a copy of what a lifespan yielded, as an ASGI server would."""

    def __init__(self, app: ASGIApp, state: Mapping[str, Any]) -> None:
        self._app = app
        self._state = state

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["state"] = dict(self._state)
        await self._app(scope, receive, send)


async def _serve(
    service: RunService,
    app: ASGIApp,
    listener: socket.socket | None,
    on_started: Callable[[], None],
    stop_requested: threading.Event,
) -> None:
    await service.start(loops.tool_loop())
    server = None
    serving = None
    if listener:
        config = uvicorn.Config(
            app, lifespan="off", log_config=None, access_log=False, timeout_keep_alive=75, timeout_graceful_shutdown=3
        )
        server = uvicorn.Server(config)
        serving = asyncio.create_task(server.serve([listener]))
    # Collect garbage less often: what is loaded by now stays for good, and a turn makes many short-lived objects.
    gc.freeze()
    gc.set_threshold(20_000, 10, 10)
    log.info("started")
    on_started()
    while not stop_requested.is_set() and not (serving and serving.done()):
        await asyncio.sleep(0.1)
    log.info("stopping")
    await service.stop()  # Requests are served meanwhile, and their runs wait for another worker.
    if server and serving:
        server.should_exit = True
        await serving
