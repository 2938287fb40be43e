"""Parsing an Excel workbook into the values that its sheets display."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from xml.etree.ElementTree import Element

from treadle.knowledge.reading import inline, sheets, tables
from treadle.knowledge.reading.office import drawings, number_formats
from treadle.knowledge.reading.office.package import XmlPart, attribute, is_on, is_true, open_main_part
from treadle.knowledge.reading.structure import Block, Section
from treadle.knowledge.reading.tables import Cell, Row
from treadle.knowledge.reading.unread import Report

_ADDRESS = re.compile(r"\$?([A-Z]{1,3})\$?(\d+)")
_ESCAPE = re.compile(r"_x((?![dD][89a-fA-F])[0-9a-fA-F]{4})_")
_LAST_COLUMN = 16_384


def sections(data: bytes, report: Report) -> Iterator[Section]:
    """Yield a section for each sheet that is displayed."""
    workbook = open_main_part(data, ".xlsx", "workbook")
    values = _Values(workbook)
    for entry in workbook.root.findall("sheets/sheet"):
        name = inline.one_line(entry.get("name", ""))[:100]
        sheet = workbook.linked(entry.get("r:id"))
        if entry.get("state", "visible") != "visible":
            report.add("hidden", name)
        elif sheet:
            blocks = sheets.to_blocks(_rows(sheet.root, name, values, report))
            yield Section([*blocks, *_drawn(sheet, name, report)], heading=name)
            del sheet.root  # This frees it.


@dataclass(frozen=True)
class _Style:
    code: str = "General"
    font: Element | None = None
    is_filled: bool = False


class _Values:
    """Turns a workbook's cells into text."""

    def __init__(self, workbook: XmlPart) -> None:
        self._strings = workbook.root_of("sharedStrings").findall("si")
        self._counts_from_1904 = is_true(attribute(workbook.root, "workbookPr", "date1904"))
        self._awaits_calculation = is_true(attribute(workbook.root, "calcPr", "fullCalcOnLoad"))
        root = workbook.root_of("styles")
        codes = number_formats.BUILT_IN | {
            int(each.get("numFmtId", 0)): each.get("formatCode", "") for each in root.findall("numFmts/numFmt")
        }
        fonts = dict(enumerate(root.findall("fonts/font")))
        filled = {at for at, fill in enumerate(root.findall("fills/fill")) if _is_coloured(fill)}
        self._styles = {
            str(at): _Style(
                codes.get(int(each.get("numFmtId", 0)), "General"),
                fonts.get(int(each.get("fontId", 0))),
                int(each.get("fillId", 0)) in filled,
            )
            for at, each in enumerate(root.findall("cellXfs/xf"))
        }

    def is_missing(self, cell: Element) -> bool:
        """Whether a cell has a formula that was never calculated. One that gave an empty text was."""
        if cell.find("f") is None:
            return False
        stored = cell.findtext("v")
        if stored == "0":  # XlsxWriter, which pandas uses, stores this for every formula.
            return self._awaits_calculation
        return stored is None or (not stored and cell.get("t") != "str")

    def text(self, cell: Element, *, may_be_filled: bool) -> str:
        style = self._styles.get(cell.get("s", "0"), _Style())
        has_backdrop = may_be_filled or style.is_filled
        kind, stored = cell.get("t", "n"), cell.findtext("v") or ""
        if not stored and kind != "inlineStr":
            return ""
        if kind in ("s", "inlineStr"):
            strings = [self._strings[int(stored)]] if kind == "s" else cell.findall("is")
            text = "".join(_rich_text(string, style.font, has_backdrop) for string in strings)
            return number_formats.display_text(text, style.code)
        if style.code == ";;;" or not _is_seen(style.font, has_backdrop):
            return ""
        if kind == "b":
            return str(is_true(stored)).upper()
        if kind == "n":
            return number_formats.display(float(stored), style.code, counts_from_1904=self._counts_from_1904)
        if kind == "d":
            return stored.removesuffix("Z").removesuffix("T00:00:00").replace("T", " ")
        return number_formats.display_text(_unescape(stored), style.code)


