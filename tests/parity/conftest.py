import contextlib

import pytest
from langgraph_sdk.client import SyncLangGraphClient
from starlette.testclient import TestClient

from tests.databases import migrated_database
from tests.parity import graphs, paying
from treadle import Agent, Context, create_app

_NOT_NEEDED = ("deep", "handoff", "managed", "reviewed", "caller", "remembering")


@pytest.fixture(scope="package")
def served(server):
    """One app in this process, with the graphs of the differential test and those that pay."""
    named = {name: getattr(graphs, name) for name in graphs.NAMES if name not in _NOT_NEEDED} | paying.GRAPHS
    with migrated_database(server) as url, contextlib.ExitStack() as stack:
        agents = [stack.enter_context(Agent.from_graph(each, name=name, database=url)) for name, each in named.items()]
        app = create_app(agents, auth=lambda request: Context(request.headers["x-user"]))
        http = stack.enter_context(TestClient(app))
        http.database = url
        yield http


@pytest.fixture
def client(served, request):
    """The SDK's client, for a user of the test's own."""
    served.headers["x-user"] = request.node.name
    paying.paid.clear()
    return SyncLangGraphClient(served)
