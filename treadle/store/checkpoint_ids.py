"""Checkpoint ids that sort after all others of their thread, whatever the host's clock says.

A thread's latest checkpoint is the one with the largest id, and LangGraph makes an id from the clock alone. A saver
cannot correct it, because the ids of tasks and interrupts have been derived from it by then. LangGraph has no hook
either, so two of its functions are replaced, with ones that behave the same for a graph on any other saver.
"""

import contextlib
import threading
from collections.abc import Iterator
from contextvars import ContextVar
from uuid import UUID

from langgraph.checkpoint.base.id import uuid6

from treadle import patches

# A version 6 UUID is 48 bits of time, 4 of version, 12 more of time, and 64 that tell apart ids of the same time.
_LOW_64_BITS = 2**64 - 1
_LOW_12_BITS = 2**12 - 1
_VERSION = 6


class CheckpointIds:
    """The ids of one execution. A subgraph in a sync tool asks for them from another thread."""

    def __init__(self) -> None:
        self._newest_time = 0
        self._lock = threading.Lock()

    def stay_after(self, checkpoint_id: str) -> None:
        """Make every later id sort after this one."""
        with self._lock:
            self._newest_time = max(self._newest_time, _time_of(UUID(checkpoint_id)))

    def in_order(self, proposed: UUID) -> UUID:
        """Return the id that the clock proposes, moved forward if the thread has a later one."""
        with self._lock:
            self._newest_time = max(self._newest_time + 1, _time_of(proposed))
            return _with_time(proposed, self._newest_time)


_current: ContextVar[CheckpointIds | None] = ContextVar("treadle_checkpoint_ids", default=None)


def install() -> None:
    """Replace LangGraph's two functions. Calling this again changes nothing."""
    patches.replace_checkpoint_ids(_new_id, _taken_from_saver)


@contextlib.contextmanager
def taken_from(ids: CheckpointIds | None) -> Iterator[None]:
    """Have `update_state` take its ids from here, in this task and those that it starts. None means the clock."""
    outer = _current.get()
    _current.set(ids)
    try:
        yield
    finally:
        _current.set(outer)


def _taken_from_saver(saver: object) -> contextlib.AbstractContextManager[None]:
    """Have a step take the ids of its graph's own saver, whichever thread or tool the graph runs in."""
    return taken_from(getattr(saver, "treadle_checkpoint_ids", None))


def _new_id(node: int | None = None, clock_seq: int | None = None) -> UUID:
    proposed = uuid6(node, clock_seq)
    ids = _current.get()
    if ids is None:
        return proposed
    return ids.in_order(proposed)


def _time_of(checkpoint_id: UUID) -> int:
    high = checkpoint_id.int >> 80
    low = (checkpoint_id.int >> 64) & _LOW_12_BITS
    return high << 12 | low


def _with_time(checkpoint_id: UUID, time: int) -> UUID:
    high = time >> 12
    low = time & _LOW_12_BITS
    return UUID(int=high << 80 | _VERSION << 76 | low << 64 | checkpoint_id.int & _LOW_64_BITS)
