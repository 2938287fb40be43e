"""What the retention settings remove, what they leave, and that no effect runs again because of them."""

import json
from types import SimpleNamespace

import pytest
from langchain_core.tools import ToolException
from langgraph.types import interrupt

from tests.deferred.conftest import SAM
from tests.helpers import ANA, config, eventually, results
from tests.runs.conftest import serve  # noqa: F401
from tests.standin import calls, script
from tests.store.tables import tables_with
from treadle import Edit, Later, Reject, ToolRuntime, idempotency_key, loops, tool
from treadle.errors import ConflictError, ContradictionError
from treadle.rehearsal import case_of
from treadle.server import audit_csv
from treadle.settings import ServiceSettings
from treadle.state.removed import REMOVED_ARGS
from treadle.store import audit, old_calls, retention, webhooks
from treadle.testing import ScriptedModel, call

AT_ONCE = 1e-11
shop = SimpleNamespace()


@pytest.fixture(autouse=True)
def _fresh_shop():
    vars(shop).update(ran=[], keys={})


@tool(effect=True, idempotent=True)
def ship(runtime: ToolRuntime, to: str = "the default address") -> str:
    """Ship a parcel."""
    shop.ran.append(to)
    shop.keys[to] = idempotency_key(runtime)
    if "nowhere" in to:
        raise ToolException(f"There is no {to}.")
    return f"Shipped to {to}."


@tool(effect=True, approval=True, preview=lambda args, context: f"Repay {args['to']}.")
def repay(to: str) -> str:
    """Repay someone."""
    shop.ran.append(to)
    return f"Repaid {to}."


@tool(effect=True, approver="refunds:approve")
def waive(fee: str) -> str:
    """Waive a fee."""
    return f"Waived {fee}."


def release(effect):
    shop.ran.append(f"undo {effect.args['room']}")
    if effect.args["room"] == "final":
        raise ToolException("It is not refundable.")


@tool(effect=True, undo=release)
def hold_room(room: str, runtime: ToolRuntime):
    """Reserve a room."""
    shop.keys[room] = idempotency_key(runtime)
    if "lost" in room:
        raise ConnectionError
    return Later("Reserving.") if "later" in room else room


@tool(undo_on_failure=True)
def hold_and_fail(room: str) -> str:
    """Reserve a room, and give up."""
    raise ToolException(f"Gave up {hold_room.invoke({'room': room})}.")


@tool
def ship_and_ask(to: str) -> str:
    """Ship a parcel, and ask a question."""
    return ship.invoke({"to": to}) + interrupt("Anything else?")


@pytest.fixture
def agent(make_agent):
    return make_agent(ship, repay, waive, hold_room, hold_and_fail, ship_and_ask)


def sweep(agent, **days):
    loops.call(retention.sweep(agent.host.database, ServiceSettings(**days)))


def ask(agent, thread_id, name, **args):
    thread = agent.thread(thread_id, user="ana")
    return thread, thread.run(script(calls((name, args)), "Fine"))


def kept_arguments(agent):
    entries = loops.call(audit.search(agent.host.database))
    return sorted(value for entry in entries if entry.args != REMOVED_ARGS for value in entry.args.values())


def test_the_words_of_ended_calls_go_from_every_table_outside_their_threads(agent, sql, monkeypatch):
    database = agent.host.database
    loops.call(webhooks.renew_receiver(database, "hooks.invalid"))
    for number, answer in enumerate([True, Edit({"to": "SECRET edit"}), Reject("SECRET reason")]):
        ask(agent, f"answered {number}", "repay", to="SECRET")[0].resume([answer])
    abandoned, _ = ask(agent, "abandoned", "repay", to="SECRET")
    sql("UPDATE treadle.approvals SET expires_at = now() WHERE thread_id = 'abandoned'")
    ask(agent, "reviewed", "waive", fee="SECRET")
    agent.decide(agent.approvals(context=SAM)[0].id, Reject("SECRET reason"), context=SAM)
    ask(agent, "saga", "hold_and_fail", room="SECRET")
    ask(agent, "settled", "hold_room", room="SECRET lost")
    agent.settle(shop.keys["SECRET lost"], "failed", result="SECRET result", note="SECRET note")
    outside = {"ledger", "approvals", "call_history", "sagas", "webhook_deliveries"}

    sweep(agent)
    sweep(agent, audit_argument_days=1, undo_days=AT_ONCE)
    assert tables_with(sql, "SECRET") >= outside

    monkeypatch.setattr(old_calls, "_BATCH", 2)
    sweep(agent, audit_argument_days=AT_ONCE)
    with pytest.raises(ContradictionError):
        agent.settle(shop.keys["SECRET lost"], "succeeded", note="SECRET and late")
    of_threads = {"threads", "checkpoints", "checkpoint_blobs", "checkpoint_writes", "thread_updates"}
    assert tables_with(sql, "SECRET") <= of_threads

    entries = loops.call(audit.search(database))
    assert (len(entries), kept_arguments(agent)) == (8, [])
    assert audit_csv.rows(entries).decode().count('"{""(removed)""') == 8
    [edited] = [entry for entry in entries if entry.thread_id == "answered 1"]
    assert [(each["event"], each["by"]) for each in edited.history][:2] == [("asked", None), ("edited", "ana")]
    assert "expired" in results(abandoned.resume().messages)[0].text


