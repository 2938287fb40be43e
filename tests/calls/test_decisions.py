"""An approval is a stored record: the newest decision holds until the effect starts, and all is in the audit."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain.agents.middleware import wrap_tool_call
from langchain_core.messages import AIMessage
from langgraph.graph import END
from langgraph.types import Command

from tests.calls.refunds import refunds
from tests.helpers import ANA, config, eventually, results
from tests.standin import calls, script
from treadle import Edit, Reject, loops
from treadle.errors import InvalidAnswerError, ThreadNotFoundError
from treadle.store import audit

KINDS = {"approval only": {}, "idempotent": {"effect": True, "idempotent": True}, "effect": {"effect": True}}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("answer", "done"), [(Reject("No"), []), (Edit({"amount": 2}), [2]), (True, [5]), (None, [5]), ("message", [])]
)
def test_the_newest_decision_holds_after_a_stop_before_the_effect(shop, kind, answer, done):
    thread = shop.thread(**KINDS[kind])
    [pending] = thread.run(refunds(5)).pending
    shop.stop_at("preview", thread.stream_resume({pending.id: True}))
    assert (thread.pending(), shop.audit()[0].outcome) == ([pending], "approved")

    if answer == "message":
        thread.run("Never mind")
        assert "the turn ended before it started" in results(thread.messages())[0].text
    else:
        assert thread.resume(answer and {pending.id: answer}).text == "done"

    assert shop.done == done


@pytest.mark.parametrize("kind", KINDS)
def test_a_different_answer_is_refused_once_the_call_has_started(shop, kind):
    thread = shop.thread(**KINDS[kind])
    [pending] = thread.run(refunds(5)).pending
    shop.stop_at("function", thread.stream_resume({pending.id: True}))

    for answer in (False, Edit({"amount": 2})):
        with pytest.raises(InvalidAnswerError, match="refund was approved, and has already started"):
            thread.resume({pending.id: answer})

    assert (shop.done, shop.audit()[0].outcome) == ([5], "unknown")
    assert thread.pending() == list(shop.graph.get_state(config()).interrupts) == []
    shop.release.set()
    eventually(lambda: shop.audit()[0].outcome == "succeeded")
    assert (results(thread.resume().messages)[0].text, shop.done) == ("refunded 5", [5])
    with pytest.raises(InvalidAnswerError, match="has already started"):
        thread.resume({pending.id: False})


@pytest.mark.parametrize("kind", KINDS)
def test_rejecting_a_different_call_does_not_run_a_stopped_one_again(shop, kind):
    thread = shop.thread(**KINDS[kind])
    first, second = thread.run(refunds(5, 6)).pending
    shop.stop_at("function", thread.stream_resume({first.id: True}))
    assert thread.pending() == [second]

    stopped, rejected = results(thread.resume({second.id: False}).messages)

    assert (shop.done, stopped.text[:15], rejected.response_metadata["outcome"]) == ([5], "Outcome unknown", "rejected")


@pytest.mark.parametrize(("answer", "done"), [(False, []), (Edit({"amount": 2}), [2])])
def test_a_decision_overtakes_a_run_that_has_yet_to_start_the_call(shop, answer, done):
    thread = shop.thread(effect=True)
    [pending] = thread.run(refunds(5)).pending
    shop.hold = "preview"

    with ThreadPoolExecutor() as pool:
        approving = pool.submit(thread.resume, {pending.id: True})
        assert shop.held.wait(60)
        changing = pool.submit(thread.resume, {pending.id: answer})
        eventually(lambda: len(shop.history()) == 3)
        shop.release.set()

    assert (approving.result().text, changing.result().text, shop.done) == ("done", "done", done)


def test_approving_after_an_edit_runs_what_was_first_shown(shop, make_agent):
    @wrap_tool_call
    def hold_up(request, handler):
        shop.reach("middleware")
        return handler(request)

    thread = make_agent(shop.refund, middleware=[hold_up]).thread(user="ana")
    [pending] = thread.run(refunds(5)).pending
    shop.stop_at("middleware", thread.stream_resume({pending.id: Edit({"amount": 2})}))

    [result] = results(thread.resume({pending.id: True}).messages)

    assert (shop.done, "edited_args" in result.response_metadata) == ([5], False)


def test_an_approval_lapses_when_its_preview_becomes_a_prefix_of_what_was_shown(shop):
    thread = shop.thread()
    thread.run(refunds(5))
    shop.fee = "100"

    [result] = results(thread.resume([True]).messages)

    assert (shop.done, result.response_metadata["outcome"], shop.audit()[0].outcome) == ([], "lapsed", "lapsed")
    assert "has changed" in result.text
    assert "expired" not in result.text
    assert shop.history() == [("asked", None), ("approved", "ana"), ("lapsed", None)]


def test_an_edit_is_previewed_first_and_one_that_the_preview_refuses_stays_pending(shop):
    thread = shop.thread()
    [pending] = thread.run(refunds(5)).pending

    seen = thread.preview(pending.id, {"amount": "6"})
    assert (seen.args, seen.description) == ({"amount": 6}, "Refund 6 for a fee of 1000")
    for refused in (lambda args: thread.preview(pending.id, args), lambda args: thread.resume([Edit(args)])):
        with pytest.raises(InvalidAnswerError, match=r"still pending\. That cannot be refunded"):
            refused({"amount": 500})
    shop.fee = "2000"
    with pytest.raises(InvalidAnswerError, match="changed since it was previewed"):
        thread.resume([Edit(seen.args, seen.description)])
    assert (thread.pending(), shop.history()) == ([pending], [("asked", None)])

    thread.resume([Edit(seen.args)])
    assert (shop.done, shop.history()[1]) == ([6], ("edited", "ana"))


def test_another_user_can_neither_preview_nor_answer(shop, make_agent):
    [pending] = shop.thread().run(refunds(5)).pending
    agent = make_agent()
    own = agent.thread("mine", user="bob")
    own.run("Hi")

    for thread, error in ((agent.thread("t", user="bob"), ThreadNotFoundError), (own, InvalidAnswerError)):
        with pytest.raises(error):
            thread.preview(pending.id, {"amount": 6})
        with pytest.raises(error):
            thread.resume({pending.id: True})
    assert shop.history() == [("asked", None)]


def test_a_list_answers_each_pending_call_in_order(shop):
    thread = shop.thread()
    thread.run(refunds(*range(1, 13)))
    decisions = [{"type": "approve" if amount in (2, 11) else "reject"} for amount in range(1, 13)]

    with pytest.raises(InvalidAnswerError, match="one decision for each"):
        thread._graph.invoke(Command(resume={"decisions": decisions[1:]}), config(), context=ANA)
    thread._graph.invoke(Command(resume={"decisions": decisions}), config(), context=ANA)

    assert sorted(shop.done) == [2, 11]


def refused_by_its_second_preview(shop, thread):
    shop.fee = None
    return thread.resume([True])


def dropped_by_the_operator(shop, thread):
    reply = thread.messages()[-1]
    thread._graph.update_state(config(), {"messages": [AIMessage("Dropped.", id=reply.id)]}, as_node="model")


@pytest.mark.parametrize(
    ("ending", "outcome", "last_events", "told"),
    [
        (refused_by_its_second_preview, "refused", [("approved", "ana"), ("refused", None)], "cannot be refunded"),
        (
            lambda shop, _: shop.thread("renamed").resume([True]),
            "refused",
            [("approved", "ana"), ("refused", None)],
            "no tool named",
        ),
        (lambda shop, _: shop.thread("renamed").resume([False]), "rejected", [("rejected", "ana")], "rejected"),
        (
            lambda shop, _: shop.thread(permission="x").resume([True]),
            "refused",
            [("approved", "ana"), ("refused", None)],
            "permission",
        ),
        (lambda _, thread: thread.run("Never mind"), "declined", [("declined", "ana")], "new message"),
        (
            lambda _, thread: thread._graph.invoke(Command(goto=END), config(), context=ANA),
            "declined",
            [("declined", "ana")],
            "dismissing",
        ),
        (dropped_by_the_operator, "withdrawn", [("withdrawn", None)], None),
        (lambda _, thread: thread.delete(), "withdrawn", [("withdrawn", None)], None),
    ],
)
def test_every_question_and_its_true_ending_are_in_the_audit(shop, ending, outcome, last_events, told):
    thread = shop.thread()
    thread.run(refunds(5))
    assert [(entry.outcome, entry.args) for entry in shop.audit()] == [("pending", {"amount": 5})]

    ending(shop, thread)

    assert (shop.done, [entry.outcome for entry in shop.audit()]) == ([], [outcome])
    assert shop.history() == [("asked", None), *last_events]
    assert shop.audit()[0].decided_by == last_events[0][1]
    if told:
        assert told in results(thread.messages())[0].text


def test_a_tool_that_is_renamed_in_mid_effect_is_unknown_and_its_new_name_asks_first(shop):
    message = script(calls(("refund", {"amount": 5})), calls(("give_back", {"amount": 5})))
    shop.stop_at("function", shop.thread(approval=False, effect=True).stream(message))

    turn = shop.thread("give_back", approval=False, effect=True).resume()

    assert results(turn.messages)[0].text.startswith("Outcome unknown")
    assert (shop.done, "Already started, outcome unknown: refund" in turn.pending[0].description) == ([5], True)


@pytest.mark.parametrize("finding", ["failed", "succeeded"])
def test_the_history_keeps_an_operators_finding_and_a_late_result(shop, finding):
    shop.hold = "function"
    shop.thread(approval=False, effect=True, timeout=0.1).call("refund", {"amount": 5})
    loops.call(audit.settle(shop.graph.host.database, str(shop.audit()[0].key), finding, by="op", note="I looked."))

    shop.release.set()

    eventually(lambda: len(shop.history()) == 4)
    assert shop.history() == [("started", None), ("unknown", None), (finding, "op"), ("succeeded", None)]
    [entry] = shop.audit()
    assert (entry.outcome, entry.settled_by) == ("succeeded", "op" if finding == "succeeded" else None)
