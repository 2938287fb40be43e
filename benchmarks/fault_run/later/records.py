"""What the provider, the travellers and the operator write down. Times are `time.monotonic`."""

import math
import time
from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass
class Order:
    """One request to book, as the provider has it."""

    user: str
    ticket: str
    state: Literal["absent", "pending", "booked", "declined"] = "absent"
    """What it says when it is asked. A cancellation does not change this."""
    known_at: float = math.inf
    """When it stopped being absent."""
    requests: int = 0
    cancellations: int = 0
    refusals: int = 0
    """How often it has refused to cancel."""

    @property
    def stands(self) -> bool:
        return self.state == "booked" and not self.cancellations


@dataclass
class Timer:
    """A schedule that a user has set."""

    kind: Literal["reminder", "delayed run", "cron"]
    thread_id: str
    ticket: str
    seconds: float = 0
    """Its delay, unless it is a cron."""
    sent_at: float = field(default_factory=time.monotonic)
    set_at: float = math.inf
    """By this time a server had confirmed it."""
    id: str | None = None
    """Set if a server has shown it."""
    cancelled_at: float = math.inf
    """When its user began to delete it."""
    is_cancelled: bool = False
    """A server has confirmed that."""


@dataclass
class LaterRecords:
    orders: dict[str, Order] = field(default_factory=dict)
    """By the idempotency key."""
    trips: dict[str, str] = field(default_factory=dict)
    """The thread of each booking that has several parts, by its ticket."""
    undos_sent: set[str] = field(default_factory=set)
    """The keys of the calls that the operator has asked to undo."""
    undos_accepted: set[str] = field(default_factory=set)
    timers: list[Timer] = field(default_factory=list)
    audit: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The entries of the ordering tools' calls, as their users are shown them in the end, by key."""
    desk: list[dict[str, Any]] = field(default_factory=list)
    """What waits for a person in the end."""
