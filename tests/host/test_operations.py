"""What is stored of each run and call: its true result, once."""

import contextlib
from decimal import Decimal

import pytest
from langchain.agents.middleware import wrap_tool_call
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import ToolException
from langchain_core.tools import tool as stock_tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command

from tests.standin import calls, script
from treadle import Agent, Later, ToolRuntime, loops, tool
from treadle.errors import ModelError
from treadle.host.execution import current_execution
from treadle.settings import ServiceSettings
from treadle.state.operations import Operation
from treadle.state.turn import Usage
from treadle.store import operations, retention, users
from treadle.testing import ScriptedModel, call


@pytest.fixture
def stored(sql):
    """The names and results of one kind of operation, in order."""

    def stored(kind, columns="name, result"):
        rows = sql(f"SELECT {columns} FROM treadle.operations WHERE kind = %s ORDER BY number, started_at", kind)
        return [tuple(row.values()) for row in rows]

    return stored


@tool
def echo(count: int) -> str:
    """Succeed."""
    return "ok"


@tool
def broken() -> str:
    """Fail."""
    raise ToolException("No.")


def fail_by_command(runtime: ToolRuntime) -> Command:
    """Fail, within a Command."""
    return Command(update={"messages": [ToolMessage("No.", tool_call_id=runtime.tool_call_id, status="error")]})


@tool(effect=True)
def lost() -> str:
    """Lose the connection."""
    raise ConnectionError


@tool(permission="admin")
def forbidden() -> str:
    """Need a permission."""
    return "ok"


@tool(effect=True)
def slow() -> Later:
    """Finish later."""
    return Later("Started", timeout=60)


@tool(background=True)
def report() -> str:
    """Run in the background."""
    return "ok"


@tool(effect=True, approver="boss")
def reviewed() -> str:
    """Need a second person."""
    return "ok"


@tool(effect=True)
def pay() -> str:
    """Pay."""
    return "paid"


@tool(approval=True)
def ask() -> str:
    """Need approval."""
    return "ok"


@tool
def pay_then_ask() -> str:
    """Pay, and then pause."""
    pay.invoke({})
    with contextlib.suppress(ToolException):
        ask.invoke({})
    return "ok"


def test_each_call_of_the_agent_has_one_row_with_its_true_result(make_agent, stored):
    @wrap_tool_call
    async def replace_tool(request, handler):
        if request.tool_call["name"] in ("supplied", "swapped"):
            request = request.override(tool=broken)
        return await handler(request)

    swapped = echo.model_copy(update={"name": "swapped"})
    tools = [echo, broken, tool(fail_by_command), lost, forbidden, slow, report, reviewed, swapped]
    made = [call(each.name) for each in tools[:-1]]
    made += [call("echo", count=1), call("swapped", count=1), call("supplied"), call("the secret\0" + "x" * 10_000)]
    agent = make_agent(*tools, model=ScriptedModel([made, "Done."]), middleware=[replace_tool])

    agent.thread(user="ana").run("Go")

    assert sorted(stored("tool")) == [
        ("", "missing"),
        ("broken", "failed"),
        ("echo", "invalid"),
        ("echo", "succeeded"),
        ("fail_by_command", "failed"),
        ("forbidden", "refused"),
        ("lost", "unknown"),
        ("report", "queued"),
        ("reviewed", "paused"),
        ("slow", "waiting"),
        ("supplied", "failed"),
        ("swapped", "failed"),
    ]


def test_a_turn_that_pauses_counts_once_and_its_effect_too(make_agent, stored):
    agent = make_agent(pay_then_ask, model=ScriptedModel([call("pay_then_ask"), "Done.", ModelError("Down.")]))
    thread = agent.thread(user="ana")

    [pending] = thread.run("Go").pending
    thread.resume({pending.id: False})
    with pytest.raises(ModelError):
        thread.run("Again")

    assert stored("agent", "begins_turn, result") == [(True, "paused"), (False, "succeeded"), (True, "failed")]
    assert [result for _, result in stored("model")] == ["succeeded", "succeeded", "failed"]
    before = [("pay_then_ask", "paused"), ("pay", "succeeded"), ("ask", "paused")]
    assert stored("tool") == [*before, ("pay_then_ask", "succeeded"), ("pay", "replayed"), ("ask", "rejected")]


