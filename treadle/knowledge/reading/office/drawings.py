"""Reading drawings. All three formats describe shapes, pictures, charts and objects in the same way."""

from itertools import groupby
from xml.etree.ElementTree import Element

from treadle.knowledge.reading import inline, symbols
from treadle.knowledge.reading.office import equations
from treadle.knowledge.reading.office.package import attribute
from treadle.knowledge.reading.unread import Kind, Report

_TINY_CENTIPOINTS = 100
# An object or a chart may have a picture of itself inside, so those are looked for first.
_KINDS: dict[Kind, tuple[str, ...]] = {
    "object": ("object", "oleObj", "OLEObject", "videoFile", "audioFile", "contentPart"),
    "chart": ("chart", "relIds"),
    "image": ("pic", "imagedata"),
}


def note_unread(drawing: Element, report: Report, place: str | None = None) -> None:
    """Report a drawing if it is more than shapes and text."""
    tags = {element.tag for element in drawing.iter()}
    kind = next((kind for kind, known in _KINDS.items() if tags.intersection(known)), None)
    if kind:
        report.add(kind, place)


def description(drawing: Element) -> str:
    """Return what its author wrote to describe a picture in Word, or nothing."""
    text = attribute(drawing, ".//docPr", "descr")
    return f"[Image: {text}]" if text else ""


def paragraph_text(paragraph: Element, report: Report, place: str, *, is_on_white: bool = False) -> str:
    """Return what is seen of a paragraph in a shape."""
    text = ""
    for height, runs in groupby(paragraph, _height):
        piece = "".join(_run_text(run, report, place, is_on_white) for run in runs)
        if height > 0:
            piece = inline.raised(piece)
        elif height < 0:
            piece = inline.lowered(piece)
        text += piece
    return inline.tidy(text).strip()


def is_white(fill: Element | None) -> bool:
    """Whether a fill is plain white, as far as can be told without the theme."""
    colour = None if fill is None else fill.find("*")
    return colour is not None and len(colour) == 0 and colour.get("val", "").upper() in ("FFFFFF", "WHITE", "BG1")


def _height(run: Element) -> float:
    return float((attribute(run, "rPr", "baseline") or "0").rstrip("%"))


def _run_text(run: Element, report: Report, place: str, is_on_white: bool) -> str:
    if run.tag == "br":
        return "\n"
    if run.tag in ("m", "AlternateContent"):
        return inline.GAP + "".join(map(equations.write, run.iter("oMath"))) + inline.GAP
    if run.tag not in ("r", "fld"):
        return ""
    is_struck = attribute(run, "rPr", "strike") not in (None, "noStrike")
    is_tiny = int(attribute(run, "rPr", "sz") or 1800) <= _TINY_CENTIPOINTS
    is_blank = is_on_white and is_white(run.find("rPr/solidFill")) and run.find("rPr/highlight") is None
    if is_struck or is_tiny or is_blank or attribute(run, "rPr/solidFill/*/alpha") == "0":
        return inline.GAP
    text, font = run.findtext("t") or "", attribute(run, "rPr/latin", "typeface")
    if symbols.is_symbol_font(font):
        return symbols.translate(text, font, report, place)
    return symbols.translate(text, attribute(run, "rPr/sym", "typeface"), report, place, draws_latin=False)
