"""The two views of a running turn: an animated one for a terminal, and a plain one for a pipe or a file."""

import threading
from dataclasses import dataclass
from typing import Protocol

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
_STATUS_CHARS = 200


class TurnView(Protocol):
    """What shows the events of one turn."""

    def add_text(self, piece: str) -> None:
        """Show a piece of the model's reply."""

    def add_reasoning(self, piece: str) -> None:
        """Show a piece of the model's thinking."""

    def start_call(self, event: Call) -> None:
        """Show that a tool call has started."""

    def update_call(self, event: Progress) -> None:
        """Show a running call's progress."""

    def finish_call(self, event: Result) -> None:
        """Show a call's result."""

    def print(self, line: Text) -> None:
        """Print a line that is already escaped, below everything shown so far."""

    def close(self) -> None:
        """Print whatever is left, and leave the cursor at the start of a line."""


class PlainView(TurnView):
    """A view that writes each line once, for a pipe or a file."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._mid_line = False
        self._last_progress: dict[str, str] = {}

    def add_text(self, piece: str) -> None:
        piece = safe(piece)
        if piece:
            self._write(piece)

    def add_reasoning(self, piece: str) -> None:
        """Ignore the model's thinking, since it could not be erased afterwards."""

    def start_call(self, event: Call) -> None:
        self.print(calls.format_start(event.name, event.args))

    def update_call(self, event: Progress) -> None:
        count = ""
        if event.done or event.total:
            count = f"{event.done or 0:.10g}"
            if event.total is not None:
                count += f"/{event.total:.10g}"
        progress = f"{one_line(event.message)} {count}".strip()
        if progress and progress != self._last_progress.get(event.id):
            self._last_progress[event.id] = progress
            self.print(Text(f"  {one_line(event.name)}: {progress}"))

    def finish_call(self, event: Result) -> None:
        self.print(calls.format_result(event.message))

    def print(self, line: Text) -> None:
        self._end_line()
        self._write(line.plain + "\n")

    def close(self) -> None:
        self._end_line()

    def _end_line(self) -> None:
        if self._mid_line:
            self._write("\n")

    def _write(self, text: str) -> None:
        self._mid_line = not text.endswith("\n")
        self._console.file.write(text)
        self._console.file.flush()


@dataclass
class _RunningCall:
    """A call that has not ended, with the latest progress that it reported."""

    call: Call
    message: str = ""
    done: float = 0
    total: float | None = None

    def render_progress(self) -> Table:
        """Return the row under the call: a bar if the total is known, and the latest message."""
        row: list[RenderableType] = [" "]
        if self.total:
            bar = ProgressBar(self.total, self.done, width=_BAR_WIDTH, complete_style="cyan", finished_style="cyan")
            row += [bar, f"{self.done:.10g}/{self.total:.10g}"]
        row.append(Text(self.message[:_STATUS_CHARS], "dim"))
        grid = Table.grid(padding=(0, 1))
        grid.add_row(*row)
        return grid


class LiveView(TurnView):
    """An animated view for a terminal. With `brief`, long results are shortened.

    A terminal cannot redraw what has scrolled away. So what is finished is printed once, and only what is
    still changing is redrawn, in a live area that is never taller than the screen.
    """

    def __init__(self, console: Console, *, brief: bool) -> None:
        self._console = console
        self._brief = brief
        self._unprinted = ""
        self._reasoning = ""
        self._last_block_type: type | None = None
        self._running: dict[str, _RunningCall] = {}
        self._spinner = Spinner("dots", style="cyan")
        # Rich's own refresh thread can draw between a print's erasing and its writing, which leaves a copy behind.
        self._live = Live(console=console, auto_refresh=False, transient=True, vertical_overflow="crop")
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._live.start()
        threading.Thread(target=self._animate, daemon=True).start()

    def add_text(self, piece: str) -> None:
        with self._lock:
            self._unprinted += safe(piece)
            self._reasoning = ""

    def add_reasoning(self, piece: str) -> None:
        self._reasoning = (self._reasoning + piece)[-_STATUS_CHARS:]

    def start_call(self, event: Call) -> None:
        with self._lock:
            self._flush_text()
            self._running[event.id] = _RunningCall(event)
            self._reasoning = ""

    def update_call(self, event: Progress) -> None:
        with self._lock:
            running = self._running.get(event.id)
            if running is None:
                return
            running.message = one_line(event.message) or running.message
            if event.done is not None:
                running.done = event.done
            if event.total:
                running.total = event.total

    def finish_call(self, event: Result) -> None:
        args = None
        with self._lock:
            if event.id in self._running:
                args = self._running.pop(event.id).call.args
        self.print(calls.format_result(event.message, args, brief=self._brief))

    def print(self, line: Text) -> None:
        with self._lock:
            self._flush_text()
            self._print_block(line)

    def close(self) -> None:
        with self._lock:
            self._closed.set()
            self._live.update("")
            self._live.stop()
            self._flush_text()

    def _animate(self) -> None:
        # Markdown is parsed here, once for each frame. Parsing after each piece would be quadratic in a long block.
        while not self._closed.wait(_FRAME_SECONDS):
            with self._lock:
                if self._closed.is_set():
                    return
                finished, self._unprinted = split_finished(self._unprinted)
                if finished.strip():
                    self._print_block(Prose(finished))
                self._live.update(self._render_live_area(), refresh=True)

    def _flush_text(self) -> None:
        text = self._unprinted
        self._unprinted = ""
        if text.strip():
            self._print_block(Prose(text))

    def _print_block(self, block: Prose | Text) -> None:
        """Print a finished block above the live area. A blank line sets prose apart from its neighbours."""
        self._live.update("", refresh=not self._closed.is_set())
        if self._last_block_type and Prose in (self._last_block_type, type(block)):
            self._console.line()
        self._last_block_type = type(block)
        if isinstance(block, Text):
            output.print_wrapped(self._console, block)
        else:
            self._console.print(block)

    def _render_live_area(self) -> RenderableType:
        if self._unprinted.strip():
            return self._render_unfinished_text()
        if self._running:
            return self._render_running_calls()
        return self._render_reasoning()

    def _render_unfinished_text(self) -> RenderableType:
        prose = Prose(self._unprinted, last_lines=max(1, self._console.height - 3))
        if self._last_block_type:
            return Group("", prose)
        return prose

    def _render_running_calls(self) -> RenderableType:
        rows: list[RenderableType] = []
        for running in self._running.values():
            heading = calls.format_heading(running.call.name, running.call.args, brief=True)
            rows.append(self._with_spinner(heading))
            if running.message or running.total:
                rows.append(running.render_progress())
        return Group(*rows)

    def _render_reasoning(self) -> RenderableType:
        # Only half the width is used, since a Chinese character takes two cells.
        length = max(1, self._console.width // 2 - 8)
        label = one_line(self._reasoning)[-length:]
        if label:
            label = f"thinking: {label}"
        return self._with_spinner(Text(label, "dim italic"))

    def _with_spinner(self, label: Text) -> Text:
        frame = self._spinner.render(self._console.get_time())
        assert isinstance(frame, Text), "a spinner with no text of its own"
        return Text.assemble(frame, " ", label, no_wrap=True, overflow="ellipsis")
