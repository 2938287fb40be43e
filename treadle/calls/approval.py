"""The guard's step "approved": asking a person, and holding a call to what they were shown and what they decided."""

import logging
from typing import Any

from langchain_core.tools import ToolException
from langgraph.errors import GraphInterrupt

from treadle.calls import arguments as validating
from treadle.calls import edits, previews, refusals, registry, review, values
from treadle.calls.arguments import Arguments, ArgumentsChangedError
from treadle.calls.call import GuardedCall
from treadle.calls.signature import Signature
from treadle.errors import InvalidAnswerError
from treadle.host import interrupts
from treadle.host.execution import Execution
from treadle.state.values import clean, to_json
from treadle.store import approvals
from treadle.store.approvals import Approval, ApprovalStatus, Question
from treadle.store.connection import Connection
from treadle.store.ledger import Claim, Outcome

log = logging.getLogger("treadle.tools")

_LEDGER_OUTCOMES: dict[ApprovalStatus, Outcome] = {
    "rejected": "rejected",
    "declined": "declined",
    "expired": "expired",
    "lapsed": "expired",
    "refused": "declined",
    "withdrawn": "declined",
}


async def find(call: GuardedCall) -> Approval | None:
    """Return the call's approval, unless that was withdrawn or was about something else."""
    execution = call.execution
    approval = await approvals.of_call(execution.database, call.key)
    if approval is None:
        return None
    call.task.has_approvals = True
    is_another_call = not approval.is_nested and (approval.tool, approval.given) != (call.name, values.show(call.given))
    if approval.is_open and is_another_call and not (call.was_checked or approval.has_lost_args):
        await approvals.withdraw(execution.database, execution.lease, [approval.id], "The call was rewritten.")
        return await find(call)
    if approval.is_void:
        call.was_asked = True
        return None
    call.decided_by = approval.decided_by
    call.approval_status = approval.status
    return approval


def leave_result_to_update(call: GuardedCall, approval: Approval | None) -> None:
    """Stop a deferred call that its own turn makes again. A replay would apply the writes that its update has too."""
    if approval and approval.is_deferred and approval.has_started and not call.execution.may_carry_out(approval):
        raise _pause(call, approval)


async def enforce_refusal(call: GuardedCall, approval: Approval | None) -> None:
    """Raise the refusal of a call that was rejected or has expired. It holds whatever the tool has become."""
    if approval is None:
        return
    if approval.is_deferred and not (approval.is_open or approval.has_started):
        raise refusals.of_approval(approval, approval.status, approval.reason)
    if approval.status == "rejected":
        await _refuse(call, approval, approval.shown_status, approval.reason)
    if approval.has_expired:
        await _refuse(call, approval, "expired")


async def approved_arguments(
    call: GuardedCall, approval: Approval, signature: Signature, injected: dict[str, Any]
) -> Arguments:
    """Return the arguments that the person was shown, or those that they gave instead."""
    given = call.given
    shown = approval.args
    edit = approval.edit
    if edit:
        if edit.args is None:
            edit = await _check_edit_now(call, approval, edit.sent, signature, injected)
        given = edit.given or {}
        shown = edit.args or {}
        call.edited_args = shown
    arguments = validating.validate(signature, given, injected)
    if not (approval.validated or edit):
        return arguments
    try:
        validating.check_reading(arguments, shown)
        return validating.restore(arguments, shown)
    except ArgumentsChangedError:
        if approval.is_open:
            await _refuse(call, approval, "lapsed", refusals.LAPSED)
        raise


async def require(call: GuardedCall, arguments: Arguments, approval: Approval | None, warning: str) -> Approval | None:
    """Return the approval under which a call may run, or None if it needs none. Pause if it has none yet."""
    if approval is None:
        if not (warning or call.was_asked or await _needs_approval(call, arguments)):
            return None
        approval = await _ask(call, arguments, warning)
    if approval.has_started:
        return approval
    # An approval that another run brought is left to that run. If that was stopped, the call is still pending.
    if approval.status == "pending" or not call.execution.may_carry_out(approval):
        raise _pause(call, approval)
    if approval.status != "approved":
        raise call.overtaken()
    if _has_new_warning(approval, warning) or await _preview_has_changed(call, arguments, approval):
        await _refuse(call, approval, "lapsed", refusals.LAPSED)
    # After an edit or a deploy, the rule may name another approver than it did when the question was asked.
    permission = await review.find_approver(_policy_runner(call), arguments)
    if permission not in (None, approval.approver_permission):
        raise _pause(call, await review.refer(call, arguments, approval, str(permission)))
    return approval


async def record_refusal(call: GuardedCall, approval: Approval | None, refusal: Exception) -> None:
    """Close the approval of a call that another check has refused, so that the audit says why it did not run."""
    is_recorded = isinstance(refusal, refusals.CallRefusedError) and "outcome" in refusal.metadata
    if approval is None or not approval.is_open or is_recorded or call.decision_has_changed:
        return
    reason = f"Not run: checking the call of {call.name} raised an exception."  # Its text may hold a password.
    if isinstance(refusal, ToolException) and str(refusal):
        reason = clean(str(refusal))
    if not await close(call.execution, call.claim(approval.final_args), approval, "refused", reason):
        raise call.overtaken()


