"""True results for a model's calls, from the ledger, where the graph's own would be missing or false."""

from langchain_core.messages import ToolMessage

from treadle.calls import direct, identity, refusals, repeats, unfinished
from treadle.graph import repair
from treadle.graph.repair import OpenCall
from treadle.host.adapter import Ending
from treadle.state.messages import error_result
from treadle.store import approvals, ledger, nested_calls
from treadle.store.database import Database


async def closing_result(database: Database, call: OpenCall, ending: Ending) -> ToolMessage:
    """Return a true result for a call that will not go on. Nothing is written, so this serves a copy too."""
    tool_call = call.tool_call
    made = await nested_calls.within(database, call.thread_id, call.key)
    own_keys = [each.key for each in made if each.parent_key == call.key and each.tool == tool_call["name"]]
    asked = await approvals.find(database, call.thread_id, ids=[identity.approval_id_of(each.key) for each in made])
    unapproved = [approval for approval in asked if not (approval.has_started or approval.is_void)]
    entry = None
    deferred = None
    if own_keys:
        deferred = await repair.deferred_result(database, tool_call, own_keys[-1])
        entry = await ledger.find(database, own_keys[-1])
    recorded = entry and unfinished.recorded_result(entry, tool_call)

    if recorded:
        result = recorded
    elif entry and (entry.result is not None or entry.outcome == "succeeded"):
        result = direct.stored_result(entry.result, tool_call)
    elif entry:
        result = refusals.from_ledger(entry).as_result(tool_call)
    elif deferred:
        result = deferred
    elif unapproved:
        result = repair.unapproved_result(tool_call, unapproved[-1], ending, is_own=unapproved[-1].key in own_keys)
    else:
        result = error_result(tool_call, "The turn was interrupted before this call returned a result.")
    effects = await direct.effects_within(database, call.thread_id, call.key)
    repeats.add_nested_calls(result, [each for each in effects if each.key not in own_keys[-1:]])
    return result


async def correct_failure(database: Database, call: OpenCall, result: ToolMessage) -> None:
    """Have a failure that no guarded tool reported tell of the call's effects. The model would repeat them.

    A stock ToolNode reports one if a deploy has renamed the tool in mid-call, or if it handles a stock tool's error.
    """
    effects = await direct.effects_within(database, call.thread_id, call.key)
    if not any(effect.tool == call.tool_call["name"] for effect in effects):
        repeats.add_nested_calls(result, effects)
        return
    recorded = await closing_result(database, call, "message")
    result.content = recorded.content
    result.artifact = recorded.artifact
    result.status = recorded.status
    result.response_metadata = recorded.response_metadata
