"""Embedding the texts that wait for their vectors, a step at a time. Each step is stored, so none is lost."""

import asyncio
import logging
from pathlib import PurePath

from langgraph.store.base.embed import get_text_at_path
from psycopg.rows import DictRow

from treadle.errors import EmbeddingError
from treadle.store.database import Database
from treadle.store.vectors import entries, pieces, spaces
from treadle.store.vectors.embedder import RefusedTextError
from treadle.store.vectors.entries import Scope
from treadle.store.vectors.indexes import Index
from treadle.store.vectors.spaces import Space

log = logging.getLogger("treadle.embeddings")

_MOST_REFUSED_PIECES = 8
_MOST_ITEM_PIECES = 64
_WRITERS_WAIT = 5
"""How many times as long as a search a writer waits for one step."""


async def step(database: Database, index: Index, space: Space, scope: Scope, *, is_urgent: bool = False) -> bool:
    """Embed a few passages, and return False if none was due.

    Raises:
        EmbeddingError: The model is failing. One that only refuses a text is recorded with the entry.
    """
    claimed = await entries.claim(database, space.id, scope, is_urgent=is_urgent)
    if not claimed:
        return False
    by_entry = await asyncio.to_thread(lambda: [_cut_passages(entry, index) for entry in claimed])
    texts = [piece for passages in by_entry for passage in passages for piece in passage]
    try:
        if claimed[0]["failures"]:  # Such an entry is claimed alone.
            vectors = await _embed_all_but_refused(index, space, texts)
        else:
            vectors = dict(zip(texts, await _embed(index, space, texts), strict=True))
    except EmbeddingError as error:
        await entries.record_failure(database, [entry["id"] for entry in claimed], str(error))
        if isinstance(error, RefusedTextError):
            log.warning("%s Its texts will be tried again one by one.", error)
            return True
        raise
    embedded = [[[vectors[text] for text in passage if text in vectors] for passage in each] for each in by_entry]
    await entries.save(database, space.id, list(zip(claimed, embedded, strict=True)))
    return True


async def after_write(database: Database, index: Index | None, scope: Scope, *, is_patient: bool = False) -> None:
    """Embed what has just been written, unless a worker will. If the model fails, the texts go on waiting.

    A tool may be the writer, so a slow model is given up on well within a tool's time, unless the caller is patient.
    """
    if index is None or database.indexes.embeds_later or index.embedder.is_paused:
        return
    seconds = None
    if not is_patient:
        seconds = index.settings.embedding_seconds * _WRITERS_WAIT
    try:
        await index.embedder.await_first_load()
        is_more_due = True
        while is_more_due:
            async with asyncio.timeout(seconds):
                is_more_due = await step(database, index, await spaces.ensure(database, index), scope)
    except (EmbeddingError, TimeoutError) as error:
        index.embedder.pause()
        cause = str(error) or "The embedding model is slow."
        log.warning("%s New text is found only by its words until `treadle knowledge reindex` embeds it.", cause)


async def _embed(index: Index, space: Space, texts: list[str]) -> list[str]:
    if not texts:
        return []
    vectors = await index.embedder.embed_texts(texts)
    return await asyncio.to_thread(lambda: [space.literal(vector) for vector in vectors])


async def _embed_all_but_refused(index: Index, space: Space, texts: list[str]) -> dict[str, str]:
    """Return the vectors by their texts, but for a few that the model refuses, which are found by halving.

    So one such piece does not hold up the rest of its document. If it refuses many or all of them, this raises.
    """
    vectors: dict[str, str] = {}
    refused = 0
    parts = [texts]
    while parts:
        part = parts.pop()
        try:
            vectors.update(zip(part, await _embed(index, space, part), strict=True))
        except RefusedTextError:
            if len(part) > 1:
                parts += [part[len(part) // 2 :], part[: len(part) // 2]]
                continue
            refused += 1
            if refused > _MOST_REFUSED_PIECES or refused == len(texts):
                raise
    if refused:
        log.warning("The embedding model refuses %d of a text's pieces. They are found only by their words.", refused)
    return vectors


def _cut_passages(entry: DictRow, index: Index) -> list[list[str]]:
    """Return the pieces of each of an entry's next passages."""
    size = index.settings.embedding_bytes
    if entry["memory"] is not None:
        return [pieces.cut(entry["memory"], size)]
    if entry["source"] is not None:
        return [pieces.cut(text, size, _title(entry["source"], heading)) for heading, text in entry["passages"]]
    found: list[str] = []
    for path in entry["index_fields"] or index.fields:
        for text in get_text_at_path(entry["value"], path):
            found += pieces.cut(text[: size * _MOST_ITEM_PIECES], size)
            if len(found) >= _MOST_ITEM_PIECES:
                return [found[:_MOST_ITEM_PIECES]]
    return [found]


def _title(source: str, heading: str | None) -> str:
    """Return the file's name and the heading, which often say what the passage takes for granted."""
    parts = [PurePath(source).stem, heading or ""]
    return " | ".join(part for part in parts if any(map(str.isalnum, part)))
