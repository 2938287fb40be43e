import pytest
from langchain.agents.middleware import before_model

from tests.helpers import eventually
from tests.runs.conftest import serve  # noqa: F401
from tests.webhooks.receiver import SECRET, receiving


@before_model
def fail_when_told(state, runtime):
    if state["messages"][-1].text == "fail":
        raise RuntimeError("a private detail")


@pytest.fixture
def receiver():
    with receiving() as served:
        yield served


@pytest.fixture
def make_quick_agent(make_agent):
    """An agent with a short lease, which sets the pace of the watching. Its run fails on the message "fail"."""
    return lambda *tools, **options: make_agent(
        *tools, limits={"lease_seconds": 1}, middleware=[fail_when_told], **options
    )


@pytest.fixture
def serve_hooks(serve, receiver, sql):  # noqa: F811
    """Like `serve`, with the receiver as the operator's and as a listed host."""

    def make(agent, path="/events", **settings):
        hooks = {"webhook_url": receiver.url + path, "webhook_secret": SECRET, "webhook_hosts": receiver.url}
        service = serve(agent, **hooks | settings)
        eventually(lambda: sql("TABLE treadle.webhook_receiver"))
        return service

    return make


@pytest.fixture
def deliveries(sql):
    return lambda: sql("SELECT * FROM treadle.webhook_deliveries ORDER BY created_at")