def _rows(sheet: Element, name: str, values: _Values, report: Report) -> list[Row]:
    # A table's style or a rule may put a colour behind white text.
    may_be_filled = sheet.find("tableParts/tablePart") is not None or sheet.find("conditionalFormatting") is not None
    hidden_columns = {
        column
        for each in sheet.findall("cols/col")
        if _is_hidden(each, "width")
        for column in range(int(each.get("min", 1)), min(int(each.get("max", 1)), _LAST_COLUMN) + 1)
    }
    rows: dict[int, Row] = {}
    hidden_rows = set()
    number = 0
    for line in sheet.findall("sheetData/row"):
        number = int(line.get("r", number + 1))
        row = Row(number=number)
        is_hidden = _is_hidden(line, "ht")
        column = 0
        for cell in line.findall("c"):
            column = _position(cell.attrib["r"])[1] if "r" in cell.attrib else column + 1
            text = values.text(cell, may_be_filled=may_be_filled)
            if values.is_missing(cell) and not is_hidden and column not in hidden_columns:
                report.add("formula", f"{name}!{cell.get('r', number)}"[:120])
                text = "[no stored value]"
            if text:
                row.cells[column] = Cell.of_lines(text)
        if row.cells:
            rows[number] = row
        if is_hidden:
            hidden_rows.add(number)

    used_columns = {column for row in rows.values() for column in row.cells}
    for _ in range(len(hidden_rows & rows.keys()) + len(hidden_columns & used_columns)):
        report.add("hidden", name)
    # Merged cells are filled first, since one may begin in a hidden row and reach into those displayed.
    _fill_merged(sheet, rows, sorted(used_columns))
    return [
        Row({column: cell for column, cell in row.cells.items() if column not in hidden_columns}, number=number)
        for number, row in sorted(rows.items())
        if number not in hidden_rows
    ]


def _fill_merged(sheet: Element, rows: dict[int, Row], columns: list[int]) -> None:
    """Repeat each merged cell in the rows and columns that have text, however far it reaches."""
    numbers = sorted(rows)
    covered = 0
    for merged in sheet.findall("mergeCells/mergeCell"):
        first, _, last = merged.get("ref", "").partition(":")
        (top, left), (bottom, right) = _position(first), _position(last or first)
        cell = rows.get(top, Row()).cells.get(left)
        if cell:
            reached = columns[bisect_left(columns, left) : bisect_right(columns, right)]
            for number in numbers[bisect_left(numbers, top) : bisect_right(numbers, bottom)]:
                covered += len(reached)
                tables.check_size(covered)
                rows[number].cells.update(dict.fromkeys(reached, cell))


def _drawn(sheet: XmlPart, name: str, report: Report) -> Iterator[Block]:
    """Yield the text of the boxes that lie on a sheet, and report the other things there."""
    for _ in sheet.root.findall("oleObjects/*"):
        report.add("object", name)
    for anchor in sheet.root_of("drawing"):
        drawings.note_unread(anchor, report, name)
        for body in anchor.iter("txBody"):
            yield "\n".join(drawings.paragraph_text(paragraph, report, name) for paragraph in body.findall("p"))


def _position(address: str) -> tuple[int, int]:
    """Return the row and the column of an address such as B4."""
    found = _ADDRESS.fullmatch(address)
    if not found:
        raise ValueError(f"{address!r} is not a cell's address.")
    column = 0
    for letter in found[1]:
        column = column * 26 + ord(letter) - ord("A") + 1
    return int(found[2]), column


def _is_hidden(line: Element, size: str) -> bool:
    return is_true(line.get("hidden")) or float(line.get(size, 1)) == 0


def _rich_text(string: Element, cell_font: Element | None, has_backdrop: bool) -> str:
    pieces = []
    for run in [string, *string.findall("r")]:
        text = _unescape(run.findtext("t") or "")
        font = run.find("rPr")
        if font is None:
            font = cell_font
        position = attribute(font, "vertAlign")
        if not _is_seen(font, has_backdrop):
            text = inline.GAP
        elif position == "superscript":
            text = inline.raised(text)
        elif position == "subscript":
            text = inline.lowered(text)
        pieces.append(text)
    return "".join(pieces)


def _unescape(text: str) -> str:
    return _ESCAPE.sub(lambda found: chr(int(found[1], 16)), text)


def _is_seen(font: Element | None, has_backdrop: bool) -> bool:
    if font is None:
        return True
    if is_on(font.find("strike")) or float(attribute(font, "sz") or 11) <= 1:
        return False
    return has_backdrop or not _is_white(font.find("color"))


def _is_coloured(fill: Element) -> bool:
    if fill.find("gradientFill") is not None:
        return True
    is_painted = attribute(fill, "patternFill", "patternType") not in (None, "none")
    return is_painted and not _is_white(fill.find("patternFill/fgColor"))


def _is_white(colour: Element | None) -> bool:
    if colour is None or float(colour.get("tint", 0)) < 0:
        return False
    return colour.get("rgb", "")[-6:].upper() == "FFFFFF" or colour.get("theme") == "0" or colour.get("indexed") == "9"
