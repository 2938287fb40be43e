"""Installing the extension, and the column that needs it."""

import psycopg
from psycopg.rows import DictRow

from treadle.errors import EmbeddingError
from treadle.store.connection import Connection

_OLDEST = (0, 5)
_FIRST_WITH_HALF_PRECISION = (0, 7)
_MOST_INDEXED_DIMENSIONS = {"vector": 2000, "halfvec": 4000}
_PACKED_NUMBER_TYPES = {"vector": ">f4", "halfvec": ">f2"}

COLUMN = """
    SELECT typnamespace::regnamespace::text AS schema, typname AS type_name
    FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid
    WHERE attrelid = 'embedding_vectors'::regclass AND attname = 'embedding'
"""
"""Selects the column's type and the extension's schema, which is not on Treadle's search path."""

_EXTENSION = "SELECT extversion, extnamespace::regnamespace::text AS schema FROM pg_extension WHERE extname = 'vector'"


async def add_column(connection: Connection) -> DictRow:
    """Make sure that the vectors have their column, in the caller's transaction. Return its row of `COLUMN`."""
    column = await _fetch_one(connection, COLUMN)
    if column:
        return column
    extension = await _fetch_one(connection, _EXTENSION) or await _create_extension(connection)
    version = tuple(int(part) for part in extension["extversion"].split(".")[:2])
    if version < _OLDEST:
        raise EmbeddingError(
            f"Search by meaning needs pgvector 0.5 or later, and this database has {extension['extversion']}. "
            "Install a newer one, and run: ALTER EXTENSION vector UPDATE"
        )
    type_name = "vector"
    if version >= _FIRST_WITH_HALF_PRECISION:
        type_name = "halfvec"
    await connection.execute(f"ALTER TABLE embedding_vectors ADD COLUMN embedding {extension['schema']}.{type_name}")
    return {"schema": extension["schema"], "type_name": type_name}


async def add_shared_index(connection: Connection, column: DictRow, space_id: int, dimensions: int) -> None:
    """Index the vectors of a space's shared documents, unless they are too long for that."""
    schema, type_name = column["schema"], column["type_name"]
    if can_index(type_name, dimensions):
        await connection.execute(
            f"CREATE INDEX {shared_index_name(space_id)} ON embedding_vectors"
            f" USING hnsw ((embedding::{schema}.{type_name}({dimensions})) {schema}.{type_name}_ip_ops)"
            f" WHERE shared_in = {space_id}"
        )


def packed(column: DictRow) -> tuple[str, str]:
    """Return SQL for a vector's numbers as bytes, and NumPy's type for them. Text is far slower to make and to read."""
    schema, type_name = column["schema"], column["type_name"]
    after_header = f"substring({schema}.{type_name}_send(embedding) FROM 5)"
    return after_header, _PACKED_NUMBER_TYPES[type_name]


def can_index(type_name: str, dimensions: int) -> bool:
    return dimensions <= _MOST_INDEXED_DIMENSIONS[type_name]


def shared_index_name(space_id: int) -> str:
    return f"embedding_vectors_shared_{space_id}"


async def _create_extension(connection: Connection) -> DictRow:
    if not await _fetch_one(connection, "SELECT 1 FROM pg_available_extensions WHERE name = 'vector'"):
        major = connection.info.server_version // 10_000
        raise EmbeddingError(
            "Search by meaning needs pgvector, which this PostgreSQL lacks. If it is Treadle's private server, run "
            "`treadle db stop`, and its next start fetches pgvector. On any other, install the package "
            f"postgresql-{major}-pgvector (apt) or pgvector_{major} (dnf), "
            f"or use the image pgvector/pgvector:pg{major}."
        )
    # An application that also uses the extension looks for it in `public`.
    place = ""
    if await _fetch_one(connection, "SELECT 1 FROM pg_namespace WHERE nspname = 'public'"):
        place = " SCHEMA public"
    try:
        await connection.execute(f"CREATE EXTENSION vector{place}")
    except psycopg.errors.InsufficientPrivilege:
        raise EmbeddingError(
            f"Search by meaning needs pgvector, which the role {connection.info.user} may not create. "
            f"As a superuser, run this in the database {connection.info.dbname}: CREATE EXTENSION vector"
        ) from None
    [extension] = await (await connection.execute(_EXTENSION)).fetchall()
    return extension


async def _fetch_one(connection: Connection, query: str) -> DictRow | None:
    cursor = await connection.execute(query)
    return await cursor.fetchone()
