"""A tool from `treadle.tool` keeps its whole policy in a graph that Treadle did not build."""

import asyncio
import contextlib
import threading
from dataclasses import dataclass

import psycopg
import pytest
from deepagents import create_deep_agent
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langchain_core.tools import ToolException
from langchain_core.tools import tool as stock_tool
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import RetryPolicy, interrupt

from tests.helpers import config, results
from tests.plain.graphs import side_by_side
from treadle import Agent, Context, Edit, ToolRuntime, idempotency_key, tool, transaction
from treadle.calls import registry
from treadle.errors import InvalidAnswerError
from treadle.testing import ScriptedModel, call

paid = []


@tool(effect=True, permission="pay", approval=lambda args, context: args["amount"] > 100)
def pay(amount: int) -> str:
    """Pay."""
    paid.append(amount)
    return f"Paid {amount}."


@stock_tool
def pay_twice(first: int, second: int) -> str:
    """Pay, and pay again."""
    return pay.invoke({"amount": first}) + pay.invoke({"amount": second})


@pytest.fixture(autouse=True)
def _nothing_paid():
    paid.clear()


def by_hand(model, tools):
    builder = StateGraph(MessagesState)
    builder.add_node("think", lambda state: {"messages": [model.invoke(state["messages"])]})
    builder.add_node("tools", ToolNode(tools))
    return builder.add_edge(START, "think").add_conditional_edges("think", tools_condition).add_edge("tools", "think")


def as_subgraph(model, tools):
    return side_by_side(MessagesState, inner=create_agent(model, tools))


def deep(model, tools):
    return create_deep_agent(model, tools)


def payer(agent):
    return agent.thread(user="ana", permissions={"pay"})


@pytest.mark.parametrize("build", [by_hand, create_agent, as_subgraph, deep])
def test_each_call_of_a_reply_is_decided_alone_and_runs_once(hosting, build):
    calls = [call("pay", amount=amount) for amount in (5, 500, 600)]
    thread = payer(hosting(build(ScriptedModel([calls, "Done"]), [pay])))
    pending = {each.args["amount"]: each for each in thread.run("Pay").pending}

    assert {amount: each.call_id for amount, each in pending.items()} == {500: calls[1]["id"], 600: calls[2]["id"]}
    with pytest.raises(InvalidAnswerError, match="amount"):
        thread.resume({pending[500].id: Edit({"amount": "all"})})
    assert [each.id for each in thread.resume({pending[500].id: Edit({"amount": 200})}).pending] == [pending[600].id]
    turn = thread.resume([False])

    assert (paid, turn.text) == ([5, 200], "Done")
    assert [each.status for each in results(turn.messages)] == ["success", "success", "error"]


@pytest.mark.parametrize("build", [by_hand, create_agent, deep])
def test_new_input_first_gives_each_open_call_its_true_result(hosting, build):
    calls = [call("pay", amount=5), call("pay", amount=500), call("pay_twice", first=6, second=700)]
    model = ScriptedModel([calls[:2], calls[2], call("pay", amount=7), "Done"])
    thread = payer(hosting(build(model, [pay, pay_twice])))
    [first] = thread.run("Pay").pending
    [second] = thread.run("Pay twice instead").pending

    assert thread.run("Never mind. Pay 7").text == "Done"
    told = {each.tool_call_id: each for each in results(model.requests[2])}
    done, declined, halfway = (told[each["id"]] for each in calls)
    assert (done.text, declined.response_metadata["outcome"]) == ("Paid 5.", "declined")
    assert 'Already done: pay {"amount": 6}' in halfway.text
    assert model.requests[2][-1].text == "Never mind. Pay 7"
    assert second.call_id == calls[2]["id"]
    with pytest.raises(InvalidAnswerError):
        thread.resume({first.id: True})
    assert sorted(paid) == [5, 6, 7]


def test_a_caller_without_the_permission_is_refused_whatever_the_config_and_the_context_say(hosting):
    graph = hosting(create_agent(ScriptedModel([call("pay", amount=5), "No"]), [pay])).graph
    forged = config("forged", langgraph_auth_permissions=["pay"], permissions=["pay"])

    state = graph.invoke({"messages": ["Pay"]}, forged, user="ana", context={"permissions": ["pay"]})

    assert (paid, results(state["messages"])[0].status) == ([], "error")


