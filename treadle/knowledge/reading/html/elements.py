"""Turning a page's elements into paragraphs, headings, lists and tables."""

import re
from collections.abc import Iterator

from selectolax.lexbor import LexborHTMLParser, LexborNode

from treadle.knowledge.reading import inline, numerals, tables
from treadle.knowledge.reading.html.styles import Look, Style, Styles, is_removed, is_struck
from treadle.knowledge.reading.inline import GAP
from treadle.knowledge.reading.structure import Heading, Item, Part, flatten
from treadle.knowledge.reading.tables import Cell, Row
from treadle.knowledge.reading.unread import Kind, Report

_UNSEEN = (
    "script, style, template, noscript, nav, [role=navigation], [hidden], .headerlink, dialog:not([open]), datalist,"
    " input[type=hidden], input[type=password], annotation, annotation-xml, rp, rt, .katex-html"
)
_UNREAD: dict[str, Kind] = {"img": "image", "svg": "image", "canvas": "chart"}
_UNREAD |= dict.fromkeys(("iframe", "object", "embed", "video", "audio"), "object")
_HEADING = re.compile("h[1-6]")
_LINE = re.compile("div|tr|td|th|li|dt|dd|legend|center")
_BLOCK = re.compile(
    "p|hr|table|caption|dl|blockquote|section|article|aside|header|footer|main|details|summary|figure|figcaption"
    "|address|form|fieldset"
)
_IN_RUNNING_TEXT = re.compile("b|strong|i|em|u|font|ins|mark|wbr|mn|mi|mo|mrow")
_NUMBER_STYLES = {"a": "lowerLetter", "A": "upperLetter", "i": "lowerRoman", "I": "upperRoman"}
_CSS_NUMBER_STYLES = {"lower-alpha": "a", "upper-alpha": "A", "lower-roman": "i", "upper-roman": "I"}
_FORMULAS = {"mfrac": "{}/{}", "msup": "{}^{}", "msub": "{}_{}", "msubsup": "{}_{}^{}", "mroot": "{}^(1/{})"}
_ICON_PIXELS = 48
_MOST_COLUMNS = 1000  # A browser allows no wider span.
# These three marks are characters that Unicode never assigns.
_PARAGRAPH = "\ufdd3"
_NEW_LINE = "\ufdd4"
_EDGE = "\ufdd5"
"""The edge of an inline element. It parts two numbers, but not a price from its decimals."""
_EDGE_IN_A_NUMBER = re.compile(f"(?<!{_EDGE}){_EDGE}+([.,]){_EDGE}*(?=\\d)")
_PRICE_TO_ITS_POINT = re.compile(f"([$¥￥€£][ {_EDGE}]*\\d[\\d,]*\\.){_EDGE}+")
_FONT_STYLES = ("font", "color", "background", "line-height", "letter-spacing", "text-decoration")
_BREAK_BETWEEN_LINES = re.compile(f" *{_NEW_LINE}[ {_NEW_LINE}{GAP}]*")


