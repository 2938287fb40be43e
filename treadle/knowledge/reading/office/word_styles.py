"""The formatting that a Word file's text inherits, and the numbers of its lists."""

import re
from collections import defaultdict
from xml.etree.ElementTree import Element

from treadle.knowledge.reading import numerals
from treadle.knowledge.reading.office.package import XmlPart, attribute

_LEVELS = 9
_USUAL_INDENT = 720
_HEADING_STYLE = re.compile(r"(?:heading|标题) ?([1-9])", re.I)


class Styles:
    def __init__(self, document: XmlPart) -> None:
        self._by_id = {style.get("styleId"): style for style in document.root_of("styles").findall("style")}

    def chain(self, style_id: str | None) -> list[Element]:
        """Return a style and those that it is based on, the nearest first."""
        styles: list[Element] = []
        while style_id and (style := self._by_id.get(style_id)) is not None and style not in styles:
            styles.append(style)
            style_id = attribute(style, "basedOn")
        return styles


def inherited(holders: list[Element], group: str) -> dict[str, Element]:
    """Return the properties in a group such as "rPr", each from the first element or style that sets it."""
    return {found.tag: found for holder in reversed(holders) for each in holder.findall(group) for found in each}


def heading_level(holders: list[Element]) -> int | None:
    """Return the level of a paragraph that is a heading, given the paragraph and its styles."""
    for holder in holders:
        outline = attribute(holder, "pPr/outlineLvl")
        if outline is not None:
            return int(outline) + 1 if int(outline) < _LEVELS else None
        if named := _HEADING_STYLE.fullmatch(attribute(holder, "name") or ""):
            return int(named[1])
    return None


class Numbering:
    """Counts the numbered paragraphs, since the file does not store their numbers."""

    def __init__(self, document: XmlPart) -> None:
        root = document.root_of("numbering")
        self._lists = {each.get("numId"): each for each in root.findall("num")}
        self._definitions = {each.get("abstractNumId"): each for each in root.findall("abstractNum")}
        self._by_style = {attribute(each, "styleLink"): each for each in root.findall("abstractNum[styleLink]")}
        self._counts: dict[Element, dict[int, int]] = defaultdict(dict)
        self._begun: set[tuple[Element, int]] = set()

    def next_marker(self, holders: list[Element]) -> tuple[int, str] | None:
        """Return how far in an item stands, and its bullet or number, given its paragraph and that one's styles."""
        settings = {name: found.get("val") for name, found in inherited(holders, "pPr/numPr").items()}
        instance = self._lists.get(settings.get("numId"))
        definition = self._definitions.get(attribute(instance, "abstractNumId"))
        definition = self._by_style.get(attribute(definition, "numStyleLink"), definition)
        if instance is None or definition is None:
            return None
        found = [*definition.findall("lvl"), *instance.findall("lvlOverride/lvl")]
        levels = {int(level.get("ilvl", 0)): level for level in found}
        depth = int(settings.get("ilvl") or 0)
        if depth not in levels:
            return None

        # Lists with one definition count on from each other, unless one says where it starts.
        counts = self._counts[definition]
        restart = attribute(instance, f"lvlOverride[@ilvl='{depth}']/startOverride")
        if restart is not None and (instance, depth) not in self._begun:
            counts[depth] = int(restart)
        else:
            counts[depth] = counts.get(depth, _start(levels[depth]) - 1) + 1
        self._begun.add((instance, depth))
        for deeper in range(depth + 1, _LEVELS):
            if attribute(levels.get(deeper), "lvlRestart") != "0":
                counts.pop(deeper, None)
        # Styles such as List Bullet 2 are lists of their own, which only their indent puts under another's item.
        indent = attribute(levels[depth], "pPr/ind", "left") or attribute(levels[depth], "pPr/ind", "start") or ""
        inset = depth + (int(indent) if indent.isdigit() else _USUAL_INDENT * (depth + 1))
        if attribute(levels[depth], "numFmt") == "bullet":
            return inset, "-"

        def write(place: re.Match[str]) -> str:
            at = int(place[1]) - 1
            style = attribute(levels.get(at), ".//numFmt") or "decimal"
            if levels[depth].find("isLgl") is not None:
                style = "decimal"
            return numerals.write(counts.setdefault(at, _start(levels.get(at))), style)

        return inset, re.sub(r"%(\d)", write, attribute(levels[depth], "lvlText") or "")


def _start(level: Element | None) -> int:
    return int(attribute(level, "start") or 0)
