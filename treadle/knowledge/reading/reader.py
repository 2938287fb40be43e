"""Read a file that may be hostile.

A few kilobytes of PDF, zip or markup can cost a parser gigabytes and hours, or crash it. No check of
the input finds them all, so parsers run in a process of their own, with a limit on memory and time.
"""

import json
import subprocess
import sys
from contextlib import suppress
from dataclasses import astuple

from treadle.errors import InvalidInputError
from treadle.knowledge import limits
from treadle.knowledge.reading.formats import FileFormat, format_of
from treadle.knowledge.reading.passages import Passage

# Text and Markdown of this size cost about a second to parse, at their worst.
_HARMLESS_BYTES = 100_000


def read(name: str, data: bytes) -> list[Passage]:
    """Return a file's passages, of which there is at least one. This blocks, so async callers use a thread."""
    kind = format_of(name)
    if len(data) > limits.FILE_BYTES:
        raise InvalidInputError(f"It is larger than {limits.FILE_BYTES // 10**6} MB. Split it.")
    passages = _parse_safely(kind, data)
    if not passages:
        raise InvalidInputError("It has no text.")
    return passages


def _parse_safely(kind: FileFormat, data: bytes) -> list[Passage]:
    """Parse a file in a child process, unless it is a small one of text or Markdown."""
    if not kind.needs and len(data) <= _HARMLESS_BYTES:
        return kind.parse(data)
    # -P keeps the working folder, which may be the one being added, off the import path.
    command = [sys.executable, "-P", "-m", __name__, kind.suffixes[0], str(limits.READER_BYTES)]
    try:
        done = subprocess.run(command, input=data, capture_output=True, timeout=limits.READER_SECONDS, check=True)
    except subprocess.TimeoutExpired:
        raise InvalidInputError(f"Reading it took more than {limits.READER_SECONDS} seconds. Split it.") from None
    except subprocess.CalledProcessError as error:
        refusal = InvalidInputError(
            f"It cannot be read as {kind.label}: it is damaged, "
            f"or needs more than {limits.READER_BYTES // 10**6:,} MB of memory."
        )
        refusal.add_note(error.stderr.decode(errors="replace")[-2000:])
        raise refusal from None
    answer = json.loads(done.stdout)
    if isinstance(answer, str):
        raise InvalidInputError(answer)
    return [Passage(*fields) for fields in answer]


def _limit_resources(memory: int) -> None:
    if sys.platform == "win32":
        return
    import resource

    # The CPU limit ends a child whose parent was killed. Errors are ignored, since macOS refuses a limit on memory.
    for kind, most in ((resource.RLIMIT_CPU, 2 * limits.READER_SECONDS), (resource.RLIMIT_AS, memory)):
        with suppress(ValueError, OSError):
            resource.setrlimit(kind, (most, most))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def _run_child(suffix: str, memory: int) -> None:
    """Parse the file on stdin, and write JSON to stdout: either the passages, or the reason for refusing it."""
    _limit_resources(memory)
    try:
        passages = format_of(f"file{suffix}").parse(sys.stdin.buffer.read())
        sys.stdout.write(json.dumps([astuple(passage) for passage in passages]))
    except InvalidInputError as error:
        sys.stdout.write(json.dumps(str(error)))


if __name__ == "__main__":
    _run_child(sys.argv[1], int(sys.argv[2]))
