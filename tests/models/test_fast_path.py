"""Treadle's leaner DeepSeek client must send and read exactly what the stock one does."""

import gzip
import json
import ssl
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2
import pytest
import trustme
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_deepseek import ChatDeepSeek

from tests.standin import calls, script
from treadle import loops
from treadle.models.providers import patch_model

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
    """`read(model, messages)` gives each piece, and then any error. The fast path runs only on Treadle's loop."""
    used = []

    def read(model, messages, **options):
        used.append(model)
        heard = []

        async def listen():
            try:
                async for p in model.bind_tools([pay]).astream(messages, **options):
                    made = [(call["name"], call["args"]) for call in p.tool_call_chunks]
                    spent = p.usage_metadata and p.usage_metadata["output_tokens"]
                    heard.append((p.content, p.additional_kwargs, p.response_metadata, made, spent))
            except Exception as error:
                heard.append((type(error).__name__, str(error), getattr(error, "body", None)))

        loops.call(listen())
        return heard

    yield read
    for model in used:
        loops.call(model.root_async_client.close())


@pytest.mark.parametrize("options", [{}, {"stop": ["。"], "temperature": 0}, {"extra_headers": {"x-trace": "1"}}])
@pytest.mark.parametrize("reply", ["", "明天见 🙂", {"say": "a" * 90, "chunks": 9}, calls(("pay", {"memo": "茶"}))])
def test_it_agrees_with_the_stock_client(read, standin, reply, options):
    # With thinking on, the stock client's request is refused.
    model = ChatDeepSeek(model="deepseek-flash", stream_usage=True, extra_body={"thinking": {"type": "disabled"}})

    stock, lean = (
        read(each, [*HISTORY, HumanMessage(script(reply))], **options) for each in (model, patch_model(model))
    )

    by_stock, by_lean = (request["body"] for request in standin.requests)
    for message in by_lean["messages"]:
        message.pop("reasoning_content", None)
    assert (lean, by_lean) == (stock, by_stock)
    assert any(piece[-1] for piece in stock) and not standin.refusals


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


def model_at(url, **options):
    settings = {"stream_usage": True, "require_finish_signal": True, "stream_chunk_timeout": None} | options
    return ChatDeepSeek(model="deepseek-flash", api_key="sk-1", base_url=url, **settings)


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
    "no choices, no delta": [response(200, events({"choices": []}, {"choices": [{"index": 0}]}, *THOUGHT))],
    "no finish": [response(200, events(*THOUGHT[:-1]))],
    "an error in mid-stream": [response(200, events(THOUGHT[1], {"error": {"message": "Busy."}}))],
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
    model, outcomes = model_at(wire.url), []

    for each in (model, patch_model(model)):
        wire.replies = [*replies]
        outcomes.append(read(each, "Hello"))
        assert not wire.replies

    assert outcomes[1] == outcomes[0]
    assert "x-stainless-retry-count" not in wire.heard[len(replies)], "the SDK made the first try"


def test_it_times_out_as_the_stock_client_does(read, wire):
    model, wire.replies = model_at(wire.url, timeout=0.1, max_retries=0), [1.0, 1.0]

    assert read(patch_model(model), "Hello") == (stock := read(model, "Hello"))
    assert "timed out" in stock[0][1]


def test_it_sends_the_stock_clients_headers(read, wire):
    model, wire.replies = model_at(wire.url + "/v1", default_headers={"x-tenant": "7"}), [GOOD, GOOD]

    read(model, "Hello")
    read(patch_model(model), "Hello")

    names = ["path", "authorization", "content-type", "accept", "user-agent", "x-tenant"]
    stock, lean = ([headers[name] for name in names] for headers in wire.heard)
    assert lean == stock


def test_a_proxy_is_not_bypassed(read, wire, standin, monkeypatch):
    monkeypatch.setenv("http_proxy", wire.url)
    monkeypatch.setenv("no_proxy", "")
    wire.replies = [GOOD]

    read(patch_model(model_at(standin.url)), "Hello")

    assert [headers["path"] for headers in wire.heard] == [f"{standin.url}/chat/completions"]


def test_a_users_own_http_client_is_not_bypassed(read, wire):
    wire.replies = [GOOD]

    read(patch_model(model_at(wire.url, http_async_client=httpx2.AsyncClient(headers={"x-own": "1"}))), "Hello")

    assert wire.heard[0]["x-own"] == "1"


def ask_in_a_program():
    """The fast path's connections last as long as their process, and read the trusted certificates once."""
    program = "from treadle import Agent\nwith Agent() as agent: print(agent.thread('t', user='ana').run('Hi').text)"
    return subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=60)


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
    assert "x-stainless-retry-count" not in wire.heard[0], "the SDK made the first try"
