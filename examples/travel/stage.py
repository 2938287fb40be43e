"""Starts all that the example needs in this process: the agent with its worker and webhook, and the provider."""

import os
import secrets
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from unittest import mock

import uvicorn
from fastapi import FastAPI

from examples.travel.assistant import build_agent, build_webhook
from examples.travel.model import PhraseModel
from examples.travel.provider import Provider
from treadle import Agent, create_app


@contextmanager
def stage(
    database: str, *, delay: float, say: Callable[[str], None], worker: bool = True
) -> Iterator[tuple[Agent, Provider]]:
    """Yield the running agent and provider. `delay` and `say` are the provider's."""
    secret = secrets.token_hex()
    with build_agent(model=PhraseModel(), database=database) as agent:
        # Timed work needs a running worker, and `create_app` has one.
        app = create_app(agent, http_app=build_webhook(agent, secret), worker=worker)
        with (
            serving(app) as url,
            Provider(f"{url}/provider/payments", secret, delay=delay, say=say) as provider,
            mock.patch.dict(os.environ, TRAVEL_PROVIDER_URL=provider.url),
        ):
            yield agent, provider


@contextmanager
def serving(app: FastAPI) -> Iterator[str]:
    """Serve an app from a thread, on a free port of loopback, and yield its URL."""
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()
