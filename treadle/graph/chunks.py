"""Listening to a reply while it streams."""

from collections.abc import AsyncIterator, Iterator
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, AIMessageChunk, ToolCallChunk

from treadle.events import Reasoning, Text
from treadle.graph.execution import ChatExecution
from treadle.graph.view import estimate_tokens_of_bytes
from treadle.state.model import Model
from treadle.state.operations import Operation
from treadle.state.values import clean


def emit_reply(chat: ChatExecution, reply: AIMessage) -> None:
    for event in reply_events(reply):
        chat.emit(event)


def reply_events(reply: AIMessage) -> Iterator[Reasoning | Text]:
    """Yield the reasoning and the text of a reply, or of one piece of it."""
    reasoning = reply.additional_kwargs.get("reasoning_content")
    if not reasoning and isinstance(reply.content, list):
        blocks = (block for block in reply.content_blocks if block["type"] == "reasoning")
        reasoning = "".join(block.get("reasoning", "") for block in blocks)
    if reasoning:
        yield Reasoning(clean(reasoning))
    text = str(reply.text)
    if text:
        yield Text(clean(text))


class ChunkCollector(BaseCallbackHandler):
    """Emits the pieces of a reply, and keeps its calls' arguments as they were really sent."""

    run_inline = True
    ignore_chain = True

    def __init__(self, chat: ChatExecution, operation: Operation, *, is_heard: bool) -> None:
        self.operation = operation
        self._chat = chat
        self._is_heard = is_heard
        self._pieces: list[AIMessageChunk] = []
        self._size = 0

    @property
    def has_begun(self) -> bool:
        return self._size > 0

    @property
    def output_tokens(self) -> int:
        """An estimate of the tokens that have arrived."""
        return estimate_tokens_of_bytes(self._size)

    def on_chat_model_start(self, serialized: Any, *_: Any, **options: Any) -> None:
        """Begin afresh, and name the operation after the model that is really asked, which may be a fallback."""
        self.operation.name_model(Model.of_callback(serialized, options.get("metadata")))
        self._pieces.clear()

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, **_: Any) -> None:
        piece = getattr(chunk, "message", None)
        if not isinstance(piece, AIMessageChunk):
            return
        if piece.tool_call_chunks:
            self._pieces.append(piece)
        texts = [piece.content, piece.additional_kwargs.get("reasoning_content", "")]
        texts += [call["args"] for call in piece.tool_call_chunks]
        self._size += sum(len(str(text).encode(errors="replace")) for text in texts)
        if self._is_heard:
            self._chat.streamed.add(piece.id)
            emit_reply(self._chat, piece)

    def calls(self) -> list[ToolCallChunk]:
        if not self._pieces:
            return []
        first, *rest = self._pieces
        return (first + rest).tool_call_chunks


class StreamingCollector(ChunkCollector):
    """A collector that makes the model stream. LangChain's models do so for a handler that has these two methods."""

    def tap_output_aiter(self, run_id: Any, output: AsyncIterator[Any]) -> AsyncIterator[Any]:
        return output

    def tap_output_iter(self, run_id: Any, output: Iterator[Any]) -> Iterator[Any]:
        return output
