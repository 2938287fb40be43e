"""Working on a file that may be hostile.

A few kilobytes of PDF, zip, markup or image can cost a parser gigabytes and hours, or crash it. No check of
the input finds them all, so parsers run in a process of their own, with a limit on memory and time.
"""

import json
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from treadle.errors import UnreadableFileError
from treadle.knowledge import limits


def run(module: str, suffix: str, data: bytes, label: str) -> Any:
    """Give a file to a module whose main program calls `serve`, and return its JSON result. This blocks."""
    # -P keeps the working folder, which may be the one being added, off the import path.
    command = [sys.executable, "-P", "-m", module, suffix, str(limits.READER_BYTES)]
    try:
        done = subprocess.run(command, input=data, capture_output=True, timeout=limits.READER_SECONDS, check=True)
    except subprocess.TimeoutExpired:
        message = f"Reading it took more than {limits.READER_SECONDS} seconds. Split it."
        raise UnreadableFileError(message, "size") from None
    except subprocess.CalledProcessError as error:
        refusal = UnreadableFileError(
            f"It cannot be read as {label}: it is damaged, "
            f"or needs more than {limits.READER_BYTES // 10**6:,} MB of memory."
        )
        refusal.add_note(error.stderr.decode(errors="replace")[-2000:])
        raise refusal from None
    answer = json.loads(done.stdout)
    if "refusal" in answer:
        raise UnreadableFileError(answer["refusal"], answer["reason"])
    return answer["result"]


def serve(work: Callable[[str, bytes], Any]) -> None:
    """In the child, pass the file's suffix and bytes to `work`, and write its result or its refusal to stdout."""
    suffix, memory = sys.argv[1:]
    _limit_resources(int(memory))
    try:
        answer = {"result": work(suffix, sys.stdin.buffer.read())}
    except UnreadableFileError as error:
        answer = {"refusal": str(error), "reason": error.reason}
    sys.stdout.write(json.dumps(answer))


def _limit_resources(memory: int) -> None:
    if sys.platform == "win32":
        return
    import resource

    # The CPU limit ends a child whose parent was killed. Errors are ignored, since macOS refuses a limit on memory.
    for kind, most in ((resource.RLIMIT_CPU, 2 * limits.READER_SECONDS), (resource.RLIMIT_AS, memory)):
        with suppress(ValueError, OSError):
            resource.setrlimit(kind, (most, most))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
