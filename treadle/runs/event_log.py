"""The event log, in the `run_events` table.

A reader is given only events that are stored, so a client can go on from any event id, on any process.
"""

import asyncio
import contextlib
import logging
import math
import secrets
import time
from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple
from uuid import UUID

from treadle import loops
from treadle.errors import DatabaseError
from treadle.runs.compression import compress, decompress
from treadle.runs.notifications import RUN_CHANGED
from treadle.runs.run import RUN_COLUMNS, Run
from treadle.store.database import Database

log = logging.getLogger("treadle.runs")

SKIP_ALL_EVENTS = 2**31 - 2
"""The event id to read after, for a reader that wants only the run's end."""

_WRITE_DELAY_SECONDS = 0.05  # Too short to see, and long enough for many runs to share one write.
# A slow write shows that the process or the database is saturated. Each run's batches then get larger and fewer.
_GAP_IN_WRITES = 5  # The gap between a run's batches, as a multiple of the time that the last write took.
_LONGEST_GAP_SECONDS = 0.25
_POLL_SECONDS = 2.0
_MAX_BATCHES = 16
_READ_BYTES = 2_000_000  # A reader holds about this much, and one batch more.
_RETRY_SECONDS = 1.0
_MAX_FAILURES = 10

# This locks rows of `runs`, so that a batch is stored only while its run still belongs to the job that wrote it.
_INSERT_BATCHES = f"""
WITH accepted AS (
    SELECT batch.* FROM unnest(%s::uuid[], %s::bigint[], %s::integer[], %s::integer[], %b::bytea[])
        AS batch (run_id, job_id, first_event, last_event, frames)
    JOIN runs ON runs.id = batch.run_id AND runs.job_id = batch.job_id
    FOR SHARE OF runs
), stored AS (
    INSERT INTO run_events SELECT run_id, first_event, last_event, frames FROM accepted ON CONFLICT DO NOTHING
)
SELECT job_id, pg_notify('{RUN_CHANGED}', run_id || ' ' || %s) FROM accepted
"""
# This reads `runs` at the same moment, so that a reader that sees the run's end has also seen its last events.
_SELECT_BATCHES = f"""
SELECT {RUN_COLUMNS}, first_event, CASE WHEN bytes_before < {_READ_BYTES} THEN frames END AS frames FROM runs
LEFT JOIN LATERAL (
    SELECT *, sum(length(frames)) OVER (ORDER BY last_event) - length(frames) AS bytes_before
    FROM run_events WHERE run_id = runs.id AND last_event > %s ORDER BY last_event LIMIT {_MAX_BATCHES}
) AS events ON true
WHERE id = %s ORDER BY first_event
"""


class StoredEvent(NamedTuple):
    """An encoded event, and its number within its run."""

    id: int
    encoded: bytes


def _number_events(events: list[bytes], first_id: int) -> list[StoredEvent]:
    return [StoredEvent(event_id, encoded) for event_id, encoded in enumerate(events, first_id)]


@dataclass(eq=False)
class EventWriter:
    """The buffer of one attempt's events. They are dropped if another job has taken the run over."""

    run_id: UUID
    job_id: int
    last_stored_id: int
    buffer: list[bytes] = field(default_factory=list)
    flushed: asyncio.Event = field(default_factory=asyncio.Event)
    failures: int = 0
    """How many times in a row its batch has failed by itself."""
    batch_size: int | None = None
    """How many events its last try had, until they are stored. A retry sends the same, so that none is stored twice."""
    awaits_retry: bool = False
    written_at: float = -math.inf
    """When its last batch was stored, by the monotonic clock."""
    is_urgent: bool = False
    """Whether someone is waiting for what it has buffered."""

    def begin_batch(self) -> list[bytes]:
        """Return the events to write next."""
        if self.batch_size is None:
            self.batch_size = len(self.buffer)
        return self.buffer[: self.batch_size]

    def end_batch(self) -> None:
        """Remove the events that `begin_batch` returned."""
        del self.buffer[: self.batch_size]
        self.batch_size = None
        self.failures = 0
        self.written_at = time.monotonic()
        if not self.buffer:
            self.is_urgent = False
            self.flushed.set()


