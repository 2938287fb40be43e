"""The guard: the one way in which a tool runs during a run, whoever invokes it."""

from collections.abc import Awaitable, Callable
from typing import Any

from langgraph.errors import GraphInterrupt

from treadle.calls import approval as approving
from treadle.calls import arguments as validating
from treadle.calls import effects, identity, refusals, repeats
from treadle.calls.arguments import Arguments
from treadle.calls.call import ClearedCall, DecisionChangedError, GuardedCall
from treadle.calls.signature import Signature
from treadle.errors import DatabaseError, LeaseLostError
from treadle.store import approvals, ledger
from treadle.store.approvals import Approval
from treadle.store.ledger import LedgerEntry


async def guard(call: GuardedCall, run: Callable[[ClearedCall], Awaitable[Any]] | None = None) -> Any:
    """Take a call through every check, in order, and return its result.

    The call is complete already, since a reply that was cut off never gets this far. It must then be known,
    permitted, valid and approved. Unless it is done already, it is run and recorded.

    A refusal raises ToolException, and a question to a person raises GraphInterrupt.

    Args:
        run: What runs a cleared call. The agent puts the user's middleware here, around `run_cleared`.
    """
    if not call.key:
        await identity.identify(call)
    call.edited_args = None
    entry, approval = await _read_records(call)
    if entry and _must_not_run_again(call, entry):
        return effects.replay(call, entry)

    try:
        await approving.enforce_refusal(call, approval)
        signature = _check_known(call)
        _check_permitted(call, signature)
        arguments = await _check_valid(call, signature, entry, approval)
        if entry is None:
            # A call that would be refused is never put to a person, so this comes last.
            warning = await repeats.warn(call, arguments)
            approval = await approving.require(call, arguments, approval, warning)
    except DecisionChangedError:
        return await guard(call, run)
    except (GraphInterrupt, LeaseLostError, DatabaseError):
        raise
    except Exception as refusal:
        if entry:
            return effects.replay(call, entry)  # It started before, so "not run" would be false.
        await approving.record_refusal(call, approval, refusal)
        raise

    approver = None
    if approval:
        approver = approval.decided_by
    if entry:
        approver = entry.approver
        effects.note_outcome(call, entry)
    return await (run or run_cleared)(ClearedCall(call, arguments, approval, approver))


async def run_cleared(cleared: ClearedCall) -> Any:
    """Run a call that has passed the checks, unless the ledger has it, and record its outcome."""
    try:
        return await effects.run_once(cleared)
    except DecisionChangedError:
        return await guard(cleared.call)


async def _read_records(call: GuardedCall) -> tuple[LedgerEntry | None, Approval | None]:
    """Return the call's rows in the ledger and the approvals. A plain tool that was never asked about has none."""
    execution = call.execution
    if call.signature and not (call.signature.policy.is_audited or call.task.has_approvals):
        return None, None
    found = await approvals.find(execution.database, execution.thread_id, ids=[call.approval_id])
    approval = None
    if found and found[0].status != "withdrawn":
        approval = found[0]
        call.task.has_approvals = True
    return await ledger.find(execution.database, call.key), approval


def _must_not_run_again(call: GuardedCall, entry: LedgerEntry) -> bool:
    if entry.outcome in ledger.REFUSED:
        return True
    # The user stopped this call after approving it. Their answer to a different one is no reason to send it again.
    answered_ids = call.execution.answered_ids
    was_cut_short = entry.approver is not None and entry.outcome in ("running", "unknown")
    return was_cut_short and answered_ids is not None and call.approval_id not in answered_ids


def _check_known(call: GuardedCall) -> Signature:
    if call.signature is None:
        raise refusals.CallRefusedError(call.invoker.describe_unknown(call.name))
    return call.signature


def _check_permitted(call: GuardedCall, signature: Signature) -> None:
    if not signature.policy.permits(call.execution.caller):
        raise refusals.not_permitted(call.name)


async def _check_valid(
    call: GuardedCall, signature: Signature, entry: LedgerEntry | None, approval: Approval | None
) -> Arguments:
    """Return the arguments to run. Once a person or the ledger has seen them, they stay as they were."""
    injected = signature.injected_values(call.runtime, call.injected)
    if entry and entry.approver and (approval is None or not approval.validated) and entry.args != call.given:
        # The previous release kept an edit only in the ledger.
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
