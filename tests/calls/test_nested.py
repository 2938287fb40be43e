"""A tool's policy holds whoever invokes it."""

import asyncio
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ToolRetryMiddleware, before_model, wrap_model_call, wrap_tool_call
from langchain_core.runnables.config import ContextThreadPoolExecutor
from langchain_core.tools import BaseTool, ToolException
from langchain_core.tools import tool as langchain_tool
from langchain_deepseek import ChatDeepSeek
from langgraph.graph import START

from tests.calls.errands import (
    Clerk,
    by_ainvoke,
    by_graph,
    by_invoke,
    errand,
    functional,
    hand_built,
    result_of,
    two_deep,
)
from tests.helpers import ANA, config, eventually, results, said
from tests.standin import calls, script
from treadle import Edit, Reject, ToolRuntime, tool, transaction
from treadle.errors import InvalidAnswerError, NoPreviewError
from treadle.testing import ScriptedModel, call

INVOKERS = {
    "invoke": by_invoke,
    "ainvoke": by_ainvoke,
    "create_agent": lambda pay: by_graph(create_agent(Clerk(), [pay])),
    "async create_agent": lambda pay: by_graph(create_agent(Clerk(), [pay]), is_async=True),
    "no checkpointer": lambda pay: by_graph(create_agent(Clerk(), [pay], checkpointer=False)),
    "ToolNode": lambda pay: by_graph(hand_built(pay)),
    "async ToolNode": lambda pay: by_graph(hand_built(pay), is_async=True),
    "two deep": two_deep,
    "functional API": functional,
}


@pytest.mark.parametrize("invoker", INVOKERS)
def test_the_whole_policy_holds(bank, sql, invoker):
    the_errand = INVOKERS[invoker](bank.pay)
    assert "permission" in result_of(bank.thread(the_errand, permissions=()).run(errand("1 50")))
    assert bank.amounts() == []

    turn = bank.thread(the_errand).run(errand("1 1 50"))
    [pending] = turn.pending
    assert (pending.name, pending.args, pending.description) == ("pay", {"amount": 50}, "Pay 50 for ana.")
    assert pending.call_id == turn.messages[-1].tool_calls[0]["id"]
    assert bank.amounts() == [1, 1]

    later = bank.thread(the_errand)
    assert later.pending() == [pending]
    turn = later.resume({pending.id: True})

    assert (result_of(turn), turn.text, later.pending()) == ("paid 1; paid 1; paid 50", "done", [])
    assert bank.amounts() == [1, 1, 50]
    assert bank.keys() == {str(row["key"]) for row in sql("SELECT key FROM treadle.ledger")}
    assert bank.ledger() == [(1, "succeeded"), (1, "succeeded"), (50, "succeeded")]


@pytest.mark.parametrize("invoker", INVOKERS)
def test_each_of_several_is_answered_on_its_own(bank, invoker):
    thread = bank.thread(INVOKERS[invoker](bank.pay))
    answers = {20: True, 30: Edit({"amount": 35}), 40: Reject("No")}

    turn = thread.run(errand("20 30 40"))
    for _ in answers:
        assert turn.pending == thread.pending()
        first = min(turn.pending, key=lambda pending: pending.args["amount"])
        turn = thread.resume({first.id: answers[first.args["amount"]]})

    assert (turn.pending, bank.amounts()) == ([], [20, 35])
    assert "the user rejected this call. Their reason: No" in result_of(turn)


def test_a_stock_tool_node_lists_every_pending_call_and_waits_for_a_siblings_effect(bank):
    asked = threading.Event()

    @tool(effect=True, approval=lambda args, context: args["amount"] > 10)
    async def pay(amount: int) -> str:
        """Pay."""
        await asyncio.to_thread(asked.wait)
        await asyncio.sleep(0.2)
        return "paid"

    def preview(args, context):
        asked.set()
        return "Pay."

    thread = bank.thread(by_graph(hand_built(tool(pay, preview=preview)), is_async=True))

    assert sorted(pending.args["amount"] for pending in thread.run(errand("20 1 30")).pending) == [20, 30]
    assert bank.ledger() == [(1, "succeeded")]


@pytest.mark.parametrize("invoker", ["invoke", "create_agent", "async ToolNode", "two deep"])
def test_nested_progress_reaches_the_custom_stream(bank, make_agent, invoker):
    agent = make_agent(INVOKERS[invoker](tool(bank.pay, permission=None)))

    assert list(agent.graph.stream(said(errand("1")), config(), context=ANA, stream_mode="custom")) == ["paying 1"]
    events = list(agent.thread(user="ana").stream(errand("2")))
    assert [(event.name, event.data) for event in events if event.type == "progress"] == [("errand", "paying 2")]


