"""A run's stream, in the shape that its caller asked LangGraph for."""

from collections.abc import Callable
from typing import Any

from treadle.host.adapter import HostedGraph
from treadle.host.execution import Invocation


class OutputStream:
    """Filters LangGraph's chunks through the graph's adapter, and passes them on."""

    def __init__(self, hosted: HostedGraph, invocation: Invocation, emit: Callable[[Any], None]) -> None:
        requested = invocation.options.get("stream_mode") or hosted.graph.stream_mode
        if isinstance(requested, str):
            self.modes = [requested]
        else:
            self.modes = list(requested)
        self._names_modes = isinstance(requested, list)
        self._is_v2 = invocation.options.get("version") == "v2"
        self._has_subgraphs = bool(invocation.options.get("subgraphs"))
        self._adapter = hosted.adapter
        self._thread_id = invocation.thread_id
        self._emit = emit

    def is_pause(self, chunk: Any) -> bool:
        """Whether the chunk reports an interrupt."""
        _, data = self._mode_and_data(chunk)
        return isinstance(data, dict) and "__interrupt__" in data

    def send(self, chunk: Any) -> None:
        """Pass on a chunk of a stream that was opened with the list `modes`, and so names its mode."""
        mode, data = self._mode_and_data(chunk)
        if not self._adapter.is_streamed(mode, data, self._thread_id):
            return
        if self._is_v2 or self._names_modes:
            self._emit(chunk)
        elif self._has_subgraphs:
            self._emit((chunk[0], data))
        else:
            self._emit(data)

    def add(self, mode: str, data: Any) -> None:
        """Add an item of the host's own to the stream, if the caller asked for that mode."""
        if mode not in self.modes:
            return
        if self._is_v2:
            self.send({"type": mode, "ns": (), "data": data})
        elif self._has_subgraphs:
            self.send(((), mode, data))
        else:
            self.send((mode, data))

    def _mode_and_data(self, chunk: Any) -> tuple[str, Any]:
        if self._is_v2:
            return chunk["type"], chunk["data"]
        return chunk[-2], chunk[-1]
