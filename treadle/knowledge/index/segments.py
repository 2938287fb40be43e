"""Keep an owner's segments in step with their documents. The caller's transaction holds `hold_knowledge`.

Postings are written once. A new document gets a new segment, a removed one is struck out of its own, and
segments that have become many or stale are dropped, and their documents indexed again as one.
"""

import asyncio
from itertools import accumulate
from pathlib import PurePath

from treadle.knowledge.index.postings import LENGTH, Inverted, invert
from treadle.store.connection import Connection

# A search reads every segment, which argues for large ones; a merge holds up one `add`, which argues for small.
_MERGED_PASSAGES = 16_384
_GROWTH = 4
_CHEAP_PASSAGES = 256


async def strike(connection: Connection, segment_id: int, first_slot: int, passages: int) -> None:
    """Take a document that has been deleted out of the results and the statistics."""
    await connection.execute(
        "UPDATE knowledge_segments SET lengths = overlay(lengths PLACING %s FROM %s), live = live - %s WHERE id = %s",
        [bytes(passages * LENGTH.itemsize), first_slot * LENGTH.itemsize + 1, passages, segment_id],
    )


async def refresh(connection: Connection, owner: str, added: int = 0) -> None:
    """Follow a change to one document. If it is new, it has `added` passages and no segment yet."""
    cursor = await connection.execute(
        "SELECT id, live, length(lengths) / %s AS slots FROM knowledge_segments WHERE user_id = %s ORDER BY live, id",
        [LENGTH.itemsize, owner],
    )
    segments = await cursor.fetchall()
    dropped = [s for s in segments if _stale(s["live"], s["slots"])]
    kept = [s for s in segments if s not in dropped]
    dropped += kept[: _mergeable(added + sum(s["live"] for s in dropped), [s["live"] for s in kept])]
    if dropped:
        await connection.execute("DELETE FROM knowledge_segments WHERE id = ANY(%s)", [[s["id"] for s in dropped]])
    await _index_waiting(connection, owner)


def _stale(live: int, slots: int) -> bool:
    return live < slots and (live <= _CHEAP_PASSAGES or live <= slots // 2)


def _mergeable(waiting: int, sizes: list[int]) -> int:
    """How many of the smallest segments to take along. Each must grow enough that it is seldom taken again."""
    totals = (waiting + total for total in accumulate(sizes))
    pairs = enumerate(zip(sizes, totals, strict=True), 1)
    return max((count for count, (size, total) in pairs if _GROWTH * size <= total <= _MERGED_PASSAGES), default=0)


async def _index_waiting(connection: Connection, owner: str) -> None:
    # Never prepared: a plan made while the tables were small would scan them once they are large.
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
    if not (rows := await cursor.fetchall()):
        return
    # Inverting a large merge can outlast the pool's few seconds. Only this owner's other writers wait meanwhile.
    await connection.execute("SET LOCAL idle_in_transaction_session_timeout = '2min'")
    # A file's name and a passage's headings often say what the passage itself takes for granted.
    index = await asyncio.to_thread(
        lambda: invert([f"{PurePath(row['source']).stem} | {row['heading'] or ''} | {row['text']}" for row in rows])
    )
    first_slots = {row["id"]: slot for slot, row in enumerate(rows) if row["position"] == 0}
    await connection.execute(
        "UPDATE knowledge_documents SET segment_id = %s, first_slot = placed.slot"
        " FROM unnest(%s::bigint[], %s::integer[]) AS placed (document, slot) WHERE id = document",
        [await _write(connection, owner, index), list(first_slots), list(first_slots.values())],
        prepare=False,
    )


async def _write(connection: Connection, owner: str, index: Inverted) -> int:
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
            await asyncio.sleep(0)  # a write seldom waits, and every turn shares this loop
    return segment_id
