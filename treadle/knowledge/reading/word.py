"""Parsing Word files by converting them to HTML, which keeps their headings, tables, text boxes and footnotes."""

from collections.abc import Iterator
from io import BytesIO
from zipfile import BadZipFile, ZipFile

import mammoth  # type: ignore[import-untyped]
from selectolax.lexbor import LexborHTMLParser

from treadle.errors import UnreadableFileError
from treadle.knowledge import limits
from treadle.knowledge.reading.html import of_page
from treadle.knowledge.reading.passages import Passage


def sections(data: bytes) -> Iterator[Passage]:
    """Return the sections of a .docx file."""
    try:
        with ZipFile(BytesIO(data)) as archive:
            # ZipFile yields no more of a member than it declares, so a false size gains nothing.
            unpacked = sum(member.file_size for member in archive.infolist())
    except BadZipFile:
        raise UnreadableFileError(
            "It is damaged, has a password, or is an old .doc. Save it as .docx.", "damaged"
        ) from None
    if unpacked > limits.UNPACKED_BYTES:
        raise UnreadableFileError(f"It unpacks to more than {limits.UNPACKED_BYTES // 10**6} MB. Split it.", "size")
    html = mammoth.convert_to_html(BytesIO(data), convert_image=lambda _: [], include_embedded_style_map=False)
    return of_page(LexborHTMLParser(html.value))
