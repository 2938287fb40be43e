"""What a turn gives back, and the answers that a pending call takes."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from datetime import datetime
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage, ToolMessage

from treadle.state.money import Cost
from treadle.state.values import to_json


@dataclass(frozen=True)
class Pending:
    """A call that waits for a person. Answer it by `id`, in `Thread.resume`."""

    id: str
    name: str
    args: dict[str, Any]
    description: str = ""
    call_id: str | None = None
    """The model's call. For a nested call, it is the one within which that was made."""
    expires_at: datetime | None = None
    approver: str | None = None
    """If someone else must decide, the permission that they hold. The thread's owner can then only withdraw it."""


@dataclass(frozen=True)
class Reject:
    """Do not run the call, and tell the model why."""

    reason: str = ""


@dataclass(frozen=True)
class Edit:
    """Run the call with these arguments in place of the model's."""

    args: Mapping[str, Any]
    description: str | None = None
    """The text that `Thread.preview` gave for them. If the preview has changed since, the edit is refused."""


@dataclass(frozen=True)
class Usage:
    """Tokens spent. `cached_tokens` are the input tokens that the provider's cache served."""

    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cached_tokens + other.cached_tokens,
        )

    def plus(self, reply: AIMessage) -> "Usage":
        """Return this usage with a reply's added."""
        spent = reply.usage_metadata
        if not spent:
            return self
        details: Mapping[str, Any] = spent.get("input_token_details") or {}
        # LangChain puts OpenAI's service tier in front of the key.
        cached_tokens = sum(count or 0 for key, count in details.items() if key.endswith("cache_read"))
        # A reply from LangChain's own cache may have no counts.
        return self + Usage(spent.get("input_tokens", 0), spent.get("output_tokens", 0), cached_tokens)


@dataclass(frozen=True)
class Turn:
    """A turn as it stands when `run`, `resume` or `call` returns."""

    thread_id: str
    messages: list[AnyMessage]
    """From the user's message, or the direct call, to the last."""
    pending: list[Pending]
    usage: Usage
    """What this one `run` or `resume` spent."""
    structured: Any = None
    """The answer as the agent's `response_format`. None if the turn is paused, or ended in a notice or a result."""
    output: Any = None
    """For an agent that was made from a graph, what that graph's `invoke` would return."""
    cost: Cost = field(default_factory=Cost)
    """What `usage` cost."""

    @property
    def text(self) -> str:
        """The answer: the last reply, or the result of a tool that ended the turn. Empty while paused."""
        if self.pending or not self.messages:
            return ""
        kind: type[AnyMessage] = AIMessage
        if isinstance(self.messages[-1], ToolMessage):
            kind = ToolMessage
        parts: list[str] = []
        for message in reversed(self.messages):
            if not isinstance(message, kind):
                break
            parts.append(str(message.text))
        return "\n\n".join(filter(None, reversed(parts)))

    def to_dict(self) -> dict[str, Any]:
        """Return the turn as plain JSON data."""
        data = {
            "thread_id": self.thread_id,
            "text": self.text,
            "messages": to_json(self.messages),
            "pending": to_json(self.pending),
            "usage": asdict(self.usage),
            "cost": self.cost.to_dict(),
            "structured": to_json(self.structured),
        }
        if self.output is not None:
            data["output"] = to_json(self.output)
        return data
