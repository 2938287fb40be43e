"""Running the service as a process, until a signal says to drain and leave."""

import asyncio
import concurrent.futures
import gc
import logging
import signal
import socket
import threading

import uvicorn
from fastapi import FastAPI

from treadle import loops
from treadle.errors import ConfigurationError
from treadle.runs.service import Service

log = logging.getLogger("treadle.server")


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise ConfigurationError(f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --port.") from None
    # Accepted sockets inherit it. Without it, small events wait on each other's acknowledgements.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def run(service: Service, app: FastAPI | None, listener: socket.socket | None) -> None:
    """Block until SIGTERM or Ctrl-C. A second signal ends the process at once."""
    leave = threading.Event()

    def on_signal(*_: object) -> None:
        leave.set()
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, signal.SIG_DFL)

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, on_signal)
    # On the runs' own loop, so that no request or token has to cross between threads.
    serving = loops.Job(_serve(service, app, listener, leave)).outcome
    # A signal may reach any thread, but only this one runs handlers, and only when it is awake.
    while not serving.done():
        concurrent.futures.wait([serving], timeout=0.1)
    serving.result()


async def _serve(service: Service, app: FastAPI | None, listener: socket.socket | None, leave: threading.Event) -> None:
    await service.start(loops.tool_loop())
    server, serving = None, None
    if app and listener:
        config = uvicorn.Config(
            app, lifespan="off", log_config=None, access_log=False, timeout_keep_alive=75, timeout_graceful_shutdown=3
        )
        server = uvicorn.Server(config)
        serving = asyncio.create_task(server.serve([listener]))
    # What is loaded by now stays for good, and a turn makes many short-lived objects.
    gc.freeze()
    gc.set_threshold(20_000, 10, 10)
    log.info("started")
    while not leave.is_set() and not (serving and serving.done()):
        await asyncio.sleep(0.1)
    log.info("stopping")
    await service.stop()  # requests are served meanwhile, and their runs wait for another worker
    if server and serving:
        server.should_exit = True
        await serving