class PageReader:
    """Reads one parsed page."""

    def __init__(self, page: LexborHTMLParser, report: Report) -> None:
        self._body = page.body
        self._report = report
        self._styles = Styles(page)
        self._unseen = {node.mem_id for node in page.css(_UNSEEN)}

    def parts(self) -> list[Part]:
        if self._body is None:
            return []
        # White text is taken to be seen if a style sheet that is not here may put something behind it.
        look = Look(has_backdrop=not self._styles.is_complete)
        for node in filter(None, (self._body.parent, self._body)):
            look = look.within(self._styles.of(node))
        return self._inside(self._body, look)

    def _inside(self, parent: LexborNode, look: Look) -> list[Part]:
        """Return the parts under an element, in reading order."""
        parts: list[Part] = []
        pieces: list[str] = []
        # This uses a stack, since a page with unclosed tags can nest deeper than Python may recurse.
        stack: list[tuple[LexborNode | str, Look]] = [(child, look) for child in reversed(_children(parent))]
        while stack:
            node, look = stack.pop()
            if isinstance(node, str):
                pieces.append(node)
            elif node.is_text_node:
                pieces.append(re.sub(r"\s+", " ", node.text_content or "") if look.is_seen else GAP)
            elif (style := self._style_if_displayed(node)) is not None:
                look = look.within(style)
                whole = self._read_whole(node, style, look)
                if whole is None:
                    edge = _edge(node, style)
                    stack.append((edge, look))
                    is_laid_out = style.get("display", "").endswith(("flex", "grid"))
                    for child in reversed(_children(node)):
                        stack += [(_EDGE if is_laid_out else "", look), (child, look)]
                    pieces.append(edge)
                elif isinstance(whole, str):
                    pieces.append(whole)
                else:
                    parts += [*_paragraphs(pieces), *whole]
                    pieces = []
        return parts + _paragraphs(pieces)

    def _style_if_displayed(self, node: LexborNode) -> Style | None:
        if not node.is_element_node or node.mem_id in self._unseen:
            return None
        style = self._styles.of(node)
        return None if is_removed(style) else style

    def _displayed(self, parent: LexborNode, look: Look) -> Iterator[tuple[LexborNode, Style, Look]]:
        """Yield the child elements that are displayed, each with its style and look."""
        for node in parent.iter():
            style = self._style_if_displayed(node)
            if style is not None:
                yield node, style, look.within(style)

    def _read_whole(self, node: LexborNode, style: Style, look: Look) -> str | list[Part] | None:
        """Return an element's text or parts, or None if it only holds its children."""
        tag = node.tag or ""
        if tag in ("s", "del", "strike") or is_struck(style):
            edge = _edge(node, style)
            return edge if edge in (_PARAGRAPH, _NEW_LINE) else GAP
        if tag == "br":
            return "\n"
        if tag in _UNREAD:
            return self._note_unread(node)
        if _HEADING.fullmatch(tag):
            return [Heading(int(tag[1]), flatten(self._inside(node, look), " "))]
        if tag == "pre":
            return [self._preformatted(node, look)]
        if tag in ("ul", "ol", "menu"):
            return list(self._list(node, style, look))
        if tag == "table" and not _is_layout(node):
            return self._table(node, look)
        if tag in ("input", "select"):
            return f" {_field_value(node)} "
        if tag == "sup" or style.get("vertical-align") == "super":
            text = self._text(node, look)
            if node.css_first("a") or (node.parent and node.parent.tag == "a"):
                return f"[{text.strip('[]')}]"
            return inline.raised(text)
        if tag == "sub" or style.get("vertical-align") == "sub":
            return inline.lowered(self._text(node, look))
        if tag == "msqrt":
            return f"√({self._text(node, look)})"
        if tag in _FORMULAS:
            terms = [inline.grouped(self._term(child, look)) for child in node.iter()]
            return GAP + _FORMULAS[tag].format(*terms, "", "", "") + GAP
        return None

    def _text(self, node: LexborNode, look: Look) -> str:
        return flatten(self._inside(node, look))

    def _preformatted(self, parent: LexborNode, look: Look) -> str:
        """Return what is seen under an element, with its spaces and lines as they were typed."""
        text = ""
        for node in _children(parent):
            if node.is_text_node:
                text += (node.text_content or "") if look.is_seen else GAP
            elif (style := self._style_if_displayed(node)) is not None:
                whole = self._read_whole(node, style, look.within(style))
                if not isinstance(whole, str):
                    whole = self._preformatted(node, look.within(style))
                text += whole.strip(_PARAGRAPH + _NEW_LINE)
                if node.tag in ("div", "p", "li") and not text.endswith("\n"):
                    text += "\n"
        return text

    def _term(self, node: LexborNode, look: Look) -> str:
        whole = self._read_whole(node, {}, look)
        return inline.one_line(whole) if isinstance(whole, str) else self._text(node, look)

    def _note_unread(self, node: LexborNode) -> str:
        """Report an image or an object, unless it is an ornament. Return an image's description."""
        attributes = node.attributes
        description = attributes.get("alt")
        is_icon = 0 < _whole_number(attributes.get("width"), 0) <= _ICON_PIXELS
        is_ornament = ("alt" in attributes and not description) or attributes.get("aria-hidden") == "true"
        if not (is_icon or is_ornament):
            self._report.add(_UNREAD[node.tag or ""])
        return f" [Image: {description}] " if description else GAP

    def _list(self, node: LexborNode, style: Style, look: Look) -> Iterator[Part]:
        children = list(self._displayed(node, look))
        if not any(child.tag == "li" for child, _, _ in children):
            yield from self._inside(node, look)
            return
        step = 1
        number = 1
        if "reversed" in node.attributes:
            step = -1
            number = len(children)
        number = _whole_number(node.attributes.get("start"), number)
        named = style.get("list-style-type", style.get("list-style", "")).split()
        kind = next((_CSS_NUMBER_STYLES[name] for name in named if name in _CSS_NUMBER_STYLES), None)
        number_style = _NUMBER_STYLES.get(kind or node.attributes.get("type") or "", "decimal")
        for child in _children(node):
            if child.is_text_node and look.is_seen:
                yield " ".join((child.text_content or "").split())
            child_style = self._style_if_displayed(child)
            if child_style is None:
                continue
            child_look = look.within(child_style)
            marker = ""
            if child.tag == "li":
                number = _whole_number(child.attributes.get("value"), number)
                marker = "- "
                # Items that number themselves, as "4.1 Terms" does, get no second number.
                if node.tag == "ol" and not ("none" in named and child.text().lstrip()[:1].isdigit()):
                    marker = f"{numerals.write(number, number_style)}. "
                number += step
            whole = self._read_whole(child, child_style, child_look)
            if whole is None:
                whole = self._inside(child, child_look)
            yield from _as_items([whole] if isinstance(whole, str) else whole, marker)

    def _table(self, node: LexborNode, look: Look) -> list[Part]:
        caption = ""
        rows: list[Row] = []
        groups = sorted(self._displayed(node, look), key=lambda group: group[0].tag == "tfoot")
        for group, _, group_look in groups:
            if group.tag == "caption":
                caption = self._text(group, group_look)
            else:
                rows += self._rows(group, group_look)
        if caption:
            # It is merged across the table, which makes it the table's title.
            columns = {column for row in rows for column in row.cells} | {0}
            rows.insert(0, Row(dict.fromkeys(columns, Cell(caption))))
        return [tables.to_lines(rows)]

    def _rows(self, group: LexborNode, look: Look) -> list[Row]:
        """Return the rows of a table's head, body or foot. No cell spans beyond those."""
        lines = [line for line in self._displayed(group, look) if line[0].tag == "tr"]
        rows = [Row() for _ in lines]
        covered = 0
        for at, (line, line_style, line_look) in enumerate(lines):
            cells = [cell for cell in self._displayed(line, line_look) if cell[0].tag in ("td", "th")]
            rows[at].is_header = group.tag == "thead" or all(node.tag == "th" for node, _, _ in cells)
            column = 0
            for node, style, cell_look in cells:
                while column in rows[at].cells:
                    column += 1
                width = min(max(1, _whole_number(node.attributes.get("colspan"), 1)), _MOST_COLUMNS)
                height = max(0, _whole_number(node.attributes.get("rowspan"), 1)) or len(rows)
                cell = Cell("" if is_struck(style) or is_struck(line_style) else self._text(node, cell_look))
                for row in rows[at : at + height]:
                    covered += width
                    tables.check_size(covered)
                    row.cells.update(dict.fromkeys(range(column, column + width), cell))
        return rows


