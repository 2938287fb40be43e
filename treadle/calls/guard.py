"""The guard: the one way in which a tool runs during a run, whoever invokes it."""

from collections.abc import Awaitable, Callable
from typing import Any

from langgraph.errors import GraphInterrupt

from treadle.calls import approval as approving
from treadle.calls import arguments as validating
from treadle.calls import effects, identity, refusals, rehearsed, repeats, replays, review, unfinished
from treadle.calls.arguments import Arguments
from treadle.calls.call import ClearedCall, GuardedCall
from treadle.calls.signature import Signature
from treadle.errors import DatabaseError, LeaseLostError
from treadle.store import keys, ledger
from treadle.store.approvals import Approval
from treadle.store.ledger import LedgerEntry

Runner = Callable[[ClearedCall], Awaitable[Any]]


async def guard(call: GuardedCall, run: Runner | None = None) -> Any:
    """Take a call through every check, and return its result.

    A refusal raises ToolException, and a question to a person raises GraphInterrupt.

    Args:
        run: What runs a cleared call. The agent puts the user's middleware here, around `effects.run_once`.
    """
    run = run or effects.run_once
    if not call.key:
        await identity.identify(call)
    if call.signature and call.scope.saga_keys:
        call.execution.step_policies[call.key] = call.signature.policy
    stand_in = rehearsed.find_stand_in(call.execution)
    if stand_in:
        return await stand_in.answer(call, await _check_for_rehearsal(call), run)
    while True:
        # If a person changes their decision meanwhile, nothing has run, and the call is checked again.
        call.decision_has_changed = False
        try:
            result = await _check_and_run(call, run)
        except Exception:
            if not call.decision_has_changed:
                raise
        if not call.decision_has_changed:
            return result


async def _check_and_run(call: GuardedCall, run: Runner) -> Any:
    """The checks, in order.

    The call is complete already, since a reply that was cut off never gets this far. It must then be known,
    permitted, valid and approved. Unless it is done already, it is run and recorded.
    """
    call.edited_args = None
    entry, approval = await _read_records(call)
    approving.leave_result_to_update(call, approval)
    if entry and _must_not_run_again(call, entry, approval):
        return replays.replay(call, entry)

    try:
        await approving.enforce_refusal(call, approval)
        signature = _check_known(call)
        _check_permitted(call, signature)
        _check_can_be_answered(call, signature)
        await _check_keys(call, signature, approval)
        arguments = await _check_valid(call, signature, entry, approval)
        if entry is None:
            # A call that would be refused is never put to a person, so this comes last.
            warning = await repeats.warn(call, arguments)
            approval = await approving.require(call, arguments, approval, warning)
    except (GraphInterrupt, LeaseLostError, DatabaseError):
        raise
    except Exception as refusal:
        if entry and entry.stage != "queued":
            return replays.replay(call, entry)  # It started before, so "not run" would be false.
        await approving.record_refusal(call, approval, refusal)
        raise

    approver = None
    if approval:
        approver = approval.decided_by
    if entry:
        approver = entry.approver
        replays.note_outcome(call, entry)
    return await run(ClearedCall(call, arguments, approval, approver))


async def _check_for_rehearsal(call: GuardedCall) -> Arguments:
    """The checks that need no person. In a rehearsal, the recording has the decision as well as the result."""
    signature = _check_known(call)
    _check_permitted(call, signature)
    _check_can_be_answered(call, signature)
    return await _check_valid(call, signature, None, None)


async def _read_records(call: GuardedCall) -> tuple[LedgerEntry | None, Approval | None]:
    """Return the call's rows in the ledger and the approvals. A plain tool that was never asked about has none."""
    if call.signature and not (call.signature.policy.is_audited or call.task.has_approvals):
        return None, None
    approval = await approving.find(call)
    call.was_checked = True
    return await ledger.find(call.execution.database, call.key), approval


def _must_not_run_again(call: GuardedCall, entry: LedgerEntry, approval: Approval | None) -> bool:
    if entry.outcome in ledger.REFUSED or entry.has_lost_args:
        return True
    if replays.finishes_elsewhere(call, entry):
        return True
    if entry.outcome == "failed" and call.was_made_before:
        return True  # Its parent has seen it fail, and may have done something else instead.
    # The user stopped this call after approving it. Their answer to a different one is no reason to send it again.
    was_cut_short = entry.outcome in ("running", "unknown")
    return was_cut_short and approval is not None and not call.execution.may_carry_out(approval)


def _check_known(call: GuardedCall) -> Signature:
    if call.signature is None:
        raise refusals.CallRefusedError(call.invoker.describe_unknown(call.name))
    return call.signature


def _check_permitted(call: GuardedCall, signature: Signature) -> None:
    if not signature.policy.permits(call.execution.caller):
        raise refusals.not_permitted(call.name)


def _check_can_be_answered(call: GuardedCall, signature: Signature) -> None:
    """Refuse a call whose result would come later, if its caller could not take it then."""
    if call.runtime.tool_call_id is None:
        unfinished.check_gives_value(signature)
    is_to_queue = signature.policy.background and not call.is_background_job
    if is_to_queue and (call.scope.in_effect or not review.can_defer(call, signature)):
        raise refusals.CallRefusedError(
            f"Not run: {call.name} runs in the background, and could not be made again outside its caller. "
            "Offer it to the agent's own model."
        )


async def _check_keys(call: GuardedCall, signature: Signature, approval: Approval | None) -> None:
    """Refuse an effect if the API key that submitted its run, or the one that approved it, has been revoked since."""
    database = call.execution.database
    key_id = call.execution.key_id
    if key_id and signature.policy.is_audited and await keys.is_revoked(database, key_id):
        raise refusals.CallRefusedError("Not run: the API key that sent this request has been revoked.")
    if approval is None or approval.status != "approved" or approval.has_started:
        return
    if approval.api_key_id and await keys.is_revoked(database, approval.api_key_id):
        raise refusals.CallRefusedError("Not run: the API key that approved this call has been revoked.")


async def _check_valid(
    call: GuardedCall, signature: Signature, entry: LedgerEntry | None, approval: Approval | None
) -> Arguments:
    """Return the arguments to run. Once a person or the ledger has seen them, they stay as they were."""
    injected = signature.injected_values(call.runtime, call.injected)
    if entry and entry.approver and (approval is None or not approval.validated) and entry.args != call.given:
        # Release 0.1.0 kept an edit only in the ledger.
        call.edited_args = entry.args
        return validating.validate(signature, entry.args, injected)
    if approval:
        return await approving.approved_arguments(call, approval, signature, injected)
    arguments = validating.validate(signature, call.given, injected)
    if entry:
        # An idempotent effect is sent again with the defaults that it had the first time.
        defaults = {name: entry.args[name] for name in arguments.shown.keys() - call.given.keys() if name in entry.args}
        return validating.restore(arguments, arguments.shown | defaults)
    return arguments
