"""No effect happens twice: the ledger, within one process. `test_crashes.py` kills real ones."""

import asyncio
import operator
import threading
from typing import Annotated

import pytest
from langchain.agents.middleware import ToolErrorMiddleware, ToolRetryMiddleware, wrap_tool_call
from langchain_core.tools import ToolException
from langgraph.types import Command

from tests.helpers import ANA, config, eventually, results, said
from tests.standin import calls, script
from treadle import AgentState, ToolRuntime, idempotency_key, loops, tool, transaction
from treadle.errors import InvalidInputError
from treadle.settings import Settings
from treadle.store import audit
from treadle.store.database import Database
from treadle.testing import ScriptedModel, call

SEND = script(calls(("send", {})))


def retrying():
    return [ToolErrorMiddleware(lambda *_: "It failed. Try again."), ToolRetryMiddleware(initial_delay=0)]


@pytest.fixture
def outcomes(sql):
    return lambda: [row["outcome"] for row in sql("SELECT outcome FROM treadle.audit ORDER BY started_at")]


def sender(sent, then=lambda: "sent", **policy):
    @tool(effect=True, **policy)
    def send(runtime: ToolRuntime, to: str = "bo"):
        """Send an email."""
        sent.append(idempotency_key(runtime))
        return then()

    return send


def raising(*errors):
    remaining = list(errors)

    def then():
        if remaining:
            raise remaining.pop(0)
        return "sent"

    return then


@pytest.mark.parametrize(
    ("error", "outcome", "text"),
    [(ConnectionError("reset"), "unknown", "Outcome unknown"), (ToolException("No such box"), "failed", "No such box")],
)
def test_retry_middleware_does_not_repeat_an_effect(make_agent, outcomes, error, outcome, text):
    sent = []
    turn = make_agent(sender(sent, raising(error)), middleware=retrying()).thread(user="ana").call("send")

    assert (len(sent), outcomes()) == (1, [outcome])
    assert turn.text.startswith(text)


@pytest.mark.parametrize(
    ("errors", "attempts", "outcome"),
    [([OSError()], 2, "succeeded"), ([OSError(), ToolException("no"), ToolException("no")], 3, "unknown")],
)
def test_an_idempotent_effect_is_retried_with_one_key(make_agent, outcomes, errors, attempts, outcome):
    sent = []
    agent = make_agent(sender(sent, raising(*errors), idempotent=True), middleware=retrying())

    turn = agent.thread(user="ana").call("send")

    assert (len(sent), len(set(sent)), outcomes()) == (attempts, 1, [outcome])
    assert turn.text.startswith("sent" if outcome == "succeeded" else "Outcome unknown")


def test_a_timeout_is_unknown_until_the_late_result_settles_it(make_agent, outcomes):
    sent, release = [], threading.Event()
    agent = make_agent(sender(sent, lambda: str(release.wait(60)), timeout=0.2), middleware=retrying())

    turn = agent.thread(user="ana").call("send")

    assert turn.text.startswith("Outcome unknown")
    assert "failed" not in turn.text
    assert (turn.messages[-1].response_metadata["outcome"], outcomes()) == ("unknown", ["unknown"])
    release.set()
    eventually(lambda: outcomes() == ["succeeded"])
    assert len(sent) == 1


async def test_a_cancel_in_mid_effect_is_unknown(make_agent, standin, outcomes):
    started = asyncio.Event()

    @tool(effect=True)
    async def send() -> str:
        """Send an email."""
        started.set()
        await asyncio.sleep(60)

    thread = make_agent(send).thread(user="ana")
    running = asyncio.create_task(thread.arun(SEND))
    await started.wait()
    assert outcomes() == ["running"]
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running

    assert outcomes() == ["unknown"]
    assert (await thread.arun("Well?")).text == "done"
    assert standin.sent[-2]["content"].startswith("Outcome unknown")


def test_what_a_tool_did_after_a_cancel_stays_in_the_history(make_agent, standin, outcomes):
    sent, release = [], threading.Event()

    def then():
        release.wait(60)
        return Command(update={"preferred_language": "sent"})

    agent = make_agent(sender(sent, then))
    thread = agent.thread("t", user="ana")
    stream = thread.stream(SEND)
    next(stream)
    eventually(lambda: sent)
    stream.close()
    release.set()
    eventually(lambda: outcomes() == ["succeeded"])

    thread.run("Well?")

    assert [m["content"] for m in standin.sent if m["role"] == "tool"] == ["Done."]
    assert agent.graph.get_state(config()).values["preferred_language"] == "sent"


def test_the_model_cannot_repeat_an_unknown_effect_unasked(make_agent):
    sent = []
    thread = make_agent(sender(sent, raising(OSError()))).thread(user="ana")

    turn = thread.run(script(calls(("send", {})), calls(("send", {"to": "cy"})), calls(("send", {}))))

    assert len(sent) == 2
    assert "Already started, outcome unknown" in turn.pending[0].description


def test_a_branch_past_an_effect_asks_first_and_says_what_was_done(make_agent):
    sent = []
    agent = make_agent(sender(sent))
    graph, thread = agent.graph, agent.thread("t", user="ana")
    thread.run("Hi")
    before = graph.get_state(config()).config
    thread.run(script(calls(("send", {"to": "al"}))))
    at_tools, at_model = [s.config for s in graph.get_state_history(config()) if s.next in [("tools",), ("model",)]][
        1:3
    ]

    replayed = graph.invoke(None, at_tools, context=ANA)
    regenerated = graph.invoke(None, at_model, context=ANA)
    edited = graph.invoke(said(SEND), before, context=ANA)

    assert results(replayed["messages"])[0].content == "sent"
    for branch in (regenerated, edited):
        assert (
            'Already done: send {"to": "al"}' in branch["__interrupt__"][0].value["action_requests"][0]["description"]
        )
    assert len(sent) == 1
    thread.resume({thread.pending()[0].id: True})
    assert thread.run(SEND).pending == []
    assert len(set(sent)) == 3


