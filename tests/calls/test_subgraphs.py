"""Sub-agents and subgraphs that resume, run side by side, or have questions of their own."""

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, Send

from tests.calls.errands import OneByOne, approve_all, by_graph, errand, functional
from tests.calls.refunds import APPROVE
from tests.helpers import ANA, config, said
from treadle import ToolRuntime, tool
from treadle.testing import ScriptedModel, call

RESUMING = {
    "checkpointer=True": lambda pay: by_graph(create_agent(OneByOne(), [pay], checkpointer=True)),
    "its own saver": lambda pay: by_graph(create_agent(OneByOne(), [pay], checkpointer=InMemorySaver())),
    "functional API": functional,
}


@pytest.mark.parametrize("kind", RESUMING)
def test_an_equal_payment_after_a_pause_is_a_new_one(bank, kind):
    thread = bank.thread(RESUMING[kind](bank.pay))

    turn = approve_all(thread, thread.call("errand", {"amounts": "1 50 1"}))

    assert (turn.text, bank.amounts()) == ("paid 1; paid 50; paid 1", [1, 1, 50])


def test_equal_calls_in_parallel_nodes_each_run_once(bank):
    builder = StateGraph(MessagesState)
    builder.add_node("pay", lambda amount: {"messages": bank.pay.invoke({"amount": amount})})
    builder.add_conditional_edges(START, lambda state: [Send("pay", amount) for amount in [1, 50, 1, 50, 1]])
    thread = bank.thread(by_graph(builder.compile()))

    approve_all(thread, thread.call("errand", {"amounts": ""}))

    assert bank.amounts() == [1, 1, 1, 50, 50]


def test_each_request_in_a_batch_resumes_its_own_sub_agent(bank):
    graph = create_agent(OneByOne(), [bank.pay])

    @tool
    async def pay_all() -> str:
        """Pay."""
        states = await graph.abatch([said("1 20"), said("2 30")])
        return " | ".join(state["messages"][-1].text for state in states)

    thread = bank.thread(pay_all)

    turn = approve_all(thread, thread.call("pay_all"))

    assert (turn.text, bank.amounts()) == ("paid 1; paid 20 | paid 2; paid 30", [1, 2, 20, 30])


def test_an_agent_that_one_tool_invokes_twice_keeps_its_requests_apart(bank, make_agent):
    clerk = make_agent(bank.pay, model=OneByOne()).as_tool("clerk", "Pay.")

    @tool
    def pay_all() -> str:
        """Pay."""
        return " | ".join(clerk.invoke({"request": request}) for request in ["1 20", "1 30"])

    thread = bank.thread(pay_all)

    turn = approve_all(thread, thread.call("pay_all"))

    assert (turn.text, bank.amounts()) == ("paid 1; paid 20 | paid 1; paid 30", [1, 1, 20, 30])


def test_the_model_is_told_when_a_changed_order_of_sub_agents_drops_an_approved_call(bank):
    graph = create_agent(OneByOne(), [bank.pay])
    unpaid = ["1", "50"]

    @tool
    def pay_all() -> str:
        """Work off the list."""
        while unpaid:
            graph.invoke(said(unpaid[0]))
            unpaid.pop(0)
        return "All done."

    thread = bank.thread(pay_all)

    turn = approve_all(thread, thread.call("pay_all"))

    assert bank.amounts() == [1]
    assert 'Approved, but not run: pay {"amount": 50}' in turn.text


@pytest.mark.parametrize("names", [["pay", "wipe"], ["wipe", "pay"]], ids=" then ".join)
def test_one_answer_does_not_approve_both_a_sub_agents_own_question_and_the_guards(bank, make_agent, names):
    done = []

    def act(name):
        done.append(name)
        return "done"

    pay = tool("pay", lambda: act("pay"), description="Pay.", approval=True)
    wipe = tool("wipe", lambda: act("wipe"), description="Wipe.")
    model = ScriptedModel([*map(call, names), "Both are done."])
    clerk = create_agent(model, [pay, wipe], middleware=[HumanInTheLoopMiddleware({"wipe": True})])
    graph = make_agent(by_graph(clerk)).graph
    graph.invoke(said(errand("")), config(), context=ANA)

    state = graph.invoke(Command(resume=APPROVE), config(), context=ANA)
    assert (done, len(state["__interrupt__"])) == (names[:1], 1)

    state = graph.invoke(Command(resume=APPROVE), config(), context=ANA)
    assert (done, state.get("__interrupt__")) == (names, None)


def test_a_subgraph_that_names_another_thread_is_refused(make_agent, sql):
    model = ScriptedModel(["Noted."])
    graph = create_agent(model, [], checkpointer=True)

    @tool
    def ask(text: str, runtime: ToolRuntime) -> str:
        """Ask the clerk."""
        its_config = runtime.config | {"configurable": runtime.config["configurable"] | {"thread_id": "clerk"}}
        return graph.invoke(said(text), its_config)["messages"][-1].text

    turn = make_agent(ask).thread(user="ana").call("ask", {"text": "Ana's secret"})

    assert (turn.messages[-1].status, model.requests) == ("error", [])
    assert sql("SELECT FROM treadle.checkpoints WHERE thread_id = 'clerk'") == []
