"""The characters that can be seen on a PDF's page, in the order in which it draws them."""

import math
import re
import sys
from collections import Counter, defaultdict
from ctypes import addressof, c_double, c_float, create_string_buffer
from dataclasses import dataclass
from typing import Any

from pypdfium2 import raw  # type: ignore[import-untyped]

from treadle.knowledge.reading.inline import GAP
from treadle.knowledge.reading.pdf.artwork import Artwork, is_white
from treadle.knowledge.reading.pdf.geometry import Box, Span
from treadle.knowledge.reading.symbols import from_symbol_font

UNKNOWN = "\ufffd"
_HYPHENS_AT_LINE_END = (0x02, 0xAD, 0xFFFE)
_BULLETS = (0xF0B7, 0xF0A7, 0xF0D8, 0xF06C, 0xF06E)
_SYMBOL_FONT = re.compile(rb"([A-Z]{6}\+)?Symbol(MT)?([,-]\w+)?")
_LONGEST_FONT_NAME = 128
_TINY_POINTS = 1.05
_WATERMARK_POINTS = 24
_CHARACTERS_SAMPLED = 50


@dataclass(frozen=True)
class _Look:
    size: float
    quarters: int
    is_white: bool
    is_unpainted: bool
    is_watermark: bool
    is_symbol_font: bool


def direction(text_page: Any) -> int:
    """Return by how many quarters most of the text is turned."""
    count = text_page.count_chars()
    sample = range(0, count, max(1, count // _CHARACTERS_SAMPLED))
    looks = (_look(text_page, at) for at in sample if raw.FPDFText_IsGenerated(text_page, at) == 0)
    turns = Counter(look.quarters for look in looks if not look.is_watermark)
    return max(turns, key=turns.__getitem__, default=0)


def read(text_page: Any, page: Box, quarters: int, artwork: Artwork) -> tuple[list[Span], list[Span]]:
    """Return the characters that run in the page's direction, and those that do not. Unseen ones become gaps."""
    handle = text_page.raw
    level_rules = defaultdict(list)
    for rule in artwork.rules:
        if rule.width > rule.height:
            level_rules[round(rule.middle[1])].append(rule)
    looks: dict[int, _Look] = {}
    along: list[Span] = []
    across: list[Span] = []
    latest = along
    rectangle, x, y = raw.FS_RECTF(), c_double(), c_double()
    for index in range(text_page.count_chars()):
        code = raw.FPDFText_GetUnicode(handle, index)
        text = _character(code)
        drawn = raw.FPDFText_GetTextObject(handle, index)
        if text.isspace() or not drawn:
            if latest and text == " " and not latest[-1].text.endswith(" "):
                latest[-1].text += " "
            continue
        key = addressof(drawn.contents)
        if key not in looks:
            looks[key] = _look(handle, index)
        look = looks[key]
        if look.is_symbol_font and code <= sys.maxunicode:
            text = _character(ord(from_symbol_font(chr(code))))
        raw.FPDFText_GetLooseCharBox(handle, index, rectangle)
        raw.FPDFText_GetCharOrigin(handle, index, x, y)
        box = Box(rectangle.left, rectangle.bottom, rectangle.right, rectangle.top)
        if look.size < _TINY_POINTS or look.is_watermark or not page.meets(box):
            continue
        box = box.turned(look.quarters)
        baseline = Box(x.value, y.value, x.value, y.value).turned(look.quarters).bottom
        character = Span(text, box.left, box.right, baseline, look.size)
        latest = along if look.quarters == quarters else across
        if latest is along and not _is_seen(character, look, artwork, level_rules):
            character.text = GAP
        elif latest is across and look.is_unpainted:
            continue
        latest.append(character)
    return along, across


def _character(code: int) -> str:
    if code in _HYPHENS_AT_LINE_END:
        return "-"
    if code in _BULLETS:
        return "•"
    if code > sys.maxunicode or 0xE000 <= code <= 0xF8FF or (code < 0x20 and not chr(code).isspace()):
        return UNKNOWN
    return chr(code)


def _look(text_page: Any, index: int) -> _Look:
    matrix = raw.FS_MATRIX()
    raw.FPDFText_GetMatrix(text_page, index, matrix)
    drawn = raw.FPDFText_GetTextObject(text_page, index)
    size = c_float()
    raw.FPDFTextObj_GetFontSize(drawn, size)
    mode = raw.FPDFTextObj_GetTextRenderMode(drawn)
    points = abs(size.value) * math.hypot(matrix.c, matrix.d)
    # A font that the file draws itself has a scale of its own, which only its characters' boxes show.
    if points < _TINY_POINTS:
        box = raw.FS_RECTF()
        raw.FPDFText_GetLooseCharBox(text_page, index, box)
        points = max(points, 0.7 * (box.top - box.bottom))
    quarters = math.atan2(matrix.b, matrix.a) / (math.pi / 2)
    return _Look(
        size=points,
        quarters=round(quarters) % 4,
        is_watermark=points >= _WATERMARK_POINTS and abs(quarters - round(quarters)) > 0.15,
        is_white=mode == raw.FPDF_TEXTRENDERMODE_FILL and is_white(drawn),
        is_unpainted=mode == raw.FPDF_TEXTRENDERMODE_INVISIBLE,
        is_symbol_font=bool(_SYMBOL_FONT.fullmatch(_font_name(drawn))),
    )


def _font_name(drawn: Any) -> bytes:
    name = create_string_buffer(_LONGEST_FONT_NAME)
    raw.FPDFFont_GetBaseFontName(raw.FPDFTextObj_GetFont(drawn), name, len(name))
    return name.value


def _is_seen(character: Span, look: _Look, artwork: Artwork, level_rules: dict[int, list[Box]]) -> bool:
    x, y = character.middle
    # OCR lays unpainted text over the picture of a page.
    if look.is_unpainted:
        return any(image.holds(x, y) for image in artwork.images)
    if look.is_white and not any(area.holds(x, y) for area in (*artwork.fills, *artwork.images)):
        return False
    if not level_rules:
        return True
    heights = range(math.ceil(character.baseline + 0.18 * look.size), int(character.baseline + 0.5 * look.size) + 1)
    return not any(rule.left <= x <= rule.right for height in heights for rule in level_rules.get(height, ()))
