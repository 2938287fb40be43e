"""Giving a nested call its key: the same one whenever its parent runs again, and a new one for every other call.

A parent runs again from its start after a pause or a crash. A subgraph that stores its steps makes the same
calls from the same tasks. Any other code, and a subgraph with no checkpointer, makes them anew, with new call
ids or none. Those are recognised by their tool and arguments, in the order in which they were first made.
"""

from dataclasses import replace
from uuid import uuid4

from langchain_core.tools import ToolException

from treadle import private
from treadle.calls import arguments as validating
from treadle.calls import refusals, registry
from treadle.calls.call import GuardedCall
from treadle.calls.scope import MadeCall
from treadle.store import ledger, nested_calls
from treadle.store.nested_calls import NestedCall, SubgraphPlace


async def identify(call: GuardedCall) -> None:
    """Set a nested call's key. If it may repeat an effect under a new key, set a warning too."""
    scope = call.scope
    execution = call.execution
    is_effect = call.signature is not None and bool(call.signature.policy.effect)
    fingerprint = _fingerprint(call)
    record = NestedCall(str(uuid4()), call.parent_key, call.task.key, call.name, is_effect, fingerprint, _place(call))
    # LangChain gives each execution of a node, a chain or a tool a run id of its own.
    caller_run_id = getattr(call.runtime.config.get("callbacks"), "parent_run_id", None)
    made = MadeCall(record, call.runtime.tool_call_id, caller_run_id)

    async with scope.identifying:
        key = _key_of_retried_call(call, made) or await _key_from_earlier_execution(call, record)
        if key:
            made = replace(made, record=replace(record, key=key))
        elif is_effect:
            call.warning = await _describe_suspects(call, made)
        scope.made_calls.append(made)
        # A subgraph stores its steps in the background. The step that made this call should be stored before it runs.
        await execution.lease.settled()
        await nested_calls.save(execution.database, execution.lease, execution.caller.user_id, made.record)
    call.key = made.record.key
    call.approval_id = approval_id_of(call.key)
    call.task.nested_keys.add(call.key)


def approval_id_of(key: str) -> str:
    """Return the id under which a person is asked about the nested call of this key."""
    return key.replace("-", "")


def _fingerprint(call: GuardedCall) -> str:
    """Return a digest that is the same for the same call, however its arguments are spelt."""
    args = call.given
    hidden = {}
    if call.signature:
        hidden = call.signature.only_from_caller(call.injected)
    if call.signature and call.signature.policy.is_audited:
        try:
            injected = call.signature.injected_values(call.runtime, call.injected)
            args = validating.validate(call.signature, call.given, injected).steady(with_secrets=True)
        except ToolException:
            pass  # The guard refuses these arguments at its own step.
    return validating.digest([call.parent_key, args, hidden])


def _place(call: GuardedCall) -> SubgraphPlace:
    parent = private.task_address(call.scope.runtime.config)
    own = private.task_address(call.runtime.config)
    if own.task_id in (None, parent.task_id):
        return SubgraphPlace()
    return SubgraphPlace(parent.task_id, own.checkpoint_ns, own.checkpoint_id, own.task_id)


def _is_equal(first: NestedCall, second: NestedCall) -> bool:
    return (first.tool, first.fingerprint) == (second.tool, second.fingerprint)


def _key_of_retried_call(call: GuardedCall, made: MadeCall) -> str | None:
    """Return the key of the call in this same execution of the parent that this one tries again, if there is one."""
    for other in call.scope.made_calls:
        if not _is_equal(other.record, made.record):
            continue
        has_same_id = made.call_id is not None and other.call_id == made.call_id
        has_same_place = other.record.place == made.record.place
        if (has_same_id and has_same_place) or other.record.key in call.scope.rejected_keys:
            return other.record.key
    return None


async def _key_from_earlier_execution(call: GuardedCall, record: NestedCall) -> str | None:
    """Return the key that this call had when its parent ran before, if it was made then."""
    scope = call.scope
    if scope.earlier_calls is None:
        calls = await nested_calls.of_task(call.execution.database, call.execution.thread_id, call.task.key)
        scope.earlier_calls = [each for each in calls if each.parent_key == scope.key]
        if call.task.is_plain and scope.key == call.task.around_key:
            # A node's calls are stored under the model's calls that they were for.
            keys = {each.key for each in calls}
            scope.earlier_calls = [each for each in calls if each.parent_key not in keys]
    for earlier in scope.earlier_calls:
        if _is_equal(earlier, record) and (not earlier.is_checkpointed or earlier.place == record.place):
            scope.earlier_calls.remove(earlier)
            call.was_made_before = True
            return earlier.key
    return None


async def _describe_suspects(call: GuardedCall, made: MadeCall) -> str:
    """Return a warning that lists the effects which this call, although it has a new key, might repeat."""
    scope = call.scope
    keys = {each.key for each in scope.earlier_calls or () if _may_be_reworded(each, made.record)}
    keys |= {each.record.key for each in scope.made_calls if _may_be_retried(each, made)}
    if not keys:
        return ""
    effects = await ledger.nested_effects(call.execution.database, call.execution.thread_id, call.task.key)
    return "\n".join(refusals.describe_earlier(entry) for entry in effects if entry.key in keys)


def _may_be_reworded(earlier: NestedCall, record: NestedCall) -> bool:
    """Whether an earlier call that has not been made again might be this one, in other words or another place."""
    if not earlier.is_effect or earlier.parent_key != record.parent_key:
        return False
    if earlier.tool != record.tool and earlier.fingerprint != record.fingerprint:
        return False  # With only the name changed, a deploy may have renamed the tool.
    if earlier.tool != record.tool and not registry.has_name(earlier.tool):
        return True  # A sub-agent's model was told only that there is no such tool.
    if not earlier.is_checkpointed or earlier.place == record.place:
        return True
    # A subgraph that has resumed from its own steps knows of the calls in them.
    earlier_subgraph = (earlier.place.parent_task_id, earlier.place.checkpoint_ns)
    return earlier_subgraph != (record.place.parent_task_id, record.place.checkpoint_ns)


def _may_be_retried(other: MadeCall, made: MadeCall) -> bool:
    """Whether the code that made an equal call in this task may be running a second time, as under a retry policy."""
    if made.call_id is not None or not _is_equal(other.record, made.record):
        return False
    return other.record.place == made.record.place and other.caller_run_id != made.caller_run_id
