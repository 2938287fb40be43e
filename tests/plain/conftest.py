import pytest

from tests.databases import migrated_database
from treadle import Agent


@pytest.fixture(scope="package")
def shared_database(server):
    """One database for all of these tests, which keep apart by their threads and users."""
    with migrated_database(server) as url:
        yield url


@pytest.fixture
def hosting(shared_database):
    agents = []

    def host(graph, **options):
        agents.append(Agent.from_graph(graph, database=shared_database, **options))
        return agents[-1]

    yield host
    for agent in agents:
        agent.close()
