"""Telling whoever counts a request's tokens about the part of a reply that never reaches LangChain."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

from treadle.models.assembly import ReplyReader


class Meter:
    """Measures the calls that are held back until their reply ends. They are billed even if it never does."""

    def __init__(self) -> None:
        self.readers: list[ReplyReader] = []

    def withheld_text(self) -> str:
        """Return the arguments that have arrived, and have not been passed on."""
        return "".join(reader.withheld_arguments() for reader in self.readers)

    @contextlib.contextmanager
    def applied(self) -> Iterator[None]:
        """Measure the replies that are read in this context."""
        token = _current_meter.set(self)
        try:
            yield
        finally:
            _current_meter.reset(token)


_current_meter: ContextVar[Meter | None] = ContextVar("treadle_meter", default=None)


def measure(reader: ReplyReader) -> None:
    """Show a reply to the current meter, if there is one."""
    meter = _current_meter.get()
    if meter:
        meter.readers.append(reader)
