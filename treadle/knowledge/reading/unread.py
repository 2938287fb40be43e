"""What a file holds that is missing from its text, so that whoever added it can be told."""

from dataclasses import dataclass, field
from typing import Literal

from treadle.errors import UnreadableFileError

Kind = Literal["scan", "image", "chart", "object", "formula", "characters", "encoding", "hidden", "notes", "ragged"]

_NAMES: dict[Kind, str] = {
    "scan": "scanned pages",
    "image": "images",
    "chart": "charts and diagrams",
    "object": "embedded objects",
    "formula": "formulas with no stored value",
    "characters": "characters of unknown meaning",
    "encoding": "characters outside ASCII with any certainty, since the encoding is a guess",
    "hidden": "hidden sheets, rows, columns or slides",
    "notes": "speaker's notes",
    "ragged": "the columns of rows that are longer than their header",
}
_PLACES_KEPT = 10


@dataclass
class Unread:
    """One kind of content that was not read, with how often it occurs and the first few places."""

    kind: Kind
    count: int = 0
    places: list[str] = field(default_factory=list)
    """Such as "page 3", "slide 2" or "Fees!B4". Word files and web pages have none."""


class Report:
    """Collects what a reader leaves unread."""

    def __init__(self) -> None:
        self._by_kind: dict[Kind, Unread] = {}

    def add(self, kind: Kind, place: str | None = None) -> None:
        unread = self._by_kind.setdefault(kind, Unread(kind))
        unread.count += 1
        if place and place not in unread.places and len(unread.places) < _PLACES_KEPT:
            unread.places.append(place)

    @property
    def unread(self) -> list[Unread]:
        return [self._by_kind[kind] for kind in _NAMES if kind in self._by_kind]


def describe(unread: list[Unread]) -> str:
    """Return a phrase such as "scanned pages (2: page 3, page 4); images (1)"."""
    phrases = []
    for each in unread:
        detail = f"{each.count:,}"
        if each.places:
            detail += f": {', '.join(each.places)}"
        if len(each.places) == _PLACES_KEPT and each.count > _PLACES_KEPT:
            detail += ", ..."
        phrases.append(f"{_NAMES[each.kind]} ({detail})")
    return "; ".join(phrases)


def refuse_as_empty(unread: list[Unread]) -> UnreadableFileError:
    """Return the error for a file with no text, which says what it has instead."""
    if unread:
        return UnreadableFileError(f"It has no text. Not read: {describe(unread)}.", "empty")
    return UnreadableFileError("It has no text.", "empty")
