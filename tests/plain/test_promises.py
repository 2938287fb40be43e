"""Input is kept, users are apart, and tokens count, in a graph that Treadle did not build."""

import contextlib
import operator
import threading
from dataclasses import dataclass
from typing import Annotated, TypedDict

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, ToolMessage
from langgraph.cache.memory import InMemoryCache
from langgraph.config import get_store
from langgraph.errors import GraphRecursionError
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.store.memory import InMemoryStore
from langgraph.types import CachePolicy, interrupt

from tests.helpers import config, results
from tests.plain.graphs import Tally, side_by_side
from treadle import Context, Limits
from treadle.errors import BudgetError, InvalidInputError, ModelError, PermissionDeniedError
from treadle.testing import ScriptedModel, call


def costing(tokens):
    return AIMessage("Hi", usage_metadata={"input_tokens": tokens, "output_tokens": 1, "total_tokens": tokens + 1})


def test_a_node_finds_the_caller_where_the_agent_server_puts_them(hosting):
    @dataclass
    class Own:
        tone: str = "plain"

    def node(state, config, runtime):
        found = config["configurable"]
        user, info = found["langgraph_auth_user"], runtime.server_info
        names = [user.identity, user["identity"], info.user.identity, found["langgraph_auth_user_id"]]
        ids = [found["thread_id"], found["graph_id"], found["assistant_id"], info.graph_id, bool(found["run_id"])]
        return {"numbers": [names, found["langgraph_auth_permissions"], ids, runtime.context.tone]}

    graph = hosting(side_by_side(context=Own, node=node), name="desk").graph
    keys = ["langgraph_auth_user", "langgraph_auth_user_id", "langgraph_auth_permissions", "graph_id", "assistant_id"]
    forged = config("caller", **dict.fromkeys(keys, "bob"))
    state = graph.invoke({}, forged, user=Context("ana", permissions={"pay"}), context={"tone": "warm", "other": 1})

    assert state["numbers"] == [["ana"] * 4, ["pay"], ["caller", "desk", "desk", "desk", True], "warm"]
    with pytest.raises(InvalidInputError, match="needs a user"):
        graph.invoke({}, config("caller"), context={"user_id": "ana"})


def test_the_store_and_the_cache_are_each_users_own_but_for_the_named_namespaces(hosting):
    def note(state, config):
        store, user = get_store(), config["configurable"]["langgraph_auth_user_id"]
        for namespace in [("notes",), ("team", "faq", "new"), ("team", "drafts")]:
            store.put(namespace, user, {})
        found = [store.search(prefix) for prefix in [("notes",), ("team", "faq"), ("team", "drafts")]]
        return {"numbers": [sorted(item.key for item in items) for items in found]}

    builder = side_by_side()
    builder.add_node("inner", side_by_side(note=note).compile(store=InMemoryStore()), cache_policy=CachePolicy())
    agent = hosting(
        builder.add_edge(START, "inner").compile(cache=InMemoryCache()), shared_namespaces=[("team", "faq")]
    )
    agent.thread(user="cy").run({})

    assert agent.thread(user="di").run({}).output["numbers"] == [["di"], ["cy", "di"], ["di"]]
    store = agent.store("ed")
    assert store.get(("team", "faq", "new"), "cy").namespace == ("team", "faq", "new")
    assert store.list_namespaces(prefix=("team", "faq"), max_depth=3) == [("team", "faq", "new")]
    with pytest.raises(PermissionDeniedError):
        store.put(("@shared", "other"), "key", {})


def test_new_input_keeps_the_result_of_a_node_that_finished_beside_a_paused_one(hosting):
    thread = hosting(side_by_side(done=lambda state: {"numbers": ["done"]}, ask=interrupt)).thread(user="ana")
    thread.run({"numbers": [1]})
    thread.run({"numbers": [2]})

    assert thread.values()["numbers"] == [1, "done", 2, "done"]


def test_input_is_kept_when_the_first_router_fails(hosting):
    builder = StateGraph(Tally).add_node("node", lambda state: {})
    thread = hosting(builder.add_conditional_edges(START, lambda state: 1 / state["numbers"][-1] and "node")).thread(
        user="ana"
    )
    with pytest.raises(ZeroDivisionError):
        thread.run({"numbers": [0]})

    assert thread.run({"numbers": [1]}).output == {"numbers": [0, 1]}


