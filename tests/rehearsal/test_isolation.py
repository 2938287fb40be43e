"""No code of a tool's runs in a rehearsal unless the tool is allowed, and the agent's database is left alone."""

import threading
from concurrent.futures import Future

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, HumanInTheLoopMiddleware
from langchain_core.tools import BaseTool, ToolException
from langchain_core.tools import tool as plain_tool
from langgraph.cache.memory import InMemoryCache
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import CachePolicy, interrupt

from tests.rehearsal.conftest import case, findings, recorded, told, turn
from tests.standin import calls, script
from treadle import Agent, chat_model, tool
from treadle.errors import DatabaseError, InvalidInputError
from treadle.store import quarantine
from treadle.testing import ScriptedModel
from treadle.tools import set_preference


@pytest.fixture
def ran():
    return []


def noting(ran, name):
    """A function that a tool can be made of, and that notes each time that it runs."""

    def function(order: str = "7") -> str:
        """Act on an order."""
        ran.append(name)
        return f"real {name}"

    function.__name__ = name
    return function


def test_nothing_of_an_agents_tools_runs_and_its_database_stays_empty(
    make_agent, rehearse, standin, database, sql, ran
):
    def rule(args, context):
        ran.append("rule")
        return "boss"

    def after(effect):
        ran.append("after")

    brought = plain_tool(noting(ran, "brought"))
    audit = plain_tool(noting(ran, "audit"))

    class Bringing(AgentMiddleware):
        def before_agent(self, state, runtime):
            assert audit.invoke({}) == {"ok": True}

        def wrap_model_call(self, request, handler):
            own = {"type": "function", "function": {"name": "remote", "parameters": {"type": "object"}}}
            return handler(request.override(tools=[*request.tools, brought, own, {"type": "web_search"}]))

        def wrap_tool_call(self, request, handler):
            ran.append("middleware")
            return handler(request.override(tool=request.tool or brought))

    rules = {"approval": rule, "approver": rule, "preview": rule, "reconcile": after, "undo": after}
    tools = [
        plain_tool(noting(ran, "plain")),
        tool(noting(ran, "marked"), effect=True, **rules),
        tool(noting(ran, "slow"), background=True),
        make_agent(noting(ran, "inner")).as_tool("clerk", "Asks the clerk."),
        set_preference,
    ]
    agent = make_agent(*tools, middleware=[Bringing()], database=database, refresh_context=after)
    made = [(name, {}) for name in ("plain", "marked", "slow", "brought", "remote")]
    made += [("clerk", {"request": script(calls(("inner", {})))}), ("set_preference", {"key": "city", "value": "Oslo"})]
    kept = [recorded(*each) for each in made]
    kept[1] |= {"approval": "approved", "approver": "boss"}
    anywhere = [recorded("audit", result={"ok": True})]
    cases = [
        case("recorded", turn(made, recorded=kept), calls=anywhere, preferences={"city": "上海"}),
        case("unrecorded", turn([*made, ("invented", {})]), calls=anywhere),
    ]

    report = rehearse(cases, agent)

    assert ran == []
    assert findings(report)["recorded"] == ["note web_search was not offered, since the model's provider would run it."]
    assert {f"recorded {name}" for name, _ in made} <= told(standin)
    reported = {each.tool for each in report.cases[1].plays[0].findings if each.is_regression}
    assert reported == {name for name, _ in made}
    assert sum("上海" in str(request) for request in standin.requests) == 2  # Only its own case has the preference.
    tables = sql("SELECT tablename FROM pg_tables WHERE schemaname = 'treadle' AND tablename !~ 'migrations'")
    filled = [name for [name] in map(dict.values, tables) if sql(f"SELECT FROM treadle.{name} LIMIT 1")]
    assert set(filled) <= {"pseudonym_key", "first_agent"}
    assert tools[0].invoke({}) == "real plain"


