"""Cut a document into passages, none of which crosses a page or a heading."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from semantic_text_splitter import TextSplitter

from treadle.errors import InvalidInputError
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
    text: str
    page: int | None = None
    heading: str | None = None


@dataclass(frozen=True)
class Heading:
    level: int
    text: str


def under_headings(parts: Iterable[Heading | str]) -> Iterator[Passage]:
    """The text between headings, each with its trail, such as "Returns > Refunds"."""
    trail: list[Heading] = []
    body: list[str] = []
    for part in [*parts, Heading(0, "the end")]:
        if isinstance(part, str):
            body.append(part)
        elif title := " ".join(_tidy(part.text).split()):
            text = "".join(body).strip()
            # A heading with nothing under it would be lost, and so would the end of a long one.
            if trail and (len(trail[-1].text) > _HEADING_CHARS or (not text and part.level <= trail[-1].level)):
                text = f"{trail[-1].text}\n\n{text}"
            yield Passage(text, heading=" > ".join(h.text[:_HEADING_CHARS] for h in trail) or None)
            trail = [*(h for h in trail if h.level < part.level), Heading(part.level, title)]
            body = []


def split(sections: Iterable[Passage]) -> list[Passage]:
    """Break between paragraphs where that fits, else between sentences, else between words."""
    splitter = TextSplitter(_PASSAGE_CHARS, overlap=_OVERLAP_CHARS)
    passages: list[Passage] = []
    chars = 0
    for section in sections:
        if (chars := chars + len(section.text)) > limits.DOCUMENT_CHARS:
            raise InvalidInputError(f"It has more than {limits.DOCUMENT_CHARS:,} characters. Split it.")
        for stretch in _STRETCH.findall(_tidy(section.text)):
            passages += [replace(section, text=piece) for piece in splitter.chunks(stretch)]
        if len(passages) > limits.DOCUMENT_PASSAGES:
            raise InvalidInputError(f"It makes more than {limits.DOCUMENT_PASSAGES:,} passages. Split it.")
    return passages


def _tidy(text: str) -> str:
    return "\n".join(_SPACE_LIKE.sub(" ", line).rstrip() for line in _COLOUR_CODE.sub("", text).splitlines())
