"""Later results, reconciliation, undo and background calls: together, in a race, and when their graph is broken."""

import threading
from datetime import date
from types import SimpleNamespace
from uuid import uuid4

import pytest
from langchain.agents import create_agent
from langchain_core.tools import ToolException
from starlette.testclient import TestClient

from tests.deferred.conftest import SAM
from tests.deferred.test_later import age, desk, entry, told
from tests.helpers import eventually
from tests.standin import calls, script
from treadle import Agent, Context, Later, ToolRuntime, create_app, idempotency_key, loops, tool
from treadle.deferred.effects import EffectWork
from treadle.errors import ConflictError, LeaseLostError
from treadle.store import schedules, threads, undos, users
from treadle.testing import ScriptedModel, call

hotel = SimpleNamespace()


@pytest.fixture(autouse=True)
def _fresh_hotel():
    vars(hotel).update(keys={}, undone=[], answer=lambda: None, during=lambda key: None, released=threading.Event())
    yield
    hotel.released.set()


def release(effect):
    hotel.undone.append(effect.args["room"])
    hotel.during(effect.undo_key)
    if effect.args["room"] == "final":
        raise ToolException("It is not refundable.")


@tool(effect=True, undo=release, reconcile=lambda effect: hotel.answer(), grace=60)
def hold(room: str, runtime: ToolRuntime) -> dict:
    """Hold a room."""
    hotel.keys[room] = idempotency_key(runtime)
    hotel.during(hotel.keys[room])
    if room == "taken":
        raise ToolException("That room is taken.")
    if room == "lost":
        raise ConnectionError
    if room == "slow":
        hotel.released.wait(60)
    return {"room": room}


@tool(undo_on_failure=True)
def hold_all(rooms: list[str], runtime: ToolRuntime, pay: bool = False):
    """Hold several rooms, and perhaps pay."""
    key = hotel.keys["all"] = idempotency_key(runtime)
    held = [hold.invoke({"room": room})["room"] for room in rooms]
    hotel.during(key)
    return Later("Paying.") if pay else f"Held {held}."


@tool(effect=True)
def pay(runtime: ToolRuntime) -> Later:
    """Start a payment."""
    hotel.keys["pay"] = idempotency_key(runtime)
    hotel.during(hotel.keys["pay"])
    return Later("Paying.", timeout=3600)


@tool(permission="rooms:read")
def look_up() -> str:
    """Look a room up."""
    return "Held."


def work(agent, kind, key):
    """Do a schedule's work now, as a worker would."""
    loops.call(EffectWork(agent.host, agent.hosted, loops.tool_loop()).do(kind, key))


def not_found():
    raise ToolException("There is no such booking.")


def test_a_tool_that_waits_for_its_result_undoes_its_steps_if_that_is_a_failure(make_agent, sql):
    agent = make_agent(tool(hold_all, effect=True))
    for room, outcome in [("kept", "succeeded"), ("declined", "failed")]:
        thread = agent.thread(user="ana")
        thread.call("hold_all", {"rooms": [room], "pay": True})
        work(agent, "saga", hotel.keys["all"])
        assert hotel.undone == []
        agent.settle(hotel.keys["all"], outcome)
        work(agent, "saga", hotel.keys["all"])
    assert (hotel.undone, told(thread)[-1][1].endswith("None of its effects stands.")) == (["declined"], True)

    assert thread.call("hold_all", {"rooms": ["a", "taken"]}).text.endswith("None of its effects stands.")
    assert desk(agent) == []
    hotel.during = lambda key: key == hotel.keys["all"] and agent.settle(key, "failed")
    agent.thread(user="ana").call("hold_all", {"rooms": ["early"], "pay": True})
    work(agent, "saga", hotel.keys["all"])
    assert (hotel.undone[1:], sql("SELECT 1 FROM treadle.schedules WHERE kind = 'saga'")) == (["a", "early"], [])


def test_a_tool_whose_steps_a_worker_has_undone_does_not_report_success(make_agent, sql):
    agent = make_agent(hold_all)

    def lose_lease_for_a_moment(key):
        if key == hotel.keys.get("b"):
            sql("UPDATE treadle.threads SET lease_until = now()")
            work(agent, "saga", hotel.keys["all"])
            sql("UPDATE treadle.threads SET lease_until = now() + '1 min'")

    hotel.during = lose_lease_for_a_moment
    text = agent.thread(user="ana").call("hold_all", {"rooms": ["a", "b"]}).text
    assert (text.endswith("None of its effects stands."), hotel.undone) == (True, ["b", "a"])


