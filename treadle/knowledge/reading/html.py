"""Parsing HTML into the text that a reader would see, divided at its headings."""

import re
from collections.abc import Iterator
from dataclasses import replace

from selectolax.lexbor import LexborHTMLParser, LexborNode

from treadle.errors import UnreadableFileError
from treadle.knowledge.reading.passages import Heading, Passage, under_headings

_UNSEEN = "script, style, template, noscript, svg, iframe, nav, [role=navigation], [hidden], .headerlink"
_HEADING = re.compile("h[1-6]")
_LINE = re.compile("br|tr|li|dt|dd|option")
_BLOCK = re.compile("p|pre|hr|table|caption|[uod]l|blockquote|section|article|aside|header|footer|summary|figcaption")


def sections(data: bytes) -> Iterator[Passage]:
    """Return the sections of an HTML file."""
    page = LexborHTMLParser(data, encoding=True)
    try:
        readable = "\x00" not in page.raw_html.decode()
    except UnicodeDecodeError:
        readable = False
    if not readable:
        raise UnreadableFileError("It is not UTF-8, and declares no other encoding. Save it as UTF-8.", "encoding")
    return of_page(page)


def of_page(page: LexborHTMLParser) -> Iterator[Passage]:
    """Yield the sections of a parsed page."""
    # The innermost nodes are removed first, since removing a node frees those inside it.
    for node in reversed(page.css(f":is({_UNSEEN})")):
        node.decompose()
    title = page.css_first("title")
    parts: list[Heading | str] = []
    if title and not page.css_first("h1"):
        parts.append(Heading(1, title.text()))
    if page.body:
        parts.extend(_parts(page.body))
    for section in under_headings(parts):
        yield replace(section, text=re.sub(r"\n\s*\n", "\n\n", section.text))


def _parts(body: LexborNode) -> Iterator[Heading | str]:
    """Yield the headings and the pieces of text under a node, in reading order."""
    # This uses a stack, since a page with unclosed tags can nest deeper than Python may recurse.
    stack: list[LexborNode | str] = [body]
    while stack:
        node = stack.pop()
        if isinstance(node, str):
            yield node
            continue
        tag = node.tag or ""
        if tag == "-text":
            yield re.sub(r"\s+", " ", node.text_content or "")
        elif _HEADING.fullmatch(tag):
            yield Heading(int(tag[1]), node.text())
        elif tag == "pre":
            yield f"\n\n{node.text()}\n\n"
        else:
            before, after = _separators(node)
            children = list(node.iter(include_text=True))
            stack += [after, *reversed(children), before]


def _separators(node: LexborNode) -> tuple[str, str]:
    """Return the text to put before and after an element. A table's row stays on one line."""
    tag = node.tag or ""
    if tag in ("td", "th"):
        return "", " | "
    if tag == "p" and node.parent and node.parent.tag in ("td", "th"):
        if node.prev:
            return " ", ""
        return "", ""
    if tag == "div":
        return "\n", "\n"
    if _LINE.fullmatch(tag):
        return "\n", ""
    if _BLOCK.fullmatch(tag):
        return "\n\n", "\n\n"
    return "", ""