class EventReader:
    """A subscription to one run's events.

    It holds few events in memory, so a slow client falls back on the table and delays no one.
    """

    def __init__(self, database: Database, run: Run, after: int, *, check_table: bool) -> None:
        self._database = database
        self._received: deque[list[StoredEvent]] = deque(maxlen=_MAX_BATCHES)
        self._received_end: tuple[Run, int] | None = None
        self._check_table = check_table
        self._wakeup = asyncio.Event()
        self.run_id = run.id
        self.last_id = after
        """The id of the last event that was read."""
        self.run: Run | None = run
        """The run as it was last seen, or None once it has been deleted."""
        self.ended = False
        """Whether there will be no more events."""

    def receive_events(self, events: list[StoredEvent]) -> None:
        """Take events that this process has just stored."""
        if sum(len(event.encoded) for batch in self._received for event in batch) > _READ_BYTES:
            self._received.clear()  # The gap sends the reader to the table.
        self._received.append(events)
        self._wakeup.set()

    def receive_end(self, run: Run, last_id: int) -> None:
        """Take the run as this process has just finished it, and the id of its last event."""
        self._received_end = (run, last_id)
        self._wakeup.set()

    def receive_change(self) -> None:
        """Take notice that the table may have something new."""
        self._check_table = True
        self._wakeup.set()

    async def read(self, timeout: float = _POLL_SECONDS) -> list[StoredEvent]:
        """Return the next events, or none after a short wait. It may be called from any loop."""
        return await loops.acall(self._read(min(timeout, _POLL_SECONDS)))

    async def _read(self, timeout: float) -> list[StoredEvent]:
        if not (self._received or self._check_table or self._received_end):
            await self._wait(timeout)
        events = self._take_received()
        if not events and self._check_table:
            self._check_table = False
            with contextlib.suppress(DatabaseError):  # A stream waits out an outage.
                events = await self._read_table()
        if events:
            self.last_id = events[-1].id
        if self._received_end and not self._received:
            run, last_id = self._received_end
            self._received_end = None
            if self.last_id >= last_id:
                self.run = run
                self.ended = True
            else:
                self._check_table = True
        return events

    async def _wait(self, timeout: float) -> None:
        self._wakeup.clear()
        try:
            async with asyncio.timeout(timeout):
                await self._wakeup.wait()
        except TimeoutError:
            self._check_table = True

    def _take_received(self) -> list[StoredEvent]:
        """Return the new events in memory, unless there is a gap before them, which only the table can fill."""
        events = [event for batch in self._received for event in batch if event.id > self.last_id]
        self._received.clear()
        if events and events[0].id != self.last_id + 1:
            self._check_table = True
            return []
        return events

    async def _read_table(self) -> list[StoredEvent]:
        rows = await self._database.fetch(_SELECT_BATCHES, [self.last_id, self.run_id])
        if not rows:
            self.run = None
            self.ended = True
            return []

        events: list[StoredEvent] = []
        may_have_more = len(rows) == _MAX_BATCHES
        size = 0
        for row in rows:
            first_id = row.pop("first_event")
            compressed = row.pop("frames")
            if compressed and size < _READ_BYTES:
                batch = decompress(compressed)
                size += sum(map(len, batch))
                events += _number_events(batch, first_id)
            elif first_id is not None:
                may_have_more = True
        self.run = Run(**rows[0])
        if may_have_more:
            self._check_table = True
        self.ended = self.run.ended and not may_have_more
        return [event for event in events if event.id > self.last_id]


