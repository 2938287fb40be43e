"""Vectors for the speed benchmark, which would take hours with a real model."""

import math
import time
import zlib

import numpy as np

from treadle import loops
from treadle.settings import Settings
from treadle.store.database import Database
from treadle.store.vectors import entries, filling, pgvector, spaces
from treadle.store.vectors.embedder import Embedder
from treadle.store.vectors.indexes import Index

TOPICS = 1_000


async def embed_all(database: Database, dimensions: int) -> None:
    """Give the database a model that puts each text near one of some topics, and embed what is stored."""
    topics = np.random.default_rng(0).normal(size=(TOPICS, dimensions))

    def embed(texts: list[str]) -> list[list[float]]:
        generators = [np.random.default_rng(zlib.crc32(text.encode())) for text in texts]
        return [(topics[rng.integers(TOPICS)] + rng.normal(size=dimensions)).tolist() for rng in generators]

    settings = Settings()
    index = database.indexes.knowledge = Index("knowledge", "synthetic", Embedder(embed, settings), settings)
    space = await spaces.ensure(database, index)

    # The index is built once at the end, which is several times faster than adding each vector to it.
    started = time.perf_counter()
    await database.fetch(f"DROP INDEX {pgvector.shared_index_name(space.id)}")
    while await filling.step(database, index, space, entries.EVERYTHING):
        pass
    await loops.acall(build_index(database, space))
    [row] = await database.fetch("SELECT count(*) AS vectors FROM embedding_vectors")
    print(
        f"Embedded {row['vectors']:,} pieces as {space.type_name}({dimensions}): {time.perf_counter() - started:.0f} s"
    )


async def build_index(database: Database, space: spaces.Space) -> None:
    async with await database.connect() as connection:
        connection.statement_seconds = math.inf
        await connection.execute("SET search_path = treadle; SET maintenance_work_mem = '2GB'")
        await connection.execute("SET max_parallel_maintenance_workers = 0")
        await pgvector.add_shared_index(connection, vars(space), space.id, space.dimensions)
