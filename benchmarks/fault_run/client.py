"""One user's HTTP client. It retries on any server until it is answered, and inspects all that it is sent."""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator, Callable
from random import Random
from typing import Any

import httpx2

from benchmarks.fault_run.records import Json, Records, owners

# Several heartbeats, after which a server is taken to be paused.
_SILENCE_SECONDS = 5


class _TryAgainError(Exception):
    pass


class Client:
    """It never gives up. Its caller sets the deadline."""

    def __init__(self, user: str, key: str, urls: Callable[[], list[str]], records: Records, random: Random) -> None:
        self._user, self._urls, self._records, self._random = user, urls, records, random
        self.http = httpx2.AsyncClient(
            headers={"x-api-key": key}, timeout=_SILENCE_SECONDS, trust_env=False, verify=False
        )

    async def request(self, method: str, path: str, body: Any = None) -> httpx2.Response:
        while True:
            async with self._retrying(), self._open(method, path, body, {}) as response:
                return await self._read(response)

    async def submit(self, thread_id: str, body: Json, key: str) -> httpx2.Response:
        """Begin a run. A stream or a wait is dropped as soon as its headers say that the run was accepted."""
        path = f"/threads/{thread_id}/runs" + self._random.choice(["", "/stream", "/wait"])
        while True:
            async with self._retrying(), self._open("POST", path, body, {"Idempotency-Key": key}) as response:
                return response if response.is_success and not path.endswith("/runs") else await self._read(response)

    async def follow(self, thread_id: str, run_id: str) -> Json | None:
        """Read a run's stream to its end, hanging up now and then. Returns its error, if it has one."""
        path, last = f"/threads/{thread_id}/runs/{run_id}/stream", 0
        while True:
            async with self._retrying(), self._open("GET", path, None, {"Last-Event-ID": str(last)}) as response:
                if not response.is_success:
                    await self._read(response)
                    return {"error": f"HTTP {response.status_code}"}
                async for event in self._events(response):
                    if int(event["id"]) != last + 1:
                        self._records.surprises.append(f"run {run_id}: event {event['id']} came after {last}")
                    last = int(event["id"])
                    if event["event"] in ("end", "error"):
                        return json.loads(event["data"])
                    if self._random.random() < 0.02:
                        self._records.tally["faults: stream dropped"] += 1
                        break

    async def _events(self, response: httpx2.Response) -> AsyncIterator[dict[str, str]]:
        event: dict[str, str] = {}
        async for line in response.aiter_lines():
            self._inspect(response, line)
            if line:
                name, _, value = line.partition(": ")
                event[name] = value
            elif "id" in event:
                yield event
                event = {}

    @contextlib.asynccontextmanager
    async def _open(self, method: str, path: str, body: Any, headers: Json) -> AsyncIterator[httpx2.Response]:
        while not (urls := self._urls()):
            await asyncio.sleep(0.1)
        async with self.http.stream(method, self._random.choice(urls) + path, json=body, headers=headers) as response:
            if response.is_server_error and response.status_code != 503:
                self._records.surprises.append(f"{method} {path}: HTTP {response.status_code}")
            yield response

    @contextlib.asynccontextmanager
    async def _retrying(self) -> AsyncIterator[None]:
        try:
            yield
        except (httpx2.TransportError, _TryAgainError):
            self._records.tally["requests: retried"] += 1
            await asyncio.sleep(self._random.uniform(0.1, 0.6))

    async def _read(self, response: httpx2.Response) -> httpx2.Response:
        await response.aread()
        self._inspect(response, response.text)
        if response.is_server_error:
            raise _TryAgainError
        return response

    def _inspect(self, response: httpx2.Response, text: str) -> None:
        if others := owners(text) - {self._user}:
            self._records.leaks.append(f"{self._user} saw data of {min(others)} at {response.url.path}")
