"""A run that fails or is cancelled keeps its input, whatever the graph's state and however its factory fails."""

import operator
import threading
from typing import Annotated, TypedDict
from uuid import uuid4

import pytest
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessagesState, StateGraph

from tests.helpers import ANA
from tests.plain.graphs import side_by_side
from tests.runs.driving import closed
from treadle import loops
from treadle.runs.metrics import Metrics
from treadle.runs.run import RunOptions
from treadle.runs.service import RunService
from treadle.settings import ServiceSettings


class Served:
    def __init__(self, agent):
        self.service = RunService(agent, ServiceSettings(drain_seconds=0.1), Metrics())
        self.thread = agent.thread(user="ana")
        loops.call(self.service.start(loops.tool_loop()))

    def submit(self, given, **options):
        options = RunOptions(create_thread="kept", **options)
        return loops.call(self.service.submit(ANA, self.thread.id, options, input=given))

    def run(self, given, **options):
        return closed(self.service, self.submit(given, **options))


@pytest.fixture
def serve(hosting):
    started = []

    def start(graph):
        started.append(Served(hosting(graph, name=uuid4().hex)))
        return started[-1]

    yield start
    for served in started:
        loops.call(served.service.stop())


class State(MessagesState):
    numbers: Annotated[list, operator.add]


@pytest.mark.parametrize("has_worked", [True, False])
def test_a_factory_that_fails_ends_its_run_in_an_error_and_the_input_is_kept(serve, has_worked):
    is_broken = not has_worked

    def factory():
        if is_broken:
            raise ConnectionError("secret")
        return side_by_side(State, node=lambda state: {"numbers": [len(state["messages"])]})

    served = serve(factory)
    is_broken = True
    failed = [served.run({"messages": ["One"], "numbers": [0]}), served.run({"messages": ["Two"]})]

    assert [(run.status, "secret" in run.error["message"]) for run in failed] == [("error", False)] * 2
    assert [message.text for message in served.thread.messages()] == ["One", "Two"]
    is_broken = False
    assert served.thread.run("Three").output["numbers"] == [0, 3]


def test_input_is_kept_once_whichever_part_of_the_graph_fails(serve):
    def route(state):
        assert state["numbers"][-1] != "router"
        return "node"

    def node(state):
        assert state["numbers"][-1] != "node"

    served = serve(StateGraph(State).add_node(node).add_conditional_edges(START, route))
    inputs = [{"numbers": ["router"]}, {"numbers": ["node"]}, {"numbers": 7, "messages": ["Hi"]}, {"numbers": ["fine"]}]

    assert [served.run(each).status for each in inputs] == ["error", "error", "error", "success"]
    assert served.thread.values()["numbers"] == ["router", "node", "fine"]
    assert [message.text for message in served.thread.messages()] == ["Hi"]


def test_runs_that_are_talked_over_keep_their_input(serve):
    began, may_end = threading.Event(), threading.Event()

    def node(state):
        began.set()
        assert state["numbers"][-1] == 3 or may_end.wait(30)

    served = serve(side_by_side(node=node))
    served.submit({"numbers": [1]})
    assert began.wait(30)
    served.submit({"numbers": [2]})
    last = served.run({"numbers": [3]}, strategy="interrupt")
    may_end.set()

    assert (last.status, served.thread.values()) == ("success", {"numbers": [1, 2, 3]})


def test_an_entrypoint_that_fails_keeps_its_input_and_its_finished_tasks(serve):
    ran = []

    @task
    def work(number):
        ran.append(number)
        return number

    @entrypoint()
    def flaky(number):
        result = work(number).result()
        ran.append("tried")
        assert ran.count("tried") > 1
        return result

    served = serve(flaky)

    assert [served.run(7).status, served.run(None).status] == ["error", "success"]
    assert (served.thread.values(), ran) == (7, [7, "tried", "tried"])


def test_a_node_gets_the_fields_that_authentication_gave_its_user(serve):
    def node(state, config):
        found = config["configurable"]
        user = found["langgraph_auth_user"]
        return {"numbers": [user.identity, user.team, user["permissions"], found["run_id"], found["thread_id"]]}

    served = serve(side_by_side(node=node))
    forged = {"configurable": dict.fromkeys(["langgraph_auth_user", "run_id", "thread_id", "__pregel_read"], "bob")}
    run = served.run({"numbers": []}, auth_user={"identity": "ana", "team": "north"}, config=forged)

    assert served.thread.values()["numbers"] == ["ana", "north", [], str(run.id), served.thread.id]


def test_a_factory_that_has_never_worked_leaves_messages_that_are_not_langchains_as_they_are(hosting):
    class Lines(TypedDict):
        messages: Annotated[list[str], operator.add]

    def broken():
        raise ConnectionError

    name = uuid4().hex
    served = Served(hosting(broken, name=name))
    thread = hosting(side_by_side(Lines, node=lambda state: {}), name=name).thread(served.thread.id, user="ana")
    thread.run({"messages": ["One"]})
    served.run({"messages": ["Two"]})
    loops.call(served.service.stop())

    assert thread.values() == {"messages": ["One"]}
