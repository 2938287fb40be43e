"""What a tool's function returned, before LangChain has turned it into a message."""

import functools
from collections.abc import Awaitable, Callable
from typing import Any

from langchain_core.messages import ToolMessage
from langgraph.types import Command

from treadle import private
from treadle.calls.signature import Signature
from treadle.errors import DefinitionError
from treadle.state.effects import Later
from treadle.state.messages import messages_in
from treadle.state.values import to_json


class Returned:
    """Watches one attempt's function."""

    def __init__(self, signature: Signature) -> None:
        self._signature = signature
        self._raw: Any = None
        self.later: Later | None = None

    @property
    def value(self) -> Any:
        """The result as JSON data, without any artifact or state update."""
        value = self._raw
        if isinstance(value, Command):
            messages = messages_in(private.update_of(value))
            value = next((each for each in messages if isinstance(each, ToolMessage)), None)
        if isinstance(value, ToolMessage):
            value = value.content
        try:
            return to_json(value)
        except Exception:
            return None

    def around(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def watched(*args: Any, **kwargs: Any) -> Any:
            return self._note(function(*args, **kwargs))

        return watched

    def around_async(self, function: Callable[..., Awaitable[Any]]) -> Callable[..., Awaitable[Any]]:
        @functools.wraps(function)
        async def watched(*args: Any, **kwargs: Any) -> Any:
            return self._note(await function(*args, **kwargs))

        return watched

    def _note(self, returned: Any) -> Any:
        has_artifact = self._signature.tool.response_format == "content_and_artifact"
        self._raw = returned
        if has_artifact and isinstance(returned, tuple) and returned:
            self._raw = returned[0]
        if not isinstance(self._raw, Later):
            return returned
        if not self._signature.policy.effect:
            raise DefinitionError(f"{self._signature.tool.name} returned Later, which needs @tool(effect=True).")
        self.later = self._raw
        self._raw = self.later.message
        if has_artifact:
            return self._raw, None
        return self._raw
