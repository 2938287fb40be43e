"""All the background work of one process that serves or works on an agent's runs."""

import asyncio
import contextvars
import logging
import math
from collections.abc import Callable, Coroutine
from typing import Any

from treadle.graph.compiled import AgentGraph
from treadle.runs import notices, queue
from treadle.runs.journal import NO_EVENTS, Journal, Reader
from treadle.runs.metrics import Metrics
from treadle.runs.records import Record
from treadle.runs.worker import Worker
from treadle.settings import ServiceSettings
from treadle.store.database import PATIENCE

log = logging.getLogger("treadle.runs")

Duty = Callable[[], Coroutine[Any, Any, None]]


class Service:
    def __init__(self, graph: AgentGraph, settings: ServiceSettings, *, works: bool = True) -> None:
        self.graph = graph
        self.settings = settings
        self.database = graph._host.database
        self.journal = Journal(self.database)
        self.metrics = Metrics()
        self.queue = queue.Queue(self.database)
        self.stopping = False
        self.stopped = False
        self._works = works
        self._worker: Worker | None = None
        self._duties: list[asyncio.Task[None]] = []

    @property
    def started(self) -> bool:
        return bool(self._duties) or self.stopping

    async def start(self, tool_loop: asyncio.AbstractEventLoop) -> None:
        """Does nothing if it is running. It needs no database yet: each duty waits for one."""
        if self._duties:
            return
        self.stopping = self.stopped = False
        handlers: dict[str, Callable[[str], None]] = {notices.CHANGED: self.journal.changed}
        duties: list[Duty] = [lambda: notices.listen(self.database, handlers)]
        if self._works:
            self.queue = queue.Queue(self.database)
            self._worker = worker = Worker(self.graph, self.queue, self.journal, self.metrics, self.settings, tool_loop)
            handlers |= {notices.CANCELLED: worker.cancelled, queue.CHANNEL: self.queue.connector.wake}
            duties += [self.journal.keep_writing, worker.take_jobs, worker.watch, worker.tidy]
        self._duties = [asyncio.create_task(_keep(duty), context=contextvars.Context()) for duty in duties]

    async def ended(self, record: Record) -> None:
        """Wait until a run has ended, or is gone."""
        reader = Reader(self.database, record, after=NO_EVENTS)
        await self.journal.follow(reader)
        try:
            while not (reader.ended or self.stopped):
                await reader.read()
        finally:
            await self.journal.unfollow(reader)

    async def stop(self) -> None:
        """Drain, and hand over what is left."""
        self.stopping = True
        if self._worker:
            await self._worker.drain()
        duties, self._duties, self._worker = self._duties, [], None
        for duty in duties:
            duty.cancel()
        if duties:
            await asyncio.wait(duties, timeout=3)  # with the database down, the worker cannot sign off
        self.stopped = True


async def _keep(duty: Duty) -> None:
    PATIENCE.set(math.inf)
    while True:
        try:
            await duty()
        except Exception:
            log.exception("A background task failed, and will start again")
            await asyncio.sleep(1)
