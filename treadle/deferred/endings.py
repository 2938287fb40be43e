"""What a thread is told of a call that was made outside its turn."""

from treadle.calls import refusals, unfinished
from treadle.graph.results import ToolOutput
from treadle.host import update_messages
from treadle.store import outcomes
from treadle.store.outcomes import EffectRecord
from treadle.store.reviews import Ending


def of_call(record: EffectRecord, output: ToolOutput | None) -> Ending:
    """Return a started call's own result, unless it is missing, or a middleware has made it contradict the ledger."""
    if output is None:
        return _from_ledger(record)
    message = output.message
    if unfinished.is_unfinished(message) and record.outcome != "running":
        return _from_ledger(record)  # The result has overtaken this report, and the last word must be the true one.
    if unfinished.is_unfinished(message):
        return Ending(message.response_metadata["outcome"], str(message.text))
    if record.is_open and record.key in message.text:
        return Ending("unknown", str(message.text))  # It gives the causes too.
    if record.is_open or (record.outcome == "succeeded" and message.status == "error"):
        return _from_ledger(record)
    writes = update_messages.dump_writes([write for update in output.updates for write in update.items()])
    return Ending(record.outcome, str(message.text), message.artifact, writes)


def _from_ledger(record: EffectRecord) -> Ending:
    if not record.is_open and (record.settled_by or record.value is not None):
        return Ending(record.outcome, outcomes.describe_finding(record.tool, record.outcome, record.value))
    if record.outcome == "succeeded":
        return Ending("succeeded", refusals.result_lost(record.tool))
    if record.outcome == "running" and record.stage:
        return Ending("waiting", f"{record.tool} has started, and its result will follow.")
    if record.is_open:
        return Ending("unknown", str(refusals.unknown_outcome(record.tool, record.key)))
    return Ending(record.outcome, f"{record.tool} failed, and took no effect.")
