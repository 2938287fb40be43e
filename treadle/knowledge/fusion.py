"""One ranking from the scores of words and of meaning. docs/figures.md says how the numbers were chosen."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

T = TypeVar("T")

_WORDS_WEIGHT = 1.25
_LEAST_CLOSENESS = 0.2
"""A text that has no word of the query is left out unless it is this close."""


@dataclass(frozen=True)
class Found(Generic[T]):
    """A search's results, the best first, and a sentence for their reader if the search by meaning fell short."""

    results: list[T]
    notice: str | None = None


def rank(words: Sequence[float], closeness: Sequence[float | None], limit: int) -> list[tuple[int, float]]:
    """Return the positions and scores of the best texts, the best first.

    Args:
        words: Each text's BM25 score, as a share of the most that the query could score. It is not scaled to the best
            text, so that a chance match counts for little when the question is in another language.
        closeness: How close each text is in meaning, or None if it has no vector yet.
    """
    best_words = max(words, default=0)
    best_closeness = max([_LEAST_CLOSENESS, *(each for each in closeness if each is not None)])
    scored = []
    for position, (share, close) in enumerate(zip(words, closeness, strict=True)):
        if close is None and not share:
            continue
        if close is None:
            # It is taken to be as good in meaning as in words, or new text would rank below all that is older.
            close = best_closeness * share / best_words
        if share > 0 or close >= _LEAST_CLOSENESS:
            scored.append((position, max(close, 0) + _WORDS_WEIGHT * share))
    return sorted(scored, key=lambda each: -each[1])[:limit]
