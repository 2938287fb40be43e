"""What supervisors, staff, their customers and the receiver of webhooks write down. Times are `time.monotonic`."""

import math
import time
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from benchmarks.fault_run.desk.rules import HOLD_SECONDS


@dataclass
class Verdict:
    """A decision that someone sent, whether or not it was theirs to make."""

    person: str
    amount: int | None
    """What it allows. None for a rejection."""
    sent_at: float = field(default_factory=time.monotonic)
    status: int | None = None
    was_resent: bool = False
    """A request for it went unanswered, so a 409 may be about this very decision."""

    @property
    def is_in_doubt(self) -> bool:
        """Whether it may have counted, though its sender was never told so."""
        return self.status is None or (self.was_resent and self.status == 409)


@dataclass
class Review:
    """A request for a second person's approval."""

    shown: dict[str, Any]
    """The request as a server last showed it."""
    verdicts: list[Verdict] = field(default_factory=list)
    is_withdrawn: bool = False
    """A server has confirmed its customer's withdrawal."""
    is_hurried: bool = False
    """Its expiry was brought forward."""
    void_at: float = math.inf
    """By this time it had expired, or its customer had gone back past it."""

    @property
    def ticket(self) -> str:
        return self.shown["args"]["ticket"]

    @property
    def accepted(self) -> list[Verdict]:
        """The decisions that a server confirmed, and one whose confirmation was lost."""
        decider = self.shown["decided_by"]
        return [each for each in self.verdicts if each.status == 200 or (each.is_in_doubt and each.person == decider)]

    def note_void(self) -> None:
        self.void_at = min(self.void_at, time.monotonic())


@dataclass
class Hold:
    """A time in which a member of staff certainly held a thread. It begins when the takeover is confirmed."""

    thread_id: str
    start: float = field(default_factory=time.monotonic)
    end: float = 0
    written: dict[str, float] = field(default_factory=dict)
    """When each message and reply was first sent, by its ticket."""
    interrupted_ticket: str | None = None
    """The payment of a turn that was under way, and that must stop before its next model call."""

    def extend(self, sent_at: float) -> None:
        """Note an action of the holder's that was confirmed. It cannot have been stored before it was sent."""
        self.end = sent_at + HOLD_SECONDS


class StaffReply(NamedTuple):
    thread_id: str
    text: str
    is_accepted: bool


class Event(NamedTuple):
    """A webhook's type, and what it is about: a request's id, a call's key, a run's id, or a handoff's reason."""

    type: str
    subject: str


@dataclass
class DeskRecords:
    reviews: dict[str, Review] = field(default_factory=dict)
    """By the request's id."""
    taken_back: set[str] = field(default_factory=set)
    """The payments whose customers did something that may withdraw a request."""
    holds: list[Hold] = field(default_factory=list)
    replies: list[StaffReply] = field(default_factory=list)
    events: dict[str, Event] = field(default_factory=dict)
    """The webhooks that were accepted, by their `webhook-id`."""

    def note_request(self, shown: dict[str, Any]) -> Review:
        """Record a request as it was shown, unless a newer revision has been seen."""
        review = self.reviews.setdefault(shown["id"], Review(shown))
        if shown["revision"] >= review.shown["revision"]:
            review.shown = shown
        return review
