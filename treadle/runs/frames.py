"""LangGraph's stream chunks, as the events that its clients expect."""

import json
from collections.abc import Iterator
from typing import Any

import pydantic_core
from langchain_core.messages import AIMessageChunk, BaseMessage, BaseMessageChunk, message_chunk_to_message

from treadle.state.values import to_json

SEPARATOR = b"\n\n"


def dumps(data: Any) -> bytes:
    try:
        return pydantic_core.to_json(data, fallback=str, inf_nan_mode="null", bytes_mode="base64")
    except ValueError:  # a lone surrogate, or a value that contains itself
        try:
            return json.dumps(to_json(data)).encode()
        except ValueError:
            return json.dumps(ascii(data)).encode()


def frame(event: str, data: Any) -> bytes:
    """An event with no id yet. JSON has no raw line break, so no text can forge another."""
    return b"event: %s\ndata: %s" % (event.encode(), dumps(data))


def mode_of(framed: bytes) -> str:
    event = framed[len(b"event: ") : framed.index(b"\n")].decode().partition("|")[0]
    return "messages-tuple" if event == "messages" else event.partition("/")[0]


class Framer:
    def __init__(self, modes: list[str]) -> None:
        self._modes = modes
        self._interrupts: dict[str, Any] = {}
        self._partial: dict[str | None, BaseMessage] = {}
        self._answering: str | None = None

    @property
    def graph_modes(self) -> list[str]:
        """LangGraph's own names for them. It needs at least one."""
        return sorted({mode.removesuffix("-tuple") for mode in self._modes}) or ["custom"]

    def frames(self, chunk: tuple[Any, ...]) -> Iterator[bytes]:
        *outer, mode, data = chunk
        suffix = "".join(f"|{part}" for part in (outer[0] if outer else ()))
        if mode == "messages":
            if "messages-tuple" in self._modes:
                yield frame(f"messages{suffix}", data)
            if "messages" in self._modes:
                yield from self._whole_messages(*data)
        elif mode in self._modes:
            yield frame(mode + suffix, data if suffix and mode == "values" else self._mended(mode, data))

    def begins_answer(self, chunk: tuple[Any, ...]) -> bool:
        """Whether this is a reply's first text, which a person is waiting for."""
        mode, data = chunk[-2:]
        piece = data[0] if mode == "messages" else None
        if type(piece) is not AIMessageChunk or not piece.content or piece.id == self._answering:
            return False
        self._answering = piece.id
        return True

    def _mended(self, mode: str, data: Any) -> Any:
        if mode == "values":
            # LangGraph gives each pause in a chunk of its own, and a client keeps only the last chunk.
            self._interrupts |= {interrupt.id: interrupt for interrupt in data.get("__interrupt__", ())}
            return data | {"__interrupt__": list(self._interrupts.values())} if self._interrupts else data
        if mode == "tools" and data.get("event") == "tool-error":
            return data | {"message": "The call did not succeed. Its result says more."}  # it may hold a secret
        return data

    def _whole_messages(self, message: BaseMessage, metadata: dict[str, Any]) -> Iterator[bytes]:
        """The older mode, in which each event has all of the message so far."""
        earlier: Any = self._partial.get(message.id)
        if earlier is None:
            yield frame("messages/metadata", {message.id: {"metadata": metadata}})
        if not isinstance(message, BaseMessageChunk):
            yield frame("messages/complete", [message])
            return
        self._partial[message.id] = whole = message if earlier is None else earlier + message
        yield frame("messages/partial", [message_chunk_to_message(whole)])
