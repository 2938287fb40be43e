"""A real MCP server's tools are guarded when other code invokes them."""

import sys

import pytest
from langchain.agents import create_agent

from tests.calls.errands import by_graph
from tests.tools import mcp_server
from treadle import Edit, tool
from treadle.testing import ScriptedModel, call
from treadle.tools import mcp_tools


@pytest.fixture(scope="module")
def write():
    with mcp_tools({"mcpServers": {"notes": {"command": sys.executable, "args": [mcp_server.__file__]}}}) as tools:
        yield next(each for each in tools if each.name.endswith("write"))


@pytest.mark.parametrize("way", ["invoke", "ainvoke", "sub-agent"])
def test_each_nested_call_is_asked_about_and_runs_once(make_agent, write, tmp_path, way):
    note = tmp_path / "note"
    one, two, three = ({"file": str(note), "text": text} for text in ["one", "two", "three"])

    def by_invoke(amounts: str) -> str:
        """Write."""
        return str([write.invoke(one), write.invoke(two)])

    async def by_ainvoke(amounts: str) -> str:
        """Write."""
        return str([await write.ainvoke(one), await write.ainvoke(two)])

    model = ScriptedModel([call(write.name, **one), call(write.name, **two), "Written."])
    errands = {"invoke": by_invoke, "ainvoke": by_ainvoke, "sub-agent": by_graph(create_agent(model, [write]))}
    thread = make_agent(tool("errand", errands[way])).thread(user="ana")

    [first] = thread.call("errand", {"amounts": ""}).pending
    assert (first.name, note.exists()) == (write.name, False)
    [second] = thread.resume({first.id: True}).pending
    turn = thread.resume({second.id: Edit(three)})

    assert (turn.pending, turn.messages[-1].status) == ([], "success")
    assert [note.read_text().count(text) for text in ["one", "two", "three"]] == [1, 0, 1]
