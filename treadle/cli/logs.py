"""Logs go to a private file: a traceback would spoil the screen, and may hold a secret."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from io import TextIOWrapper
from logging.handlers import RotatingFileHandler
from pathlib import Path

from treadle.settings import Settings

_MAX_BYTES = 1_000_000


def path(settings: Settings | None = None) -> Path:
    return (settings or Settings()).home / "treadle.log"


@contextmanager
def in_file(settings: Settings) -> Iterator[None]:
    """Keep every library's warnings in the file, and show only what the store says of a long wait."""
    root, store = logging.getLogger(), logging.getLogger("treadle.store")
    with ExitStack() as undo:
        if not any(isinstance(handler, _PrivateFile) for handler in root.handlers):
            for logger, handler in ((root, _PrivateFile(path(settings))), (store, _Announcer())):
                logger.addHandler(handler)
                undo.callback(handler.close)
                undo.callback(logger.removeHandler, handler)
            undo.callback(store.setLevel, store.level)
            store.setLevel(logging.INFO)
            logging.captureWarnings(True)
            undo.callback(logging.captureWarnings, False)
        yield


class _PrivateFile(RotatingFileHandler):
    def __init__(self, file: Path) -> None:
        super().__init__(file, maxBytes=_MAX_BYTES, backupCount=1, delay=True)
        self.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))

    def _open(self) -> TextIOWrapper:
        Path(self.baseFilename).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor = os.open(self.baseFilename, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        return os.fdopen(descriptor, "a", encoding="utf-8", errors="backslashreplace")

    def handleError(self, record: logging.LogRecord) -> None:
        # The stock one would print the record, which is what the file is there to prevent.
        if record.levelno >= logging.ERROR:
            sys.stderr.write(f"The log {self.baseFilename} cannot be written. Check TREADLE_HOME.\n")


class _Announcer(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno == logging.INFO:
            sys.stderr.write(record.getMessage() + "\n")  # looked up now, since a live display stands in for it
