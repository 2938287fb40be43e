"""What every reader makes of a file: sections of paragraphs, lists and tables."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, groupby

from treadle.knowledge.reading.inline import one_line, tidy

_HEADING_CHARS = 100


@dataclass(frozen=True)
class Line:
    """A table's row or a list's item."""

    text: str
    context: tuple[str, ...] = ()
    """What a passage that starts here must repeat: the table's header, or the items that this one is under."""
    row: int | None = None
    """Its number in a sheet."""


Block = str | list[Line]
"""Running text, or the lines of one table or list."""


@dataclass(frozen=True)
class Heading:
    """A heading in a document. Level 1 is the outermost."""

    level: int
    text: str


@dataclass(frozen=True)
class Item:
    """An item of a list, with its bullet or number. It is under the last item of a smaller depth."""

    depth: int
    text: str


Part = Block | Heading | Item


@dataclass(frozen=True)
class Section:
    """The content of one page, sheet or slide, or that under one heading."""

    blocks: list[Block]
    page: int | None = None
    heading: str | None = None

    @property
    def text(self) -> str:
        return "\n\n".join(filter(None, map(_text_of, self.blocks)))


class Trail:
    """The headings that the reader is under."""

    def __init__(self) -> None:
        self.headings: list[Heading] = []

    def enter(self, heading: Heading) -> None:
        self.headings = [outer for outer in self.headings if outer.level < heading.level]
        self.headings.append(Heading(heading.level, one_line(heading.text)))

    @property
    def text(self) -> str | None:
        """Such as "Returns > Refunds"."""
        return " > ".join(heading.text[:_HEADING_CHARS] for heading in self.headings) or None


def under_headings(parts: Iterable[Part]) -> Iterator[Section]:
    """Yield the content between headings, each section with its trail of headings."""
    trail = Trail()
    body: list[Part] = []
    # The extra heading closes the last section.
    for part in chain(parts, [Heading(0, "the end")]):
        if not isinstance(part, Heading):
            body.append(part)
        elif one_line(part.text):
            blocks = to_blocks(body)
            # A heading is repeated in the text if it would otherwise be lost: it has nothing under it, or is cut short.
            if trail.headings:
                own = trail.headings[-1]
                if (not blocks and part.level <= own.level) or len(own.text) > _HEADING_CHARS:
                    blocks.insert(0, own.text)
            yield Section(blocks, heading=trail.text)
            trail.enter(part)
            body = []


def to_blocks(parts: Iterable[Part]) -> list[Block]:
    """Join neighbouring paragraphs into one block, and neighbouring items into one list."""
    blocks: list[Block] = []
    for _, neighbours in groupby(filter(_has_text, parts), type):
        group = list(neighbours)
        if items := [part for part in group if isinstance(part, Item)]:
            blocks.append(list(_list_lines(items)))
        elif tables := [part for part in group if isinstance(part, list)]:
            blocks += tables
        else:
            blocks.append("\n\n".join(map(_text_of, group)))
    return blocks


def flatten(parts: Iterable[Part], between: str = "; ") -> str:
    """Return the parts on one line, as a cell or a note needs them."""
    lines = (one_line(line) for part in parts for line in _text_of(part).splitlines())
    return between.join(filter(None, lines))


def _list_lines(items: list[Item]) -> Iterator[Line]:
    above: list[Item] = []
    for item in items:
        above = [outer for outer in above if outer.depth < item.depth]
        text = "  " * len(above) + tidy(item.text).strip()
        yield Line(text, tuple(outer.text for outer in above))
        above.append(Item(item.depth, text))


def _has_text(part: Part) -> bool:
    if isinstance(part, list):
        return bool(part)
    return bool(_text_of(part))


def _text_of(part: Part) -> str:
    if isinstance(part, list):
        return "\n".join(line.text for line in part)
    if isinstance(part, str):
        return tidy(part).strip("\n")
    return tidy(part.text).strip()