def test_an_operator_settles_an_unknown_outcome(make_agent, outcomes):
    sent = []
    make_agent(sender(sent, raising(OSError()))).thread("t", user="ana").call("send")
    database = Database(Settings())

    assert loops.call(audit.search(database, user_id="bob")) == []
    [entry] = loops.call(audit.search(database, user_id="ana", thread_id="t", outcome="unknown"))
    settled = loops.call(audit.settle(database, sent[0], "succeeded", by="op", note="in the outbox"))

    assert (str(entry.key), settled.settled_by, outcomes()) == (sent[0], "op", ["succeeded"])
    with pytest.raises(InvalidInputError, match="this one is succeeded"):
        loops.call(audit.settle(database, sent[0], "failed", by="op"))
    loops.call(database.close())


@tool(effect="transaction", timeout=1)
def credit(ending: str, runtime: ToolRuntime) -> str:
    """Add a credit."""
    with transaction(runtime) as connection:
        connection.execute("INSERT INTO credits VALUES (1)")
    if ending == "raise":
        raise OSError
    if ending == "refuse":
        raise ToolException("Not allowed")
    if ending == "roll back":
        connection.rollback()
    connection.execute("SELECT pg_sleep(%s)", [60 if ending == "hang" else 0])
    return "credited"


@tool("credit", effect="transaction", timeout=1)
async def async_credit(ending: str, runtime: ToolRuntime) -> str:
    """Add a credit."""
    async with transaction(runtime) as connection:
        await connection.execute("INSERT INTO credits VALUES (1)")
    if ending == "raise":
        raise OSError
    if ending == "refuse":
        raise ToolException("Not allowed")
    if ending == "roll back":
        await connection.rollback()
    await connection.execute("SELECT pg_sleep(%s)", [60 if ending == "hang" else 0])
    return "credited"


@pytest.mark.parametrize("the_tool", [credit, async_credit])
def test_a_transactional_effect_commits_with_its_ledger_row_or_not_at_all(make_agent, sql, outcomes, the_tool):
    sql("CREATE TABLE credits (amount int)")
    thread = make_agent(the_tool).thread(user="ana")

    texts = [thread.call("credit", {"ending": e}).text for e in ["raise", "refuse", "roll back", "hang", "well"]]

    assert outcomes() == ["failed"] * 4 + ["succeeded"]
    assert sql("SELECT * FROM credits") == [{"amount": 1}]
    for text, expected in zip(texts, ["internal", "Not allowed", "internal", "rolled back", "credited"], strict=True):
        assert expected in text


def test_a_transactional_effect_may_be_retried(make_agent, sql, outcomes):
    sql("CREATE TABLE credits (amount int)")
    then = raising(OSError())

    @tool(effect="transaction")
    def flaky(runtime: ToolRuntime) -> str:
        """Add a credit."""
        transaction(runtime).execute("INSERT INTO credits VALUES (1)")
        return then()

    assert make_agent(flaky, middleware=retrying()).thread(user="ana").call("flaky").text == "sent"
    assert (sql("SELECT * FROM credits"), outcomes()) == ([{"amount": 1}], ["succeeded"])


def test_a_late_result_does_not_let_the_model_repeat_the_call(make_agent, outcomes):
    sent, release = [], threading.Event()

    def after_it_is_settled(messages):
        release.set()
        eventually(lambda: outcomes() == ["succeeded"])
        return call("send")

    model = ScriptedModel([call("send"), after_it_is_settled])
    turn = (
        make_agent(sender(sent, lambda: str(release.wait(60)), timeout=0.1), model=model).thread(user="ana").run("Go")
    )

    assert (len(sent), turn.pending[0].description.count("Already done")) == (1, 1)


class Cart(AgentState):
    cart: Annotated[list[str], operator.add]


@pytest.mark.parametrize("spoiler", ["middleware", "reducer"])
def test_an_effect_that_succeeded_is_never_reported_as_an_error(make_agent, spoiler):
    middleware = [wrap_tool_call(lambda request, handler: handler(request).no_such_field, name="careless")]
    send = sender([], lambda: Command(update={"cart": ["tea"] if spoiler == "middleware" else "tea"}))

    agent = make_agent(send, state_schema=Cart, middleware=middleware if spoiler == "middleware" else [])
    result = agent.thread(user="ana").call("send").messages[-1]

    assert (result.status, "succeeded" in result.text) == ("success", True)


def test_the_updates_of_several_late_effects_are_all_kept(make_agent, outcomes):
    begun, release = [], threading.Event()

    @tool(effect=True)
    def buy(item: str) -> Command:
        """Buy."""
        begun.append(item)
        release.wait(60)
        return Command(update={"cart": 0 if item == "bad" else [item]})

    agent = make_agent(buy, state_schema=Cart)
    thread = agent.thread("t", user="ana")
    stream = thread.stream(script(calls(*(("buy", {"item": item}) for item in ["a", "bad", "b"]))))
    next(stream)
    eventually(lambda: len(begun) == 3)
    stream.close()
    release.set()
    eventually(lambda: outcomes() == ["succeeded"] * 3)

    assert thread.run("Next").text == "done"
    assert agent.graph.get_state(config()).values["cart"] == ["a", "b"]