def test_an_answer_that_a_cut_off_worker_records_is_told(make_agent, sql):
    thread = make_agent(hold).thread(user="ana")
    hotel.during = lambda key: sql("UPDATE treadle.threads SET lease = NULL, lease_until = NULL")

    with pytest.raises(LeaseLostError):
        thread.call("hold", {"room": "attic"})

    assert told(thread) == [("succeeded", '{"room": "attic"}')]


def test_a_success_that_overrules_a_finding_is_told_and_is_undone_with_its_saga(make_agent):
    agent = make_agent(hold, hold_all)
    thread = agent.thread(user="ana")
    hotel.during = lambda key: agent.settle(key, "failed")
    thread.call("hold", {"room": "raced"})
    assert [outcome for outcome, _ in told(thread)] == ["failed", "succeeded"]

    hotel.during = lambda key: None
    events = thread.stream_call("hold_all", {"rooms": ["slow"]})
    next(events)
    eventually(lambda: "slow" in hotel.keys)
    events.close()
    eventually(lambda: entry(agent, hotel.keys["slow"]).outcome == "unknown")
    agent.settle(hotel.keys["slow"], "failed")
    work(agent, "saga", hotel.keys["all"])
    assert told(thread)[-1][1].endswith("None of its effects stands.")
    hotel.released.set()
    eventually(lambda: entry(agent, hotel.keys["slow"]).outcome == "succeeded")
    work(agent, "saga", hotel.keys["all"])
    assert hotel.undone == ["slow"]


def test_one_request_tries_an_undo_once_and_no_one_settles_it_meanwhile(make_agent):
    agent = make_agent(hold)
    agent.thread(user="ana").call("hold", {"room": "final"})
    key = hotel.keys["final"]
    refusals = []

    def settle_meanwhile(undo_key):
        with pytest.raises(ConflictError) as refusal:
            agent.settle(undo_key, "failed")
        refusals.append(refusal)

    hotel.during = settle_meanwhile
    database = agent.host.database
    loops.call(undos.request(database, key, "sam"))
    request = loops.call(schedules.find(database, "undo", key))
    work(agent, "undo", key)
    # A worker that dies before it reports leaves the request there.
    loops.call(database.run(lambda each: schedules.add_for_user(each, "undo", key, "ana", "agent", request.data)))
    work(agent, "undo", key)
    assert (hotel.undone, len(refusals), desk(agent)) == (["final"], 1, ["undo:hold"])


def test_only_the_providers_own_word_settles_a_call(make_agent, sql):
    agent = make_agent(hold)
    thread = agent.thread(user="ana")
    thread.call("hold", {"room": "lost"})
    age(sql, 100)
    key = hotel.keys["lost"]
    for hotel.answer in (lambda: False, lambda: look_up.invoke({})):
        sql("UPDATE treadle.schedules SET attempts = 9")
        work(agent, "effect", key)
        assert entry(agent, key).outcome == "unknown"
        assert sql("SELECT attempts FROM treadle.schedules") == [{"attempts": 0}]  # A crash must not cost an hour.
    hotel.answer = lambda: {"until": date(2030, 1, 1), "rate": float("nan"), "note": "\0"}
    work(agent, "effect", key)
    assert told(thread)[0][0] == "succeeded"
    assert loops.call(users.export(agent.host.database, "ana"))["kept_for_later"][0]["result"]["until"] == "2030-01-01"


def test_code_that_runs_again_gets_a_settled_result_as_data(make_agent):
    ask = tool("ask", look_up, permission=None, approval=True)

    @tool
    def hold_and_ask() -> str:
        """Hold a room, and ask."""
        try:
            room = hold.invoke({"room": "lost"})["room"]
        except ToolException:
            room = "none"
        return ask.invoke({}) + room

    agent = make_agent(hold_and_ask)
    thread = agent.thread(user="ana")
    [paused] = thread.call("hold_and_ask", {}).pending
    agent.settle(hotel.keys["lost"], "succeeded", result={"room": "found"})
    thread.resume({paused.id: True})
    assert "Held.found" in [message.text for message in thread.messages()]


