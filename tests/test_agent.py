"""The graph and its API."""

import asyncio
import json
import operator
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Annotated, NotRequired

import pytest
from langchain.agents import AgentState as LangChainState
from langchain_core.messages import HumanMessage, ToolMessage
from langgraph.channels import DeltaChannel
from langgraph.config import get_stream_writer
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command

from tests.helpers import ANA, config, results, said
from tests.standin import calls, script
from treadle import Agent, AgentState, Context, ToolRuntime, tool
from treadle.errors import InvalidInputError, NotFoundError


@tool
def track(order: str, runtime: ToolRuntime[Context]) -> str:
    """Say where an order is."""
    runtime.stream_writer({"message": f"Looking up {order}", "done": 1, "total": 2})
    get_stream_writer()("nearly")
    return f"{order} of {runtime.context.user_id} is in Hangzhou"


TRACK = script(calls(("track", {"order": "7"})), "It is in Hangzhou.")
WRITTEN = [{"message": "Looking up 7", "done": 1, "total": 2}, "nearly"]


def test_the_graph_is_a_model_node_and_a_tool_node(tmp_path):
    graph = Agent(database="postgresql://nowhere.invalid/").graph

    assert isinstance(graph, CompiledStateGraph)
    assert set(graph.get_graph().nodes) == {"__start__", "model", "tools", "__end__"}
    assert isinstance(graph.builder.nodes["tools"].runnable, ToolNode)
    assert list(tmp_path.iterdir()) == []


def test_a_turn_with_two_tools_is_resumed_by_another_agent(make_agent, standin):
    both = calls(("get_current_time", {}), ("calculate", {"expression": "15 * 8"}))
    first = make_agent().thread("t", user="ana").run(script(both, "120"))
    second = make_agent().thread("t", user="ana").run(script("again"))

    assert first.text == "120"
    assert [m.type for m in first.messages] == ["human", "ai", "tool", "tool", "ai"]
    assert results(first.messages)[1].content == "120"
    assert [m.type for m in second.messages] == ["human", "ai"]
    assert [m["reasoning_content"] for m in standin.sent if m["role"] == "assistant"] == ["Let me think."] * 2
    assert standin.refusals == []


def test_a_stream_has_typed_events(make_agent):
    events = list(make_agent(track).thread(user="ana").stream(TRACK))

    kinds = [event.type for event in events]
    assert kinds[:6] == ["reasoning", "call", "progress", "progress", "result", "reasoning"]
    assert (set(kinds[6:-1]), kinds[-1]) == ({"text"}, "end")  # Pieces that arrive together are joined.
    _, call, bar, word, result = events[:5]
    assert (call.name, call.args) == ("track", {"order": "7"})
    assert (bar.id, bar.message, bar.done, bar.total) == (call.id, "Looking up 7", 1, 2)
    assert (word.message, word.total) == ("nearly", None)
    assert result.message.content == "7 of ana is in Hangzhou"
    assert "".join(e.text for e in events if e.type == "text") == events[-1].turn.text == "It is in Hangzhou."


def test_progress_arrives_while_the_tool_runs(make_agent):
    heard = threading.Event()

    @tool
    def slow(runtime: ToolRuntime) -> str:
        """Wait to be heard."""
        worker = threading.Thread(target=runtime.stream_writer, args=["started"])
        worker.start()
        return f"heard: {heard.wait(30)}"

    graph = make_agent(slow).graph
    for data in graph.stream(said(script(calls(("slow", {})))), config(), context=ANA, stream_mode="custom"):
        assert data == "started"
        heard.set()

    assert results(graph.get_state(config()).values["messages"])[0].content == "heard: True"


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"stream_mode": "custom"}, WRITTEN),
        ({"stream_mode": ["custom"]}, [("custom", data) for data in WRITTEN]),
        ({"stream_mode": "custom", "subgraphs": True}, [((), data) for data in WRITTEN]),
        ({"stream_mode": ["custom"], "subgraphs": True}, [((), "custom", data) for data in WRITTEN]),
        (
            {"stream_mode": "custom", "version": "v2"},
            [{"type": "custom", "ns": (), "data": d} for d in WRITTEN],
        ),
    ],
)
def test_the_custom_stream_has_langgraphs_shapes(make_agent, options, expected):
    assert list(make_agent(track).graph.stream(said(TRACK), config(), context=ANA, **options)) == expected


