"""`make test-model`: what Treadle assumes of a live model, checked against the one in your settings.

It sends about twenty short requests. A check that rests on something which the model lacks is skipped.
"""

import base64
import struct
import zlib
from uuid import uuid4

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from pydantic import BaseModel

from tests.helpers import ANA, config, results
from treadle import Agent, chat_model, tool
from treadle.settings import Settings

pytestmark = [pytest.mark.real_model, pytest.mark.timeout(600), pytest.mark.filterwarnings("default")]


@pytest.fixture
def on_deepseek():
    if not Settings().model.startswith("deepseek"):
        pytest.skip("This is an assumption about DeepSeek.")


@tool
def price(item: str) -> str:
    """Give the price of one item."""
    return {"tea": "37 yuan", "rice": "52 yuan"}.get(item.lower(), "No such item.")


@tool(approval=True, effect=True)
def refund(order: int) -> str:
    """Refund an order."""
    return f"Refunded order {order}. The receipt is R-9041."


class Quote(BaseModel):
    item: str
    yuan: int


def red_square():
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 64, 64, 8, 2, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress((b"\0" + b"\xff\0\0" * 64) * 64))
    png = b"\x89PNG\r\n\x1a\n" + header + pixels + chunk(b"IEND", b"")
    return {"type": "image", "base64": base64.b64encode(png).decode(), "mime_type": "image/png"}


def test_the_built_in_tools_answer_a_question_in_chinese(server):
    with Agent(database=server) as agent:
        turn = agent.thread(user="ana", timezone="Asia/Shanghai").run("现在几点？然后帮我计算 15 * 8")

    found = {result.name: result for result in results(turn.messages) if result.status == "success"}
    assert {"get_current_time", "calculate"} <= found.keys()
    assert found["calculate"].content == "120"
    assert turn.text and turn.usage.output_tokens


def test_a_paused_turn_goes_on_after_a_restart(server):
    with Agent([refund], database=server) as agent:
        paused = agent.thread(user="ana").run("Refund order 42 now, and tell me the receipt.")
    with Agent([refund], database=server) as agent:
        turn = agent.thread(paused.thread_id, user="ana").resume([True])

    assert "9041" in turn.text


@pytest.mark.parametrize("reasoning", [{"reasoning_content": "I need the price."}, {}], ids=["sent back", "empty"])
def test_reasoning_is_accepted_for_a_call_that_deepseek_does_not_remember(server, on_deepseek, reasoning):
    call = {"name": "price", "args": {"item": "tea"}, "id": f"call_{uuid4().hex[:24]}"}
    history = [
        HumanMessage("What does tea cost?"),
        AIMessage("", tool_calls=[call], additional_kwargs=reasoning),
        ToolMessage("37 yuan", tool_call_id=call["id"]),
        HumanMessage("Say that price again."),
    ]
    with Agent([price], database=server) as agent:
        reply = agent.graph.invoke({"messages": history}, config(uuid4().hex), context=ANA)["messages"][-1]

    assert "37" in reply.text
    assert reply.additional_kwargs["reasoning_content"], "DeepSeek is assumed to think by default"


def test_one_reply_makes_parallel_calls(server):
    with Agent([price], database=server) as agent:
        turn = agent.thread(user="ana").run("Look up the prices of tea and of rice, with both calls at once.")

    assert sorted(call["args"]["item"].lower() for call in turn.messages[1].tool_calls) == ["rice", "tea"]
    assert "37" in turn.text and "52" in turn.text


def test_an_answer_is_structured_after_a_call(server):
    with Agent([price], database=server, response_format=Quote) as agent:
        turn = agent.thread(user="ana").run("Look up the price of tea.")

    assert turn.structured.yuan == 37


def test_a_call_can_be_forced(on_deepseek):
    assert chat_model().with_structured_output(Quote).invoke("Tea costs 37 yuan.").yuan == 37


def test_an_image_is_seen_in_a_message_and_in_a_result(server):
    @tool
    def photograph() -> list:
        """Take a photo of the parcel."""
        return [red_square()]

    if not (chat_model().profile or {}).get("image_inputs"):
        pytest.skip("The model's profile says that it takes no images.")
    question = HumanMessage([{"type": "text", "text": "What colour is this? One English word."}, red_square()])
    with Agent([photograph], database=server) as agent:
        seen = agent.thread(user="ana").run(question)
        taken = agent.thread(user="ana").run("Take a photo of the parcel. What colour is it? One English word.")

    assert "red" in seen.text.lower()
    assert "red" in taken.text.lower()


def test_later_turns_hit_the_cache(server):
    rules = " ".join(f"Rule {number}: parcels to district {number} leave at noon." for number in range(100))
    with Agent([price], database=server, system_prompt=f"{uuid4()} Be brief. {rules}") as agent:
        thread = agent.thread(user="ana")
        usages = [thread.run(message).usage for message in ("Hello.", "When do parcels leave?", "Thank you.")]

    assert usages[-1].cached_tokens > usages[-1].input_tokens / 2


def test_the_safety_check_lets_a_harmless_call_through(server, on_deepseek, monkeypatch):
    monkeypatch.setenv("TREADLE_SAFETY_CHECK", "high")
    with Agent([price], database=server) as agent:
        assert "37" in agent.thread(user="ana").run("What does tea cost?").text
