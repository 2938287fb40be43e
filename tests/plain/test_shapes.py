"""`Agent.from_graph` runs graphs of every shape."""

import operator
from dataclasses import dataclass, field
from typing import Annotated, TypedDict

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, Send, interrupt
from pydantic import BaseModel

from tests.helpers import config
from tests.plain.graphs import Tally, side_by_side
from treadle import Agent, Context
from treadle.errors import DefinitionError, InvalidInputError, ThreadNotFoundError


class ModelTally(BaseModel):
    numbers: Annotated[list[int], operator.add] = []


@dataclass
class DataTally:
    numbers: Annotated[list[int], operator.add] = field(default_factory=list)


@pytest.mark.parametrize("schema", [Tally, ModelTally, DataTally])
def test_any_state_pauses_and_resumes_for_its_owner_alone(hosting, schema):
    async def count(state):
        return {"numbers": [2]}

    agent = hosting(side_by_side(schema, count=count, ask=lambda state: {"numbers": [interrupt("Which?")]}))
    thread = agent.thread(user="ana")
    [question] = thread.run(schema(numbers=[1])).pending

    assert question.args == {"value": "Which?"}
    with pytest.raises(ThreadNotFoundError):
        agent.thread(thread.id, user="bob").resume([9])
    assert sorted(thread.resume([3]).output["numbers"]) == [1, 2, 3]
    assert sorted(thread.values()["numbers"]) == [1, 2, 3]
    assert thread.messages() == []


def test_a_value_that_would_break_a_pydantic_state_for_good_is_refused(hosting):
    thread = hosting(side_by_side(ModelTally, nothing=lambda state: {})).thread(user="ana")

    with pytest.raises(InvalidInputError, match=r"numbers\.0"):
        thread.run({"numbers": ["many"]})
    assert thread.run({"numbers": [1]}).output == {"numbers": [1]}


def test_text_is_a_message_to_a_graph_that_has_messages(hosting):
    agent = hosting(side_by_side(MessagesState, echo=lambda state: {"messages": [("ai", state["messages"][-1].text)]}))

    assert agent.thread(user="titled").run("Hello there").text == "Hello there"
    assert [thread.title for thread in agent.threads("titled")] == ["Hello there"]


def test_sends_a_subgraph_and_a_handoff_with_schemas_for_input_and_output(hosting):
    class Question(TypedDict):
        upto: int

    class Whole(Question, Tally):
        total: int

    class Answer(TypedDict):
        total: int

    def square(state):
        return Command(graph=Command.PARENT, update={"numbers": [state["upto"] ** 2]}, goto="add")

    def fan_out(state):
        return Command(goto=[Send("square", {"upto": n}) for n in range(state["upto"] + 1)])

    builder = StateGraph(Whole, input_schema=Question, output_schema=Answer)
    builder.add_node(fan_out).add_edge(START, "fan_out")
    builder.add_node("square", side_by_side(Question, square=square).compile(checkpointer=InMemorySaver()))
    builder.add_node("add", lambda state: {"total": sum(state["numbers"])})

    assert hosting(builder).thread(user="ana").run({"upto": 3}).output == {"total": 14}


def test_a_command_may_begin_at_any_node(hosting):
    builder = side_by_side(first=lambda state: {"numbers": [1]}).add_node("other", lambda state: {"numbers": [2]})
    graph = hosting(builder).graph
    stock = builder.compile(InMemorySaver()).invoke(Command(goto="other"), config("goto"))

    assert 2 in stock["numbers"]
    assert graph.invoke(Command(goto="other"), config("goto"), user="ana") == stock


def test_the_functional_api_takes_any_value_and_runs_a_finished_task_once(hosting):
    ran = []

    @task
    def double(number):
        ran.append(number)
        return number * 2

    @entrypoint(checkpointer=InMemorySaver())
    def total(number, *, previous=None):
        return (previous or 0) + double(number).result() + interrupt("And?")

    thread = hosting(total).thread(user="ana")
    thread.run(2)
    assert thread.resume([1]).output == 5
    thread.run(10)
    thread.run(20)
    assert thread.resume([0]).output == thread.values() == 45
    assert ran == [2, 10, 20]


def test_its_own_saver_and_store_are_replaced_and_its_config_is_kept(hosting):
    def note(state, config, runtime):
        runtime.store.put(("notes",), "one", {})
        return {"numbers": [config["configurable"]["factor"]]}

    saver, store = InMemorySaver(), InMemoryStore()
    compiled = side_by_side(note=note).compile(checkpointer=saver, store=store).with_config(configurable={"factor": 7})
    agent = hosting(compiled)

    assert agent.graph.invoke({}, config("own"), context=Context("saver")) == {"numbers": [7]}
    assert agent.graph.get_state(config("own")).values == {"numbers": [7]}
    assert (list(saver.list(None)), store.search(("notes",))) == ([], [])
    assert agent.store("saver").get(("notes",), "one")


@pytest.mark.parametrize("given", ["graph.py:graph", lambda: 7, lambda first, second: None])
def test_what_is_no_graph_is_refused(given):
    with pytest.raises(DefinitionError):
        Agent.from_graph(given)
