"""Ranking passages with BM25. Every passage that has a term of the query is scored."""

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


class TermMatches(NamedTuple):
    """The passages that contain one term of a query, how often each contains it, and the term's weight."""

    weight: float
    passages: NDArray[np.intp]
    counts: NDArray[np.uint8]


def parse_query(query: str, limit: int) -> dict[int, float]:
    """Validate a search's query and limit, and return the weight of each term in the query."""
    if len(query) > limits.QUERY_CHARS:
        raise InvalidInputError(f"A query may have {limits.QUERY_CHARS} characters. Use its key words.")
    if limit < 1:
        raise InvalidInputError("The limit must be at least 1.")
    return terms.of_query(query)


def rank(lengths: NDArray[np.uint16], matches: Iterable[TermMatches], limit: int) -> list[tuple[int, float]]:
    """Return the numbers and scores of the best passages, the best first.

    A length of 0 marks a removed passage, which is neither returned nor counted in the statistics.
    """
    live = lengths > 0
    total = np.count_nonzero(live)
    if total == 0:
        return []
    mean_length = lengths[live].mean()
    # An infinite norm gives a removed passage a score of 0.
    length_norm = np.where(live, _K1 * (1 - _B + _B * lengths / mean_length), np.inf)
    scores = np.zeros(len(lengths))
    for weight, passages, counts in matches:
        containing = np.count_nonzero(live[passages])
        idf = np.log1p((total - containing + 0.5) / (containing + 0.5))
        scores[passages] += weight * idf * counts / (counts + length_norm[passages])

    found = np.flatnonzero(scores)
    if len(found) > limit:
        # Only the passages that reach the top scores are sorted.
        threshold = np.partition(scores[found], -limit)[-limit]
        found = found[scores[found] >= threshold]
    order = np.argsort(-scores[found], kind="stable")
    found = found[order[:limit]]
    return list(zip(found.tolist(), scores[found].tolist(), strict=True))


def rank_texts(texts: Sequence[str], weights: dict[int, float], limit: int) -> list[tuple[int, float]]:
    """Rank texts that are so few that they need no stored index. Return the best positions and their scores."""
    if not texts:
        return []
    index = invert(texts)
    matches = []
    for term, weight in weights.items():
        postings = index.postings[index.terms == term]
        matches.append(TermMatches(weight, postings["slot"].astype(np.intp), postings["count"]))
    return rank(index.lengths, matches, limit)
