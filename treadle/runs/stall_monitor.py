"""Watching for tools that stall the process: a blocked event loop, and threads that never end."""

import asyncio
import contextlib
import logging
import threading
import time

from treadle.calls import stalls
from treadle.runs.health import Health
from treadle.runs.metrics import Metrics

log = logging.getLogger("treadle.runs")

_PART = "tool loop"


class StallMonitor:
    """Reports a loop that has not answered for `seconds`. It runs on the main loop."""

    def __init__(self, tool_loop: asyncio.AbstractEventLoop, health: Health, metrics: Metrics, seconds: float) -> None:
        self._tool_loop = tool_loop
        self._health = health
        self._metrics = metrics
        self._seconds = seconds
        self._interval = min(1.0, seconds / 2)

    async def watch(self) -> None:
        """Check both loops, and count the hung calls, until cancelled."""
        for loop in ("main", "tools"):
            self._metrics.loop_blocked_seconds.labels(loop)  # An alert on an increase needs the zero before it.
        while True:
            await self._wait_for_tool_loop()

    async def _wait_for_tool_loop(self) -> None:
        answered = threading.Event()
        with contextlib.suppress(RuntimeError):  # A loop that has closed never answers.
            self._tool_loop.call_soon_threadsafe(answered.set)
        waited = 0.0
        counted = 0.0
        while True:
            await self._sleep()
            if answered.is_set():
                self._health.report_well(_PART)
                return
            waited += self._interval
            if waited >= self._seconds:
                blockers = ", ".join(stalls.blocking_tools(self._tool_loop)) or "code outside any tool"
                self._health.report_failing(_PART, f"The event loop of async tools is blocked by {blockers}.")
                self._metrics.loop_blocked_seconds.labels("tools").inc(waited - counted)
                counted = waited

    async def _sleep(self) -> None:
        """Wait for one interval. If that takes much longer, the main loop itself was blocked."""
        for name, count in stalls.hung_calls().items():
            self._metrics.hung_calls.labels(name).set(count)
        started = time.monotonic()
        await asyncio.sleep(self._interval)
        delay = time.monotonic() - started - self._interval
        if delay >= self._seconds:
            log.error("The main loop was blocked or paused for %.1f s. Async middleware must not block.", delay)
            self._metrics.loop_blocked_seconds.labels("main").inc(delay)
