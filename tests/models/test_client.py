"""Treadle's model client: where a server behaves, it sends, reads and fails as LangChain's own does."""

import asyncio
import gc
import gzip
import json
import ssl
import subprocess
import sys
import threading
import time
import weakref
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2
import openai
import pytest
import trustme
from langchain_core.exceptions import IncompleteStreamError
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_deepseek import ChatDeepSeek
from pydantic import BaseModel

from tests import processes
from tests.standin import calls, script
from treadle import chat_model, loops
from treadle.models.strict import make_strict
from treadle.settings import Settings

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


@pytest.fixture
def read():
    """`read(model, messages)` gives what the whole reply holds, or else the error."""
    used = []

    def read(model, messages, **options):
        used.append(model)

        async def listen():
            try:
                first, *rest = [piece async for piece in model.bind_tools([pay]).astream(messages, **options)]
            except Exception as error:
                return type(error).__name__, str(error), getattr(error, "body", None)
            return summary(first + rest)

        return loops.call(listen())

    yield read
    for model in used:
        loops.call(model.root_async_client.close())


def summary(reply):
    made = [(call["name"], call["args"]) for call in reply.tool_calls]
    spent = reply.usage_metadata and reply.usage_metadata["output_tokens"]
    return reply.content, reply.additional_kwargs, reply.response_metadata, made, spent


@pytest.mark.parametrize("options", [{}, {"stop": ["。"], "temperature": 0}, {"extra_headers": {"x-trace": "1"}}])
@pytest.mark.parametrize("reply", ["", "明天见 🙂", {"say": "a" * 90, "chunks": 9}, calls(("pay", {"memo": "茶"}))])
def test_it_agrees_with_the_stock_client(read, standin, reply, options):
    # With thinking on, the stock client's request is refused.
    settings = {"stream_usage": True, "extra_body": {"thinking": {"type": "disabled"}}}
    models = ChatDeepSeek(model="deepseek-flash", **settings), chat_model(**settings)

    stock, ours = (read(each, [*HISTORY, HumanMessage(script(reply))], **options) for each in models)

    by_stock, by_ours = (request["body"] for request in standin.requests)
    for message in by_ours["messages"]:
        message.pop("reasoning_content", None)
    assert (ours, by_ours) == (stock, by_stock)
    assert stock[-1] and not standin.refusals


@pytest.mark.parametrize("streaming", [True, False])
def test_a_node_may_call_it_in_any_way_and_from_any_loop(standin, streaming):
    model = chat_model(streaming=streaming).bind_tools([pay])
    message = script(calls(("pay", {"memo": "茶"}), say="好"))

    replies = [model.invoke(message), asyncio.run(model.ainvoke(message)), asyncio.run(model.ainvoke(message))]

    model.bound.root_client.close()
    for reply in replies:
        assert (reply.text, reply.tool_calls[0]["args"]) == ("好", {"memo": "茶"})
        assert reply.additional_kwargs == {"reasoning_content": "Let me think."}
    assert [request["body"]["stream"] for request in standin.requests] == [streaming] * 3


def test_pieces_are_joined_and_the_first_text_is_not_kept_waiting(standin):
    async def listen():
        step = {"say": "0123456789" * 10, "chunks": 100, "pace": 0.005, "think": ""}
        return [piece.text async for piece in chat_model().astream(script(step))]

    texts = asyncio.run(listen())

    assert "".join(texts) == "0123456789" * 10
    assert 1 < len(texts) < 50


def test_keep_alives_do_not_keep_a_node_waiting_for_ever(standin):
    model = chat_model(stream_chunk_timeout=0.3, max_retries=0)

    with pytest.raises(TimeoutError):
        asyncio.run(model.ainvoke(script({"stall": 600})))
    for silence in ({"stall": 600}, {"delay": 600}):
        with pytest.raises((TimeoutError, openai.APITimeoutError)):
            model.invoke(script(silence))


