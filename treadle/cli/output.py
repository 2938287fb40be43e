"""Printing. Whatever goes through here stays text, and is neither cut nor wrapped in a pipe."""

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

_GAP = 2
_NARROWEST_TEXT = 20


def console(stream: TextIO) -> Console:
    # FORCE_COLOR must not make a pipe pass for a screen.
    return Console(file=stream, force_terminal=stream.isatty(), markup=False, emoji=False, highlight=False)


def write(text: str) -> None:
    """A result, on stdout."""
    sys.stdout.write(safe(text) + "\n")
    sys.stdout.flush()


def write_json(value: object) -> None:
    write(as_json(value, indent=2))


def say(text: str = "", style: str = "") -> None:
    """A line for a person, on stdout."""
    show(console(sys.stdout), Text(safe(text), style))


def note(text: str, style: str = "") -> None:
    """A remark beside the result, on stderr."""
    show(console(sys.stderr), Text(safe(text), style))


def show(screen: Console, text: Text, *, hang: int | None = None) -> None:
    """Print text that is safe already. On a screen, lines break between words and go on under their indent."""
    if not screen.is_terminal:
        screen.print(text, soft_wrap=True)
        return
    lines: list[Text] = []
    for line in text.split(allow_blank=True):
        indent = min(len(line) - len(line.plain.lstrip(" ")) if hang is None else hang, screen.width // 2)
        first, *rest = line[indent:].wrap(screen, screen.width - indent, overflow="fold")
        lines += [line[:indent] + first, *(Text(" " * indent) + more for more in rest)]
    screen.print(Text("\n").join(lines), soft_wrap=True)


def complain(error: Exception) -> None:
    note(f"Error: {without_secrets(str(error))}", "red")


def local_time(moment: datetime | None) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M}" if moment else ""


def table(headings: Sequence[str], rows: Sequence[Sequence[object]], *, empty: str = "") -> None:
    """Aligned columns. Only the last is ever wrapped, so put ids first and free text last."""
    if not rows:
        note(empty)
        return
    screen = console(sys.stdout)
    cells = [[one_line("" if cell is None else str(cell)) or "-" for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(headings, *cells, strict=True)]
    room = screen.width - sum(width + _GAP for width in widths[:-1])

    if not screen.is_terminal or room >= widths[-1]:
        screen.print(Text(_aligned(headings, widths), "bold"), soft_wrap=True)
        for row in cells:
            write(_aligned(row, widths))
    elif room >= _NARROWEST_TEXT:
        fixed = (Column(heading, no_wrap=True) for heading in headings[:-1])
        wrapped = Table(*fixed, Column(headings[-1], overflow="fold"), box=None, pad_edge=False)
        for row in cells:
            wrapped.add_row(*map(Text, row))
        screen.print(wrapped)
    else:
        for row in cells:
            fields(dict(zip(headings, row, strict=True)))
            say()


def fields(values: dict[str, str]) -> None:
    """One record, a field to a line."""
    width = max(map(cell_len, values))
    for name, value in values.items():
        write(_aligned([name, one_line(value)], [width, 0]))


def _aligned(row: Sequence[str], widths: Sequence[int]) -> str:
    padded = (cell + " " * (width - cell_len(cell) + _GAP) for cell, width in zip(row, widths, strict=True))
    return "".join(padded).rstrip(" ")