def _children(node: LexborNode) -> list[LexborNode]:
    return list(node.iter(include_text=True))


def _edge(node: LexborNode, style: Style) -> str:
    """Return what parts an element's text from the text before and after it."""
    tag = node.tag or ""
    if _BLOCK.fullmatch(tag):
        return _PARAGRAPH
    if _LINE.fullmatch(tag) or style.get("display") in ("block", "flex", "grid"):
        return _NEW_LINE
    # A word processor starts a span wherever the font or language changes, even inside a number.
    sets_font = any(name.startswith(("mso-", "font-family")) for name in style)
    is_only_styled = tag == "span" and list(node.attributes) == ["style"]
    changes_only_font = is_only_styled and all(name.startswith(_FONT_STYLES) for name in style)
    is_spaced = style.get("display") == "inline-block" or any(
        name.startswith(("margin", "padding", "float")) and value.strip("0px ") for name, value in style.items()
    )
    is_running_text = "lang" in node.attributes or sets_font or changes_only_font or _IN_RUNNING_TEXT.fullmatch(tag)
    if is_running_text and not is_spaced:
        return ""
    return _EDGE


def _paragraphs(pieces: list[str]) -> list[Part]:
    joined = _PRICE_TO_ITS_POINT.sub(r"\1", _EDGE_IN_A_NUMBER.sub(r"\1", "".join(pieces))).replace(_EDGE, GAP)
    paragraphs = (_BREAK_BETWEEN_LINES.sub("\n", text) for text in joined.split(_PARAGRAPH))
    return [re.sub(r" ?\n ?", "\n", re.sub(f" [ {GAP}]* ", " ", text)).strip() for text in paragraphs if text.strip()]


def _as_items(parts: list[Part], marker: str) -> Iterator[Part]:
    """Yield the content of a list's item, with the marker before its first text."""
    for part in parts:
        if isinstance(part, Item):
            yield Item(part.depth + 1, part.text)
        elif not isinstance(part, str):
            yield part
        elif text := inline.tidy(part.replace(_NEW_LINE, "").replace(_PARAGRAPH, "")).strip():
            yield Item(0 if marker else 1, marker + text)
            marker = ""


def _is_layout(table: LexborNode) -> bool:
    """Whether a table only arranges the page, as in an email."""
    if table.attributes.get("role") in ("presentation", "none"):
        return True
    return len(table.css("td, th")) == 1 or (not table.css_first("th") and bool(table.css_first("h1, h2")))


def _field_value(node: LexborNode) -> str:
    if node.tag == "select":
        chosen = node.css("option[selected]") or node.css("option")[:1]
        return ", ".join(option.text(strip=True) for option in chosen)
    if node.attributes.get("type") in ("checkbox", "radio"):
        return "☒" if "checked" in node.attributes else "☐"
    return node.attributes.get("value") or ""


def _whole_number(text: str | None, default: int) -> int:
    found = re.match(r"\s*(-?\d{1,9})", text or "")
    return int(found[1]) if found else default
