"""Comparing what a server's `/ready` says with whether a turn that is sent to that server gets its answer."""

import asyncio
import contextlib
import json
import time

import aiohttp

from benchmarks.fault_run import scripts
from benchmarks.fault_run.records import Records
from benchmarks.fault_run.server import Server

_POLL_SECONDS = 0.5
_PROBE_SECONDS = 5
_READY_TIMEOUT = aiohttp.ClientTimeout(sock_connect=3, sock_read=3)

# A worker that has lost its heartbeat can still finish a turn that is quicker than this.
_MODEL_SECONDS = 2.5


class ReadinessWatch:
    """Polls one server's `/ready`, and sends it a turn every few seconds, as a user who does nothing else."""

    def __init__(self, server: Server, http: aiohttp.ClientSession, records: Records, limit_seconds: float) -> None:
        self._server = server
        self._http = http
        self._records = records
        self._limit_seconds = limit_seconds
        self._last_truthful = time.monotonic()
        """When the server last finished a turn, or did not claim to be ready."""
        self._is_counted = False

    async def watch(self) -> None:
        """Run until cancelled."""
        async with asyncio.TaskGroup() as group:
            group.create_task(self._poll())
            while True:
                await asyncio.sleep(_PROBE_SECONDS)
                group.create_task(self._probe())

    async def _poll(self) -> None:
        while True:
            self._server.is_ready = await self._says_ready()
            if not self._server.is_ready:
                self._note_truthful()
            elif not self._is_counted and time.monotonic() - self._last_truthful > self._limit_seconds:
                self._is_counted = True
                period = f"the {self._limit_seconds:g} s before {time.strftime('%X')}"
                self._records.false_readiness.append(f"{self._server.name} finished no turn in {period}")
            await asyncio.sleep(_POLL_SECONDS)

    async def _says_ready(self) -> bool:
        if self._server.url is None:
            return False
        try:
            async with self._http.get(f"{self._server.url}/ready", timeout=_READY_TIMEOUT) as response:
                await response.read()
        except aiohttp.ClientError:
            return False
        return response.status == 200

    async def _probe(self) -> None:
        if not (self._server.url and self._server.is_ready):
            return
        turn = scripts.scripted("probe", delay=_MODEL_SECONDS)
        body = {"input": {"messages": [{"role": "user", "content": turn.text}]}}
        timeout = aiohttp.ClientTimeout(total=self._limit_seconds)
        with contextlib.suppress(aiohttp.ClientError, TimeoutError, ValueError):  # The body may be cut short.
            async with self._http.post(f"{self._server.url}/runs/wait", json=body, timeout=timeout) as response:
                messages = json.loads(await response.read()).get("messages")
            if messages and messages[-1]["content"] == turn.answer:
                self._records.tally["turns: probes of readiness"] += 1
                self._note_truthful()

    def _note_truthful(self) -> None:
        self._last_truthful = time.monotonic()
        self._is_counted = False
