"""How an approval looks as a LangGraph interrupt. Its value is the `HITLRequest` of LangChain's middleware."""

import hashlib
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

from langgraph.types import Interrupt

from treadle.state.turn import Pending
from treadle.store.approvals import Approval

DECISION_TYPES = ["approve", "edit", "reject"]


def id_of_task(task_id: str) -> str:
    """Return the interrupt id for a top-level call. Each is a task of its own, so an answer cannot reach another."""
    return task_id.replace("-", "")


def from_approval(approval: Approval) -> Interrupt:
    """Return the interrupt that asks for an approval."""
    action = {"name": approval.tool, "args": approval.args, "description": approval.description}
    review = {"action_name": approval.tool, "allowed_decisions": DECISION_TYPES, "args_schema": approval.args_schema}
    value = {
        "action_requests": [action],
        "review_configs": [review],
        "call_id": approval.call_id,
        "expires_at": approval.expires_at.isoformat(),
        "position": approval.position,
        "nested": approval.is_nested,
        "preview": approval.preview,
        "warning": approval.warning,
    }
    if approval.approver_permission:
        action["args"] = approval.final_args
        review["allowed_decisions"] = []
        value["approver"] = approval.approver_permission
    return Interrupt(value, id=approval.id)


def is_approval(interrupt: Interrupt) -> bool:
    """Whether Treadle's guard raised this. The rest come from a tool's own `interrupt()`, or from a middleware."""
    return len(actions_of(interrupt)) == 1 and {"call_id", "expires_at"} <= interrupt.value.keys()


def is_own_approval(interrupt: Interrupt) -> bool:
    """Whether this is an approval that the thread's owner decides."""
    return is_approval(interrupt) and "approver" not in interrupt.value


def actions_of(interrupt: Interrupt) -> list[dict[str, Any]]:
    """Return the calls that an interrupt asks about. A tool's own question has none."""
    if not isinstance(interrupt.value, dict):
        return []
    actions: list[dict[str, Any]] = interrupt.value.get("action_requests", [])
    return actions


def in_order(interrupts: Iterable[Interrupt]) -> list[Interrupt]:
    """Return interrupts in the order of the model's calls, which is the order that a list of decisions follows."""

    def position(interrupt: Interrupt) -> int:
        if not is_approval(interrupt):
            return 0
        return int(interrupt.value.get("position", 0))

    return sorted(interrupts, key=position)


def to_pending(interrupt: Interrupt) -> Pending:
    """Return an interrupt as the library shows it."""
    actions = actions_of(interrupt)
    value = interrupt.value
    if len(actions) != 1:
        if not isinstance(value, dict):
            value = {"value": value}
        return Pending(interrupt.id, "interrupt", value)
    expires_at = None
    if "expires_at" in value:
        expires_at = datetime.fromisoformat(value["expires_at"])
    [action] = actions
    description = action.get("description", "")
    call_id = value.get("call_id")
    return Pending(
        interrupt.id, action["name"], action["args"], description, call_id, expires_at, value.get("approver")
    )


def announcement(interrupt: Interrupt) -> dict[str, Any]:
    """Return what the custom stream says of a pause."""
    call = to_pending(interrupt)
    return {"type": "approval_required", "id": call.id, "name": call.name, "args": call.args}


def group_id(approvals: Sequence[Interrupt]) -> str:
    """Return the id of these approvals as one interrupt. It changes with them, so a stale answer finds no match."""
    members = " ".join(interrupt.id for interrupt in approvals)
    return hashlib.sha256(members.encode()).hexdigest()[:32]


def grouped(interrupts: Iterable[Interrupt]) -> list[Interrupt]:
    """Return the interrupts with several approvals joined into one, as LangChain's middleware would raise them."""
    ordered = in_order(interrupts)
    approvals = [interrupt for interrupt in ordered if is_own_approval(interrupt)]
    if len(approvals) < 2:
        return ordered
    value = {
        "action_requests": [interrupt.value["action_requests"][0] for interrupt in approvals],
        "review_configs": [interrupt.value["review_configs"][0] for interrupt in approvals],
        "members": approvals,
    }
    others = [interrupt for interrupt in ordered if not is_own_approval(interrupt)]
    return [Interrupt(value, id=group_id(approvals)), *others]


def ungrouped(interrupts: Iterable[Interrupt]) -> list[Interrupt]:
    """Return the interrupts with each one that `grouped` made replaced by its members."""
    singles: list[Interrupt] = []
    for interrupt in interrupts:
        members = []
        if actions_of(interrupt):
            members = [member for member in interrupt.value.get("members", ()) if isinstance(member, Interrupt)]
        singles += members or [interrupt]
    return singles
