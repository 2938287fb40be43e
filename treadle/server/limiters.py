"""Limits on requests, failed sign-ins and uploads. Each process counts its own, in memory."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any
from weakref import WeakValueDictionary

from fastapi import HTTPException

from treadle.errors import LimitError

_MAX_TRACKED_CLIENTS = 10_000
_MAX_FAILED_SIGN_INS = 10
_SIGN_IN_WINDOW_SECONDS = 60
_MAX_UPLOADS_PER_USER = 2
_MAX_FILES_IN_MEMORY = 4


class RateLimiter:
    """A token bucket for each user."""

    def __init__(self, per_second: float) -> None:
        self._rate = per_second
        self._burst = max(1.0, 2 * per_second)
        self._buckets: dict[str, tuple[float, float]] = {}

    def count_request(self, user_id: str) -> None:
        """Take a token from the user's bucket, or raise if it is empty."""
        now = time.monotonic()
        tokens, last_seen = self._buckets.pop(user_id, (self._burst, now))
        tokens = min(self._burst, tokens + (now - last_seen) * self._rate)
        is_allowed = tokens >= 1
        if is_allowed:
            tokens -= 1
        self._buckets[user_id] = (tokens, now)
        _evict_oldest(self._buckets)
        if not is_allowed:
            raise LimitError(f"Too many requests: the limit is {self._rate:g} a second. Slow down.")


class SignInLimiter:
    """Each address's recent failed sign-ins. One counts as failed from its start, so that a burst is counted."""

    def __init__(self) -> None:
        self._failures: dict[str, list[float]] = {}

    def count_attempt(self, address: str) -> None:
        """Count a sign-in as failed, or raise if too many have."""
        now = time.monotonic()
        recent = [when for when in self._failures.pop(address, ()) if when > now - _SIGN_IN_WINDOW_SECONDS]
        self._failures[address] = recent
        _evict_oldest(self._failures)
        if len(recent) >= _MAX_FAILED_SIGN_INS:
            seconds = int(recent[0] + _SIGN_IN_WINDOW_SECONDS - now) + 1
            detail = "Too many sign-ins have failed. Wait a minute, and try again."
            raise HTTPException(429, detail, {"Retry-After": str(seconds)})
        recent.append(now)

    def record_success(self, address: str) -> None:
        """Take back the failure that `count_attempt` counted."""
        failures = self._failures.get(address)
        if failures:
            failures.pop()


class UploadLimiter:
    """The uploads that are under way. A user is refused only for their own, and never because of another's."""

    def __init__(self) -> None:
        self._uploads: Counter[str] = Counter()
        self._queues: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._files_in_memory = asyncio.Semaphore(_MAX_FILES_IN_MEMORY)

    @contextmanager
    def slot(self, user_id: str) -> Iterator[None]:
        """Hold one of the user's places for an upload, or raise if there is none."""
        if self._uploads[user_id] >= _MAX_UPLOADS_PER_USER:
            raise LimitError("Too many of your uploads are under way. Wait for one to finish.")
        self._uploads[user_id] += 1
        try:
            yield
        finally:
            self._uploads -= Counter([user_id])  # Subtracting a Counter also drops a user who has none left.

    @asynccontextmanager
    async def turn_to_read(self, user_id: str) -> AsyncIterator[None]:
        """Wait for a turn to load a file that has arrived, which may start a process. A user has one at a time."""
        async with self._queues.setdefault(user_id, asyncio.Lock()), self._files_in_memory:
            yield


def _evict_oldest(by_client: dict[str, Any]) -> None:
    """Forget the client that was seen longest ago, if too many are tracked."""
    if len(by_client) > _MAX_TRACKED_CLIENTS:
        del by_client[next(iter(by_client))]
