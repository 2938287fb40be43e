"""What happens to keys that are pressed while a turn runs."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console


@contextmanager
def without_echo(console: Console) -> Iterator[None]:
    """An echoed Enter would move the cursor, and the live display would leave a line behind."""
    if sys.platform == "win32" or not (console.is_interactive and _in_foreground()):
        yield
        return
    import termios

    before = termios.tcgetattr(sys.stdin)
    during = termios.tcgetattr(sys.stdin)
    during[3] &= ~termios.ECHO
    try:
        termios.tcsetattr(sys.stdin, termios.TCSANOW, during)
        yield
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSANOW, before)


def discard_typed() -> None:
    if sys.platform != "win32":
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)


def _in_foreground() -> bool:
    """A background job that changes the terminal's modes is suspended."""
    try:
        return os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()
    except OSError:
        return False
