import asyncio
import contextlib
import json
import os
import re
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import uvicorn
from starlette.responses import Response

from tests.helpers import eventually, results
from tests.standin import calls, script
from tests.tools import mcp_server
from tests.tools.calling import approved, invoke, outcome, result_of
from treadle import loops, tool
from treadle.errors import ConfigurationError
from treadle.tools import amcp_tools, builtin_tools, mcp_tools
from treadle.tools.mcp_adapter import rename_arguments, tool_names

STDIO = {"command": sys.executable, "args": [mcp_server.__file__], "env": {"NOTES_TOKEN": "t"}}
SUM = {"a": 1, "b": 2}


@pytest.fixture(scope="module")
def stdio():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DEEPSEEK_API_KEY", "sk-test-secret")
        tools = mcp_tools({"mcpServers": {"notes": STDIO}})
    with tools:
        yield tools


@pytest.fixture
def listener():
    """A port of the test's own, on which nothing listens yet."""
    with socket.socket() as bound:
        bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        bound.bind(("127.0.0.1", 0))
        yield bound


def address(listener):
    return f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"


class Gate:
    """The HTTP application behind a token. With `status`, it fails every request, or only calls of a tool."""

    def __init__(self):
        self.app, self.status, self.calls_only = mcp_server.build().streamable_http_app(), None, False
        self.is_silent = False

    async def __call__(self, scope, receive, send):
        while self.is_silent:
            await asyncio.sleep(0.02)
        app, headers = self.app, dict(scope.get("headers", ()))
        if scope["type"] == "http" and headers.get(b"authorization") != b"Bearer hunter2":
            app = Response(status_code=401)
        elif headers and self.status and (headers.get(b"mcp-method") == b"tools/call" or not self.calls_only):
            app = Response(status_code=self.status)
        await app(scope, receive, send)


@pytest.fixture
def gate(listener):
    gate = Gate()
    gate.entry = {"url": address(listener), "headers": {"Authorization": "Bearer hunter2"}}
    server = uvicorn.Server(uvicorn.Config(gate, log_config=None, ws="none", loop="asyncio", interface="asgi3"))
    thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
    thread.start()
    eventually(lambda: server.started)
    yield gate
    server.should_exit = True
    thread.join()


def named(tools, name):
    return next(each for each in tools if each.name == name)


def process(tools):
    return invoke(named(tools, "notes__process")).artifact["structured_content"]


def is_running(pid):
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, 0)
        return True
    return False


def test_a_model_uses_them_beside_the_built_in_ones(stdio, make_agent, standin):
    [find] = [each.name for each in stdio if each.description == "查询.笔记"]
    message = script(calls(("notes__calculate", SUM), ("calculate", {"expression": "2+2"}), (find, {"config_": "甲"})))

    turn = make_agent(*builtin_tools(), *stdio).thread(user="ana").run(message)

    theirs, ours, found = results(turn.messages)
    assert (theirs.text, ours.text, found.text) == ("3", "4", "找到 甲")
    assert found.content[1:] == [{"type": "image", "base64": "cGljdHVyZQ==", "mime_type": "image/png"}]
    assert theirs.artifact["structured_content"] == {"result": 3}
    assert found.artifact["files"][0]["base64"] == "cGljdHVyZQ=="
    assert (turn.text, standin.refusals) == ("done", [])


def test_a_tool_not_marked_read_only_is_approved_first(stdio, thread_with, tmp_path):
    thread, note = thread_with(*stdio), tmp_path / "note"

    assert "'text' is a required property" in thread.call("notes__write", {"file": str(note)}).text
    [call] = thread.call("notes__write", {"file": str(note), "text": "你好"}).pending
    assert not note.exists()
    assert thread.resume({call.id: True}).text == "Written."
    assert note.read_text("utf-8") == "你好"

    refused = approved(thread, "notes__write", {"file": str(note), "text": ""})
    assert (outcome(refused), "A note cannot be empty" in refused.text) == ("error", True)


