"""The standard turn: one tool call that reports progress, then an answer of 450 characters in 50 pieces."""

import asyncio
import json
import time
from dataclasses import dataclass

import aiohttp

from benchmarks.serving.servers import Server
from tests.standin import calls, script

ANSWER = "".join(f"piece{number:02d}. " for number in range(50))


@dataclass
class Timing:
    seconds: float
    first_token: float


class Client:
    def __init__(self, server: Server) -> None:
        self.server = server
        self._http = aiohttp.ClientSession(
            server.url,
            headers={"x-api-key": server.key},
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=2),
            raise_for_status=True,
        )

    async def __aenter__(self) -> "Client":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._http.close()

    async def post(self, path: str, body: dict) -> object:
        async with self._http.post(path, json=body) as response:
            return await response.json()

    async def thread(self) -> str:
        return (await self.post("/threads", {}))["thread_id"]

    async def turn(self, thread: str, *, pace: float = 0, with_tool: bool = True) -> Timing:
        answer = {"say": ANSWER, "chunks": 50} | ({"pace": pace} if pace else {})
        message = script(*[calls(("track", {"order": "7"}))] * with_tool, answer)
        body = {
            "assistant_id": "agent",
            "input": {"messages": [{"role": "user", "content": message}]},
            "stream_mode": ["messages-tuple", "custom"],
            "durability": "sync",
        }
        started, first, received = time.perf_counter(), 0.0, b""
        async with self._http.post(f"/threads/{thread}/runs/stream", json=body) as response:
            async for data in response.content.iter_any():
                received += data
                first = first or (time.perf_counter() - started if b"piece00" in received else 0)
        seconds = time.perf_counter() - started
        _check(received, with_tool)
        return Timing(seconds, first)

    async def conversations(self, count: int, turns: int, pace: float = 0) -> list[Timing]:
        """`count` threads at once, each taking its turns one after another."""

        async def converse() -> list[Timing]:
            thread = await self.thread()
            return [await self.turn(thread, pace=pace) for _ in range(turns)]

        return [timing for each in await asyncio.gather(*(converse() for _ in range(count))) for timing in each]


def _check(received: bytes, with_tool: bool) -> None:
    """A turn counts only if every piece and the progress arrived."""
    data = [json.loads(line[5:]) for line in received.splitlines() if line.startswith(b"data:") and b"piece" in line]
    pieces = [item[0]["content"] for item in data if isinstance(item, list) and item[0]["type"] == "AIMessageChunk"]
    if len(pieces) != 50 or "".join(pieces) != ANSWER or (b"Looking up 7" in received) != with_tool:
        raise RuntimeError(f"A turn was not whole: {received[-1000:]!r}")
