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


class Scores(NamedTuple):
    """The score of each passage by its number, and the most that any could score for the query."""

    by_passage: NDArray[np.float64]
    most: float

    def best(self, limit: int) -> list[tuple[int, float]]:
        """Return the numbers and scores of the best passages that have a term of the query, the best first."""
        scores = self.by_passage
        found = np.flatnonzero(scores)
        if len(found) > limit:
            # Only the passages that reach the top scores are sorted.
            threshold = np.partition(scores[found], -limit)[-limit]
            found = found[scores[found] >= threshold]
        order = np.argsort(-scores[found], kind="stable")
        found = found[order[:limit]]
        return list(zip(found.tolist(), scores[found].tolist(), strict=True))

    def shares(self, numbers: Iterable[int]) -> list[float]:
        """Return the scores of some passages, on a scale from 0 to 1 that is the same for every query."""
        return [float(self.by_passage[number]) / self.most for number in numbers]


def parse_query(query: str, limit: int) -> dict[int, float]:
    """Validate a search's query and limit, and return the weight of each term in the query."""
    if not isinstance(query, str):
        raise InvalidInputError(f"A query is text, not {type(query).__name__}.")
    if len(query) > limits.QUERY_CHARS:
        raise InvalidInputError(f"A query may have {limits.QUERY_CHARS} characters. Use its key words.")
    if limit < 1:
        raise InvalidInputError("The limit must be at least 1.")
    return terms.of_query(query)


def join_forms(weight: float, passages: NDArray[np.intp], counts: NDArray[np.uint8], forms: int) -> TermMatches:
    """Return the postings of so many forms of a term as one term's. A passage may have more than one of the forms."""
    if forms > 1:
        totals = np.bincount(passages, counts)
        passages = np.flatnonzero(totals)
        counts = np.minimum(totals[passages], 255).astype(np.uint8)
    return TermMatches(weight, passages, counts)


def score(lengths: NDArray[np.uint16], matches: Iterable[TermMatches]) -> Scores:
    """Score every passage. `matches` has each term of the query, even one that no passage contains.

    A length of 0 marks a removed passage, which scores 0 and is not counted in the statistics.
    """
    live = lengths > 0
    total = np.count_nonzero(live)
    scores = np.zeros(len(lengths))
    if total == 0:
        return Scores(scores, 1)
    mean_length = lengths[live].mean()
    # An infinite norm gives a removed passage a score of 0.
    length_norm = np.where(live, _K1 * (1 - _B + _B * lengths / mean_length), np.inf)
    most = 0.0
    for weight, passages, counts in matches:
        containing = np.count_nonzero(live[passages])
        idf = np.log1p((total - containing + 0.5) / (containing + 0.5))
        scores[passages] += weight * idf * counts / (counts + length_norm[passages])
        most += weight * idf
    return Scores(scores, float(most) or 1)


def score_texts(texts: Sequence[str], weights: dict[int, float]) -> Scores:
    """Score texts that are so few that they need no stored index."""
    if not texts:
        return Scores(np.zeros(0), 1)
    index = invert(texts)
    matches = []
    for term, weight in weights.items():
        forms = terms.forms_of(term)
        postings = index.postings[np.isin(index.terms, forms)]
        matches.append(join_forms(weight, postings["slot"].astype(np.intp), postings["count"], len(forms)))
    return score(index.lengths, matches)
