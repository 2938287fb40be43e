"""The `embedding_entries` and `embedding_vectors` tables. Triggers add the entry of each text that is written."""

import base64
from dataclasses import dataclass
from typing import Any

import numpy as np
from psycopg.rows import DictRow

from treadle.state.context import SHARED
from treadle.store.connection import Connection
from treadle.store.database import Database
from treadle.store.vectors import pgvector

_STEP_PASSAGES = 32
_CLAIM_SECONDS = 120

_ENTER_EXISTING = {
    "knowledge": """
        INSERT INTO embedding_entries (space_id, owner, document_id, memory_id, total)
        SELECT %(space)s, user_id, NULL::bigint, id, 1 FROM memories
        UNION ALL SELECT %(space)s, user_id, id, NULL, passages FROM knowledge_documents
    """,
    "store": """
        INSERT INTO embedding_entries (space_id, owner, prefix, key)
        SELECT %(space)s, split_part(prefix, '.', 1), prefix, key FROM store WHERE index_fields IS DISTINCT FROM '{}'
    """,
}
_READ = """
    SELECT entry.id, entry.done, failures, owner, memories.text AS memory, store.value, store.index_fields, source, (
        SELECT json_agg(json_build_array(heading, text) ORDER BY position) FROM knowledge_passages
        WHERE document_id = entry.document_id AND position >= done AND position < done + %s
    ) AS passages
    FROM embedding_entries AS entry
    LEFT JOIN knowledge_documents ON knowledge_documents.id = document_id
    LEFT JOIN memories ON (memories.user_id, memories.id) = (owner, memory_id)
    LEFT JOIN store USING (prefix, key)
    WHERE entry.id = ANY(%s) ORDER BY entry.id
"""
_ADVANCE = """
    UPDATE embedding_entries AS entry SET done = entry.done + passages, due_at = now(), failures = 0, error = NULL
    FROM unnest(%s::bigint[], %s::integer[], %s::integer[]) AS step (id, done, passages)
    WHERE (entry.id, entry.done) = (step.id, step.done) RETURNING entry.id
"""
_FAIL = """
    UPDATE embedding_entries SET failures = failures + 1, error = %s,
        due_at = now() + least(5 * 2 ^ least(failures, 10), 3600) * interval '1 second'
    WHERE id = ANY(%s) AND done < total
"""
_EXPORT = """
    SELECT model, source AS document, memory_id AS memory, prefix, key, position, piece, {packed} AS vector
    FROM embedding_entries AS entry JOIN embedding_spaces AS space ON space.id = space_id
    JOIN embedding_vectors ON entry_id = entry.id
    LEFT JOIN knowledge_documents ON knowledge_documents.id = document_id
    WHERE (kind, owner) IN (('knowledge', %s), ('store', %s)) ORDER BY entry.id, position, piece
"""


@dataclass(frozen=True)
class Scope:
    """Some of a space's entries, as a condition on the table and its parameters."""

    condition: str = "true"
    params: tuple[Any, ...] = ()


EVERYTHING = Scope()


def of_owner(owner: str) -> Scope:
    return Scope("owner = %s", (owner,))


def of_documents(*owners: str) -> Scope:
    return Scope("owner = ANY(%s) AND document_id IS NOT NULL", (list(owners),))


def of_document(owner: str, source: str) -> Scope:
    return Scope(
        "document_id = (SELECT id FROM knowledge_documents WHERE user_id = %s AND source = %s)", (owner, source)
    )


def of_memories(user_id: str) -> Scope:
    return Scope("owner = %s AND memory_id IS NOT NULL", (user_id,))


def of_namespace(labels: tuple[str, ...]) -> Scope:
    return Scope("owner = %s AND (prefix || '.') ^@ %s", (labels[0], ".".join(labels) + "."))


def of_items(addresses: list[tuple[str, str]]) -> Scope:
    prefixes = [prefix for prefix, _ in addresses]
    keys = [key for _, key in addresses]
    return Scope("(prefix, key) IN (SELECT * FROM unnest(%s::text[], %s::text[]))", (prefixes, keys))


@dataclass(frozen=True)
class Backlog:
    """How many passages wait for their vectors, how many of them have failed, and a cause and an owner of those."""

    waiting: int
    failing: int
    error: str | None
    owner: str | None


async def enter_existing(connection: Connection, space_id: int, kind: str) -> None:
    await connection.execute(_ENTER_EXISTING[kind], {"space": space_id})


async def delete_without_space(connection: Connection) -> None:
    await connection.execute("DELETE FROM embedding_entries WHERE space_id NOT IN (SELECT id FROM embedding_spaces)")


async def backlog(database: Database, space_id: int, scope: Scope) -> Backlog:
    [row] = await database.fetch(
        "SELECT coalesce(sum(total - done), 0) AS waiting, max(error) AS error,"
        " max(owner) FILTER (WHERE failures > 0) AS owner,"
        " coalesce(sum(total - done) FILTER (WHERE failures > 0), 0) AS failing"
        f" FROM embedding_entries WHERE space_id = %s AND done < total AND {scope.condition}",
        [space_id, *scope.params],
    )
    return Backlog(**row)


