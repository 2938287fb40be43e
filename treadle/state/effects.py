"""Effects that outlast their turn: a result that comes later, and what `reconcile=` and `undo=` are given."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from treadle.errors import DefinitionError
from treadle.state.values import to_json

MAX_WAIT_SECONDS = 366 * 24 * 60 * 60

Finding = Literal["succeeded", "failed"]
"""The outcome that a person or a provider gives to a call when it is settled."""
Stage = Literal["waiting", "queued", "background"]
"""
    waiting      The tool has returned `Later`, and waits to be settled.
    queued       A background call waits for a worker.
    background   A background call is running.
"""


@dataclass(frozen=True)
class Later:
    """What an effect returns if it has started something whose result arrives later, through `Agent.settle`."""

    message: str
    """What the model is told meanwhile."""
    timeout: float = 24 * 60 * 60
    """The seconds after which the outcome becomes unknown."""

    def __post_init__(self) -> None:
        is_number = isinstance(self.timeout, int | float) and not isinstance(self.timeout, bool)
        if not (isinstance(self.message, str) and is_number and 0 < self.timeout <= MAX_WAIT_SECONDS):
            raise DefinitionError("Later takes a message, and a timeout in seconds that is above 0 and up to a year.")


@dataclass(frozen=True)
class Effect:
    """A call that has been made, as its tool's `reconcile=` and `undo=` functions get it."""

    key: str
    """The `idempotency_key` that the call had."""
    name: str
    args: dict[str, Any]
    result: Any
    """What the tool returned, or what the call was settled with, as JSON data. None if that is not known."""
    context: Any
    """The `Context` of the user who made the call."""
    undo_key: str
    """The idempotency key of its undo."""


@dataclass(frozen=True)
class UnfinishedCall:
    """A call that waits for its result, or runs in the background."""

    key: str
    call_id: str | None
    """The model's call that it is, or is within."""
    name: str
    args: dict[str, Any]
    stage: Stage
    progress: dict[str, Any] | None
    """The `message`, `done` and `total` that a background call wrote last."""
    started_at: datetime
    expires_at: datetime | None
    """When the outcome of a waiting call becomes unknown."""

    def to_dict(self) -> dict[str, Any]:
        """Return the call as plain JSON data."""
        return {name: to_json(value) for name, value in vars(self).items()}