def test_a_call_that_may_still_need_its_arguments_keeps_them(agent, sql):
    pending, _ = ask(agent, "pending", "repay", to="pending")
    paused, _ = ask(agent, "paused", "ship_and_ask", to="paused")
    ask(agent, "review", "waive", fee="in review")
    for room in ("lost", "later", "undoable"):
        ask(agent, room, "hold_room", room=room)
    ask(agent, "ended", "ship", to="ended")
    sql("UPDATE treadle.ledger SET started_at = started_at - interval '2 days'")
    sql("UPDATE treadle.ledger SET finished_at = started_at WHERE finished_at IS NOT NULL")
    sql("UPDATE treadle.threads SET updated_at = updated_at - interval '2 days'")
    sql("UPDATE treadle.approvals SET asked_at = asked_at - interval '2 days'")

    sweep(agent, audit_argument_days=1)

    assert kept_arguments(agent) == ["in review", "later", "lost", "paused", "pending", "undoable"]
    pending.resume([True])
    agent.undo(shop.keys["undoable"])
    assert results(paused.resume([" No."]).messages)[0].text == "Shipped to paused. No."
    assert shop.ran == ["paused", "ended", "pending", "undo undoable"]

    ask(agent, "final", "hold_room", room="final")
    failed_undo = agent.undo(shop.keys["final"]).undo["key"]
    sweep(agent, audit_argument_days=AT_ONCE, undo_days=AT_ONCE)
    assert kept_arguments(agent) == ["final", "final", "in review", "later", "lost"]
    agent.settle(failed_undo, "failed")
    sweep(agent, audit_argument_days=AT_ONCE)
    assert kept_arguments(agent) == ["in review", "later", "lost"]


def test_an_old_thread_runs_no_effect_again_once_the_arguments_are_gone(agent, sql):
    ask(agent, "failed", "ship", to="nowhere")
    ask(agent, "shipped", "ship", to="Hangzhou")
    ask(agent, "edited", "repay", to="Ana")[0].resume([Edit({"to": "Bo"})])
    sweep(agent, audit_argument_days=AT_ONCE)
    ran = list(shop.ran)

    told = []
    for thread_id in ("failed", "shipped", "edited"):
        [before] = [each for each in agent.graph.get_state_history(config(thread_id)) if each.next == ("tools",)]
        told.append(results(agent.graph.invoke(None, before.config, context=ANA)["messages"])[0].text)
    assert told[0] == "ship failed, and took no effect."
    assert all("succeeded, but the details of its result were lost" in each for each in told[1:])

    [_, *later] = reversed(list(agent.graph.get_state_history(config("shipped"))))
    again = {"messages": [("user", script(calls(("ship", {"to": "Hangzhou"}))))]}
    [question] = agent.graph.invoke(again, later[0].config, context=ANA)["__interrupt__"]
    assert "Already done: ship with arguments that are no longer kept" in json.dumps(question.value)

    # This is how release 0.1.0 claims an idempotent call that has failed.
    claimed = sql(
        "INSERT INTO treadle.ledger (key, user_id, thread_id, tool, args, outcome, lease, attempt)"
        " VALUES (%s, 'ana', 'failed', 'ship', '{}', 'running', 1, gen_random_uuid())"
        " ON CONFLICT (key) DO UPDATE SET outcome = excluded.outcome RETURNING key",
        shop.keys["nowhere"],
    )
    assert (claimed, shop.ran) == ([], ran)


def test_a_reply_to_an_update_asks_before_it_may_repeat_an_old_call(make_agent, serve):  # noqa: F811
    shipping = call("ship", to="Hangzhou")
    agent = make_agent(
        ship, hold_room, model=ScriptedModel([shipping, call("hold_room", room="later"), "Fine", shipping])
    )
    thread = agent.thread("t", user="ana")
    thread.run("Go")
    serve(agent, audit_argument_days=AT_ONCE)
    eventually(lambda: kept_arguments(agent) == ["later"])

    agent.settle(shop.keys["later"], "succeeded")

    [question] = eventually(thread.pending)
    assert ("no longer kept" in question.description, shop.ran) == (True, ["Hangzhou"])


def test_a_case_never_has_the_note_in_place_of_a_calls_arguments(agent):
    ask(agent, "edited", "repay", to="Ana")[0].resume([Edit({"to": "Bo"})])
    ask(agent, "nested", "ship_and_ask", to="Bo")[0].resume(["No."])
    ask(agent, "approved", "repay", to="Ana")[0].resume([True])
    whole = case_of(agent, "approved", context=ANA)

    sweep(agent, audit_argument_days=AT_ONCE)

    assert case_of(agent, "approved", context=ANA) == whole
    for thread_id in ("edited", "nested"):
        with pytest.raises(ConflictError, match="retention period"):
            case_of(agent, thread_id, context=ANA)


def test_a_worker_says_when_it_cannot_remove_what_has_expired(agent, serve, sql, caplog):  # noqa: F811
    sql("DROP TABLE treadle.operations")
    serve(agent)
    eventually(lambda: "could not all be removed" in caplog.text)


def test_old_ratings_go_and_their_threads_stay(agent, sql):
    thread = agent.thread("t", user="ana")
    old, recent = (thread.rate(thread.run(text).messages[-1].id, 1) for text in ("One", "Two"))
    sql("UPDATE treadle.ratings SET rated_at = now() - interval '2 days' WHERE message_id = %s", old.message_id)

    sweep(agent)
    assert len(thread.ratings()) == 2
    sweep(agent, rating_days=1)
    assert (thread.ratings(), len(thread.messages())) == ([recent], 4)
