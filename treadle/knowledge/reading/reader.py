"""Reading a document into passages, in a child process unless it is harmless."""

from dataclasses import astuple
from typing import Any

from treadle.errors import UnreadableFileError
from treadle.knowledge import limits
from treadle.knowledge.reading import child
from treadle.knowledge.reading.formats import BY_SUFFIX, format_of
from treadle.knowledge.reading.passages import Passage

# Text and Markdown of this size cost about a second to parse, at their worst.
_HARMLESS_BYTES = 100_000


def read(name: str, data: bytes) -> list[Passage]:
    """Return a file's passages, of which there is at least one. This blocks, so async callers use a thread."""
    kind = format_of(name)
    if len(data) > limits.FILE_BYTES:
        raise UnreadableFileError(f"It is larger than {limits.FILE_BYTES // 10**6} MB. Split it.", "size")
    if kind.is_plain and len(data) <= _HARMLESS_BYTES:
        passages = kind.parse(data)
    else:
        passages = [Passage(*fields) for fields in child.run(__name__, kind.suffixes[0], data, kind.label)]
    if not passages:
        raise UnreadableFileError("It has no text.", "empty")
    return passages


def _parse(suffix: str, data: bytes) -> list[Any]:
    return [astuple(passage) for passage in BY_SUFFIX[suffix].parse(data)]


if __name__ == "__main__":
    child.serve(_parse)