async def test_the_async_twins(make_agent):
    agent = make_agent(track)
    graph, thread = agent.graph, agent.thread("t", user="ana")

    assert (await graph.ainvoke(said(TRACK), config(), context=ANA))["messages"][-1].text == "It is in Hangzhou."
    assert [c async for c in graph.astream(said(TRACK), config(), context=ANA, stream_mode="custom")] == WRITTEN
    assert (await thread.arun(TRACK)).text == "It is in Hangzhou."
    assert [event.type async for event in thread.astream(TRACK)][-1] == "end"
    assert (await thread.acall("track", {"order": "8"})).text == "8 of ana is in Hangzhou"
    assert len((await graph.aget_state(config())).values["messages"]) == len(await thread.amessages()) == 18
    events = [e["event"] async for e in graph.astream_events(said(TRACK), config(), context=ANA)]
    assert {"on_tool_start", "on_chat_model_stream"} <= set(events)


def test_one_agent_serves_many_threads_and_loops(make_agent):
    agent = make_agent(track)

    def turn(number):
        thread = agent.thread(user=f"u{number}")
        return asyncio.run(thread.arun(TRACK)) if number % 2 else thread.run(TRACK)

    with ThreadPoolExecutor(8) as pool:
        found = [results(turn.messages)[0].content for turn in pool.map(turn, range(16))]
    assert found == [f"7 of u{number} is in Hangzhou" for number in range(16)]


def test_call_needs_no_model_and_stays_in_the_history(make_agent, standin):
    thread = make_agent(track).thread(user="ana")

    turn = thread.call("track", {"order": "7"})
    refused = thread.call("track", {})
    missing = thread.call("trak")

    assert standin.requests == []
    assert isinstance(turn.messages[-1], ToolMessage)
    assert (turn.text, len(turn.messages)) == ("7 of ana is in Hangzhou", 2)
    assert "order: Field required" in refused.text
    assert "no tool named 'trak'. The tools are: track" in missing.text
    assert thread.run("Thanks").text == "done"
    assert "7 of ana is in Hangzhou" in json.dumps(standin.sent)


def test_state_and_context_can_be_extended(make_agent):
    class State(AgentState):
        cart: Annotated[list[str], operator.add]
        last: NotRequired[str]

    @dataclass
    class Shopper(Context):
        shop: str

    @tool
    def add(item: str, runtime: ToolRuntime[Shopper, State]) -> Command:
        """Add to the cart."""
        return Command(update={"cart": [f"{item}@{runtime.context.shop}"], "last": item})

    agent = make_agent(add, state_schema=State, context_schema=Shopper)
    thread = agent.thread("t", context=Shopper("ana", "west"))
    thread.run(script(calls(("add", {"item": "tea"}), ("add", {"item": "cup"}))))
    thread.run("Thanks")

    values = agent.graph.get_state(config()).values
    assert (values["cart"], values["last"]) == (["tea@west", "cup@west"], "cup")
    assert set(values) == {"messages", "cart", "last"}
    with pytest.raises(InvalidInputError, match="shop"):
        agent.thread("t", user="ana")


def test_a_state_built_on_langchains_keeps_deltas():
    class State(LangChainState):
        note: str

    assert isinstance(Agent(state_schema=State).graph.channels["messages"], DeltaChannel)


