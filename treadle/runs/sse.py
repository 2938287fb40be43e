"""The encoding of LangGraph's stream chunks as the server-sent events that its clients expect."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

import pydantic_core
from langchain_core.messages import AIMessageChunk, BaseMessage, BaseMessageChunk, message_chunk_to_message
from langgraph.types import Interrupt, Send

from treadle.host import interrupts
from treadle.runs import debug_events
from treadle.state.values import to_json

EVENT_SEPARATOR = b"\n\n"

_REPEATED_METADATA_BYTES = 2000
_OWN_METADATA = ("langgraph_", "ls_", "checkpoint_", "treadle_")  # A client cannot set keys with these prefixes.
_PIECES_PER_SKIP = 100


def encode_json(data: Any) -> bytes:
    """Encode any value as JSON, falling back on its `repr` if nothing better works."""
    try:
        return pydantic_core.to_json(data, fallback=_as_data, inf_nan_mode="null", bytes_mode="base64")
    except ValueError:  # It holds a lone surrogate, or contains itself.
        try:
            return json.dumps(to_json(data)).encode()
        except ValueError:
            return json.dumps(ascii(data)).encode()


def _as_data(value: object) -> Any:
    if isinstance(value, Send):
        return {"node": value.node, "input": value.arg}
    return str(value)


def encode_event(name: str, data: Any) -> bytes:
    """Encode an event, with no id yet. JSON has no raw line break, so no text can forge another event."""
    return b"event: %s\ndata: %s" % (name.encode(), encode_json(data))


def with_id(encoded: bytes, event_id: int | str) -> bytes:
    """Complete an encoded event, so that it can be sent."""
    return b"%s\nid: %s%s" % (encoded, str(event_id).encode(), EVENT_SEPARATOR)


def stream_mode_of(encoded: bytes) -> str:
    """Return the stream mode that a client asks for to get this event."""
    first_line = encoded[: encoded.index(b"\n")].decode()
    name, _, _namespace = first_line.removeprefix("event: ").partition("|")
    if name == "messages":
        return "messages-tuple"
    return name.partition("/")[0]


class ChunkEncoder:
    """Turns the chunks of one attempt into the events of the stream modes that its client asked for."""

    def __init__(self, modes: list[str], *, group_approvals: bool = False) -> None:
        self._modes = modes
        self._group_approvals = group_approvals
        self._held_back: list[Interrupt] = []
        self._interrupts: dict[str, Any] = {}
        self._partial_messages: dict[str | None, Any] = {}
        self._piece_counts: Counter[str | None] = Counter()
        self._unsent_pieces: Counter[str | None] = Counter()
        self._repeated_metadata: dict[str | None, dict[str, Any]] = {}
        self._current_reply_id: str | None = None

    @property
    def graph_modes(self) -> list[str]:
        """LangGraph's own names for the modes. It needs at least one."""
        return sorted({mode.removesuffix("-tuple") for mode in self._modes} - {"events"}) or ["custom"]

    def encode(self, chunk: tuple[Any, ...]) -> Iterator[bytes]:
        """Yield the events of a chunk, which is `(mode, data)`, or `(namespace, mode, data)` with subgraphs."""
        mode, data = chunk[-2:]
        suffix = ""
        if len(chunk) > 2:
            suffix = "".join(f"|{part}" for part in chunk[0])

        if mode != "messages" or not isinstance(data[0], BaseMessageChunk):
            yield from self._encode_unsent()
        if mode == "messages":
            if "messages-tuple" in self._modes:
                yield encode_event(f"messages{suffix}", self._without_large_repeats(*data))
            if "messages" in self._modes:
                yield from self._encode_whole_message(*data)
        elif mode in self._modes:
            if mode == "values" and not suffix and isinstance(data, dict):
                data = self._with_all_interrupts(data)
            elif mode == "updates" and not suffix and self._group_approvals and data.get("__interrupt__"):
                self._held_back += data["__interrupt__"]  # A group is complete only when its run ends.
                return
            elif mode == "tools":
                data = _without_error_text(data)
            elif mode == "events" and "error" in data["data"]:
                data = _with_error_name_only(data)
            elif mode in debug_events.MODES:
                data = debug_events.for_client(mode, data)
            yield encode_event(mode + suffix, data)

    def encode_end(self) -> Iterator[bytes]:
        """Yield the events that were held back until the run had ended."""
        yield from self._encode_unsent()
        if self._held_back:
            yield encode_event("updates", {"__interrupt__": interrupts.grouped(self._held_back)})

    def starts_reply(self, chunk: tuple[Any, ...]) -> bool:
        """Return whether this is a reply's first text, which a person is waiting for."""
        mode, data = chunk[-2:]
        if mode != "messages":
            return False
        message = data[0]
        if type(message) is not AIMessageChunk or not message.content or message.id == self._current_reply_id:
            return False
        self._current_reply_id = message.id
        return True

    def _without_large_repeats(self, message: BaseMessage, metadata: dict[str, Any]) -> tuple[BaseMessage, Any]:
        """Return a piece with its metadata. Only a message's first and last pieces have the large values."""
        if not isinstance(message, BaseMessageChunk) or _is_last_piece(message):
            return message, metadata
        if message.id in self._repeated_metadata:
            return message, self._repeated_metadata[message.id]
        self._repeated_metadata[message.id] = _small_part(metadata)
        return message, metadata

    def _with_all_interrupts(self, values: Any) -> Any:
        """Add the earlier interrupts. LangGraph gives each in a chunk of its own, and a client keeps only the last."""
        for interrupt in values.get("__interrupt__", ()):
            self._interrupts[interrupt.id] = interrupt
        if not self._interrupts:
            return values
        if self._group_approvals:
            return values | {"__interrupt__": interrupts.grouped(self._interrupts.values())}
        return values | {"__interrupt__": interrupts.in_order(self._interrupts.values())}

    def _encode_whole_message(self, message: BaseMessage, metadata: dict[str, Any]) -> Iterator[bytes]:
        """Yield the events of the older mode `messages`, in which each has all of the message so far."""
        earlier = self._partial_messages.get(message.id)
        if earlier is None:
            yield encode_event("messages/metadata", {message.id: {"metadata": metadata}})
        if not isinstance(message, BaseMessageChunk):
            yield encode_event("messages/complete", [message])
            return
        if earlier is not None:
            message = earlier + message
        self._partial_messages[message.id] = message
        # Sending a long reply again for each piece would cost the square of its length.
        self._piece_counts[message.id] += 1
        self._unsent_pieces[message.id] += 1
        has_grown_enough = self._unsent_pieces[message.id] >= self._piece_counts[message.id] // _PIECES_PER_SKIP
        if has_grown_enough or _is_last_piece(message):
            yield from self._encode_unsent()

    def _encode_unsent(self) -> Iterator[bytes]:
        """Yield each message that has grown since its last `messages/partial` event."""
        for message_id in self._unsent_pieces:
            yield encode_event("messages/partial", [message_chunk_to_message(self._partial_messages[message_id])])
        self._unsent_pieces.clear()


def _is_last_piece(message: BaseMessage) -> bool:
    return getattr(message, "chunk_position", None) == "last"


def _small_part(metadata: dict[str, Any]) -> dict[str, Any]:
    """Return LangGraph's own metadata, and as much of the rest as is cheap to repeat."""
    kept = {}
    room = _REPEATED_METADATA_BYTES
    for key, value in metadata.items():
        size = len(encode_json({key: value}))
        if key.startswith(_OWN_METADATA) or key in ("run_id", "thread_id"):
            kept[key] = value
        elif size <= room:
            kept[key] = value
            room -= size
    return kept


def _with_error_name_only(event: dict[str, Any]) -> dict[str, Any]:
    """Replace the exception in one of LangChain's events with its name, since its text may hold a secret."""
    name = debug_events.exception_name(event["data"]["error"])
    return event | {"data": event["data"] | {"error": name}}


def _without_error_text(data: Any) -> Any:
    """Replace the text of a tool's exception, which may hold a secret."""
    if data.get("event") == "tool-error":
        return data | {"message": "The call did not succeed. Its result says more."}
    return data
