"""The facts about a request to a model that decide its price."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self

from langchain_core.messages import AIMessage

from treadle.state.model import Model
from treadle.state.turn import Usage


@dataclass(frozen=True)
class Request:
    """One request to a model, and the tokens that it spent."""

    model: Model
    at: datetime
    usage: Usage
    cache_writes: int = 0
    """The input tokens that were written to the provider's cache."""
    hour_cache_writes: int = 0
    """Those among them that it keeps for an hour."""
    service_tier: str | None = None

    @classmethod
    def of_reply(cls, model: Model, at: datetime, usage: Usage, reply: AIMessage | None) -> Self:
        """Return a request with the details that its reply reports, if it has a reply."""
        if reply is None or not reply.usage_metadata:
            return cls(model, at, usage)
        details: Mapping[str, Any] = reply.usage_metadata.get("input_token_details") or {}
        hour_writes = details.get("ephemeral_1h_input_tokens") or 0
        writes = hour_writes + (details.get("ephemeral_5m_input_tokens") or 0)
        if not writes:
            # LangChain puts OpenAI's service tier in front of the key.
            writes = sum(count or 0 for key, count in details.items() if key.endswith("cache_creation"))
        return cls(model, at, usage, writes, hour_writes, reply.response_metadata.get("service_tier"))
