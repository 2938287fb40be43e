"""Joining the pieces of a reply's tool calls. A piece's index, id and name may each be missing, repeated or reused."""

import json
from dataclasses import dataclass, field
from typing import Any

from treadle.models.failures import StreamError

_MAX_CALLS = 1000


@dataclass
class Piece:
    """One entry in a delta's `tool_calls`."""

    index: int | None
    id: str
    name: str
    arguments: str
    extra_content: Any


@dataclass
class StreamedCall:
    """A call, as far as it has arrived."""

    index: int | None
    id: str = ""
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    extra_content: Any = None
    """What the provider wants back with the call, such as Gemini's thought signature."""
    is_passed_on: bool = False

    def add(self, piece: Piece) -> None:
        self.id = self.id or piece.id
        self.extra_content = piece.extra_content or self.extra_content
        if piece.name.startswith(self.name):
            self.name = piece.name
        else:
            self.name += piece.name
        if piece.arguments:
            self.pieces.append(piece.arguments)

    def arguments(self) -> str:
        """Return the arguments' text. Its pieces are read as repeats only if they do not join into one object."""
        joined = "".join(self.pieces)
        if _is_object(joined):
            return joined
        without_repeats = ""
        for piece in self.pieces:
            if piece.startswith(without_repeats) or without_repeats == "{}":  # Some servers begin with a placeholder.
                without_repeats = piece
            else:
                without_repeats += piece
        if _is_object(without_repeats):
            return without_repeats
        return joined

    def has_object(self) -> bool:
        """Whether its arguments are a whole object."""
        ending = next((piece for piece in reversed(self.pieces) if not piece.isspace()), "")
        return ending.rstrip().endswith("}") and _is_object(self.arguments())

    def is_complete(self) -> bool:
        """Whether its arguments are a whole object, and not a placeholder."""
        return self.has_object() and self.arguments() != "{}"

    def is_continued_by(self, piece: Piece) -> bool:
        """Whether a piece that may be this call's, by its index, is not the start of another call."""
        has_other_id = bool(piece.id and self.id and piece.id != self.id)
        has_other_name = bool(piece.name and self.name and piece.name != self.name)
        if has_other_id and piece.name and self.name:
            return not has_other_name and not self.has_object()
        if has_other_name and self.pieces:
            return False
        if has_other_id:
            return not self.is_complete()  # Some servers give each piece an id of its own.
        if piece.name and piece.arguments.startswith("{") and self.is_complete():
            return piece.arguments == self.arguments()
        return True


class CallAssembler:
    """The calls of one reply."""

    def __init__(self) -> None:
        self.calls: list[StreamedCall] = []

    def add(self, entry: dict[str, Any]) -> None:
        """Add an entry of a delta's `tool_calls`."""
        piece = _read_piece(entry)
        call = self._find_call(piece)
        if call is None:
            if not (piece.id or piece.name or piece.arguments):
                return
            if len(self.calls) >= _MAX_CALLS:
                raise StreamError(f"its reply has over {_MAX_CALLS:,} tool calls")
            call = StreamedCall(piece.index)
            self.calls.append(call)
        call.add(piece)

    def without_repeats(self) -> list[StreamedCall]:
        """Return the calls, but for those that only repeat another, or its header, under the same id or index.

        A header that was taken for a call would run with its tool's default arguments.
        """
        with_arguments = [call for call in self.calls if call.pieces]
        filled_ids = {(call.name, call.id) for call in with_arguments if call.id}
        filled_indexes = {(call.name, call.index) for call in with_arguments}
        distinct: dict[tuple[object, ...], StreamedCall] = {}
        for call in self.calls:
            is_filled_elsewhere = (call.name, call.id) in filled_ids or (call.name, call.index) in filled_indexes
            if call.pieces or not is_filled_elsewhere:
                distinct.setdefault((call.name, call.id or call.index, call.arguments()), call)
        return list(distinct.values())

    def _find_call(self, piece: Piece) -> StreamedCall | None:
        """Return the call that this piece continues, if any."""
        at_index = [call for call in self.calls if piece.index is None or call.index in (None, piece.index)]
        with_id = [call for call in at_index if piece.id and call.id == piece.id]
        candidates = with_id or at_index
        if candidates:
            if candidates[-1].is_continued_by(piece):
                return candidates[-1]
            return None

        # Some servers count pieces in the index, and not calls.
        if not self.calls:
            return None
        last = self.calls[-1]
        repeats_header = piece.id and piece.name == last.name and last.pieces and not last.has_object()
        if piece.name and not repeats_header:
            return None
        if piece.id in ("", last.id) and not last.is_complete():
            return last
        return None


def _read_piece(entry: dict[str, Any]) -> Piece:
    function = entry.get("function")
    if not isinstance(function, dict):
        function = {}
    index = entry.get("index")
    if not isinstance(index, int):
        index = None
    return Piece(
        index=index,
        id=_as_text(entry.get("id")),
        name=_as_text(function.get("name")),
        arguments=_as_text(function.get("arguments")),
        extra_content=entry.get("extra_content"),
    )


def _as_text(value: Any) -> str:
    """Return a field that should be a string as one. Some servers send the arguments as an object."""
    if value is None:
        return ""
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False)


def _is_object(text: str) -> bool:
    try:
        return isinstance(json.loads(text, strict=False), dict)
    except (ValueError, RecursionError):
        return False
