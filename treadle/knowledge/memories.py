"""Add, change, remove and search memories: facts about a user that are kept across threads."""

import asyncio
import secrets
import unicodedata
from dataclasses import dataclass
from datetime import datetime

from treadle import loops
from treadle.errors import InvalidInputError, NotFoundError
from treadle.knowledge import fusion, limits
from treadle.knowledge.fusion import Found
from treadle.knowledge.index import bm25
from treadle.knowledge.writing import write_for
from treadle.state.context import Context
from treadle.state.values import clean
from treadle.store.connection import Connection
from treadle.store.database import Database
from treadle.store.vectors import entries, filling, nearest, queries

__all__ = ["Memory", "add", "change", "find", "of_user", "remove", "same", "search"]

_OF_USER = "SELECT id, text, updated_at FROM memories WHERE user_id = %s ORDER BY updated_at DESC"


@dataclass(frozen=True)
class Memory:
    """One saved fact about a user."""

    id: str
    text: str
    updated_at: datetime


async def add(database: Database, user: str, text: str) -> Memory:
    """Save a fact. Saving the same fact twice keeps one copy, so this is safe to repeat."""
    return await _save(database, user, text, None)


async def change(database: Database, user: str, memory_id: str, text: str) -> Memory:
    """Replace the text of a memory, or raise NotFoundError."""
    return await _save(database, user, text, memory_id)


async def remove(database: Database, user: str, memory_id: str) -> None:
    """Delete a memory, or raise NotFoundError."""
    deleted = await database.fetch(
        "DELETE FROM memories WHERE user_id = %s AND id = %s RETURNING id", [Context(user).user_id, clean(memory_id)]
    )
    if not deleted:
        raise _not_found(memory_id)


async def of_user(database: Database, user: str) -> list[Memory]:
    """Return all of a user's memories, the newest first."""
    rows = await database.fetch(_OF_USER, [Context(user).user_id])
    return [Memory(**row) for row in rows]


async def search(database: Database, user: str, query: str, *, limit: int = 5) -> list[Memory]:
    """Return the memories that match the query, the best first. Among equal matches, the newest comes first."""
    return (await find(database, user, query, limit=limit)).results


async def find(database: Database, user: str, query: str, *, limit: int = 5) -> Found[Memory]:
    """Search as `search` does, and also say if the search by meaning fell short."""
    user = Context(user).user_id
    weights = bm25.parse_query(query, limit)
    known = await of_user(database, user)
    if not known:
        return Found([])
    texts = [memory.text for memory in known]
    scores = await asyncio.wrap_future(loops.in_thread(lambda: bm25.score_texts(texts, weights)))
    scope = entries.of_memories(user)
    vector, notice = await queries.embed(database, database.indexes.knowledge, clean(query), scope, catch_up=True)
    if vector is None:
        best = scores.best(limit)
    else:
        by_memory = await nearest.of_memories(database, vector, user)
        closeness = [by_memory.get((memory.id, memory.text)) for memory in known]
        best = fusion.rank(scores.shares(range(len(known))), closeness, limit)
    return Found([known[position] for position, _ in best], notice)


def same(one: str, other: str) -> bool:
    """Return whether two texts differ only in case, character width, spacing or a final full stop."""
    return _normalized_words(one) == _normalized_words(other)


def _normalized_words(text: str) -> list[str]:
    return unicodedata.normalize("NFKC", text).casefold().rstrip(".。 ").split()


async def _save(database: Database, user: str, text: str, memory_id: str | None) -> Memory:
    """Store a memory in place of the one with `memory_id`, and of any with the same text."""
    user = Context(user).user_id
    if not isinstance(text, str):
        raise InvalidInputError(f"A memory is text, not {type(text).__name__}.")
    text = " ".join(clean(text).split())
    if not 0 < len(text) <= limits.MEMORY_CHARS:
        raise InvalidInputError(f"A memory has from 1 to {limits.MEMORY_CHARS} characters, not {len(text):,}.")

    async def work(connection: Connection) -> Memory:
        cursor = await connection.execute(_OF_USER, [user])
        known = {row["id"]: row["text"] async for row in cursor}
        if memory_id is not None and memory_id not in known:
            raise _not_found(memory_id)
        replaced = [key for key in known if key == memory_id or same(known[key], text)]
        if not replaced and len(known) >= limits.USER_MEMORIES:
            raise InvalidInputError(f"A user may have {limits.USER_MEMORIES} memories. Forget one first.")
        await connection.execute("DELETE FROM memories WHERE user_id = %s AND id = ANY(%s)", [user, replaced])
        cursor = await connection.execute(
            "INSERT INTO memories (user_id, id, text) VALUES (%s, %s, %s) RETURNING id, text, updated_at",
            [user, _choose_id(memory_id, replaced), text],
        )
        [row] = await cursor.fetchall()
        return Memory(**row)

    memory = await write_for(database, user, work)
    await filling.after_write(database, database.indexes.knowledge, entries.of_memories(user))
    return memory


def _choose_id(memory_id: str | None, replaced: list[str]) -> str:
    if memory_id:
        return memory_id
    if replaced:
        return replaced[0]
    # A new id is short, so that a model can copy it, and random, so that a stale id never names a newer fact.
    return secrets.token_hex(5)


def _not_found(memory_id: str) -> NotFoundError:
    return NotFoundError(f"There is no memory {memory_id!r}.")
