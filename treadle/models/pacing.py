"""How long a streamed reply waits between two reads, so that its pieces are joined before LangChain sees them.

Each chunk costs callbacks, an event, a stored row and a write to the client, whatever its length.
"""

import functools
import time

_IDLE_WINDOW_SECONDS = 0.08
_WIDEST_WINDOW_SECONDS = 0.4
_OVERLOADED_SHARE = 0.7  # Of one core, which is all that a process can use.
_SAMPLE_SECONDS = 0.5


class _Window:
    """The process's time between two reads of a reply. It widens only while the process is overloaded."""

    def __init__(self) -> None:
        self._seconds = _IDLE_WINDOW_SECONDS
        self._sampled_at = time.monotonic()
        self._cpu_seconds = time.process_time()

    def seconds(self, now: float) -> float:
        if now - self._sampled_at >= _SAMPLE_SECONDS:
            self._adjust(now)
        return self._seconds

    def _adjust(self, now: float) -> None:
        cpu_seconds = time.process_time()
        share = (cpu_seconds - self._cpu_seconds) / (now - self._sampled_at)
        if share > _OVERLOADED_SHARE:
            self._seconds = min(self._seconds * 2, _WIDEST_WINDOW_SECONDS)
        else:
            self._seconds = max(self._seconds * share / _OVERLOADED_SHARE, _IDLE_WINDOW_SECONDS)
        self._sampled_at = now
        self._cpu_seconds = cpu_seconds


@functools.cache
def _window() -> _Window:
    return _Window()


class Pace:
    """The waits of one reply. None comes before its first text, and a short reply is hardly held up."""

    def __init__(self) -> None:
        self._began_at: float | None = None
        self._is_answering = False

    def note_text(self, *, is_answer: bool) -> None:
        """Take note that text has been passed on. The answer starts afresh after the reasoning."""
        if self._began_at is None or is_answer != self._is_answering:
            self._began_at = time.monotonic()
        self._is_answering = is_answer

    def seconds_to_wait(self) -> float:
        """Return how long to wait before the next read."""
        if self._began_at is None:
            return 0
        now = time.monotonic()
        window = _window().seconds(now)
        age = now - self._began_at
        if age < window:
            return age / 2
        # All replies wake at the same moments, so that they share one turn of the loop and one write of events.
        return window - now % window
