"""Parsing a presentation into what its audience sees."""

from collections.abc import Iterator
from dataclasses import dataclass
from xml.etree.ElementTree import Element

from treadle.knowledge.reading import numerals, tables
from treadle.knowledge.reading.office import drawings
from treadle.knowledge.reading.office.package import XmlPart, attribute, is_true, open_main_part
from treadle.knowledge.reading.structure import Item, Part, Section, flatten, to_blocks
from treadle.knowledge.reading.tables import Cell, Row
from treadle.knowledge.reading.unread import Report

_SHAPES = ("sp", "pic", "graphicFrame", "grpSp", "contentPart")
_TITLES = ("title", "ctrTitle")
_BULLETS = ("buNone", "buAutoNum", "buChar", "buBlip")
_NUMBER_STYLES = {
    "alphaLc": "lowerLetter",
    "alphaUc": "upperLetter",
    "romanLc": "lowerRoman",
    "romanUc": "upperRoman",
    "circleNum": "decimalEnclosedCircle",
    "ea1": "chineseCounting",
}
_NUMBER_FORMS = {"ParenBoth": "({})", "ParenR": "{})", "Plain": "{}"}
_TITLE_CHARS = 100
_SAME_HEIGHT = 180_000  # This is half a centimetre.


def sections(data: bytes, report: Report) -> Iterator[Section]:
    """Yield a section for each slide that is shown."""
    presentation = open_main_part(data, ".pptx", "presentation")
    width, height = (int(attribute(presentation.root, "sldSz", side) or 10**9) for side in ("cx", "cy"))
    for number, entry in enumerate(presentation.root.findall("sldIdLst/sldId"), 1):
        part = presentation.linked(entry.get("r:id"))
        place = f"slide {number}"
        if part and is_true(part.root.get("show", "1")):
            yield _Slide(part, place, report).read(_Box(0, 0, width, height))
        else:
            report.add("hidden", place)


@dataclass(frozen=True)
class _Box:
    left: int
    top: int
    width: int
    height: int

    def meets(self, other: "_Box") -> bool:
        across = self.left <= other.left + other.width and other.left <= self.left + self.width
        return across and self.top <= other.top + other.height and other.top <= self.top + self.height


