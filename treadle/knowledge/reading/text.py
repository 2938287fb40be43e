"""Parsing plain text."""

from collections.abc import Iterator

from treadle.errors import UnreadableFileError
from treadle.knowledge.reading.passages import Passage


def sections(data: bytes) -> Iterator[Passage]:
    """Yield the whole file as one section."""
    yield Passage(decode(data))


def decode(data: bytes) -> str:
    """Decode UTF-8 text, and refuse anything else."""
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UnreadableFileError("It is not UTF-8 text. Save it with the encoding UTF-8.", "encoding") from None
    if "\x00" in text:
        raise UnreadableFileError(
            "It has NUL bytes, so it is binary or UTF-16. Save it as UTF-8 text, without them.", "encoding"
        )
    return text
