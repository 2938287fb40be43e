"""What the users and the receiver write down. None of it comes from Treadle's own tables."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

Json = dict[str, Any]

_MARK = re.compile(r"~(u\d+)~")


def mark(user: str) -> str:
    """It is in all that a user writes, so that their data can be recognised wherever it turns up."""
    return f"~{user}~"


def owners(text: str) -> set[str]:
    return set(_MARK.findall(text))


class Effect(NamedTuple):
    user: str
    ticket: str
    """Names one call of one turn."""
    amount: int


@dataclass
class Turn:
    ticket: str
    text: str
    answer: str | None
    """What the model says in the end, unless it is scripted to misbehave."""
    asks: bool = False
    run_id: str | None = None
    """Set once a server has accepted it."""
    cancels: set[str] = field(default_factory=set)
    """What its user asked for: interrupt, rollback."""
    answered: bool = False
    """Every question of the turn was answered, by runs that were left to finish."""
    run: Json | None = None
    """The run as it is in the end. None if it is gone."""


@dataclass
class Conversation:
    id: str
    user: str
    turns: list[Turn] = field(default_factory=list)
    messages: list[Json] = field(default_factory=list)
    """The thread as it is in the end."""
    stuck: str | None = None


@dataclass
class Records:
    conversations: list[Conversation] = field(default_factory=list)
    allowed: set[Effect] = field(default_factory=set)
    """Asked for by a whole reply and needing no approval, or approved with just these arguments."""
    effects: list[Effect] = field(default_factory=list)
    leaks: list[str] = field(default_factory=list)
    surprises: list[str] = field(default_factory=list)
    """What the API's documentation rules out, though it breaks none of the promises."""
    tally: Counter[str] = field(default_factory=Counter)
