"""One Treadle agent as a tool of another."""

import pytest

from tests.helpers import ANA, config, results, said
from tests.standin import calls, script
from treadle import ToolRuntime, tool
from treadle.errors import DefinitionError
from treadle.testing import ScriptedModel, call


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    @tool(permission="pay", approval=lambda args, context: args["amount"] > 10, effect=True)
    def pay(amount: int, runtime: ToolRuntime) -> str:
        """Pay."""
        runtime.stream_writer({"message": "paying"})
        runtime.store.put(("paid",), str(amount), {"by": runtime.context.user_id})
        paid.append(amount)
        return f"paid {amount}"

    return pay


def asking(*steps, name="billing"):
    return calls((name, {"request": script(*steps)}))


def pays(*amounts):
    return calls(*(("pay", {"amount": amount}) for amount in amounts))


def test_it_runs_as_the_same_user_in_the_parents_thread_and_survives_a_restart(make_agent, pay, paid, standin, sql):
    def support():
        billing = make_agent(pay, system_prompt="You do billing.")
        return make_agent(billing.as_tool("billing", "Handles payments."))

    thread = support().thread("t", user="ana", permissions={"pay"})
    turn = thread.run(script(asking(pays(1, 20, 30), "Two were paid."), "All done."))
    first, second = sorted(turn.pending, key=lambda pending: pending.args["amount"])
    assert (first.name, paid) == ("pay", [1])

    agent = support()
    thread = agent.thread("t", user="ana", permissions={"pay"})
    assert thread.resume({first.id: True}).pending == [second]
    turn = thread.resume({second.id: False})

    assert (turn.text, [result.text for result in results(turn.messages)]) == ("All done.", ["Two were paid."])
    assert (paid, len(standin.requests), standin.refusals) == ([1, 20], 4, [])
    assert standin.requests[1]["body"]["messages"][0]["content"] == "You do billing."
    assert agent.store("ana").get(("paid",), "20").value == {"by": "ana"}
    assert sql("SELECT id FROM treadle.threads") == sql("SELECT DISTINCT thread_id AS id FROM treadle.ledger")


def test_it_is_offered_only_what_the_user_may_use_at_any_depth(make_agent, pay, paid, standin):
    middle = make_agent(make_agent(pay).as_tool("billing", "Pays."))
    agent = make_agent(middle.as_tool("office", "Does paperwork."))
    message = script(asking(asking(pays(20)), name="office"))

    assert agent.thread(user="bob").run(message).pending == []
    assert ["tools" in request["body"] for request in standin.requests[1:4]] == [True, False, False]
    thread = agent.thread(user="ana", permissions={"pay"})
    assert len(thread.run(message).pending) == 1
    assert (thread.resume([True]).text, paid) == ("done", [20])


def test_only_its_progress_reaches_the_user_and_its_tokens_are_counted(make_agent, pay):
    agent = make_agent(make_agent(tool(pay, permission=None)).as_tool("billing", "Pays."))
    message = script(asking(pays(1), "inner"), "outer")

    *events, end = agent.thread(user="ana").stream(message)
    chunks = agent.graph.stream(said(message), config(), context=ANA, stream_mode="messages", subgraphs=True)

    assert "".join(event.text for event in events if event.type == "text") == "outer"
    assert [(event.type, event.name) for event in events if hasattr(event, "name")] == [
        (kind, "billing") for kind in ("call", "progress", "result")
    ]
    assert "".join(message.text for _, (message, _) in chunks if message.type != "tool") == "outer"
    own = sum(message.usage_metadata["total_tokens"] for message in end.turn.messages if message.type == "ai")
    assert end.turn.usage.total_tokens > own


@pytest.mark.parametrize(("limits", "payments"), [({"model_steps": 3}, 2), ({"tool_calls": 4}, 3)])
def test_it_spends_the_parents_budgets(make_agent, pay, paid, limits, payments):
    agent = make_agent(make_agent(pay).as_tool("billing", "Pays."), limits=limits)

    turn = agent.thread(user="ana", permissions={"pay"}).run(script(asking(*[pays(1)] * 9)))

    assert (len(paid), "reached its limit" in turn.text) == (payments, True)


def test_a_failure_of_its_model_is_a_result_that_says_what_was_done(make_agent, pay):
    agent = make_agent(make_agent(pay).as_tool("billing", "Pays."))

    turn = agent.thread(user="ana", permissions={"pay"}).run(script(asking(pays(1), {"status": 402})))

    [result] = results(turn.messages)
    assert (turn.text, result.status) == ("done", "error")
    assert "balance" in result.text
    assert 'Already done: pay {"amount": 1}' in result.text


def test_it_can_itself_be_given_a_policy(make_agent, pay, paid):
    billing = make_agent(pay, model=ScriptedModel([call("pay", amount=1), "Paid."])).as_tool("billing", "Pays.")
    thread = make_agent(tool(billing, approval=True)).thread(user="ana", permissions={"pay"})

    assert (len(thread.call("billing", {"request": "Pay 1"}).pending), paid) == (1, [])
    assert (thread.resume([True]).text, paid) == ("Paid.", [1])


def test_mistakes_are_named(make_agent):
    with pytest.raises(DefinitionError, match="needs a description"):
        make_agent().as_tool("billing", "")
    with pytest.raises(DefinitionError, match="only names of 1 to 64"):
        make_agent(make_agent().as_tool("账单", "Pays."))