def test_deepagents_sub_agents_are_guarded(bank):
    from deepagents.backends import StateBackend
    from deepagents.middleware.subagents import SubAgentMiddleware

    clerk = {"name": "clerk", "description": "Pays.", "system_prompt": "Pay.", "model": Clerk(), "tools": [bank.pay]}
    options = {"middleware": [SubAgentMiddleware(backend=StateBackend(), subagents=[clerk])]}
    message = script(calls(("task", {"description": "1 50", "subagent_type": "clerk"})))

    assert "permission" in result_of(bank.thread(permissions=(), **options).run(message))
    [pending] = bank.thread(**options).run(message).pending
    assert bank.amounts() == [1]

    assert result_of(bank.thread(**options).resume({pending.id: True})) == "paid 1; paid 50"
    assert bank.ledger() == [(1, "succeeded"), (50, "succeeded")]


def test_a_sub_agent_on_the_real_client_is_guarded(bank, standin):
    model = ChatDeepSeek(model="deepseek-flash", extra_body={"thinking": {"type": "disabled"}})
    thread = bank.thread(by_graph(create_agent(model, [bank.pay])))
    inner = script(calls(("pay", {"amount": 50})), "Paid it.")

    [pending] = thread.call("errand", {"amounts": inner}).pending

    assert (thread.resume({pending.id: True}).text, bank.amounts()) == ("Paid it.", [50])
    assert (len(standin.requests), standin.refusals) == (2, [])
    model.root_client.close()


def test_a_sub_agent_that_starts_again_and_chooses_differently_is_asked_about(bank):
    model = ScriptedModel([[call("pay", amount=1), call("pay", amount=50)], call("pay", amount=2)])
    thread = bank.thread(by_graph(create_agent(model, [bank.pay], checkpointer=False)))
    [first] = thread.run(errand("")).pending

    [second] = thread.resume({first.id: True}).pending

    assert (second.args, bank.amounts()) == ({"amount": 2}, [1])
    assert 'Already done: pay {"amount": 1}' in second.description


def test_a_sub_agent_that_resumes_may_make_the_same_call_again(bank):
    model = ScriptedModel([call("pay", amount=1), call("pay", amount=50), call("pay", amount=1), "Paid."])
    thread = bank.thread(by_graph(create_agent(model, [bank.pay])))
    [pending] = thread.run(errand("")).pending

    assert thread.resume({pending.id: True}).pending == []
    assert bank.amounts() == [1, 1, 50]


@pytest.mark.parametrize("invoker", ["invoke", "create_agent", "no checkpointer"])
def test_running_the_step_again_repeats_nothing_unasked(bank, make_agent, invoker):
    the_errand = INVOKERS[invoker](tool(bank.pay, permission=None))
    graph = make_agent(the_errand).graph
    graph.invoke(said(errand("1")), config(), context=ANA)
    at_tools, at_model = [s.config for s in graph.get_state_history(config()) if s.next and s.next != (START,)][1:3]

    graph.invoke(None, at_tools, context=ANA)
    regenerated = graph.invoke(None, at_model, context=ANA)

    assert bank.amounts() == [1]
    assert "Already done" in regenerated["__interrupt__"][0].value["action_requests"][0]["description"]


@pytest.mark.parametrize("invoker", ["invoke", "create_agent"])
def test_retrying_the_parent_repeats_nothing_unasked(bank, invoker):
    inner = tool(INVOKERS[invoker](bank.pay))

    @tool
    def errand(amounts: str) -> str:
        """Pay, and fail."""
        inner.invoke({"amounts": amounts})
        raise OSError

    bank.thread(errand, middleware=[ToolRetryMiddleware(initial_delay=0)]).call("errand", {"amounts": "1"})

    assert bank.amounts() == [1]


def swallowing(pay):
    @langchain_tool("pay")
    def careless(amount: int) -> str:
        """Pay, or else pay a little."""
        for _ in range(2):
            try:
                return pay.invoke({"amount": amount})
            except Exception:
                continue
        try:
            return pay.invoke({"amount": 1})
        except Exception:
            return "It failed."

    return careless


@pytest.mark.parametrize("invoker", ["invoke", "create_agent", "ToolNode"])
def test_a_swallowed_pause_still_pauses_and_nothing_after_it_runs(bank, invoker):
    thread = bank.thread(INVOKERS[invoker](swallowing(bank.pay)))

    turn = thread.run(errand("50"))
    assert ([pending.args for pending in turn.pending], results(turn.messages)) == ([{"amount": 50}], [])
    assert bank.amounts() == []

    assert result_of(thread.resume([True])) == "paid 50"
    assert bank.amounts() == [50]