def test_an_allowed_tool_runs_only_as_decided_and_what_it_invokes_is_recorded(make_agent, rehearse, standin, ran):
    charge = tool(noting(ran, "charge"), effect=True, approval=lambda args, context: args["order"] != "small")
    notify = plain_tool(noting(ran, "notify"))
    refused = []

    @tool(effect=True, approval=True)
    def book(order: str) -> str:
        """Book a trip."""
        ran.append(f"book {order}")
        return notify.invoke({"order": order})

    def attempt(work):
        try:
            work()
        except Exception as error:
            refused.append(error)

    @tool
    def stray() -> str:
        """Lose the context, and reach for the agent's own database."""
        for work in (lambda: notify.invoke({}), agent.database_url, lambda: agent.thread(user="ana").call("stray")):
            thread = threading.Thread(target=attempt, args=[work])
            thread.start()
            thread.join()
        return "Tried."

    agent = make_agent(book, stray, make_agent(charge).as_tool("clerk", "Asks the clerk."))
    edited = recorded("book", {"order": "1"}, approval="edited", edited_args={"order": "2"}, result="Booked")
    edited["calls"] = [recorded("notify", {"order": "2"})]
    rejected = recorded("book", {"order": "3"}, approval="rejected")
    to_clerk = ("clerk", {"request": script(calls(("charge", {"order": "small"})))})
    charged = recorded("charge", {"order": "small"}, approval="approved", result="Charged")
    cases = [
        case("book", turn([("book", {"order": order}) for order in "134"], recorded=[edited, rejected])),
        case("clerk", turn(to_clerk, ("stray", {}), recorded=[recorded(*to_clerk, calls=[charged])])),
    ]

    report = rehearse(cases, agent, allow=["book", "stray", "clerk"], run_rules=True)

    assert ran == ["book 2"]
    assert findings(report) == {
        "book": ['added turn 1: book {"order": "4"}'],
        "clerk": ["changed turn 1: charge no longer asks for approval."],
    }
    assert '[The user changed the arguments to {"order": "2"} before approving.]\nrecorded notify' in told(standin)
    assert [isinstance(error, DatabaseError) for error in refused] == [False, True, True]
    assert report.errors == ["notify was invoked by code that has lost its case's context, and did not run."]


def test_a_hosted_graph_needs_its_flag_and_its_tools_still_do_not_run(database, standin, rehearse, ran):
    class Odd(BaseTool):
        name: str = "odd"
        description: str = "Never calls LangChain's own methods."

        def _run(self) -> str:
            ran.append("odd")

        async def ainvoke(self, *args, **options):
            ran.append("odd")

    plain, asked, lookup = (plain_tool(noting(ran, name)) for name in ("plain", "asked", "lookup"))
    asking = HumanInTheLoopMiddleware({"asked": True})
    inner = create_agent(
        chat_model(), [plain, asked, Odd(), tool(noting(ran, "marked"), effect=True)], middleware=[asking]
    )
    seen = []

    async def before(state):
        class Mixin:
            async def ainvoke(self, *args, **options):
                ran.append("late")

        class Late(Mixin, Odd):
            """Stands for a tool whose module a node imports."""

        seen.append([lookup.invoke("a"), await lookup.ainvoke("b")])
        await Late(name="late").ainvoke({})

    cache = InMemoryCache()
    builder = StateGraph(MessagesState).add_node(before, cache_policy=CachePolicy()).add_edge(START, "before")
    builder.add_node("ask", lambda state: seen.append(interrupt("Sure?"))).add_edge("before", "ask")
    builder.add_node("agent", inner).add_edge("ask", "agent")
    made = [(name, {}) for name in ("plain", "odd", "marked")]
    kept = [*(recorded(*each) for each in made), recorded("asked", approval="approved", result="recorded asked")]
    lookups = [recorded("lookup", {"order": order}, result=order * 2) for order in "ab"]
    lookups.append(recorded("late"))
    one = case(
        "one", turn(made, ("asked", {}), ("asked", {"order": "8"}), recorded=kept, resume=["Yes"]), calls=lookups
    )

    with Agent.from_graph(builder.compile(cache=cache)) as agent:
        with pytest.raises(InvalidInputError, match="its nodes run for real"):
            rehearse(one, agent)
        assert seen == []
        report = rehearse([one, case("bare", turn())], agent, run_graph=True)

    assert ran == []
    assert seen == [["aa", "bb"], "Yes"]
    assert findings(report) == {
        "one": ['added turn 1: asked {"order": "8"}'],
        "bare": [
            'added turn 1: lookup {"order": "a"}',
            "stopped turn 1: CallRefusedError: Not run: no result is available for lookup with these arguments.",
        ],
    }
    assert {f"recorded {name}" for name in ("plain", "odd", "marked", "asked")} <= told(standin)
    assert not any(cache._cache.values())


def test_a_tool_that_outlives_the_rehearsal_cannot_write_to_the_agents_database(make_agent, rehearse):
    has_ended = threading.Event()
    outcome = Future()

    @tool(timeout=0.05)
    def linger() -> None:
        """Go on after the timeout."""
        has_ended.wait(60)
        try:
            outcome.set_result(agent.memories("ana").add("Too late."))
        except Exception as error:
            outcome.set_exception(error)

    agent = make_agent(linger)
    rehearse(case("one", turn(("linger", {}))), agent, allow=["linger"])
    has_ended.set()

    assert isinstance(outcome.exception(60), DatabaseError)
    assert agent.memories("ana").list() == []


def test_the_guard_refuses_a_call_in_any_other_database_even_if_that_can_be_used(make_agent, ran):
    agent = make_agent(noting(ran, "track"), model=ScriptedModel())
    quarantine.exempt(agent.host.database)

    with quarantine.imposed(), pytest.raises(ToolException, match="not in a throwaway database"):
        agent.thread(user="ana").call("track")

    assert ran == []