def test_schemas_that_python_cannot_read_stop_neither_the_agent_nor_the_call(stdio, thread_with):
    thread = thread_with(*stdio)

    assert "does not match" in thread.call("notes__greet", {"name": "R2"}).text
    result = approved(thread, "notes__greet", {"name": "张三"})

    assert (outcome(result), json.loads(result.text)) == ("success", {"name": "张三"})


def test_a_protocol_error_gives_its_reason_and_proves_nothing(gate, thread_with):
    with mcp_tools({"notes": gate.entry}) as tools:
        writing = approved(thread_with(*tools), "notes__book", {"day": "明天"})
        reader = tool(named(tools, "notes__book"), effect=False, approval=False)
        reading = result_of(thread_with(reader).call("notes__book", {"day": "明天"}))

    assert (outcome(writing), outcome(reading)) == ("unknown", "error")
    for result in (writing, reading):
        assert 'MCP error -32602: 明天 is full for *** {"field": "day"}' in result.text


@pytest.mark.parametrize("then", ["raise", "return nonsense"])
def test_a_crash_after_the_effect_is_not_taken_for_a_refusal(stdio, thread_with, tmp_path, then):
    args = {"file": str(tmp_path / "paid"), "then": then}
    reader = tool(named(stdio, "notes__pay"), effect=False, approval=False)

    result = approved(thread_with(*stdio), "notes__pay", args)

    assert (tmp_path / "paid").exists()
    assert outcome(result) == "unknown"
    assert "Error executing tool pay" in result.text
    assert outcome(result_of(thread_with(reader).call("notes__pay", args))) == "error"


def test_a_tools_own_error_hides_the_token(gate, thread_with):
    with mcp_tools({"notes": gate.entry}) as tools:
        refused = approved(thread_with(*tools), "notes__write", {"file": "note", "text": ""})

    assert refused.text.endswith("A note cannot be empty, even for ***.")


@pytest.mark.parametrize("own_timeout", [True, False], ids=["timeout=", "tool_seconds"])
def test_a_server_that_is_slow_to_connect_has_run_nothing(gate, thread_with, monkeypatch, own_timeout):
    monkeypatch.setattr("treadle.tools.mcp_adapter._SHARE_OF_TIME_TO_CONNECT", 0.01)
    with mcp_tools({"notes": gate.entry}) as tools:
        write = named(tools, "notes__write")
        if own_timeout:
            write = tool(write, timeout=10)
        else:
            monkeypatch.setenv("TREADLE_TOOL_SECONDS", "10")
        gate.is_silent = True
        result = approved(thread_with(write), "notes__write", {"file": "note", "text": "a"})
        gate.is_silent = False

    assert outcome(result) == "error"
    assert result.text.startswith("Not run: the MCP server 'notes' is unavailable (TimeoutError)")


def test_they_take_a_policy(stdio, thread_with, tmp_path):
    write = tool("write", named(stdio, "notes__write"), permission="notes", approval=False)
    hang = tool(named(stdio, "notes__hang"), timeout=0.1)
    args = {"file": str(tmp_path / "note"), "text": "a"}
    thread = thread_with(write, hang, permissions={"notes"})

    assert "permission" in thread_with(write).call("write", args).text
    assert outcome(result_of(thread.call("notes__hang", {}))) == "error"
    assert thread.call("write", args).text == "Written."


def test_one_child_serves_every_loop_and_gets_only_its_own_environment(stdio):
    async def pids():
        call = {"type": "tool_call", "id": "1", "name": "notes__process", "args": {}}
        answers = await asyncio.gather(*(named(stdio, "notes__process").ainvoke(call) for _ in range(3)))
        return {answer.artifact["structured_content"]["pid"] for answer in answers}

    child = process(stdio)

    assert asyncio.run(pids()) == asyncio.run(pids()) == {child["pid"]}
    assert "NOTES_TOKEN" in child["environment"]
    assert "DEEPSEEK_API_KEY" not in child["environment"]


