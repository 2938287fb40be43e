"""A thread's order does not depend on the clock of the host that runs its next step."""

import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import id as langgraph_ids
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt

from tests.helpers import ANA, config, results, said
from tests.standin import calls, script
from treadle import tool

HOUR = 3600


@pytest.fixture
def set_clock(monkeypatch):
    """Go on as a new process would, on a host whose clock is off by so many seconds."""

    def set_clock(seconds):
        monkeypatch.setattr(langgraph_ids, "time", SimpleNamespace(time_ns=lambda: time.time_ns() + seconds * 10**9))
        monkeypatch.setattr(langgraph_ids, "_last_v6_timestamp", None)

    return set_clock


def questions(agent):
    messages = agent.graph.get_state(config()).values["messages"]
    return [message.text for message in messages if message.type == "human"]


def test_turns_branches_and_updates_keep_their_order_on_hosts_with_wrong_clocks(make_agent, set_clock):
    agent = make_agent()
    agent.graph.invoke(said("right"), config(), context=ANA)
    after_first = agent.graph.get_state(config()).config
    for text, seconds in [("behind", -1), ("ahead", HOUR), ("right again", 0), ("far behind", -HOUR)]:
        set_clock(seconds)
        agent.graph.invoke(said(text), config(), context=ANA)
    assert questions(agent) == ["right", "behind", "ahead", "right again", "far behind"]

    set_clock(0)
    agent.graph.invoke(said("branch"), after_first, context=ANA)
    assert questions(agent) == ["right", "branch"]

    set_clock(0)
    agent.graph.update_state(after_first, said("update"), as_node="model")
    assert questions(agent) == ["right", "update"]


@pytest.mark.parametrize("in_a_pool", [False, True])
def test_a_subgraph_that_paused_on_a_host_that_is_ahead_goes_on_from_its_newest_step(make_agent, set_clock, in_a_pool):
    ran = []

    def first(state):
        ran.append(interrupt("first?"))

    def second(state):
        ran.append(interrupt("second?"))

    subgraph = StateGraph(MessagesState).add_sequence([first, second]).add_edge(START, "first").compile()

    @tool
    def survey(config: RunnableConfig) -> str:
        """Ask two questions."""
        if in_a_pool:  # Its threads have none of the run's context variables.
            with ThreadPoolExecutor() as pool:
                pool.submit(subgraph.invoke, {"messages": []}, config).result()
        else:
            subgraph.invoke({"messages": []})
        return "surveyed"

    agent = make_agent(survey)
    set_clock(HOUR)
    agent.graph.invoke(said(script(calls(("survey", {})))), config(), context=ANA)
    for answer in ("one", "two"):
        set_clock(0)
        agent.graph.invoke(Command(resume=answer), config(), context=ANA)

    assert ran == ["one", "two"]
    assert results(agent.graph.get_state(config()).values["messages"])[0].text == "surveyed"


def test_a_thread_that_is_ahead_does_not_move_the_ids_of_another(make_agent, set_clock):
    agent = make_agent()
    set_clock(HOUR)
    agent.graph.invoke(said("ahead"), config(), context=ANA)
    set_clock(0)
    agent.graph.invoke(said("right"), config(), context=ANA)
    agent.graph.invoke(said("right"), config("other"), context=ANA)

    other_id = agent.graph.get_state(config("other")).config["configurable"]["checkpoint_id"]
    assert other_id < str(langgraph_ids.uuid6())


@pytest.mark.parametrize("method", ["invoke", "update_state"])
def test_a_thread_that_is_ahead_does_not_move_the_ids_of_a_graph_with_its_own_checkpointer(
    make_agent, set_clock, method
):
    builder = StateGraph(MessagesState).add_node("note", lambda state: None).add_edge(START, "note")
    notebook = builder.compile(checkpointer=InMemorySaver())
    page = {"configurable": {"thread_id": "page"}}

    @tool
    def note() -> str:
        """Write in the notebook."""
        if method == "invoke":
            notebook.invoke(said("inside"), page)
        else:
            notebook.update_state(page, said("inside"), as_node="note")
        return "noted"

    agent = make_agent(note)
    set_clock(HOUR)
    agent.graph.invoke(said("ahead"), config(), context=ANA)
    set_clock(0)
    agent.graph.invoke(said(script(calls(("note", {})))), config(), context=ANA)
    notebook.invoke(said("outside"), page)

    assert [message.text for message in notebook.get_state(page).values["messages"]] == ["inside", "outside"]