def test_work_whose_graph_cannot_be_made_reaches_the_desk(database, sql):
    model = ScriptedModel([call("hold", room="a"), call("hold", room="lost"), "Done."])
    hotel.is_broken = False

    def make_graph(config):
        assert not hotel.is_broken
        return create_agent(model, [hold])

    with Agent.from_graph(make_graph) as agent:
        agent.thread(user="ana").run("Hold two")
        hotel.is_broken = True
        loops.call(undos.request(agent.host.database, hotel.keys["a"], "sam"))
        for kind, room in [("effect", "lost"), ("undo", "a")]:
            with pytest.raises(AssertionError):
                work(agent, kind, hotel.keys[room])
            sql("UPDATE treadle.schedules SET attempts = 5 WHERE kind = %s", kind)
            work(agent, kind, hotel.keys[room])
        assert desk(agent) == ["undo:hold", "hold"]


def test_a_thread_outlives_the_timeout_of_its_call_until_it_has_been_told(make_agent, sql):
    agent = make_agent(pay)
    thread = agent.thread(user="ana")
    thread.call("pay", {})
    sql("UPDATE treadle.threads SET ttl = '1 min', updated_at = now() - interval '1 hour'")
    sql("UPDATE treadle.ledger SET alive_until = now()")
    loops.call(threads.delete_expired(agent.host.database, None, agent="agent"))
    work(agent, "effect", hotel.keys["pay"])
    assert [outcome for outcome, _ in told(thread)] == ["unknown"]


def test_a_call_within_a_saga_is_never_put_off_beyond_it(make_agent):
    reviewed = tool("reviewed", hold, approver="refunds:approve")
    clerk = create_agent(ScriptedModel([call("reviewed", room="a"), "Done."]), [reviewed])

    @tool(undo_on_failure=True)
    def delegate() -> str:
        """Have a clerk hold a room, and then fail."""
        clerk.invoke({"messages": ["Hold it"]})
        return hold.invoke({"room": "taken"})

    agent = make_agent(delegate)
    agent.thread(user="ana").call("delegate", {})
    agent.decide(agent.approvals(context=SAM)[0].id, True, context=SAM)
    assert hotel.undone == ["a"]


def test_the_last_word_on_a_call_outside_its_turn_is_the_ledgers(make_agent, serve, sql):
    agent = make_agent(
        tool("reviewed", pay, approver="refunds:approve"),
        tool("queued", pay, background=True),
        tool("plain", hold_all, undo_on_failure=False, background=True),
        tool(hold, background=True),
    )
    serve(agent)
    hotel.during = lambda key: agent.settle(key, "succeeded", result="Paid")
    thread = agent.thread(user="ana")
    thread.call("reviewed", {})
    agent.decide(thread.approvals()[0].id, True, context=SAM)
    eventually(lambda: len(told(thread)) == 2)
    assert told(thread)[-1] == ("succeeded", "Paid")

    def wait_until_reported():
        eventually(lambda: not sql("SELECT 1 FROM treadle.schedules WHERE kind = 'background'"))

    thread = agent.thread(user="ana")
    thread.call("queued", {})
    wait_until_reported()
    assert told(thread)[-1] == ("succeeded", "Paid")

    hotel.during = lambda key: None
    thread = agent.thread(user="ana")
    thread.call("plain", {"rooms": ["a", "slow"]})
    eventually(lambda: "slow" in hotel.keys)
    assert len(loops.call(users.export(agent.host.database, "ana"))["threads"]) == 3
    thread.cancel(hotel.keys["all"])
    assert 'hold {"room": "a"}' in told(thread)[0][1]

    # A long call may have sent its request at its very end, so the grace begins when it is stopped.
    sql("DELETE FROM treadle.schedules")  # The step above is not to be reconciled.
    del hotel.keys["slow"]
    hotel.answer = not_found
    thread = agent.thread(user="ana")
    thread.call("hold", {"room": "slow"})
    key = eventually(lambda: hotel.keys.get("slow"))
    age(sql, 100)
    thread.cancel(key)
    work(agent, "effect", key)
    assert entry(agent, key).outcome == "unknown"