async def close(
    execution: Execution, claim: Claim, approval: Approval, status: ApprovalStatus, reason: str = ""
) -> bool:
    """Record that a call will not run, so that no later answer can revive it. False if the decision has changed."""
    decided_by = execution.caller.user_id if status in ("declined", "withdrawn") else None

    async def work(connection: Connection) -> bool:
        async with connection.transaction():
            if not await approvals.close(connection, approval, status, reason, decided_by):
                return False
            await claim.write(connection, _LEDGER_OUTCOMES[status], note=reason)
            return True

    return await execution.database.run(work)


async def _refuse(call: GuardedCall, approval: Approval, status: ApprovalStatus, reason: str = "") -> None:
    call.edited_args = None
    call.approval_status = status
    if not await close(call.execution, call.claim(approval.final_args), approval, status, reason):
        raise call.overtaken()
    raise refusals.of_approval(approval, status, reason)


def _pause(call: GuardedCall, approval: Approval) -> Exception:
    """Return what stops a call until it is decided. Only the call waits for a deferred review, and not its turn."""
    call.approval_status = approval.status
    if approval.is_deferred:
        call.decided_by = None
        return review.awaiting(approval)
    # This is not `interrupt()`, which would keep the first answer in the checkpoint, though a newer one rejects.
    call.task.has_approvals = True
    return GraphInterrupt((interrupts.from_approval(approval),))


async def _needs_approval(call: GuardedCall, arguments: Arguments) -> bool:
    rule = arguments.signature.policy.when_to_ask
    if isinstance(rule, bool):
        return rule
    try:
        return bool(await _policy_runner(call).run(rule, arguments))
    except Exception:
        log.exception("The approval rule of %s failed, so a person is asked", call.name)
        return True


def _position_in_reply(call: GuardedCall) -> int:
    """Return the position of the model's call that this is, or is within."""
    if call.model_tool_call:
        return call.model_tool_call.position
    return call.task.position


async def _ask(call: GuardedCall, arguments: Arguments, warning: str) -> Approval:
    if call.scope.in_effect:
        raise refusals.CallRefusedError(
            f"Not run: {call.name} needs approval, and was invoked inside an effect, which cannot pause to ask. "
            f"Invoke it from a tool that is not marked as an effect. {warning}".strip()
        )
    if call.execution.deferred:
        raise refusals.CallRefusedError(
            f"Not run: {call.name} needs approval, and was invoked inside a call that runs outside its turn, "
            f"which cannot pause to ask. {warning}".strip()
        )
    _refuse_if_it_replaces_approved_call(call, arguments)
    execution = call.execution
    signature = arguments.signature
    preview = await _policy_runner(call).preview(arguments)
    summary = signature.tool.description.strip().split("\n\n")[0] if preview is None else preview
    question = Question(
        id=call.approval_id,
        key=call.key,
        user_id=execution.caller.user_id,
        thread_id=execution.thread_id,
        task_key=call.task.key,
        call_id=call.card_id,
        position=_position_in_reply(call),
        tool=call.name,
        tool_reference=registry.reference(signature.tool),
        given=values.show(call.given),
        args=arguments.shown,
        args_schema=to_json(signature.args_schema),
        preview=preview,
        description=clean(f"{summary}\n\n{warning}".strip()),
        validated=True,
    )
    permission = await review.find_approver(_policy_runner(call), arguments)
    if permission:
        return await review.ask(call, arguments, question, permission)
    return await approvals.ask(execution.database, execution.lease, question, execution.limits.approval_seconds)


def _refuse_if_it_replaces_approved_call(call: GuardedCall, arguments: Arguments) -> None:
    """Refuse code that makes other arguments each time that it runs. No approval could ever match its next call."""
    if call.runtime.tool_call_id is not None or not call.scope.earlier_calls:
        return
    expected_key = call.scope.earlier_calls[0].key
    for approval in call.execution.approvals:
        if (approval.key, approval.tool, approval.status) == (expected_key, call.name, "approved"):
            changed = [name for name, value in arguments.shown.items() if approval.args.get(name) != value]
            raise refusals.CallRefusedError(
                f"Not run: {call.name} was approved, but its caller then made it with other arguments "
                f"({', '.join(changed) or 'hidden ones'}). Derive such values from idempotency_key(runtime)."
            )


def _has_new_warning(approval: Approval, warning: str) -> bool:
    """Whether this may repeat an effect of which the person was not told, such as one made since on another branch."""
    # Each line begins with the effect's outcome, which may have been settled since.
    return any(line.partition(": ")[2] not in approval.description for line in warning.splitlines())


async def _preview_has_changed(call: GuardedCall, arguments: Arguments, approval: Approval) -> bool:
    """Whether the call would now do other than what the person was told, as when a price has moved."""
    told = approval.preview
    if approval.edit:
        if approval.edit.args is None:
            return False  # Its first preview was a moment ago.
        told = approval.edit.preview
    now = await _policy_runner(call).preview(arguments)
    return now is not None and now != told


async def _check_edit_now(
    call: GuardedCall, approval: Approval, sent: dict[str, Any], signature: Signature, injected: dict[str, Any]
) -> approvals.EditedArguments:
    """Check an edit whose tool could not be found when it was sent. If the tool refuses it, the call stays pending."""
    if not approval.is_open:
        return edits.validate(approval, sent, signature, injected)[0]
    try:
        return await edits.check(approval, sent, signature, injected, _policy_runner(call))
    except InvalidAnswerError as error:
        call.execution.refused_answer = error
        await approvals.refuse_edit(call.execution.database, approval)
        raise _pause(call, approval) from None


def _policy_runner(call: GuardedCall) -> previews.PolicyRunner:
    execution = call.execution
    return previews.PolicyRunner(execution.caller, call.invoker.loop, execution.limits.tool_seconds)
