"""Cut a document into passages, none of which crosses a page or a heading."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from semantic_text_splitter import TextSplitter

from treadle.errors import UnreadableFileError
from treadle.knowledge import limits
from treadle.knowledge.reading.inline import tidy
from treadle.knowledge.reading.structure import Line, Section

_PASSAGE_CHARS = 1000
_OVERLAP_CHARS = 100
_CONTEXT_CHARS = 440
_LEAD_IN_CHARS = 120
# The splitter's time grows with the square of a line's length, so it is given a stretch at a time.
_STRETCH = re.compile("|".join(f".{{1,20000}}{end}" for end in (r"\Z", r"\n\n", r"\n", r"(?:。|\. )", " ", "")), re.S)


@dataclass(frozen=True)
class Passage:
    """A piece of a document's text, with its page, and its headings, slide, or sheet and rows."""

    text: str
    page: int | None = None
    heading: str | None = None


@dataclass
class _Piece:
    text: str
    rows: list[int] = field(default_factory=list)


def split(sections: Iterable[Section]) -> list[Passage]:
    """Split sections into passages: between paragraphs, rows or items where that fits, or else sentences or words."""
    passages: list[Passage] = []
    chars = 0
    for section in sections:
        chars += len(section.text)
        if chars > limits.DOCUMENT_CHARS:
            raise UnreadableFileError(f"It has more than {limits.DOCUMENT_CHARS:,} characters. Split it.", "size")
        for piece in _cut_section(section):
            passages.append(Passage(piece.text, section.page, _cite(section.heading, piece.rows)))
            if len(passages) > limits.DOCUMENT_PASSAGES:
                message = f"It makes more than {limits.DOCUMENT_PASSAGES:,} passages. Split it."
                raise UnreadableFileError(message, "size")
    return passages


def _cut_section(section: Section) -> Iterator[_Piece]:
    """Cut each block. A block's first piece joins the piece before it, if the two fit in a passage."""
    held: _Piece | None = None
    lead_in = ""
    for block in section.blocks:
        if isinstance(block, str):
            pieces: Iterator[_Piece] = map(_Piece, _cut_text(tidy(block), _PASSAGE_CHARS))
            lead_in = _find_lead_in(block)
        else:
            pieces = _cut_lines(block, lead_in)
        for position, piece in enumerate(pieces):
            if held and position == 0:
                added = piece.text
                if isinstance(block, list):
                    added = added.removeprefix(f"{lead_in}\n")
                if len(held.text) + len(added) + 2 <= _PASSAGE_CHARS:
                    held = _Piece(f"{held.text}\n\n{added}", held.rows + piece.rows)
                    continue
            if held:
                yield held
            held = piece
        if isinstance(block, list):
            lead_in = ""
    if held:
        yield held


def _find_lead_in(text: str) -> str:
    """Return the last line if it introduces what follows, as "These cannot be returned:" does."""
    last = text.rpartition("\n")[2].strip()
    if last.rstrip("*_").endswith((":", "：")) and len(last) <= _LEAD_IN_CHARS:
        return last
    return ""


def _cut_text(text: str, chars: int) -> Iterator[str]:
    splitter = TextSplitter(chars, overlap=_OVERLAP_CHARS)
    for stretch in _STRETCH.findall(text):
        yield from splitter.chunks(stretch)


def _cut_lines(lines: list[Line], lead_in: str) -> Iterator[_Piece]:
    """Cut a table or a list between its lines, and begin each piece with its first line's context."""
    piece: _Piece | None = None
    shown: set[str] = set()
    for line in lines:
        rows = [line.row] if line.row else []
        needed = [text for text in (lead_in, *line.context) if text]
        added = "\n".join([*_shorten([text for text in needed if text not in shown]), line.text])
        if piece and len(piece.text) + len(added) < _PASSAGE_CHARS:
            piece.text += f"\n{added}"
            piece.rows += rows
            shown.update(needed, [line.text])
            continue
        if piece:
            yield piece
        context = "".join(f"{text}\n" for text in _shorten(needed))
        room = _PASSAGE_CHARS - len(context)
        texts = [line.text]
        if len(line.text) > room:
            texts = list(_cut_text(line.text, room))
        yield from (_Piece(context + text, rows) for text in texts[:-1])
        piece = _Piece(context + texts[-1], list(rows))
        shown = {*needed, line.text}
    if piece:
        yield piece


def _shorten(context: list[str]) -> list[str]:
    """Make the context leave room for its lines. The nearest is kept first, and is never cut inside a number."""
    kept: list[str] = []
    room = _CONTEXT_CHARS
    for text in reversed(context):
        if len(text) >= room:
            beginning = text[: max(0, room - 2)].rstrip("0123456789.,")
            return [f"{beginning}…", *kept] if beginning else kept
        kept.insert(0, text)
        room -= len(text) + 1
    return kept


def _cite(heading: str | None, rows: list[int]) -> str | None:
    if not rows:
        return heading
    cited = f"rows {rows[0]}-{rows[-1]}"
    if rows[0] == rows[-1]:
        cited = f"row {rows[0]}"
    return ", ".join(filter(None, [heading, cited]))
