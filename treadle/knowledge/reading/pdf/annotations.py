"""What lies on top of a PDF's page: a form's values, typed text, and lines that strike text out."""

from collections.abc import Callable
from ctypes import POINTER, c_ushort, cast, create_string_buffer
from dataclasses import dataclass, field
from typing import Any

from pypdfium2 import raw  # type: ignore[import-untyped]

from treadle.knowledge.reading.pdf.geometry import Box

_NOT_SHOWN = raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW
_OBJECTS = (raw.FPDF_ANNOT_FILEATTACHMENT, raw.FPDF_ANNOT_MOVIE, raw.FPDF_ANNOT_SOUND, raw.FPDF_ANNOT_RICHMEDIA)


@dataclass(frozen=True)
class Entry:
    """A text that was filled in. `name` is that of its field."""

    text: str
    name: str
    box: Box


@dataclass
class Annotations:
    entries: list[Entry] = field(default_factory=list)
    strikes: list[Box] = field(default_factory=list)
    objects: int = 0


def read(page: Any, quarters: int) -> Annotations:
    """Return a page's annotations, turned by so many quarters. Comments are left out."""
    found = Annotations()
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        kind = raw.FPDFAnnot_GetSubtype(annotation)
        if not raw.FPDFAnnot_GetFlags(annotation) & _NOT_SHOWN:
            if kind == raw.FPDF_ANNOT_STRIKEOUT:
                found.strikes += [box.turned(quarters) for box in _marked_areas(annotation)]
            elif kind in _OBJECTS:
                found.objects += 1
            elif kind in (raw.FPDF_ANNOT_WIDGET, raw.FPDF_ANNOT_FREETEXT):
                text, name = _filled_in(page.formenv, annotation, kind)
                if text.strip():
                    found.entries.append(Entry(text, name, _box(annotation).turned(quarters)))
        raw.FPDFPage_CloseAnnot(annotation)
    return found


def _filled_in(form: Any, annotation: Any, kind: int) -> tuple[str, str]:
    if kind == raw.FPDF_ANNOT_FREETEXT:
        return _string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents"), ""
    if not form:
        return _string(raw.FPDFAnnot_GetStringValue, annotation, b"V"), ""
    name = _string(raw.FPDFAnnot_GetFormFieldAlternateName, form, annotation)
    name = name or _string(raw.FPDFAnnot_GetFormFieldName, form, annotation)
    if raw.FPDFAnnot_GetFormFieldType(form, annotation) in (
        raw.FPDF_FORMFIELD_CHECKBOX,
        raw.FPDF_FORMFIELD_RADIOBUTTON,
    ):
        return "☒" if raw.FPDFAnnot_IsChecked(form, annotation) else "☐", name
    if raw.FPDFAnnot_GetFormFieldFlags(form, annotation) & raw.FPDF_FORMFLAG_TEXT_PASSWORD:
        return "", name
    # A list stores a code for the choice that it displays.
    options = range(raw.FPDFAnnot_GetOptionCount(form, annotation))
    chosen = [at for at in options if raw.FPDFAnnot_IsOptionSelected(form, annotation, at)]
    labels = ", ".join(_string(raw.FPDFAnnot_GetOptionLabel, form, annotation, at) for at in chosen)
    return labels or _string(raw.FPDFAnnot_GetFormFieldValue, form, annotation), name


def _string(getter: Callable[..., int], *arguments: Any) -> str:
    size = getter(*arguments, None, 0)
    buffer = create_string_buffer(size)
    getter(*arguments, cast(buffer, POINTER(c_ushort)), size)
    return buffer.raw.decode("utf-16-le", errors="replace").rstrip("\0")


def _box(annotation: Any) -> Box:
    rectangle = raw.FS_RECTF()
    raw.FPDFAnnot_GetRect(annotation, rectangle)
    return _around([rectangle.left, rectangle.right], [rectangle.bottom, rectangle.top])


def _marked_areas(annotation: Any) -> list[Box]:
    areas = []
    corners = raw.FS_QUADPOINTSF()
    for index in range(raw.FPDFAnnot_CountAttachmentPoints(annotation)):
        raw.FPDFAnnot_GetAttachmentPoints(annotation, index, corners)
        areas.append(
            _around([corners.x1, corners.x2, corners.x3, corners.x4], [corners.y1, corners.y2, corners.y3, corners.y4])
        )
    return areas or [_box(annotation)]


def _around(xs: list[float], ys: list[float]) -> Box:
    return Box(min(xs), min(ys), max(xs), max(ys))
