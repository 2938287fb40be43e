"""A scripted, strict stand-in for DeepSeek's chat-completions API, on loopback.

It refuses with 400 what DeepSeek is known to refuse. It chooses nothing: the last user
message holds the script, so a turn replays the same way after a crash and on any server.

    How much? @script [{"calls": [{"name": "calculate", "args": {"expression": "15*8"}}]}, {"say": "120"}]

The Nth model reply of the turn plays the Nth step; past the end, or with no script, it says "done".
A step's keys:

    say       the answer's text                chunks   how many pieces it streams in (8)
    calls     [{name, args, id?}]; a string as args is sent as it stands, valid JSON or not
    finish    finish_reason to report          drop     end the stream with no finish_reason
    delay     seconds before the first byte    pace     seconds between pieces
    stall     seconds of keep-alives first     status   answer with this HTTP error, and `message`
    think     the reasoning's text             thoughts how many pieces that streams in (1)
    events    the stream itself, for what other servers send: each is a chunk, or a string that is sent as it stands
    attempts  steps played instead of this one on its first, second, ... request

A request that holds the word FORBIDDEN anywhere is refused by moderation.
"""

import asyncio
import contextlib
import hashlib
import json
import re
import threading
import uuid
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

Json = dict[str, Any]
MODELS = ("deepseek-flash", "deepseek-v4-pro")
TOOL_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
USER_ID = re.compile(r"[a-zA-Z0-9_-]{1,512}")


def thinking(body: Json) -> bool:
    return (body.get("thinking") or {}).get("type") != "disabled"


def refusal(body: Json) -> str | None:
    """Why DeepSeek would answer this request with 400, if it would."""
    names = [tool["function"]["name"] for tool in body.get("tools") or []]
    if body.get("model") not in MODELS:
        return f"unknown model; supported: {', '.join(MODELS)}"
    if len(names) > 128 or len(set(names)) < len(names) or not all(map(TOOL_NAME.fullmatch, names)):
        return "tools must be at most 128, with unique names that match [a-zA-Z0-9_-]{1,64}"
    if thinking(body) and body.get("tool_choice") not in (None, "auto", "none"):
        return "Thinking mode does not support this tool_choice"
    if body.get("stream_options") and not body.get("stream"):
        return "stream_options needs stream"
    if not USER_ID.fullmatch(body.get("user_id", "none")):
        return "user_id must match [a-zA-Z0-9_-]{1,512}"
    if body.get("safety_check") not in (None, {"level": "low"}, {"level": "high"}):
        return "safety_check.level must be low or high"
    if body.get("safety_check") == {"level": "high"} and body.get("tool_choice") not in (None, "auto", "none"):
        return "safety_check does not support this tool_choice"
    unanswered: set[str] = set()
    for message in [*body["messages"], {"role": "end"}]:
        if message["role"] == "tool":
            if message.get("tool_call_id") not in unanswered:
                return "Messages with role 'tool' must be a response to a preceding message with 'tool_calls'"
            if not isinstance(message.get("content"), str):
                return "invalid type: sequence, expected a string"
            unanswered.remove(message["tool_call_id"])
        elif unanswered:
            return "insufficient tool messages following tool_calls message"
        elif message["role"] == "assistant":
            ids = [call["id"] for call in message.get("tool_calls") or []]
            unanswered = set(ids)
            if len(unanswered) < len(ids):
                return "Duplicate value for 'tool_call_id'"
            if message.get("content") is None and not ids:
                return "content or tool_calls must be set"
            if names and thinking(body) and message.get("reasoning_content") is None:
                return "The reasoning_content in the thinking mode must be passed back to the API"
    return None


def tokens(text: str) -> int:
    """About 0.3 tokens for an ASCII character and 0.6 for a Chinese one."""
    wide = (len(text.encode(errors="replace")) - len(text)) // 2
    return round(0.3 * len(text) + 0.3 * wide)


