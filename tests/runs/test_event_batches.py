"""A saturated process stores each run's events in fewer batches, but holds back none that someone waits for."""

import asyncio
from uuid import uuid4

from treadle.runs import event_log
from treadle.runs.event_log import EventLog, EventWriter


def test_one_runs_flush_does_not_split_the_batch_of_another(monkeypatch):
    monkeypatch.setattr(event_log, "_GAP_IN_WRITES", 10**12)
    monkeypatch.setattr(event_log, "_LONGEST_GAP_SECONDS", 3600)
    stored = []

    class Recording(EventLog):
        async def _insert_batches(self, batches):
            await asyncio.sleep(0.001)
            stored.append({writer.job_id: events for writer, events in batches.items()})
            return {writer.job_id for writer in batches}

    async def stream():
        log = Recording(database=None)
        writing = asyncio.create_task(log.write_forever())
        patient, urgent = (EventWriter(uuid4(), job_id, 0) for job_id in (1, 2))
        for event in (b"a", b"b", b"c"):
            log.append(patient, event)
            log.append(urgent, event)
            await log.flush(urgent)
        await log.flush(patient)
        writing.cancel()

    asyncio.run(stream())

    assert stored == [{1: [b"a"], 2: [b"a"]}, {2: [b"b"]}, {2: [b"c"]}, {1: [b"b", b"c"]}]
