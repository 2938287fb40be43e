"""No effect happens unasked."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from langchain_core.tools import ToolException
from langgraph.graph import END
from langgraph.types import Command, interrupt

from tests.helpers import ANA, config, eventually, results, said
from tests.standin import calls, script
from treadle import Edit, Reject, ToolRuntime, tool, transaction
from treadle.errors import InvalidAnswerError, ThreadNotFoundError

APPROVE = {"decisions": [{"type": "approve"}]}


@pytest.fixture
def shop(make_agent):
    done = []

    @tool(approval=True, effect=True)
    def refund(amount: int) -> str:
        """Refund an amount."""
        done.append(amount)
        return f"refunded {amount}"

    @tool
    def email() -> Command:
        """Send an email."""
        done.append("email")
        return Command(update={"preferred_language": "emailed"})

    def thread(*tools, permissions=(), **options):
        """The same thread in a new agent, as after a restart."""
        return make_agent(*tools or [refund], email, **options).thread("t", user="ana", permissions=permissions)

    return SimpleNamespace(done=done, refund=refund, thread=thread, graph=make_agent(refund, email).graph)


def refunds(*amounts):
    return script(calls(*(("refund", {"amount": amount}) for amount in amounts)))


def test_a_pending_call_survives_a_restart(shop, sql):
    turn = shop.thread().run(refunds(5))
    assert (shop.done, turn.text, [(c.name, c.args) for c in turn.pending]) == ([], "", [("refund", {"amount": 5})])

    later = shop.thread()
    assert later.pending() == turn.pending
    turn = later.resume({turn.pending[0].id: True})

    assert (shop.done, turn.text, turn.pending, later.pending()) == ([5], "done", [], [])
    assert sql("SELECT user_id, tool, args, approver, outcome FROM treadle.audit") == [
        {"user_id": "ana", "tool": "refund", "args": {"amount": 5}, "approver": "ana", "outcome": "succeeded"}
    ]


def test_each_answer_belongs_to_its_call(shop, standin, sql):
    thread = shop.thread()
    first, second, third, fourth = thread.run(refunds(1, 2, 3, 4)).pending

    assert thread.resume({third.id: True}).pending == [first, second, fourth]
    thread.resume({fourth.id: False, second.id: Edit({"amount": "20"}), first.id: Reject("太多了")})

    assert shop.done == [3, 20]
    assert [message["content"] for message in standin.sent[-4:]] == [
        "Not run: the user rejected this call. Their reason: 太多了",
        '[The user changed the arguments to {"amount": 20} before approving.]\nrefunded 20',
        "refunded 3",
        "Not run: the user rejected this call.",
    ]
    assert [(r["args"]["amount"], r["outcome"]) for r in sql("SELECT * FROM treadle.audit ORDER BY args::text")] == [
        (1, "rejected"),
        (20, "succeeded"),
        (3, "succeeded"),
        (4, "rejected"),
    ]


def test_an_answer_stays_with_its_call_when_their_timing_swaps(shop):
    waits = {1: [0.2, 0], 2: [0, 0.2]}
    thread = shop.thread(tool(shop.refund, approval=lambda args, _: not time.sleep(waits[args["amount"]].pop(0))))

    first, second = thread.run(refunds(1, 2)).pending

    assert thread.resume({first.id: True}).pending == [second]
    assert shop.done == [1]


def test_a_finished_sibling_is_not_run_again(shop):
    thread = shop.thread()
    turn = thread.run(script(calls(("email", {}), ("refund", {"amount": 5}))))

    assert [result.name for result in results(turn.messages)] == ["email"]
    thread.resume({turn.pending[0].id: True})
    assert shop.done == ["email", 5]


def test_a_new_message_declines_and_keeps_what_was_done(shop, standin, sql):
    thread = shop.thread()
    [pending] = thread.run(script(calls(("refund", {"amount": 5}), ("email", {})))).pending

    assert thread.run("Never mind").text == "done"

    sent = [message["content"] for message in standin.sent if message["role"] == "tool"]
    assert "declined" in sent[0]
    assert (sent[1], shop.done) == ("Done.", ["email"])
    assert shop.graph.get_state(config()).values["preferred_language"] == "emailed"
    assert [m.type for m in shop.thread().messages()] == ["human", "ai", "tool", "tool", "human", "ai"]
    assert sql("SELECT outcome FROM treadle.audit") == [{"outcome": "declined"}]
    with pytest.raises(InvalidAnswerError, match="Nothing is pending"):
        thread.resume({pending.id: True})


def test_goto_end_dismisses(shop, standin):
    thread = shop.thread()
    thread.run(refunds(5))

    shop.graph.invoke(Command(goto=END), config(), context=ANA)

    assert (thread.pending(), shop.done, len(standin.requests)) == ([], [], 1)
    assert "declined" in thread.messages()[-1].content
    assert thread.run("Hi").text == "done"


@pytest.mark.parametrize("bare", [False, True])
def test_two_approvals_at_once_act_once(shop, bare):
    two_steps = script(calls(("refund", {"amount": 1})), calls(("refund", {"amount": 2})))
    both_arrived = threading.Barrier(2)

    @tool(approval=True, effect=True)
    def refund(amount: int) -> str:
        """Refund an amount."""
        time.sleep(0.5)  # so that the second click arrives while the first is running
        return shop.refund.func(amount)

    thread = shop.thread(refund)
    [pending] = thread.run(two_steps).pending

    def click(_):
        both_arrived.wait()
        try:
            thread._graph.invoke(Command(resume=APPROVE if bare else {pending.id: APPROVE}), config(), context=ANA)
        except InvalidAnswerError:
            return "refused"
        return "taken"

    with ThreadPoolExecutor(2) as pool:
        assert sorted(pool.map(click, range(2))) == ["refused", "taken"]
    assert (shop.done, thread.pending()[0].args) == ([1], {"amount": 2})


def edit(**action):
    return {"decisions": [{"type": "edit", "edited_action": action}]}


def test_a_bad_answer_is_refused_and_the_call_stays_pending(shop):
    thread = shop.thread()
    [pending] = thread.run(refunds(5)).pending
    malformed = ["yes", True, {}, {"decisions": []}, {"decisions": ["approve"]}, {"decisions": [{"type": "ok"}]}]
    malformed += [{"decisions": APPROVE["decisions"] * 2}, {"decisions": [{"type": "reject", "message": 1}]}]
    malformed += [edit(name="email", args={}), edit(name="refund"), edit(name="refund", args={"amount": "zzz"})]

    for answer in [*malformed, *({pending.id: each} for each in malformed), {"0" * 32: APPROVE}]:
        with pytest.raises(InvalidAnswerError):
            shop.graph.invoke(Command(resume=answer), config(), context=ANA)
    for answers in [True, {pending.id: "yes"}, {pending.id: 1}, {pending.id: None}, {pending.id: True, "x": True}]:
        with pytest.raises(InvalidAnswerError):
            thread.resume(answers)
    with pytest.raises(InvalidAnswerError, match="amount: Field required"):
        thread.resume({pending.id: Edit({})})

    assert (thread.pending(), shop.done) == ([pending], [])
    thread.resume({pending.id: True})
    assert shop.done == [5]


def test_a_bare_answer_needs_exactly_one_pending_call(shop):
    shop.thread().run(refunds(1, 2))

    with pytest.raises(InvalidAnswerError, match="exactly one"):
        shop.graph.invoke(Command(resume=APPROVE), config(), context=ANA)
    with pytest.raises(ThreadNotFoundError):
        shop.graph.invoke(Command(resume=APPROVE), config("unbegun"), context=ANA)


def test_the_custom_stream_announces_a_pause_that_can_be_answered_at_once(shop):
    for event in shop.graph.stream(said(refunds(5)), config(), context=ANA, stream_mode="custom"):
        assert event == {"type": "approval_required", "id": event["id"], "name": "refund", "args": {"amount": 5}}
        [asked] = shop.graph.get_state(config()).interrupts
        assert asked.value["action_requests"][0]["description"] == "Refund an amount."
        assert asked.value["review_configs"][0]["allowed_decisions"] == ["approve", "edit", "reject"]
        shop.graph.invoke(Command(resume={event["id"]: APPROVE}), config(), context=ANA)

    assert shop.done == [5]


def test_a_predicate_sees_checked_arguments_and_fails_closed(shop):
    def large(args, context):
        return 1000 // args["amount"] < 10 and "trusted" not in context.permissions

    async def async_large(args, context):
        return large(args, context)

    for rule in (large, async_large):
        gated = tool(shop.refund, approval=rule)
        assert [call.args["amount"] for call in shop.thread(gated).run(refunds(5, "500", 0)).pending] == [500, 0]
        assert shop.thread(gated, permissions={"trusted"}).run(refunds(600)).pending == []
    assert shop.done == [5, 600] * 2


def test_a_rejection_holds_though_the_predicate_has_changed_its_mind(shop):
    [pending] = shop.thread().run(refunds(5)).pending
    relaxed = shop.thread(tool(shop.refund, approval=False))

    assert relaxed.resume().pending == [pending]
    relaxed.resume({pending.id: False})
    assert shop.done == []


def test_a_rejection_holds_after_an_approved_run_was_cancelled(shop):
    started = threading.Event()

    @tool(approval=True, effect="transaction")
    def refund(amount: int, runtime: ToolRuntime) -> str:
        """Refund an amount."""
        runtime.stream_writer("started")
        shop.done.append(amount)
        transaction(runtime).execute("SELECT pg_sleep(%s)", [0 if started.is_set() else 60])

    thread = shop.thread(refund)
    [pending] = thread.run(refunds(5)).pending
    stream = thread.stream_resume({pending.id: True})
    next(event for event in stream if event.type == "progress")
    stream.close()
    started.set()

    assert "rejected" in results(thread.resume({pending.id: False}).messages)[0].content
    assert shop.done == [5]


async def test_a_direct_call_and_its_approval_stream_to_an_async_caller(shop):
    thread = shop.thread()

    *_, paused = [event async for event in thread.astream_call("refund", {"amount": 5})]
    assert shop.done == []
    *before, end = [event async for event in thread.astream_resume({paused.turn.pending[0].id: True})]

    assert (shop.done, before[-1].type, end.turn.messages[-1].content) == ([5], "result", "refunded 5")


def test_a_call_that_would_be_refused_is_never_put_to_a_person(shop):
    assert shop.thread().run(refunds("zzz")).pending == []
    assert shop.thread(tool(shop.refund, permission="refunds")).run(refunds(5)).pending == []


def test_a_preview_says_what_will_happen_or_refuses_unasked(shop):
    def preview(args, context):
        if args["amount"] > 100:
            raise ToolException("The order cost only 100.")
        return f"Refund {args['amount']} to {context.user_id}."

    turn = shop.thread(tool(shop.refund, preview=preview)).run(refunds(5, 500))

    assert [call.description for call in turn.pending] == ["Refund 5 to ana."]
    assert results(turn.messages)[0].content == "The order cost only 100."


def test_an_approval_lapses_when_its_preview_has_changed(shop):
    fees = iter([1, 1, 1, 9])
    thread = shop.thread(tool(shop.refund, preview=lambda args, context: f"The fee is {next(fees)}."))

    texts = [thread.resume({thread.call("refund", {"amount": n}).pending[0].id: True}).text for n in (5, 6)]

    assert (shop.done, "has changed" in texts[1]) == ([5], True)


def test_permission_is_checked_when_offered_called_and_resumed(shop, standin):
    guarded = tool(shop.refund, permission="refunds")
    [pending] = shop.thread(guarded, permissions={"refunds"}).run(refunds(5)).pending
    assert "refund" in standin.offered

    revoked = shop.thread(guarded)
    assert "permission" in results(revoked.resume({pending.id: True}).messages)[0].content
    assert "permission" in revoked.call("refund", {"amount": 5}).text
    assert "refund" not in revoked.call("nothing").text
    assert (list(standin.offered), shop.done) == (["email"], [])


def test_a_pending_call_expires(shop, sql):
    thread = shop.thread(limits={"approval_seconds": 0.2})
    [pending] = thread.run(refunds(5)).pending
    eventually(lambda: not thread.pending())

    turn = thread.resume({pending.id: True})

    assert "expired" in results(turn.messages)[0].content
    assert (shop.done, turn.text, sql("SELECT outcome FROM treadle.audit")) == ([], "done", [{"outcome": "expired"}])


def test_a_direct_call_is_approved_like_any_other(shop, standin):
    [pending] = shop.thread().call("refund", {"amount": 5}).pending

    assert shop.thread().resume({pending.id: Edit({"amount": 6})}).text == "refunded 6"
    assert standin.requests == []


def test_a_tool_may_interrupt_after_its_approval(shop):
    @tool(approval=True)
    def survey() -> str:
        """Ask a question."""
        return f"they said {interrupt({'question': 'Why?'})}"

    thread = shop.thread(survey)
    [approval] = thread.call("survey").pending
    [question] = thread.resume({approval.id: True}).pending

    assert question.args == {"question": "Why?"}
    assert thread.resume({question.id: "because"}).text == "they said because"


@pytest.mark.parametrize("effect", [False, True])
@pytest.mark.parametrize("refuse", [lambda t, call: t.resume({call.id: False}), lambda t, _: t.run("Never mind")])
def test_a_refused_call_stays_refused_when_its_step_runs_again(shop, effect, refuse):
    thread = shop.thread(tool(shop.refund, effect=effect))
    [pending] = thread.run(refunds(5)).pending
    paused = shop.graph.get_state(config()).config
    refuse(thread, pending)

    again = thread._graph.invoke(None, paused, context=ANA)

    assert (shop.done, results(again["messages"])[0].text[:7]) == ([], "Not run")


def test_a_rejection_is_no_to_a_tools_own_question(shop):
    @tool
    def wipe() -> str:
        """Wipe."""
        return "wiped" if interrupt("Sure?") else "kept"

    thread = shop.thread(wipe)

    assert thread.resume({thread.call("wipe").pending[0].id: Reject("No")}).text == "kept"


def test_a_policy_survives_new_metadata(shop):
    shop.refund.metadata = {"team": "ops"}

    assert len(shop.thread().call("refund", {"amount": 5}).pending) == 1


def test_an_approved_call_that_is_no_effect_fails_plainly(shop, sql):
    thread = shop.thread(tool("read", lambda: 1 / 0, description="Read.", approval=True))

    assert "internal error" in thread.resume({thread.call("read").pending[0].id: True}).text
    assert sql("SELECT outcome FROM treadle.audit") == [{"outcome": "failed"}]