def test_a_step_that_is_reconciled_while_its_saga_is_open_is_told_of_only_by_that(make_agent):
    @tool(undo_on_failure=True)
    def hold_slowly() -> str:
        """Hold a room, and fail only after a worker has asked about it."""
        try:
            return hold.invoke({"room": "lost"})
        finally:
            work(agent, "effect", hotel.keys["lost"])

    hotel.answer = lambda: "Held."
    agent = make_agent(hold_slowly, hold)
    thread = agent.thread(user="ana")
    text = thread.call("hold_slowly", {}).text
    assert ("Outcome unknown" in text, hotel.undone, told(thread)) == (False, ["lost"], [])


def test_who_may_follow_cancel_settle_and_undo_a_call_over_http(make_agent):
    agent = make_agent(pay, hold, tool(hold_all, background=True))
    thread = agent.thread("t", user="ana")
    for name, args in [("pay", {}), ("hold", {"room": "a"}), ("hold_all", {"rooms": []})]:
        thread.call(name, args)
    agent.thread("b", user="bob").call("hold", {"room": "lost"})
    waiting, queued = (each.key for each in thread.unfinished())
    both = {"effects:settle", "effects:undo"}
    permissions = {"ana": both, "bob": (), "sam": both, "kim": {"effects:settle"}}
    app = create_app(
        agent,
        auth=lambda request: Context(name := request.headers["x-user"], permissions=permissions[name]),
        worker=False,
    )
    settle, undo, paid = f"/effects/{waiting}/settle", f"/effects/{hotel.keys['a']}/undo", {"outcome": "succeeded"}
    requests = [
        (404, "sam", "GET", "/threads/t/calls"),
        (200, "ana", "GET", "/threads/t/calls"),
        (403, "bob", "GET", "/desk/outcomes"),
        (403, "ana", "POST", settle, paid),
        (403, "bob", "POST", settle, paid),
        (404, "sam", "POST", f"/effects/{uuid4()}/settle", paid),
        (422, "sam", "POST", settle, {"outcome": "unknown"}),
        (422, "sam", "POST", settle, paid | {"result": "x" * 100_001}),
        (409, "sam", "POST", f"/effects/{queued}/settle", paid),
        (409, "sam", "POST", f"/effects/{waiting}/undo"),
        (409, "ana", "POST", f"/threads/t/calls/{waiting}/cancel"),
        *[(200, "kim", "POST", settle, paid | {"result": {"text": "已付\0"}, "note": "\0"})] * 2,
        (409, "sam", "POST", settle, {"outcome": "failed"}),
        (403, "ana", "POST", undo),
        (403, "kim", "POST", undo),
        *[(200, "sam", "POST", undo)] * 2,
        (404, "bob", "POST", f"/threads/b/calls/{queued}/cancel"),
        (404, "sam", "POST", f"/threads/t/calls/{queued}/cancel"),
        *[(204, "ana", "POST", f"/threads/t/calls/{queued}/cancel")] * 2,
    ]
    with TestClient(app) as http:

        def send(name, method, path, body=None):
            return http.request(method, path, json=body, headers={"x-user": name})

        assert [send(*request).status_code for _, *request in requests] == [status for status, *_ in requests]
        assert send("ana", "GET", "/threads/t/calls").json() == []
        assert [outcome for outcome, _ in told(thread)] == ["succeeded", "cancelled"]
        assert send("sam", "POST", undo).json()["undo"]["outcome"] == "pending"


def test_calls_that_are_queued_at_once_keep_to_the_limit_and_their_threads_leave_nothing(make_agent, monkeypatch, sql):
    monkeypatch.setattr("treadle.store.background.MAX_PER_USER", 2)
    agent = make_agent(tool(hold_all, background=True))
    thread = agent.thread("t", user="ana")
    thread.run(script(calls(*[("hold_all", {"rooms": [room]}) for room in "abcd"])))
    first, _ = thread.unfinished()

    own_id = loops.call(agent.host.database.run(lambda each: threads.create_background(each, "t", first.key)))
    agent.thread(own_id, user="ana").run("Its owner has found its id")
    thread.delete()
    assert sql("SELECT 1 FROM treadle.checkpoints") == []
