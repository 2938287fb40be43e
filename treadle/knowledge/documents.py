"""Add, list, remove and search documents.

`owner` is a user's id, or None for what everyone may search. It has no default, so nothing is shared by oversight.
"""

import asyncio
from dataclasses import dataclass
from datetime import datetime

from treadle.errors import InvalidInputError, NotFoundError
from treadle.knowledge import limits
from treadle.knowledge.index import bm25, segments
from treadle.knowledge.index import search as index
from treadle.knowledge.index.search import Hit
from treadle.knowledge.reading.passages import Passage
from treadle.knowledge.reading.reader import read
from treadle.state.context import SHARED, Context
from treadle.state.values import clean
from treadle.store.connection import Connection
from treadle.store.database import Database

__all__ = ["Document", "Hit", "add", "of_owner", "remove", "search"]

_COLUMNS = f"source, nullif(user_id, '{SHARED}') AS owner, size, passages, added_at"


@dataclass(frozen=True)
class Document:
    source: str
    owner: str | None
    size: int
    passages: int
    added_at: datetime


async def add(database: Database, name: str, data: bytes, *, owner: str | None) -> Document:
    """Store a file in place of the owner's last of that name, wholly or not at all. Its suffix gives its type."""
    key = _key(owner)
    if not _storable(name):
        raise InvalidInputError(f"Its name must be UTF-8 text of at most {limits.NAME_BYTES:,} bytes. Rename it.")
    passages = await asyncio.to_thread(read, name, data)

    async def work(connection: Connection) -> Document:
        async with connection.transaction():
            await connection.execute("SELECT hold_knowledge(%s)", [key])
            await _delete(connection, key, name)
            if owner is not None:
                await _check_room(connection, owner, len(passages))
            document = await _insert(connection, key, name, len(data), passages)
            await segments.refresh(connection, key, len(passages))
            return document

    return await database.run(work)


async def remove(database: Database, name: str, *, owner: str | None) -> None:
    key = _key(owner)

    async def work(connection: Connection) -> bool:
        async with connection.transaction():
            await connection.execute("SELECT hold_knowledge(%s)", [key])
            if found := await _delete(connection, key, name):
                await segments.refresh(connection, key)
            return found

    if not (_storable(name) and await database.run(work)):
        raise NotFoundError(f"There is no document {name!r}.")


async def of_owner(database: Database, owner: str | None) -> list[Document]:
    """The owner's own documents, by name."""
    rows = await database.fetch(
        f"SELECT {_COLUMNS} FROM knowledge_documents WHERE user_id = %s ORDER BY source", [_key(owner)]
    )
    return [Document(**row) for row in rows]


async def search(database: Database, query: str, *, user: str | None, limit: int = 5) -> list[Hit]:
    """The best passages of the shared documents and the user's own."""
    owners, weights = [SHARED, _key(user)], bm25.parse(query, limit)
    return await database.run(lambda connection: index.search(connection, owners, weights, limit))


def _key(owner: str | None) -> str:
    return SHARED if owner is None else Context(owner).user_id


def _storable(name: str) -> bool:
    return clean(name) == name and len(name.encode()) <= limits.NAME_BYTES


async def _delete(connection: Connection, key: str, name: str) -> bool:
    cursor = await connection.execute(
        "DELETE FROM knowledge_documents WHERE user_id = %s AND source = %s RETURNING segment_id, first_slot, passages",
        [key, name],
    )
    if row := await cursor.fetchone():
        await segments.strike(connection, **row)
    return row is not None


async def _check_room(connection: Connection, owner: str, passages: int) -> None:
    cursor = await connection.execute("SELECT live FROM knowledge_segments WHERE user_id = %s", [owner])
    if passages + sum(row["live"] for row in await cursor.fetchall()) > limits.USER_PASSAGES:
        raise InvalidInputError(f"A user's documents may have {limits.USER_PASSAGES:,} passages. Remove some first.")


async def _insert(connection: Connection, key: str, name: str, size: int, passages: list[Passage]) -> Document:
    cursor = await connection.execute(
        "INSERT INTO knowledge_documents (user_id, source, size, passages) VALUES (%s, %s, %s, %s)"
        f" RETURNING id, {_COLUMNS}",
        [key, name, size, len(passages)],
    )
    [row] = await cursor.fetchall()
    document_id = row.pop("id")
    async with cursor.copy("COPY knowledge_passages (document_id, position, text, page, heading) FROM STDIN") as copy:
        for position, passage in enumerate(passages):
            await copy.write_row((document_id, position, passage.text, passage.page, passage.heading))
    return Document(**row)
