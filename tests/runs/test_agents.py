"""Several agents on one database, and agents that have no worker."""

import logging
import time

import pytest
from starlette.testclient import TestClient

from tests.helpers import ANA, eventually
from tests.runs.driving import HELD_TURN, Gate, closed, current, submit, transcript
from treadle import loops
from treadle.errors import ConflictError, DefinitionError, NotFoundError, ThreadNotFoundError
from treadle.server import create_app
from treadle.tools import calculate

LEASE = {"lease_seconds": 1}


def test_a_name_must_fit_in_a_path(make_agent):
    with pytest.raises(DefinitionError, match="cannot name an agent"):
        make_agent(name="shop/eu")


def test_a_worker_takes_only_its_own_agents_runs(make_agent, serve):
    shop, default = make_agent(name="shop"), make_agent()
    shops, defaults = serve(shop, start=False), serve(default)
    waiting = submit(shops, "For the shop", idempotency_key="once")

    assert closed(defaults, submit(defaults, "Hi", thread="other")).status == "success"
    assert loops.call(defaults.cancel("ana", "interrupt")) == 0
    assert current(shops, waiting).attempts == 0
    with pytest.raises(NotFoundError):
        current(defaults, waiting)
    with pytest.raises(ConflictError):
        submit(defaults, "For the shop", idempotency_key="once")
    assert closed(serve(shop), waiting).status == "success"


def test_an_agent_neither_opens_nor_lists_anothers_threads(make_agent):
    shop, billing = make_agent(name="shop"), make_agent(name="billing")
    shop.thread("t", user="ana").run("Hi")
    foreign = billing.thread("t", user="ana")

    for attempt in [foreign.messages, foreign.delete, lambda: foreign.run("Hi")]:
        with pytest.raises(ThreadNotFoundError):
            attempt()
    with TestClient(create_app(billing, auth=lambda _: ANA, worker=False)) as client:
        message = {"input": {"messages": ["Hi"]}, "if_not_exists": "create"}
        refused = [
            client.get("/threads/t"),
            client.get("/threads/t/state"),
            client.post("/threads/t/state", json={"values": {"messages": ["Hi"]}}),
            client.patch("/threads/t", json={"title": "Mine"}),
            client.post("/threads/t/copy"),
            client.post("/threads/t/runs", json=message),
            client.delete("/threads/t"),
            client.get("/assistants/agent"),
            client.post("/threads/own/runs", json=message | {"assistant_id": "shop"}),
        ]
        run = client.post("/threads/own/runs", json=message | {"assistant_id": "billing"}).json()
        [listed] = client.post("/threads/search", json={"metadata": {"graph_id": "billing"}}).json()
        [assistant] = client.post("/assistants/search", json={}).json()

    assert {response.status_code for response in refused} == {404}
    assert run["assistant_id"] == listed["metadata"]["assistant_id"] == assistant["assistant_id"] == "billing"
    assert [[thread.id for thread in agent.threads("ana")] for agent in (shop, billing)] == [["t"], ["own"]]


def test_what_was_stored_with_no_name_belongs_to_a_named_agent(make_agent, serve, sql):
    run = submit(serve(make_agent(), start=False), "Queued")
    sql("UPDATE treadle.threads SET agent = NULL; UPDATE treadle.runs SET agent = NULL")
    sql("DELETE FROM treadle.first_agent")
    shop = make_agent(name="shop")

    assert closed(serve(shop), run).agent == "shop"
    assert (transcript(shop), len(shop.threads("ana"))) == (["Queued", "done"], 1)


def test_what_was_stored_with_no_name_belongs_to_the_first_agent_alone(make_agent, serve, sql):
    shop, billing = make_agent(name="shop"), make_agent(name="billing")
    shops = serve(shop, start=False)
    run = submit(shops, "Queued")
    sql("UPDATE treadle.threads SET agent = NULL; UPDATE treadle.runs SET agent = NULL")

    billings = serve(billing, unserved_seconds=0.3)
    eventually(lambda: current(shops, run).ended)

    assert (current(shops, run).attempts, billing.threads("ana")) == (0, [])
    with pytest.raises(NotFoundError):
        current(billings, run)
    with pytest.raises(ThreadNotFoundError):
        submit(billings, "Hi")
    with pytest.raises(ThreadNotFoundError):
        billing.thread("t", user="ana").run("Hi")
    assert closed(serve(shop), run).error["error"] == "NoWorkerError"
    assert transcript(shop) == ["Queued"]


def test_a_worker_with_a_short_lease_does_not_take_one_with_a_long_lease_for_dead(make_agent, serve):
    gate = Gate()
    shops = serve(make_agent(gate.tool, name="shop", limits={"lease_seconds": 60}))
    run = submit(shops, HELD_TURN)
    eventually(lambda: gate.entered)

    serve(make_agent(limits=LEASE))
    time.sleep(2.5)  # It begins to judge others after one lease.
    gate.open()

    assert (closed(shops, run).attempts, gate.entered) == (1, 1)


def test_a_released_worker_is_never_given_a_named_agents_job(make_agent, serve, sql):
    shop = make_agent(name="shop")
    run = submit(serve(shop, start=False), "Queued")
    sql("SET search_path = treadle")
    fetch = "SELECT id FROM procrastinate_fetch_job_v2('{treadle}', NULL)"
    assert sql(fetch) == [{"id": None}]

    # This is how its sweep replaces a job.
    sql("""
        DELETE FROM procrastinate_jobs;
        INSERT INTO procrastinate_jobs (queue_name, task_name, lock, args)
        SELECT 'treadle', 'treadle.run', thread_id, jsonb_build_object('run_id', id, 'crashes', 0) FROM runs;
        UPDATE runs SET job_id = (SELECT id FROM procrastinate_jobs)
    """)

    assert sql(fetch) == [{"id": None}]
    assert closed(serve(shop), run).status == "success"


def test_runs_that_no_worker_serves_fail_and_keep_their_messages(make_agent, serve, sql):
    shop = make_agent(name="shop")
    service = serve(shop, worker=False, unserved_seconds=0.3)

    runs = [submit(service, text) for text in ["First", "Second"]]

    assert [closed(service, run).error["error"] for run in runs] == ["NoWorkerError"] * 2
    assert transcript(shop) == ["First", "Second"]
    eventually(lambda: not sql("SELECT FROM treadle.procrastinate_jobs"))


def test_another_agents_process_fails_an_unserved_run_and_leaves_its_message_for_later(make_agent, serve):
    shop = make_agent(name="shop")
    absent = serve(shop, start=False)
    run = submit(absent, "Queued")

    serve(make_agent(), unserved_seconds=0.3)
    eventually(lambda: current(absent, run).status == "error")

    assert closed(serve(shop), run).error["error"] == "NoWorkerError"
    assert transcript(shop) == ["Queued"]


def test_a_different_agent_of_the_same_name_is_warned_of_and_another_version_is_not(make_agent, serve, caplog):
    caplog.set_level(logging.INFO, "treadle.runs")
    serve(make_agent(calculate, limits=LEASE))
    serve(make_agent(calculate, system_prompt="Be brief.", limits=LEASE))
    eventually(lambda: "another version of the agent" in caplog.text)
    assert "Two different agents" not in caplog.text

    serve(make_agent(Gate().tool, limits=LEASE))

    eventually(lambda: "Two different agents are named 'agent'" in caplog.text)
