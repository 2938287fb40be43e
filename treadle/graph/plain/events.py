"""Making the events of `Thread.stream` from the stream of any graph."""

from typing import Any

from langchain_core.messages import AIMessage, ToolMessage

from treadle.events import Call, Progress, Result
from treadle.graph.chunks import reply_events
from treadle.host.execution import Listener
from treadle.state.messages import current_turn, messages_in, unanswered_calls

OPTIONS = {"stream_mode": ["values", "messages", "custom"], "subgraphs": True}


class EventReader:
    """Reads the chunks of a stream that was opened with `OPTIONS`.

    While a call is open, any text or call comes from within its tool, and is left out.
    """

    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._open_calls: dict[str, Call] = {}

    def read(self, mode: str, data: Any) -> None:
        if mode == "values":
            self._read_values(data)
        elif mode == "custom" and len(self._open_calls) == 1:
            [call] = self._open_calls.values()
            self._listener(Progress(call.id, call.name, data))
        elif mode == "messages" and isinstance(data[0], AIMessage) and not self._open_calls:
            for event in reply_events(data[0]):
                self._listener(event)

    def _read_values(self, values: Any) -> None:
        turn = current_turn(messages_in(values))
        for message in turn:
            if isinstance(message, ToolMessage) and message.tool_call_id in self._open_calls:
                call = self._open_calls.pop(message.tool_call_id)
                self._listener(Result(call.id, call.name, message))
        if self._open_calls:
            return
        for tool_call in unanswered_calls(turn):
            call = Call(str(tool_call["id"]), tool_call["name"], tool_call["args"])
            self._open_calls[call.id] = call
            self._listener(call)
