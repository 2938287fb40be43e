"""Noticing that an effect may be a repeat although its key is new, so that a person is asked first."""

import json
from collections.abc import Collection, Sequence

from langchain_core.messages import ToolMessage

from treadle.calls import refusals, registry
from treadle.calls.arguments import Arguments
from treadle.calls.call import GuardedCall
from treadle.calls.scope import GraphTask
from treadle.state.messages import current_turn
from treadle.store import checkpoints, ledger
from treadle.store.approvals import Approval
from treadle.store.ledger import LedgerEntry

NESTED_UNKNOWN = "unknown_calls"
"""A key in a result's `response_metadata`: the keys of the calls within it whose outcome is unknown."""


async def warn(call: GuardedCall, arguments: Arguments) -> str:
    """Return what a person should know before this effect runs, or nothing if there is no sign of a repeat.

    There are five signs:

    - The same call has yet to finish.
    - An edit or a regenerate has gone back past an effect of this tool.
    - In this turn, the same call has an unknown outcome.
    - A `goto` or an update of the state has led to a call that the thread has made before.
    - The agent's reply to a thread update, which no one asked for, has led to such a call.

    A tool that no longer exists may be this one under its old name.
    """
    if not arguments.signature.policy.effect:
        return ""
    if call.scope.in_effect and call.scope.is_approved:
        # The person was told if the enclosing effect was a repeat, but not of what this same one has done already.
        return call.warning
    task = call.task
    execution = call.execution
    entries = await ledger.started_in_thread(execution.database, execution.caller.user_id, execution.thread_id)
    entries = [entry for entry in entries if not entry.is_undone]
    if not entries:
        return call.warning
    this_turn, earlier_turns = await _read_turns(task)
    doubted = _keys_told_unknown(task)

    lines = call.warning.splitlines()
    same_calls = [entry for entry in entries if entry.tool == call.name and arguments.repeats(entry.args)]
    lines += [refusals.describe_earlier(entry) for entry in same_calls if entry.stage]
    if same_calls and await _is_unprompted(task):
        lines.append(refusals.describe_earlier(same_calls[0]))
    for entry in entries:
        is_same_tool = entry.tool == call.name
        if not is_same_tool and _still_exists(task, entry):
            continue
        if entry.message_id in earlier_turns:
            if is_same_tool:
                break  # That call was warned of whatever came before it.
            continue
        is_left_behind = entry.message_id not in this_turn
        if call.scope.in_effect or execution.deferred:
            # No one can be asked here, so a warning stops the call. That takes the same arguments too.
            is_left_behind = is_left_behind and arguments.repeats(entry.args)
        is_doubted = entry.key in doubted or entry.outcome == "unknown"
        # Under other names, the arguments cannot be compared, since a deploy may have renamed them.
        has_same_names = is_same_tool and entry.args.keys() == arguments.shown.keys()
        if is_left_behind or (is_doubted and (not has_same_names or arguments.repeats(entry.args))):
            lines.append(refusals.describe_earlier(entry))
    return "\n".join(dict.fromkeys(lines))


def add_nested_calls(
    result: ToolMessage,
    effects: Sequence[LedgerEntry],
    *,
    forgotten_keys: Collection[str] = (),
    dropped: Sequence[Approval] = (),
) -> None:
    """Tell the model what a result would hide of the calls within it.

    A failure would hide every effect, and so invite a repeat. Any result may hide an effect whose outcome is
    unknown or that its code has forgotten, and an approved call that was `dropped`.
    """
    unknown = [entry for entry in effects if entry.outcome != "succeeded" and not entry.stage]
    lines = []
    for entry in effects:
        stands = entry not in unknown and not entry.is_undone
        if stands and (result.status == "error" or entry.key in forgotten_keys):
            lines.append(refusals.describe_earlier(entry))
    for approval in dropped:
        lines.append(f"Approved, but not run: {approval.tool} {json.dumps(approval.final_args, ensure_ascii=False)}.")
    lines += [str(refusals.unknown_outcome(entry.tool, entry.key)) for entry in unknown if entry.key not in result.text]
    if lines:
        note = "\n".join([f"Within {result.name}:", *lines])
        if isinstance(result.content, str):
            result.content = f"{result.content}\n\n{note}"
        else:
            result.content = [*result.content, {"type": "text", "text": note}]
    if unknown:
        result.response_metadata[NESTED_UNKNOWN] = [entry.key for entry in unknown]
        if result.response_metadata.get("outcome") != "unknown":
            result.response_metadata.update(outcome="unknown", reference=unknown[0].key)


async def _is_unprompted(task: GraphTask) -> bool:
    """Whether something other than the user's input has led to this task."""
    execution = task.execution
    if execution.deferred:
        return False  # That was checked when it was asked. The thread has gone on since, and updates have entered it.
    if execution.is_follow_up:
        return True
    return task.is_plain and await checkpoints.is_steered(execution.database, execution.thread_id)


async def _read_turns(task: GraphTask) -> tuple[set[str | None], set[str | None]]:
    """Return the values of the ledger's `message_id` that belong to this turn, and those of earlier turns."""
    if task.read_turns:
        return await task.read_turns()
    this_turn = {message.id for message in current_turn(task.history)}
    return this_turn, {message.id for message in task.history} - this_turn


def _keys_told_unknown(task: GraphTask) -> set[str]:
    """Return the calls that this turn believes to be unknown. A late result may have settled them since."""
    keys = set(task.unknown_keys)
    for message in current_turn(task.history):
        if isinstance(message, ToolMessage):
            metadata = message.response_metadata
            keys.update(metadata.get(NESTED_UNKNOWN, ()))
            if metadata.get("outcome") == "unknown":
                keys.add(str(metadata.get("reference")))
    return keys


def _still_exists(task: GraphTask, entry: LedgerEntry) -> bool:
    if entry.is_nested:
        return registry.has_name(entry.tool)
    return task.has_tool(entry.tool)
