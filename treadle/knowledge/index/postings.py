"""Invert passages: for each term, the passages that have it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from treadle.knowledge.index import terms

# Stored formats. A slot is a passage's number in its segment.
POSTING = np.dtype([("slot", "<u2"), ("count", "u1")])
LENGTH = np.dtype("<u2")

_BLOCK_BYTES = 3500  # two to a page of PostgreSQL's
_TERM_BYTES = 12


@dataclass(frozen=True)
class Inverted:
    lengths: NDArray[np.uint16]
    """By slot, in characters. Counted in terms, Chinese would seem several times as long as English."""
    terms: terms.Terms
    """The term of each posting, in order."""
    postings: NDArray[np.void]

    def blocks(self) -> Iterator[tuple[list[int], list[int], bytes]]:
        """The terms, offsets and postings of each row of `knowledge_blocks`."""
        if not len(self.terms):
            return
        starts = np.flatnonzero(np.r_[True, self.terms[1:] != self.terms[:-1]])
        offsets = np.r_[starts, len(self.terms)] * POSTING.itemsize
        block = (offsets[:-1] + np.arange(len(starts)) * _TERM_BYTES) // _BLOCK_BYTES
        data = self.postings.tobytes()
        for first, end in pairwise([0, *np.flatnonzero(np.diff(block)) + 1, len(starts)]):
            within = offsets[first : end + 1] - offsets[first]
            yield self.terms[starts[first:end]].tolist(), within.tolist(), data[offsets[first] : offsets[end]]


def invert(texts: Sequence[str]) -> Inverted:
    """`texts` holds from 1 to 65,536 passages, none of them empty."""
    distinct, counts = zip(*(np.unique(terms.of_text(text), return_counts=True) for text in texts), strict=True)
    found = np.concatenate(distinct)
    postings = np.empty(len(found), POSTING)
    postings["slot"] = np.repeat(np.arange(len(texts), dtype=np.uint16), [len(some) for some in distinct])
    postings["count"] = np.concatenate([np.minimum(some, 255).astype(np.uint8) for some in counts])
    order = np.argsort(found)
    return Inverted(np.array([len(text) for text in texts], LENGTH), found[order], postings[order])
