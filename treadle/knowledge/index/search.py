"""Search the stored segments of some owners as one collection."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np
from psycopg.rows import DictRow

from treadle.knowledge import fusion
from treadle.knowledge.index import bm25, terms
from treadle.knowledge.index.postings import LENGTH, POSTING
from treadle.store.connection import Connection
from treadle.store.vectors import nearest
from treadle.store.vectors.queries import QueryVector

_MORE_CANDIDATES = 25
_PIECES_A_PASSAGE = 2

# A search reads one snapshot, so that it sees either the old or the new version of a file that is being replaced.
# Sequential scans are off, so that every read uses an index even when the planner's statistics are out of date.
_SNAPSHOT = (
    "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY; SET LOCAL jit = off; SET LOCAL enable_seqscan = off"
)
_SEGMENTS = "SELECT id, user_id, live, lengths FROM knowledge_segments WHERE user_id = ANY(%s) ORDER BY id"
_POSTINGS = """
    SELECT segment, term, substring(postings FROM offsets[i] + 1 FOR offsets[i + 1] - offsets[i]) AS postings
    FROM unnest(%s::bigint[]) AS segment, unnest(%s::bigint[]) AS term, LATERAL (
        SELECT offsets, postings, array_position(terms, term) AS i FROM knowledge_blocks
        WHERE segment_id = segment AND last_term >= term ORDER BY last_term LIMIT 1
    ) AS block
    WHERE i IS NOT NULL
"""
_PASSAGES = """
    SELECT id, position, source, text, page, heading
    FROM unnest(%s::bigint[], %s::integer[]) WITH ORDINALITY AS hit (segment, slot, rank), LATERAL (
        SELECT id, source, first_slot FROM knowledge_documents
        WHERE segment_id = segment AND first_slot <= slot ORDER BY first_slot DESC LIMIT 1
    ) AS document, LATERAL (
        SELECT * FROM knowledge_passages WHERE document_id = id AND position = slot - first_slot LIMIT 1
    ) AS passage
    ORDER BY rank
"""


@dataclass(frozen=True)
class Hit:
    """A passage that a search found. `source` is its document's name, and a higher `score` is a better match."""

    source: str
    text: str
    page: int | None
    heading: str | None
    score: float


class _Numbering:
    """For ranking, the segments are laid end to end, and their passages are numbered in one sequence."""

    def __init__(self, segments: list[DictRow]) -> None:
        lengths = [np.frombuffer(segment["lengths"], LENGTH) for segment in segments]
        self.lengths = np.concatenate(lengths)
        self._ids = [segment["id"] for segment in segments]
        self._starts = np.cumsum([0, *map(len, lengths[:-1])])
        self.start_by_segment: dict[int, int] = dict(zip(self._ids, self._starts.tolist(), strict=True))

    def locate(self, numbers: list[int]) -> tuple[list[int], list[int]]:
        """Return the segment of each number, and its slot there."""
        wanted = np.array(numbers, np.intp)
        positions = np.searchsorted(self._starts, wanted, side="right") - 1
        return [self._ids[position] for position in positions], (wanted - self._starts[positions]).tolist()


async def search(
    connection: Connection, owners: list[str], weights: dict[int, float], vector: QueryVector | None, limit: int
) -> list[Hit]:
    """Return the owners' passages that best match the weighted terms and any vector, the best first."""
    async with connection.transaction(), connection.cursor(binary=True) as cursor:
        await connection.execute(_SNAPSHOT, prepare=False)
        await cursor.execute(_SEGMENTS, [owners])
        segments = await cursor.fetchall()
        if not segments:
            return []
        numbering = _Numbering(segments)
        forms = {term: terms.forms_of(term) for term in weights}
        await cursor.execute(_POSTINGS, [list(numbering.start_by_segment), list(set(chain(*forms.values())))])
        matches = _group_by_term(await cursor.fetchall(), weights, forms, numbering.start_by_segment)
        scores = bm25.score(numbering.lengths, matches)

        if vector is None:
            best = scores.best(limit)
            await cursor.execute(_PASSAGES, numbering.locate([number for number, _ in best]))
            return [_to_hit(row, score) for row, (_, score) in zip(await cursor.fetchall(), best, strict=True)]

        # The best by words and the best by meaning are each given the other score too.
        count = limit + _MORE_CANDIDATES
        by_words = [number for number, _ in scores.best(count)]
        by_meaning = await _find_closest(connection, vector, segments, numbering, count)
        candidates = list(dict.fromkeys([*by_words, *by_meaning]))
        await cursor.execute(_PASSAGES, numbering.locate(candidates))
        rows = await cursor.fetchall()
        closeness = await nearest.of_passages(connection, vector, [(row["id"], row["position"]) for row in rows])
        best = fusion.rank(scores.shares(candidates), closeness, limit)
        return [_to_hit(rows[position], score) for position, score in best]


async def _find_closest(
    connection: Connection, vector: QueryVector, segments: list[DictRow], numbering: _Numbering, count: int
) -> list[int]:
    """Return the numbers of each owner's passages that are closest in meaning."""
    passages: Counter[str] = Counter()
    for segment in segments:
        passages[segment["user_id"]] += segment["live"]
    numbers = []
    for owner in passages:
        places = await nearest.find_places(connection, vector, owner, passages[owner], count * _PIECES_A_PASSAGE)
        numbers += [numbering.start_by_segment[segment] + slot for segment, slot in places]
    return numbers


def _to_hit(row: DictRow, score: float) -> Hit:
    return Hit(row["source"], row["text"], row["page"], row["heading"], score)


def _group_by_term(
    rows: list[DictRow], weights: dict[int, float], forms: dict[int, list[int]], starts: dict[int, int]
) -> Iterator[bm25.TermMatches]:
    """Join the postings of each term's forms from all segments. `starts` has each segment's first number."""
    by_form = defaultdict(list)
    for row in rows:
        by_form[row["term"]].append(row)
    for term in sorted(weights):
        found = [form for form in forms[term] if form in by_form]
        pieces = [piece for form in found for piece in by_form[form]]
        postings = np.frombuffer(b"".join(piece["postings"] for piece in pieces), POSTING)
        sizes = [len(piece["postings"]) // POSTING.itemsize for piece in pieces]
        piece_starts = np.array([starts[piece["segment"]] for piece in pieces], np.intp)
        passages = np.repeat(piece_starts, np.array(sizes, np.intp)) + postings["slot"]
        yield bm25.join_forms(weights[term], passages, postings["count"], len(found))
