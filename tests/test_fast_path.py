"""Treadle's leaner DeepSeek client must send and read exactly what the stock one does."""

import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_deepseek import ChatDeepSeek

from tests.standin import calls, script
from treadle.graph.model.providers import mended

HISTORY = [
    SystemMessage("Be brief."),
    HumanMessage([{"type": "text", "text": "你好"}]),
    AIMessage("你好！"),
    HumanMessage("Pay."),
    AIMessage("", tool_calls=[{"id": "1", "name": "pay", "args": {"memo": "茶"}}]),
    ToolMessage("paid", tool_call_id="1"),
    AIMessage([{"type": "text", "text": "Paid."}], name="clerk"),
]


def pay(memo: str) -> str:
    """Pay."""


async def exchange(model, standin, reply, **options):
    pieces = [p async for p in model.bind_tools([pay]).astream([*HISTORY, HumanMessage(script(reply))], **options)]
    await model.root_async_client.close()
    body = standin.requests[-1]["body"]
    for message in body["messages"]:
        message.pop("reasoning_content", None)
    read = [
        (p.content, p.additional_kwargs, p.response_metadata, [(c["name"], c["args"]) for c in p.tool_call_chunks])
        for p in pieces
    ]
    return body, read, [p.usage_metadata["output_tokens"] for p in pieces if p.usage_metadata]


@pytest.mark.parametrize("options", [{}, {"stop": ["。"], "temperature": 0}, {"extra_headers": {"x-trace": "1"}}])
@pytest.mark.parametrize("reply", ["", "明天见 🙂", {"say": "a" * 90, "chunks": 9}, calls(("pay", {"memo": "茶"}))])
async def test_it_agrees_with_the_stock_client(standin, reply, options):
    def model():
        # With thinking on, the stock client's request is refused.
        off = {"thinking": {"type": "disabled"}}
        return ChatDeepSeek(
            model="deepseek-flash", stream_usage=True, extra_body=off, timeout=len(standin.requests) + 9
        )

    stock = await exchange(model(), standin, reply, **options)
    lean = await exchange(mended(model()), standin, reply, **options)

    assert lean == stock
    assert stock[2] and not standin.refusals
