"""A thread update: something that reaches a thread from outside its owner's turns."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from treadle.state.values import to_json

UpdateKind = Literal["approval", "handoff", "staff", "message", "result", "undo", "reminder", "stopped"]
"""
    approval   How a request for review ended: the call's result, or why it did not run.
    handoff    The thread was passed to staff, taken over, or handed back.
    staff      A reply from a member of staff.
    message    The user's own message, kept while staff held the thread.
    result     The outcome of a call that had outlasted its turn: it was settled, reconciled, or ran in the background.
    undo       How the undoing of a call, or of a failed call's steps, has ended.
    reminder   A reminder is due.
    stopped    A reminder, a scheduled message, a cron or a delayed run has stopped, and why.
"""


@dataclass(frozen=True)
class ThreadUpdate:
    """An update as it is stored. Clients can read it at once, and it enters the graph when the thread is at rest."""

    id: str
    number: int
    """It is higher than that of every earlier update of the thread."""
    kind: UpdateKind
    author: str | None
    """The person that it comes from, if it comes from one."""
    text: str
    data: dict[str, Any]
    message_id: str
    """The id of the message that stands for it in the thread's state."""
    created_at: datetime
    writes: bytes | None = field(default=None, repr=False)

    def to_dict(self) -> dict[str, Any]:
        """Return the update as plain JSON data."""
        return {name: to_json(value) for name, value in vars(self).items() if name != "writes"}
