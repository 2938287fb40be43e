"""Runs that one version of an agent accepted or began, and that another has to finish."""

import operator
from dataclasses import dataclass
from typing import Annotated, NotRequired

import pytest
from langchain.agents.middleware import before_model
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from tests.helpers import eventually
from tests.runs.driving import HELD_TURN, Gate, closed, submit, transcript
from treadle import AgentState, Context, loops


@dataclass
class Shopper(Context):
    tier: str


class NotesAsText(AgentState):
    notes: NotRequired[str]


class NotesAsList(AgentState):
    notes: Annotated[list[str], operator.add]


CHANGES = {
    "field added": ({}, {"context_schema": Shopper}),
    "field removed": ({"context_schema": Shopper}, {}),
    "state changed": ({"state_schema": NotesAsText}, {"state_schema": NotesAsList}),
}


def caller_of(options):
    if "context_schema" in options:
        return Shopper("ana", "gold")
    return Context("ana")


@pytest.mark.parametrize("cancel", [False, True])
@pytest.mark.parametrize("change", CHANGES)
def test_a_queued_message_outlives_a_change_that_its_run_does_not(make_agent, serve, change, cancel):
    before, after = CHANGES[change]
    old = serve(make_agent(**before), start=False)
    fields = {"notes": "text"} if "state_schema" in before else None
    run = submit(old, "Queued", caller=caller_of(before), fields=fields)
    if cancel:
        loops.call(old.cancel("ana", "interrupt"))

    agent = make_agent(**after)
    ended = closed(serve(agent), run)

    thread = agent.thread("t", context=caller_of(after))
    assert (ended.status, ended.attempts) == ("interrupted" if cancel else "error", 1)
    assert [message.text for message in thread.messages()] == ["Queued"]
    thread.run("Next")
    assert [message.text for message in thread.messages()] == ["Queued", "Next", "done"]


def test_a_request_with_an_unknown_field_fails_once_and_keeps_its_message(make_agent, serve, sql):
    agent = make_agent()
    agent.thread("t", user="ana").run("First")
    run = submit(serve(agent, start=False), "Queued")
    serializer = JsonPlusSerializer()
    stored = serializer.loads_typed(("msgpack", sql("SELECT request FROM treadle.runs")[0]["request"]))
    sql("UPDATE treadle.runs SET request = %s", serializer.dumps_typed(stored | {"webhook": "later"})[1])

    ended = closed(serve(agent), run)

    assert (ended.status, ended.attempts) == ("error", 1)
    assert "'webhook'" in ended.error["message"]
    assert transcript(agent) == ["First", "done", "Queued"]
    assert sql("SELECT status FROM treadle.threads") == [{"status": "error"}]


def test_a_run_that_was_handed_over_to_a_renamed_middleware_fails_visibly(make_agent, serve):
    @before_model
    def old_name(state, runtime):
        return None

    @before_model
    def new_name(state, runtime):
        return None

    gate = Gate()
    old = serve(make_agent(gate.tool, middleware=[old_name]), drain_seconds=30)
    run = submit(old, HELD_TURN)
    eventually(lambda: gate.entered)
    [attempt] = old._worker._attempts.values()
    old._queue.pause()
    attempt.stop_after_step()
    gate.open()
    loops.call(old.stop())

    agent = make_agent(gate.tool, middleware=[new_name])
    ended = closed(serve(agent), run)

    assert ended.status == "error"
    assert "old_name" in ended.error["message"]
    agent.thread("t", user="ana").run("Next")
    assert transcript(agent) == [HELD_TURN, "", "released", "Next", "done"]
