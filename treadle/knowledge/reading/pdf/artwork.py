"""What is drawn on a PDF's page apart from its text."""

from collections.abc import Iterator
from ctypes import c_float, c_int, c_uint
from dataclasses import dataclass, field
from typing import Any

import pypdfium2 as pdfium  # type: ignore[import-untyped]
from pypdfium2 import raw

from treadle.knowledge.reading.pdf.geometry import Box

_THICKEST_RULE = 2.5
_SHORTEST_RULE = 3
_MOST_SEGMENTS = 2000
_NEARLY_WHITE = 250


@dataclass
class Artwork:
    rules: list[Box] = field(default_factory=list)
    """Level and upright lines, which make tables or strike text out."""
    fills: list[Box] = field(default_factory=list)
    """Coloured areas, on which white text can be seen."""
    images: list[Box] = field(default_factory=list)
    curves: int = 0
    """How many shapes are neither lines nor boxes, as letters are once they are turned into outlines."""


def read(page: Any, quarters: int) -> Artwork:
    """Return a page's artwork, turned by so many quarters."""
    artwork = Artwork()
    for drawn in page.get_objects(filter=(raw.FPDF_PAGEOBJ_PATH, raw.FPDF_PAGEOBJ_IMAGE, raw.FPDF_PAGEOBJ_SHADING)):
        to_page = _matrix_of_containers(drawn)
        box = Box(*to_page.on_rect(*drawn.get_bounds())).turned(quarters)
        if drawn.type == raw.FPDF_PAGEOBJ_IMAGE:
            artwork.images.append(box)
            continue
        if drawn.type == raw.FPDF_PAGEOBJ_SHADING:
            artwork.fills.append(box)
            continue
        is_filled, is_stroked = c_int(), c_int()
        raw.FPDFPath_GetDrawMode(drawn, is_filled, is_stroked)
        has_colour = is_filled.value and not is_white(drawn)
        if raw.FPDFPath_CountSegments(drawn) > 8 and has_colour:
            artwork.curves += 1
        if has_colour and min(box.width, box.height) > _THICKEST_RULE:
            artwork.fills.append(box)
        if is_stroked.value:
            strokes = _strokes(drawn, drawn.get_matrix().multiply(to_page))
            artwork.rules += [stroke.turned(quarters) for stroke in strokes if _is_rule(stroke)]
        elif has_colour and _is_rule(box):
            artwork.rules.append(box)
    return artwork


def is_white(drawn: Any) -> bool:
    """Whether a shape or a text is filled with white, or with a colour that is wholly transparent."""
    red, green, blue, alpha = (c_uint() for _ in range(4))
    if not raw.FPDFPageObj_GetFillColor(drawn, red, green, blue, alpha):
        return False
    return min(red.value, green.value, blue.value) >= _NEARLY_WHITE or alpha.value == 0


def _matrix_of_containers(drawn: Any) -> Any:
    matrix = pdfium.PdfMatrix()
    while drawn := drawn.container:
        matrix = matrix.multiply(drawn.get_matrix())
    return matrix


def _strokes(path: Any, matrix: Any) -> Iterator[Box]:
    """Yield the box round each straight piece of a path."""
    x, y = c_float(), c_float()
    last = (0.0, 0.0)
    for index in range(min(raw.FPDFPath_CountSegments(path), _MOST_SEGMENTS)):
        segment = raw.FPDFPath_GetPathSegment(path, index)
        raw.FPDFPathSegment_GetPoint(segment, x, y)
        point = matrix.on_point(x.value, y.value)
        if raw.FPDFPathSegment_GetType(segment) == raw.FPDF_SEGMENT_LINETO:
            (left, right), (bottom, top) = sorted((last[0], point[0])), sorted((last[1], point[1]))
            yield Box(left, bottom, right, top)
        last = point


def _is_rule(box: Box) -> bool:
    return min(box.width, box.height) <= _THICKEST_RULE and max(box.width, box.height) >= _SHORTEST_RULE
