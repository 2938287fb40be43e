"""Asking for staff, holding a thread, and giving it back."""

import asyncio
import re
from typing import TypedDict
from uuid import uuid4

import psycopg
import pytest
from langchain_core.messages import AIMessage
from langchain_core.tools import tool as langchain_tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode

from tests.staff.conftest import ASK_FOR_STAFF, member, refund
from treadle import Agent, ToolRuntime, arequest_handoff, loops, request_handoff, tool
from treadle.errors import ConflictError, DefinitionError, InvalidInputError, LeaseLostError, PermissionDeniedError
from treadle.store import handoffs, schedules, updates, webhooks
from treadle.store.leases import Lease
from treadle.testing import ScriptedModel, call


def told(agent, thread_id="t"):
    """Each of the thread's updates, in a word or its text."""
    stored = loops.call(updates.of_thread(agent.host.database, thread_id, "ana"))
    return [each.data.get("ending") or each.data.get("event") or each.text for each in stored]


def due(sql):
    return {row["kind"]: row["due_at"] for row in sql("SELECT * FROM treadle.schedules WHERE due_at < 'infinity'")}


@tool
async def transfer_async(runtime: ToolRuntime) -> str:
    """Ask for a person, twice."""
    await asyncio.gather(arequest_handoff(runtime, "async"), arequest_handoff(runtime, "async"))
    return "Asked."


@tool(effect="transaction")
def transfer_in_transaction(runtime: ToolRuntime) -> str:
    """Ask for a person."""
    request_handoff(runtime, "x\0" * 5000)
    return "Asked."


@langchain_tool
def transfer_stock(runtime: ToolRuntime) -> str:
    """Ask for a person."""
    request_handoff(runtime, "stock")
    return "Asked."


def test_any_tool_can_ask_and_the_queue_has_the_oldest_first(make_agent):
    asking = [transfer_async, transfer_in_transaction, transfer_stock]
    agent = make_agent(*asking)

    results = [agent.thread(each.name, user="ana").call(each.name).text for each in asking * 2]

    assert results == ["Asked."] * 6
    queue = agent.staff(member("sam")).queue()
    assert [(each.thread_id, len(each.reason)) for each in queue] == list(
        zip([each.name for each in asking], [5, 2000, 5], strict=True)
    )
    assert [told(agent, each.name) for each in asking] == [["requested"]] * 3


@pytest.mark.parametrize("asking", [transfer_stock, transfer_async])
def test_a_tool_of_ones_own_graph_asks_for_the_caller_whatever_its_config_says(database, asking):
    graph = StateGraph(MessagesState).add_node("tools", ToolNode([asking]).with_config(configurable={"user_id": "bo"}))
    graph.add_node("model", lambda _: {"messages": [AIMessage("", tool_calls=[call(asking.name)])]})
    with Agent.from_graph(graph.add_edge(START, "model").add_edge("model", "tools")) as agent:
        agent.thread("t", user="ana").run("Help")

        assert [(each.thread_id, each.user_id) for each in agent.staff(member("sam")).queue()] == [("t", "ana")]


def test_asking_needs_a_run_that_still_holds_its_thread(agent, thread, sam):
    sam.hand_back("t")
    runtime = ToolRuntime(state={}, context=None, config={}, stream_writer=print, tool_call_id="1", store=None)

    with pytest.raises(DefinitionError, match="only in a tool"):
        request_handoff(runtime)
    with pytest.raises(LeaseLostError):
        loops.call(handoffs.request(agent.host.database, Lease("t", 12345), "ana", "", str(uuid4())))
    assert (sam.queue(), told(agent)) == ([], ["requested", "dismissed"])


def test_a_request_alone_does_not_silence_the_model(thread, sam):
    assert thread.run(ASK_FOR_STAFF).text == "Someone will come."
    assert [each.status for each in sam.queue()] == ["requested"]


async def test_of_many_who_take_a_thread_at_once_one_gets_it(agent, thread):
    staff = [agent.staff(member(f"staff-{number}")) for number in range(6)]

    answers = await asyncio.gather(*(each.atake_over("t") for each in staff), return_exceptions=True)

    [won] = [each for each in answers if not isinstance(each, ConflictError)]
    assert all(won.held_by in str(each) for each in answers)
    assert told(agent) == ["requested", "taken"]


def test_only_the_holder_replies_or_hands_back(agent, thread, sam, kim):
    sam.take_over("t")
    reply_id = uuid4()
    first = sam.reply("t", "Hello", reply_id=reply_id)

    for act in (lambda: kim.reply("t", "Me too"), lambda: kim.hand_back("t"), lambda: kim.take_over("t")):
        with pytest.raises(ConflictError, match="sam holds"):
            act()
    with pytest.raises(ConflictError, match="other words"):
        sam.reply("t", "Goodbye", reply_id=reply_id)
    for text, bad_id in ((" ", None), ("x" * 10_001, None), (5, None), ("Hi", "1")):
        with pytest.raises(InvalidInputError):
            sam.reply("t", text, reply_id=bad_id)
    with pytest.raises(PermissionDeniedError, match="your own"):
        agent.staff(member("ana")).take_over("t", force=True)
    sam.take_over("t"), sam.hand_back("t"), sam.hand_back("t")

    assert sam.reply("t", "Hello", reply_id=reply_id) == first
    assert told(agent) == ["requested", "taken", "Hello", "handback"]


def test_each_change_happens_once_though_its_commit_is_not_heard(agent, sam, sql, monkeypatch):
    database = agent.host.database
    run = database.run

    async def run_twice(work, **options):
        if work.__module__ == handoffs.__name__:
            await run(work, **options)
        return await run(work, **options)

    monkeypatch.setattr(database, "run", run_twice)
    agent.thread("t", user="ana").call("transfer", {"reason": ""})
    statuses = [sam.take_over("t").status, sam.reply("t", "Hello").text, sam.hand_back("t").status]

    assert statuses == ["held", "Hello", "none"]
    assert told(agent) == ["requested", "taken", "Hello", "handback"]
    assert len(sql("SELECT FROM treadle.staff_actions")) == 3


