"""Printing results, notes and tables.

Everything printed here is escaped, so it cannot act on the terminal. In a pipe, nothing is cut or wrapped.
"""

import sys
from collections.abc import Sequence
from datetime import datetime
from typing import TextIO

from rich.cells import cell_len
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from treadle.cli.escaping import as_json, one_line, safe
from treadle.masking import without_secrets

_COLUMN_GAP = 2
_MIN_WRAPPED_WIDTH = 20


def console(stream: TextIO) -> Console:
    """Return a Rich console for the stream, which reads no markup in what it prints."""
    # `force_terminal` is given so that FORCE_COLOR cannot make a pipe count as a terminal.
    return Console(file=stream, force_terminal=stream.isatty(), markup=False, emoji=False, highlight=False)


def write(text: str) -> None:
    """Write a command's result to stdout, with no style and no wrapping."""
    sys.stdout.write(safe(text) + "\n")
    sys.stdout.flush()


def write_json(value: object) -> None:
    """Write a command's result to stdout as indented JSON."""
    write(as_json(value, indent=2))


def print_line(text: str = "", style: str = "") -> None:
    """Print a line for a person to read, on stdout."""
    print_wrapped(console(sys.stdout), Text(safe(text), style))


def print_note(text: str, style: str = "") -> None:
    """Print a remark that is not part of the result, on stderr."""
    print_wrapped(console(sys.stderr), Text(safe(text), style))


def print_error(error: Exception) -> None:
    """Print an error's message on stderr, with any secret in it masked."""
    print_note(f"Error: {without_secrets(str(error))}", "red")


def print_wrapped(screen: Console, text: Text, *, hanging_indent: int | None = None) -> None:
    """Print text that is already escaped.

    On a terminal, a long line breaks between words. It continues under its own indent, or at `hanging_indent`.
    """
    if not screen.is_terminal:
        screen.print(text, soft_wrap=True)
        return
    lines: list[Text] = []
    for line in text.split(allow_blank=True):
        indent = hanging_indent
        if indent is None:
            indent = len(line) - len(line.plain.lstrip(" "))
        indent = min(indent, screen.width // 2)
        first, *rest = line[indent:].wrap(screen, screen.width - indent, overflow="fold")
        lines.append(line[:indent] + first)
        for continuation in rest:
            lines.append(Text(" " * indent) + continuation)
    screen.print(Text("\n").join(lines), soft_wrap=True)


def local_time(moment: datetime | None) -> str:
    """Format a moment to the minute in the OS's time zone. None gives an empty string."""
    if moment is None:
        return ""
    return f"{moment.astimezone():%Y-%m-%d %H:%M}"


def format_count(number: int, noun: str) -> str:
    """Return a number with its noun, as in "1 file" or "1,200 files"."""
    if number == 1:
        return f"1 {noun}"
    return f"{number:,} {noun}s"


def print_table(headings: Sequence[str], rows: Sequence[Sequence[object]], *, empty: str = "") -> None:
    """Print rows in aligned columns, or the note `empty` if there are none.

    Only the last column is ever wrapped, so put ids first and free text last. If the terminal is too narrow
    even for that, each row is printed as a record, with one field on each line.
    """
    if not rows:
        print_note(empty)
        return
    screen = console(sys.stdout)
    cells = [[_format_cell(value) for value in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(headings, *cells, strict=True)]
    room_for_last = screen.width - sum(width + _COLUMN_GAP for width in widths[:-1])

    if not screen.is_terminal or room_for_last >= widths[-1]:
        screen.print(Text(_align(headings, widths), "bold"), soft_wrap=True)
        for row in cells:
            write(_align(row, widths))
    elif room_for_last >= _MIN_WRAPPED_WIDTH:
        columns = [Column(heading, no_wrap=True) for heading in headings[:-1]]
        columns.append(Column(headings[-1], overflow="fold"))
        table = Table(*columns, box=None, pad_edge=False)
        for row in cells:
            table.add_row(*map(Text, row))
        screen.print(table)
    else:
        for row in cells:
            print_fields(dict(zip(headings, row, strict=True)))
            print_line()


def print_fields(values: dict[str, str]) -> None:
    """Print one record, with one field on each line."""
    name_width = max(map(cell_len, values))
    for name, value in values.items():
        write(_align([name, one_line(value)], [name_width, 0]))


def _format_cell(value: object) -> str:
    if value is None:
        return "-"
    return one_line(str(value)) or "-"


def _align(row: Sequence[str], widths: Sequence[int]) -> str:
    line = ""
    for cell, width in zip(row, widths, strict=True):
        padding = width - cell_len(cell) + _COLUMN_GAP
        line += cell + " " * padding
    return line.rstrip(" ")
