"""Facts about a user, which outlive the thread that they were told in."""

import asyncio
import secrets
import unicodedata
from dataclasses import dataclass
from datetime import datetime

from treadle import loops
from treadle.errors import InvalidInputError, NotFoundError
from treadle.knowledge import limits
from treadle.knowledge.index import bm25
from treadle.state.context import Context
from treadle.state.values import clean
from treadle.store.connection import Connection
from treadle.store.database import Database

__all__ = ["Memory", "add", "change", "of_user", "remove", "same", "search"]

_OF_USER = "SELECT id, text, updated_at FROM memories WHERE user_id = %s ORDER BY updated_at DESC"


@dataclass(frozen=True)
class Memory:
    id: str
    text: str
    updated_at: datetime


async def add(database: Database, user: str, text: str) -> Memory:
    """Saving a fact twice keeps one, so this is safe to repeat."""
    return await _save(database, user, text, None)


async def change(database: Database, user: str, memory_id: str, text: str) -> Memory:
    return await _save(database, user, text, memory_id)


async def remove(database: Database, user: str, memory_id: str) -> None:
    if not await database.fetch(
        "DELETE FROM memories WHERE user_id = %s AND id = %s RETURNING id", [Context(user).user_id, clean(memory_id)]
    ):
        raise _not_found(memory_id)


async def of_user(database: Database, user: str) -> list[Memory]:
    """Newest first."""
    return [Memory(**row) for row in await database.fetch(_OF_USER, [Context(user).user_id])]


async def search(database: Database, user: str, query: str, *, limit: int = 5) -> list[Memory]:
    """Best first, and of equals the newest."""
    weights = bm25.parse(query, limit)
    known = await of_user(database, user)
    texts = [memory.text for memory in known]
    best = await asyncio.wrap_future(loops.in_thread(lambda: bm25.best_of(texts, weights, limit)))
    return [known[position] for position, _ in best]


def same(one: str, other: str) -> bool:
    """Whether two texts differ only in case, width, spacing or a final full stop."""
    return _plain(one) == _plain(other)


def _plain(text: str) -> list[str]:
    return unicodedata.normalize("NFKC", text).casefold().rstrip(".。 ").split()


async def _save(database: Database, user: str, text: str, memory_id: str | None) -> Memory:
    user, text = Context(user).user_id, " ".join(clean(text).split())
    if not 0 < len(text) <= limits.MEMORY_CHARS:
        raise InvalidInputError(f"A memory has from 1 to {limits.MEMORY_CHARS} characters, not {len(text):,}.")

    async def work(connection: Connection) -> Memory:
        async with connection.transaction():
            await connection.execute("SELECT hold_knowledge(%s)", [user])
            known = {row["id"]: row["text"] async for row in await connection.execute(_OF_USER, [user])}
            if memory_id is not None and memory_id not in known:
                raise _not_found(memory_id)
            replaced = [key for key in known if key == memory_id or same(known[key], text)]
            if not replaced and len(known) >= limits.USER_MEMORIES:
                raise InvalidInputError(f"A user may have {limits.USER_MEMORIES} memories. Forget one first.")
            await connection.execute("DELETE FROM memories WHERE user_id = %s AND id = ANY(%s)", [user, replaced])
            # Short, for a model to copy; random, so that a stale id never names a newer fact.
            cursor = await connection.execute(
                "INSERT INTO memories (user_id, id, text) VALUES (%s, %s, %s) RETURNING id, text, updated_at",
                [user, memory_id or (replaced[0] if replaced else secrets.token_hex(5)), text],
            )
            [row] = await cursor.fetchall()
            return Memory(**row)

    return await database.run(work)


def _not_found(memory_id: str) -> NotFoundError:
    return NotFoundError(f"There is no memory {memory_id!r}.")
