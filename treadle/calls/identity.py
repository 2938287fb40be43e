"""Giving a nested call its key: the same one whenever its parent runs again, and a new one for every other call.

A parent runs again from its start after a pause or a crash. A subgraph that stores its steps makes the same
calls from the same tasks. Any other code, and a subgraph with no checkpointer, makes them anew, with new call
ids or none. Those are recognised by their tool and arguments, in the order in which they were first made.
"""

from dataclasses import replace
from uuid import uuid4

from langchain_core.tools import ToolException

from treadle.calls import arguments as validating
from treadle.calls import refusals
from treadle.calls.call import GuardedCall
from treadle.host import private
from treadle.store import ledger, nested_calls
from treadle.store.nested_calls import NestedCall, SubgraphPlace


async def identify(call: GuardedCall) -> None:
    """Set a nested call's key. If it may repeat an effect under a new key, set a warning too."""
    scope = call.scope
    execution = call.execution
    call.task.has_nested_calls = True
    is_effect = call.signature is not None and bool(call.signature.policy.effect)
    made = NestedCall(str(uuid4()), scope.key, call.task.key, call.name, is_effect, _fingerprint(call), _place(call))

    async with scope.identifying:
        if scope.earlier_calls is None:
            scope.earlier_calls = await nested_calls.of_parent(
                execution.database, execution.thread_id, call.task.key, scope.key
            )
        earlier = next((each for each in scope.earlier_calls if _is_same_call(each, made)), None)
        if earlier:
            scope.earlier_calls.remove(earlier)
            made = replace(made, key=earlier.key)
        elif is_effect:
            suspects = {each.key for each in scope.earlier_calls if _may_be_same_call(each, made)}
            call.warning = await _describe(call, suspects)
        # A subgraph stores its steps in the background. The step that made this call should be stored before it runs.
        await execution.lease.settled()
        await nested_calls.save(execution.database, execution.lease, execution.caller.user_id, made)
    call.key = made.key
    call.approval_id = made.key.replace("-", "")


def _fingerprint(call: GuardedCall) -> str:
    if call.signature:
        try:
            injected = call.signature.injected_values(call.runtime, call.injected)
            return validating.validate(call.signature, call.given, injected).fingerprint
        except ToolException:
            pass  # The guard refuses these arguments at its own step.
    return validating.digest(call.given)


def _place(call: GuardedCall) -> SubgraphPlace:
    parent = private.task_address(call.scope.runtime.config)
    own = private.task_address(call.runtime.config)
    if own.task_id in (None, parent.task_id):
        return SubgraphPlace()
    return SubgraphPlace(parent.task_id, own.checkpoint_ns, own.checkpoint_id, own.task_id)


def _is_same_call(earlier: NestedCall, made: NestedCall) -> bool:
    if (earlier.tool, earlier.fingerprint) != (made.tool, made.fingerprint):
        return False
    return not earlier.is_checkpointed or earlier.place == made.place


def _may_be_same_call(earlier: NestedCall, made: NestedCall) -> bool:
    """Whether an earlier call that has not been made again might be this one, in other words or another place."""
    if not earlier.is_effect:
        return False
    if earlier.tool != made.tool and earlier.fingerprint != made.fingerprint:
        return False  # With only the name changed, a deploy may have renamed the tool.
    if not earlier.is_checkpointed or earlier.place == made.place:
        return True
    # A subgraph that has resumed from its own steps knows of the calls in them.
    earlier_subgraph = (earlier.place.parent_task_id, earlier.place.checkpoint_ns)
    return earlier_subgraph != (made.place.parent_task_id, made.place.checkpoint_ns)


async def _describe(call: GuardedCall, keys: set[str]) -> str:
    if not keys:
        return ""
    effects = await ledger.nested_effects(call.execution.database, call.execution.thread_id, call.task.key)
    return "\n".join(refusals.describe_earlier(entry) for entry in effects if entry.key in keys)