async def make_due(database: Database, space_id: int, scope: Scope) -> None:
    """End every wait, whether it is after a failure or for a process that may have been stopped."""
    await database.fetch(
        "UPDATE embedding_entries SET due_at = now() WHERE space_id = %s AND done < total AND due_at > now()"
        f" AND {scope.condition}",
        [space_id, *scope.params],
    )


async def queue_jobs(database: Database, space_id: int, task: str) -> None:
    await database.fetch("SELECT queue_embedding(%s, %s)", [space_id, task])


async def claim(database: Database, space_id: int, scope: Scope, *, is_urgent: bool) -> list[DictRow]:
    """Claim one step's worth of the entries that are due, and return them with their next texts.

    An urgent caller also takes those that others have claimed. Embedding a text twice costs a request, and no more.
    """

    async def work(connection: Connection) -> list[DictRow]:
        async with connection.transaction():
            cursor = await connection.execute(
                "SELECT id, total - done AS passages, failures FROM embedding_entries"
                " WHERE space_id = %s AND done < total AND (due_at <= now() OR %s AND failures = 0)"
                f" AND {scope.condition} ORDER BY owner, id LIMIT %s FOR NO KEY UPDATE SKIP LOCKED",
                [space_id, is_urgent, *scope.params, _STEP_PASSAGES],
                prepare=False,
            )
            ids = _choose_step(await cursor.fetchall())
            if not ids:
                return []
            await connection.execute(
                "UPDATE embedding_entries SET due_at = now() + make_interval(secs => %s) WHERE id = ANY(%s)",
                [_CLAIM_SECONDS, ids],
                prepare=False,
            )
            # The entries are still locked, so no one has taken them further.
            cursor = await connection.execute(_READ, [_STEP_PASSAGES, ids], prepare=False)
            return await cursor.fetchall()

    return await database.run(work)


def _choose_step(due: list[DictRow]) -> list[int]:
    """Return the first entries that fit in a step. One that has failed goes alone, since its text may be the cause."""
    chosen: list[int] = []
    passages = 0
    for entry in due:
        passages += entry["passages"]
        if chosen and (passages > _STEP_PASSAGES or entry["failures"] or due[0]["failures"]):
            break
        chosen.append(entry["id"])
    return chosen


async def save(database: Database, space_id: int, embedded: list[tuple[DictRow, list[list[str]]]]) -> None:
    """Store the vectors of claimed entries, which are given by passage and then by piece.

    Those of an entry that is gone, or that another process has taken further, are dropped.
    """
    steps = [(entry["id"], entry["done"], len(passages)) for entry, passages in embedded]

    async def work(connection: Connection) -> None:
        async with connection.transaction():
            cursor = await connection.execute(
                _ADVANCE, [list(each) for each in zip(*steps, strict=True)], prepare=False
            )
            advanced = {row["id"] for row in await cursor.fetchall()}
            columns = "entry_id, position, piece, shared_in, embedding"
            async with cursor.copy(f"COPY embedding_vectors ({columns}) FROM STDIN") as copy:
                for entry, passages in embedded:
                    if entry["id"] in advanced:
                        for row in _vector_rows(space_id, entry, passages):
                            await copy.write_row(row)

    await database.run(work)


def _vector_rows(space_id: int, entry: DictRow, passages: list[list[str]]) -> list[tuple[Any, ...]]:
    shared_in = None
    if entry["owner"] == SHARED and entry["source"] is not None:
        shared_in = space_id
    return [
        (entry["id"], position, piece, shared_in, vector)
        for position, pieces in enumerate(passages, entry["done"])
        for piece, vector in enumerate(pieces)
    ]


async def record_failure(database: Database, ids: list[int], error: str) -> None:
    """Put entries off, for 5 seconds at first and an hour at most."""
    await database.fetch(_FAIL, [error, ids])


async def count_embedded(database: Database, digest: str, scope: Scope) -> dict[str, int]:
    """Return how many passages of each document in the scope have their vectors, by the document's name."""
    rows = await database.fetch(
        "SELECT source, done FROM embedding_entries JOIN knowledge_documents AS document ON document.id = document_id"
        f" WHERE space_id = (SELECT id FROM embedding_spaces WHERE digest = %s) AND {scope.condition}",
        [digest, *scope.params],
    )
    return {row["source"]: row["done"] for row in rows}


async def export(database: Database, user_id: str, item_scope: str) -> list[dict[str, Any]]:
    """Return a user's vectors in every space, each as little-endian 16-bit floats in Base64."""
    columns = await database.fetch(pgvector.COLUMN)
    if not columns:
        return []
    packed_sql, number_type = pgvector.packed(columns[0])
    exported = []
    for row in await database.fetch(_EXPORT.format(packed=packed_sql), [user_id, item_scope]):
        packed = np.frombuffer(row.pop("vector"), number_type).astype("<f2").tobytes()
        known = {name: value for name, value in row.items() if value is not None}
        exported.append(known | {"vector": base64.b64encode(packed).decode()})
    return exported