class EventLog:
    """Stores the events of this process's runs in batches, and wakes its readers. Used on the main loop only."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.sender = secrets.token_hex(4)
        """Marks this log's own notifications, which it ignores since its readers are told directly."""
        self._readers: dict[str, set[EventReader]] = {}
        self._unflushed: set[EventWriter] = set()
        self._has_events = asyncio.Event()
        self._skip_delay = asyncio.Event()

    # Reading

    async def subscribe(self, run: Run, after: int, *, check_table: bool = True) -> EventReader:
        """Return a reader of the run's events after that id. `check_table` makes it begin with what is stored."""
        reader = EventReader(self._database, run, after, check_table=check_table)
        self._readers.setdefault(str(run.id), set()).add(reader)
        return reader

    async def unsubscribe(self, reader: EventReader) -> None:
        run_id = str(reader.run_id)
        readers = self._readers.get(run_id, set())
        readers.discard(reader)
        if not readers:
            self._readers.pop(run_id, None)

    def handle_notification(self, payload: str) -> None:
        """Wake the readers of a run that has changed."""
        run_id, _, sender = payload.partition(" ")
        if sender != self.sender:
            self.announce_change(run_id)

    def announce_change(self, run_id: UUID | str) -> None:
        """Have this process's readers of the run check the table."""
        for reader in self._readers_of(run_id):
            reader.receive_change()

    def announce_end(self, run: Run, last_id: int) -> None:
        """Tell this process's readers that the run has finished, so that they need not check the table."""
        for reader in self._readers_of(run.id):
            reader.receive_end(run, last_id)

    def _readers_of(self, run_id: UUID | str) -> set[EventReader]:
        return self._readers.get(str(run_id), set())

    # Writing

    async def open_writer(self, run: Run) -> EventWriter:
        """Return a writer for the run's current attempt, whose ids go on from those of earlier attempts."""
        assert run.job_id is not None
        last_stored_id = 0
        if run.attempts > 1:
            [row] = await self._database.fetch("SELECT max(last_event) FROM run_events WHERE run_id = %s", [run.id])
            last_stored_id = row["max"] or 0
        return EventWriter(run.id, run.job_id, last_stored_id)

    def append(self, writer: EventWriter, encoded: bytes) -> None:
        """Buffer an event for the next write."""
        writer.buffer.append(encoded)
        writer.flushed.clear()
        if not writer.awaits_retry:
            self._schedule(writer)

    def _schedule(self, writer: EventWriter) -> None:
        writer.awaits_retry = False
        self._unflushed.add(writer)
        self._has_events.set()

    def write_now(self, writer: EventWriter) -> None:
        """Start the next write without the usual delay, and include this writer's events."""
        writer.is_urgent = True
        self._skip_delay.set()

    async def flush(self, writer: EventWriter) -> None:
        """Wait until the writer's buffered events have been written."""
        if writer.buffer:
            self.write_now(writer)
            await writer.flushed.wait()

    async def write_forever(self) -> None:
        """Write the buffered events of all runs, one statement at a time, until cancelled."""
        gap = 0.0
        while True:
            await self._has_events.wait()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_WRITE_DELAY_SECONDS):
                    await self._skip_delay.wait()
            self._has_events.clear()
            self._skip_delay.clear()
            writers = {writer for writer in self._unflushed if not writer.awaits_retry}
            self._unflushed = set()
            started = time.monotonic()
            due = {writer for writer in writers if writer.is_urgent or started - writer.written_at >= gap}
            try:
                if due:
                    await self._write_apart_if_needed(due)
                    gap = min(_GAP_IN_WRITES * (time.monotonic() - started), _LONGEST_GAP_SECONDS)
            finally:
                for writer in writers:
                    if writer.buffer and not writer.awaits_retry:
                        self._schedule(writer)

    async def _write_apart_if_needed(self, writers: set[EventWriter]) -> None:
        """Write the batches together. If that fails, write each alone, so that a bad one holds up no other run."""
        alone = {writer for writer in writers if writer.failures}
        try:
            await self._write(writers - alone)
        except Exception:
            alone = writers
        for writer in alone:
            try:
                await self._write({writer})
            except Exception as error:
                self._handle_failure(writer, error)

    def _handle_failure(self, writer: EventWriter, error: Exception) -> None:
        """Try a batch again later. In the end give it up, since its run could never finish otherwise.

        An outage is not such a failure, because the write waits it out.
        """
        writer.failures += 1
        if writer.failures < _MAX_FAILURES:
            log.warning("Events of run %s could not be stored, and will be tried again: %s", writer.run_id, error)
            writer.awaits_retry = True
            asyncio.get_running_loop().call_later(_RETRY_SECONDS, self._schedule, writer)
        else:
            log.error("Events of run %s could not be stored, and are left out of its stream: %s", writer.run_id, error)
            writer.end_batch()

    async def _write(self, writers: set[EventWriter]) -> None:
        batches = {writer: writer.begin_batch() for writer in writers if writer.buffer}
        if not batches:
            return
        accepted_job_ids = await self._insert_batches(batches)
        for writer, events in batches.items():
            # Compare jobs and not runs, since a replaced attempt at the same run may be in this write too.
            if writer.job_id in accepted_job_ids:
                for reader in self._readers_of(writer.run_id):
                    reader.receive_events(_number_events(events, writer.last_stored_id + 1))
            writer.last_stored_id += len(events)
            writer.end_batch()

    async def _insert_batches(self, batches: dict[EventWriter, list[bytes]]) -> set[int]:
        """Store the batches, and return the ids of the jobs whose batch was accepted."""
        rows = []
        for writer, events in batches.items():
            first_id = writer.last_stored_id + 1
            last_id = writer.last_stored_id + len(events)
            rows.append((writer.run_id, writer.job_id, first_id, last_id, compress(events)))
        columns = [list(column) for column in zip(*rows, strict=True)]
        accepted = await self._database.fetch(_INSERT_BATCHES, [*columns, self.sender], outage_timeout=math.inf)
        return {row["job_id"] for row in accepted}
