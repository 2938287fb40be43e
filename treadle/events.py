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
    """The start of a tool call. A call that pauses for approval starts again when it is resumed."""

    id: str
    name: str
    args: dict[str, Any]
    type: Literal["call"] = field(default="call", init=False, repr=False)


@dataclass(frozen=True)
class Progress:
    """A report from a running call. `data` is what the tool of call `id` wrote to its stream writer."""

    id: str
    name: str
    data: Any
    type: Literal["progress"] = field(default="progress", init=False, repr=False)

    @property
    def message(self) -> str:
        """The report's text: `data` itself if it is a string, or its "message". Otherwise, an empty string."""
        message = self.data
        if isinstance(message, dict):
            message = message.get("message")
        if isinstance(message, str):
            return message
        return ""

    @property
    def done(self) -> float | None:
        """How much of the work is done, if `data` has a valid number under "done"."""
        return self._number("done")

    @property
    def total(self) -> float | None:
        """How much work there is in all, if `data` has a valid number under "total"."""
        return self._number("total")

    def _number(self, key: str) -> float | None:
        if not isinstance(self.data, dict):
            return None
        value = self.data.get(key)
        if isinstance(value, int | float) and 0 <= value < float("inf"):
            return value
        return None


@dataclass(frozen=True)
class Result:
    """The end of call `id`. `message` holds its content, status and artifact."""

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
