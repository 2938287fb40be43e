"""Reading a chat completion from any OpenAI-compatible server. It does no I/O, and imports no provider's package."""

from treadle.models.assembly.reply import PROVIDER_STATE, ReplyReader

__all__ = ["PROVIDER_STATE", "ReplyReader"]
