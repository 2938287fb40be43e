"""Arranging a page's characters into running text and tables, in the order in which a person reads them."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from statistics import median

from treadle.knowledge.reading.pdf import grids, lines
from treadle.knowledge.reading.pdf.geometry import Box, Span
from treadle.knowledge.reading.pdf.grids import Grid
from treadle.knowledge.reading.pdf.lines import TextLine
from treadle.knowledge.reading.tables import Cell, Row

_NARROWEST_COLUMN = 10  # This and the next are in font sizes.
_WIDEST_ROW_GAP = 3
_SENTENCE_ENDS = (".", "。", "?", "？", "!", "！", ":", "：")


@dataclass
class Table:
    rows: list[Row]
    edges: list[float]
    """Where its columns begin."""


def arrange(characters: list[Span], rules: list[Box]) -> list[Span | Table]:
    """Return the lines and tables. The order of drawing is kept, since nearly every program draws as one reads."""
    ruled = grids.find(rules)
    stretches: list[Grid | list[Span]] = []
    for grid, group in groupby(characters, key=lambda character: _grid_at(character, ruled)):
        if grid is None:
            stretches.append(list(group))
            continue
        if not grid.characters:
            stretches.append(grid)
        grid.characters += group

    arranged: list[Span | Table] = []
    for stretch in stretches:
        if isinstance(stretch, Grid):
            rows = stretch.rows()
            if any(len(row.values) > 1 for row in rows):
                arranged.append(Table(rows, stretch.xs))
                continue
            stretch = stretch.characters
        for block in _blocks(lines.to_lines(stretch)):
            arranged += _read_block(block)
    return arranged


def _grid_at(character: Span, ruled: list[Grid]) -> Grid | None:
    return next((grid for grid in ruled if grid.box.holds(*character.middle)), None)


def _blocks(text_lines: list[TextLine]) -> Iterator[list[TextLine]]:
    """Group the lines that have the same wide spaces running down through them."""
    block: list[TextLine] = []
    columns: list[tuple[float, float]] = []
    for line in text_lines:
        widened = _columns([*columns, *((span.left, span.right) for span in line)])
        if block:
            drop = (block[-1][0].baseline - line[0].baseline) / line[0].size
            is_lone_start = len(line) == 1 and line[0].left < columns[0][1] and drop > 1.6
            if len(widened) >= len(columns) > 1 and 0 < drop < _WIDEST_ROW_GAP and not is_lone_start:
                block.append(line)
                columns = widened
                continue
            yield block
        block, columns = [line], _columns([(span.left, span.right) for span in line])
    if block:
        yield block


def _columns(extents: list[tuple[float, float]]) -> list[tuple[float, float]]:
    """Merge the extents that overlap."""
    columns: list[tuple[float, float]] = []
    for left, right in sorted(extents):
        if columns and left <= columns[-1][1]:
            columns[-1] = (columns[-1][0], max(right, columns[-1][1]))
        else:
            columns.append((left, right))
    return columns


def _read_block(block: list[TextLine]) -> list[Span | Table]:
    if sum(len(line) > 1 for line in block) < 2:
        return [_as_one(line) for line in block]
    edges = [left for left, _ in _columns([(span.left, span.right) for line in block for span in line])]
    by_column: list[list[Span]] = [[] for _ in edges]
    rows = []
    for line in block:
        texts: dict[int, str] = {}
        for span in line:
            column = sum(edge <= span.left for edge in edges) - 1
            by_column[column].append(span)
            texts[column] = f"{texts.get(column, '')} {span.text}"
        rows.append(Row({column: Cell(text) for column, text in texts.items()}))
    if len(edges) > 1 and all(map(_is_running_text, by_column)):
        return [span for column in by_column for span in column]
    return [Table(rows, edges)]


def _as_one(line: TextLine) -> Span:
    first = line[0]
    return Span("\t".join(span.text for span in line), first.left, line[-1].right, first.baseline, first.size)


def _is_running_text(column: list[Span]) -> bool:
    """Whether a column is prose, whose lines are long and mostly break in the middle of a sentence."""
    if median((span.right - span.left) / span.size for span in column) < _NARROWEST_COLUMN:
        return False
    whole = [span for span in column if span.text.endswith(_SENTENCE_ENDS) and not span.text[0].islower()]
    return len(whole) < len(column)
