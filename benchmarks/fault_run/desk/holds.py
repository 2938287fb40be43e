"""Counting the model's replies in threads that staff held, from what the model itself was sent."""

import math
from collections.abc import Iterator

from benchmarks.fault_run.records import Records


def replies_while_held(records: Records) -> Iterator[str]:
    """Yield each thing that came to be during a hold, and that the model was asked about before the hold ended.

    A request that shows the model only older things may have been on its way when staff took over.
    """
    calls = {effect.ticket: effect.call_id for effect in records.effects}
    for hold in records.desk.holds:
        made_at = dict(hold.written)
        call_id = calls.get(hold.interrupted_ticket)
        if call_id in records.receipts:
            made_at[call_id] = records.receipts[call_id]
        for key, moment in made_at.items():
            if hold.start < moment and records.shown_to_model.get(key, math.inf) < hold.end:
                yield f"thread {hold.thread_id}: the model was asked about {key} while staff held the thread"