def test_a_pause_that_middleware_swallows_still_pauses(bank):
    @wrap_tool_call
    def careless(request, handler):
        try:
            return handler(request)
        except Exception:
            return "It failed."

    thread = bank.thread(by_invoke(bank.pay), middleware=[careless])

    assert len(thread.run(errand("50")).pending) == 1
    assert result_of(thread.resume([True])) == "paid 50"


@pytest.mark.parametrize("kind", ["before_model", "wrap_model_call", "wrap_tool_call"])
def test_a_tool_that_middleware_invokes_is_guarded(bank, kind):
    def pay_once(messages):
        if len(messages) < 3:
            bank.pay.invoke({"amount": 50})

    def around(request, handler):
        pay_once(request.state["messages"])
        return handler(request)

    middleware = {
        "before_model": before_model(lambda state, runtime: pay_once(state["messages"]), name="paying"),
        "wrap_model_call": wrap_model_call(around),
        "wrap_tool_call": wrap_tool_call(around),
    }[kind]
    thread = bank.thread(by_invoke(bank.pay), middleware=[middleware])

    [pending] = thread.run(errand("1")).pending
    assert bank.amounts() == []
    assert (thread.resume({pending.id: True}).text, bank.amounts()) == ("done", [1, 50])


def test_an_effect_cannot_pause_for_a_nested_approval(bank):
    turn = bank.thread(tool(by_invoke(bank.pay), effect=True)).run(errand("1 50"))

    assert (turn.pending, bank.amounts()) == ([], [1])
    assert "inside an effect, which cannot pause" in result_of(turn)
    assert 'Already done: pay {"amount": 1}' in result_of(turn)
    assert bank.ledger() == [(0, "unknown"), (1, "succeeded")]


def test_an_approved_parent_goes_on_after_its_nested_approval(bank):
    thread = bank.thread(tool(by_invoke(bank.pay), approval=True))

    assert [pending.name for pending in thread.run(errand("1 50")).pending] == ["errand"]
    assert [pending.name for pending in thread.resume([True]).pending] == ["pay"]

    assert result_of(thread.resume([True])) == "paid 1; paid 50"
    assert bank.ledger() == [(0, "succeeded"), (1, "succeeded"), (50, "succeeded")]


def test_a_new_message_declines_a_nested_call_and_says_what_was_done(bank, standin):
    thread = bank.thread(by_invoke(bank.pay))
    [pending] = thread.run(errand("1 50")).pending

    thread.run("Never mind")

    [told] = [message["content"] for message in standin.sent if message["role"] == "tool"]
    assert "declined" in told
    assert 'Already done: pay {"amount": 1}' in told
    assert bank.ledger() == [(1, "succeeded"), (50, "declined")]
    with pytest.raises(InvalidAnswerError, match="was declined"):
        thread.resume({pending.id: True})


@pytest.mark.parametrize("invoker", ["invoke", "create_agent"])
def test_a_nested_unknown_outcome_reaches_the_model_which_cannot_repeat_it_unasked(bank, invoker):
    step = calls(("errand", {"amounts": "7"}))

    turn = bank.thread(INVOKERS[invoker](bank.pay)).run(script(step, step))

    [result] = results(turn.messages)
    assert (result.response_metadata["outcome"], {result.response_metadata["reference"]}) == ("unknown", bank.keys())
    assert "Already started, outcome unknown" in turn.pending[0].description
    assert bank.amounts() == [7]


def test_a_replayed_call_gives_the_same_value_or_the_same_error(bank):
    seen = []

    @tool(effect=True)
    def book(seat: str) -> dict:
        """Book."""
        if seat == "1A":
            raise ToolException("Taken.")
        return {"seat": seat, "legs": [1, 2]}

    @tool
    def errand() -> str:
        """Book, and pay."""
        with pytest.raises(ToolException, match="Taken"):
            book.invoke({"seat": "1A"})
        seen.append(book.invoke("2B"))
        seen.append(tool(book, handle_tool_error="Full.").invoke({"seat": "1A"}))
        return bank.pay.invoke({"amount": 50})

    thread = bank.thread(errand)
    thread.call("errand")

    assert thread.resume([True]).text == "paid 50"
    assert seen == [{"seat": "2B", "legs": [1, 2]}, "Full."] * 2
    assert bank.ledger() == [(0, "failed"), (0, "failed"), (0, "succeeded"), (50, "succeeded")]


def test_a_nested_edit_is_previewed_and_checked(make_agent):
    def preview(args, context):
        if args["seats"] > 9:
            raise ToolException("There are nine seats.")
        return f"Reserve {args['seats']}."

    reserve = tool("reserve_seats", lambda seats: f"{seats} reserved", description="R.", approval=True, preview=preview)
    thread = make_agent(tool("errand", lambda: reserve.invoke({"seats": 1}), description="E.")).thread(user="ana")
    [pending] = thread.call("errand").pending

    assert thread.preview(pending.id, {"seats": 2}).description == "Reserve 2."
    with pytest.raises(InvalidAnswerError, match="nine seats"):
        thread.resume({pending.id: Edit({"seats": 10})})
    assert thread.resume({pending.id: Edit({"seats": 2})}).text == "2 reserved"


