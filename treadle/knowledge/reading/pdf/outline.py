"""Finding the headings, paragraphs and lists among a PDF's lines, and the tables that run over its pages."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from treadle.knowledge.reading import tables
from treadle.knowledge.reading.pdf.geometry import Span
from treadle.knowledge.reading.pdf.layout import Table
from treadle.knowledge.reading.pdf.lines import MARKER, join_broken_words
from treadle.knowledge.reading.structure import Heading, Item, Part, Section, Trail, to_blocks

_HEADING_SCALE = 1.15
_HEADING_CHARS = 100
_PARAGRAPH_GAP = 1.7  # This is in font sizes.
_MARGIN_LINES = 2
_SAME_EDGE = 6

Page = list[Span | Table]


def sections(pages: list[Page]) -> Iterator[Section]:
    """Yield each page's sections. A heading stays in the text as well, since it is told only by its size."""
    _carry_headers(pages)
    body_size = _commonest_size(pages)
    trail = Trail()
    for number, page in enumerate(pages, 1):
        parts: list[Part] = []
        for part in _parts(page, body_size):
            if isinstance(part, Heading):
                if not all(isinstance(earlier, Heading) for earlier in parts):
                    yield Section(to_blocks(parts), number, trail.text)
                    parts = []
                trail.enter(part)
            parts.append(part)
        yield Section(to_blocks(parts), number, trail.text)


def _commonest_size(pages: list[Page]) -> float:
    sizes: Counter[int] = Counter()
    for page in pages:
        for line in page:
            if isinstance(line, Span):
                sizes[round(line.size)] += len(line.text)
    return max(sizes, key=sizes.__getitem__, default=0)


def _carry_headers(pages: list[Page]) -> None:
    """Give a table at the top of a page the header of the one with the same columns that ended the page before."""
    for before, page in pairwise(pages):
        ended = [each for each in before[-_MARGIN_LINES - 1 :] if isinstance(each, Table)]
        begun = [each for each in page[: _MARGIN_LINES + 1] if isinstance(each, Table)]
        if not ended or not begun or not _have_same_columns(ended[-1], begun[0]):
            continue
        # A line between the two is a running header only if the page before has it too.
        earlier_lines = {_without_digits(line) for line in before if isinstance(line, Span)}
        between = page[: page.index(begun[0])]
        if any(isinstance(line, Span) and _without_digits(line) not in earlier_lines for line in between):
            continue
        rows = [row for row in ended[-1].rows if row.values]
        start, end = tables.find_header(rows)
        if _texts(rows[start]) not in map(_texts, begun[0].rows[:end]):
            begun[0].rows[:0] = [replace(row, is_header=True) for row in rows[start:end]]


def _have_same_columns(first: Table, second: Table) -> bool:
    if len(first.edges) != len(second.edges):
        return False
    return abs(first.edges[0] - second.edges[0]) < _SAME_EDGE and all(
        abs(one - other) < 4 * _SAME_EDGE for one, other in zip(first.edges, second.edges, strict=True)
    )


def _without_digits(line: Span) -> str:
    return "".join(character for character in line.text if not character.isdigit())


def _texts(row: tables.Row) -> list[str]:
    return [cell.text for cell in row.values]


def _parts(page: Page, body_size: float) -> Iterator[Part]:
    paragraph: list[Span] = []
    for each in page:
        if paragraph and (isinstance(each, Table) or _starts_paragraph(each, paragraph)):
            yield _paragraph(paragraph, body_size)
            paragraph = []
        if isinstance(each, Table):
            yield tables.to_lines(each.rows)
        else:
            paragraph.append(each)
    if paragraph:
        yield _paragraph(paragraph, body_size)


def _starts_paragraph(line: Span, paragraph: list[Span]) -> bool:
    last = paragraph[-1]
    if last.text.endswith("-") and last.text[-2:-1].isalnum() and round(line.size) == round(last.size):
        return False
    drop = (last.baseline - line.baseline) / line.size
    is_resized = max(line.size, last.size) > 1.1 * min(line.size, last.size)
    return not 0 < drop < _PARAGRAPH_GAP or is_resized or _is_item(line)


def _is_item(line: Span) -> bool:
    return " " in line.text and bool(MARKER.fullmatch(line.text.partition(" ")[0]))


def _paragraph(lines: list[Span], body_size: float) -> Part:
    text = join_broken_words("\n".join(line.text for line in lines))
    first = lines[0]
    is_large = round(first.size) >= _HEADING_SCALE * body_size
    if is_large and len(text) <= _HEADING_CHARS and sum(map(str.isalpha, text)) > 1:
        return Heading(-round(first.size), text)  # The larger it is, the further out.
    if _is_item(first):
        return Item(round(first.left / _SAME_EDGE), text)  # The further in it stands, the deeper.
    return text
