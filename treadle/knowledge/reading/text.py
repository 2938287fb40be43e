"""Parsing plain text."""

import re
from collections.abc import Iterator

import chardet

from treadle.errors import UnreadableFileError
from treadle.knowledge.reading.structure import Section
from treadle.knowledge.reading.unread import Report

_COLOUR_CODE = re.compile(rb"\x1b(?:\[[\d;]*[mK]|\(B(?=\x1b))")
_LOOK_ALIKES = (
    "cp874",
    "tis-620",
    "koi8-r",
    "koi8-u",
    "cp1250",
    "cp1251",
    *(f"cp{page}" for page in range(1253, 1259)),
)
"""An English file with a few characters such as £ would be taken for one of these, in place of Windows-1252."""
_LEAST_CONFIDENCE = 0.1


def sections(data: bytes, report: Report) -> Iterator[Section]:
    """Yield the whole file as one section."""
    yield Section([decode(data, report)])


def decode(data: bytes, report: Report) -> str:
    """Return the text in whichever encoding it has, and report if that is only a guess."""
    data = _COLOUR_CODE.sub(b"", data)  # A log that is full of these would be taken for a binary file.
    detected = chardet.detect(
        data,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        exclude_encodings=_LOOK_ALIKES,
        max_bytes=len(data) + 1,
        prefer_superset=True,
        no_match_encoding=None,
    )
    encoding = detected["encoding"]
    if encoding is None:
        raise UnreadableFileError("It is not text, or its encoding is unknown. Save it as UTF-8.", "encoding")
    if detected["confidence"] < _LEAST_CONFIDENCE:
        report.add("encoding", encoding)
    try:
        return data.decode(encoding)
    except UnicodeError:
        raise UnreadableFileError(f"It is damaged, or only partly {encoding}. Save it as UTF-8.", "encoding") from None
