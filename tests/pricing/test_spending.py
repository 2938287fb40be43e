"""What turns spend, and the budget in money."""

import asyncio
from decimal import Decimal

import pytest
from langchain.agents.middleware import before_model
from langchain_core.caches import InMemoryCache
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph

from tests.standin import calls, script
from treadle import Agent, Limits, chat_model, loops, tool
from treadle.errors import BudgetError, ModelDeadlineError, ModelError, ModelPriceError
from treadle.state.messages import origin
from treadle.state.money import Cost
from treadle.store import usage, users
from treadle.testing import ScriptedModel

A_YUAN_A_TOKEN = """
currency = "CNY"
models."deepseek:deepseek-flash" = { input = 1e6, cached_input = 0, output = 1e6 }
"""


@pytest.fixture(autouse=True)
def price_file(_own_settings, tmp_path, monkeypatch):
    path = tmp_path / "prices.toml"
    path.write_text(A_YUAN_A_TOKEN)
    monkeypatch.setenv("TREADLE_PRICES_FILE", str(path))
    return path


def price_of(spent):
    return Cost(Decimal(spent.total_tokens - spent.cached_tokens), "CNY")


def totals(reader, *by, **options):
    return loops.call(usage.totals(reader.host.database, by, **options))


def graph_that_asks(model):
    def node(state):
        return {"messages": [model.invoke(state["messages"])]}

    return StateGraph(MessagesState).add_node(node).add_edge(START, "node")


class Flash(GenericFakeChatModel):
    """A model that is not of OpenAI's kind, and has the price of deepseek-flash."""

    def _get_ls_params(self, **_):
        return {"ls_provider": "deepseek", "ls_model_name": "deepseek-flash"}

    def bind_tools(self, *_, **__):
        return self

    async def _agenerate(self, messages, **options):
        if messages[-1].text.startswith("Summarise"):
            await asyncio.Event().wait()
        return await super()._agenerate(messages, **options)


def test_each_request_is_counted_once_whoever_makes_it(make_agent, standin):
    @tool
    def consult() -> str:
        """Ask a model that has no price."""
        return chat_model("deepseek:deepseek-v4-pro").invoke("Well?").text

    counts = {"input_tokens": 5, "output_tokens": 2, "total_tokens": 7}
    judge = ScriptedModel([AIMessage("Safe", usage_metadata=counts)] * 2)

    @before_model
    async def screen(state, runtime):
        await judge.ainvoke("Is it safe?", {"callbacks": []})

    helper = make_agent(consult).as_tool("helper", "Helps")
    agent = make_agent(helper, name="shop", middleware=[screen])

    turn = agent.thread(user="ana").run(script(calls(("helper", {"request": script(calls(("consult", {})))}))))

    assert turn.usage.total_tokens == 14 + sum(request["usage"]["total_tokens"] for request in standin.requests)
    flash, pro, scripted = totals(agent, "agent", "model")
    assert (flash.agent, flash.model, flash.cost) == ("shop", "deepseek:deepseek-flash", price_of(flash.usage))
    assert (pro.model, str(pro.cost), scripted.usage.total_tokens) == ("deepseek:deepseek-v4-pro", "unknown", 14)
    assert (turn.cost.amount, turn.cost.known) == (None, flash.cost.known)
    exported = loops.call(users.export(agent.host.database, "ana"))["model_usage"]
    assert [(row["requests"], row["unpriced_requests"]) for row in exported] == [(4, 0), (1, 1), (2, 2)]


def test_history_keeps_its_prices_and_what_has_none_is_unknown(make_agent, price_file, sql):
    agent = make_agent()
    thread = agent.thread(user="ana")
    first, second = thread.run("One"), thread.run("Two")
    with pytest.raises(ModelError):
        thread.run(script({"status": 400}))
    assert second.usage.cached_tokens > 0
    assert second.cost == price_of(second.usage)
    spent = first.cost + second.cost

    price_file.write_text(A_YUAN_A_TOKEN.replace("1e6", "9"))
    assert [total.cost for total in totals(make_agent())] == [spent]

    price_file.write_text("")
    in_dollars = make_agent()
    dollars = in_dollars.thread(user="ana").run("Three").cost
    assert dollars.amount > 0
    assert [total.cost for total in totals(in_dollars)] == [Cost(dollars.known, "USD", is_complete=False)]
    assert [total.cost for total in totals(agent)] == [Cost(spent.known, "CNY", is_complete=False)]

    # This is all that the previous release writes, and then all that it erases.
    sql("UPDATE treadle.usage SET input_tokens = input_tokens + 50")
    _, earlier = totals(agent, "model")
    assert (earlier.model, earlier.usage.total_tokens, str(earlier.cost)) == (None, 50, "unknown")
    sql("DELETE FROM treadle.usage")
    assert sql("TABLE treadle.model_usage") == []


