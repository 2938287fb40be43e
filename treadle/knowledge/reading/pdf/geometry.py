"""The things on a PDF's page. Lengths are in points, and y grows upwards."""

from dataclasses import dataclass
from typing import NamedTuple


class Box(NamedTuple):
    left: float
    bottom: float
    right: float
    top: float

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.top - self.bottom

    @property
    def middle(self) -> tuple[float, float]:
        return (self.left + self.right) / 2, (self.bottom + self.top) / 2

    def holds(self, x: float, y: float) -> bool:
        return self.left <= x <= self.right and self.bottom <= y <= self.top

    def meets(self, other: "Box", margin: float = 0) -> bool:
        across = self.left - margin <= other.right and other.left - margin <= self.right
        return across and self.bottom - margin <= other.top and other.bottom - margin <= self.top

    def turned(self, quarters: int) -> "Box":
        """Return the box as it lies once the page is turned clockwise."""
        box = self
        for _ in range(quarters):
            box = Box(box.bottom, -box.right, box.top, -box.left)
        return box


@dataclass(slots=True)
class Span:
    """A character, or a stretch of characters on one line."""

    text: str
    left: float
    right: float
    baseline: float
    size: float

    @property
    def middle(self) -> tuple[float, float]:
        return (self.left + self.right) / 2, self.baseline + self.size / 3

    def shares_line_with(self, other: "Span") -> bool:
        return abs(self.baseline - other.baseline) < 0.6 * max(self.size, other.size)
