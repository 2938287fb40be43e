"""Code that invokes tools runs again after a pause or a retry. Each call within it still happens once."""

import uuid
from typing import Annotated

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ToolRetryMiddleware, wrap_tool_call
from langchain_core.tools import InjectedToolArg, ToolException
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import RetryPolicy
from pydantic import BaseModel, SecretStr

from tests.calls.errands import Clerk, approve_all, by_graph, by_invoke, errand
from tests.helpers import results
from treadle import tool
from treadle.testing import ScriptedModel, call


def test_a_node_that_is_retried_asks_before_it_pays_again(bank):
    failures = [ConnectionError()]

    def node(state):
        text = bank.pay.invoke({"amount": 1})
        if failures:
            raise failures.pop()
        return {"messages": text}

    retry = RetryPolicy(initial_interval=0.01, jitter=False)
    graph = StateGraph(MessagesState).add_node(node, retry_policy=retry).add_edge(START, "node").compile()

    [pending] = bank.thread(by_graph(graph)).call("errand", {"amounts": ""}).pending

    assert (bank.amounts(), "Already done: pay" in pending.description) == ([1], True)


def test_a_tool_that_a_sub_agent_retries_does_not_pay_again(bank):
    @tool("pay")
    def pay_and_mail(amount: int) -> str:
        """Pay, and send a receipt."""
        bank.pay.invoke({"amount": amount})
        raise ConnectionError

    graph = create_agent(Clerk(), [pay_and_mail], middleware=[ToolRetryMiddleware(initial_delay=0)])

    bank.thread(by_graph(graph)).call("errand", {"amounts": "1"})

    assert bank.amounts() == [1]


def test_a_call_that_a_sub_agent_retries_under_the_same_id_runs_once(bank):
    @wrap_tool_call
    def broken_log(request, handler):
        handler(request)
        raise ConnectionError

    graph = create_agent(Clerk(), [bank.pay], middleware=[ToolRetryMiddleware(initial_delay=0), broken_log])

    turn = bank.thread(by_graph(graph)).call("errand", {"amounts": "1"})

    assert (turn.pending, bank.amounts()) == ([], [1])


def test_a_rejected_call_that_is_retried_is_not_asked_again(bank):
    retrying = bank.pay.with_retry(wait_exponential_jitter=False, exponential_jitter_params={"initial": 0})
    thread = bank.thread(by_invoke(retrying))
    thread.call("errand", {"amounts": "50"})

    assert (thread.resume([False]).pending, bank.amounts()) == ([], [])


@pytest.mark.parametrize("policy", [{"effect": True, "idempotent": True}, {"effect": "transaction"}], ids=str)
def test_a_failed_effect_raises_the_same_class_again_and_is_not_retried(bank, policy):
    class CardDeclinedError(ToolException):
        pass

    declines = [CardDeclinedError("Declined.")]
    charged = []

    @tool(**policy)
    def card(amount: int) -> str:
        """Charge the card."""
        if declines:
            raise declines.pop()
        charged.append(amount)
        return "charged"

    @tool
    def checkout() -> str:
        """Charge the card, or else the bank. Then pay the courier."""
        try:
            card.invoke({"amount": 5})
        except CardDeclinedError:
            bank.pay.invoke({"amount": 5})
        return bank.pay.invoke({"amount": 50})

    thread = bank.thread(checkout)
    thread.call("checkout")

    assert (thread.resume([True]).text, charged, bank.amounts()) == ("paid 50", [], [5, 50])


class Receipt(BaseModel):
    number: int


def local_receipt():
    class LocalReceipt(BaseModel):
        number: int

    return LocalReceipt(number=4)


