"""The host needs nothing of the chat agent: it runs a graph that has no messages."""

import operator
from typing import Annotated, TypedDict

import pytest
from langchain_core.tools import ToolException
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

from tests.helpers import ANA, config
from treadle import Context, Limits, loops, tool
from treadle.errors import ThreadNotFoundError
from treadle.graph.compiled import AgentGraph
from treadle.host.adapter import HostedGraph
from treadle.host.host import Host
from treadle.host.plain import PlainAdapter
from treadle.settings import Settings
from treadle.store.database import Database


class Tally(TypedDict):
    numbers: Annotated[list[int], operator.add]


@pytest.fixture
def host(database):
    host = Host(Database(Settings()), Limits())
    yield host
    loops.call(host.close())


def hosting(host, **nodes):
    builder = StateGraph(Tally)
    for name, node in nodes.items():
        builder.add_node(name, node).add_edge(START, name)
    return AgentGraph.wrap(host, HostedGraph("tally", builder.compile(), PlainAdapter()))


def test_it_pauses_and_resumes_for_its_owner_alone_with_a_store_of_their_own(host):
    def count(state, runtime):
        runtime.store.put(("counts",), str(len(runtime.store.search(("counts",)))), {"seen": True})
        return {"numbers": [2]}

    graph = hosting(host, count=count, ask=lambda state: {"numbers": [interrupt("Which?")]})
    graph.invoke({"numbers": [1]}, config(), context=ANA)

    with pytest.raises(ThreadNotFoundError):
        graph.invoke(Command(resume=9), config(), context=Context("bob"))
    assert sorted(graph.invoke(Command(resume=3), config(), context=ANA)["numbers"]) == [1, 2, 3]
    assert [len(host.store(Context(user)).search(("counts",))) for user in ("ana", "bob")] == [1, 0]


def test_a_tool_with_a_policy_does_not_run_where_no_scope_can_guard_it(host):
    paid = []
    pay = tool("pay", lambda: paid.append(1), description="Pay.", effect=True)

    with pytest.raises(ToolException, match="Not run"):
        hosting(host, pay=lambda state: pay.invoke({})).invoke({"numbers": []}, config(), context=ANA)
    assert paid == []
