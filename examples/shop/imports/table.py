"""Finding the table in a CSV file, whatever its separator and whatever stands above it."""

import csv
import io
import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from examples.shop.catalogue import fold
from examples.shop.imports.files import BadFileError

_SEPARATORS = ",;\t|，"
_HEADER_WITHIN = 50


class Row(NamedTuple):
    line: int
    cells: dict[str, str]


class _Header(NamedTuple):
    line: int
    separator: str
    columns: list[str | None]


def read_table(text: str, names: Mapping[str, Collection[str]], required: Collection[str]) -> list[Row]:
    """The rows that are not empty. `names` has the other headings of each column; unknown columns are left out."""
    lines = io.StringIO(text).readlines()
    header = _find_header(lines, names)
    known = [column for column in header.columns if column]
    if missing := [column for column in required if column not in known]:
        place = f"Line {header.line}: the header has no" if known else "No line is a header with the"
        raise BadFileError(f"{place} column {', '.join(missing)}. Head the table with: {', '.join(names)}.")
    if twice := [column for column in known if known.count(column) > 1]:
        raise BadFileError(f"Line {header.line}: two columns mean {twice[0]}. Remove or rename one.")

    rows = []
    for line, cells in _records(lines, header):
        if not any(cells):
            continue
        if len(cells) > len(header.columns):
            raise BadFileError(
                f"Line {line}: {lines[line - 1].strip()!r} has {len(cells)} cells, and the header has "
                f"{len(header.columns)}. Put quotes round a value that holds {header.separator!r}."
            )
        cells += [""] * (len(header.columns) - len(cells))
        rows.append(Row(line, {column: cell for column, cell in zip(header.columns, cells, strict=True) if column}))
    if not rows:
        raise BadFileError(f"Line {header.line}: there are no rows below the header. Add one for each item.")
    return rows


def _find_header(lines: list[str], names: Mapping[str, Collection[str]]) -> _Header:
    """The line and separator that yield the most known headings. csv.Sniffer is misled by a title, or by 1,5."""
    meanings = {_key(heading): column for column, others in names.items() for heading in (column, *others)}
    candidates = [_Header(0, ",", [])]
    for number, line in enumerate(lines[:_HEADER_WITHIN], start=1):
        for separator in _SEPARATORS:
            with suppress(csv.Error):
                cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
                candidates.append(_Header(number, separator, [meanings.get(_key(cell)) for cell in cells]))
    return max(candidates, key=lambda header: len(set(header.columns) - {None}))


def _key(heading: str) -> str:
    """`Item ID`, `item_id` and `Item-ID (required)` are one heading."""
    return re.sub(r"\(.*\)|[\W_]", "", fold(heading))


def _records(lines: list[str], header: _Header) -> Iterator[tuple[int, list[str]]]:
    # Strict, or a quote that is never closed would swallow the rows below it.
    reader = csv.reader(lines[header.line :], delimiter=header.separator, skipinitialspace=True, strict=True)
    line = header.line + 1
    try:
        for cells in reader:
            yield line, [" ".join(unicodedata.normalize("NFC", cell).split()) for cell in cells]
            line = header.line + reader.line_num + 1
    except csv.Error as error:
        raise BadFileError(
            f"Line {line}: {lines[line - 1].strip()[:200]!r} cannot be read ({error}). "
            'Close each quote just before a separator, and write a quote inside a value as "".'
        ) from None
