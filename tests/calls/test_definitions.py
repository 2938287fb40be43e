"""A mistake in a definition fails when the agent is built, and says how to fix it."""

import socket
from typing import Annotated

import pytest
from langchain.agents.middleware import ToolRetryMiddleware
from langchain_core.tools import BaseTool, StructuredTool
from langgraph.prebuilt import InjectedState
from pydantic import BaseModel

from treadle import Agent, Context, Limits, tool
from treadle.calls.policy import policy_of
from treadle.errors import ConfigurationError, DefinitionError, InvalidInputError


def named(name, function=lambda: "", **options):
    return StructuredTool.from_function(function, name=name, description="Do.", **options)


def takes_config(config: str): ...
def takes_runtime(runtime: int): ...
def takes_callbacks(callbacks: str): ...
def takes_args(args: list): ...
def takes_socket(connection: socket.socket): ...
def takes_cart(cart: Annotated[list, InjectedState("cart")]): ...
def takes_two(a: int, b: int): ...


class OnlyA(BaseModel):
    a: int


class Unmade(BaseTool):
    name: str = "unmade"
    description: str = "Do."

    def _run(self):
        raise NotImplementedError


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ({"tools": [named("查 订单")]}, "Rename it"),
        ({"tools": [named("x" * 65)]}, "1 to 64"),
        ({"tools": [named("a"), named("a")]}, "Two tools are named 'a'"),
        ({"tools": [named(f"t{n}") for n in range(129)]}, "at most 128"),
        ({"tools": [named("a", takes_config)]}, "cannot be named 'config'"),
        ({"tools": [named("a", takes_runtime)]}, "cannot be named 'runtime'"),
        ({"tools": [named("a", takes_callbacks)]}, "cannot be named 'callbacks'"),
        ({"tools": [named("a", takes_args)]}, "cannot be named 'args'"),
        ({"tools": [named("a", takes_socket)]}, "JSON types"),
        ({"tools": [named("a", takes_cart)]}, "state_schema"),
        ({"tools": [named("a", takes_two, args_schema=OnlyA)]}, "needs 'b'"),
        ({"tools": [named("a", args_schema=OnlyA)]}, "does not take"),
        ({"tools": [named("a", args_schema={"properties": {"n": {"type": "int"}}})]}, "not valid JSON Schema"),
        ({"tools": [tool(takes_two, description="Do.", infer_schema=False)]}, "one string"),
        ({"tools": [tool(named("a"), effect="transaction")]}, "needs a `runtime"),
        ({"tools": [takes_two]}, "docstring"),
        ({"tools": [Unmade]}, r"Unmade\(\)"),
        ({"tools": [Unmade()]}, "neither _run nor _arun"),
        ({"tools": ["calculate"]}, "not a tool"),
        ({"tools": named("a")}, "takes a list"),
        ({"middleware": [ToolRetryMiddleware]}, "Pass an instance"),
        ({"middleware": [ToolRetryMiddleware(), ToolRetryMiddleware()]}, "one name"),
        ({"state_schema": OnlyA}, "TypedDict"),
        ({"context_schema": OnlyA}, "subclasses treadle.Context"),
        ({"model": 3}, "chat model"),
    ],
)
def test_a_mistake_fails_when_the_agent_is_built(options, remedy):
    with pytest.raises(DefinitionError, match=remedy):
        Agent(**options)


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ({"idempotent": True}, "goes with effect=True"),
        ({"approval": "yes"}, "function of"),
        ({"approval": lambda args: True}, r"\(args, context\)"),
        ({"permission": {"a"}}, "one name"),
        ({"timeout": 0}, "above 0"),
        ({"effect": "yes"}, "transaction"),
        ({"aproval": True}, "no option aproval"),
    ],
)
def test_a_mistaken_policy_fails_at_once(options, remedy):
    with pytest.raises(DefinitionError, match=remedy):
        tool(named("a"), **options)


def test_giving_a_tool_more_rules_keeps_its_others_and_leaves_the_original():
    original = named("a")
    gated = tool(original, approval=True)
    renamed = tool("b", gated, permission="p")

    assert not policy_of(original).approval
    assert (renamed.name, policy_of(renamed).approval, policy_of(renamed).permission) == ("b", True, "p")


@pytest.mark.parametrize(
    "options",
    [
        {"user_id": ""},
        {"user_id": None},
        {"user_id": "@shared"},
        {"user_id": "a\x00"},
        {"user_id": "a" * 257},
        {"user_id": "a", "permissions": "admin"},
        {"user_id": "a", "timezone": "Beijing"},
    ],
)
def test_a_bad_context_is_refused(options):
    with pytest.raises(InvalidInputError):
        Context(**options)


def test_limits_come_from_arguments_then_the_environment_then_dotenv(monkeypatch, tmp_path):
    lines = "TREADLE_MODEL_STEPS=3\r\nexport TREADLE_TOOL_CALLS='4'\r\nTREADLE_TOOL_SECONDS=5\r\nTREADLE_DAILY_TOKENS="
    (tmp_path / ".env").write_text(lines, "utf-8-sig")
    monkeypatch.setenv("TREADLE_TOOL_CALLS", "40")

    limits = Limits(tool_seconds=50)

    assert (limits.model_steps, limits.tool_calls, limits.tool_seconds, limits.daily_tokens) == (3, 40, 50, None)


def test_a_bad_setting_is_named(monkeypatch):
    with pytest.raises(ConfigurationError, match="no setting 'steps'"):
        Limits(steps=3)
    monkeypatch.setenv("TREADLE_MODEL_STEPS", "many")
    with pytest.raises(ConfigurationError, match="TREADLE_MODEL_STEPS"):
        Agent()
