"""The timed pieces of work in a thread, from which usage, timelines and traces are made."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any, Literal

from treadle.state.model import Model
from treadle.state.money import Cost
from treadle.state.turn import Usage

Kind = Literal["agent", "model", "tool"]
Result = Literal[
    "running",
    "succeeded",
    "failed",
    "paused",  # It waits for a person.
    "cancelled",  # It was stopped, or handed over to another worker.
    # Only a tool's call has the rest.
    "unknown",  # Its effect may or may not have happened.
    "missing",  # There is no tool of that name.
    "invalid",  # The tool's schema refused its arguments.
    "refused",  # A check or a middleware kept it from running.
    "rejected",  # A person did.
    "replayed",  # The ledger had its result, so it did not run again.
    "queued",  # It will run in the background, as an operation of its own.
    "waiting",  # It has started, and its result comes later.
]
FAILURES: tuple[Result, ...] = ("failed", "unknown", "missing", "invalid")
"""The results that show a fault, and not a rule or a person at work."""


@dataclass(eq=False)
class Operation:
    """One execution of an agent, one request to a model, or one call of a tool."""

    kind: Kind
    name: str = ""
    """The agent's, the model's or the tool's."""
    provider: str = ""
    """A model's provider, as LangChain names it."""
    call_id: str | None = None
    """The id that the model gave to a tool call."""
    run_id: str | None = None
    """The run that an agent's execution belongs to. Each attempt at one run has the same."""
    begins_turn: bool = False
    """Whether that run begins a turn, and does not go on with one or make a call outside any."""
    usage: Usage = field(default_factory=Usage)
    """The tokens of a request to a model."""
    cost: Decimal | None = None
    """What a request to a model cost, in the currency of `Database.prices`. None is unknown."""
    address: str | None = field(default=None, repr=False)
    """A model's address, as `Model` has it. It may hold a password, so it is never stored or shown."""
    result: Result = "running"
    started_at: datetime = field(default_factory=lambda: datetime.now(UTC))
    seconds: float = 0
    _began: float = field(default_factory=time.monotonic, repr=False)

    # The rest is only for its span, and is never stored.
    key: str | None = None
    """A tool call's idempotency key."""
    approval: str | None = None
    """How a tool call's approval stands, if it was put to a person."""
    has_no_tool: bool = False
    """Whether a call names no tool that exists, so that its name is text of the model's own."""
    given: Any = field(default=None, repr=False)
    """An agent's input, a model's messages or a call's arguments. It is dropped when the operation ends."""
    returned: Any = field(default=None, repr=False)
    """A model's reply or a call's result. It is dropped too."""
    end_span: Callable[[BaseException | None], None] | None = field(default=None, repr=False)

    @property
    def model(self) -> Model:
        return Model(self.provider, self.name, self.address)

    def name_model(self, model: Model) -> None:
        self.provider = model.provider
        self.name = model.name
        self.address = model.address

    def begin(self) -> None:
        """Count its time from now. An execution's operation is made before its thread is free."""
        self.started_at = datetime.now(UTC)
        self._began = time.monotonic()

    def end(self, result: Result) -> None:
        """Note how and when it ended, unless it has ended already."""
        if self.result == "running":
            self.result = result
            self.seconds = time.monotonic() - self._began
            if self.kind == "model" and result != "succeeded" and not self.usage.total_tokens:
                self.cost = Decimal(0)  # A request that was refused costs nothing.


def total_usage(operations: Iterable[Operation]) -> Usage:
    return sum((operation.usage for operation in operations), Usage())


def total_cost(operations: Iterable[Operation], currency: str) -> Cost:
    """Return what the requests to models cost. One that is still running has no cost yet."""
    costs = [each.cost for each in operations if each.kind == "model" and each.result != "running"]
    return Cost(sum(filter(None, costs), Decimal(0)), currency, is_complete=None not in costs)
