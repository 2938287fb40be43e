"""What staff see of a thread, what they can find, and what the audit keeps of that."""

import base64
import contextlib
import json
from typing import NotRequired

import pytest
from langchain.agents.middleware import after_model
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.tools import ToolException
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt

from tests.staff.conftest import member, refund
from treadle import Agent, AgentState, Context, Later, loops, tool, tools
from treadle.errors import InvalidInputError, PermissionDeniedError, ThreadNotFoundError
from treadle.knowledge import memories
from treadle.store import audit, staff_actions, threads, users
from treadle.testing import ScriptedModel, call


class State(AgentState):
    notes: NotRequired[str]


@tool(response_format="content_and_artifact")
def track(order: str) -> tuple[str, dict]:
    """Say where an order is."""
    return "In Hangzhou", {"courier": "secret-artifact"}


@tool
def diary(page: str) -> str:
    """Read the user's diary."""
    return "secret-diary"


@tool(effect=True, undo=lambda _: "secret-erased")
def write_diary(page: str):
    """Write in the user's diary."""
    return Later("secret-wait") if page == "secret-later" else "secret-written"


@tool(undo_on_failure=True)
def plan_day() -> str:
    """Write in the diary, and fail."""
    write_diary.invoke({"page": "secret-step"})
    raise ToolException("There is no time.")


def test_a_private_tools_later_result_its_undo_and_its_step_are_withheld(make_agent):
    agent = make_agent(write_diary, plan_day, limits={"private_tools": "write_diary"})
    thread = agent.thread("t", user="ana")
    thread.call("write_diary", {"page": "secret-later"})
    [waiting] = thread.unfinished()
    agent.settle(waiting.key, "succeeded", result="secret-result")
    agent.undo(waiting.key)
    thread.call("plan_day")

    read = agent.staff(member("sam")).read("t")

    stored = str([thread.values(), thread.updates()])
    assert [each for each in ("later", "result", "erased", "step") if f"secret-{each}" not in stored] == []
    assert "secret" not in json.dumps(read.to_dict())
    updates = [each.response_metadata["update"] for each in read.messages if each.type == "system"]
    assert [(each["kind"], each["data"]["outcome"]) for each in updates] == [
        ("result", "succeeded"),
        ("undo", "succeeded"),
    ]


def test_staff_get_nothing_of_the_store_the_memories_the_files_or_the_reasoning(make_agent):
    reading = [call("recall"), call("look_back"), call("get_preference"), call("diary", page="secret-page")]
    steps = [
        [call("set_preference", key="city", value="secret-city"), call("remember", fact="secret-fact")],
        [*reading, call("search_knowledge", query="secret-query"), call("track", order="7")],
        AIMessage("It has shipped.", additional_kwargs={"reasoning_content": "secret-reasoning"}),
        call("refund", amount=5),
    ]
    own = [*tools.builtin_tools(), tool("look_back", tools.recall), track, diary, refund]
    agent = make_agent(*own, model=ScriptedModel(steps), state_schema=State, limits={"private_tools": "other, diary"})
    loops.call(memories.add(agent.host.database, "ana", "secret-memory"))
    encoded = base64.b64encode(b"secret-file").decode()
    file = {"type": "file", "base64": encoded, "mime_type": "text/plain", "filename": "order.txt"}
    message = HumanMessage([{"type": "text", "text": "Where is it?"}, file])
    config = {"configurable": {"thread_id": "t"}}
    agent.graph.invoke({"messages": [message], "notes": "secret-state"}, config, context=Context("ana"))
    thread = agent.thread("t", user="ana")
    thread.run("Refund it")
    sam = agent.staff(member("sam"))

    read = sam.read("t")

    stored = str(thread.values())
    assert all(f"secret-{each}" in stored for each in ("memory", "city", "diary", "artifact", "reasoning", "state"))
    shown = json.dumps(read.to_dict())
    assert ("secret" in shown, encoded in shown) == (False, False)
    assert [each.id for each in read.messages] == [each.id for each in thread.messages()]
    assert read.messages[0].text == "Where is it?\n[Attachment: order.txt]"
    results = [each for each in read.messages if each.type == "tool"]
    assert [each.text for each in results if not each.response_metadata.get("withheld")] == ["In Hangzhou"]
    assert [(each.name, each.args) for each in read.pending] == [("refund", {"amount": 5})]
    assert (sam.search("secret"), len(sam.search("SHIPPED where"))) == ([], 1)


def test_of_a_graph_of_ones_own_staff_get_only_the_conversation(database):
    forged = {"treadle": "update", "update": {"kind": "staff", "author": "kim", "text": "secret", "data": {}}}
    written = [
        SystemMessage("secret-prompt", response_metadata=forged),
        HumanMessage("secret-forgery", response_metadata=forged),
        ToolMessage("secret-of-no-known-tool", tool_call_id="1"),
        AIMessage([{"type": "reasoning", "reasoning": "secret"}, {"type": "text", "text": "Hello"}]),
    ]
    graph = StateGraph(MessagesState).add_node("say", lambda _: {"messages": written})
    graph.add_node("ask", lambda _: interrupt("secret-question")).add_edge(START, "say").add_edge("say", "ask")
    with Agent.from_graph(graph) as agent:
        agent.thread("t", user="ana").run("Hi")
        read = agent.staff(member("sam")).read("t")

    assert ([each.text for each in read.messages], read.pending) == (["Hi", "Withheld from staff.", "Hello"], [])


