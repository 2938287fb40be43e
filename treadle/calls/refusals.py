"""What a caller is told of a call that did not run, or whose outcome is not known."""

import json
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import ToolCall, ToolMessage
from langchain_core.tools import ToolException

from treadle.state.messages import error_result
from treadle.store.approvals import Approval, describe_review
from treadle.store.ledger import LedgerEntry

DISMISSED = "The user declined this call by dismissing the request for approval."
SUPERSEDED = "The user approved this call, but the turn ended before it started. It took no effect."
COPIED = "This is a copy of the conversation, in which the call is declined. The original may still run it."
LAPSED = "What it would do has changed since the user was asked. Call it again to ask anew."


class CallRefusedError(ToolException):
    """The guard has no result for a call. Code that invoked the tool for its value gets this exception."""

    def __init__(self, text: str, **metadata: Any) -> None:
        super().__init__(text)
        self.metadata = metadata
        """For the `response_metadata` of the call's result."""

    def as_result(self, call: ToolCall) -> ToolMessage:
        result = error_result(call, str(self))
        result.response_metadata.update(self.metadata)
        return result


def not_permitted(name: str) -> CallRefusedError:
    return CallRefusedError(f"Not run: the user does not have the permission to use {name}.")


def not_approved(status: str, reason: str = "") -> CallRefusedError:
    """Return the refusal of a call that was put to a person."""
    if status == "rejected":
        text = "Not run: the user rejected this call."
        if reason:
            text += f" Their reason: {reason}"
        return CallRefusedError(text, outcome="rejected")
    if status == "refused":
        return CallRefusedError(reason)
    if status == "lapsed":
        return CallRefusedError(f"Not run: the approval has lapsed. {reason}", outcome="lapsed")
    if status == "expired":
        text = f"Not run: the request for approval expired before the call could run. {reason}"
        return CallRefusedError(text.strip(), outcome="expired")
    if reason:
        return CallRefusedError(f"Not run. {reason}", outcome="declined")
    text = "Not run: the user declined this call by sending a new message instead of approving it."
    return CallRefusedError(text, outcome="declined")


def not_approved_by_reviewer(status: str, reason: str) -> CallRefusedError:
    """Return the refusal of a call that was put to a second person."""
    return CallRefusedError(describe_review(status, reason), outcome=status)


def of_approval(approval: Approval, status: str, reason: str) -> CallRefusedError:
    """Return the refusal of a call whose approval has ended so, whoever was to decide."""
    if approval.approver_permission:
        return not_approved_by_reviewer(status, reason)
    return not_approved(status, reason)


def unknown_outcome(name: str, key: str, causes: Sequence[str] = ()) -> CallRefusedError:
    text = (
        f"Outcome unknown: {name} was started, and may or may not have taken effect. Do not call it "
        f"again. Tell the user that this has to be checked, and give them the reference {key}."
    )
    return CallRefusedError("\n".join([text, *causes]), outcome="unknown", reference=key)


def internal_error(name: str, reference: str) -> CallRefusedError:
    return CallRefusedError(f"{name} hit an internal error (reference {reference}).", reference=reference)


def result_lost(name: str) -> str:
    """Return the text that stands in for the result of a call that succeeded."""
    return f"{name} succeeded, but the details of its result were lost. Do not call it again."


def from_ledger(entry: LedgerEntry) -> CallRefusedError:
    """Return what the ledger says of a call that has no stored result, and did not succeed."""
    if entry.outcome in ("running", "unknown"):
        return unknown_outcome(entry.tool, entry.key)
    if entry.outcome == "failed":
        return CallRefusedError(f"{entry.tool} failed, and took no effect.")
    if entry.has_lost_args:
        text = f"Not run: the request to run {entry.tool} was {entry.exact_outcome}. The reason is no longer kept."
        return CallRefusedError(text, outcome=entry.exact_outcome)
    if entry.is_reviewed:
        return not_approved_by_reviewer(entry.exact_outcome, entry.note)
    return not_approved(entry.exact_outcome, entry.note)


def describe_earlier(entry: LedgerEntry) -> str:
    """Return one line on an effect that has happened, or may have."""
    state = "Already done" if entry.outcome == "succeeded" else "Already started, outcome unknown"
    if entry.stage:
        state = "Already started, and not finished yet"
    args = json.dumps(entry.args, ensure_ascii=False)
    if entry.has_lost_args:
        args = "with arguments that are no longer kept"
    return f"{state}: {entry.tool} {args}, at {entry.started_at:%Y-%m-%d %H:%M %Z}."
