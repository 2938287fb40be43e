"""Reviews and updates in graphs that are built by hand, or that trim their messages."""

import operator
from typing import Annotated

from langchain.agents.middleware import before_model
from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, RemoveMessage, ToolMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command
from pydantic import BaseModel
from typing_extensions import TypedDict

from tests.deferred.conftest import SAM, approve, kinds, outcomes, tell
from tests.deferred.test_reviews import refunding
from tests.helpers import ANA, config, said
from treadle import Agent, ToolRuntime, loops, tool
from treadle.deferred import work
from treadle.testing import ScriptedModel, call


def tool_loop(schema, steps, tools, first=lambda state: {}):
    model = ScriptedModel(steps)
    builder = StateGraph(schema).add_node("first", first).add_node("tools", ToolNode(tools))
    builder.add_node("model", lambda state: {"messages": [model.invoke("Go on")]})
    builder.add_edge(START, "first").add_edge("first", "model").add_edge("tools", "model")
    return builder.add_conditional_edges("model", tools_condition).compile()


def test_trimming_brings_no_update_back_and_lapses_no_approval(make_agent, till):
    @before_model
    def trim(state, runtime):
        if state["messages"][-1].text == "Forget":
            return {"messages": [RemoveMessage(message.id) for message in state["messages"][:-1]]}
        return None

    agent = make_agent(till.refund, middleware=[trim])
    thread = agent.thread("t", user="ana")
    thread.run(refunding(201, 202))
    tell(agent)
    thread.run("Forget")
    agent.graph.update_state(config(), {"messages": [AIMessage("A note.")]}, as_node="model")
    thread.run(refunding(5))
    thread.run("Never mind")
    assert "staff" not in kinds(thread.messages())

    approve(agent)
    approve(agent)
    assert outcomes(thread) == ["succeeded", "succeeded"]


def test_updates_take_the_form_of_a_graphs_messages_whatever_a_runs_metadata_says(database):
    class State(TypedDict):
        messages: Annotated[list[dict], operator.add]

    def reply(state):
        return {"messages": [{"role": "assistant", "content": state["messages"][-1]["content"]}]}

    hello = {"messages": [{"role": "user", "content": "Hello"}]}
    with Agent.from_graph(StateGraph(State).add_node(reply).add_edge(START, "reply").compile()) as agent:
        agent.graph.invoke(hello, config() | {"metadata": {"__last_update": "no number"}}, context=ANA)
        tell(agent)
        thread = agent.thread("t", user="ana")
        thread.run(hello)
        assert [message["role"] for message in thread.values()["messages"]][2:] == ["user", "user", "assistant"]


def test_a_step_that_runs_again_leaves_an_approved_calls_result_to_its_update(database, till):
    class State(BaseModel):
        messages: Annotated[list[AnyMessage], operator.add]
        log: Annotated[list[str], operator.add]
        order: str = "A1"

    @tool(effect=True, approver="refunds:approve")
    def ship(runtime: ToolRuntime) -> Command:
        """Ship the order."""
        result = ToolMessage("Shipped.", tool_call_id=runtime.tool_call_id)
        return Command(update={"log": [runtime.state.order], "messages": [result]})

    steps = [[call("ship"), call("refund", amount=5)], "It is waiting.", call("ship"), "This one too."]
    with Agent.from_graph(tool_loop(State, steps, [ship, till.refund])) as agent:
        thread = agent.thread("t", user="ana")
        thread.run({"messages": [HumanMessage("Ship it")], "log": []})
        approve(agent)
        thread.resume([True])
        thread.run({"messages": [HumanMessage("Once more")], "log": []})
        assert (outcomes(thread), thread.values()["log"]) == (["succeeded"], ["A1"])

        agent.graph.update_state(config(), {"order": "A2"}, as_node="model")
        approve(agent)
        assert outcomes(thread) == ["succeeded", "succeeded"]


def test_a_follow_up_asks_before_it_repeats_an_effect(database, till, serve, rest):
    @tool(effect=True)
    def charge(amount: int) -> str:
        """Charge a fee."""
        till.paid.append(("fee", amount))
        return "Charged."

    def first(state):
        charge.invoke({"amount": 1})

    graph = tool_loop(MessagesState, [call("refund", amount=201), "It is waiting."], [till.refund], first)
    with Agent.from_graph(graph) as agent:
        thread = agent.thread("t", user="ana")
        thread.run("Refund me")
        approve(agent)
        service = serve(agent)
        rest()
        loops.call(service.stop())

        assert till.paid == [("fee", 1), ("ana", 201)]
        assert "Already done: charge" in thread.pending()[0].description


def test_a_paused_turn_that_keeps_failing_is_given_up_when_its_request_expires(database, till, sql):
    def settle(state):
        if till.fee:
            raise ValueError("A deploy has broken this node.")
        till.refund.invoke({"amount": 201})

    with Agent.from_graph(StateGraph(MessagesState).add_node(settle).add_edge(START, "settle").compile()) as agent:
        agent.graph.invoke(said("Settle it"), config(), context=ANA)
        till.fee = 1
        request = approve(agent)
        sql("UPDATE treadle.approvals SET expires_at = now()")
        loops.call(work.act_on_review(agent.host, agent.hosted, request.id, loops.tool_loop()))

        assert (outcomes(agent.thread("t", user="ana")), agent.approvals(context=SAM)) == (["expired"], [])
        assert sql("SELECT kind FROM treadle.schedules") == [{"kind": "updates"}]
