"""Logging for the terminal commands.

Logs go to a private file, since a traceback would spoil the screen and may hold a secret.
"""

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
    """Return the path of the log file."""
    return (settings or Settings()).home / "treadle.log"


@contextmanager
def in_file(settings: Settings) -> Iterator[None]:
    """Send every library's warnings to the log file. Only the store's notices of a long wait reach the screen."""
    root_logger = logging.getLogger()
    store_logger = logging.getLogger("treadle.store")
    if any(isinstance(handler, _PrivateFileHandler) for handler in root_logger.handlers):
        yield  # An enclosing block has set this up already.
        return
    with ExitStack() as cleanup:
        _add_handler(root_logger, _PrivateFileHandler(path(settings)), cleanup)
        _add_handler(store_logger, _NoticeHandler(), cleanup)
        cleanup.callback(store_logger.setLevel, store_logger.level)
        store_logger.setLevel(logging.INFO)
        logging.captureWarnings(True)
        cleanup.callback(logging.captureWarnings, False)
        yield


def _add_handler(logger: logging.Logger, handler: logging.Handler, cleanup: ExitStack) -> None:
    logger.addHandler(handler)
    cleanup.callback(handler.close)
    cleanup.callback(logger.removeHandler, handler)


class _PrivateFileHandler(RotatingFileHandler):
    """Writes records to a rotating file that only its owner can read."""

    def __init__(self, file: Path) -> None:
        super().__init__(file, maxBytes=_MAX_BYTES, backupCount=1, delay=True)
        self.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))

    def _open(self) -> TextIOWrapper:
        Path(self.baseFilename).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor = os.open(self.baseFilename, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        return os.fdopen(descriptor, "a", encoding="utf-8", errors="backslashreplace")

    def handleError(self, record: logging.LogRecord) -> None:
        # The default would print the record on the screen, which is what the file is there to prevent.
        if record.levelno >= logging.ERROR:
            sys.stderr.write(f"The log {self.baseFilename} cannot be written. Check TREADLE_HOME.\n")


class _NoticeHandler(logging.Handler):
    """Prints INFO records on stderr."""

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno == logging.INFO:
            # `sys.stderr` is looked up each time, since a live display replaces it.
            sys.stderr.write(record.getMessage() + "\n")
