"""Jobs that are not runs. Each kind has slots of its own, so that it can hold up neither a turn nor another kind.

To add a kind, pass a `SideTask` to `JobQueue.add_side_task`. Queue its jobs with the SQL function `add_side_job`, in
the transaction of their cause. A job is deleted when its handler ends, however it ends, and when its worker dies. So
keep the work in a row that names its job, and add another job for a row whose job is gone.
"""

import math
import time
from collections.abc import Awaitable, Callable

from treadle.runs.slots import Slots

_POLL_SECONDS = 15

SideHandler = Callable[[str, int], Awaitable[None]]
"""Called with the job's subject and the job's id."""


class SideTask:
    """One kind of side job that this worker takes, and its room for them."""

    def __init__(self, name: str, handler: SideHandler, concurrency: int) -> None:
        self.name = name
        self.handler = handler
        self.slots = Slots(concurrency)
        self._looked_at = -math.inf

    def wake(self) -> None:
        """Note that there may be a job to take."""
        self._looked_at = -math.inf

    def begin_look(self) -> bool:
        """Return whether to ask the database for a job now. Without a wake-up, that is rarely."""
        if self.slots.free <= 0 or time.monotonic() - self._looked_at < _POLL_SECONDS:
            return False
        self._looked_at = time.monotonic()
        return True
