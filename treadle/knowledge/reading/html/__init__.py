"""Parsing HTML into the text that a reader would see, divided at its headings."""

from collections.abc import Iterator

from selectolax.lexbor import LexborHTMLParser

from treadle.knowledge.reading.html.elements import PageReader
from treadle.knowledge.reading.structure import Heading, Part, Section, under_headings
from treadle.knowledge.reading.text import decode
from treadle.knowledge.reading.unread import Report

_END = "\ufdd6"  # Put round an element, it keeps the spaces at the element's ends from being trimmed.


def sections(data: bytes, report: Report) -> Iterator[Section]:
    """Return the sections of an HTML file."""
    page = LexborHTMLParser(decode(data, report))
    parts = PageReader(page, report).parts()
    title = page.css_first("head > title")
    if title and not any(isinstance(part, Heading) and part.level == 1 for part in parts):
        parts.insert(0, Heading(1, title.text()))
    return under_headings(parts)


def parts_of_fragment(source: str, report: Report) -> list[Part]:
    """Return the parts of a block of HTML in a Markdown file."""
    return PageReader(LexborHTMLParser(source), report).parts()


def inline_text(source: str, report: Report) -> str:
    """Return the text of an element in a line of Markdown, still marked where it must stay apart from the rest."""
    parts = parts_of_fragment(f"{_END}{source}{_END}", report)
    return " ".join(part for part in parts if isinstance(part, str)).replace(_END, "")
