"""Putting a page's characters together into lines."""

import re
from itertools import groupby

from treadle.knowledge.reading import inline
from treadle.knowledge.reading.pdf.annotations import Entry
from treadle.knowledge.reading.pdf.geometry import Span

MARKER = re.compile(r"[•◦▪■●○·*–-]|\(?(?:\d{1,3}(?:\.\d+)*|[a-zA-Z]|[ivx]+)[.)]|[一二三四五六七八九十]+、|第.{1,5}条")
"""The bullet or number of a list's item."""
_WIDEST_SPACE = 1.1  # This and the other distances are in font sizes.
_NARROWEST_SPACE = 0.2
_BROKEN_WORD = re.compile(r"(?<![\w-])([\w-]*[^\W_])-\n(\w+)")

TextLine = list[Span]
"""The stretches of text on one line, between which there are wide spaces."""


def to_lines(characters: list[Span]) -> list[TextLine]:
    lines: list[list[list[Span]]] = []
    for character in characters:
        if not lines or not character.shares_line_with(lines[-1][-1][-1]):
            lines.append([[character]])
        elif _distance(lines[-1][-1][-1], character) > _WIDEST_SPACE:
            lines[-1].append([character])
        else:
            lines[-1][-1].append(character)
    joined = ([span for span in map(_join, line) if span.text] for line in lines)
    return [_attach_marker(line) for line in joined if line]


def _as_printed(entry: Entry) -> Span:
    """Return a form's value as if it were printed in its field."""
    size = min(10.0, entry.box.height)
    baseline = max(entry.box.middle[1] - size / 3, entry.box.top - 1.5 * size)
    return Span(f" {inline.one_line(entry.text)} ", entry.box.left, entry.box.right, baseline, size)


def fill_in(characters: list[Span], entry: Entry) -> None:
    """Put a form's value where it stands on its line, or else under the nearest line above, with its field's name."""
    value = _as_printed(entry)
    beside = [at for at, character in enumerate(characters) if character.shares_line_with(value)]
    before = [at for at in beside if characters[at].middle[0] < value.left]
    if before:
        at = max(before, key=lambda at: characters[at].right) + 1
        previous = characters[at - 1]
        value.left = previous.right
        value.baseline = previous.baseline
        value.size = previous.size
    elif beside:
        at = beside[0]
    else:
        above = [at for at, character in enumerate(characters) if character.baseline > value.baseline]
        at = max(above, key=lambda at: (-characters[at].baseline, at), default=-1) + 1
        if entry.name:
            value.text = f"{entry.name}:{value.text}"
    characters.insert(at, value)


def join_broken_words(text: str) -> str:
    """Join the words that a line's end breaks. A code such as AB-1234, or a known compound, keeps its hyphen."""

    def join_halves(found: re.Match[str]) -> str:
        start, end = found.groups()
        is_word = start.isalpha() and start[-1].islower() and end.isalpha() and end.islower()
        if is_word and f"{start}-{end}" not in text:
            return start + end
        return f"{start}-{end}"

    return _BROKEN_WORD.sub(join_halves, text)


def _distance(first: Span, second: Span) -> float:
    return max(second.left - first.right, first.left - second.right) / max(first.size, second.size)


def _join(characters: list[Span]) -> Span:
    main = max(characters, key=lambda character: round(character.size, 1))
    pieces = []
    for at, character in enumerate(characters):
        previous = characters[max(0, at - 1)]
        is_apart = _distance(previous, character) > _NARROWEST_SPACE or abs(previous.size - character.size) > 1
        pieces.append((_height(character, main), inline.GAP + character.text if is_apart else character.text))
    text = ""
    for height, group in groupby(pieces, key=lambda piece: piece[0]):
        piece = "".join(content for _, content in group)
        if height > 0:
            piece = inline.raised(piece.lstrip(inline.GAP))
        elif height < 0:
            piece = inline.lowered(piece)
        text += piece
    # PDFium gives a character beyond U+FFFF in two halves.
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    left, right = min(each.left for each in characters), max(each.right for each in characters)
    return Span(inline.one_line(text), left, right, main.baseline, main.size)


def _height(character: Span, main: Span) -> int:
    """Return 1 for a superscript, -1 for a subscript, and otherwise 0."""
    rise = (character.baseline - main.baseline) / main.size
    if character.size > 0.9 * main.size or -0.07 < rise < 0.15:
        return 0
    return 1 if rise > 0 else -1


def _attach_marker(line: TextLine) -> TextLine:
    if len(line) != 2 or not MARKER.fullmatch(line[0].text):
        return line
    marker, item = line
    return [Span(f"{marker.text} {item.text}", marker.left, item.right, item.baseline, item.size)]
