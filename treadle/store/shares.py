"""Each user's share of a limited number of connections."""

import asyncio
import contextlib
import math
from collections.abc import AsyncIterator
from contextvars import ContextVar
from weakref import WeakValueDictionary

current_user: ContextVar[str | None] = ContextVar("treadle_current_user", default=None)
"""The user whose share of the pool this task's queries use. A request sets it, and so does holding a lease."""


class Shares:
    """Keeps a quarter of some connections out of any one user's reach. Used on the main loop only."""

    def __init__(self, total: int) -> None:
        self._size = max(1, total - math.ceil(total / 4))
        self._semaphores: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()

    @contextlib.asynccontextmanager
    async def hold(self, user_id: str | None, timeout: float | None = None) -> AsyncIterator[None]:
        """Hold one place in the user's share, or raise TimeoutError. Work that is no user's has no limit."""
        if user_id is None:
            yield
            return
        semaphore = self._semaphores.setdefault(user_id, asyncio.Semaphore(self._size))
        if not semaphore.locked():
            timeout = None  # This saves a timer.
        async with asyncio.timeout(timeout):
            await semaphore.acquire()
        try:
            yield
        finally:
            semaphore.release()