@pytest.mark.parametrize("streaming", [True, False])
def test_a_node_is_not_given_text_that_the_server_gave_up_on(standin, streaming):
    model = chat_model(streaming=streaming)

    with pytest.raises(IncompleteStreamError, match="insufficient_system_resource") as raised:
        asyncio.run(model.ainvoke(script({"say": "Half", "finish": "insufficient_system_resource"})))

    assert raised.value.raw_message.text == "Half"
    assert asyncio.run(model.ainvoke(script({"say": "Half", "finish": "length"}))).text == "Half"


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_loop_that_was_closed_without_a_shutdown_is_let_go(standin):
    model = chat_model()
    loop = asyncio.new_event_loop()
    loop.run_until_complete(model.ainvoke("Hello"))
    loop.close()
    loop = weakref.ref(loop)

    asyncio.run(model.ainvoke("Hello"))
    gc.collect()

    assert loop() is None


def test_a_named_provider_may_serve_a_model_with_deepseeks_name(standin):
    model = chat_model("deepseek-chat", model_provider="openai", api_key="none")

    assert (model.model_name, isinstance(model, ChatDeepSeek)) == ("deepseek-chat", False)


class Order(BaseModel):
    number: int


@pytest.mark.parametrize("safety_check", ["", "high"])
def test_with_structured_output_works_although_deepseek_thinks(standin, monkeypatch, safety_check):
    monkeypatch.setenv("TREADLE_SAFETY_CHECK", safety_check)
    asking = chat_model().with_structured_output(Order).ainvoke(script(calls(("Order", {"number": 7}))))

    assert asyncio.run(asking) == Order(number=7)


def test_a_subclass_keeps_its_own_methods(standin):
    class Tagged(ChatDeepSeek):
        def _get_request_payload(self, *args, **options):
            return super()._get_request_payload(*args, **options) | {"seed": 7}

    model = make_strict(Tagged(model="deepseek-flash"), Settings())
    model.invoke(HISTORY)
    model.root_client.close()

    assert standin.requests[0]["body"]["seed"] == 7
    assert standin.sent[2]["reasoning_content"] == ""


def test_no_provider_is_imported_until_it_is_used():
    program = """
import sys
from treadle import Agent, chat_model, create_app
from treadle.testing import ScriptedModel
create_app(Agent(model=ScriptedModel()))
print(sorted({"openai", "langchain_openai", "langchain_deepseek", "aiohttp"} & set(sys.modules)))
chat_model("openai:local", api_key="none")
print("langchain_deepseek" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["[]", "False"]


class Wire(BaseHTTPRequestHandler):
    """Plays `server.replies` in turn, byte for byte, and keeps each request's headers."""

    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.server.heard.append({name.lower(): value for name, value in self.headers.items()} | {"path": self.path})
        reply = self.server.replies.pop(0)
        if isinstance(reply, float):
            time.sleep(reply)
        else:
            self.wfile.write(reply)

    def log_message(self, *_):
        pass


@pytest.fixture
def wire():
    with ThreadingHTTPServer(("127.0.0.1", 0), Wire) as server:
        server.url, server.heard = f"http://127.0.0.1:{server.server_port}", []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def response(status, body, *headers):
    return "\r\n".join([f"HTTP/1.0 {status} -", "retry-after-ms: 1", *headers, "", ""]).encode() + body


def events(*documents, end="\n\n"):
    return "".join(f"data: {json.dumps(document, ensure_ascii=False)}{end}" for document in documents).encode()


