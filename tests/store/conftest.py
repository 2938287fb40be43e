import contextlib

import pytest
from langgraph.checkpoint.postgres import PostgresSaver

from tests.store.proxy import Proxy
from treadle import Agent, loops
from treadle.settings import Settings
from treadle.store import watchdog
from treadle.store.database import Database


@pytest.fixture
def proxy(database):
    with Proxy(database) as started:
        yield started


@pytest.fixture
def impatient(monkeypatch):
    """The watchdog asks about a silent statement almost at once."""
    monkeypatch.setattr(watchdog, "_SILENCE_SECONDS", 0.1)


@pytest.fixture
def proxied(proxy):
    """An open `Database` of four connections, behind the proxy."""
    opened = Database(Settings(pool_size=4), proxy.url)
    loops.call(opened.fetch("SELECT"))
    yield opened
    proxy.released.set()
    loops.call(opened.close())


@pytest.fixture
def hosting(database):
    """`hosting(graph)` is an agent that runs a stock graph. Each has a pool and caches of its own."""
    with contextlib.ExitStack() as agents:
        yield lambda graph, **options: agents.enter_context(Agent.from_graph(graph, **options))


@pytest.fixture
def stock_saver(sql, database):
    """LangGraph's own saver, on tables in the schema `public`."""
    with PostgresSaver.from_conn_string(database) as saver:
        saver.setup()
        yield saver
