"""What the users and the receiver write down. None of it comes from Treadle's own tables."""

import functools
import math
import re
import time
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from benchmarks.fault_run.desk.records import DeskRecords
from benchmarks.fault_run.later.records import LaterRecords

Json = dict[str, Any]

_MARK = re.compile(r"~(u\d+)~")


def mark(user: str) -> str:
    """Return the mark that is in all that a user writes, by which their data is recognised wherever it turns up."""
    return f"~{user}~"


def owners(text: str) -> set[str]:
    return set(_MARK.findall(text))


def moment_of(timestamp: str) -> float:
    """Return a time that PostgreSQL gave, on the clock of the records."""
    return datetime.fromisoformat(timestamp).timestamp() + _clock_offset()


@functools.cache
def _clock_offset() -> float:
    return time.monotonic() - time.time()


def update_in(message: Json) -> Json | None:
    """Return the thread update that a message stands for, if it stands for one."""
    return message.get("response_metadata", {}).get("update")


def said_in(messages: list[Json]) -> list[str]:
    """Return the user's own words. In a hand-built graph, an update has their message's type too."""
    return [message["content"] for message in messages if message["type"] == "human" and not update_in(message)]


@dataclass
class Period:
    """A stretch of time, which begins when it is made."""

    start: float = field(default_factory=time.monotonic)
    end: float = math.inf

    def close(self, *, after: float = 0) -> None:
        self.end = time.monotonic() + after

    def overlaps(self, other: "Period") -> bool:
        return self.start <= other.end and other.start <= self.end


class Effect(NamedTuple):
    user: str
    ticket: str
    """Names one payment that a user asked for. The model may make several calls for it."""
    amount: int
    call_id: str
    """The model's call that made it, directly or by way of other tools."""


@dataclass
class Question:
    """A request for approval, as its user was shown it."""

    ticket: str
    call_id: str
    shown_amount: int | None
    approved_amount: int | None = None
    """What the newest decision that a server accepted allows. None if that is a rejection, or there is none."""


@dataclass
class Turn:
    ticket: str
    steps: list[Json]
    """What the model is to do before it answers."""
    text: str
    answer: str | None
    """What the model says in the end, unless it is scripted to misbehave."""
    period: Period = field(default_factory=Period)
    run_id: str | None = None
    """Set once a server has accepted it."""
    was_resent: bool = False
    """A request for it went unanswered, and so may still reach a server at any time."""
    cancels: set[str] = field(default_factory=set)
    """What its user asked for: interrupt, rollback."""
    is_waiting: bool = False
    """It asked a question that its user left open, or its user stopped the run that brought an answer."""
    is_replaced: bool = False
    """An edit has taken it off the thread's current branch."""
    error: Json | None = None
    """The error with which one of its runs ended."""
    is_run_stored: bool = False
    """Whether its run is still listed in the end."""


@dataclass
class Conversation:
    id: str
    user: str
    inherited: list[str] = field(default_factory=list)
    """If it is a copy, the user's messages that the original had."""
    copied_at: str | None = None
    turns: list[Turn] = field(default_factory=list)
    messages: list[Json] = field(default_factory=list)
    """The thread as it is in the end."""
    runs: list[Json] = field(default_factory=list)
    updates: list[Json] = field(default_factory=list)
    """Its thread updates, as clients are sent them."""
    untold: list[str] = field(default_factory=list)
    """The updates for which the agent still owed a turn when the closing message was sent."""
    was_left_paused: bool = False
    """It still waited for its user's own answer then."""
    is_retired: bool = False
    """Its user goes on in another thread, because a request of staff's may yet arrive in this one."""
    is_left_to_schedule: bool = False
    """Its user goes on in another thread, so as not to cancel a cron's run or a delayed one."""
    stuck: str | None = None

    @property
    def own_updates(self) -> list[Json]:
        """Its updates, less those that came with it when it was copied."""
        if self.copied_at is None:
            return self.updates
        return [each for each in self.updates if moment_of(each["created_at"]) > moment_of(self.copied_at)]


def results_in(thread: Conversation, tools: Collection[str]) -> Iterator[tuple[Json, Json]]:
    """Yield each call of one of these tools, with what the thread says of it."""
    made = {call["id"]: call for message in thread.messages for call in message.get("tool_calls", ())}
    for message in thread.messages:
        call = made.get(message.get("tool_call_id"))
        if call and call["name"] in tools:
            yield call, message


@dataclass
class Records:
    conversations: list[Conversation] = field(default_factory=list)
    needs_no_approval: dict[str, int] = field(default_factory=dict)
    """The small amounts that a whole reply asks for, by ticket."""
    questions: dict[str, Question] = field(default_factory=dict)
    """By interrupt id."""
    effects: list[Effect] = field(default_factory=list)
    receipts: dict[str, float] = field(default_factory=dict)
    """When the receiver first answered each call."""
    shown_to_model: dict[str, float] = field(default_factory=dict)
    """When the model was first sent each message, reply of staff's, outcome, reminder and receipt."""
    desk: DeskRecords = field(default_factory=DeskRecords)
    later: LaterRecords = field(default_factory=LaterRecords)
    outages: list[Period] = field(default_factory=list)
    """The faults of the processes, PostgreSQL and the network."""
    deploys: list[Period] = field(default_factory=list)
    context_deploys: list[Period] = field(default_factory=list)
    """The deploys that renamed a field of `Context`."""
    worker_losses: list[Period] = field(default_factory=list)
    """Each time that a worker was dead, paused or cut off, so that the other could take it for crashed."""
    leaks: list[str] = field(default_factory=list)
    false_readiness: list[str] = field(default_factory=list)
    surprises: list[str] = field(default_factory=list)
    """What the API's documentation rules out, though it breaks none of the promises."""
    tally: Counter[str] = field(default_factory=Counter)

    def has_renamed_context(self, period: Period) -> bool:
        """Whether a deploy in this time renamed a field of `Context`. Nothing is done under a context from before."""
        return any(deploy.overlaps(period) for deploy in self.context_deploys)
