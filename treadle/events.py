"""The events of `Thread.stream`. Tell them apart with `match`, or by `type`."""

from dataclasses import dataclass, field
from typing import Any, Literal

from langchain_core.messages import ToolMessage

from treadle.state.turn import Turn

__all__ = ["Call", "End", "Event", "Progress", "Reasoning", "Result", "Text"]


@dataclass(frozen=True)
class Text:
    """A piece of the agent's reply."""

    text: str
    type: Literal["text"] = field(default="text", init=False, repr=False)


@dataclass(frozen=True)
class Reasoning:
    """A piece of the model's thinking."""

    text: str
    type: Literal["reasoning"] = field(default="reasoning", init=False, repr=False)


@dataclass(frozen=True)
class Call:
    """A tool call begins. One that pauses for approval begins again when it is resumed."""

    id: str
    name: str
    args: dict[str, Any]
    type: Literal["call"] = field(default="call", init=False, repr=False)


@dataclass(frozen=True)
class Progress:
    """The tool of call `id` wrote `data` to its stream writer."""

    id: str
    name: str
    data: Any
    type: Literal["progress"] = field(default="progress", init=False, repr=False)

    @property
    def message(self) -> str:
        said = self.data.get("message") if isinstance(self.data, dict) else self.data
        return said if isinstance(said, str) else ""

    @property
    def done(self) -> float | None:
        return self._number("done")

    @property
    def total(self) -> float | None:
        return self._number("total")

    def _number(self, key: str) -> float | None:
        value = self.data.get(key) if isinstance(self.data, dict) else None
        return value if isinstance(value, int | float) and 0 <= value < float("inf") else None


@dataclass(frozen=True)
class Result:
    """Call `id` has ended. `message` holds its content, status and artifact."""

    id: str
    name: str
    message: ToolMessage
    type: Literal["result"] = field(default="result", init=False, repr=False)


@dataclass(frozen=True)
class End:
    """The last event: the turn has finished, or paused for approval."""

    turn: Turn
    type: Literal["end"] = field(default="end", init=False, repr=False)


Event = Text | Reasoning | Call | Progress | Result | End
