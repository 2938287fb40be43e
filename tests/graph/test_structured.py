"""`Agent(response_format=...)`."""

import json
from dataclasses import dataclass
from datetime import date

import pytest
from fastapi.testclient import TestClient
from langchain.agents.middleware import PIIMiddleware
from langchain.agents.structured_output import ToolStrategy
from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from tests.helpers import ANA, config, said
from tests.standin import calls, script
from treadle import create_app, errors, tool
from treadle.settings import ServiceSettings
from treadle.testing import ScriptedModel, call


class Verdict(BaseModel):
    refund: int = Field(ge=0)
    due: date


@dataclass
class Plain:
    refund: int


class Typed(TypedDict):
    refund: int


GOOD = {"refund": 5, "due": "2027-01-02"}
VERDICT = Verdict(**GOOD)
SCHEMA = {"type": "object", "properties": {"refund": {"type": "integer"}}, "required": ["refund"]}


def answer(args, **more):
    return calls(("final_answer", args), **more)


@pytest.mark.parametrize("reply", [answer(GOOD), json.dumps(GOOD), f"```json\n{json.dumps(GOOD)}\n```"])
def test_the_answer_is_validated_while_deepseek_thinks(make_agent, standin, reply):
    thread = make_agent(response_format=Verdict).thread(user="ana")

    events = list(thread.stream(script(calls(("calculate", {"expression": "2+3"})), reply)))
    turn = events[-1].turn

    assert (turn.structured, turn.to_dict()["structured"], json.loads(turn.text)) == (VERDICT, GOOD, GOOD)
    assert "".join(event.text for event in events if event.type == "text") == turn.text
    assert thread.run(script(reply)).structured == VERDICT
    assert standin.refusals == []
    assert not any("thinking" in request["body"] for request in standin.requests)


@pytest.mark.parametrize(
    ("schema", "value"),
    [(Plain, Plain(5)), (Typed, {"refund": 5}), (SCHEMA, {"refund": 5}), (ToolStrategy(Plain), Plain(5))],
)
def test_each_kind_of_schema_is_checked(make_agent, schema, value):
    with ScriptedModel([call("final_answer", refund="lots"), call("final_answer", refund=5)]) as model:
        turn = make_agent(model=model, response_format=schema).thread(user="ana").run("Refund?")

    assert turn.structured == value
    assert "refund: " in model.requests[1][-1].text
    assert [message.type for message in turn.messages] == ["human", "ai"]


@pytest.mark.parametrize(
    "bad",
    [
        "Five yuan.",
        answer(GOOD | {"refund": -1}),
        answer(GOOD, finish="length"),
        answer('{"due": "2027-01-02", "refund": 5'),
        calls(("final_answer", GOOD), ("final_answer", GOOD | {"refund": 6})),
    ],
)
def test_an_answer_that_never_fits_is_an_error_and_is_not_shown(make_agent, standin, bad):
    agent = make_agent(response_format=Verdict)
    shown = []

    with pytest.raises(errors.ModelFormatError, match="3 tries"):
        shown.extend(agent.graph.stream(said(script(bad)), config("t"), context=ANA, stream_mode="messages"))

    assert (shown, len(standin.requests), standin.refusals) == ([], 3, [])
    assert agent.thread("t", user="ana").run(script(answer(GOOD))).structured == VERDICT


def test_no_answer_outlives_its_turn_or_comes_before_an_approval(make_agent):
    @tool(approval=True)
    def pay() -> str:
        """Pay."""
        return "paid"

    agent = make_agent(pay, response_format=Verdict)
    thread = agent.thread("t", user="ana")

    def stored():
        return agent.graph.get_state(config("t")).values["structured_response"]

    thread.run(script(answer(GOOD)))
    assert stored() == GOOD
    paused = thread.run(script(calls(("pay", {}), ("final_answer", GOOD)), answer(GOOD | {"refund": 9})))
    assert (paused.structured, stored()) == (None, None)
    assert thread.resume([True]).structured.refund == 9


def test_the_state_has_the_answer_as_middleware_left_it_and_none_after_a_failure(make_agent):
    redaction = PIIMiddleware("email", apply_to_input=False, apply_to_output=True)
    agent = make_agent(response_format={"type": "object"}, middleware=[redaction])
    thread = agent.thread("t", user="ana")

    def stored():
        return agent.graph.get_state(config("t")).values["structured_response"]

    assert thread.run(script(answer({"to": "a@example.com"}))).structured == stored() == {"to": "[REDACTED_EMAIL]"}
    with pytest.raises(errors.ModelError):
        thread.run(script({"status": 400}))
    assert stored() is None
    assert thread.run(script(answer(GOOD))).structured == stored() == GOOD
    assert thread.call("calculate", {"expression": "1+1"}).structured is stored() is None


def test_the_service_gives_the_answer_after_an_approval_and_a_restart(make_agent, standin):
    paid = []

    @tool(approval=True, effect=True)
    def pay() -> str:
        """Pay."""
        paid.append(True)
        return "paid"

    def serve():
        agent = make_agent(pay, response_format=Verdict)
        return TestClient(create_app(agent, auth=lambda _: ANA, settings=ServiceSettings(drain_seconds=0.1)))

    def run(client, **body):
        return client.post(f"/threads/{thread}/runs/wait", json={"assistant_id": "agent", **body}).json()

    def ask(client, *steps):
        return run(client, input={"messages": [{"role": "user", "content": script(*steps)}]})

    with serve() as client:
        thread = client.post("/threads", json={}).json()["thread_id"]
        assert ask(client, calls(("pay", {})), answer(GOOD))["structured_response"] is None
    with serve() as client:
        assert run(client, command={"resume": {"decisions": [{"type": "approve"}]}})["structured_response"] == GOOD
        assert ask(client, "Five yuan.")["__error__"]["error"] == "ModelFormatError"
        assert client.get(f"/threads/{thread}/state").json()["values"]["structured_response"] is None
        assert ask(client, answer(GOOD))["structured_response"] == GOOD

    assert (paid, len(standin.requests), standin.refusals) == ([True], 6, [])


def test_a_user_cannot_give_the_answer(make_agent):
    agent = make_agent(response_format=Verdict)

    assert agent.thread(user="ana").call("final_answer", GOOD).structured is None
    assert "final_answer" not in [each.name for each in agent.tools(ANA)]


@pytest.mark.parametrize("schema", [list[int], str, Plain | Typed, {"type": "nonsense"}, object()])
def test_a_schema_that_cannot_work_is_refused_at_once(make_agent, schema):
    with pytest.raises(errors.DefinitionError, match="response_format="):
        make_agent(response_format=schema)
