"""A turn on a terminal.

A terminal cannot redraw what has scrolled away. So what is finished is printed once, and only what
is still changing is redrawn, in an area that is never taller than the screen.
"""

import threading
from dataclasses import dataclass

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from treadle.cli import output
from treadle.cli.display import calls
from treadle.cli.display.markdown import Prose, split_finished
from treadle.cli.escaping import one_line, safe
from treadle.events import Call, Progress, Result

_FRAME_SECONDS = 0.08
_BAR_WIDTH = 20


@dataclass
class _Running:
    call: Call
    message: str = ""
    done: float = 0
    total: float | None = None

    def status(self) -> Table:
        row: list[RenderableType] = [" "]
        if self.total:
            bar = ProgressBar(self.total, self.done, width=_BAR_WIDTH, complete_style="cyan", finished_style="cyan")
            row += [bar, f"{self.done:.10g}/{self.total:.10g}"]
        grid = Table.grid(padding=(0, 1))
        grid.add_row(*row, Text(self.message[:200], "dim"))
        return grid


class LiveView:
    """With `brief`, long results are shortened."""

    def __init__(self, console: Console, *, brief: bool) -> None:
        self._console = console
        self._brief = brief
        self._unprinted = ""
        self._thought = ""
        self._last: type | None = None
        self._running: dict[str, _Running] = {}
        self._spinner = Spinner("dots", style="cyan")
        # Rich's own refresh thread can draw between a print's erasing and its writing, which leaves a copy behind.
        self._live = Live(console=console, auto_refresh=False, transient=True, vertical_overflow="crop")
        self._drawing = threading.Lock()
        self._closed = threading.Event()
        self._live.start()
        threading.Thread(target=self._animate, daemon=True).start()

    def text(self, piece: str) -> None:
        with self._drawing:
            self._unprinted += safe(piece)
            self._thought = ""

    def reasoning(self, piece: str) -> None:
        self._thought = (self._thought + piece)[-200:]

    def call(self, event: Call) -> None:
        with self._drawing:
            self._finish_text()
            self._running[event.id] = _Running(event)
            self._thought = ""

    def progress(self, event: Progress) -> None:
        with self._drawing:
            if running := self._running.get(event.id):
                running.message = one_line(event.message) or running.message
                running.done = running.done if event.done is None else event.done
                running.total = event.total or running.total

    def result(self, event: Result) -> None:
        with self._drawing:
            running = self._running.pop(event.id, None)
        self.print(calls.ended(event.message, running.call.args if running else None, brief=self._brief))

    def print(self, line: Text) -> None:
        with self._drawing:
            self._finish_text()
            self._commit(line)

    def close(self) -> None:
        with self._drawing:
            self._closed.set()
            self._live.update("")
            self._live.stop()
            self._finish_text()

    def _animate(self) -> None:
        # Parsing is done here, once a frame: once a piece, a long block would take quadratic time.
        while not self._closed.wait(_FRAME_SECONDS):
            with self._drawing:
                if self._closed.is_set():
                    return
                finished, self._unprinted = split_finished(self._unprinted)
                if finished.strip():
                    self._commit(Prose(finished))
                self._live.update(self._changing(), refresh=True)

    def _finish_text(self) -> None:
        rest, self._unprinted = self._unprinted, ""
        if rest.strip():
            self._commit(Prose(rest))

    def _commit(self, block: Prose | Text) -> None:
        self._live.update("", refresh=not self._closed.is_set())
        if self._last and Prose in (self._last, type(block)):
            self._console.line()
        self._last = type(block)
        if isinstance(block, Text):
            output.show(self._console, block)
        else:
            self._console.print(block)

    def _changing(self) -> RenderableType:
        if self._unprinted.strip():
            prose = Prose(self._unprinted, last=max(1, self._console.height - 3))
            return Group("", prose) if self._last else prose
        rows: list[RenderableType] = []
        for running in self._running.values():
            rows.append(self._spinning(calls.heading(running.call.name, running.call.args, brief=True)))
            if running.message or running.total:
                rows.append(running.status())
        # Half the width, since a Chinese character takes two cells.
        thought = one_line(self._thought)[-max(1, self._console.width // 2 - 8) :]
        return Group(*rows) if rows else self._spinning(Text(f"thinking: {thought}" if thought else "", "dim italic"))

    def _spinning(self, label: Text) -> Text:
        frame = self._spinner.render(self._console.get_time())
        assert isinstance(frame, Text), "a spinner with no text of its own"
        return Text.assemble(frame, " ", label, no_wrap=True, overflow="ellipsis")
