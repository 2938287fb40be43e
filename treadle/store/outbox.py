"""The rows that one execution has yet to store. It is used on the main loop only."""

import asyncio

from treadle.store.checkpoint_rows import NewRows
from treadle.store.checkpoint_values import Packer, Place, Value
from treadle.store.database import Database
from treadle.store.leases import Lease

_LONGEST_WAIT_SECONDS = 0.05


class Outbox:
    """Commits rows in the order in which they came. Those that come during a commit share the next one."""

    def __init__(self, database: Database, lease: Lease, *, stores_differences: bool) -> None:
        self._database = database
        self._lease = lease
        self._stores_differences = stores_differences
        self._packer = Packer(lease.thread_id)
        self._deletions_seen = lease.deletions
        self._rows = NewRows()
        self._left_by_failure = NewRows()
        self._timer: asyncio.TimerHandle | None = None
        self._last_commit: asyncio.Task[None] | None = None
        self._is_last_waiting = False
        """Whether the last commit has yet to take its rows, so that new ones can still join it."""

    def add(self, rows: NewRows) -> dict[Place, Value]:
        """Keep rows for the next commit. Return the channels' values that go to `checkpoint_values`."""
        packed = {}
        if self._stores_differences:
            packed = rows.pack(self._current_packer())
        self._rows.extend(rows)
        return packed

    def add_base(self, place: Place, value: Value) -> None:
        """Note a value that was read under the lease, on which later ones may be based."""
        self._current_packer().add_base(place, value)

    async def send(self) -> None:
        """Return once all rows so far are committed."""
        self._start_commit()
        if self._last_commit and not self._last_commit.done():
            await asyncio.shield(self._last_commit)

    def send_soon(self) -> None:
        """Let the rows wait a moment for others. A slow reader of the stream may hold up the step's checkpoint."""
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(_LONGEST_WAIT_SECONDS, self._start_commit)

    def _start_commit(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        if self._rows and not self._is_last_waiting:
            self._is_last_waiting = True
            self._last_commit = self._lease.start(self._commit(self._last_commit))

    def _current_packer(self) -> Packer:
        """Return the packer. It is replaced once checkpoints have been deleted, since its bases may have gone too."""
        if self._deletions_seen != self._lease.deletions:
            self._deletions_seen = self._lease.deletions
            self._packer = Packer(self._lease.thread_id)
            self._left_by_failure = NewRows()
        return self._packer

    async def _commit(self, previous: asyncio.Task[None] | None) -> None:
        if previous and not previous.done():
            await asyncio.wait([previous])
        rows = self._left_by_failure
        rows.extend(self._rows)
        self._left_by_failure = NewRows()
        self._rows = NewRows()
        self._is_last_waiting = False
        try:
            await self._database.fetch(*rows.fenced_insert(self._lease.token))
        except BaseException:
            # Later values may be based on these. And the task of a write that waited has not heard of the failure,
            # so the checkpoint that needs the write may still come.
            self._left_by_failure = NewRows(writes=rows.writes, values=rows.values)
            raise
