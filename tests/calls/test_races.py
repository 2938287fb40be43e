"""Answers that meet a run in progress, a queue, a cancel or a broken connection."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain.agents.middleware import wrap_tool_call
from langchain_core.messages import ToolMessage
from langchain_core.tools import ToolException

from tests.calls.refunds import APPROVE, REJECT, edit, refunds
from tests.helpers import ANA, config, results
from tests.standin import calls, script
from treadle import Edit, ToolRuntime, loops, tool, transaction
from treadle.errors import ConflictError, ThreadBusyError
from treadle.store import audit, threads
from treadle.store.database import Database


def approve_and_hold(shop, served, pending, moment):
    """Start a run that approves a call, and return it once it waits at that moment."""
    shop.hold = moment
    run = served.answer({pending.id: APPROVE})
    served.start()
    assert shop.held.wait(60)
    return run


def answer_and_cancel(served, resume):
    run = served.answer(resume)
    served.cancel(run)
    served.start()
    served.join(run)


def test_a_rejection_just_after_the_expiry_still_overtakes_a_run(shop, make_agent, serve, sql):
    agent = make_agent(tool(shop.refund, effect=True))
    served = serve(agent)
    [pending] = agent.thread("t", user="ana").run(refunds(5)).pending
    approving = approve_and_hold(shop, served, pending, "preview")
    sql("UPDATE treadle.approvals SET expires_at = now()")

    served.answer({pending.id: REJECT})
    shop.release.set()

    assert (served.join(approving), shop.done) == ("success", [])


def test_an_edit_that_overtakes_a_run_goes_through_the_middleware(shop, make_agent, serve):
    @wrap_tool_call
    def cap(request, handler):
        if request.tool_call["args"]["amount"] > 10:
            return ToolMessage("Over the cap.", tool_call_id=request.tool_call["id"], status="error")
        return handler(request)

    agent = make_agent(tool(shop.refund, effect=True), middleware=[cap])
    served = serve(agent)
    thread = agent.thread("t", user="ana")
    [pending] = thread.run(refunds(5)).pending
    approve_and_hold(shop, served, pending, "preview")

    editing = served.answer({pending.id: edit(amount=99)})
    shop.release.set()
    served.join(editing)

    assert (shop.done, "Over the cap." in results(thread.messages())[0].text) == ([], True)


def test_an_edit_holds_although_the_arguments_that_it_replaces_are_being_refused(shop, make_agent, serve):
    stock = {"left": 10}

    def preview(args, context):
        shop.reach("preview")
        if args["amount"] > stock["left"]:
            raise ToolException("Too much.")
        return f"Refund {args['amount']}"

    agent = make_agent(tool(shop.refund, preview=preview))
    served = serve(agent)
    [pending] = agent.thread("t", user="ana").run(refunds(5)).pending
    stock["left"] = 3
    approve_and_hold(shop, served, pending, "preview")

    editing = served.answer({pending.id: edit(amount=2)})
    shop.release.set()

    assert (served.join(editing), shop.done, shop.audit()[0].outcome) == ("success", [2], "succeeded")


def test_a_rejection_is_accepted_while_a_transaction_runs_and_rolls_it_back(shop, make_agent, serve):
    agent = make_agent(tool(shop.refund, effect="transaction"))
    served = serve(agent)
    [pending] = agent.thread("t", user="ana").run(refunds(5)).pending
    approve_and_hold(shop, served, pending, "function")

    rejecting = served.answer({pending.id: REJECT})
    shop.release.set()

    assert served.join(rejecting) == "success"
    assert shop.history() == [("asked", None), ("approved", "ana"), ("rejected", "ana")]


def test_an_edit_that_overtakes_a_transaction_does_not_repeat_an_effect_within_it(bank, shop, make_agent, serve):
    pay = tool(bank.pay, permission=None)

    @tool(effect="transaction", approval=True)
    def refund(amount: int, runtime: ToolRuntime) -> str:
        """Refund through the bank."""
        text = pay.invoke({"amount": amount})
        shop.reach("function")
        return text

    agent = make_agent(refund)
    served = serve(agent)
    thread = agent.thread("t", user="ana")
    [pending] = thread.run(refunds(5)).pending
    approve_and_hold(shop, served, pending, "function")

    editing = served.answer({pending.id: edit(amount=2)})
    shop.release.set()
    served.join(editing)

    assert bank.amounts() == [5]
    assert 'Already done: pay {"amount": 5}' in results(thread.messages())[0].text


def test_a_transaction_that_checks_its_constraints_early_is_not_taken_for_overtaken(make_agent):
    attempts = []

    @tool(effect="transaction", approval=True)
    def check(runtime: ToolRuntime) -> str:
        """Check the deferred constraints."""
        attempts.append(1)
        assert len(attempts) == 1
        transaction(runtime).execute("SET CONSTRAINTS ALL IMMEDIATE")
        return "checked"

    thread = make_agent(check).thread(user="ana")
    thread.call("check")

    assert thread.resume([True]).text == "checked"


def test_rejecting_a_different_call_does_not_run_a_stopped_transaction_again(shop):
    thread = shop.thread(effect="transaction")
    first, second = thread.run(refunds(1, 2)).pending
    shop.stop_at("function", thread.stream_resume({first.id: True}))
    shop.release.set()

    assert (thread.resume({second.id: False}).pending, shop.done) == ([first], [1])


def test_two_queued_approvals_each_run_their_own_call(shop, make_agent, serve):
    agent = make_agent(shop.refund)
    served = serve(agent)
    runs = [served.answer({each.id: APPROVE}) for each in agent.thread("t", user="ana").run(refunds(1, 2)).pending]

    served.start()

    assert ([served.join(run) for run in runs], shop.done) == (["success", "success"], [1, 2])


def test_a_queued_rejection_does_not_resume_a_later_turn_that_was_cancelled(shop, make_agent, serve):
    agent = make_agent(shop.refund, tool("give", shop.refund, approval=False, effect=True))
    served = serve(agent)
    [pending] = agent.thread("t", user="ana").run(refunds(1)).pending
    message = served.say(script(calls(("give", {"amount": 2}))))
    rejecting = served.answer({pending.id: REJECT})
    served.cancel(message)

    served.start()
    served.join(rejecting)

    assert shop.done == []


def test_an_approval_that_found_the_thread_busy_is_not_carried_out_by_another_answer(shop, make_agent):
    thread = make_agent(shop.refund, limits={"wait_seconds": 0.2}).thread("t", user="ana")
    first, second, third = thread.run(refunds(1, 2, 3)).pending
    shop.hold = "function"
    with ThreadPoolExecutor() as pool:
        running = pool.submit(thread.resume, {first.id: True})
        assert shop.held.wait(60)
        with pytest.raises(ThreadBusyError):
            thread.resume({second.id: True})
        shop.release.set()
        running.result()

    assert (thread.resume({third.id: False}).pending, shop.done) == ([second], [1])


@pytest.mark.parametrize("answer", [APPROVE, REJECT], ids=["approve", "reject"])
def test_a_call_whose_answer_was_cancelled_in_the_queue_is_still_pending(shop, make_agent, serve, answer):
    agent = make_agent(shop.refund)
    served = serve(agent)
    [pending] = agent.thread("t", user="ana").run(refunds(5)).pending

    answer_and_cancel(served, {pending.id: answer})

    assert ([each.id for each in loops.call(served.states.get("t")).interrupts], shop.done) == ([pending.id], [])
    with pytest.raises(ConflictError, match="A call is pending"):
        loops.call(served.states.update(ANA, "t", {}))


def test_an_operators_update_does_not_let_a_rejected_call_run_unasked(shop, make_agent, serve):
    rule = {"asks": True}
    agent = make_agent(tool(shop.refund, effect=True, approval=lambda args, context: rule["asks"]))
    thread = agent.thread("t", user="ana")
    [pending] = thread.run(refunds(5)).pending
    answer_and_cancel(serve(agent), {pending.id: REJECT})

    agent.graph.update_state(config(), {"messages": [thread.messages()[-1]]}, as_node="model")
    rule["asks"] = False  # A rule about office hours or a day's total changes its mind like this.
    thread.resume()

    assert shop.done == []


def test_a_copy_is_warned_of_a_call_that_the_original_ran_after_it_was_made(shop, make_agent, serve):
    agent = make_agent(tool(shop.refund, effect=True))
    served = serve(agent)
    [pending] = agent.thread("t", user="ana").run(refunds(5)).pending
    approving = served.answer({pending.id: APPROVE})
    original = loops.call(threads.get_details(agent.host.database, "t", "ana"))
    copy = agent.thread(loops.call(served.states.copy(ANA, original)).id, user="ana")
    served.start()
    served.join(approving)

    [again] = copy.run(refunds(5)).pending

    assert (shop.done, "Already done: refund" in again.description) == ([5], True)


@pytest.fixture
def repeat_writes(monkeypatch):
    """From this call on, all database work is done twice, as when a connection breaks just after its commit."""
    run = Database.run

    async def run_twice(database, work, **options):
        async def twice(connection):
            await work(connection)
            return await work(connection)

        return await run(database, twice if loops.on_main_loop() else work, **options)

    return lambda: monkeypatch.setattr(Database, "run", run_twice)


@pytest.mark.parametrize(
    ("effect", "answer", "done", "events"),
    [
        (True, True, [5], ["asked", "approved", "started", "succeeded"]),
        ("transaction", Edit({"amount": 2}), [2], ["asked", "edited", "started", "succeeded"]),
        (True, False, [], ["asked", "rejected"]),
        (False, "message", [], ["asked", "declined"]),
    ],
)
def test_every_write_of_an_approval_can_be_repeated(shop, repeat_writes, effect, answer, done, events):
    thread = shop.thread(effect=effect)
    repeat_writes()
    thread.run(refunds(5))

    if answer == "message":
        thread.run("Never mind")
    else:
        thread.resume([answer])

    assert (shop.done, [event for event, _ in shop.history()]) == (done, events)


def test_settling_an_outcome_can_be_repeated(bank, shop, repeat_writes):
    bank.thread(bank.pay).call("pay", {"amount": 7})
    repeat_writes()

    loops.call(audit.settle(shop.graph.host.database, str(shop.audit()[0].key), "failed", by="op"))

    assert shop.history() == [("started", None), ("unknown", None), ("failed", "op")]