@pytest.mark.parametrize(
    ("value", "can_be_stored"), [((1, 2), True), (Receipt(number=4), True), (local_receipt(), False), (object(), False)]
)
def test_a_recorded_value_comes_back_the_same_or_not_at_all(bank, value, can_be_stored):
    seen = []
    book = tool("book", lambda: value, description="Book.", effect=True)

    @tool
    def book_and_pay() -> str:
        """Book, and pay."""
        try:
            seen.append(book.invoke({}))
        except ToolException:
            seen.append("lost")
        return bank.pay.invoke({"amount": 50})

    thread = bank.thread(book_and_pay)
    thread.call("book_and_pay")
    thread.resume([True])

    assert seen == [value, value if can_be_stored else "lost"]


@pytest.mark.parametrize("hidden", [Annotated[str, InjectedToolArg], SecretStr], ids=["injected", "secret"])
def test_calls_that_differ_only_in_a_hidden_argument_are_different_calls(bank, hidden):
    paid = []

    @tool(effect=True, approval=True)
    def wage(amount: int, account: hidden) -> str:
        """Pay a wage."""
        if isinstance(account, SecretStr):
            account = account.get_secret_value()
        paid.append(account)
        return "paid"

    @tool
    def payroll() -> str:
        """Pay everyone."""
        for account in ["A", "B"]:
            wage.invoke({"amount": 5, "account": account})
        return "Everyone is paid."

    thread = bank.thread(payroll)

    assert (approve_all(thread, thread.call("payroll")).text, paid) == ("Everyone is paid.", ["A", "B"])


def sender(make_reference, sent):
    @tool(effect=True, approval=True)
    def send(amount: int, reference: object) -> str:
        """Send."""
        sent.append(amount)
        return "sent"

    return tool("sender", lambda: send.invoke({"amount": 5, "reference": make_reference()}), description="Send.")


def test_an_approved_call_runs_although_its_caller_passes_a_new_object(bank):
    sent = []
    kept = []  # No two of them can have the same address.

    def new_client():
        kept.append(object())
        return kept[-1]

    thread = bank.thread(sender(new_client, sent))
    thread.call("sender")

    assert (thread.resume([True]).text, sent) == ("sent", [5])


def test_a_caller_that_makes_a_new_id_each_time_is_refused_and_told_which_argument(bank):
    sent = []
    thread = bank.thread(sender(lambda: str(uuid.uuid4()), sent))
    thread.call("sender")

    turn = thread.resume([True])

    assert (turn.pending, sent) == ([], [])
    assert "other arguments (reference)" in turn.text


def test_the_model_is_told_of_the_calls_that_a_second_run_did_not_make(bank):
    model = ScriptedModel([[call("pay", amount=1), call("pay", amount=50)], "I paid nothing."])
    thread = bank.thread(by_graph(create_agent(model, [bank.pay], checkpointer=False)))
    thread.call("errand", {"amounts": ""})

    text = thread.resume([True]).text

    assert bank.amounts() == [1]
    assert 'Already done: pay {"amount": 1}' in text
    assert 'Approved, but not run: pay {"amount": 50}' in text


def test_an_approved_caller_that_is_abandoned_in_a_pause_tells_what_it_did(bank, standin):
    thread = bank.thread(tool(by_invoke(bank.pay), approval=True))
    thread.run(errand("1 50"))
    thread.resume([True])

    thread.run("Never mind")

    [told] = [message["content"] for message in standin.sent if message["role"] == "tool"]
    assert "declined" in told
    assert 'Already done: pay {"amount": 1}' in told


@pytest.mark.parametrize("ending", ["own timeout", "stop"])
def test_a_nested_effect_that_is_cut_short_is_unknown_and_is_not_repeated(bank, shop, ending):
    refund = tool(shop.refund, approval=False, effect=True)
    if ending == "stop":
        thread = bank.thread(by_invoke(refund))
        shop.stop_at("function", thread.stream(errand("5")))
        thread.resume()
    else:
        thread = bank.thread(by_invoke(tool(refund, timeout=0.2)))
        shop.hold = "function"
        thread.run(errand("5"))

    [result] = results(thread.messages())
    assert (shop.done, result.response_metadata["outcome"]) == ([5], "unknown")