def test_a_server_that_dies_gives_an_error_and_is_started_again(stdio, thread_with, tmp_path):
    thread, note = thread_with(*stdio), tmp_path / "note"
    fatal = {"file": str(note), "text": "a", "die": True}

    assert outcome(approved(thread, "notes__write", fatal)) == "unknown"
    assert note.read_text() == "a"
    assert thread.call("notes__calculate", SUM).text == "3"


def test_a_call_that_is_cancelled_as_it_connects_does_not_cut_anothers_effect(stdio, thread_with, tmp_path):
    note = tmp_path / "note"
    adding = named(stdio, "notes__calculate")

    async def cancel_at_each_step():
        for steps in range(10):
            call = asyncio.create_task(adding.server.call(adding.listed, SUM, connect_seconds=30, seconds=30))
            for _ in range(steps):
                await asyncio.sleep(0)
            call.cancel()
            await asyncio.wait([call])
            assert call.cancelled()

    with ThreadPoolExecutor() as pool:
        writing = pool.submit(approved, thread_with(*stdio), "notes__block", {"file": str(note)})
        eventually(note.exists)
        try:
            loops.call(cancel_at_each_step())
        finally:
            note.unlink()

    assert writing.result().text == "Finished."


def test_closing_stops_the_child(stdio):
    pid = process(stdio)["pid"]

    stdio.close()

    assert not is_running(pid)


async def test_http_from_async_code_through_an_outage(gate, thread_with, tmp_path):
    async def write():
        [call] = (await thread.acall("notes__write", {"file": str(tmp_path / "note"), "text": "a"})).pending
        return result_of(await thread.aresume({call.id: True}))

    async with await amcp_tools({"notes": gate.entry}) as tools:
        thread = thread_with(*tools)
        gate.status = 503
        assert (await write()).text.startswith("Not run: the MCP server 'notes' is unavailable")
        gate.status, gate.calls_only = 502, True
        assert outcome(await write()) == "unknown"
        assert "'notes' gave no usable answer" in (await thread.acall("notes__calculate", SUM)).text
        gate.status = None
        assert (await write()).text == "Written."


def test_a_refused_token_is_not_shown(gate, caplog):
    with pytest.raises(ConfigurationError, match=r"'notes' did not list its tools.*headers") as raised:
        mcp_tools({"notes": gate.entry | {"headers": {"Authorization": "Bearer swordfish"}}})

    assert "swordfish" not in str(raised.value) + caplog.text


def test_a_server_that_cannot_start_or_is_given_wrongly_is_named(listener):
    for entry, said in [
        (f"{address(listener)}?token=hunter2", r"did not list its tools \(ConnectError\)"),
        ({"command": str(Path("missing").absolute())}, "FileNotFoundError"),
        ({"command": sys.executable, "args": ["-c", "pass"]}, "did not list its tools"),
        ("server.py", r"needs an http\(s\) URL"),
        ({"command": sys.executable, "env": "hunter2"}, "Check its 'env'"),
    ]:
        with pytest.raises(ConfigurationError, match=f"'notes'.*{said}") as raised:
            mcp_tools({"notes": entry})
        assert "hunter2" not in str(raised.value)


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.delitem(sys.modules, "treadle.tools.mcp_adapter", raising=False)
    monkeypatch.setitem(sys.modules, "fastmcp", None)

    with pytest.raises(ConfigurationError, match=re.escape("treadle[mcp]")):
        mcp_tools({"notes": STDIO})


def test_names_are_legal_distinct_and_the_same_in_any_order():
    tools = [("s", name) for name in ("a_b", "a.b", "a/b", "查询", "删除", "x" * 70, "x" * 71, "t__u")]
    tools += [("s__t", "u"), ("文件", "a_b")]

    names = tool_names(tools)

    assert all(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name) for name in names.values())
    assert len(set(names.values())) == len(tools)
    assert names["s", "a_b"] == "s__a_b"
    assert tool_names(tools[::-1]) == names


def test_a_renamed_argument_takes_no_others_name():
    schema, renamed = rename_arguments({"properties": {"self": {}, "self_": {}}, "required": ["self"]})

    assert schema == {"properties": {"self__": {}, "self_": {}}, "required": ["self__"]}
    assert renamed == {"self__": "self"}