def test_a_graph_of_ones_own_has_one_row_for_each_call_guarded_or_not(database, stored):
    @stock_tool
    def stock(count: int) -> str:
        """Succeed."""
        return "ok"

    tools = [echo, stock, tool(fail_by_command), stock_tool("stock_command")(fail_by_command)]
    made = [*(call(each.name) for each in tools), call("echo", count=1), call("stock", count=1)]
    builder = StateGraph(MessagesState).add_node("model", lambda _: {"messages": AIMessage("", tool_calls=made)})
    builder.add_node("tools", ToolNode(tools)).add_edge(START, "model").add_edge("model", "tools")
    is_broken = False

    def factory():
        if is_broken:
            raise RuntimeError("No graph.")
        return builder.compile()

    with Agent.from_graph(factory) as agent:
        agent.thread(user="ana").run("Go")
        is_broken = True
        with pytest.raises(Exception, match="No graph"):
            agent.thread(user="ana").run("Go")

    assert stored("agent", "begins_turn, result") == [(True, "succeeded"), (True, "failed")]
    assert sorted(stored("tool")) == [
        ("echo", "invalid"),
        ("echo", "succeeded"),
        ("fail_by_command", "failed"),
        ("stock", "invalid"),
        ("stock", "succeeded"),
        ("stock_command", "failed"),
    ]


def test_odd_operations_free_the_thread_and_rows_go_with_age_thread_and_user(make_agent, stored, sql):
    odd = [Operation("tool", "\0\ud800" + "x" * 10_000) for _ in range(operations.MAX_TOOL_CALLS + 1)]
    odd.append(Operation("model", "m", usage=Usage(2**40, -1), cost=Decimal("0.5"), result="succeeded"))
    unstorable = [Operation("tool", "t", seconds=1e300)]
    additions = [odd, unstorable, [], []]

    @tool
    def add() -> str:
        """Add operations that a provider could have spoilt."""
        current_execution.get().lease.operations += additions.pop(0)
        return "ok"

    agent = make_agent(add, model=ScriptedModel())
    for name in "abcd":
        agent.thread(name, user="ana").call("add")

    assert sql("SELECT id FROM treadle.threads WHERE lease IS NOT NULL") == []
    assert stored("tool", "length(name), result").count((128, "cancelled")) == operations.MAX_TOOL_CALLS - 1
    assert stored("model", "input_tokens, output_tokens, cost") == [(2**31 - 1, 0, Decimal("0.5"))]

    sql("UPDATE treadle.operations SET started_at = now() - interval '91 days' WHERE thread_id = 'a'")
    loops.call(retention.sweep(agent.host.database, ServiceSettings()))
    agent.thread("c", user="ana").delete()
    exported = loops.call(users.export(agent.host.database, "ana"))["operations"]
    assert [(row["thread_id"], row["name"]) for row in exported] == [("d", "agent"), ("d", "add")]


def test_operations_that_are_refused_cost_neither_the_usage_nor_the_status_nor_the_lease(make_agent, sql):
    agent = make_agent(ask)
    state = "SELECT status, lease, (SELECT input_tokens > 0 FROM treadle.usage) AS is_counted FROM treadle.threads"
    sql("DROP TABLE treadle.operations")
    thread = agent.thread(user="ana")

    thread.run(script(calls(("ask", {}))))
    assert sql(state) == [{"status": "interrupted", "lease": None, "is_counted": True}]

    sql("ALTER TABLE treadle.model_usage ADD CHECK (false) NOT VALID")
    thread.resume([True])
    assert sql(state) == [{"status": "idle", "lease": None, "is_counted": True}]
