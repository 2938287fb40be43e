"""Noticing that a thread has changed, whichever process or release changed it."""

import asyncio
import contextlib
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from treadle import loops
from treadle.errors import DatabaseError, LimitError
from treadle.store import thread_search
from treadle.store.database import Database

MAX_WATCHES_PER_USER = 100

_POLL_SECONDS = 0.5


@dataclass(eq=False)
class Watch:
    """One reader's interest in a thread. Its first poll counts as a change, so none can slip in before that."""

    user_id: str
    thread_id: str
    version: Any = field(default_factory=object)
    changed: asyncio.Event = field(default_factory=asyncio.Event)

    async def wait(self, timeout: float) -> bool:
        """Return whether the thread has changed since the last call. It may be called from any loop."""
        return await loops.acall(self._wait(timeout))

    async def _wait(self, timeout: float) -> bool:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await self.changed.wait()
        has_changed = self.changed.is_set()
        self.changed.clear()
        return has_changed


class ThreadWatcher:
    """Polls all the watched threads in one statement. Used on the main loop only.

    A notification would be quicker, but every turn would pay for it, whether or not anyone was watching.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self._watches: set[Watch] = set()
        self._counts: Counter[str] = Counter()

    async def add(self, user_id: str, thread_id: str) -> Watch:
        """Begin to watch a thread. Pass the result to `remove` when done."""
        if self._counts[user_id] >= MAX_WATCHES_PER_USER:
            raise LimitError(f"You follow {MAX_WATCHES_PER_USER} threads, which is the limit. Close a stream first.")
        watch = Watch(user_id, thread_id)
        self._watches.add(watch)
        self._counts[user_id] += 1
        return watch

    async def remove(self, watch: Watch) -> None:
        self._watches.remove(watch)
        self._counts -= Counter([watch.user_id])

    async def poll_forever(self) -> None:
        """Wake the watches of the threads that have changed, until cancelled."""
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            if self._watches:
                with contextlib.suppress(DatabaseError):
                    await self._poll(list(self._watches))

    async def _poll(self, watches: list[Watch]) -> None:
        versions = await thread_search.read_versions(self._database, [watch.thread_id for watch in watches])
        for watch in watches:
            version = versions.get(watch.thread_id)
            if version != watch.version:
                watch.version = version
                watch.changed.set()
