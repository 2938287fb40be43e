"""Parsing PDF files."""

from collections.abc import Iterator

import pypdfium2 as pdfium  # type: ignore[import-untyped]

from treadle.errors import UnreadableFileError
from treadle.knowledge.reading.passages import Passage

_HYPHEN_AT_LINE_END = "\x02"


def sections(data: bytes) -> Iterator[Passage]:
    """Yield the text of each page."""
    try:
        document = pdfium.PdfDocument(data)
    except pdfium.PdfiumError as error:
        if error.err_code == pdfium.raw.FPDF_ERR_PASSWORD:
            raise UnreadableFileError("It has a password. Save a copy without one.", "password") from None
        raise UnreadableFileError("It is damaged, or is not a PDF.", "damaged") from None
    has_text = False
    with document:
        for number, page in enumerate(document, 1):
            text = page.get_textpage().get_text_bounded().replace(_HYPHEN_AT_LINE_END, "")
            page.close()
            if text.strip():
                has_text = True
            yield Passage(text, page=number)
    if not has_text:
        raise UnreadableFileError("This PDF has no text. If it is a scan, run OCR on it first.", "scan")
