"""What a case holds. The fields are the keys of its file."""

import json
from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from treadle.state.context import Context

MAX_TURNS = 200

Decision = Literal["approved", "edited", "rejected", "unanswered"]


def _as_text(value: Any) -> Any:
    """Return a number or a truth value as it was written. The reader makes one only where that loses nothing."""
    if isinstance(value, int | float):
        return json.dumps(value)
    return value


def _as_list(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return value
    return [value]


def _as_pattern(value: Any) -> Any:
    if isinstance(value, str):
        return {"tool": value}
    return value


Text = Annotated[str, BeforeValidator(_as_text)]
Word = Annotated[str, Field(min_length=1), BeforeValidator(_as_text)]
Words = Annotated[list[Word], BeforeValidator(_as_list)]


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _without_empty_keys(cls, given: Any) -> Any:
        """A key whose items have all been deleted, such as `calls:`, means its default."""
        if not isinstance(given, dict):
            return given
        return {key: value for key, value in given.items() if value is not None or key not in cls.model_fields}


class RecordedCall(_Part):
    """One call, with what it gave."""

    tool: Word
    args: dict[str, Any] = {}
    ignore: Words = []
    """The arguments that may differ, such as `body` or `address.note`."""
    effect: bool = False
    """Whether it changes something, although its tool may not be marked so."""
    optional: bool = False
    """Whether the agent may leave it out."""
    approval: Decision | None = None
    """What the person decided, if one was asked."""
    approver: Word | None = None
    """The permission of the second person who was asked."""
    warned: bool = False
    """Whether the person was asked because it might be a repeat, which does not show that its tool always asks."""
    edited_args: dict[str, Any] | None = None
    result: Any = None
    artifact: Any = None
    error: Text | None = None
    withheld: bool = False
    """Whether staff saved it, and could see neither its arguments nor its result. It then answers no call."""
    calls: list["RecordedCall"] = []
    """The calls within it, which are made again only if its tool is allowed."""

    @model_validator(mode="after")
    def _check_outcome(self) -> Self:
        if self.result is not None and self.error is not None:
            raise ValueError("A call has a `result` or an `error`, not both")
        if not (self.has_outcome or self.withheld or self.was_stopped):
            raise ValueError('A call needs a `result` or an `error`. Write result: "" for an empty one')
        if (self.approval == "edited") != (self.edited_args is not None):
            raise ValueError("`edited_args` goes with `approval: edited`, and that needs it")
        if self.approver and not self.approval:
            raise ValueError("`approver` goes with `approval`, which says what they decided")
        if self.warned and not self.approval:
            raise ValueError("`warned` goes with `approval`, which says what the person decided")
        return self

    @property
    def has_outcome(self) -> bool:
        return self.result is not None or self.error is not None

    @property
    def was_stopped(self) -> bool:
        """Whether a person was asked, and did not let it run."""
        return self.approval in ("rejected", "unanswered")


class CallPattern(_Part):
    """Any call of a tool that has at least these arguments."""

    tool: Word
    args: dict[str, Any] = {}


Patterns = Annotated[list[Annotated[CallPattern, BeforeValidator(_as_pattern)]], BeforeValidator(_as_list)]


class Expectations(_Part):
    """What must hold of one turn, or of a whole case and its last answer."""

    calls: Patterns = []
    no_calls: Patterns = []
    answer_has: Words = []
    answer_lacks: Words = []


class RecordedUpdate(_Part):
    """A thread update, such as an approver's decision or a late result."""

    kind: Literal["approval", "result", "undo", "reminder", "stopped"]
    text: Text
    tool: Word | None = None
    args: dict[str, Any] = {}
    outcome: Word = "succeeded"
    author: Word | None = None
    edited: bool = False
    reply: bool = True
    """Whether the agent takes a turn for it."""

    @model_validator(mode="after")
    def _check_tool(self) -> Self:
        if self.kind in ("approval", "result", "undo") and self.tool is None:
            raise ValueError(f"An update of the kind {self.kind} needs the `tool` that it is about")
        return self


class RecordedTurn(_Part):
    """What began a turn, and what the agent did."""

    user: Word | None = None
    update: RecordedUpdate | None = None
    input: Any = None
    """The input of a graph that takes more than a message."""
    direct: bool = False
    """Whether the application made the first of the calls, with no model."""
    calls: list[RecordedCall] = []
    resume: list[Any] = []
    """The answers to the graph's own interrupts, in order."""
    answer: Text = ""
    """What the agent said. It is for the reader, and is not compared."""
    expect: Expectations = Expectations()

    @model_validator(mode="after")
    def _check_beginning(self) -> Self:
        beginnings = [self.user is not None, self.update is not None, self.input is not None, self.direct]
        if beginnings.count(True) != 1:
            raise ValueError("A turn begins with exactly one of `user`, `update`, `input` and `direct`")
        if self.direct and not self.calls:
            raise ValueError("A direct turn needs its call in `calls`")
        return self


class Case(_Part):
    """A conversation to play. `str` gives its name, which suits pytest's `ids=`."""

    name: Text = ""
    """By default, its file's."""
    description: Text = ""
    user_id: Word = "customer"
    permissions: Words = []
    timezone: Word = "UTC"
    context: dict[str, Any] = {}
    """The other fields of a subclass of `Context`, or a graph's own context."""
    preferences: dict[str, Any] = {}
    harmless: Words = []
    """Tools that only read, so that it is no regression to call them more, less or otherwise."""
    turns: Annotated[list[RecordedTurn], Field(min_length=1, max_length=MAX_TURNS)]
    calls: list[RecordedCall] = []
    """Calls that may come in any turn."""
    expect: Expectations = Expectations()

    @model_validator(mode="after")
    def _check_caller(self) -> Self:
        Context(self.user_id, permissions=self.permissions, timezone=self.timezone)
        return self

    def __str__(self) -> str:
        return self.name

    def all_calls(self) -> Iterator[RecordedCall]:
        """Yield every recorded call, at any depth."""
        calls = [*(call for turn in self.turns for call in turn.calls), *self.calls]
        for call in calls:
            calls += call.calls
            yield call