def piece(finish=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def stock_at(url, **options):
    settings = {"stream_usage": True, "require_finish_signal": True, "stream_chunk_timeout": None} | options
    return ChatDeepSeek(model="deepseek-flash", api_key="sk-1", base_url=url, **settings)


def ours_at(url, **options):
    return chat_model(api_key="sk-1", base_url=url, **options)


THOUGHT = [
    piece(role="assistant", content=None),
    piece(reasoning_content="想"),
    piece(content="好\u2028"),
    piece("stop"),
]
GOOD = response(200, events(*THOUGHT) + b"data: [DONE]\n\n")
ERROR = json.dumps({"error": {"message": "No.", "type": "invalid_request_error"}}).encode()
EXCHANGES = {
    "reasoning": [GOOD],
    "CRLF and comments": [response(200, b": keep-alive\r\n\r\n" + events(*THOUGHT, end="\r\n\r\n"))],
    "gzip": [response(200, gzip.compress(events(*THOUGHT)), "content-encoding: gzip")],
    "a long header": [response(200, events(*THOUGHT), "x-trace: " + "a" * 9000)],
    "no choices, no delta": [response(200, events({"choices": []}, {"choices": [{"index": 0}]}, *THOUGHT))],
    "no finish": [response(200, events(*THOUGHT[:-1]))],
    "refused": [response(402, ERROR)],
    "refused, in gzip": [response(400, gzip.compress(ERROR), "content-encoding: gzip")],
    "a gateway's page": [response(403, b"<h1>Forbidden</h1>")],
    "told not to retry": [response(503, ERROR, "x-should-retry: false")],
    "passes at the third try": [response(429, ERROR), response(503, ERROR), GOOD],
    "never passes": [response(500, ERROR)] * 3,
    "hangs up once": [b"", GOOD],
    "redirected": [response(307, b"", "location: /v2/chat/completions"), GOOD],
}


@pytest.mark.parametrize("replies", EXCHANGES.values(), ids=EXCHANGES)
def test_it_reads_retries_and_fails_as_the_stock_client_does(read, wire, replies):
    outcomes = []

    for each in (stock_at(wire.url), ours_at(wire.url), make_strict(stock_at(wire.url), Settings())):
        wire.replies = [*replies]
        outcomes.append(read(each, "Hello"))
        assert not wire.replies

    assert outcomes[2] == outcomes[1] == outcomes[0]


def test_it_times_out_as_the_stock_client_does(read, wire):
    wire.replies = [1.0, 1.0]

    stock, ours = (read(at(wire.url, timeout=0.1, max_retries=0), "Hello") for at in (stock_at, ours_at))

    assert ours == stock
    assert "timed out" in stock[1]


@pytest.mark.parametrize("start", ["//", "//ana:secret@"])
def test_it_sends_the_stock_clients_headers(read, wire, start):
    wire.replies = [GOOD, GOOD]

    for at in (stock_at, ours_at):
        read(at(wire.url.replace("//", start) + "/v1", default_headers={"x-tenant": "7"}), "Hello")

    names = ["path", "authorization", "content-type", "accept", "user-agent", "x-tenant"]
    stock, ours = ([headers[name] for name in names] for headers in wire.heard)
    assert ours == stock


def test_a_proxy_is_not_bypassed(read, wire, standin, monkeypatch):
    monkeypatch.setenv("http_proxy", wire.url)
    monkeypatch.setenv("no_proxy", "")
    wire.replies = [GOOD]

    read(ours_at(standin.url), "Hello")

    assert [headers["path"] for headers in wire.heard] == [f"{standin.url}/chat/completions"]


def test_a_users_own_http_client_is_not_bypassed(read, wire):
    wire.replies = [GOOD]

    read(ours_at(wire.url, http_async_client=httpx2.AsyncClient(headers={"x-own": "1"})), "Hello")

    assert wire.heard[0]["x-own"] == "1"


def ask_in_a_program():
    """The client's connections last as long as their process, and read the trusted certificates once."""
    program = "from treadle import Agent\nwith Agent() as agent: print(agent.thread('t', user='ana').run('Hi').text)"
    return processes.run([sys.executable, "-c", program], text=True, timeout=60)


def test_it_speaks_tls_to_a_trusted_server_only(database, wire, monkeypatch):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path("authority.pem")
    wire.socket, wire.replies = context.wrap_socket(wire.socket, server_side=True), [GOOD]
    monkeypatch.setenv("DEEPSEEK_API_BASE", wire.url.replace("http", "https"))
    monkeypatch.setenv("DEEPSEEK_API_KEY", "sk-1")

    assert "ModelUnavailableError" in ask_in_a_program().stderr and not wire.heard

    monkeypatch.setenv("SSL_CERT_FILE", "authority.pem")
    trusted = ask_in_a_program()
    assert (trusted.stdout, trusted.stderr) == ("好\u2028\n", "")
