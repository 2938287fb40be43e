"""Finding the tables among the rows of a sheet or a CSV file."""

import re
from itertools import dropwhile, pairwise

from treadle.knowledge.reading import tables
from treadle.knowledge.reading.structure import Block
from treadle.knowledge.reading.tables import Row

# Such as 12, ¥12.50, USD 12, 12元 or 3 days.
_AMOUNT = re.compile(r"\W*(?:[A-Z]{2,3}\W+)?\d[\d\W]*[^\d\s]{0,6}")
_YEAR = re.compile(r"((?:19|20)\d\d)(年度?)?")
_ROWS_AHEAD = 5


def to_blocks(rows: list[Row]) -> list[Block]:
    """Return a block for each table. Empty rows part two tables only if a new header follows them."""
    rows = [row for row in rows if row.values]
    starts = [0]
    has_data = False
    for at in range(1, len(rows)):
        has_data = has_data or bool(_amounts(rows[at - 1]))
        follows_gap = rows[at].number != (rows[at - 1].number or 0) + 1
        if follows_gap and has_data and _starts_table(rows[at : at + _ROWS_AHEAD]):
            starts.append(at)
            has_data = False
    return [tables.to_lines(rows[start:end]) for start, end in zip(starts, [*starts[1:], len(rows)], strict=True)]


def _starts_table(rows: list[Row]) -> bool:
    """Whether these are a row of names, perhaps under titles, and then a row with amounts."""
    rows = list(dropwhile(lambda row: len(row.values) == 1, rows))
    if len(rows) < 2:
        return False
    header, first = rows[:2]
    return len(header.values) >= len(first.values) > 1 and _names_columns(header) and bool(_amounts(first))


def _amounts(row: Row) -> list[str]:
    return [cell.text for cell in row.values if _AMOUNT.fullmatch(cell.text)]


def _names_columns(row: Row) -> bool:
    """Whether a row has no amounts, or only a run of years."""
    amounts = _amounts(row)
    years = [int(found[1]) for found in map(_YEAR.fullmatch, amounts) if found]
    is_run = len(years) > 1 and all(abs(one - other) == 1 for one, other in pairwise(years))
    return not amounts or (is_run and len(years) == len(amounts))
