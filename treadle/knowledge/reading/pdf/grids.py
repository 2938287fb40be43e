"""Finding the tables that are drawn with lines, and the cell that each character is in."""

import re
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise

from treadle.knowledge.reading.pdf import lines
from treadle.knowledge.reading.pdf.geometry import Box, Span
from treadle.knowledge.reading.tables import Cell, Row

_SLACK = 2.5
_MOST_RULES = 3000  # A page with more is a drawing, and comparing them all would be slow.
_MOST_CELLS = 20_000
_BREAK_IN_CHINESE = re.compile(r"(?<=[\u3000-\u9fff\uff00-\uffef])\n(?=[\u3000-\u9fff\uff00-\uffef])")


class Grid:
    """A table's lines, and the characters between them."""

    def __init__(self, rules: list[Box]) -> None:
        self._level = [rule for rule in rules if rule.width > rule.height]
        self._upright = [rule for rule in rules if rule.width <= rule.height]
        # A table may have no lines at its sides.
        sides = [min(rule.left for rule in rules), max(rule.right for rule in rules)]
        ends = [min(rule.bottom for rule in rules), max(rule.top for rule in rules)]
        self.xs = _distinct([*sides, *(rule.middle[0] for rule in self._upright)])
        self._ys = _distinct([*ends, *(rule.middle[1] for rule in self._level)])
        self.box = Box(sides[0], ends[0], sides[1], ends[1])
        self.characters: list[Span] = []

    @property
    def is_table(self) -> bool:
        return len(self.xs) > 2 and len(self._ys) > 2 and len(self.xs) * len(self._ys) <= _MOST_CELLS

    def rows(self) -> list[Row]:
        origins = self._find_origins()
        contents = defaultdict(list)
        for character in self.characters:
            x, y = character.middle
            contents[origins[_interval_at(self._ys, y), _interval_at(self.xs, x)]].append(character)
        cells = {origin: Cell(_cell_text(contents[origin])) for origin in set(origins.values())}
        rows: dict[int, Row] = defaultdict(Row)
        for (row, column), origin in origins.items():
            rows[row].cells[column] = cells[origin]
        return list(rows.values())

    def _find_origins(self) -> dict[tuple[int, int], tuple[int, int]]:
        """Return, for each place from the top down, where its cell begins. Places with no line between are one cell."""
        origins: dict[tuple[int, int], tuple[int, int]] = {}
        for row, (bottom, top) in reversed(list(enumerate(pairwise(self._ys)))):
            walls = [rule.middle[0] for rule in self._upright if rule.bottom <= (bottom + top) / 2 <= rule.top]
            roofs = [rule for rule in self._level if abs(rule.middle[1] - top) <= _SLACK]
            for column, (left, right) in enumerate(pairwise(self.xs)):
                origin = (row, column)
                if column and not any(abs(wall - left) <= _SLACK for wall in walls):
                    origin = origins[row, column - 1]
                elif not any(roof.left <= (left + right) / 2 <= roof.right for roof in roofs):
                    origin = origins.get((row + 1, column), origin)
                origins[row, column] = origin
        return origins


def find(rules: list[Box]) -> list[Grid]:
    """Return a grid for each set of lines that touch one another and make a table."""
    if len(rules) > _MOST_RULES:
        return []
    grids = []
    remaining = rules
    while remaining:
        group, remaining = remaining[:1], remaining[1:]
        for rule in group:  # It grows while it is walked.
            apart: list[Box] = []
            for other in remaining:
                if rule.meets(other, _SLACK):
                    group.append(other)
                else:
                    apart.append(other)
            remaining = apart
        grids.append(Grid(group))
    return [grid for grid in grids if grid.is_table]


def _interval_at(edges: list[float], position: float) -> int:
    """Return the number of the row or column between these edges that holds a position, or else is nearest to it."""
    return bisect(edges, position, 1, len(edges) - 1) - 1


def _distinct(positions: Iterable[float]) -> list[float]:
    kept: list[float] = []
    for position in sorted(positions):
        if not kept or position - kept[-1] > _SLACK:
            kept.append(position)
    return kept


def _cell_text(characters: list[Span]) -> str:
    text = "\n".join(" ".join(span.text for span in line) for line in lines.to_lines(characters))
    return re.sub(r"(?<=\d)\n(?=\d)", "; ", _BREAK_IN_CHINESE.sub("", lines.join_broken_words(text)))
