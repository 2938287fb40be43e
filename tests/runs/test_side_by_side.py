"""Several agents in one server, on one pool and one worker."""

from dataclasses import dataclass

import pytest
from langchain.tools import ToolRuntime
from starlette.testclient import TestClient

from tests.helpers import ANA
from tests.runs.driving import closed, submit, transcript
from tests.standin import calls, script
from treadle import Agent, Context, loops, tool
from treadle.errors import ConfigurationError
from treadle.server import create_app
from treadle.settings import ServiceSettings


@dataclass
class Shopper(Context):
    tenant: str = "none"


@tool
def whose(runtime: ToolRuntime[Shopper]) -> str:
    """Name the tenant."""
    return runtime.context.tenant


def say(client, thread, text="Hi", **body):
    body |= {"input": {"messages": [text]}, "if_not_exists": "create"}
    return client.post(f"/threads/{thread}/runs/wait", json=body)


def test_each_agent_keeps_its_threads_tools_and_context_on_the_first_ones_pool(make_agent):
    billing, shop = make_agent(name="billing"), make_agent(whose, name="shop", context_schema=Shopper)
    caller = Shopper("ana", tenant="eu")
    app = create_app([billing, shop], auth=lambda _: caller, settings=ServiceSettings(drain_seconds=0.1))

    with TestClient(app) as client:
        empty = client.post("/threads", json={"thread_id": "t"}).json()
        first = say(client, "t", script(calls(("whose", {})), "ok"), assistant_id="shop").json()
        unnamed = say(client, "t").json()
        on_another_graph = say(client, "t", "Lost?", assistant_id="billing", multitask_strategy="interrupt")
        assert len(say(client, "other").json()["messages"]) == 2
        copy = client.post("/threads/t/copy").json()

        def found(**metadata):
            return {each["thread_id"] for each in client.post("/threads/search", json={"metadata": metadata}).json()}

        assert (found(graph_id="shop"), found(graph_id="billing")) == ({"t", copy["thread_id"]}, {"other"})
        assert found(graph_id=["shop"]) == set()
        assert [each["name"] for each in client.get("/tools?assistant_id=shop").json()] == ["whose"]
        assert client.get("/threads/t/state").json()["values"]["messages"] == unnamed["messages"]
        assert client.get("/ready").status_code == 200

    assert empty["metadata"] == {}
    assert first["messages"][2]["content"] == "eu"
    assert on_another_graph.status_code == 409
    assert "belongs to the graph 'shop'" in on_another_graph.json()["detail"]
    assert shop.host.database._current_pool() is None


def test_one_worker_states_each_agents_own_limit(make_agent, serve, sql):
    agents = [make_agent(name="shop", limits={"lease_seconds": 60}), make_agent(limits={"lease_seconds": 2})]
    service = serve(agents)

    assert closed(service, submit(service, "Hi", agent="agent", caller=ANA)).status == "success"
    assert sql("SELECT name FROM treadle.first_agent") == [{"name": "agent"}]
    rows = sql("SELECT worker_id, agent, dead_after_seconds FROM treadle.worker_agents")
    assert {row["agent"]: row["dead_after_seconds"] for row in rows} == {"shop": 60, "agent": 2}
    assert len({row["worker_id"] for row in rows}) == 1


def test_with_no_worker_the_runs_of_each_agent_fail_and_keep_their_messages(make_agent, serve):
    agents = [make_agent(name="shop"), make_agent(name="billing")]
    service = serve(agents, worker=False, unserved_seconds=0.3)

    runs = [submit(service, agent.name, thread=agent.name, agent=agent.name) for agent in agents]

    assert [closed(service, run).error["error"] for run in runs] == ["NoWorkerError"] * 2
    assert [transcript(agent, agent.name) for agent in agents] == [["shop"], ["billing"]]


def test_agents_that_cannot_share_a_server_are_refused(make_agent):
    shop = make_agent(name="shop")
    elsewhere = Agent([], name="far", database="postgresql://127.0.0.1:1/unused")
    for agents, cause in [([], "no agent"), ([shop, shop], "named 'shop'"), ([shop, elsewhere], "different databases")]:
        with pytest.raises(ConfigurationError, match=cause):
            create_app(agents)


def test_a_worker_leaves_the_runs_of_an_agent_that_it_lacks(make_agent, serve):
    shop, billing = make_agent(name="shop"), make_agent(name="billing")
    server = serve([shop, billing], worker=False)
    first = submit(server, "Bill", thread="billing", agent="billing")
    second = submit(server, "Shop", thread="shop", agent="shop")

    serve(shop)
    assert closed(server, second).status == "success"
    assert loops.call(server.get(first.user_id, "billing", first.id)).attempts == 0
    serve(billing)
    assert closed(server, first).status == "success"


def test_a_run_that_a_released_worker_cannot_take_does_not_wait_for_it_for_ever(make_agent, serve, sql):
    sql("INSERT INTO treadle.procrastinate_workers (last_heartbeat) VALUES (now() + interval '1 hour')")
    service = serve(make_agent(), worker=False, unserved_seconds=0.3)

    run = submit(service, "Hi", auth_user={"identity": "ana"})

    assert closed(service, run).error["error"] == "NoWorkerError"