def current_step(messages: list[Json]) -> tuple[Json, str]:
    """The step that this request plays, and a key that is the same when it is retried."""
    played = 0
    for message in reversed(messages):
        if message["role"] == "assistant":
            played += 1
        elif message["role"] == "user":
            content = message["content"]
            text = content if isinstance(content, str) else "".join(b.get("text", "") for b in content)
            try:
                steps, _ = json.JSONDecoder().raw_decode(text.partition("@script ")[2])
            except ValueError:
                break
            return (steps[played] if played < len(steps) else {}), f"{played}:{text}"
    return {}, ""


def pieces(text: str, count: int) -> list[str]:
    cuts = [len(text) * i // count for i in range(count + 1)]
    return [text[a:b] for a, b in pairwise(cuts) if b > a]


def reply_message(step: Json, body: Json) -> Json:
    calls = [
        {
            "id": call.get("id") or f"call_{uuid.uuid4().hex[:24]}",
            "type": "function",
            "function": {
                "name": call["name"],
                "arguments": args if isinstance(args := call.get("args", {}), str) else json.dumps(args),
            },
        }
        for call in step.get("calls", [])
    ]
    message: Json = {"role": "assistant", "content": step.get("say", "" if calls else "done")}
    if thinking(body):
        message["reasoning_content"] = step.get("think", "Let me think.")
    return message | ({"tool_calls": calls} if calls else {})


def deltas(message: Json, count: int, thoughts: int) -> Iterator[Json]:
    yield {"role": "assistant", "content": ""}
    for piece in pieces(message.get("reasoning_content", ""), thoughts):
        yield {"content": None, "reasoning_content": piece}
    for piece in pieces(message["content"], count):
        yield {"content": piece}
    for index, call in enumerate(message.get("tool_calls", [])):
        yield {"tool_calls": [call | {"index": index, "function": call["function"] | {"arguments": ""}}]}
        for piece in pieces(call["function"]["arguments"], 4):
            yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}


class Response:
    """One chunked HTTP response."""

    def __init__(self, writer: asyncio.StreamWriter, status: int, kind: str = "application/json") -> None:
        self.writer = writer
        writer.write(f"HTTP/1.1 {status} -\r\ncontent-type: {kind}\r\ntransfer-encoding: chunked\r\n\r\n".encode())

    def send(self, text: str) -> None:
        data = text.encode()
        self.writer.write(b"%x\r\n%s\r\n" % (len(data), data))

    def end(self, document: object = None) -> None:
        if document is not None:
            self.send(json.dumps(document))
        self.writer.write(b"0\r\n\r\n")


