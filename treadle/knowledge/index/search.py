"""Search the stored segments of some owners as one collection."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from psycopg.rows import DictRow

from treadle.knowledge.index import bm25
from treadle.knowledge.index.postings import LENGTH, POSTING
from treadle.store.connection import Connection

# A search reads one snapshot, so that it sees either the old or the new version of a file that is being replaced.
# Sequential scans are off, so that every read uses an index even when the planner's statistics are out of date.
_SNAPSHOT = (
    "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY; SET LOCAL jit = off; SET LOCAL enable_seqscan = off"
)
_SEGMENTS = "SELECT id, lengths FROM knowledge_segments WHERE user_id = ANY(%s) ORDER BY id"
_POSTINGS = """
    SELECT segment, term, substring(postings FROM offsets[i] + 1 FOR offsets[i + 1] - offsets[i]) AS postings
    FROM unnest(%s::bigint[]) AS segment, unnest(%s::bigint[]) AS term, LATERAL (
        SELECT offsets, postings, array_position(terms, term) AS i FROM knowledge_blocks
        WHERE segment_id = segment AND last_term >= term ORDER BY last_term LIMIT 1
    ) AS block
    WHERE i IS NOT NULL
"""
_PASSAGES = """
    SELECT source, text, page, heading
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


async def search(connection: Connection, owners: list[str], weights: dict[int, float], limit: int) -> list[Hit]:
    """Return the owners' passages that best match the weighted terms, the best first."""
    async with connection.transaction(), connection.cursor(binary=True) as cursor:
        await connection.execute(_SNAPSHOT, prepare=False)
        await cursor.execute(_SEGMENTS, [owners])
        segments = await cursor.fetchall()
        segment_ids = [segment["id"] for segment in segments]
        await cursor.execute(_POSTINGS, [segment_ids, list(weights)])
        posting_rows = await cursor.fetchall()
        if not posting_rows:
            return []

        # For ranking, the segments are laid end to end, and their passages are numbered in one sequence.
        lengths = [np.frombuffer(segment["lengths"], LENGTH) for segment in segments]
        starts = np.cumsum([0, *map(len, lengths[:-1])])
        start_by_segment = dict(zip(segment_ids, starts, strict=True))
        matches = _group_by_term(posting_rows, weights, start_by_segment)
        best = bm25.rank(np.concatenate(lengths), matches, limit)

        # Each of the best numbers is turned back into a segment and a slot.
        numbers: NDArray[np.intp] = np.array([number for number, _ in best], np.intp)
        positions = np.searchsorted(starts, numbers, side="right") - 1
        hit_segments = [segment_ids[position] for position in positions]
        hit_slots = (numbers - starts[positions]).tolist()

        await cursor.execute(_PASSAGES, [hit_segments, hit_slots])
        passage_rows = await cursor.fetchall()
        return [Hit(**row, score=score) for row, (_, score) in zip(passage_rows, best, strict=True)]


def _group_by_term(
    rows: list[DictRow], weights: dict[int, float], starts: dict[int, int]
) -> Iterator[bm25.TermMatches]:
    """Join each term's postings from all segments. `starts` has the number of each segment's first passage."""
    by_term = defaultdict(list)
    for row in rows:
        by_term[row["term"]].append(row)
    for term, pieces in sorted(by_term.items()):
        postings = np.frombuffer(b"".join(piece["postings"] for piece in pieces), POSTING)
        sizes = [len(piece["postings"]) // POSTING.itemsize for piece in pieces]
        passages = np.repeat([starts[piece["segment"]] for piece in pieces], sizes) + postings["slot"]
        yield bm25.TermMatches(weights[term], passages, postings["count"])
