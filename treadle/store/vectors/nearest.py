"""Comparing a query's vector with those of passages and memories. A text is as close as its closest piece.

An approximate index that holds everyone's vectors would give a user with few of them only other users' neighbours,
and nothing once those were filtered out. So the index holds only shared documents, and a user's own are all compared.
"""

from typing import Any

from psycopg.rows import DictRow

from treadle.state.context import SHARED
from treadle.store.connection import Connection
from treadle.store.database import Database
from treadle.store.vectors import pgvector
from treadle.store.vectors.queries import QueryVector

MOST_COMPARED_SHARED = 2_000
"""Up to this many shared passages are all compared too, which is fast enough, and misses none."""

_INDEX_CANDIDATES = 200

_PLACES = """
    SELECT segment_id AS segment, first_slot + position AS slot
    FROM ({pieces} ORDER BY {distance} LIMIT %(limit)s) AS piece, LATERAL (
        SELECT segment_id, first_slot FROM embedding_entries AS entry
        JOIN knowledge_documents AS document ON document.id = document_id WHERE entry.id = entry_id LIMIT 1
    ) AS place
"""
_INDEXED_PIECES = "SELECT entry_id, position FROM embedding_vectors WHERE shared_in = {space}"
# OFFSET 0 keeps the planner from reading everyone's vectors first, whatever its statistics say.
_OWNED_PIECES = """
    SELECT entry_id, position FROM embedding_entries,
        LATERAL (SELECT * FROM embedding_vectors WHERE entry_id = id OFFSET 0) AS vectors
    WHERE owner = %(owner)s AND space_id = {space} AND document_id IS NOT NULL
"""
_OF_PASSAGES = """
    SELECT (
        SELECT -min({distance}) FROM embedding_vectors WHERE position = passage.position AND entry_id = (
            SELECT id FROM embedding_entries WHERE document_id = passage.document AND space_id = {space}
        )
    ) AS cosine
    FROM unnest(%(documents)s::bigint[], %(positions)s::integer[]) WITH ORDINALITY AS passage (document, position, rank)
    ORDER BY rank
"""
_OF_MEMORIES = """
    SELECT memories.id, text, (SELECT -min({distance}) FROM embedding_vectors WHERE entry_id = entry.id) AS cosine
    FROM memories JOIN embedding_entries AS entry ON (owner, memory_id) = (user_id, memories.id)
    WHERE user_id = %(user)s AND space_id = {space} AND done = total
"""


async def find_places(
    connection: Connection, query: QueryVector, owner: str, passage_count: int, limit: int
) -> list[tuple[int, int]]:
    """Return the segment and the slot of the closest pieces among an owner's passages. It needs a transaction."""
    space = query.space
    params = {"owner": owner, "limit": limit}
    rows = []
    needs_index = owner == SHARED and passage_count > MOST_COMPARED_SHARED
    if needs_index and pgvector.can_index(space.type_name, space.dimensions):
        await connection.execute(f"SET LOCAL hnsw.ef_search = {_INDEX_CANDIDATES}", prepare=False)
        rows = await _fetch(connection, _PLACES.replace("{pieces}", _INDEXED_PIECES), query, params)
    # The index gives too few if its neighbours are of deleted documents, which stay in it until a vacuum.
    if len(rows) < limit:
        rows = await _fetch(connection, _PLACES.replace("{pieces}", _OWNED_PIECES), query, params)
    return [(row["segment"], row["slot"]) for row in rows]


async def of_passages(
    connection: Connection, query: QueryVector, passages: list[tuple[int, int]]
) -> list[float | None]:
    """Return the closeness of each passage, given by its document and position, or None if it has no vector yet."""
    params = {"documents": [each for each, _ in passages], "positions": [each for _, each in passages]}
    return [_closeness(query, row) for row in await _fetch(connection, _OF_PASSAGES, query, params)]


async def of_memories(database: Database, query: QueryVector, user_id: str) -> dict[tuple[str, str], float | None]:
    """Return the closeness of each embedded memory of the user's, by its id and its text."""
    rows = await database.run(lambda connection: _fetch(connection, _OF_MEMORIES, query, {"user": user_id}))
    return {(row["id"], row["text"]): _closeness(query, row) for row in rows}


def _closeness(query: QueryVector, row: DictRow) -> float | None:
    if row["cosine"] is None:
        return None
    return query.space.closeness(row["cosine"])


async def _fetch(connection: Connection, template: str, query: QueryVector, params: dict[str, Any]) -> list[DictRow]:
    statement = template.format(distance=query.space.distance_sql("%(vector)s"), space=query.space.id)
    # In a general plan the vector would be parsed again for each row.
    cursor = await connection.execute(statement, params | {"vector": query.literal}, prepare=False)
    return await cursor.fetchall()
