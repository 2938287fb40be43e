"""A service's part in embedding: a job for each owner whose texts wait for their vectors."""

import asyncio
import logging
import math
import time

from treadle.errors import EmbeddingError
from treadle.runs.side_jobs import SideTask
from treadle.store.database import Database
from treadle.store.vectors import embedder, entries, filling, spaces
from treadle.store.vectors.indexes import Index

log = logging.getLogger("treadle.embeddings")

_JOBS_AT_ONCE = 2
_JOB_SECONDS = 10
"""A job then ends, and its owner's next one goes behind those of other owners."""
_LONGEST_INTERVAL_SECONDS = 1


class EmbeddingJobs:
    """The jobs of one index. Their task is named after it, so a worker with another model takes none of them."""

    def __init__(self, database: Database, index: Index, lease_seconds: float) -> None:
        self._database = database
        self._index = index
        self._interval = min(lease_seconds / 10, _LONGEST_INTERVAL_SECONDS)
        self._failed_at = -math.inf
        self.side_task = SideTask(f"treadle.embed.{index.digest}", self._embed_for, _JOBS_AT_ONCE)

    async def watch(self) -> None:
        """Load the model, and add jobs for the work that is due, until cancelled."""
        while True:
            if not self._is_paused():
                try:
                    await self._index.embedder.load()
                    space = await spaces.ensure(self._database, self._index)
                    await entries.queue_jobs(self._database, space.id, self.side_task.name)
                except EmbeddingError as error:
                    self._note_failure(error)
            await asyncio.sleep(self._interval)

    async def _embed_for(self, owner: str, _job_id: int) -> None:
        space = await spaces.find(self._database, self._index)
        deadline = time.monotonic() + _JOB_SECONDS
        try:
            while space and not self._is_paused() and time.monotonic() < deadline:
                if not await filling.step(self._database, self._index, space, entries.of_owner(owner)):
                    return
        except EmbeddingError as error:
            self._note_failure(error)

    def _is_paused(self) -> bool:
        return time.monotonic() - self._failed_at < embedder.PAUSE_SECONDS

    def _note_failure(self, error: EmbeddingError) -> None:
        self._failed_at = time.monotonic()
        log.warning("Nothing is being embedded. %s", error)
