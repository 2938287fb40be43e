"""The turns that are measured. Each has one tool call that reports progress, and then a streamed answer."""

import asyncio
import json
import time
from dataclasses import dataclass
from itertools import pairwise

import aiohttp

from benchmarks.serving.servers import Server
from tests.standin import calls, script


@dataclass(frozen=True)
class Reply:
    """The answer that the model streams, as so many pieces of nine characters, so many seconds apart."""

    pieces: int
    pace: float = 0

    @property
    def text(self) -> str:
        return "".join(f"piece{number:03d} " for number in range(self.pieces))

    @property
    def step(self) -> dict:
        step = {"say": self.text, "chunks": self.pieces}
        if self.pace:
            step["pace"] = self.pace
        return step


STANDARD = Reply(50)
LONG = Reply(600, pace=0.015)


@dataclass
class Timing:
    seconds: float
    text_times: list[float]
    """When each part of the answer arrived, in seconds after the request."""

    @property
    def gaps(self) -> list[float]:
        return [later - earlier for earlier, later in pairwise(self.text_times)]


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

    async def turn(self, thread: str, reply: Reply = STANDARD, *, with_tool: bool = True) -> Timing:
        message = script(*[calls(("track", {"order": "7"}))] * with_tool, reply.step)
        body = {
            "assistant_id": "agent",
            "input": {"messages": [{"role": "user", "content": message}]},
            "stream_mode": ["messages-tuple", "custom"],
            "durability": "sync",
        }
        started = time.perf_counter()
        received = []
        text_times = []
        async with self._http.post(f"/threads/{thread}/runs/stream", json=body) as response:
            async for data in response.content.iter_any():
                received.append(data)
                if b"piece" in data:
                    text_times.append(time.perf_counter() - started)
        seconds = time.perf_counter() - started
        _check(b"".join(received), reply, with_tool)
        return Timing(seconds, text_times)

    async def conversations(self, count: int, turns: int, reply: Reply = STANDARD) -> list[Timing]:
        """`count` threads at once, each taking its turns one after another."""

        async def converse() -> list[Timing]:
            thread = await self.thread()
            return [await self.turn(thread, reply) for _ in range(turns)]

        return [timing for each in await asyncio.gather(*(converse() for _ in range(count))) for timing in each]


def _check(received: bytes, reply: Reply, with_tool: bool) -> None:
    """A turn counts only if its whole text and its progress arrived."""
    data = [json.loads(line[5:]) for line in received.splitlines() if line.startswith(b"data:") and b"piece" in line]
    pieces = [item[0]["content"] for item in data if isinstance(item, list) and item[0]["type"] == "AIMessageChunk"]
    if "".join(pieces) != reply.text or (b"Looking up 7" in received) != with_tool:
        raise RuntimeError(f"A turn was not whole: {received[-1000:]!r}")
