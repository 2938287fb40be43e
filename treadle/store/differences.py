"""The difference between two strings of bytes, as a list of replacements.

It is made for serialised state, in which long stretches stay the same from one step to the next. It knows nothing of
the format, so applying a difference gives the same bytes whatever a node did. A poor match costs only space.
"""

import struct
from collections.abc import Iterator
from typing import NamedTuple

_HEADER = struct.Struct("<III")
_SHORTEST_PROBE = 48
_LONGEST_PROBE = 49_152
_PROBES_OF_EACH_LENGTH = 5
_SEARCH_BUDGET = 64
"""How many times over the base may be searched, which bounds the time that unrelated values take."""


class _Gap(NamedTuple):
    """A stretch of the base, and the stretch of the new value that takes its place."""

    base_start: int
    base_end: int
    new_start: int
    new_end: int


def between(base: bytes, new: bytes) -> bytes:
    """Return the difference that turns `base` into `new`."""
    parts = []
    # The last replacement comes first, so that applying one does not move those that follow.
    for gap in sorted(_Comparison(base, new).gaps(), reverse=True):
        parts.append(_HEADER.pack(gap.base_start, gap.base_end, gap.new_end - gap.new_start))
        parts.append(new[gap.new_start : gap.new_end])
    return b"".join(parts)


def apply(value: bytearray, difference: bytes) -> None:
    """Change the base in place. Adding to its end takes no time for what is there already."""
    position = 0
    while position < len(difference):
        start, end, length = _HEADER.unpack_from(difference, position)
        position += _HEADER.size
        value[start:end] = difference[position : position + length]
        position += length


class _Comparison:
    """Finds a long stretch that both values have, and does the same on each side of it."""

    def __init__(self, base: bytes, new: bytes) -> None:
        self._base = base
        self._new = memoryview(new)
        self._bytes_to_search = _SEARCH_BUDGET * len(base)

    def gaps(self) -> Iterator[_Gap]:
        """Yield what is left unmatched, in any order."""
        open_gaps = [_Gap(0, len(self._base), 0, len(self._new))]
        while open_gaps:
            gap = self._without_equal_ends(open_gaps.pop())
            anchor = self._find_anchor(gap)
            if anchor:
                in_base, in_new = anchor
                open_gaps.append(_Gap(gap.base_start, in_base, gap.new_start, in_new))
                open_gaps.append(_Gap(in_base, gap.base_end, in_new, gap.new_end))
            elif gap.base_start < gap.base_end or gap.new_start < gap.new_end:
                yield gap

    def _without_equal_ends(self, gap: _Gap) -> _Gap:
        base_start, base_end, new_start, new_end = gap
        # Each end is compared in steps that halve, so that Python takes few of them.
        for step in _halving(min(base_end - base_start, new_end - new_start)):
            head = self._new[new_start:new_end][:step]
            if len(head) == step and self._base.startswith(head, base_start, base_end):
                base_start += step
                new_start += step
        for step in _halving(min(base_end - base_start, new_end - new_start)):
            tail = self._new[new_start:new_end][-step:]
            if len(tail) == step and self._base.endswith(tail, base_start, base_end):
                base_end -= step
                new_end -= step
        return _Gap(base_start, base_end, new_start, new_end)

    def _find_anchor(self, gap: _Gap) -> tuple[int, int] | None:
        """Return where a shared stretch begins in each value. Long ones are tried first, as short ones recur."""
        base_length = gap.base_end - gap.base_start
        new_length = gap.new_end - gap.new_start
        length = min(base_length // 2, new_length // 2, _LONGEST_PROBE)
        while length >= _SHORTEST_PROBE and self._bytes_to_search > 0:
            for number in range(_PROBES_OF_EACH_LENGTH):
                in_new = gap.new_start + (new_length - length) * (2 * number + 1) // (2 * _PROBES_OF_EACH_LENGTH)
                probe = self._new[in_new : in_new + length]
                in_place = gap.base_start + in_new - gap.new_start
                if self._base.startswith(probe, in_place, gap.base_end):
                    return in_place, in_new
                self._bytes_to_search -= base_length
                in_base = self._base.find(probe, gap.base_start, gap.base_end)
                if in_base >= 0:
                    return in_base, in_new
            length //= 4
        return None


def _halving(limit: int) -> Iterator[int]:
    """Yield the powers of two up to `limit`, the largest first."""
    for exponent in reversed(range(limit.bit_length())):
        yield 1 << exponent
