"""Parsing CSV, as spreadsheets and people save it."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from io import StringIO
from itertools import islice

from treadle.errors import UnreadableFileError
from treadle.knowledge import limits
from treadle.knowledge.reading import sheets, tables
from treadle.knowledge.reading.structure import Section
from treadle.knowledge.reading.tables import Cell, Row
from treadle.knowledge.reading.text import decode
from treadle.knowledge.reading.unread import Report

# Of two that fit equally well, the earlier is taken: a comma is the likeliest to be part of a value.
_SEPARATORS = "\t;|,；，"
_SEPARATOR_HINT = re.compile(r'"?sep=(.)"?[^\w\n]*\n', re.I)
_FENCED = re.compile(r"\s*```\w*\n(.*)```\s*", re.S)  # A chat's answer is saved with its fence.
_KEPT_AS_TEXT = re.compile(r'\A="(.*)"\Z')
_ROWS_SAMPLED = 200
_MOST_TITLES = 5
_END = "\ufdd2"


def sections(data: bytes, report: Report) -> Iterator[Section]:
    """Yield the file as one section, with its rows numbered as a spreadsheet would."""
    text = re.sub(r"\r+\n|\r", "\n", decode(data, report))
    if fenced := _FENCED.fullmatch(text):
        text = fenced[1]
    csv.field_size_limit(limits.FILE_BYTES)  # This holds for the whole process, which reads only this file.
    if hint := _SEPARATOR_HINT.match(text):
        separator, text = hint[1], text[hint.end() :]
    else:
        separator = max(_SEPARATORS, key=lambda candidate: _fit(text, candidate))

    # The csv module ends an open quote at the end of the file without a word, so a last row is added to show it.
    *records, last = _split(f"{text}\n{_END}", separator)
    if last != [_END]:
        raise UnreadableFileError(f"A quotation mark in row {len(records) + 1} is never closed.", "damaged")
    rows = [_to_row(number, record) for number, record in enumerate(records, 1)]
    rows = [row for row in rows if row.cells]
    blocks = sheets.to_blocks(rows)
    if rows and len(blocks) == 1:
        _report_long_rows(rows, records, report)
    yield Section(blocks)


def _split(text: str, separator: str) -> Iterator[list[str]]:
    return csv.reader(StringIO(text), delimiter=separator, skipinitialspace=True)


def _fit(text: str, separator: str) -> int:
    """Return how many rows the separator cuts into the same number of fields, or 0 if it cuts too few of them."""
    # csv.Sniffer gives up on a file with a title, or with rows of different lengths.
    widths = [len(record) for record in islice(filter(any, _split(text, separator)), _ROWS_SAMPLED)]
    cut = Counter(width for width in widths if width > 1)
    if 2 * cut.total() < len(widths) - _MOST_TITLES:
        return 0
    return max(cut.values(), default=0)


def _to_row(number: int, record: list[str]) -> Row:
    cells = (Cell.of_lines(_KEPT_AS_TEXT.sub(r"\1", value)) for value in record)
    return Row({column: cell for column, cell in enumerate(cells) if cell.text}, number=number)


def _report_long_rows(rows: list[Row], records: list[list[str]], report: Report) -> None:
    """Report the rows whose values may have slid under the wrong names, as an unquoted 1,200 makes them."""
    start, _ = tables.find_header(rows)
    width = len(records[(rows[start].number or 1) - 1])
    for row in rows[start:]:
        if max(row.cells) >= width:
            report.add("ragged", f"row {row.number}")
