"""The event log. A reader is given only what is stored, so any process can go on from any id."""

import asyncio
import contextlib
import logging
import secrets
from collections import deque
from dataclasses import dataclass, field
from uuid import UUID

from treadle.errors import DatabaseError
from treadle.runs import notices
from treadle.runs.packing import pack, unpack
from treadle.runs.records import COLUMNS, Record
from treadle.store.database import Database

log = logging.getLogger("treadle.runs")

_PAUSE_SECONDS = 0.05  # before a write: too short to see, and long enough for many runs to share one
_POLL_SECONDS = 2.0
_BATCHES = 16

NO_EVENTS = 2**31 - 2
"""Where a reader begins that wants only the run's end."""

_WRITE = f"""
WITH mine AS (
    SELECT batch.* FROM unnest(%s::uuid[], %s::bigint[], %s::integer[], %s::integer[], %b::bytea[])
        AS batch (run_id, job_id, first_event, last_event, frames)
    JOIN runs ON runs.id = batch.run_id AND runs.job_id = batch.job_id
    FOR SHARE OF runs
), stored AS (
    INSERT INTO run_events SELECT run_id, first_event, last_event, frames FROM mine ON CONFLICT DO NOTHING
)
SELECT job_id, pg_notify('{notices.CHANGED}', run_id || ' ' || %s) FROM mine
"""
_READ = f"""
SELECT {COLUMNS}, first_event, frames FROM runs
LEFT JOIN LATERAL (
    SELECT * FROM run_events WHERE run_id = runs.id AND last_event > %s ORDER BY last_event LIMIT {_BATCHES}
) AS events ON true
WHERE id = %s ORDER BY first_event
"""

Numbered = list[tuple[int, bytes]]


@dataclass(eq=False)
class Writer:
    """One attempt's events. They are dropped if another job has taken the run over."""

    run_id: UUID
    job_id: int
    stored: int
    waiting: list[bytes] = field(default_factory=list)
    flushed: asyncio.Event = field(default_factory=asyncio.Event)


class Reader:
    """Follows one run. It holds little in memory, so a slow client falls back on the table and delays no one."""

    def __init__(self, database: Database, record: Record, after: int, *, behind: bool = True) -> None:
        self._database = database
        self._heard: deque[Numbered] = deque(maxlen=_BATCHES)
        self._woken = asyncio.Event()
        self._behind = behind
        self._end: tuple[Record, int] | None = None
        self.run_id = record.id
        self.after = after
        self.record: Record | None = record
        """None once the run has been deleted."""
        self.ended = False

    def hear(self, events: Numbered | None = None) -> None:
        """Take stored events, or with none, a hint to look at the table."""
        if events:
            self._heard.append(events)
        else:
            self._behind = True
        self._woken.set()

    def hear_end(self, record: Record, last_event: int) -> None:
        self._end = record, last_event
        self._woken.set()

    async def read(self, seconds: float = _POLL_SECONDS) -> Numbered:
        """The next events, or none after a short wait. `ended` is set when there will be no more."""
        if not (self._heard or self._behind or self._end):
            self._woken.clear()
            try:
                async with asyncio.timeout(min(seconds, _POLL_SECONDS)):
                    await self._woken.wait()
            except TimeoutError:
                self._behind = True
        events = [event for batch in self._heard for event in batch if event[0] > self.after]
        self._heard.clear()
        if events and events[0][0] != self.after + 1:
            events, self._behind = [], True
        if not events and self._behind:
            self._behind = False
            with contextlib.suppress(DatabaseError):  # the stream waits out an outage
                events = await self._stored()
        self.after = events[-1][0] if events else self.after
        if self._end and not self._heard:
            (record, last_event), self._end = self._end, None
            if self.after >= last_event:
                self.record, self.ended = record, True
            else:
                self._behind = True
        return events

    async def _stored(self) -> Numbered:
        rows = await self._database.fetch(_READ, [self.after, self.run_id])
        batches = [(row.pop("first_event"), row.pop("frames")) for row in rows]
        self.record = Record(**rows[0]) if rows else None
        self._behind |= len(rows) == _BATCHES
        self.ended = len(rows) < _BATCHES and (self.record is None or self.record.ended)
        numbered = (e for first, packed in batches if packed for e in enumerate(unpack(packed), first))
        return [event for event in numbered if event[0] > self.after]


class Journal:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.name = secrets.token_hex(4)
        self._readers: dict[str, set[Reader]] = {}
        self._unwritten: set[Writer] = set()
        self._wanted = asyncio.Event()
        self._hurry = asyncio.Event()

    async def follow(self, reader: Reader) -> None:
        self._readers.setdefault(str(reader.run_id), set()).add(reader)

    async def unfollow(self, reader: Reader) -> None:
        readers = self._readers.get(key := str(reader.run_id), set())
        readers.discard(reader)
        if not readers:
            self._readers.pop(key, None)

    def changed(self, payload: str) -> None:
        run_id, _, writer = payload.partition(" ")
        if writer != self.name:  # our own readers were handed those events directly
            for reader in self._readers.get(run_id, ()):
                reader.hear()

    def ended(self, record: Record, writer: Writer | None) -> None:
        """Tell this process's readers, who then need not ask the table."""
        for reader in self._readers.get(str(record.id), ()):
            if writer:
                reader.hear_end(record, writer.stored)
            else:
                reader.hear()

    def add(self, writer: Writer, framed: bytes) -> None:
        writer.waiting.append(framed)
        writer.flushed.clear()
        self._unwritten.add(writer)
        self._wanted.set()

    def hurry(self) -> None:
        """Write what is waiting without the usual pause."""
        self._hurry.set()

    async def flush(self, writer: Writer) -> None:
        if writer.waiting:
            self.hurry()
            await writer.flushed.wait()

    async def keep_writing(self) -> None:
        while await self._wanted.wait():
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_PAUSE_SECONDS):
                    await self._hurry.wait()
            self._wanted.clear()
            self._hurry.clear()
            writers, self._unwritten = self._unwritten, set()
            try:
                await self._write({writer: list(writer.waiting) for writer in writers})
            except DatabaseError as error:
                log.warning("Events could not be stored, and will be tried again: %s", error)
                self._unwritten |= writers
                self._wanted.set()
                await asyncio.sleep(1)

    async def _write(self, batches: dict[Writer, list[bytes]]) -> None:
        batches = {writer: frames for writer, frames in batches.items() if frames}
        rows = [(w.run_id, w.job_id, w.stored + 1, w.stored + len(f), pack(f)) for w, f in batches.items()]
        columns = [list(column) for column in zip(*rows, strict=True)]
        kept = {row["job_id"] for row in await self._database.fetch(_WRITE, [*columns, self.name])} if rows else set()
        for writer, frames in batches.items():
            if writer.job_id in kept:  # not by run: the attempt that it replaced may be in this batch too
                for reader in self._readers.get(str(writer.run_id), ()):
                    reader.hear(list(enumerate(frames, writer.stored + 1)))
            writer.stored += len(frames)
            del writer.waiting[: len(frames)]
            if not writer.waiting:
                writer.flushed.set()
