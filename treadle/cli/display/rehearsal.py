"""A rehearsal's progress, on stderr, and its report."""

import itertools
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from rich.progress import BarColumn, MofNCompleteColumn, Progress, SpinnerColumn, TimeElapsedColumn
from rich.text import Text

from treadle.cases.case import Case
from treadle.cli import output
from treadle.cli.escaping import exact, one_line
from treadle.rehearsal.report import Play, Report
from treadle.rehearsal.runner import Listener

_STYLES = {"passed": "green", "regressed": "red", "error": "yellow"}
_DETAILS_INDENT = 14


@contextmanager
def show_progress(total: int) -> Iterator[Listener]:
    """Give a function that prints a line for each play. On a terminal, a bar runs beneath the lines."""
    screen = output.console(sys.stderr)
    columns = SpinnerColumn(), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    numbers = itertools.count(1)
    with Progress(
        *columns, console=screen, transient=True, redirect_stdout=False, disable=not screen.is_terminal
    ) as bar:
        plays = bar.add_task("", total=total)

        def on_play(case: Case, play: Play) -> None:
            line = f"[{next(numbers)}/{total}] {_as_line(case.name)}: {play.outcome}"
            output.print_wrapped(screen, Text(line, "dim"))
            bar.advance(plays)

        yield on_play


def show_report(report: Report) -> None:
    """Print each case's outcome and findings, and then the totals."""
    screen = output.console(sys.stdout)
    for case in report.cases:
        output.print_line(_as_line(case.heading), _STYLES[case.outcome])
        for line in case.details():
            style = "dim" if line.startswith("note") else ""
            output.print_wrapped(screen, Text(f"  {_as_line(line)}", style), hanging_indent=_DETAILS_INDENT)
    for error in report.errors:
        output.print_line(_as_line(error), _STYLES["error"])
    output.print_line()
    output.print_line(report.summary, f"bold {_STYLES[report.outcome]}")


def _as_line(text: str) -> str:
    """Keep the model's or a tool's text on its line, and show what is invisible, which may be all that differs."""
    return exact(one_line(text))
