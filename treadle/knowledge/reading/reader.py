"""Reading a document into passages, in a child process unless it is harmless."""

from dataclasses import asdict
from typing import Any

from treadle.errors import UnreadableFileError
from treadle.knowledge import limits
from treadle.knowledge.reading import child
from treadle.knowledge.reading.formats import BY_SUFFIX, Reading, format_of
from treadle.knowledge.reading.passages import Passage
from treadle.knowledge.reading.unread import Unread, refuse_as_empty

# Text and Markdown of this size cost about a second to parse, at their worst.
_HARMLESS_BYTES = 100_000


def read(name: str, data: bytes) -> list[Passage]:
    """Return a file's passages, of which there is at least one. This blocks, so async callers use a thread."""
    return read_with_report(name, data).passages


def read_with_report(name: str, data: bytes) -> Reading:
    """As `read`, with what could not be read."""
    kind = format_of(name)
    if len(data) > limits.FILE_BYTES:
        raise UnreadableFileError(f"It is larger than {limits.FILE_BYTES // 10**6} MB. Split it.", "size")
    if kind.is_plain and len(data) <= _HARMLESS_BYTES and b"<" not in data:
        reading = kind.parse(data)
    else:
        found = child.run(__name__, kind.suffixes[0], data, kind.label)
        reading = Reading([Passage(**each) for each in found["passages"]], [Unread(**each) for each in found["unread"]])
    if not reading.passages:
        raise refuse_as_empty(reading.unread)
    return reading


def _parse(suffix: str, data: bytes) -> dict[str, Any]:
    return asdict(BY_SUFFIX[suffix].parse(data))


if __name__ == "__main__":
    child.serve(_parse)
