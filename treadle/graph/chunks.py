"""A run's stream, in the shape that its caller asked LangGraph for."""

from collections.abc import Callable
from typing import Any

from treadle.graph.model.call import REPLY_OF


class Chunks:
    def __init__(self, options: dict[str, Any], default_mode: str, thread_id: str, emit: Callable[[Any], None]):
        modes = options.get("stream_mode") or default_mode
        self._named = isinstance(modes, list)
        self._modes = [modes] if isinstance(modes, str) else list(modes)
        self._parts = options.get("version") == "v2"
        self._subgraphs = bool(options.get("subgraphs"))
        self._thread_id = thread_id
        self._emit = emit
        self.options = options | {"stream_mode": self._modes}
        """For `astream`: with a list of modes, every chunk says which it is."""

    def is_pause(self, chunk: Any) -> bool:
        data = chunk["data"] if self._parts else chunk[-1]
        return isinstance(data, dict) and "__interrupt__" in data

    def pass_on(self, chunk: Any) -> None:
        mode, data = (chunk["type"], chunk["data"]) if self._parts else chunk[-2:]
        if mode == "messages" and self._is_aside(data[1]):
            return
        if self._parts or self._named:
            self._emit(chunk)
        else:
            self._emit((chunk[0], data) if self._subgraphs else data)

    def add_custom(self, data: Any) -> None:
        if "custom" in self._modes:
            prefix = ((),) if self._subgraphs else ()
            self.pass_on({"type": "custom", "ns": (), "data": data} if self._parts else (*prefix, "custom", data))

    def _is_aside(self, metadata: dict[str, Any]) -> bool:
        """Whether a tool or a middleware called this model. A client would show its text as the answer."""
        return "ls_model_type" in metadata and metadata.get(REPLY_OF) != self._thread_id
