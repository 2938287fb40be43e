"""A server's wall clock, which the run can set ahead or behind while the server works."""

import ctypes
import gc
import logging
import mmap
import struct
import time
from datetime import datetime, tzinfo
from pathlib import Path
from typing import Any

_OFFSET = struct.Struct("d")


class Clock:
    """An offset from the true time, in a file that the run and the server both map."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if not path.exists():
            path.write_bytes(_OFFSET.pack(0))
        with path.open("r+b") as file:
            self._memory = mmap.mmap(file.fileno(), _OFFSET.size)

    @property
    def offset(self) -> float:
        return _OFFSET.unpack_from(self._memory)[0]

    def set_offset(self, seconds: float) -> None:
        _OFFSET.pack_into(self._memory, 0, seconds)

    def install(self) -> None:
        """Make this the wall clock of all Python code in this process. The log keeps the true time."""
        true_time = time.time
        true_time_ns = time.time_ns
        make_record = logging.getLogRecordFactory()

        def now(cls: type[datetime], tz: tzinfo | None = None) -> datetime:
            return cls.fromtimestamp(time.time(), tz)

        def make_true_record(*args: Any, **options: Any) -> logging.LogRecord:
            record = make_record(*args, **options)
            record.created = true_time()
            return record

        time.time = lambda: true_time() + self.offset
        time.time_ns = lambda: true_time_ns() + int(self.offset * 1e9)
        logging.setLogRecordFactory(make_true_record)
        # A built-in class refuses assignment, and a subclass would break `isinstance`. So write to its real dict.
        [attributes] = gc.get_referents(datetime.__dict__)
        attributes["now"] = classmethod(now)
        ctypes.pythonapi.PyType_Modified(ctypes.py_object(datetime))
