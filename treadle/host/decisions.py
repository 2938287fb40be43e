"""Turning well-formed answers into decisions on stored approvals."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Any

from treadle.errors import InvalidAnswerError, NoPreviewError
from treadle.host import answers, interrupts
from treadle.host.execution import Execution
from treadle.host.pauses import Pause
from treadle.state.turn import Pending
from treadle.store import approvals
from treadle.store.approvals import Approval, Decision, EditedArguments
from treadle.store.database import Database

EditCheck = Callable[[Approval, dict[str, Any]], Awaitable[EditedArguments]]


@dataclass(frozen=True)
class CheckedAnswers:
    """A valid resume."""

    resume: Any
    """The answers by interrupt id, as LangGraph takes them. One that is given at a breakpoint has no id."""
    decisions: list[Decision]
    """What they change in the stored approvals."""
    pause: Pause

    def preview(self, interrupt_id: str) -> Pending:
        """Return the call that this answer edits, as it would then be."""
        call = interrupts.to_pending(self.pause.interrupts[interrupt_id])
        if interrupt_id not in self.pause.approvals:
            raise NoPreviewError(f"{call.name} cannot preview an edit, because a middleware asked about it.")
        edit = next((each.edit for each in self.decisions if each.approval_id == interrupt_id), None)
        if edit is None:
            raise InvalidAnswerError(f"{call.name} can no longer be edited: it has expired, or has started.")
        if edit.args is None:
            raise NoPreviewError(
                f"{call.name} cannot preview an edit now, because the tool exists only while its caller runs. "
                "The edit will be checked when it is sent."
            )
        if edit.preview is None:
            return replace(call, args=edit.args)
        return replace(call, args=edit.args, description=edit.preview)


async def check(resume: Any, pause: Pause, user_id: str, check_edit: EditCheck) -> CheckedAnswers:
    """Return a resume with the decisions that it makes. Raise InvalidAnswerError for one that cannot hold."""
    by_id = answers.by_id(resume, pause)
    decisions = []
    for key, answer in by_id.items():
        approval = pause.approvals.get(key)
        if approval is None:
            continue
        decision = to_decision(key, answer, user_id)
        if approval.has_expired and decision.status == "approved":
            continue  # The guard tells the model that it expired.
        if not approval.is_open:
            if not approval.agrees_with(decision):
                raise approval.too_late()
            continue
        if decision.edit:
            edit = await check_edit(approval, decision.edit.sent)
            check_unchanged(edit, answer["decisions"][0]["edited_action"].get("description"))
            decision = replace(decision, edit=edit)
        decisions.append(decision)
    return CheckedAnswers(by_id, decisions, pause)


async def record(database: Database, user_id: str, decisions: list[Decision]) -> None:
    """Store decisions in a transaction of their own."""
    if decisions:
        await database.run(lambda connection: approvals.decide(connection, user_id, decisions))


async def check_again(
    execution: Execution, resume: dict[str, Any], pause: Pause, check_edit: EditCheck
) -> dict[str, Any]:
    """Return the answers that the graph still needs, now that the thread is held. Another run may have gone first."""
    user_id = execution.caller.user_id
    needed = {}
    for key, answer in resume.items():
        if key in pause.interrupts:
            needed[key] = answer
        elif not _was_carried_out(pause.approvals.get(key), answer, user_id):
            raise answers.not_pending(key, pause)

    # A run that release 0.1.0 accepted has not recorded its decisions.
    unrecorded = {key: answer for key, answer in needed.items() if pause.is_undecided(key)}
    if unrecorded:
        checked = await check(unrecorded, pause, user_id, check_edit)
        await record(execution.database, user_id, checked.decisions)
    return needed


def edit_refused(cause: object) -> InvalidAnswerError:
    """Return the error for an edit that its tool does not take."""
    return InvalidAnswerError(f"The edit was refused, and the call is still pending. {cause}")


def to_decision(approval_id: str, answer: dict[str, Any], user_id: str) -> Decision:
    """Return the decision in a well-formed answer. Its edit has yet to be checked."""
    [given] = answer["decisions"]
    if given["type"] == "reject":
        return Decision(approval_id, user_id, "rejected", reason=given.get("message") or "")
    if given["type"] == "edit":
        return Decision(approval_id, user_id, "approved", edit=EditedArguments(given["edited_action"]["args"]))
    return Decision(approval_id, user_id, "approved")


def check_unchanged(edit: EditedArguments, seen: object) -> None:
    """Refuse an edit whose preview is no longer the one that its sender was shown."""
    if seen is not None and edit.preview is not None and seen != edit.preview:
        raise edit_refused(f"What it would do has changed since it was previewed. It is now: {edit.preview}")


def _was_carried_out(approval: Approval | None, answer: Any, user_id: str) -> bool:
    """Whether this is a rejection or an edit that overtook an earlier run, which has acted on it.

    A second approval is not counted, so that its sender learns that the call was answered already.
    """
    if approval is None:
        return False
    decision = to_decision(approval.id, answer, user_id)
    is_plain_approval = decision.status == "approved" and decision.edit is None
    return approval.agrees_with(decision) and not is_plain_approval
