"""What the model gets of an MCP result, which is given here as it is on the wire."""

import pytest
from langchain_core.tools import ToolException
from mcp.types import CallToolResult

from treadle.tools.mcp_results import convert_result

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
