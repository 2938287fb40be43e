"""A token bucket for each user."""

import time

from treadle.errors import LimitError

_MOST_BUCKETS = 10_000


class Rates:
    def __init__(self, per_second: float) -> None:
        self._rate = per_second
        self._burst = max(1.0, 2 * per_second)
        self._buckets: dict[str, tuple[float, float]] = {}

    def spend(self, user_id: str) -> None:
        now = time.monotonic()
        tokens, then = self._buckets.pop(user_id, (self._burst, now))
        tokens = min(self._burst, tokens + (now - then) * self._rate)
        self._buckets[user_id] = (tokens - (tokens >= 1), now)
        if len(self._buckets) > _MOST_BUCKETS:
            del self._buckets[next(iter(self._buckets))]  # the longest unused, and so the fullest
        if tokens < 1:
            raise LimitError(f"Too many requests: the limit is {self._rate:g} a second. Slow down.")