class _Slide:
    def __init__(self, part: XmlPart, place: str, report: Report) -> None:
        self._part = part
        self._place = place
        self._report = report
        layout = part.related("slideLayout")
        self._layout = layout.root if layout else Element("")
        self._master_part = layout.related("slideMaster") if layout else None
        self._master = self._master_part.root if self._master_part else Element("")
        self._is_on_white = self._is_plain_white()

    def read(self, page: _Box) -> Section:
        notes = self._part.root_of("notesSlide").iter("sp")
        if any(_role(shape) == "body" and "".join(shape.itertext()).strip() for shape in notes):
            self._report.add("notes", self._place)
        shapes = [shape for tree in self._part.root.findall("cSld/spTree") for shape in self._in_order(tree)]
        shapes = [shape for shape in shapes if (self._box(shape) or page).meets(page)]
        title = " ".join(flatten(self._shape(shape)) for shape in shapes if _role(shape) in _TITLES).strip()
        parts = [part for shape in shapes if _role(shape) not in _TITLES for part in self._shape(shape)]
        blocks = to_blocks(parts)
        if title and (not blocks or len(title) > _TITLE_CHARS):
            blocks.insert(0, title)
        return Section(blocks, heading=", ".join(filter(None, [self._place, title[:_TITLE_CHARS]])))

    def _is_plain_white(self) -> bool:
        """Whether the slide is white, with nothing on it that white text could be seen against."""
        layers = (self._part.root, self._layout, self._master)
        backgrounds = [found for layer in layers for found in layer.findall("cSld/bg/*")]
        if backgrounds and not any(map(drawings.is_white, (backgrounds[0], backgrounds[0].find("solidFill")))):
            return False
        theme = self._master_part.root_of("theme") if self._master_part else None
        light = attribute(theme, ".//lt1/*")
        if attribute(self._master, "clrMap", "bg1") != "lt1" or light not in ("window", "FFFFFF", "ffffff"):
            return False
        painted = (
            "pic",
            "tbl",
            "fillRef[@idx!='0']",
            "spPr/solidFill",
            "spPr/gradFill",
            "spPr/blipFill",
            "overrideClrMapping",
        )
        return all(layer.find(f".//{path}") is None for layer in layers for path in painted)

    def _in_order(self, group: Element) -> list[Element]:
        """Return the shapes that are shown, from the top down and then from the left."""
        shapes = []
        for child in group:
            shapes += child.findall("Choice[1]/*") if child.tag == "AlternateContent" else [child]

        def position(shape: Element) -> tuple[int, int]:
            box = self._box(shape) or _Box(0, 0, 0, 0)
            return round(box.top / _SAME_HEIGHT), box.left

        shown = (
            shape for shape in shapes if shape.tag in _SHAPES and not is_true(attribute(shape, "*/cNvPr", "hidden"))
        )
        return sorted(shown, key=position)

    def _lineage(self, shape: Element) -> list[Element]:
        """Return a shape, and the placeholders of the layout and the master that it takes after."""
        role = _role(shape)
        if role is None:
            return [shape]
        index = attribute(shape, "*/nvPr/ph", "idx")
        in_layout = [
            each for each in self._layout.iter("sp") if _role(each) and attribute(each, "*/nvPr/ph", "idx") == index
        ]
        return [shape, *in_layout[:1], *(each for each in self._master.iter("sp") if _role(each) == role)]

    def _box(self, shape: Element) -> _Box | None:
        for holder in self._lineage(shape):
            for frame in (*holder.findall("xfrm[off]"), *holder.findall("*/xfrm[off]")):
                sides = (("off", "x"), ("off", "y"), ("ext", "cx"), ("ext", "cy"))
                return _Box(*(int(attribute(frame, tag, name) or 0) for tag, name in sides))
        return None

    def _shape(self, shape: Element) -> Iterator[Part]:
        if shape.tag == "grpSp":
            for member in self._in_order(shape):
                yield from self._shape(member)
            return
        drawings.note_unread(shape, self._report, self._place)
        for table in shape.iter("tbl"):
            yield tables.to_lines(self._rows(table))
        if _role(shape) != "sldNum":
            levels = [style for holder in self._lineage(shape) for style in holder.findall("txBody/lstStyle")]
            if _role(shape) == "body":
                levels += self._master.findall("txStyles/bodyStyle")
            yield from self._paragraphs(shape, levels)

    def _paragraphs(self, holder: Element, levels: list[Element]) -> Iterator[Part]:
        counts: dict[int, int] = {}
        for paragraph in holder.findall("txBody/p"):
            text = drawings.paragraph_text(paragraph, self._report, self._place, is_on_white=self._is_on_white)
            if not text:
                continue
            depth = int(attribute(paragraph, "pPr", "lvl") or 0)
            settings = [
                *paragraph.findall("pPr/*"),
                *(each for own in levels for each in own.findall(f"lvl{depth + 1}pPr/*")),
            ]
            bullet = next((each for each in settings if each.tag in _BULLETS), Element("buNone"))
            count = counts.get(depth, 0)
            counts = {outer: number for outer, number in counts.items() if outer < depth}
            if bullet.tag == "buAutoNum":
                counts[depth] = count + 1
                yield Item(depth, f"{_marker(bullet, count)} {text}")
            elif bullet.tag == "buNone":
                yield text
            else:
                yield Item(depth, f"- {text}")

    def _rows(self, table: Element) -> list[Row]:
        rows = [Row()]
        for line in table.findall("tr"):
            row = Row()
            for column, element in enumerate(line.findall("tc")):
                cell = Cell(flatten(self._paragraphs(element, [])))
                if is_true(element.get("vMerge")):
                    cell = rows[-1].cells.get(column, cell)
                elif is_true(element.get("hMerge")):
                    cell = row.cells.get(column - 1, cell)
                row.cells[column] = cell
            rows.append(row)
        return rows


def _role(shape: Element) -> str | None:
    """Return the kind of placeholder that a shape is, if it is one."""
    placeholder = shape.find("*/nvPr/ph")
    return None if placeholder is None else placeholder.get("type", "body")


def _marker(bullet: Element, earlier: int) -> str:
    scheme = bullet.get("type", "")
    style = next((style for start, style in _NUMBER_STYLES.items() if scheme.startswith(start)), "decimal")
    form = next((form for end, form in _NUMBER_FORMS.items() if scheme.endswith(end)), "{}.")
    return form.format(numerals.write(int(bullet.get("startAt", 1)) + earlier, style))
