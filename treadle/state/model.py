"""Which model a request goes to."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from treadle.state.values import clean

_MAX_NAME_CHARS = 200

# Other vendors' models are reached through these two clients, so for them the address says who is paid. Each has its
# class's field, its SDK's variable and its default.
_ADDRESSES = {
    "openai": ("openai_api_base", "OPENAI_BASE_URL", "https://api.openai.com/v1"),
    "anthropic": ("anthropic_api_url", "ANTHROPIC_BASE_URL", "https://api.anthropic.com"),
}


@dataclass(frozen=True)
class Model:
    """A model, as far as its price goes."""

    provider: str
    name: str
    address: str | None = None
    """Where it is served, if its provider's name does not settle that. It is empty if the client does not say."""

    @classmethod
    def of_callback(cls, serialized: Mapping[str, Any] | None, metadata: Mapping[str, Any] | None) -> Self:
        """Return the model that LangChain describes to a callback handler as a request begins."""
        metadata = metadata or {}
        provider = clean(str(metadata.get("ls_provider") or ""))[:_MAX_NAME_CHARS]
        name = clean(str(metadata.get("ls_model_name") or ""))[:_MAX_NAME_CHARS]
        if provider not in _ADDRESSES:
            return cls(provider, name)
        arguments = (serialized or {}).get("kwargs")
        if arguments is None:
            return cls(provider, name, "")
        field, variable, default = _ADDRESSES[provider]
        return cls(provider, name, str(arguments.get(field) or os.environ.get(variable) or default))

    def __str__(self) -> str:
        return f"{self.provider}:{self.name}"
