"""BM25, over every passage that has a term of the query."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from treadle.errors import InvalidInputError
from treadle.knowledge import limits
from treadle.knowledge.index import terms
from treadle.knowledge.index.postings import invert

_K1 = 1.5
_B = 0.75


class Matches(NamedTuple):
    """The passages that have one term, and how often each has it."""

    weight: float
    passages: NDArray[np.intp]
    counts: NDArray[np.uint8]


def parse(query: str, limit: int) -> dict[int, float]:
    """Check a search, and give the weight of each term."""
    if len(query) > limits.QUERY_CHARS:
        raise InvalidInputError(f"A query may have {limits.QUERY_CHARS} characters. Use its key words.")
    if limit < 1:
        raise InvalidInputError("The limit must be at least 1.")
    return terms.of_query(query)


def best(lengths: NDArray[np.uint16], matches: Iterable[Matches], limit: int) -> list[tuple[int, float]]:
    """Passages and their scores, best first. One of length 0 is removed, and counts for nothing."""
    live = lengths > 0
    if not (total := np.count_nonzero(live)):
        return []
    damping = np.where(live, _K1 * (1 - _B + _B * lengths / lengths[live].mean()), np.inf)
    scores = np.zeros(len(lengths))
    for weight, passages, counts in matches:
        having = np.count_nonzero(live[passages])
        rarity = np.log1p((total - having + 0.5) / (having + 0.5))
        scores[passages] += weight * rarity * counts / (counts + damping[passages])

    found = np.flatnonzero(scores)
    if len(found) > limit:
        found = found[scores[found] >= np.partition(scores[found], -limit)[-limit]]
    found = found[np.argsort(-scores[found], kind="stable")[:limit]]
    return list(zip(found.tolist(), scores[found].tolist(), strict=True))


def best_of(texts: Sequence[str], weights: dict[int, float], limit: int) -> list[tuple[int, float]]:
    """`best`, for texts so few that they need no stored index."""
    if not texts:
        return []
    index = invert(texts)
    found = ((weight, index.postings[index.terms == term]) for term, weight in weights.items())
    return best(index.lengths, (Matches(w, p["slot"].astype(np.intp), p["count"]) for w, p in found), limit)
