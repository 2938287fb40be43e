"""Answering a call from the ledger, without running it."""

from typing import Any

from treadle.calls import refusals, unfinished
from treadle.calls.call import GuardedCall
from treadle.store import ledger
from treadle.store.ledger import LedgerEntry


def replay(call: GuardedCall, entry: LedgerEntry) -> Any:
    """Return the recorded result of a call, or raise what the ledger says instead."""
    call.was_replayed = True
    note_outcome(call, entry)
    recorded = unfinished.recorded_result(entry, call.tool_call)
    if recorded and entry.outcome == "succeeded" and call.runtime.tool_call_id is None:
        return entry.value  # Code wants the data, and not the text that a model reads.
    if recorded:
        return call.invoker.from_message(recorded)
    if entry.result is not None or entry.outcome == "succeeded":
        return call.invoker.load(entry.result)
    raise refusals.from_ledger(entry)


async def replay_stored(call: GuardedCall) -> Any:
    """Replay a call whose claim has just been refused."""
    entry = await ledger.find(call.execution.database, call.key)
    assert entry, "the claim has just conflicted with it"
    return replay(call, entry)


def finishes_elsewhere(call: GuardedCall, entry: LedgerEntry) -> bool:
    """Whether a call's result will come from its provider or from a background job, and not from this execution."""
    if entry.stage == "waiting":
        return True
    return bool(entry.stage) and not call.is_background_job


def note_outcome(call: GuardedCall, entry: LedgerEntry) -> None:
    """Note on a call what the ledger knows of its effect."""
    if call.signature and not call.signature.policy.effect:
        return
    if call.is_background_job and entry.stage == "queued":
        call.effect = None
    elif finishes_elsewhere(call, entry):
        call.effect = "succeeded"  # The turn's part was only to start it.
    elif entry.outcome in ("running", "unknown"):
        call.effect = "unknown"
    else:
        call.effect = entry.outcome
