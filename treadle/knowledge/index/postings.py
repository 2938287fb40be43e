"""Building an inverted index, which lists for each term the passages that contain it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from treadle.knowledge.index import terms

# These two formats are stored in the database. A slot is a passage's number in its segment.
POSTING = np.dtype([("slot", "<u2"), ("count", "u1")])
LENGTH = np.dtype("<u2")

_BLOCK_BYTES = 3500  # Two blocks fit in one PostgreSQL page.
_TERM_BYTES = 12


@dataclass(frozen=True)
class InvertedIndex:
    """The index of one segment, in memory."""

    lengths: NDArray[np.uint16]
    """The length of each passage by slot, in characters. In terms, Chinese would seem several times too long."""
    terms: terms.Terms
    """The term of each posting, sorted."""
    postings: NDArray[np.void]
    """For each entry of `terms`, a passage that contains the term, and how often it does."""

    def blocks(self) -> Iterator[tuple[list[int], list[int], bytes]]:
        """Yield the rows of `knowledge_blocks`: some terms, the byte offsets of their postings, and the postings."""
        if len(self.terms) == 0:
            return
        # Where the postings of each distinct term begin: as an index, and in bytes with the end added.
        is_new_term = np.r_[True, self.terms[1:] != self.terms[:-1]]
        starts = np.flatnonzero(is_new_term)
        offsets = np.r_[starts, len(self.terms)] * POSTING.itemsize

        # A term belongs to the block in which its first byte falls.
        bytes_before = offsets[:-1] + np.arange(len(starts)) * _TERM_BYTES
        block_numbers = bytes_before // _BLOCK_BYTES
        boundaries = np.flatnonzero(np.diff(block_numbers)) + 1

        data = self.postings.tobytes()
        for first, end in pairwise([0, *boundaries, len(starts)]):
            block_terms = self.terms[starts[first:end]]
            block_offsets = offsets[first : end + 1] - offsets[first]
            yield block_terms.tolist(), block_offsets.tolist(), data[offsets[first] : offsets[end]]


def invert(texts: Sequence[str]) -> InvertedIndex:
    """Build the index of from 1 to 65,536 passages, none of which may be empty."""
    terms_by_slot = []
    counts_by_slot = []
    for text in texts:
        distinct, counts = np.unique(terms.of_text(text), return_counts=True)
        terms_by_slot.append(distinct)
        counts_by_slot.append(np.minimum(counts, 255).astype(np.uint8))

    all_terms = np.concatenate(terms_by_slot)
    slots = np.arange(len(texts), dtype=np.uint16)
    postings = np.empty(len(all_terms), POSTING)
    postings["slot"] = np.repeat(slots, [len(distinct) for distinct in terms_by_slot])
    postings["count"] = np.concatenate(counts_by_slot)

    order = np.argsort(all_terms)
    lengths = np.array([len(text) for text in texts], LENGTH)
    return InvertedIndex(lengths, all_terms[order], postings[order])
