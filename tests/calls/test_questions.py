"""Approvals beside a tool's own `interrupt()`, and beside middleware that answers for a tool."""

import pytest
from langchain.agents.middleware import wrap_tool_call
from langchain_core.messages import ToolMessage
from langgraph.types import interrupt

from tests.calls.refunds import refunds
from tests.helpers import config
from tests.standin import calls, script
from treadle import tool


@tool
def ask_day() -> str:
    """Ask for a day."""
    return interrupt("Which day?")


def test_questions_are_listed_in_the_order_of_their_calls_until_each_is_answered(shop, make_agent):
    agent = make_agent(ask_day, shop.refund)
    thread = agent.thread("t", user="ana")
    thread.run(script(calls(("refund", {"amount": 1}), ("refund", {"amount": 2}), ("ask_day", {}))))

    first, second, question = thread.pending()
    assert (first.args, second.args, question.name) == ({"amount": 1}, {"amount": 2}, "interrupt")
    assert [each.id for each in agent.graph.get_state(config()).interrupts] == [first.id, second.id, question.id]

    thread.resume({question.id: "Monday", first.id: True})
    assert thread.pending() == [second]
    assert [each.id for each in agent.graph.get_state(config()).interrupts] == [second.id]


def test_a_tool_may_ask_its_own_questions_around_a_nested_approval(bank):
    @tool
    def ask_and_pay() -> str:
        """Ask, pay, and ask again."""
        return " ".join([interrupt("First?"), bank.pay.invoke({"amount": 50}), interrupt("Second?")])

    thread = bank.thread(ask_and_pay)
    turn = thread.call("ask_and_pay")

    for answer in ["before", True, "after"]:
        turn = thread.resume([answer])

    assert (turn.text, bank.amounts()) == ("before paid 50 after", [50])


@pytest.mark.parametrize("is_answered", [True, False])
def test_an_approved_tool_that_asks_a_question_stays_approved_and_is_not_previewed_again(shop, make_agent, is_answered):
    book = tool(ask_day, approval=True, preview=lambda args, context: f"The fee is {shop.fee}.")
    thread = make_agent(book).thread("t", user="ana")
    thread.call("ask_day")
    thread.resume([True])
    assert shop.audit()[0].outcome == "approved"
    shop.fee = "2000"

    if is_answered:
        assert (thread.resume(["Monday"]).text, shop.audit()[0].outcome) == ("Monday", "succeeded")
    else:
        thread.run("Never mind")
        assert (shop.audit()[0].outcome, thread.pending()) == ("approved", [])


def test_an_approved_call_that_middleware_answers_is_closed_in_the_audit(shop, make_agent):
    @wrap_tool_call
    def block(request, handler):
        return ToolMessage("Blocked.", tool_call_id=request.tool_call["id"], status="error")

    thread = make_agent(shop.refund, middleware=[block]).thread("t", user="ana")
    thread.run(refunds(5))

    assert thread.resume([True]).text == "done"
    assert (shop.done, shop.audit()[0].outcome) == ([], "withdrawn")
