"""Parsing PDF files. A PDF only places characters on a page, so its structure is worked out from where they are."""

from collections.abc import Iterator
from typing import Any

import pypdfium2 as pdfium  # type: ignore[import-untyped]

from treadle.errors import UnreadableFileError
from treadle.knowledge.reading.inline import GAP
from treadle.knowledge.reading.pdf import annotations, artwork, characters, layout, lines, outline
from treadle.knowledge.reading.pdf.geometry import Box, Span
from treadle.knowledge.reading.structure import Section
from treadle.knowledge.reading.unread import Report

_ICON_POINTS = 40
_STAMP_CHARACTERS = 40
_SCAN_SHARE = 0.4
_OUTLINED_LETTERS = 20


def sections(data: bytes, report: Report) -> Iterator[Section]:
    """Return the sections of each page."""
    try:
        document = pdfium.PdfDocument(data)
    except pdfium.PdfiumError as error:
        if error.err_code == pdfium.raw.FPDF_ERR_PASSWORD:
            raise UnreadableFileError("It has a password. Save a copy without one.", "password") from None
        raise UnreadableFileError("It is damaged, or is not a PDF.", "damaged") from None
    with document:
        document.init_forms()
        for _ in range(document.count_attachments()):
            report.add("object")
        pages = [_read_page(page, f"page {number}", report) for number, page in enumerate(document, 1)]
    if not any(pages):
        raise UnreadableFileError("This PDF has no text. If it is a scan, run OCR on it first.", "scan")
    return outline.sections(pages)


def _read_page(page: Any, place: str, report: Report) -> outline.Page:
    text_page = page.get_textpage()
    quarters = characters.direction(text_page)
    bounds = Box(*page.get_bbox())
    drawn = artwork.read(page, quarters)
    marks = annotations.read(page, quarters)
    along, across = characters.read(text_page, bounds, quarters, drawn)
    page.close()

    _report_pictures(drawn, along, bounds, place, report)
    for _ in range(marks.objects):
        report.add("object", place)
    for character in along:
        if any(strike.holds(*character.middle) for strike in marks.strikes):
            character.text = GAP
        elif characters.UNKNOWN in character.text:
            report.add("characters", place)
    for entry in marks.entries:
        lines.fill_in(along, entry)
    return layout.arrange(along, drawn.rules) + layout.arrange(across, [])


def _report_pictures(drawn: artwork.Artwork, text: list[Span], bounds: Box, place: str, report: Report) -> None:
    """Report a scanned page, which may have a number or a stamp as text, or else the images with no text on them."""
    covered = sum(image.width * image.height for image in drawn.images)
    is_pictured = covered > _SCAN_SHARE * bounds.width * bounds.height or drawn.curves > _OUTLINED_LETTERS
    if is_pictured and len(text) < _STAMP_CHARACTERS:
        report.add("scan", place)
        return
    for image in drawn.images:
        is_icon = min(image.width, image.height) <= _ICON_POINTS
        if not is_icon and sum(image.holds(*character.middle) for character in text) < _STAMP_CHARACTERS:
            report.add("image", place)
