"""A request for review: a call that someone other than its requester must approve."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from treadle.state.values import to_json


@dataclass(frozen=True)
class ApprovalRequest:
    """All that an approver is shown. Decide it by `id`, with `Agent.decide`."""

    id: str
    key: str
    """The call's idempotency key, by which the audit has it."""
    name: str
    args: dict[str, Any]
    args_schema: dict[str, Any]
    description: str
    """The tool's preview, or else the beginning of its description. It ends with any warning of a repeat."""
    preview: str | None
    """The preview alone, which is written for a person. It is None if the tool has none."""
    user_id: str
    """The requester, who owns the thread."""
    thread_id: str
    agent: str | None
    call_id: str | None
    approver: str
    """The permission whose holders decide."""
    status: str
    edited: bool
    decided_by: str | None
    reason: str
    revision: int
    """It changes with the request, so a decision that names it cannot reach a call that its sender has not seen."""
    pauses_turn: bool
    """Whether the turn waits for the decision, because other code needs the call's value."""
    asked_at: datetime
    expires_at: datetime

    def to_dict(self) -> dict[str, Any]:
        """Return the request as plain JSON data."""
        return {name: to_json(value) for name, value in vars(self).items()}
