"""The terminal commands, with a project of graphs that Treadle did not build."""

import json
from pathlib import Path

import pytest

from tests.standin import script

PROJECT = str(Path(__file__).with_name("stock") / "langgraph.json")

pytestmark = pytest.mark.usefixtures("database", "standin")


def test_a_chat_moves_between_agents_and_a_thread_keeps_its_own(treadle):
    lines = [script("On its way"), "/agents", "/agent sums", "/agent Returns Desk", "Return it", "/answer 好的"]
    lines += ["/retry", "/thread first", script("Tomorrow"), "/tools"]

    printed = treadle("chat", PROJECT, "--thread", "first", stdin="\n".join(lines))

    said = ["On its way\n\nSigned, 西湖店", "Asks before it takes", "Take it back?", "You said '好的'"]
    said += ["Paused before collect", "Collected", "Thread first (3 messages), with front", "Tomorrow"]
    places = [printed.out.index(text) for text in said]
    assert places == sorted(places)
    assert [printed.out.count(text) for text in ("On its way", "You said", "Signed")] == [1, 1, 2]
    assert "'sums' takes no `messages`" in printed.err


def test_ask_names_a_graph_and_goes_on_past_its_pauses(treadle):
    turn = json.loads(treadle("ask", "Hi", "--agent", f"{PROJECT}:Returns Desk", "--json").out)
    ask = ["ask", "--agent", PROJECT, "--thread", turn["thread_id"]]

    printed = treadle(*ask, "--approve", turn["pending"][0]["id"])
    assert (printed.out, "--continue" in printed.err) == ("You said True\n", True)
    assert treadle(*ask, "--continue").out.endswith("Collected\n")

    assert "takes no `messages`" in treadle("ask", "Hi", "--agent", f"{PROJECT}:sums", code=1).err
    assert "It has: front, Returns Desk" in treadle("ask", "Hi", "--agent", f"{PROJECT}:gone", code=1).err


@pytest.mark.parametrize(
    ("header", "reading"),
    [
        ("@dataclass\nclass Options:", ".tenant"),
        ("class Options(BaseModel):", ".tenant"),
        ("class Options(TypedDict):", "['tenant']"),
    ],
)
def test_a_graph_that_needs_a_context_names_its_fields_and_can_be_given_it(treadle, tmp_path, header, reading):
    (tmp_path / "mine.py").write_text(
        "from dataclasses import dataclass\n"
        "from typing import TypedDict\n"
        "from langgraph.graph import START, MessagesState, StateGraph\n"
        "from pydantic import BaseModel\n"
        f"{header}\n    region: str\n    tenant: str\n"
        "def greet(state, runtime):\n"
        f"    return {{'messages': [('ai', 'Welcome to ' + runtime.context{reading})]}}\n"
        "graph = StateGraph(MessagesState, context_schema=Options).add_node(greet).add_edge(START, 'greet')\n"
    )
    chat = ["chat", "mine.py:graph", "--thread", "t"]

    assert "requires region, tenant" in treadle(*chat, stdin="Hi").err
    printed = treadle(*chat, "--context", '{"region": "east", "tenant": "西湖"}', stdin="/retry\n/new\nHi")
    assert printed.out.count("Welcome to 西湖") == 2


def test_a_context_that_cannot_be_used_is_refused(treadle):
    assert "JSON object" in treadle("ask", "Hi", "--agent", PROJECT, "--context", "tone=warm", code=1).err
    assert "takes no --context" in treadle("ask", "Hi", "--context", "{}", code=1).err


def test_the_doctor_loads_a_project(treadle, monkeypatch):
    monkeypatch.setattr("treadle.cli.commands.doctor.CHECKS", {})

    assert "front, Returns Desk, sums, shop" in treadle("doctor", PROJECT).out
    assert "FAIL  agents" in treadle("doctor", "gone/langgraph.json", code=1).out
