"""A turn as lines that are written once, for a pipe or a file."""

from rich.console import Console
from rich.text import Text

from treadle.cli.display import calls
from treadle.cli.escaping import one_line, safe
from treadle.events import Call, Progress, Result


class PlainView:
    def __init__(self, console: Console) -> None:
        self._console = console
        self._mid_line = False
        self._reported: dict[str, str] = {}

    def text(self, piece: str) -> None:
        if piece := safe(piece):
            self._write(piece)

    def reasoning(self, piece: str) -> None:
        """Left out: it could not be taken back."""

    def call(self, event: Call) -> None:
        self.print(calls.begun(event.name, event.args))

    def progress(self, event: Progress) -> None:
        count = "/".join(f"{number:.10g}" for number in (event.done or 0, event.total) if number is not None)
        said = f"{one_line(event.message)} {count if event.done or event.total else ''}".strip()
        if said and said != self._reported.get(event.id):
            self._reported[event.id] = said
            self.print(Text(f"  {one_line(event.name)}: {said}"))

    def result(self, event: Result) -> None:
        self.print(calls.ended(event.message))

    def print(self, line: Text) -> None:
        self.close()
        self._write(line.plain + "\n")

    def close(self) -> None:
        if self._mid_line:
            self._write("\n")

    def _write(self, text: str) -> None:
        self._mid_line = not text.endswith("\n")
        self._console.file.write(text)
        self._console.file.flush()
