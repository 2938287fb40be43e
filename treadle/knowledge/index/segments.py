"""Keeping an owner's index segments in step with their documents.

Postings are written once. A new document gets a new segment, and a removed one is marked as removed in its
segment. When segments become many or stale, they are dropped and their documents are indexed again as one.

The caller's transaction must hold the owner's `hold_knowledge` lock.
"""

import asyncio
from pathlib import PurePath

from psycopg.rows import DictRow

from treadle.knowledge.index.postings import LENGTH, InvertedIndex, invert
from treadle.store.connection import Connection

# A search reads every segment, which argues for large ones; a merge holds up one `add`, which argues for small.
_MERGED_PASSAGES = 16_384
_GROWTH = 4
_CHEAP_PASSAGES = 256


async def mark_removed(connection: Connection, segment_id: int, first_slot: int, passages: int) -> None:
    """Set the lengths of a deleted document's passages to 0, which takes them out of results and statistics."""
    await connection.execute(
        "UPDATE knowledge_segments SET lengths = overlay(lengths PLACING %s FROM %s), live = live - %s WHERE id = %s",
        [bytes(passages * LENGTH.itemsize), first_slot * LENGTH.itemsize + 1, passages, segment_id],
    )


async def refresh(connection: Connection, owner: str, added: int = 0) -> None:
    """Update the index after one document was added or removed. A new one has `added` passages and no segment yet."""
    cursor = await connection.execute(
        "SELECT id, live, length(lengths) / %s AS slots FROM knowledge_segments WHERE user_id = %s ORDER BY live, id",
        [LENGTH.itemsize, owner],
    )
    dropped = []
    kept = []
    for segment in await cursor.fetchall():
        if _is_stale(segment["live"], segment["slots"]):
            dropped.append(segment)
        else:
            kept.append(segment)
    waiting = added + sum(segment["live"] for segment in dropped)
    merged = _count_to_merge(waiting, [segment["live"] for segment in kept])
    dropped += kept[:merged]
    if dropped:
        dropped_ids = [segment["id"] for segment in dropped]
        await connection.execute("DELETE FROM knowledge_segments WHERE id = ANY(%s)", [dropped_ids])
    await _index_waiting(connection, owner)


def _is_stale(live: int, slots: int) -> bool:
    """Return whether a segment has removed passages, and is either cheap to rebuild or at least half removed."""
    if live >= slots:
        return False
    return live <= _CHEAP_PASSAGES or live <= slots // 2


def _count_to_merge(waiting: int, sizes: list[int]) -> int:
    """Return how many of the smallest segments to merge with the passages that wait to be indexed.

    The merged segment must be several times larger than any that it replaces, so that a passage is seldom rewritten.
    """
    count_to_merge = 0
    total = waiting
    for count, size in enumerate(sizes, 1):
        total += size
        if _GROWTH * size <= total <= _MERGED_PASSAGES:
            count_to_merge = count
    return count_to_merge


async def _index_waiting(connection: Connection, owner: str) -> None:
    """Put all of the owner's documents that have no segment into one new segment."""
    # These statements are never prepared: a plan made while the tables were small would scan them once they are large.
    cursor = await connection.execute(
        """
        SELECT id, source, position, heading, text
        FROM knowledge_documents, LATERAL (
            SELECT * FROM knowledge_passages WHERE document_id = id ORDER BY position
        ) AS passages
        WHERE segment_id IS NULL AND user_id = %s ORDER BY id, position
        """,
        [owner],
        prepare=False,
    )
    rows = await cursor.fetchall()
    if not rows:
        return
    # Inverting a large merge can outlast the pool's timeout of a few seconds. Only this owner's other writers wait.
    await connection.execute("SET LOCAL idle_in_transaction_session_timeout = '2min'")
    index = await asyncio.to_thread(_invert_rows, rows)
    segment_id = await _write(connection, owner, index)
    first_slots = {row["id"]: slot for slot, row in enumerate(rows) if row["position"] == 0}
    await connection.execute(
        "UPDATE knowledge_documents SET segment_id = %s, first_slot = placed.slot"
        " FROM unnest(%s::bigint[], %s::integer[]) AS placed (document, slot) WHERE id = document",
        [segment_id, list(first_slots), list(first_slots.values())],
        prepare=False,
    )


def _invert_rows(rows: list[DictRow]) -> InvertedIndex:
    texts = []
    for row in rows:
        # The file's name and the headings are indexed too, since they often say what the passage takes for granted.
        file_name = PurePath(row["source"]).stem
        heading = row["heading"] or ""
        texts.append(f"{file_name} | {heading} | {row['text']}")
    return invert(texts)


async def _write(connection: Connection, owner: str, index: InvertedIndex) -> int:
    """Store an index as a new segment, and return the segment's id."""
    cursor = await connection.execute(
        "INSERT INTO knowledge_segments (user_id, lengths, live) VALUES (%s, %s, %s) RETURNING id",
        [owner, index.lengths.tobytes(), len(index.lengths)],
    )
    [row] = await cursor.fetchall()
    segment_id: int = row["id"]
    async with cursor.copy("COPY knowledge_blocks FROM STDIN (FORMAT BINARY)") as copy:
        copy.set_types(["bigint", "bigint", "bigint[]", "integer[]", "bytea"])
        for terms, offsets, postings in index.blocks():
            await copy.write_row((segment_id, terms[-1], terms, offsets, postings))
            await asyncio.sleep(0)  # A write seldom yields to the event loop, which every turn shares.
    return segment_id
