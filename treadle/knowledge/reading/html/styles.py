"""Telling from a page's own CSS whether an element's text can be seen. Linked style sheets are not fetched."""

import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass

from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

_COMMENT = re.compile(r"/\*.*?\*/|<!--|-->|@(?:import|charset)[^;]*;", re.S)
_ZERO = re.compile(r"(?:0+\.?0*|\.0+)[a-z%]*")
_TINY = re.compile(r"(?:1|0?\.\d+)p[xt]")
_RELATIVE = re.compile(r"[\d.]+(?:em|%)|inherit|smaller|larger")
_FAR_OFF = re.compile(r"-\d{4,}.*")
_WHITE = re.compile(r"white|#fff|#ffffff|rgba?\(255, ?255, ?255(?:, ?1)?\)")
_NO_COLOUR = ("", "none", "transparent", "inherit", "initial")

Style = dict[str, str]


@dataclass(frozen=True)
class Look:
    """What an element's text inherits."""

    is_invisible: bool = False
    is_tiny: bool = False
    is_white: bool = False
    has_backdrop: bool = False

    @property
    def is_seen(self) -> bool:
        return not (self.is_invisible or self.is_tiny or (self.is_white and not self.has_backdrop))

    def within(self, style: Style) -> "Look":
        """Return the look inside an element with this style."""
        if not style:
            return self
        is_invisible, is_tiny, is_white = self.is_invisible, self.is_tiny, self.is_white
        if "visibility" in style:
            is_invisible = style["visibility"] in ("hidden", "collapse")
        size = style.get("font-size", "inherit")
        if _ZERO.fullmatch(size) or _TINY.fullmatch(size):
            is_tiny = True
        elif not _RELATIVE.fullmatch(size):
            is_tiny = False
        if style.get("color", "inherit") != "inherit":
            # Transparent text, too, is seen only if it has a background, which then shows through it.
            is_white = style["color"] == "transparent" or bool(_WHITE.fullmatch(style["color"]))
        fills = [style.get(name, "") for name in ("background", "background-color", "background-image")]
        is_filled = any(fill not in _NO_COLOUR and not _WHITE.fullmatch(fill) for fill in fills)
        # A positioned element may lie over anything.
        is_placed = style.get("position") in ("absolute", "fixed")
        return Look(is_invisible, is_tiny, is_white, self.has_backdrop or is_filled or is_placed)


def is_removed(style: Style) -> bool:
    """Whether nothing inside an element with this style is displayed."""
    is_flat = any(_ZERO.fullmatch(style.get(name, "")) for name in ("height", "max-height", "width"))
    return (
        style.get("display") == "none"
        or (bool(_ZERO.fullmatch(style.get("opacity", ""))) and "animation" not in style)
        or (is_flat and style.get("overflow") == "hidden")
        or any(_FAR_OFF.fullmatch(style.get(name, "")) for name in ("left", "top", "text-indent"))
    )


def is_struck(style: Style) -> bool:
    return "line-through" in style.get("text-decoration", "") + style.get("text-decoration-line", "")


class Styles:
    """The declarations that apply to each element of a page."""

    def __init__(self, page: LexborHTMLParser) -> None:
        self._by_element: dict[int, Style] = defaultdict(dict)
        sheets = [node.text() for node in page.css("style") if node.attributes.get("media") != "print"]
        rules = [rule for sheet in sheets for rule in _rules(sheet)]
        for selector, style in sorted(rules, key=lambda rule: _specificity(rule[0])):
            with suppress(SelectolaxError):  # A browser, too, passes over a selector that it does not know.
                for node in page.css(selector):
                    _cascade(self._by_element[node.mem_id], style)
        self.is_complete = page.css_first("link[rel~=stylesheet]") is None
        """Whether the page has no CSS but what is here."""

    def of(self, node: LexborNode) -> Style:
        attributes = node.attributes
        style = {
            name: value.lower()
            for attribute, name in (("color", "color"), ("bgcolor", "background"), ("background", "background-image"))
            if (value := attributes.get(attribute))
        }
        _cascade(style, self._by_element.get(node.mem_id, {}))
        _cascade(style, _declarations(attributes.get("style") or ""))
        return {name: value.partition("!")[0].strip() for name, value in style.items()}


def _rules(sheet: str) -> list[tuple[str, Style]]:
    """Return the rules that always hold. Those inside `@media` and the like depend on the device."""
    rules = []
    depth, selectors, previous = 0, "", ""
    for piece in re.split("([{}])", _COMMENT.sub("", sheet)):
        if piece == "{":
            if depth == 0:
                selectors = previous.strip()
            depth += 1
        elif piece == "}":
            depth = max(0, depth - 1)
            if depth == 0 and not selectors.startswith("@"):
                style = _declarations(previous)
                rules += [(selector, style) for selector in re.split(r",(?![^()]*\))", selectors) if selector.strip()]
        previous = piece
    return rules


def _declarations(text: str) -> Style:
    pairs = (declaration.partition(":") for declaration in text.lower().split(";"))
    return {name.strip(): value.strip() for name, _, value in pairs if value}


def _cascade(style: Style, stronger: Style) -> None:
    for name, value in stronger.items():
        if "!" in value or "!" not in style.get(name, ""):
            style[name] = value


def _specificity(selector: str) -> tuple[int, int, int]:
    return selector.count("#"), len(re.findall(r"[.\[:]", selector)), len(re.findall(r"(?:^|[\s>+~])\w", selector))