class StandIn:
    def __init__(self, keep: int) -> None:
        self.keep = keep
        self.url = ""
        self.context = 1_048_576
        self.requests: list[Json] = []
        self.attempts: Counter[str] = Counter()
        self.prefixes: set[bytes] = set()

    def usage(self, body: Json, answer: Json) -> Json:
        """Token counts; a cache hit is the longest earlier input that this input begins with."""
        digest, total, hit = hashlib.md5(), 0, 0
        for part in [body.get("tools"), *body["messages"]]:
            text = json.dumps(part, ensure_ascii=False)
            digest.update(text.encode(errors="replace"))
            total += tokens(text)
            if digest.digest() in self.prefixes:
                hit = total
        self.prefixes.add(digest.digest())
        output = tokens(json.dumps(answer, ensure_ascii=False))
        return {
            "prompt_tokens": total,
            "completion_tokens": output,
            "total_tokens": total + output,
            "prompt_cache_hit_tokens": hit,
            "prompt_cache_miss_tokens": total - hit,
            "prompt_tokens_details": {"cached_tokens": hit},
        }

    async def complete(self, raw: bytes, writer: asyncio.StreamWriter) -> None:
        body = json.loads(raw)
        step, key = current_step(body["messages"])
        if self.attempts[key] < len(step.get("attempts", [])):
            self.attempts[key] += 1
            step = step["attempts"][self.attempts[key] - 1]
        message = reply_message(step, body)
        usage = self.usage(body, message)
        error = refusal(body)
        if usage["prompt_tokens"] > self.context:
            error = f"This model's maximum context length is {self.context} tokens"
        if b"FORBIDDEN" in raw:
            error = "Content Exists Risk"
        status = 400 if error else step.get("status", 200)
        if len(self.requests) < self.keep:
            self.requests.append({"status": status, "error": error, "usage": usage, "body": body})
        await asyncio.sleep(step.get("delay", 0))
        if status != 200:
            text = error or step.get("message", "scripted failure")
            Response(writer, status).end({"error": {"message": text, "type": "invalid_request_error"}})
            return

        stream = body.get("stream")
        response = Response(writer, 200, "text/event-stream" if stream else "application/json")
        for _ in range(int(step.get("stall", 0) * 4)):
            response.send(": keep-alive\n\n" if stream else "\n")
            await writer.drain()
            await asyncio.sleep(0.25)
        if "events" in step:
            for each in step["events"]:
                response.send(each if isinstance(each, str) else f"data: {json.dumps(each)}\n\n")
            response.end()
            return
        finish = step.get("finish", "tool_calls" if "tool_calls" in message else "stop")
        head = {"id": uuid.uuid4().hex, "created": 0, "model": body["model"]}
        if not stream:
            choice = {"index": 0, "message": message, "finish_reason": finish}
            whole = head | {"object": "chat.completion", "choices": [choice], "usage": usage}
            response.end(None if step.get("drop") else whole)
            return

        def event(delta: Json, reason: str | None = None, **more: object) -> None:
            choice = {"index": 0, "delta": delta, "finish_reason": reason}
            chunk = head | {"object": "chat.completion.chunk", "choices": [choice]} | more
            response.send(f"data: {json.dumps(chunk)}\n\n")

        for delta in deltas(message, step.get("chunks", 8), step.get("thoughts", 1)):
            event(delta)
            if "pace" in step:
                await writer.drain()
                await asyncio.sleep(step["pace"])
        if not step.get("drop"):
            event({"content": ""}, finish, usage=usage)
            response.send("data: [DONE]\n\n")
        response.end()

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while True:
                head = (await reader.readuntil(b"\r\n\r\n")).decode()
                length = re.search(r"content-length: *(\d+)", head, re.IGNORECASE)
                raw = await reader.readexactly(int(length[1]) if length else 0)
                path = head.split()[1]
                if path.endswith("/chat/completions"):
                    await self.complete(raw, writer)
                else:
                    Response(writer, 404).end({"error": {"message": f"no route {path}"}})
                await writer.drain()
        except (asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError):
            pass
        finally:
            writer.close()

    @property
    def sent(self) -> list[Json]:
        """The messages of the last request."""
        return self.requests[-1]["body"]["messages"]

    @property
    def offered(self) -> dict[str, Json]:
        """The tools of the last request, by name."""
        return {t["function"]["name"]: t["function"] for t in self.requests[-1]["body"].get("tools", [])}

    @property
    def refusals(self) -> list[str]:
        return [request["error"] for request in self.requests if request["error"]]


@contextlib.contextmanager
def serving(keep: int = 100_000) -> Iterator[StandIn]:
    """A stand-in that remembers its first `keep` requests."""
    standin, ready = StandIn(keep), threading.Event()
    stop: list[Any] = []

    async def main() -> None:
        server = await asyncio.start_server(standin.serve, "127.0.0.1", 0, backlog=2048)
        standin.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"
        done = asyncio.Event()
        stop.extend([asyncio.get_running_loop(), done.set])
        ready.set()
        await done.wait()
        server.close()

    thread = threading.Thread(target=asyncio.run, args=[main()], daemon=True)
    thread.start()
    ready.wait()
    try:
        yield standin
    finally:
        stop[0].call_soon_threadsafe(stop[1])
        thread.join()


def script(*steps: Json | str, text: str = "Go") -> str:
    """A user message that makes the stand-in play these steps. A string is an answer."""
    played = [{"say": step} if isinstance(step, str) else step for step in steps]
    return f"{text} @script {json.dumps(played, ensure_ascii=False)}"


def calls(*made: tuple[str, Any], **more: Any) -> Json:
    """A step that makes these (name, args) calls in one reply."""
    return {"calls": [{"name": name, "args": args} for name, args in made], **more}
