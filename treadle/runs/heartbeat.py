"""A worker's heartbeat, and what it tells of whether other workers could send theirs."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable

from treadle.store.database import Database


class Heartbeat:
    """Tells the database regularly that this worker is alive.

    A heartbeat is a write, so it stops in every kind of outage, even one in which reads go on.
    """

    def __init__(self, database: Database, send: Callable[[], Awaitable[None]], dead_after_seconds: float) -> None:
        self._database = database
        self._send = send
        self._dead_after_seconds = dead_after_seconds
        self._started_at = time.monotonic()
        self._sent_at = self._started_at
        self._resumed_at = -math.inf

    async def send_forever(self) -> None:
        """Send heartbeats until cancelled. Run it under supervision, which starts it again after any error."""
        while True:
            await self._send()
            if self._is_late():
                self._resumed_at = time.monotonic()
            self._sent_at = time.monotonic()
            await asyncio.sleep(self._dead_after_seconds / 5)

    def check(self) -> str | None:
        """Return why the heartbeat is failing, or None if it is well."""
        silence = time.monotonic() - self._sent_at
        if silence > self._dead_after_seconds:
            return f"The worker has stored no heartbeat for {silence:.0f} s."
        return None

    def may_judge_others(self) -> bool:
        """Whether every living worker has had time to send a heartbeat. After an outage, they all look dead."""
        uptime = time.monotonic() - self._started_at  # A process may start just as an outage ends.
        return min(uptime, self._seconds_since_outage()) > self._dead_after_seconds

    def follows_outage(self) -> bool:
        """Whether an outage is so recent that it may be why a run has lost its worker."""
        return self._seconds_since_outage() < 3 * self._dead_after_seconds

    def _is_late(self) -> bool:
        return time.monotonic() - self._sent_at > 0.7 * self._dead_after_seconds

    def _seconds_since_outage(self) -> float:
        if self._database.in_outage or self._is_late():
            return 0
        return time.monotonic() - max(self._resumed_at, self._database.outage_ended_at)
