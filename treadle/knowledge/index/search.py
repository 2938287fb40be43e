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

# One snapshot, so that a file being replaced is seen whole, old or new. Every read is by key, whatever the
# planner believes of tables that have just grown.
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
    source: str
    text: str
    page: int | None
    heading: str | None
    score: float


async def search(connection: Connection, owners: list[str], weights: dict[int, float], limit: int) -> list[Hit]:
    async with connection.transaction(), connection.cursor(binary=True) as cursor:
        await connection.execute(_SNAPSHOT, prepare=False)
        segments = await (await cursor.execute(_SEGMENTS, [owners])).fetchall()
        ids = [segment["id"] for segment in segments]
        if not (rows := await (await cursor.execute(_POSTINGS, [ids, list(weights)])).fetchall()):
            return []

        # Passages are numbered through all the segments, laid end to end.
        lengths = [np.frombuffer(segment["lengths"], LENGTH) for segment in segments]
        starts = np.cumsum([0, *map(len, lengths[:-1])])
        best = bm25.best(np.concatenate(lengths), _matches(rows, weights, dict(zip(ids, starts, strict=True))), limit)
        passages: NDArray[np.intp] = np.array([passage for passage, _ in best], np.intp)
        within = np.searchsorted(starts, passages, side="right") - 1

        await cursor.execute(_PASSAGES, [[ids[i] for i in within], (passages - starts[within]).tolist()])
        return [Hit(**row, score=score) for row, (_, score) in zip(await cursor.fetchall(), best, strict=True)]


def _matches(rows: list[DictRow], weights: dict[int, float], starts: dict[int, int]) -> Iterator[bm25.Matches]:
    by_term = defaultdict(list)
    for row in rows:
        by_term[row["term"]].append(row)
    for term, pieces in sorted(by_term.items()):
        postings = np.frombuffer(b"".join(piece["postings"] for piece in pieces), POSTING)
        sizes = [len(piece["postings"]) // POSTING.itemsize for piece in pieces]
        passages = np.repeat([starts[piece["segment"]] for piece in pieces], sizes) + postings["slot"]
        yield bm25.Matches(weights[term], passages, postings["count"])