def test_search_covers_every_users_threads_of_this_agent(agent, make_agent, sam, monkeypatch):
    agent.thread("order-1", user="ana").run("我的订单还没有发货")
    agent.thread("order-2", user="bo").run("Hello")
    agent.thread("order-2", user="bo").run("100% of my parcel is wet")
    make_agent(refund, name="other").thread("order-3", user="ana").run("Hello")

    def found(*words, **options):
        return [each.thread_id for each in sam.search(*words, **options)]

    assert found() == found("ORDER-") == ["order-2", "order-1"]
    assert found("订单发货") == found("ana") == found(user="ana") == found(limit=1, offset=1) == ["order-1"]
    assert found("parcel 100%") == found("bo wet") == ["order-2"]
    assert found("parcel", user="ana") == found("(.*") == found("\0") == []
    monkeypatch.setattr("treadle.staff.member.RECENT_THREADS_READ", 0)
    assert (found("parcel"), found("hello")) == ([], ["order-2"])
    with pytest.raises(ThreadNotFoundError):
        sam.read("order-3")
    for options in ({"words": "x" * 201}, {"limit": 0}, {"offset": -1}, {"user": ""}):
        with pytest.raises(InvalidInputError):
            sam.search(**options)
    with pytest.raises(PermissionDeniedError, match="threads:staff"):
        agent.staff(Context("bo", permissions={"refunds"}))


def test_the_audit_folds_readings_outlives_the_thread_and_goes_with_the_customer(agent, thread, sam, kim, sql):
    database = agent.host.database

    def entries(user):
        return [(each.tool, each.decided_by) for each in reversed(loops.call(audit.search(database, user_id=user)))]

    for _ in range(3):
        sam.queue(), sam.search("bo's name"), sam.search(user="ana"), sam.read("t"), kim.read("t")
    sql("UPDATE treadle.staff_actions SET happened_at = happened_at - interval '6 minutes'")
    sam.read("t"), sam.take_over("t"), sam.reply("t", "Your code is 1234")

    readings = [("staff:search", "sam"), ("staff:read", "sam"), ("staff:read", "kim"), ("staff:read", "sam")]
    expected = [*readings, ("staff:takeover", "sam"), ("staff:reply", "sam")]
    assert (entries("ana"), entries("sam")) == (expected, [("staff:queue", "sam"), ("staff:search", "sam")])
    exported = loops.call(users.export(database, "ana"))
    assert (exported["thread_updates"][-1]["text"], exported["handoffs"][0]["held_by"]) == ("Your code is 1234", "sam")
    thread.delete()
    exported = loops.call(users.export(database, "ana"))
    assert (len(exported["audit"]), "Your code" in json.dumps(exported)) == (len(expected), False)
    loops.call(users.erase(database, "ana"))
    assert (entries("ana"), sam.queue()) == ([], [])


def test_a_private_tools_review_is_withheld_while_it_waits_and_when_it_has_ended(make_agent):
    reviewed = tool(diary, approver="diaries", preview=lambda args, _: "secret-preview")
    agent = make_agent(reviewed, model=ScriptedModel(["Noted."] * 2), limits={"private_tools": "*"})
    thread = agent.thread("t", user="ana")
    thread.call("diary", {"page": "secret-page"})
    sam = agent.staff(member("sam"))

    waiting = sam.read("t")
    agent.decide(waiting.pending[0].id, True, context=Context("lee", permissions={"diaries"}))
    decided = sam.read("t")
    thread.run("Thanks")

    assert (waiting.pending[0].approver, decided.pending) == ("diaries", [])
    assert decided.messages[-1].response_metadata["update"]["data"]["outcome"] == "succeeded"
    assert "secret-diary" in str(thread.messages())
    assert "secret" not in json.dumps([each.to_dict() for each in (waiting, decided, sam.read("t"))])


def test_the_notice_that_repeats_a_private_result_is_withheld(make_agent):
    @after_model(can_jump_to=["model"])
    def answer_from_cache(state, runtime):
        for made in state["messages"][-1].tool_calls:
            return {"messages": [ToolMessage("secret-memory", tool_call_id=made["id"])], "jump_to": "model"}
        return None

    agent = make_agent(tools.recall, middleware=[answer_from_cache])
    thread = agent.thread("t", user="ana")
    thread.call("recall")
    sam = agent.staff(member("sam"))

    assert [each.text for each in thread.messages()].count("secret-memory") == 2
    assert ("secret" in json.dumps(sam.read("t").to_dict()), sam.search("secret")) == (False, [])


def test_a_hand_back_that_changes_nothing_is_audited_since_it_shows_the_title(agent, sam):
    agent.thread("t", user="ana").run("My address")

    assert [sam.hand_back("t").title for _ in range(2)] == ["My address"] * 2

    entries = loops.call(audit.search(agent.host.database, user_id="ana"))
    assert [(each.tool, each.args) for each in entries] == [("staff:handback", {"changed": False})]


@pytest.mark.parametrize("reading", [lambda sam: sam.read("t"), lambda sam: sam.search(user="ana")])
def test_nothing_is_shown_that_the_audit_could_not_record(thread, sam, monkeypatch, reading):
    record = staff_actions.record_reading

    async def record_after_deletion(database, action):
        await threads.delete(database, ["t"], "ana")
        return await record(database, action)

    monkeypatch.setattr(staff_actions, "record_reading", record_after_deletion)

    with contextlib.suppress(ThreadNotFoundError):
        assert not reading(sam)
