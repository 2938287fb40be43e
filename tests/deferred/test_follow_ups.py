"""What a worker does for a user who is away, and for one whose thread staff hold."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain.agents import create_agent
from langgraph.types import Command

from tests.deferred.conftest import SAM, kinds, outcomes, tell
from tests.deferred.test_reviews import refunding
from tests.helpers import ANA, eventually
from tests.runs.driving import HELD_TURN, Gate, closed, submit
from tests.standin import calls, script
from treadle import Agent, Context, ToolRuntime, loops, tool
from treadle.deferred import work
from treadle.errors import ConflictError, LeaseLostError
from treadle.graph import budgets
from treadle.host import delivery, held
from treadle.runs.run import RunOptions
from treadle.store import keys, threads
from treadle.testing import ScriptedModel, call


def decide(service, answer=True):
    [request] = service.agents.default.agent.approvals(context=SAM)
    return loops.call(loops.call(service.find_decider(SAM, request.id)).decide(answer))


def test_the_agent_tells_the_customer_once_whatever_they_send_meanwhile(make_agent, till, serve, rest, sql):
    gate = Gate()
    agent = make_agent(till.refund, gate.tool, limits={"model_steps": 2})
    service = serve(agent)
    serve(make_agent(till.refund, gate.tool, limits={"model_steps": 2}))
    thread = agent.thread("t", user="ana")

    closed(service, submit(service, refunding(201)))
    decide(service)
    rest()
    assert (kinds(thread.messages())[4:], thread.messages()[-1].text) == (["approval", "ai"], "done")

    closed(service, submit(service, refunding(202)))
    submit(service, HELD_TURN)
    eventually(lambda: gate.entered)
    decide(service)
    eventually(lambda: sql("SELECT 1 FROM treadle.runs WHERE purpose = 'call' AND status = 'pending'"))
    submit(service, "Hello?", strategy="rollback")
    rest()
    assert kinds(thread.messages())[10:] == ["approval", "human", "ai"]
    assert (till.paid, sql("TABLE treadle.schedules")) == ([("ana", 201), ("ana", 202)], [])


def test_an_update_waits_for_a_pending_call_and_expiry_needs_no_one(make_agent, till, serve, rest, sql):
    agent = make_agent(till.refund)
    service = serve(agent)
    thread = agent.thread("t", user="ana")
    closed(service, submit(service, refunding(201)))
    closed(service, submit(service, refunding(5)))

    sql("UPDATE treadle.approvals SET expires_at = now() WHERE is_deferred")
    sql("UPDATE treadle.schedules SET due_at = now()")
    rest()
    assert (outcomes(thread), len(thread.pending())) == (["expired"], 1)

    thread.resume([True])
    rest()
    assert kinds(thread.messages())[5:] == ["ai", "tool", "approval", "ai"]
    assert (till.paid, sql("TABLE treadle.schedules")) == ([("ana", 5)], [])


def test_nothing_starts_for_a_revoked_key_but_its_thread_is_told(make_agent, till, serve, rest, standin):
    agent = make_agent(till.refund)
    service = serve(agent)
    key = loops.call(keys.create(agent.host.database, ANA))
    closed(service, submit(service, refunding(201), key_id=key.rpartition("_")[0]))
    loops.call(keys.revoke(agent.host.database, key))

    decide(service)
    rest()
    thread = agent.thread("t", user="ana")
    assert (outcomes(thread), kinds(thread.messages())[-1]) == (["refused"], "approval")
    assert (till.paid, len(standin.requests)) == ([], 2)


def test_a_worker_resumes_a_turn_that_paused_for_review(make_agent, till, serve, rest):
    @tool
    def settle(runtime: ToolRuntime) -> str:
        """Settle a claim."""
        return till.refund.invoke({"amount": 201, "runtime": runtime})

    agent = make_agent(settle)
    service = serve(agent)
    closed(service, submit(service, script(calls(("settle", {})), "Settled.")))
    decide(service)
    rest()

    assert [message.text for message in agent.thread("t", user="ana").messages()[2:]] == ["Refunded 201.", "Settled."]


def test_a_paused_turn_that_cannot_go_on_as_its_owner_ends_in_an_error(make_agent, till, serve, rest, sql):
    @tool
    def settle(runtime: ToolRuntime) -> str:
        """Settle a claim."""
        return till.refund.invoke({"amount": 201, "runtime": runtime})

    agent = make_agent(settle)
    service = serve(agent)
    key = loops.call(keys.create(agent.host.database, ANA))
    closed(service, submit(service, script(calls(("settle", {}))), key_id=key.rpartition("_")[0]))
    loops.call(keys.revoke(agent.host.database, key))
    decide(service)
    rest()

    [run] = sql("SELECT status, error FROM treadle.runs WHERE purpose = 'answer'")
    assert (run["status"], run["error"]["error"], till.paid) == ("error", "RevokedError", [])
    assert agent.thread("t", user="ana").run(script("Hello.")).text == "Hello."


def test_a_graph_of_ones_own_replies_too_and_a_copy_carries_no_request(database, till, serve, rest):
    model = ScriptedModel([call("refund", amount=201), "It is waiting.", "It is done."])
    with Agent.from_graph(create_agent(model, [till.refund])) as agent:
        service = serve(agent)
        closed(
            service, loops.call(service.submit(ANA, "t", RunOptions(create_thread="kept"), input={"messages": ["Hi"]}))
        )
        original = loops.call(threads.get_details(agent.host.database, "t", "ana"))
        copy = agent.thread(loops.call(service.agents.default.states.copy(ANA, original)).id, user="ana")
        decide(service)
        rest()

        messages = agent.thread("t", user="ana").messages()
        assert (kinds(messages)[4:], messages[-1].text) == (["approval", "ai"], "It is done.")
        assert (copy.approvals(), outcomes(copy), kinds(copy.messages())[4:]) == ([], ["withdrawn"], ["approval"])
        assert till.paid == [("ana", 201)]
        loops.call(service.stop())


def test_a_copy_hears_of_a_call_that_is_running_and_of_one_whose_update_has_not_entered(make_agent, serve):
    copies = []

    def copy():
        original = loops.call(threads.get_details(agent.host.database, "t", "ana"))
        copies.append(agent.thread(loops.call(states.copy(ANA, original)).id, user="ana"))

    @tool(effect=True, approver="refunds:approve")
    def refund(amount: int) -> str:
        """Refund an amount."""
        with ThreadPoolExecutor() as outside_the_run:
            outside_the_run.submit(copy).result()
        return "Refunded."

    agent = make_agent(refund)
    service = serve(agent, worker=False)
    states = service.agents.default.states
    thread = agent.thread("t", user="ana")
    thread.run(refunding(500))
    [request] = thread.approvals()
    agent.decide(request.id, True, context=SAM)
    copy()
    thread.run("Well?")
    copy()

    assert [outcomes(each) for each in copies] == [["withdrawn"], ["succeeded"], []]
    for each in copies:
        each.run("And here?")
        assert kinds(each.messages()).count("approval") == 1


def test_a_held_thread_keeps_messages_and_pending_calls_until_it_is_handed_back(
    make_agent, till, serve, rest, sql, standin
):
    agent = make_agent(till.refund)
    service = serve(agent)
    thread = agent.thread("t", user="ana")

    closed(service, submit(service, refunding(5)))
    [pending] = thread.pending()
    sql("INSERT INTO treadle.handoffs (thread_id, user_id, held_by, held_until) VALUES ('t', 'ana', 'sam', 'infinity')")
    tell(agent)
    assert closed(service, submit(service, "Good.")).status == "success"
    assert thread.run("One more thing.").text == ""
    with pytest.raises(ConflictError, match="staff holds"):
        thread.resume([True])
    with pytest.raises(ConflictError, match="staff holds"):
        loops.call(service.submit(ANA, "t", RunOptions(), command=Command(resume={"decisions": [{"type": "approve"}]})))
    rest()
    assert (thread.pending(), len(standin.requests)) == ([pending], 1)

    sql("DELETE FROM treadle.handoffs")
    thread.resume([True])
    rest()
    assert kinds(thread.messages()) == ["human", "ai", "tool", "staff", "human", "human", "ai"]
    assert standin.requests[-1]["body"]["messages"][-1]["content"] == "One more thing."


def test_a_hand_back_while_a_message_is_being_kept_does_not_delay_its_reply(make_agent, till, sql, monkeypatch):
    async def keep_after_hand_back(*arguments):
        await staff.ahand_back("t")
        await keep(*arguments)

    agent = make_agent(till.refund)
    thread = agent.thread("t", user="ana")
    thread.run("Hello")
    staff = agent.staff(Context("sam", permissions={"threads:staff"}))
    staff.take_over("t")
    keep = held._keep
    monkeypatch.setattr(held, "_keep", keep_after_hand_back)
    thread.run("Anyone?")

    assert sql("SELECT kind FROM treadle.schedules WHERE due_at <= now()") == [{"kind": "updates"}]


@pytest.mark.parametrize("effect", [True, "transaction"])
def test_the_call_its_update_and_the_reply_each_happen_once_across_crashes(
    make_agent, serve, rest, monkeypatch, effect
):
    @tool(effect=effect, approver="refunds:approve")
    async def pay(runtime: ToolRuntime) -> str:
        """Pay."""
        paid.append(runtime.context.user_id)
        return "Paid."

    def crash_once_after(module, name):
        real = getattr(module, name)

        async def crash(*arguments, **options):
            monkeypatch.setattr(module, name, real)
            await real(*arguments, **options)
            raise LeaseLostError("The worker has died.")

        monkeypatch.setattr(module, name, crash)

    paid = []
    agent = make_agent(pay)
    service = serve(agent)
    thread = agent.thread("t", user="ana")
    thread.call("pay")
    crash_once_after(work.deferred_call, "execute")
    crash_once_after(work, "_store_report")
    crash_once_after(delivery, "finish")
    crash_once_after(budgets, "check")
    decide(service)
    rest()

    assert (paid, outcomes(thread), kinds(thread.messages())[2:]) == (["ana"], ["succeeded"], ["approval", "ai"])