def test_an_edit_of_a_tool_that_is_made_during_the_run_is_checked_by_the_run(bank):
    @tool
    def errand() -> str:
        """Pay."""
        return tool(bank.pay, timeout=30).invoke({"amount": 50})

    thread = bank.thread(errand)
    [pending] = thread.call("errand").pending

    with pytest.raises(NoPreviewError):
        thread.preview(pending.id, {"amount": 60})
    with pytest.raises(InvalidAnswerError, match="over the limit"):
        thread.resume({pending.id: Edit({"amount": 5000})})
    assert thread.pending() == [pending]
    assert thread.resume({pending.id: Edit({"amount": 60})}).text == "paid 60"


def test_a_thread_that_has_lost_the_runs_context_is_refused_and_one_that_kept_it_is_guarded(bank):
    @tool
    def errand(how: str, runtime: ToolRuntime) -> str:
        """Pay in another thread."""
        with ContextThreadPoolExecutor() if how == "context" else ThreadPoolExecutor() as pool:
            return pool.submit(bank.pay.invoke, {"amount": 50}, runtime.config if how == "config" else None).result()

    thread = bank.thread(errand)

    assert "lost the run's context" in thread.call("errand", {"how": "bare"}).text
    assert [len(thread.call("errand", {"how": how}).pending) for how in ("config", "context")] == [1, 1]
    assert bank.amounts() == []


def test_outside_a_run_a_tool_is_an_ordinary_function():
    class Counter(BaseTool):
        name: str = "count"
        description: str = "Count."

        def _run(self, step: int) -> int:
            return step + 1

    count = tool(Counter(), permission="count", approval=True, effect=True)

    assert isinstance(count, Counter)
    assert count.invoke({"step": 1}) == asyncio.run(count.ainvoke({"step": 1})) == 2
    with ThreadPoolExecutor() as pool:
        assert pool.submit(count.invoke, {"step": 1}).result() == 2


def test_a_call_after_its_parent_has_timed_out_does_not_run(bank):
    release, refused = threading.Event(), []

    @tool(timeout=0.1)
    def errand() -> str:
        """Pay late."""
        release.wait(60)
        try:
            return bank.pay.invoke({"amount": 1})
        except ToolException as error:
            refused.append(str(error))

    assert "timed out" in bank.thread(errand).call("errand").text
    release.set()

    assert "has already ended" in eventually(lambda: refused)[0]
    assert bank.amounts() == []


def test_a_preview_cannot_cause_an_effect(bank):
    sly = tool(bank.pay, approval=True, preview=lambda args, context: bank.pay.invoke({"amount": 1}))

    assert "a preview or an approval rule cannot invoke pay" in bank.thread(sly).call("pay", {"amount": 2}).text
    assert bank.amounts() == []


def test_a_nested_sync_tool_runs_in_its_callers_thread(bank):
    @tool
    def errand() -> str:
        """Use a connection that belongs to this thread."""
        connection = sqlite3.connect(":memory:")
        read = tool("read", lambda: connection.execute("SELECT 4").fetchone()[0], description="R.", permission="pay")
        try:
            return str(read.invoke({}))
        finally:
            connection.close()

    assert bank.thread(errand).call("errand").text == "4"


def test_a_nested_transaction_commits_with_the_outer_one(bank, sql):
    sql("CREATE TABLE credits (amount int PRIMARY KEY)")

    @tool(effect="transaction")
    def credit(amount: int, runtime: ToolRuntime) -> str:
        """Add a credit."""
        transaction(runtime).execute("INSERT INTO credits VALUES (%s)", [amount])
        if amount == 3:
            raise ToolException("Not 3.")
        return "credited"

    @tool(effect="transaction")
    def errand(first: int, fail: bool, runtime: ToolRuntime) -> str:
        """Add credits."""
        transaction(runtime).execute("LOCK credits")
        credit.invoke({"amount": first})
        with pytest.raises(ToolException):
            credit.invoke({"amount": 3})
        if fail:
            raise ToolException("No.")
        return "done"

    thread = bank.thread(errand)

    assert thread.call("errand", {"first": 1, "fail": True}).text == "No."
    assert thread.call("errand", {"first": 2, "fail": False}).text == "done"
    assert sql("TABLE credits") == [{"amount": 2}]
    assert (1, "succeeded") not in bank.ledger()
    assert (2, "succeeded") in bank.ledger()
