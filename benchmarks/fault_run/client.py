"""One user's HTTP client. It retries on any server until it is answered, and inspects all that it is sent."""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, replace
from random import Random
from typing import Any

import aiohttp

from benchmarks.fault_run.desk.rules import STAFF, SUPERVISORS
from benchmarks.fault_run.later.rules import OUTSIDERS
from benchmarks.fault_run.records import Json, Records, owners
from benchmarks.fault_run.server import Server

# This is several heartbeats, after which a server is taken to be paused.
_SILENCE_SECONDS = 8
_PAGE = 1000


class _TryAgainError(Exception):
    pass


@dataclass
class Ending:
    """How a run's stream ended."""

    error: Json | None = None
    has_asked: bool = False


@dataclass(frozen=True)
class Reply:
    status: int
    headers: Mapping[str, str]
    text: str = ""
    was_resent: bool = False

    @property
    def is_success(self) -> bool:
        return self.status < 300

    def json(self) -> Any:
        return json.loads(self.text)


def connect(key: str) -> aiohttp.ClientSession:
    """Return a session that sends this key, and gives up on a server that is silent."""
    timeout = aiohttp.ClientTimeout(sock_connect=_SILENCE_SECONDS, sock_read=_SILENCE_SECONDS)
    return aiohttp.ClientSession(headers={"x-api-key": key}, timeout=timeout)


class Client:
    """It never gives up. Its caller sets the deadline."""

    def __init__(
        self, user: str, http: aiohttp.ClientSession, servers: list[Server], records: Records, random: Random
    ) -> None:
        self.user = user
        self._http = http
        self._servers = servers
        self._records = records
        self._random = random
        self.retries = 0

    async def request(self, method: str, path: str, body: Any = None) -> Reply:
        was_resent = False
        while True:
            async with self._retrying(), self._open(method, path, body, {}) as response:
                return replace(await self._read(response), was_resent=was_resent)
            was_resent = True

    async def list_all(self, path: str) -> list[Json]:
        """Read every page of a list."""
        found: list[Json] = []
        while True:
            page = (await self.request("GET", f"{path}?limit={_PAGE}&offset={len(found)}")).json()
            found += page
            if len(page) < _PAGE:
                return found

    async def submit(self, thread_id: str, body: Json, key: str, *, needs_events: bool) -> Reply:
        """Begin a run. A stream or a wait is dropped as soon as its headers say that the run was accepted."""
        manners = ["", "", "/stream"]
        if not needs_events:
            manners.append("/wait")  # Such a run stores no events but its first and its last.
        manner = self._random.choice(manners)
        path = f"/threads/{thread_id}/runs{manner}"
        while True:
            async with self._retrying(), self._open("POST", path, body, {"Idempotency-Key": key}) as response:
                if response.ok and manner:
                    return Reply(response.status, response.headers)
                return await self._read(response)

    async def follow(self, thread_id: str, run_id: str) -> Ending:
        """Read a run's stream to its end, hanging up now and then."""
        path = f"/threads/{thread_id}/runs/{run_id}/stream"
        ending = Ending()
        last_id = 0
        has_ended = False
        while not has_ended:
            async with self._retrying(), self._open("GET", path, None, {"Last-Event-ID": str(last_id)}) as response:
                if not response.ok:
                    await self._read(response)
                    return Ending({"error": f"HTTP {response.status}"})
                async for event in self._events(response):
                    if int(event["id"]) != last_id + 1:
                        self._records.surprises.append(f"run {run_id}: event {event['id']} came after {last_id}")
                    last_id = int(event["id"])
                    if "approval_required" in event["data"] or "action_requests" in event["data"]:
                        ending.has_asked = True
                    if event["event"] == "error":
                        ending.error = json.loads(event["data"])
                    if event["event"] in ("end", "error"):
                        has_ended = True  # Reading on to the end of the body keeps the connection for the next request.
                    elif self._random.random() < 0.02:
                        self._records.tally["faults: stream dropped"] += 1
                        break
        return ending

    async def _events(self, response: aiohttp.ClientResponse) -> AsyncIterator[dict[str, str]]:
        """Yield the fields of each event that has an id. A heartbeat has none."""
        unfinished = b""
        async for data in response.content.iter_any():
            *blocks, unfinished = (unfinished + data).split(b"\n\n")
            for block in blocks:
                text = block.decode()
                self._inspect(response, text)
                event = dict(line.partition(": ")[::2] for line in text.split("\n"))
                if "id" in event:
                    yield event

    @contextlib.asynccontextmanager
    async def _open(self, method: str, path: str, body: Any, headers: Json) -> AsyncIterator[aiohttp.ClientResponse]:
        url = await self._choose_server()
        async with self._http.request(method, url + path, json=body, headers=headers) as response:
            if response.status >= 500 and response.status != 503:
                self._records.surprises.append(f"{method} {path}: HTTP {response.status}")
            yield response

    async def _choose_server(self) -> str:
        """Prefer a server that is ready, as a load balancer does, but send some requests to one that is not."""
        while True:
            running = [server for server in self._servers if server.url]
            ready = [server for server in running if server.is_ready]
            if running and self._random.random() < 0.1:
                return self._random.choice(running).url
            if ready:
                return self._random.choice(ready).url
            await asyncio.sleep(0.3)

    @contextlib.asynccontextmanager
    async def _retrying(self) -> AsyncIterator[None]:
        try:
            yield
        except (aiohttp.ClientError, _TryAgainError):
            self.retries += 1
            self._records.tally["requests: retried"] += 1
            await asyncio.sleep(self._random.uniform(0.1, 0.6))

    async def _read(self, response: aiohttp.ClientResponse) -> Reply:
        text = (await response.read()).decode()
        self._inspect(response, text)
        if response.status >= 500:
            raise _TryAgainError
        return Reply(response.status, response.headers, text)

    def _inspect(self, response: aiohttp.ClientResponse, text: str) -> None:
        if self.user in SUPERVISORS or self.user in STAFF or self.user in OUTSIDERS:
            return  # Their work is to read what is other people's.
        others = owners(text) - {self.user}
        if others:
            self._records.leaks.append(f"{self.user} saw data of {min(others)} at {response.url.path}")