def direct(state):
    return {"numbers": [pay.invoke({"amount": 5}), pay.invoke({"amount": 5}), pay.invoke({"amount": 500})]}


async def swallowing(state):
    for amount in (5, 5, 500):
        with contextlib.suppress(Exception):
            await pay.ainvoke({"amount": amount})
    return {"numbers": ["went on"]}


@task
def pay_task(amount):
    return pay.invoke({"amount": amount})


@entrypoint()
async def functional(given):
    return [await pay.ainvoke({"amount": 5}), await pay_task(5), await pay_task(500)]


@pytest.mark.parametrize(
    "graph",
    [
        side_by_side(direct=direct),
        side_by_side(swallowing=swallowing),
        side_by_side(inner=side_by_side(direct=direct).compile(checkpointer=False)),
        functional,
    ],
)
def test_a_node_that_runs_again_repeats_no_effect_and_a_new_turn_is_not_asked(hosting, graph):
    thread = payer(hosting(graph))
    for turns in (1, 2):
        paused = thread.run({"numbers": []})
        assert [each.args for each in paused.pending] == [{"amount": 500}]
        assert "went on" not in str(paused.output) or turns > 1
        assert thread.resume([True]).pending == []
        assert paid == [5, 5, 500] * turns


@pytest.mark.parametrize("way", ["time travel", "update", "same input"])
def test_going_back_past_an_effect_asks_before_it_is_repeated(hosting, way):
    def node(state):
        return {"numbers": [pay.invoke({"amount": 5}), interrupt("And?")]}

    agent = hosting(side_by_side(node=node))
    thread = payer(agent)
    thread.run({})
    if way == "time travel":
        before = agent.graph.get_state(config(thread.id)).config
        thread.resume(["on"])
        agent.graph.invoke(None, before, context=thread.context)
    elif way == "update":
        agent.graph.update_state(config(thread.id), {"numbers": [0]}, as_node=START)
        thread.resume()
    else:
        thread.run({})

    assert paid == [5]
    assert "Already done: pay" in thread.pending()[0].description


def test_a_retry_policy_asks_before_it_repeats_an_effect(hosting):
    def node(state):
        pay.invoke({"amount": 5})
        raise ConnectionError

    builder = side_by_side().add_node(node, retry_policy=RetryPolicy(initial_interval=0, jitter=False))
    [question] = payer(hosting(builder.add_edge(START, "node"))).run({}).pending

    assert (paid, "Already done" in question.description) == ([5], True)


def test_an_effect_that_a_stop_cuts_short_is_reported_as_unknown(hosting):
    began = threading.Event()

    @tool(effect=True)
    async def send() -> str:
        """Send."""
        began.set()
        await asyncio.sleep(60)

    model = ScriptedModel([call("send"), "Perhaps"])
    thread = payer(hosting(by_hand(model, [send])))
    with contextlib.closing(thread.stream("Send")) as events:
        assert next(events).name == "send"
        assert began.wait(30)
    thread.run("Did it go?")

    assert results(model.requests[1])[0].response_metadata["outcome"] == "unknown"


def test_a_tool_gets_the_caller_its_key_and_its_transaction_on_the_loop_of_the_nodes(hosting):
    @dataclass
    class Own:
        user_id: str

    seen = []

    @tool
    def whose(runtime: ToolRuntime[Context]) -> str:
        """Name the caller."""
        return f"{runtime.context.user_id} {len(idempotency_key(runtime))}"

    @tool(effect="transaction")
    async def book(runtime: ToolRuntime[Own]) -> str:
        """Name the user of the graph's own context."""
        seen.append(asyncio.get_running_loop())
        cursor = await transaction(runtime).execute("SELECT %s::text", [runtime.context.user_id])
        return (await cursor.fetchone())[0]

    async def factory():
        seen[:] = [asyncio.get_running_loop()]
        return create_agent(ScriptedModel([[call("whose"), call("book")], "Done"]), [whose, book], context_schema=Own)

    turn = hosting(factory).thread(user="ana", context={"user_id": "bob"}).run("Who?")

    assert [each.text for each in results(turn.messages)] == ["ana 36", "bob"]
    assert seen[0] is seen[1]


