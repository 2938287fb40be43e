"""Add, list, remove and search documents.

`owner` is a user's id, or None for the documents that everyone may search. It has no default, so that nothing is
shared by mistake.
"""

import asyncio
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from typing import Any

from psycopg.types.json import Jsonb

from treadle.errors import InvalidInputError, NotFoundError, UnreadableFileError
from treadle.knowledge import limits
from treadle.knowledge.fusion import Found
from treadle.knowledge.index import bm25, segments
from treadle.knowledge.index import search as index
from treadle.knowledge.index.search import Hit
from treadle.knowledge.reading.formats import Reading
from treadle.knowledge.reading.reader import read_with_report
from treadle.knowledge.reading.unread import Unread
from treadle.knowledge.writing import write_for
from treadle.state.context import SHARED, Context
from treadle.state.values import clean
from treadle.store import erasures
from treadle.store.connection import Connection
from treadle.store.database import Database
from treadle.store.vectors import entries, filling, queries

__all__ = ["Document", "Found", "Hit", "Unread", "add", "find", "of_owner", "remove", "search"]

_COLUMNS = f"source, nullif(user_id, '{SHARED}') AS owner, size, passages, added_at, unread"


@dataclass(frozen=True)
class Document:
    """A stored document. `source` is its name, `size` is in bytes, and `passages` is how many it was split into."""

    source: str
    owner: str | None
    size: int
    passages: int
    added_at: datetime
    unread: list[Unread] = field(default_factory=list, hash=False)
    """What the file holds that a search cannot find, such as scanned pages."""
    embedded: int | None = field(default=None, kw_only=True)
    """How many of the passages can be found by meaning so far. It is None without an embedding model."""


async def add(database: Database, name: str, data: bytes, *, owner: str | None) -> Document:
    """Store a file and index it, in one transaction.

    It replaces any document of the owner's with the same name. The name's suffix gives the file's type.
    With an embedding model, this then embeds it too, unless the process is part of a service, whose workers do that.
    """
    _owner_key(owner)  # Refuse a bad id before the file is read.
    if not _is_storable(name):
        raise InvalidInputError(f"Its name must be UTF-8 text of at most {limits.NAME_BYTES:,} bytes. Rename it.")
    with erasures.fenced():
        reading = await asyncio.to_thread(read_with_report, name, data)
        return await _store(database, owner, name, len(data), reading)


async def _store(database: Database, owner: str | None, name: str, size: int, reading: Reading) -> Document:
    key = _owner_key(owner)
    passages = reading.passages

    async def work(connection: Connection) -> Document:
        await _delete(connection, key, name)
        if owner is not None:
            await _check_quota(connection, owner, len(passages))
        document = await _insert(connection, key, name, size, reading)
        await segments.refresh(connection, key, len(passages))
        return document

    document = await write_for(database, key, work)
    scope = entries.of_document(key, name)
    await filling.after_write(database, database.indexes.knowledge, scope, is_patient=True)
    [document] = await _with_progress(database, [document], scope)
    return document


async def remove(database: Database, name: str, *, owner: str | None) -> None:
    """Remove the owner's document of that name, or raise NotFoundError."""
    key = _owner_key(owner)

    async def work(connection: Connection) -> bool:
        found = await _delete(connection, key, name)
        if found:
            await segments.refresh(connection, key)
        return found

    if not _is_storable(name) or not await write_for(database, key, work):
        raise NotFoundError(f"There is no document {name!r}.")


async def of_owner(database: Database, owner: str | None) -> list[Document]:
    """Return the owner's own documents, sorted by name."""
    rows = await database.fetch(
        f"SELECT {_COLUMNS} FROM knowledge_documents WHERE user_id = %s ORDER BY source", [_owner_key(owner)]
    )
    return await _with_progress(database, [_to_document(row) for row in rows], entries.of_documents(_owner_key(owner)))


async def _with_progress(database: Database, found: list[Document], scope: entries.Scope) -> list[Document]:
    if database.indexes.knowledge is None:
        return found
    embedded = await entries.count_embedded(database, database.indexes.knowledge.digest, scope)
    return [replace(document, embedded=embedded.get(document.source, 0)) for document in found]


async def search(database: Database, query: str, *, user: str | None, limit: int = 5) -> list[Hit]:
    """Return the passages that best match the query, from the shared documents and the user's own."""
    return (await find(database, query, user=user, limit=limit)).results


async def find(database: Database, query: str, *, user: str | None, limit: int = 5) -> Found[Hit]:
    """Search as `search` does, and also say if the search by meaning fell short."""
    owners = [SHARED, _owner_key(user)]
    weights = bm25.parse_query(query, limit)
    scope = entries.of_documents(*owners)
    vector, notice = await queries.embed(database, database.indexes.knowledge, clean(query), scope, catch_up=False)
    hits = await database.run(lambda connection: index.search(connection, owners, weights, vector, limit))
    return Found(hits, notice)


def _owner_key(owner: str | None) -> str:
    """Return the `user_id` under which an owner's documents are stored, once the id is validated."""
    if owner is None:
        return SHARED
    return Context(owner).user_id


def _is_storable(name: str) -> bool:
    return clean(name) == name and len(name.encode()) <= limits.NAME_BYTES


async def _delete(connection: Connection, key: str, name: str) -> bool:
    cursor = await connection.execute(
        "DELETE FROM knowledge_documents WHERE user_id = %s AND source = %s RETURNING segment_id, first_slot, passages",
        [key, name],
    )
    row = await cursor.fetchone()
    if row is None:
        return False
    await segments.mark_removed(connection, **row)
    return True


async def _check_quota(connection: Connection, owner: str, passages: int) -> None:
    cursor = await connection.execute("SELECT live FROM knowledge_segments WHERE user_id = %s", [owner])
    stored = sum(row["live"] for row in await cursor.fetchall())
    if stored + passages > limits.USER_PASSAGES:
        raise UnreadableFileError(
            f"A user's documents may have {limits.USER_PASSAGES:,} passages. Remove some first.", "quota"
        )


async def _insert(connection: Connection, key: str, name: str, size: int, reading: Reading) -> Document:
    cursor = await connection.execute(
        "INSERT INTO knowledge_documents (user_id, source, size, passages, unread) VALUES (%s, %s, %s, %s, %s)"
        f" RETURNING id, {_COLUMNS}",
        [key, name, size, len(reading.passages), Jsonb([asdict(each) for each in reading.unread])],
    )
    [row] = await cursor.fetchall()
    document_id = row.pop("id")
    async with cursor.copy("COPY knowledge_passages (document_id, position, text, page, heading) FROM STDIN") as copy:
        for position, passage in enumerate(reading.passages):
            await copy.write_row((document_id, position, passage.text, passage.page, passage.heading))
    return _to_document(row)


def _to_document(row: dict[str, Any]) -> Document:
    unread = [Unread(**each) for each in row.pop("unread")]
    return Document(**row, unread=unread)
