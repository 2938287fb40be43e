"""Embedding a search's query within a deadline. A search that cannot have that goes by words, and says so."""

import asyncio
import contextlib
import logging
from dataclasses import dataclass

from treadle.errors import DatabaseError, EmbeddingError
from treadle.store.database import Database
from treadle.store.vectors import entries, filling, spaces
from treadle.store.vectors.embedder import RefusedTextError
from treadle.store.vectors.entries import Scope
from treadle.store.vectors.indexes import Index
from treadle.store.vectors.spaces import Space

log = logging.getLogger("treadle.embeddings")

WORDS_ONLY = "Search by meaning is unavailable just now, so only words were matched."
INCOMPLETE = "Some of what was searched is not yet indexed by meaning, and may have been missed."


@dataclass(frozen=True)
class QueryVector:
    """A query's vector, as pgvector reads it, and the space that it is of."""

    space: Space
    literal: str


async def embed(
    database: Database, index: Index | None, query: str, scope: Scope, *, catch_up: bool
) -> tuple[QueryVector | None, str | None]:
    """Return the query's vector, if there is one, and a notice if the search of this scope will fall short.

    With `catch_up`, texts of the scope that still wait are embedded first, so that what was just written is found.
    """
    if index is None or not query.strip():
        return None, None
    if index.embedder.is_paused:
        return None, WORDS_ONLY
    try:
        vector = await _embed_in_time(database, index, query)
    except EmbeddingError as error:
        if not isinstance(error, RefusedTextError):  # One user's odd query must not cost the others their search.
            index.embedder.pause()
        log.warning("A search matched only words. %s", error)
        return None, WORDS_ONLY

    backlog = await entries.backlog(database, vector.space.id, scope)
    if catch_up and backlog.waiting:
        with contextlib.suppress(EmbeddingError, DatabaseError, TimeoutError):
            async with asyncio.timeout(index.settings.embedding_seconds):
                while await filling.step(database, index, vector.space, scope, is_urgent=True):
                    pass
        backlog = await entries.backlog(database, vector.space.id, scope)
    if backlog.waiting:
        return vector, INCOMPLETE
    return vector, None


async def _embed_in_time(database: Database, index: Index, query: str) -> QueryVector:
    if not database.indexes.embeds_later:  # A service loads it as it starts.
        await index.embedder.await_first_load()
    seconds = index.settings.embedding_seconds
    try:
        async with asyncio.timeout(seconds):
            space = await spaces.ensure(database, index)
            return QueryVector(space, space.literal(await index.embedder.embed_query(query)))
    except TimeoutError:
        raise EmbeddingError(f"The embedding model did not answer within {seconds:g} s.") from None
