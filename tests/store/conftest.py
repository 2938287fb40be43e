import pytest

from tests.store.proxy import Proxy
from treadle import loops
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