def test_input_is_kept_when_a_sync_node_is_stopped(hosting):
    may_end = threading.Event()
    graph = hosting(side_by_side(node=lambda state: {"numbers": [may_end.wait(30)]})).graph
    with contextlib.closing(graph.stream({"numbers": [1]}, config("stop"), user="ana", stream_mode="values")) as values:
        next(values)
    may_end.set()

    assert graph.invoke({"numbers": [2]}, config("stop"), user="ana") == {"numbers": [1, 2, True]}


def test_a_value_that_a_reducer_refuses_does_not_break_the_thread(hosting):
    thread = hosting(side_by_side(node=lambda state: {"numbers": state["numbers"][-1] or [0]})).thread(user="ana")
    with pytest.raises(InvalidInputError, match="'numbers' refused"):
        thread.run({"numbers": 7})
    with pytest.raises(TypeError):
        thread.run({"numbers": [7]})

    assert thread.run({"numbers": [None]}).output == {"numbers": [7, None, 0]}


def test_a_call_that_a_finished_turn_left_open_is_closed_unless_the_input_answers_it(hosting):
    class State(MessagesState):
        messages: Annotated[list, operator.add]

    calls = [call("locate"), call("locate")]
    model = ScriptedModel([calls, "Done"])
    thread = hosting(side_by_side(State, think=lambda state: {"messages": [model.invoke(state["messages"])]})).thread(
        user="ana"
    )
    thread.run("Where am I?")
    thread.run({"messages": [ToolMessage("Paris", tool_call_id=calls[0]["id"])]})

    assert [each.status for each in results(model.requests[1])] == ["error", "success"]


def test_the_tokens_of_any_model_call_count_towards_the_daily_limit(hosting):
    model = ScriptedModel([costing(40), costing(60), costing(1)])
    inner = create_agent(model)

    async def node(state):
        await model.ainvoke("Hi", {"callbacks": []})
        return await inner.ainvoke(state)

    thread = hosting(side_by_side(MessagesState, node=node), limits=Limits(daily_tokens=100)).thread(user="spender")

    assert thread.run("One").usage.total_tokens == 102
    with pytest.raises(BudgetError, match="daily limit"):
        thread.run("Two")
    assert thread.messages()[-1].text == "Two"


def test_a_models_failure_is_named_and_a_call_that_could_not_be_parsed_is_closed(hosting):
    broken = AIMessage("", invalid_tool_calls=[{"name": "locate", "args": "{", "id": "cut", "error": None}])
    model = ScriptedModel([RuntimeError("Down"), broken, "Done"])
    builder = side_by_side(MessagesState, think=lambda state: {"messages": [model.invoke(state["messages"])]})
    thread = hosting(builder).thread(user="ana")
    with pytest.raises(ModelError, match="Down"):
        thread.run("One")
    thread.run("Two")
    thread.run("Three")

    assert [message.type for message in model.requests[-1]] == ["human", "human", "ai", "tool", "human"]


def test_a_runaway_graph_ends_with_an_error(hosting):
    model = ScriptedModel(["Again"] * 9)
    builder = side_by_side(loop=lambda state: {"numbers": [model.invoke("Go").text]}).add_edge("loop", "loop")

    with pytest.raises(BudgetError, match="3 model calls"):
        hosting(builder, limits=Limits(model_steps=3)).thread(user="ana").run({})
    with pytest.raises(GraphRecursionError):
        hosting(builder.compile().with_config(recursion_limit=4)).thread(user="ana").run({})


def test_a_stream_has_the_answer_and_the_calls_but_not_what_a_tool_says_within(hosting):
    def ask(question: str) -> str:
        """Ask another model."""
        return ScriptedModel(["Inner words"]).invoke(question).text

    agent = create_agent(ScriptedModel([call("ask", question="?"), "Two words"]), [ask])
    events = list(hosting(side_by_side(MessagesState, inner=agent)).thread(user="ana").stream("Hi"))

    assert [event.type for event in events] == ["call", "result", "text", "text", "end"]
    assert events[-1].turn.text == "Two words"


def test_a_field_that_starts_with_no_value_takes_its_first_input(hosting):
    class State(TypedDict):
        numbers: Annotated[list | None, operator.add]

    thread = hosting(side_by_side(State, node=lambda state: {"numbers": [2]})).thread(user="ana")

    assert thread.run({"numbers": [1]}).output == {"numbers": [1, 2]}
