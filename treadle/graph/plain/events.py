"""Making the events of `Thread.stream` from the stream of any graph."""

from typing import Any

from langchain_core.messages import AIMessage, ToolMessage

from treadle.events import Call, Progress, Result, Text
from treadle.graph.chunks import reply_events
from treadle.host.execution import Listener
from treadle.state.messages import current_turn, messages_in, unanswered_calls

OPTIONS = {"stream_mode": ["values", "messages", "custom"], "subgraphs": True}


class ChunkReader:
    """Reads the chunks of a stream that was opened with `OPTIONS`.

    While a call is open, any text or call comes from within its tool, and is left out.
    """

    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._open_calls: dict[str, Call] = {}
        self._speaking: AIMessage | None = None

    def read(self, mode: str, data: Any) -> None:
        if mode == "values":
            self._read_values(data)
        elif mode == "custom" and len(self._open_calls) == 1:
            [call] = self._open_calls.values()
            self._listener(Progress(call.id, call.name, data))
        elif mode == "messages" and isinstance(data[0], AIMessage) and not self._open_calls:
            self._read_reply(data[0])

    def _read_reply(self, piece: AIMessage) -> None:
        """Emit a piece of a reply. Replies with no call between them are parted as they are in `Turn.text`."""
        if piece.text:
            if self._speaking and self._speaking.id != piece.id:
                self._listener(Text("\n\n"))
            self._speaking = piece
        for event in reply_events(piece):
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
            self._speaking = None
            self._listener(call)
