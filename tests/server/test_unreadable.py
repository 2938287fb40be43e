"""A thread whose state cannot be given: a deploy has changed a field's type, or another user has taken its id."""

import operator
from typing import Annotated, NotRequired

import pytest
from fastapi.testclient import TestClient
from langchain_core.messages import ToolMessage
from langgraph.types import Command

from tests.helpers import ANA, config, said
from tests.standin import calls, script
from treadle import AgentState, Context, ToolRuntime, loops, tool
from treadle.runs.thread_state import ThreadStates
from treadle.server import create_app
from treadle.store import keys, threads


class Before(AgentState):
    topic: NotRequired[str]


class After(AgentState):
    topic: Annotated[list[str], operator.add]


@tool
def set_topic(runtime: ToolRuntime) -> Command:
    """Set the topic."""
    return Command(update={"topic": "refunds", "messages": [ToolMessage("set", tool_call_id=runtime.tool_call_id)]})


@tool(approval=True)
def refund() -> str:
    """Refund the order."""
    return "refunded"


def serve(agent):
    key = loops.call(keys.create(agent.host.database, ANA))
    return TestClient(create_app(agent), headers={"x-api-key": key})


def test_a_changed_field_fails_only_the_threads_that_stored_it(make_agent):
    before = make_agent(set_topic, refund, state_schema=Before)
    before.graph.invoke(said(script(calls(("set_topic", {}), ("refund", {})))), config("old"), context=ANA)
    before.graph.invoke(said("Hello"), config("plain"), context=ANA)

    with serve(make_agent(refund, state_schema=After)) as client:
        refusals = [client.get(f"/threads/old{route}") for route in ("", "/state")]
        found = {thread["thread_id"]: thread for thread in client.post("/threads/search", json={}).json()}
        renamed = client.patch("/threads/old", json={"title": "Old"})
        deleted = client.delete("/threads/old")

    assert [response.status_code for response in refusals] == [409, 409]
    assert "'old' cannot be read" in refusals[1].json()["detail"]
    assert (found["old"]["values"], found["old"]["error"]) == ({}, refusals[1].json()["detail"])
    assert len(found["plain"]["values"]["messages"]) == 2
    assert (renamed.status_code, deleted.status_code) == (200, 204)


@pytest.mark.parametrize(
    ("method", "route", "status"),
    [
        ("GET", "/threads/t", 404),
        ("GET", "/threads/t/state", 404),
        ("POST", "/threads/t/state/checkpoint", 404),
        ("POST", "/threads/t/history", 404),
        ("POST", "/threads/search", 200),
    ],
)
def test_a_thread_that_another_user_takes_during_a_read_is_not_shown(make_agent, monkeypatch, method, route, status):
    agent = make_agent(refund)
    agent.graph.invoke(said("Mine"), config(), context=ANA)
    get, history = ThreadStates.get, ThreadStates.history

    async def change_hands():
        await threads.delete(agent.host.database, ["t"])
        await agent.graph.ainvoke(said("Secret"), config(), context=Context("bo"))

    async def get_late(*args):
        await change_hands()
        return await get(*args)

    async def history_late(*args, **options):
        await change_hands()
        async for snapshot in history(*args, **options):
            yield snapshot

    monkeypatch.setattr(ThreadStates, "get", get_late)
    monkeypatch.setattr(ThreadStates, "history", history_late)
    with serve(agent) as client:
        response = client.request(method, route, json={})

    assert response.status_code == status
    assert "Secret" not in response.text
