"""The `embedding_spaces` table: making a space on a model's first use, and dropping one."""

import asyncio
import contextlib
import contextvars
import math
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass

import numpy as np
import psycopg

from treadle import loops
from treadle.errors import EmbeddingError
from treadle.store.connection import Connection, use_schema
from treadle.store.database import Database, translate
from treadle.store.vectors import entries, pgvector
from treadle.store.vectors.embedder import Vectors
from treadle.store.vectors.indexes import Index, Kind

_LOCK_SECONDS = 60
_TABLES = {"knowledge": "knowledge_documents, memories", "store": "store"}
_SELECT = f"SELECT id, digest, kind, model, dimensions, unrelated, c.* FROM embedding_spaces, ({pgvector.COLUMN}) AS c"

# No two of these share a subject, so their cosines show what the model gives to texts that are unrelated.
_UNRELATED_TEXTS = [
    "Simmer the lentils for twenty minutes, and then add salt.",
    "Why does the compiler reject this declaration?",
    "The glacier has retreated by two kilometres since the last survey.",
    "Who won the cup final after extra time?",
    "租客须在每月五日前支付租金。",
    "这首交响曲的第二乐章是什么调？",
    "幼鸟出壳六周后开始学习飞行。",
    "退烧药一天最多可以吃几次？",
]


@dataclass(frozen=True)
class Space:
    """A row of the table, with the type of the vectors' column and the schema of that type."""

    id: int
    digest: str
    kind: Kind
    model: str
    dimensions: int
    unrelated: float
    schema: str
    type_name: str

    def literal(self, vector: Vectors) -> str:
        """Return a vector as pgvector reads it, or raise if it is not of this space."""
        if len(vector) != self.dimensions:
            raise EmbeddingError(
                f"{self.model} now gives vectors of {len(vector)} numbers, and those stored have {self.dimensions}. "
                "Run `treadle knowledge reindex --restart`."
            )
        return "[" + ",".join(f"{number:.6g}" for number in vector.tolist()) + "]"

    def distance_sql(self, operand: str) -> str:
        """Return the SQL for minus the cosine between `embedding` and an operand, in the form that the index has."""
        sized = f"{self.schema}.{self.type_name}({self.dimensions})"
        return f"(embedding::{sized} OPERATOR({self.schema}.<#>) {operand}::{sized})"

    def closeness(self, cosine: float) -> float:
        """Put a cosine on a scale that models share: 0 for unrelated texts, and 1 for the same."""
        return (cosine - self.unrelated) / (1 - self.unrelated)


async def find(database: Database, index: Index) -> Space | None:
    rows = await database.fetch(f"{_SELECT} WHERE digest = %s", [index.digest])
    if not rows:
        return None
    return Space(**rows[0])


async def list_all(database: Database) -> list[Space]:
    return [Space(**row) for row in await database.fetch(f"{_SELECT} ORDER BY id")]


async def ensure(database: Database, index: Index) -> Space:
    """Return the index's space, and make it if there is none. That goes on even if the caller stops waiting."""
    if not loops.on_main_loop():
        return await loops.acall(ensure(database, index))
    while (space := await find(database, index)) is None:
        if index.creating is None or index.creating.done():
            index.creating = asyncio.create_task(_create(database, index), context=contextvars.Context())
            # This reads any error, or asyncio would log it if every caller has stopped waiting.
            index.creating.add_done_callback(lambda task: task.cancelled() or task.exception())
        await asyncio.shield(index.creating)
    return space


async def _create(database: Database, index: Index) -> None:
    vectors = await index.embedder.embed_texts(_UNRELATED_TEXTS)
    dimensions = vectors.shape[1]
    if index.dimensions not in (None, dimensions):
        raise EmbeddingError(f"store.index.dims is {index.dimensions}, but {index.model} gives {dimensions}.")
    cosines = (vectors @ vectors.T)[np.triu_indices(len(vectors), 1)]
    unrelated = float(np.clip(cosines.mean(), 0, 0.95))

    deadline = time.monotonic() + _LOCK_SECONDS
    async with _own_connection(database) as connection:
        # Writers queue behind a lock that is waited for, so each wait is short.
        await connection.execute("SET lock_timeout = '500ms'")
        while True:
            try:
                return await _insert(connection, index, dimensions, unrelated)
            except (psycopg.errors.LockNotAvailable, psycopg.errors.DeadlockDetected):
                if time.monotonic() > deadline:
                    raise EmbeddingError("Search by meaning is not set up yet, since its tables are busy.") from None
                await asyncio.sleep(0.5)


async def _insert(connection: Connection, index: Index, dimensions: int, unrelated: float) -> None:
    async with connection.transaction():
        await connection.execute("SELECT pg_advisory_xact_lock(hashtext('treadle.embedding'), 0)")
        cursor = await connection.execute(
            "INSERT INTO embedding_spaces (digest, kind, model, dimensions, unrelated) VALUES (%s, %s, %s, %s, %s)"
            " ON CONFLICT DO NOTHING RETURNING id",
            [index.digest, index.kind, index.model, dimensions, unrelated],
        )
        space = await cursor.fetchone()
        if space is None:  # Another process has made it.
            return
        column = await pgvector.add_column(connection)
        if index.kind == "knowledge":
            await pgvector.add_shared_index(connection, column, space["id"], dimensions)
        # With no write under way, each text is either entered here, or by the trigger of a later write.
        await connection.execute(f"LOCK TABLE {_TABLES[index.kind]} IN SHARE MODE")
        await entries.enter_existing(connection, space["id"], index.kind)


async def drop(database: Database, dropped: list[Space]) -> None:
    """Delete spaces with their vectors, and whatever an interrupted call has left."""
    if not loops.on_main_loop():
        await loops.acall(drop(database, dropped))
        return
    async with _own_connection(database) as connection:
        for space in dropped:
            await connection.execute(f"DROP INDEX CONCURRENTLY IF EXISTS {pgvector.shared_index_name(space.id)}")
            await connection.execute("DELETE FROM embedding_spaces WHERE id = %s", [space.id])
        await entries.delete_without_space(connection)


@contextlib.asynccontextmanager
async def _own_connection(database: Database) -> AsyncIterator[Connection]:
    """Yield a connection on which a statement may take long."""
    try:
        async with await database.connect() as connection:
            connection.statement_seconds = math.inf
            await use_schema(connection)
            await connection.execute("SET idle_in_transaction_session_timeout = '5s'")
            yield connection
    except psycopg.errors.InsufficientPrivilege as error:
        raise EmbeddingError(
            f"This role may not set up or drop a model's index: {error.diag.message_primary}. "
            "Run `treadle knowledge reindex` as the role that owns Treadle's tables."
        ) from None
    except psycopg.Error as error:
        raise translate(error) from error
