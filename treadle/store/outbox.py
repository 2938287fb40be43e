"""The rows that one execution has yet to store. It is used on the main loop only."""

import asyncio

from treadle.store.checkpoint_rows import NewRows
from treadle.store.checkpoint_values import Packer, Place, Value
from treadle.store.database import Database
from treadle.store.leases import Lease


class Outbox:
    """Commits rows in the order in which they came. Those that come during a commit share the next one."""

    def __init__(self, database: Database, lease: Lease, *, stores_differences: bool) -> None:
        self._database = database
        self._lease = lease
        self._stores_differences = stores_differences
        self._packer = Packer(lease.thread_id)
        self._deletions_seen = lease.deletions
        self._rows = NewRows()
        self._last_commit: asyncio.Task[None] | None = None
        self._is_last_waiting = False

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
        if self._rows and not self._is_last_waiting:
            self._is_last_waiting = True
            self._last_commit = self._lease.start(self._commit(self._last_commit))
        if self._last_commit and not self._last_commit.done():
            await asyncio.shield(self._last_commit)

    def _current_packer(self) -> Packer:
        if self._deletions_seen != self._lease.deletions:
            self._deletions_seen = self._lease.deletions
            self._packer = Packer(self._lease.thread_id)
        return self._packer

    async def _commit(self, previous: asyncio.Task[None] | None) -> None:
        if previous and not previous.done():
            await asyncio.wait([previous])
        rows = self._rows
        self._rows = NewRows()
        self._is_last_waiting = False
        try:
            await self._database.fetch(*rows.fenced_insert(self._lease.token))
        except BaseException:
            self._rows.values[:0] = rows.values  # Later rows may be based on these.
            raise
