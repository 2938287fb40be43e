from uuid import uuid4

import pytest

from tests.databases import migrated_database
from tests.tools import fakes
from treadle import Agent
from treadle.testing import ScriptedModel


@pytest.fixture(autouse=True)
def services(monkeypatch, _own_settings):
    """The fakes. Every test has them, so that none can reach a service's real address."""
    with fakes.serving() as served:
        for api in ("geocoding", "forecast", "archive"):
            monkeypatch.setenv(f"TREADLE_OPEN_METEO_{api.upper()}_URL", f"{served.url}/{api}")
        monkeypatch.setenv("DEEPSEEK_API_BASE", f"{served.url}/v1")
        yield served


@pytest.fixture(scope="package")
def shared_database(server):
    with migrated_database(server) as url:
        yield url


@pytest.fixture
def thread_with(shared_database):
    """`thread_with(*tools, permissions=...)`: a new user's thread, for `call`. One database serves them all."""
    agents = []

    def make(*tools, permissions=("email:send",)):
        agents.append(Agent(tools, model=ScriptedModel([]), database=shared_database))
        return agents[-1].thread(user=uuid4().hex, permissions=permissions)

    yield make
    for agent in agents:
        agent.close()