def test_a_budget_in_money_stops_a_turn_and_the_users_next_ones(make_agent, standin):
    agent = make_agent(limits={"daily_cost": 0.5})

    turn = agent.thread(user="ana").run(script(calls(("calculate", {"expression": "1+1"})), "unused"))

    assert (origin(turn.messages[-1]), "daily limit" in turn.text) == ("notice", True)
    assert "每日用量上限" in agent.thread(user="ana").run("你好").text
    with Agent.from_graph(graph_that_asks(chat_model()), name="graph", limits=Limits(daily_cost="0.5")) as hosted:
        with pytest.raises(BudgetError, match="每日用量上限"):
            hosted.thread(user="ana").run("你好")
        assert len(standin.requests) == 1
        turn = hosted.thread(user="bo").run("Hello")
    assert turn.cost == price_of(turn.usage) == totals(agent, agent="graph")[0].cost


@pytest.mark.parametrize("given_as", ["argument", "variable"])
def test_a_budget_in_money_refuses_a_model_with_no_price(make_agent, standin, price_file, monkeypatch, given_as):
    from langchain_openai import ChatOpenAI

    price_file.write_text("")
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test")
    if given_as == "argument":
        model = ChatOpenAI(model="gpt-5", base_url=standin.url)
    else:
        monkeypatch.setenv("OPENAI_BASE_URL", standin.url)
        model = ChatOpenAI(model="gpt-5")
    thread = make_agent(model=model, limits={"daily_cost": 5}).thread(user="ana")

    with pytest.raises(ModelPriceError, match="'openai:gpt-5' has no known price in USD"):
        thread.run("Hello")
    hosted = Agent.from_graph(graph_that_asks(model), name="graph", limits=Limits(daily_cost=5))
    with hosted, pytest.raises(ModelPriceError):
        hosted.thread(user="ana").run("Hello")
    assert (standin.requests, thread.messages()[-1].text) == ([], "Hello")


def test_a_spent_budget_also_refuses_a_middleware_and_a_direct_call_but_not_an_approved_one(make_agent, standin):
    @tool
    def consult() -> str:
        """Ask a model."""
        return chat_model().invoke("Well?").text

    @before_model
    async def screen(state, runtime):
        await chat_model().ainvoke(state["messages"])

    approved = make_agent(tool(consult, approval=True), limits={"daily_cost": 0.5}).thread(user="ana")
    [pending] = approved.run(script(calls(("consult", {})))).pending
    assert approved.resume({pending.id: True}).messages[-2].text == "done"

    direct = make_agent(consult, limits={"daily_cost": 0.5}).thread(user="ana").call("consult")
    assert [message.status for message in direct.messages if message.type == "tool"] == ["error"]
    screened = make_agent(middleware=[screen], limits={"daily_cost": 0.5}).thread(user="ana")
    for text in ("你好", "再见"):
        with pytest.raises(BudgetError, match="每日用量上限"):
            screened.run(text)
    assert [message.text for message in screened.messages() if message.type == "human"] == ["你好", "再见"]
    assert len(standin.requests) == 2


def test_a_reply_of_no_tokens_and_a_summary_that_is_stopped_are_estimated(make_agent):
    zeros = {"input_tokens": 0, "output_tokens": 0, "total_tokens": 0}
    model = Flash(messages=(AIMessage("Yes", usage_metadata=zeros) for _ in range(2)))
    limits = {"daily_cost": 10**6, "context_tokens": 4000}
    agent = make_agent(model=model, limits=limits)

    first = agent.thread("t", user="ana").run("长" * 1500).cost
    with pytest.raises(ModelDeadlineError):
        make_agent(model=model, limits=limits | {"model_seconds": 0.05}).thread("t", user="ana").run("长" * 1500)

    assert 0 < first.amount < totals(agent)[0].cost.amount
    with Agent.from_graph(graph_that_asks(model), name="graph") as hosted:
        assert hosted.thread(user="ana").run("Hello").cost.amount > 0


def test_a_reply_from_langchains_cache_is_free(database):
    model = Flash(messages=iter(["Yes"]), cache=InMemoryCache())
    with Agent.from_graph(graph_that_asks(model)) as hosted:
        first, second = (hosted.thread(user="ana").run("Hello") for _ in range(2))

    assert (second.text, second.cost.amount) == ("Yes", 0)
    assert first.cost.amount > 0


def test_a_reply_that_reports_no_usage_is_in_the_totals_as_unknown(make_agent):
    agent = make_agent(model=ScriptedModel(["Hello."]))
    agent.thread(user="ana").run("Hi")

    [total] = totals(agent)
    assert (total.usage.total_tokens, str(total.cost)) == (0, "unknown")
