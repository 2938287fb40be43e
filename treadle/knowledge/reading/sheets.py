"""Finding the tables among the rows of a sheet or a CSV file."""

from treadle.knowledge.reading import tables
from treadle.knowledge.reading.structure import Block
from treadle.knowledge.reading.tables import Row


def to_blocks(rows: list[Row]) -> list[Block]:
    """Return a block for each table. Empty rows part two tables only if a new header follows them."""
    rows = [row for row in rows if row.values]
    starts = [0]
    for at in range(1, len(rows)):
        follows_gap = rows[at].number != (rows[at - 1].number or 0) + 1
        if follows_gap and rows[at - 1].has_numbers and _starts_table(rows[at : at + 3]):
            starts.append(at)
    return [tables.to_lines(rows[start:end]) for start, end in zip(starts, [*starts[1:], len(rows)], strict=True)]


def _starts_table(rows: list[Row]) -> bool:
    """Whether these are a row of names, perhaps under a title, and then a row with numbers."""
    if len(rows[0].values) == 1:
        rows = rows[1:]
    if len(rows) < 2:
        return False
    return len(rows[0].values) >= len(rows[1].values) > 1 and not rows[0].has_numbers and rows[1].has_numbers
