"""Undoing one effect, and the steps of a tool that has failed."""

import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from langchain.agents import create_agent
from langchain_core.tools import ToolException

from tests.deferred.test_later import desk, entry, told
from tests.helpers import eventually, results
from treadle import Agent, ToolRuntime, loops, tool
from treadle.errors import ConflictError
from treadle.store import audit
from treadle.testing import ScriptedModel, call

airline = SimpleNamespace()


@pytest.fixture(autouse=True)
def _fresh_airline():
    vars(airline).update(booked=[], cancelled=[], refuses=set(), knows=False, released=threading.Event())
    yield
    airline.released.set()


def cancel_booking(effect):
    what = effect.args["what"]
    if what in airline.refuses:
        raise ToolException("It is not refundable.")
    if what == "slow":
        airline.released.wait(60)
    airline.cancelled.append((effect.result, effect.context.user_id))
    return f"Cancelled {what}."


def find_booking(effect):
    return {"booked": effect.args["what"]} if airline.knows else None


@tool(effect=True, undo=cancel_booking, reconcile=find_booking, approval=lambda args, _: args["what"] == "yacht")
def reserve(what: str) -> dict:
    """Book one thing."""
    if what == "sold out":
        raise ToolException("That is sold out.")
    airline.booked.append(what)
    if what == "lost":
        raise ConnectionError
    return {"booked": what}


@tool(undo_on_failure=True)
def book_trip(parts: list[str], runtime: ToolRuntime) -> str:
    """Book several things."""
    for part in parts:
        reserve.invoke({"what": part})
    return "Booked."


def cancelled():
    return [result["booked"] for result, _ in airline.cancelled]


def test_an_effect_is_undone_at_most_once_even_after_its_thread_is_deleted(make_agent):
    agent = make_agent(reserve, tool("final", reserve, undo=None))
    thread = agent.thread("t", user="ana")
    for name, what in [("reserve", "flight"), ("reserve", "hotel"), ("reserve", "lost"), ("final", "tour")]:
        thread.call(name, {"what": what})
    keys = {each.args["what"]: str(each.key) for each in loops.call(audit.search(agent.host.database))}

    for what, reason in [("lost", "Settle it first"), ("tour", "no undo=")]:
        with pytest.raises(ConflictError, match=reason):
            agent.undo(keys[what])
    airline.refuses = {"hotel"}
    assert agent.undo(keys["hotel"]).undo["outcome"] == "failed"
    assert ("It still stands" in told(thread)[0][1], desk(agent)) == (True, ["undo:reserve"])
    airline.refuses = set()
    assert agent.undo(keys["hotel"]).undo["outcome"] == "succeeded"
    assert (told(thread)[1], desk(agent)) == (("succeeded", "It has been undone. Cancelled hotel."), [])

    thread.delete()
    thread.run("A new thread with the old id")
    assert entry(agent, keys["flight"]).can_undo
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(agent.undo, [keys["flight"]] * 4))
    assert airline.cancelled == [({"booked": "hotel"}, "ana"), ({"booked": "flight"}, "ana")]
    assert (entry(agent, keys["flight"]).can_undo, thread.updates()) == (False, [])


def test_a_failed_tool_undoes_its_steps_last_first_and_says_what_stands(make_agent, sql):
    agent = make_agent(book_trip)
    thread = agent.thread(user="ana")

    def book(*parts):
        return thread.call("book_trip", {"parts": list(parts)})

    assert book("tour").text == "Booked."
    text = book("flight", "hotel", "sold out").text
    assert (text.startswith("That is sold out."), text.endswith("None of its effects stands.")) == (True, True)
    assert cancelled() == ["hotel", "flight"]

    airline.refuses = {"car"}
    text = book("train", "car", "sold out").text
    assert '{"what": "car"}: It still stands' in text
    assert '{"what": "train"}: It has been undone' in text
    assert 'Already done: reserve {"what": "train"}' not in text
    assert desk(agent) == ["undo:reserve"]

    [paused] = book("bus", "yacht").pending
    assert "bus" not in cancelled()
    thread.resume({paused.id: False})
    airline.knows = True
    book("ferry", "lost")
    assert cancelled()[2:] == ["train", "bus", "lost", "ferry"]
    assert (airline.booked.count("bus"), thread.updates(), sql("TABLE treadle.schedules")) == (1, [], [])


def test_a_worker_finishes_what_is_unknown_or_was_left(make_agent, serve, sql):
    agent = make_agent(book_trip)
    waiting, dropped, stopped = (agent.thread(name, user="ana") for name in ("waiting", "dropped", "stopped"))

    assert "will be undone after the later steps" in waiting.call("book_trip", {"parts": ["flight", "lost"]}).text
    dropped.call("book_trip", {"parts": ["bus", "yacht"]})
    dropped.run("Never mind")
    events = stopped.stream_call("book_trip", {"parts": ["car", "slow", "sold out"]})
    next(events)
    eventually(lambda: sql("SELECT 1 FROM treadle.ledger WHERE undo_of IS NOT NULL"))
    events.close()
    assert cancelled() == []

    airline.knows = True
    airline.released.set()
    eventually(cancelled)
    sql("UPDATE treadle.schedules SET due_at = now()")
    serve(agent)
    for thread in (waiting, dropped, stopped):
        [(outcome, text)] = eventually(lambda thread=thread: told(thread))
        assert (outcome, text.endswith("None of its effects stands.")) == ("succeeded", True)
    assert sorted(cancelled()) == sorted(airline.booked)
    assert cancelled().index("lost") < cancelled().index("flight")


def test_steps_are_undone_in_any_graph(database):
    model = ScriptedModel([call("book_trip", parts=["flight", "sold out"]), "Sorry."])
    with Agent.from_graph(create_agent(model, [book_trip])) as agent:
        [result] = results(agent.thread(user="ana").run("Book it").messages)

    assert (result.status, result.text.endswith("None of its effects stands.")) == ("error", True)
    assert cancelled() == ["flight"]