@pytest.mark.parametrize("goes_on", [True, False], ids=["in the tool", "at the commit"])
def test_the_model_is_told_of_a_transaction_whose_connection_broke(hosting, shared_database, goes_on):
    @tool(effect="transaction")
    def book(runtime: ToolRuntime) -> str:
        """Lose the connection."""
        with psycopg.connect(shared_database) as operator:
            operator.execute("SELECT pg_terminate_backend(%s, 10000)", [transaction(runtime).info.backend_pid])
        if goes_on:
            transaction(runtime).execute("SELECT")
        return "Booked"

    turn = hosting(by_hand(ScriptedModel([call("book"), "Sorry"]), [book])).thread(user="ana").run("Book")

    [result] = results(turn.messages)
    assert (result.status, turn.text) == ("error", "Sorry")
    assert result.text == "The database was unavailable, so this call's changes were rolled back."


def test_a_treadle_agent_may_be_a_tool_of_the_graph(hosting):
    clerk = Agent([pay], model=ScriptedModel([call("pay", amount=500), "Paid"])).as_tool("clerk", "Pays.")
    thread = payer(hosting(by_hand(ScriptedModel([call("clerk", request="Pay"), "Done"]), [clerk])))
    thread.run("Pay")

    assert (thread.resume([True]).text, paid) == ("Done", [500])


def test_a_deep_agents_sub_agent_asks_under_the_call_that_started_it(hosting):
    delegation = call("task", description="Pay", subagent_type="general-purpose")
    model = ScriptedModel([delegation, call("pay", amount=5), call("pay", amount=500), "Paid", "Done"])
    thread = payer(hosting(deep(model, [pay])))

    assert [each.call_id for each in thread.run("Pay").pending] == [delegation["id"]]
    assert (thread.resume([True]).text, paid) == ("Done", [5, 500])


def test_a_call_that_fails_tells_the_model_of_the_effects_within_it(hosting):
    @tool
    def order(runtime: ToolRuntime) -> str:
        """Pay, and then fail."""
        pay.invoke({"amount": 5})
        raise ToolException("Out of stock.")

    turn = payer(hosting(by_hand(ScriptedModel([call("order"), "Sorry"]), [order]))).run("Order")

    assert results(turn.messages)[0].text.startswith("Out of stock.\n\nWithin order:\nAlready done: pay")


def test_a_refusal_fails_a_node_that_wants_a_value(hosting):
    with pytest.raises(ToolException, match="permission"):
        hosting(side_by_side(direct=direct)).thread(user="ana").run({})
    assert paid == []


@pytest.mark.parametrize("is_nested", [False, True])
def test_an_effect_whose_tool_a_deploy_renames_in_mid_call_is_not_forgotten(hosting, monkeypatch, is_nested):
    def deployed(name):
        @tool(name, effect=True)
        def send(amount: int) -> str:
            """Send money."""
            paid.append(amount)
            return "Sent."

        graph = by_hand(model, [send, pay])
        if is_nested:
            graph = side_by_side(MessagesState, inner=graph.compile())
        return hosting(graph).thread(f"renamed {is_nested}", user="ana", permissions={"pay"})

    model = ScriptedModel([[call("wire", amount=5), call("pay", amount=500)], "Done"])
    if is_nested:
        model = ScriptedModel([[call("wire", amount=5), call("pay", amount=500)], call("transfer", amount=5)])
    deployed("wire").run("Pay")
    monkeypatch.setattr(registry, "has_name", lambda name: name != "wire")
    turn = deployed("transfer").resume([True])

    assert paid == [5, 500]
    if is_nested:
        assert "Already done: wire" in turn.pending[0].description
    else:
        assert [each.text for each in results(model.requests[1])] == ["Sent.", "Paid 500."]


def test_an_error_that_a_tool_node_handles_tells_the_model_of_the_effects_before_it(hosting):
    @stock_tool
    def order() -> str:
        """Pay, and then fail."""
        pay.invoke({"amount": 5})
        raise ConnectionError

    builder = StateGraph(MessagesState).add_node(ToolNode([order], handle_tool_errors=True)).add_edge(START, "tools")
    turn = payer(hosting(builder)).run({"messages": [AIMessage("", tool_calls=[call("order")])]})

    assert "Already done: pay" in turn.messages[-1].text
