"""What the model gets of an MCP result, which is given here as it is on the wire."""

import pytest
from fastmcp import Client, FastMCP
from fastmcp.exceptions import ToolError
from langchain_core.tools import ToolException
from mcp.types import CallToolResult

from treadle.tools.mcp_results import convert_result, reports_crash

AUDIO = {"type": "audio", "data": "AAAA", "mimeType": "audio/wav"}
IMAGE = {"type": "image", "data": "AAAA", "mimeType": "image/png"}
SHOWN = {"type": "image", "base64": "AAAA", "mime_type": "image/png"}
LINK = {"type": "resource_link", "name": "a", "uri": "file:///a.png", "mimeType": "image/png"}


def resource(**fields):
    return {"type": "resource", "resource": {"uri": "notes://a", **fields}}


def convert(blocks, structured=None, **fields):
    content = [{"type": "text", "text": block} if isinstance(block, str) else block for block in blocks]
    return convert_result(CallToolResult.model_validate({"content": content, "structuredContent": structured} | fields))


@pytest.mark.parametrize(
    ("blocks", "structured", "content"),
    [
        (["Found 1 order."], {"orders": ["甲"]}, 'Found 1 order.\n{"orders": ["甲"]}'),
        (["Found 1 order."], {"result": ["甲"]}, 'Found 1 order.\n{"result": ["甲"]}'),
        ([], {"result": []}, '{"result": []}'),
        (['{\n "a": 1\n}'], {"a": 1}, '{\n "a": 1\n}'),
        (["3"], {"result": 3}, "3"),
        (["3"], {"result": "3"}, "3"),
        (["a", "b"], {"result": ["a", "b"]}, "a\nb"),
        (['{"a": 1}', '{"a": 2}'], {"result": [{"a": 1}, {"a": 2}]}, '{"a": 1}\n{"a": 2}'),
        (["Said hello.", AUDIO], None, "Said hello.\n[audio: audio/wav, not shown]"),
        ([IMAGE], None, [SHOWN]),
        ([IMAGE, "A chart."], {"n": 1}, [{"type": "text", "text": 'A chart.\n{"n": 1}'}, SHOWN]),
        ([resource(blob="AAAA", mimeType="image/png")], None, [SHOWN]),
        ([LINK], None, "[image: file:///a.png, not shown]"),
        ([resource(text="a,b")], None, "a,b"),
        ([resource(blob="YSxi", mimeType="text/csv")], None, "a,b"),
        ([resource(blob="/w==", mimeType="text/csv")], None, "[file: text/csv, not shown]"),
        ([resource(blob="AAAA")], None, "[file: data, not shown]"),
        ([], None, "Done."),
    ],
)
def test_the_model_gets_all_that_it_can_use_once(blocks, structured, content):
    assert convert(blocks, structured)[0] == content


def test_the_artifact_has_the_rest():
    _, artifact = convert(["Hello.", AUDIO, IMAGE], {"a": 1})

    audio = {"type": "audio", "base64": "AAAA", "mime_type": "audio/wav"}
    assert artifact == {"structured_content": {"a": 1}, "files": [audio, SHOWN]}


def test_a_failure_keeps_its_text_and_its_data():
    with pytest.raises(ToolException) as raised:
        convert(["No.", AUDIO, IMAGE], {"code": 7}, isError=True)

    assert str(raised.value) == 'No.\n{"code": 7}\n[audio: audio/wav, not shown]\n[image: image/png, not shown]'


@pytest.mark.parametrize(
    ("text", "is_crash"),
    [
        ("Error executing tool pay: Error executing tool charge", True),
        ("MCP error -32602: Output validation error: Invalid structured content for tool pay", True),
        ("Error executing tool pay: The card was declined.", False),
        ("MCP error -32602: Input validation error: Invalid arguments for tool pay", False),
        ("No such order.", False),
    ],
)
def test_a_crash_is_told_from_a_refusal(text, is_crash):
    assert reports_crash(CallToolResult(content=[{"type": "text", "text": text}], is_error=True)) == is_crash


@pytest.mark.parametrize(("error", "is_crash"), [(KeyError, True), (TimeoutError, True), (ToolError, False)])
async def test_fastmcps_wording_is_known(error, is_crash):
    server = FastMCP()

    @server.tool
    def pay() -> str:
        raise error("receipt")

    async with Client(server) as client:
        assert reports_crash(await client.call_tool_mcp("pay", {})) == is_crash
