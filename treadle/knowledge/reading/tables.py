"""Writing a table as lines, each of which knows its header."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from treadle.errors import UnreadableFileError
from treadle.knowledge import limits
from treadle.knowledge.reading.inline import one_line
from treadle.knowledge.reading.structure import Line, flatten

_NUMBER = re.compile(r"\W*\d[\d\W]*")
_LABEL = re.compile(r"[^\W\d] ?[:：](?!//)")
_MOST_TITLES = 10
_MOST_HEADER_ROWS = 3
# With a longer header or row, the two might not fit in one passage, so each value is given its column's name.
_HEADER_CHARS = 400
_ROW_CHARS = 550


@dataclass(eq=False)
class Cell:
    """A cell. A merged one is the same object in each place that it covers."""

    text: str

    def __post_init__(self) -> None:
        self.text = one_line(self.text).replace("\\|", "|").replace("|", "\\|")

    @classmethod
    def of_lines(cls, text: str) -> "Cell":
        return cls(flatten([text]) if "\n" in text else text)


@dataclass
class Row:
    """A row's cells by column. Empty places need no entry, so a far cell costs nothing."""

    cells: dict[int, Cell] = field(default_factory=dict)
    is_header: bool = False
    number: int | None = None

    @property
    def values(self) -> list[Cell]:
        """The cells with text, each once."""
        return list(dict.fromkeys(cell for _, cell in sorted(self.cells.items()) if cell.text))

    @property
    def has_numbers(self) -> bool:
        return any(_NUMBER.fullmatch(cell.text) for cell in self.cells.values())


def check_size(cells: int) -> None:
    if cells > limits.TABLE_CELLS:
        raise UnreadableFileError(f"It has a table of more than {limits.TABLE_CELLS:,} cells. Split it.", "size")


def to_lines(rows: Iterable[Row]) -> list[Line]:
    """Return a line for each row with text. Empty columns are left out, and a merged cell's text is repeated."""
    rows = [row for row in rows if row.values]
    if not rows:
        return []
    columns = _find_columns(rows)
    check_size(len(rows) * len(columns))
    start, end = find_header(rows)
    names = [_column_name(rows[start:end], column) for column in columns]
    titles = tuple(_join(row, columns) if row.values[1:] else row.values[0].text for row in rows[:start])
    header = tuple(_join(row, columns) for row in rows[start:end])
    lines = [Line(text, row=row.number) for text, row in zip(titles + header, rows, strict=False)]

    is_wide = len("".join(header)) > _HEADER_CHARS
    band: tuple[str, ...] = ()
    chars = 0
    # A name alone on its row may only lack its values, unless the table begins with one.
    has_groups = len(columns) > 1 and any(_is_lone_name(row, columns[0]) for row in rows[end : end + 1])
    for row in rows[end:]:
        text = _join(row, columns)
        if _is_band(row, columns) or (has_groups and _is_lone_name(row, columns[0])):
            lines.append(Line(text, titles + header, row.number))
            band = (text,)
        elif is_wide or len(text) > _ROW_CHARS:
            first, *others = _name_values(row, columns, names)
            lines.append(Line(first, titles + band, row.number))
            lines += [Line(other, (*titles, *band, first), row.number) for other in others]
        else:
            lines.append(Line(text, titles + header + band, row.number))
        chars += len(text)
        if chars > limits.DOCUMENT_CHARS:
            raise UnreadableFileError(f"It has more than {limits.DOCUMENT_CHARS:,} characters. Split it.", "size")
    return lines


def find_header(rows: list[Row]) -> tuple[int, int]:
    """Return where the header starts and ends. Unless it is marked, it is the first row that is not a title."""
    usual = Counter(_reach(row) for row in rows if len(row.values) > 1).most_common(1)
    start = 0
    if usual:
        [(reach, _)] = usual
        start = next((at for at, row in enumerate(rows[:_MOST_TITLES]) if not _is_title(row, reach)), 0)
    end = start + 1
    while end < min(len(rows) - 1, start + _MOST_HEADER_ROWS) and _continues_header(rows, end):
        end += 1
    return start, end


def _is_title(row: Row, usual_reach: int) -> bool:
    """Whether a row is one cell, is shorter than the table, or gives particulars such as "Date: 1 March"."""
    if len(row.values) < 2:
        return True
    labels = sum(1 for cell in row.values if _LABEL.search(cell.text))
    return not row.is_header and (_reach(row) < usual_reach or 2 * labels >= len(row.values))


def _continues_header(rows: list[Row], at: int) -> bool:
    """Whether a row is marked as a header, is under a merged one, or names the numbers below it, as units do."""
    if rows[at].is_header or _has_merge(rows[at - 1]):
        return True
    has_digits = any(re.search(r"\d", cell.text) for cell in rows[at].values)
    is_group = _is_lone_name(rows[at], min(rows[at - 1].cells))
    if rows[at - 1].is_header or _has_merge(rows[at]) or has_digits or is_group:
        return False
    return all(row.has_numbers for row in rows[at + 1 : at + _MOST_TITLES])


def _find_columns(rows: list[Row]) -> list[int]:
    """Return the columns in which some text begins."""
    first_columns: dict[Cell, int] = {}
    for row in rows:
        for column, cell in sorted(row.cells.items()):
            if cell.text:
                first_columns.setdefault(cell, column)
    return sorted(set(first_columns.values()))


def _reach(row: Row) -> int:
    return max(column for column, cell in row.cells.items() if cell.text)


def _has_merge(row: Row) -> bool:
    return len(row.values) < sum(1 for cell in row.cells.values() if cell.text)


def _is_band(row: Row, columns: list[int]) -> bool:
    """Whether one cell runs across the table, as the title of the rows under it."""
    first = row.cells.get(columns[0])
    return len(columns) > 1 and first is not None and all(row.cells.get(at) is first for at in columns)


def _is_lone_name(row: Row, first_column: int) -> bool:
    return len(row.values) == 1 and _reach(row) <= first_column and not row.has_numbers


def _text_at(row: Row, column: int) -> str:
    if column not in row.cells:
        return ""
    return row.cells[column].text


def _column_name(header: list[Row], column: int) -> str:
    """Return a column's texts in the rows of a header, each once."""
    texts = [_text_at(row, column) for row in header]
    return " ".join(dict.fromkeys(filter(None, texts)))


def _join(row: Row, columns: list[int]) -> str:
    if _is_band(row, columns):
        return row.values[0].text
    last = _reach(row)
    return " | ".join(_text_at(row, column) for column in columns if column <= last)


def _name_values(row: Row, columns: list[int], names: list[str]) -> list[str]:
    named = []
    for column, name in zip(columns, names, strict=True):
        text = _text_at(row, column)
        if text:
            named.append(f"{name}: {text}".removeprefix(": "))
    return named