def test_a_hold_ends_when_its_holder_is_idle(agent, thread, sam, kim, sql):
    async def end_if_idle(connection: psycopg.AsyncConnection):
        async with connection.transaction():
            await schedules.lock_thread(connection, "t", "ana")
            await handoffs.end_if_idle(connection, "t")

    taken = sam.take_over("t")
    sam.reply("t", "One moment")
    loops.call(agent.host.database.run(end_if_idle))
    assert due(sql)["hold"] == sam.read("t").handoff.held_until > taken.held_until

    sql("UPDATE treadle.handoffs SET held_until = now()")
    assert (sam.queue(), sam.read("t").handoff.status, sam.search()[0].handoff) == ([], "none", "none")
    with pytest.raises(ConflictError, match="run out"):
        sam.reply("t", "I am back")
    assert kim.take_over("t").requested_at is None

    sql("UPDATE treadle.handoffs SET held_until = now()")
    sql("UPDATE treadle.schedules SET due_at = 'infinity'")
    loops.call(agent.host.database.run(end_if_idle))
    assert told(agent) == ["requested", "taken", "One moment", "idle", "taken", "idle"]
    assert list(due(sql)) == ["updates"]


def test_a_request_that_got_no_reply_keeps_its_place_when_the_hold_runs_out(agent, thread, sam, kim, sql):
    loops.call(webhooks.renew_receiver(agent.host.database, "hooks.example.com"))
    [waiting] = sam.queue()
    sam.take_over("t")

    sql("UPDATE treadle.handoffs SET held_until = now()")

    assert (sam.queue(), sam.search()[0].handoff) == ([waiting], "requested")
    assert thread.run(ASK_FOR_STAFF).text == "Someone will come."
    assert (sam.queue(), told(agent)) == ([waiting], ["requested", "taken", "idle", "requested"])
    assert sql("SELECT event FROM treadle.webhook_deliveries") == [{"event": "handoff.requested"}]
    assert kim.take_over("t").requested_at == waiting.requested_at


def test_a_request_made_during_a_hold_outlasts_it(make_agent, sql):
    @tool
    def transfer_late(runtime: ToolRuntime) -> str:
        """Ask for a person, just after one has come unasked."""
        sam.take_over("t")
        request_handoff(runtime, "late")
        return "Asked."

    agent = make_agent(transfer_late)
    sam = agent.staff(member("sam"))
    agent.thread("t", user="ana").call("transfer_late")
    assert told(agent) == ["taken"]

    sql("UPDATE treadle.handoffs SET held_until = now()")

    assert [(each.status, each.reason) for each in sam.queue()] == [("requested", "late")]


def test_one_user_cannot_fill_the_queue(agent, thread, sam, monkeypatch):
    monkeypatch.setattr(handoffs, "MAX_REQUESTS", 1)

    def ask(thread_id, user):
        return agent.thread(thread_id, user=user).call("transfer", {"reason": ""}).text

    assert "already wait for staff" in ask("second", "ana")
    assert [ask("t", "ana"), ask("other", "bo")] == ["Asked."] * 2
    assert [each.thread_id for each in sam.queue()] == ["t", "other"]


def test_the_model_is_silent_during_a_hold_and_is_then_told_what_was_said(make_agent):
    model = ScriptedModel([call("refund", amount=5), *["Noted."] * 3])
    agent = make_agent(refund, model=model)
    thread = agent.thread("t", user="ana")
    [pending] = thread.run("Refund it").pending
    sam = agent.staff(member("sam"))

    sam.take_over("t"), thread.run("First"), sam.reply("t", "Staff's answer"), thread.run("Second")

    assert (len(model.requests), thread.pending(), sam.read("t").pending) == (1, [pending], [pending])
    assert [each.text for each in sam.read("t").messages[-3:]] == ["First", "Staff's answer", "Second"]
    sam.hand_back("t")
    thread.resume({pending.id: True})
    thread.run("Third")
    told_model = "".join(each.text for each in model.requests[-1])
    assert re.findall("First|Staff's answer|Second|Third", told_model) == ["First", "Staff's answer", "Second", "Third"]
    assert [each.text for each in sam.read("t").messages].count("First") == 1


def test_a_reply_answers_the_messages_before_it(agent, thread, sam, sql):
    sam.take_over("t"), thread.run("First"), sam.reply("t", "Hello"), thread.run("Second")

    kept = sql("SELECT text, replied_by FROM treadle.thread_updates WHERE wants_reply ORDER BY number")

    assert [tuple(row.values()) for row in kept] == [("First", "sam"), ("Second", None)]


def test_a_graph_with_no_messages_cannot_be_taken_over(database):
    class Count(TypedDict):
        count: int

    with Agent.from_graph(StateGraph(Count).add_node("add", lambda _: {"count": 1}).add_edge(START, "add")) as agent:
        agent.thread("t", user="ana").run({"count": 0})
        sam = agent.staff(member("sam"))

        assert sam.read("t").messages == []
        with pytest.raises(ConflictError, match="no messages"):
            sam.take_over("t")


def test_a_run_with_no_thread_cannot_ask_for_staff(agent, sam, sql):
    thread = agent.thread("t", user="ana")
    thread.run("Hello")
    sql("UPDATE treadle.threads SET temporary = true")

    assert "has no thread" in thread.call("transfer", {"reason": ""}).text
    assert (sam.queue(), sam.search(), told(agent)) == ([], [], [])
