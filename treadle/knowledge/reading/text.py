"""Parsing plain text."""

import re
from collections.abc import Iterator

import chardet

from treadle.errors import UnreadableFileError
from treadle.knowledge.reading.structure import Section
from treadle.knowledge.reading.unread import Report

_COLOUR_CODE = re.compile(rb"\x1b(?:\[[\d;]*[mK]|\(B(?=\x1b))")


def sections(data: bytes, report: Report) -> Iterator[Section]:
    """Yield the whole file as one section."""
    yield Section([decode(data)])


def decode(data: bytes) -> str:
    """Return the text in whichever encoding it has."""
    data = _COLOUR_CODE.sub(b"", data)  # A log that is full of these would be taken for a binary file.
    encoding = chardet.detect(
        data,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        max_bytes=len(data) + 1,
        prefer_superset=True,
        no_match_encoding=None,
    )["encoding"]
    if encoding is None:
        raise UnreadableFileError("It is not text, or its encoding is unknown. Save it as UTF-8.", "encoding")
    try:
        return data.decode(encoding)
    except UnicodeError:
        raise UnreadableFileError(f"It is damaged, or only partly {encoding}. Save it as UTF-8.", "encoding") from None
