"""Parsing a Word file as it reads with its changes accepted and its comments put away."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby
from xml.etree.ElementTree import Element

from treadle.knowledge.reading import inline, symbols, tables
from treadle.knowledge.reading.inline import GAP
from treadle.knowledge.reading.office import drawings, equations
from treadle.knowledge.reading.office.package import XmlPart, attribute, is_on, open_main_part
from treadle.knowledge.reading.office.word_styles import Numbering, Styles, heading_level, inherited
from treadle.knowledge.reading.structure import Heading, Item, Part, Section, flatten, under_headings
from treadle.knowledge.reading.tables import Cell, Row
from treadle.knowledge.reading.unread import Report

_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_SKIPPED = ("del", "moveFrom", "pPr", "rPr", "sdtPr", "rt")
_PAGE_NUMBER = re.compile(r"\b(?:NUM|SECTION)?PAGES?\b")
_DRAWING_FIELD = re.compile(r"\s*(?:EQ|SYMBOL)\b", re.I)
_TINY_HALF_POINTS = 2
_LIFT_HALF_POINTS = 3
_LIFTED_CHARS = 4
_MOST_COLUMNS = 1000


def sections(data: bytes, report: Report) -> Iterator[Section]:
    """Return the sections of a .docx file. Its headers and footers come first, each once."""
    document = open_main_part(data, ".docx", "document")
    reader = _Reader(document, report)
    has_page_colour = attribute(document.root, "background", "color") not in (None, "FFFFFF")
    # Where a picture behind the text lies is not known without laying out the pages.
    has_picture_behind = document.root.find(".//anchor[@behindDoc='1']") is not None
    body = list(reader.parts(document.root, _Place(has_backdrop=has_page_colour or has_picture_behind)))
    return under_headings([*reader.margins(), *body])


@dataclass(frozen=True)
class _Place:
    """What the text inherits from where it stands."""

    styles: list[Element] = field(default_factory=list)
    has_backdrop: bool = False
    is_note: bool = False


class _Reader:
    def __init__(self, document: XmlPart, report: Report) -> None:
        self._document = document
        self._report = report
        self._styles = Styles(document)
        self._numbering = Numbering(document)
        self._notes = {
            (f"{kind}Reference", note.get("id")): note
            for kind in ("footnote", "endnote")
            for note in document.root_of(f"{kind}s")
        }
        self._boxes: list[Part] = []
        """The content of the text boxes in the paragraph that is being read."""

    def margins(self) -> list[str]:
        """Return the lines of the headers and footers that are displayed, without their page numbers."""
        displayed = {"default": True, "even": is_on(self._document.root_of("settings").find("evenAndOddHeaders"))}
        texts = []
        for section in self._document.root.iter("sectPr"):
            displayed["first"] = is_on(section.find("titlePg"))
            for reference in section:
                part = self._document.linked(reference.get("r:id"))
                if part and displayed.get(reference.get("type", "")):
                    for paragraph in part.root.iter("p"):
                        _drop_page_number(paragraph)
                    texts.append(flatten(self.parts(part.root, _Place(has_backdrop=True))))
        return list(dict.fromkeys(texts))

    def parts(self, parent: Element, place: _Place) -> Iterator[Part]:
        carried = ""
        for child in _unwrapped(parent, ("p", "tbl", "altChunk")):
            if child.tag == "altChunk":
                self._report.add("object")
            elif child.tag == "tbl":
                yield carried
                carried = ""
                yield from self._table(child, place)
            else:
                styles = self._styles.chain(attribute(child, "pPr/pStyle"))
                is_shaded = _is_shaded(inherited([child, *styles], "pPr").get("shd"))
                inner = replace(place, styles=styles, has_backdrop=place.has_backdrop or is_shaded)
                text = carried + self._text(child, inner)
                boxes, self._boxes = self._boxes, []
                carried = ""
                if child.find("pPr/rPr/del") is None and child.find("pPr/rPr/moveFrom") is None:
                    yield self._paragraph(text, [child, *styles])
                else:
                    carried = text + GAP  # Its end is deleted, so it runs on into the next paragraph.
                yield from boxes
        yield carried

    def _paragraph(self, text: str, holders: list[Element]) -> Part:
        text = inline.tidy(text).strip()
        if not text and is_on(holders[0].find("pPr/rPr/vanish")):
            return ""
        numbered = self._numbering.next_marker(holders)
        depth, marker = numbered or (0, "")
        if numbered and text:
            text = f"{marker} {text}"
        level = heading_level(holders)
        if level:
            return Heading(level, text)
        if numbered:
            return Item(depth, text)
        return text

    def _text(self, paragraph: Element, place: _Place) -> str:
        runs = [self._run(run, place) for run in _unwrapped(paragraph, ("r", "oMath", "oMathPara"))]
        text = ""
        # Word may cut one superscript into several runs.
        for position, group in groupby((run for run in runs if run[1]), key=lambda run: run[0]):
            piece = "".join(content for _, content in group)
            # Files that were converted from PDF lift whole lines, which are no superscripts.
            is_mark = position == "lifted" and bool(text.strip()) and len(piece.strip()) <= _LIFTED_CHARS
            if position == "superscript" or is_mark:
                piece = inline.raised(piece)
            elif position == "lifted":
                piece = GAP + piece + GAP
            elif position == "subscript":
                piece = inline.lowered(piece)
            text += piece
        return text

    def _run(self, run: Element, place: _Place) -> tuple[str | None, str]:
        """Return whether a run is raised or lowered, and its text."""
        if run.tag != "r":
            return None, GAP + equations.write(run) + GAP
        look = inherited([run, *self._styles.chain(attribute(run, "rPr/rStyle")), *place.styles], "rPr")
        if is_on(look.get("vanish")):
            return None, ""
        if is_on(look.get("strike")) or is_on(look.get("dstrike")):
            return None, GAP
        is_seen = _is_seen(look, place)
        font = attribute(look.get("rFonts"), ".", "ascii")
        is_note_mark = run.find("*[@customMarkFollows]") is not None
        if not is_seen or is_note_mark or run.find("t") is None:
            text = "".join(self._content(child, place, font) for child in run if child.tag != "t")
            if is_seen:
                return None, text
            return None, text + (" " if (run.findtext("t") or "").isspace() else GAP)
        return _position(look), "".join(self._content(child, place, font) for child in run)

    def _content(self, element: Element, place: _Place, font: str | None) -> str:
        tag = element.tag
        if tag == "t":
            return symbols.translate(element.text or "", font, self._report)
        if tag == "sym":
            code = int(element.get("char", "0"), 16) & 0xFF
            return symbols.translate(chr(0xF000 | code), element.get("font"), self._report)
        note = self._notes.get((tag, element.get("id")))
        if note is not None and not place.is_note:
            return f" [Note: {flatten(self._read_aside(note, _Place(is_note=True)))}]"
        if tag == "ruby":
            return self._text(element, place)
        if tag == "instrText" and _DRAWING_FIELD.match(element.text or ""):
            self._report.add("object")  # Word draws these from their codes, and stores no result.
            return "\ufffd"
        if tag == "fldChar":
            return _form_value(element)
        if tag == "AlternateContent":
            return "".join(self._content(child, place, font) for choice in element[:1] for child in choice)
        if tag in ("drawing", "pict", "object"):
            boxes = list(_unwrapped(element, ("txbxContent",)))
            if not any(box.find(".//drawing") is not None for box in boxes):
                drawings.note_unread(element, self._report)
            for box in boxes:
                self._boxes += self._read_aside(box, _Place(has_backdrop=True, is_note=place.is_note))
            return drawings.description(element) or GAP
        return _CHARACTERS.get(tag, "")

    def _read_aside(self, parent: Element, place: _Place) -> list[Part]:
        """Read a note or a text box in the middle of a paragraph."""
        boxes, self._boxes = self._boxes, []
        parts = list(self.parts(parent, place))
        self._boxes = boxes
        return parts

    def _table(self, table: Element, place: _Place) -> Iterator[Part]:
        styles = self._styles.chain(attribute(table, "tblPr/tblStyle"))
        shadings = [*table.findall("tblPr/shd"), *(shading for style in styles for shading in style.iter("shd"))]
        has_backdrop = place.has_backdrop or any(map(_is_shaded, shadings))
        lines = [line for line in _unwrapped(table, ("tr",)) if line.find("trPr/del") is None]
        rows = [Row()]
        for line in lines:
            row = Row(is_header=is_on(line.find("trPr/tblHeader")))
            column = int(attribute(line, "trPr/gridBefore") or 0)
            elements = list(_unwrapped(line, ("tc",)))
            for element in elements:
                inner = replace(place, has_backdrop=has_backdrop or _is_shaded(element.find("tcPr/shd")))
                if len(lines) == len(elements) == 1:  # It is only a frame.
                    yield from self.parts(element, inner)
                    return
                cell = Cell(flatten(self.parts(element, inner)))
                if _continues(element, "vMerge"):
                    cell = rows[-1].cells.get(column, cell)
                elif _continues(element, "hMerge"):
                    cell = row.cells.get(column - 1, cell)
                width = min(int(attribute(element, "tcPr/gridSpan") or 1), _MOST_COLUMNS)
                row.cells.update(dict.fromkeys(range(column, column + width), cell))
                column += width
            rows.append(row)
            tables.check_size(len(rows) * len(row.cells))
        yield tables.to_lines(rows)


def _unwrapped(parent: Element, tags: tuple[str, ...]) -> Iterator[Element]:
    """Yield the outermost elements with these tags, looking inside links, fields, insertions and the like."""
    for child in parent:
        if child.tag in tags:
            yield child
        elif child.tag == "AlternateContent":
            for choice in child[:1]:
                yield from _unwrapped(choice, tags)
        elif child.tag not in _SKIPPED and child.find("sdtPr/showingPlcHdr") is None:
            yield from _unwrapped(child, tags)


def _position(look: dict[str, Element]) -> str | None:
    """Return "superscript" or "subscript", or "lifted" for text that is only moved up."""
    alignment = attribute(look.get("vertAlign"), ".")
    if alignment in ("superscript", "subscript"):
        return alignment
    lift = re.fullmatch(r"(\d+(?:\.\d+)?)(pt)?", attribute(look.get("position"), ".") or "")
    if lift and float(lift[1]) * (2 if lift[2] else 1) > _LIFT_HALF_POINTS:
        return "lifted"
    return None


def _is_seen(look: dict[str, Element], place: _Place) -> bool:
    size = attribute(look.get("sz"), ".") or ""
    if size.isdigit() and int(size) <= _TINY_HALF_POINTS:
        return False
    is_white = (attribute(look.get("color"), ".") or "").upper() == "FFFFFF"
    return not is_white or place.has_backdrop or _is_shaded(look.get("shd")) or "highlight" in look


def _is_shaded(shading: Element | None) -> bool:
    if shading is None:
        return False
    return shading.get("fill", "auto").upper() not in ("AUTO", "FFFFFF") or shading.get("val") == "solid"


def _continues(cell: Element, merge: str) -> bool:
    found = cell.find(f"tcPr/{merge}")
    return found is not None and found.get("val") != "restart"


def _form_value(mark: Element) -> str:
    """Return the state of a form's tick box or list, which has no text of its own."""
    box = mark.find("ffData/checkBox")
    if box is not None:
        state = box.find("checked")
        return "☒" if is_on(box.find("default") if state is None else state) else "☐"
    entries = [entry.get("val", "") for entry in mark.findall("ffData/ddList/listEntry")]
    chosen = int(attribute(mark, "ffData/ddList/result") or 0)
    return "".join(entries[chosen : chosen + 1])


def _drop_page_number(paragraph: Element) -> None:
    """Empty a paragraph that only numbers the page. In a longer one, leave out the number."""
    in_number = has_number = False
    for element in paragraph.iter():
        if _PAGE_NUMBER.search(element.get("instr", "")):
            has_number = True
            element.clear()
        elif element.tag == "instrText" and _PAGE_NUMBER.search(element.text or ""):
            in_number = has_number = True
        elif element.get("fldCharType") == "end":
            in_number = False
        elif element.tag == "t" and in_number:
            element.text = ""
    rest = "".join(text.text or "" for text in paragraph.iter("t"))
    if has_number and re.fullmatch(r"(?:page|of|[第页共\W])*", rest, re.I):
        paragraph.clear()
