"""Cut a document into passages, none of which crosses a page or a heading."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from semantic_text_splitter import TextSplitter

from treadle.errors import UnreadableFileError
from treadle.knowledge import limits

_PASSAGE_CHARS = 1000
_OVERLAP_CHARS = 100
_HEADING_CHARS = 100
_COLOUR_CODE = re.compile(r"\x1b\[[\d;]*m")
_SPACE_LIKE = re.compile("[\x00-\x08\x0b-\x1f\x7f\xa0\ufeff]")
# The splitter's time grows with the square of a line's length, so it is given a stretch at a time.
_STRETCH = re.compile("|".join(f".{{1,20000}}{end}" for end in (r"\Z", r"\n\n", r"\n", r"(?:。|\. )", " ", "")), re.S)


@dataclass(frozen=True)
class Passage:
    """A piece of a document's text, with the page or the headings that it is under."""

    text: str
    page: int | None = None
    heading: str | None = None


@dataclass(frozen=True)
class Heading:
    """A heading in a document. Level 1 is the outermost."""

    level: int
    text: str


def under_headings(parts: Iterable[Heading | str]) -> Iterator[Passage]:
    """Yield the text between headings, each section with its trail of headings, such as "Returns > Refunds"."""
    trail: list[Heading] = []
    body: list[str] = []
    # The extra heading closes the last section.
    for part in [*parts, Heading(0, "the end")]:
        if isinstance(part, str):
            body.append(part)
            continue
        title = " ".join(tidy(part.text).split())
        if not title:
            continue
        yield _build_section(trail, "".join(body).strip(), next_level=part.level)
        trail = [heading for heading in trail if heading.level < part.level]
        trail.append(Heading(part.level, title))
        body = []


def _build_section(trail: list[Heading], text: str, *, next_level: int) -> Passage:
    if not trail:
        return Passage(text)
    # A heading is repeated in the text if it would otherwise be lost: it has nothing under it, or is cut short.
    own = trail[-1]
    is_empty = not text and next_level <= own.level
    if is_empty or len(own.text) > _HEADING_CHARS:
        text = f"{own.text}\n\n{text}"
    return Passage(text, heading=" > ".join(heading.text[:_HEADING_CHARS] for heading in trail))


def split(sections: Iterable[Passage]) -> list[Passage]:
    """Split sections into passages: between paragraphs where that fits, or else between sentences or words."""
    splitter = TextSplitter(_PASSAGE_CHARS, overlap=_OVERLAP_CHARS)
    passages: list[Passage] = []
    chars = 0
    for section in sections:
        chars += len(section.text)
        if chars > limits.DOCUMENT_CHARS:
            raise UnreadableFileError(f"It has more than {limits.DOCUMENT_CHARS:,} characters. Split it.", "size")
        for stretch in _STRETCH.findall(tidy(section.text)):
            passages += [replace(section, text=piece) for piece in splitter.chunks(stretch)]
        if len(passages) > limits.DOCUMENT_PASSAGES:
            raise UnreadableFileError(f"It makes more than {limits.DOCUMENT_PASSAGES:,} passages. Split it.", "size")
    return passages


def tidy(text: str) -> str:
    """Remove terminal colour codes and trailing spaces, and turn control characters into spaces."""
    lines = _COLOUR_CODE.sub("", text).splitlines()
    return "\n".join(_SPACE_LIKE.sub(" ", line).rstrip() for line in lines)