def test_with_config_keeps_the_guards(make_agent):
    graph = make_agent().graph.with_config(config(), tags=["mine"])

    assert graph.invoke(said("Hi"), context=ANA)["messages"][-1].text == "done"
    with pytest.raises(NotFoundError):
        graph.invoke(said("Hi"), context=Context("bob"))


def test_a_parent_graph_may_call_an_agent_but_not_embed_it(make_agent):
    agent = make_agent()

    def asking(state):
        return {"messages": [agent.thread("inner", user="ana").run("Hi").messages[-1]]}

    def parent(node):
        return StateGraph(MessagesState).add_node("child", node).add_edge(START, "child").compile()

    assert parent(asking).invoke(said("Hi"))["messages"][-1].text == "done"
    assert len(agent.thread("inner", user="ana").messages()) == 2
    with pytest.raises(InvalidInputError, match="subgraph"):
        parent(agent.graph).invoke(said("Hi"), config(), context=ANA)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("Hello", "must be a dict"),
        ({}, "needs a message"),
        ({"messages": [{"content": "no role"}]}, "malformed"),
        ({"messages": [("wizard", "Hi")]}, "malformed"),
        ({"messages": [42]}, "malformed"),
        ({"messages": [{"role": "user", "content": [{"type": "text"}]}]}, "text block"),
        (said("  "), "empty"),
        (said("x" * 200_001), "200,001 characters"),
        (said("Hi") | {"preferred_language": object()}, "cannot be stored"),
        (Command(goto="tools"), "goto"),
    ],
)
def test_bad_input_is_refused_before_it_is_stored(make_agent, given, cause):
    agent = make_agent()
    agent.graph.invoke(said("Hi"), config(), context=ANA)

    with pytest.raises(InvalidInputError, match=cause):
        agent.graph.invoke(given, config(), context=ANA)

    assert len(agent.graph.invoke(said("Hi"), config(), context=ANA)["messages"]) == 4


def test_a_reused_run_id_loses_no_turn(make_agent):
    graph = make_agent().graph
    for text in ("one", "two"):
        state = graph.invoke(said(text), config(run_id="same") | {"metadata": {"run_id": "same"}}, context=ANA)

    assert [m.text for m in state["messages"]] == ["one", "done", "two", "done"]


def test_an_unknown_checkpoint_is_refused(make_agent):
    graph = make_agent().graph
    graph.invoke(said("Hi"), config(), context=ANA)

    with pytest.raises(NotFoundError, match="no checkpoint"):
        graph.invoke(said("Hi"), config(checkpoint_id="1f0-none"), context=ANA)


def test_the_operator_can_seed_and_edit_a_thread(make_agent, standin):
    agent = make_agent()
    agent.graph.update_state(config(), {"messages": [("user", "Old"), ("assistant", "Older")]}, as_node="model")
    thread = agent.thread("t", user="ana")
    thread.run("New")
    agent.graph.update_state(config(), {"preferred_language": "zh"})

    assert [m.text for m in thread.messages()] == ["Old", "Older", "New", "done"]
    assert agent.graph.get_state(config()).values["preferred_language"] == "zh"
    assert len(list(agent.graph.get_state_history(config()))) == 5


def test_message_ids_are_the_same_after_a_reload(make_agent):
    turn = make_agent(track).thread("t", user="ana").run(TRACK)

    assert make_agent().thread("t", user="ana").messages() == turn.messages
    assert len({message.id for message in turn.messages} - {None}) == 4


def test_an_agent_can_be_used_again_after_it_is_closed(make_agent):
    with make_agent() as agent:
        agent.thread("t", user="ana").run("Hi")

    assert [thread.title for thread in agent.threads("ana")] == ["Hi"]


def test_sending_one_message_object_twice_is_two_turns(make_agent):
    thread, message = make_agent().thread(user="ana"), HumanMessage("Go on", id="1")

    thread.run(message)
    thread.run(message)

    assert [m.text for m in thread.messages()] == ["Go on", "done"] * 2
    assert thread.messages()[0].id == "1"
