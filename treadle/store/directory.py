"""Threads as the API shows them: with metadata, a status and a time to live."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal

from psycopg.types.json import Jsonb

from treadle.errors import ThreadNotFoundError
from treadle.store.database import Database

Status = Literal["idle", "busy", "interrupted", "error"]

_STATUS = """CASE WHEN lease_until > now() OR EXISTS (
    SELECT FROM runs WHERE runs.user_id = threads.user_id AND thread_id = threads.id AND job_id IS NOT NULL
) THEN 'busy' ELSE status END"""
_COLUMNS = f"id, title, metadata, {_STATUS} AS status, created_at, updated_at"


@dataclass(frozen=True)
class Listing:
    id: str
    title: str
    metadata: dict[str, Any]
    status: Status
    created_at: datetime
    updated_at: datetime


@dataclass(frozen=True)
class Filter:
    user_id: str
    metadata: dict[str, Any]
    ids: list[str] | None = None
    status: Status | None = None
    title: str = ""
    """Words that the title must all contain, in any case."""

    def sql(self) -> tuple[str, list[Any]]:
        given = {
            "user_id = %s AND NOT temporary": self.user_id,
            "metadata <> '{}' AND metadata @> %s": Jsonb(self.metadata) if self.metadata else None,
            "id = ANY(%s)": self.ids,
            f"{_STATUS} = %s": self.status,
            "title ILIKE ALL(%s)": ["%" + re.sub(r"[%_\\]", r"\\\g<0>", w) + "%" for w in self.title.split()] or None,
        }
        used = {clause: value for clause, value in given.items() if value is not None}
        return " AND ".join(used), list(used.values())


async def create(
    database: Database, thread_id: str, user_id: str, metadata: dict[str, Any], ttl: timedelta | None, title: str = ""
) -> Listing | None:
    """None if the id is taken."""
    rows = await database.fetch(
        "INSERT INTO threads (id, user_id, metadata, ttl, title) VALUES (%s, %s, %s, %s, %s)"
        f" ON CONFLICT DO NOTHING RETURNING {_COLUMNS}",
        [thread_id, user_id, Jsonb(metadata), ttl, title],
    )
    return Listing(**rows[0]) if rows else None


async def get(database: Database, thread_id: str, user_id: str) -> Listing:
    rows = await database.fetch(f"SELECT {_COLUMNS} FROM threads WHERE id = %s AND user_id = %s", [thread_id, user_id])
    if not rows:
        raise ThreadNotFoundError(thread_id)
    return Listing(**rows[0])


async def update(
    database: Database, thread_id: str, user_id: str, metadata: dict[str, Any], ttl: timedelta | None, title: str = ""
) -> Listing:
    """Merge `metadata` in, key by key. A new title alone does not count as use, so the thread keeps its place."""
    only_renamed = bool(title) and not (metadata or ttl)
    rows = await database.fetch(
        "UPDATE threads SET metadata = metadata || %s, ttl = coalesce(%s, ttl),"
        " title = coalesce(nullif(%s, ''), title), updated_at = CASE WHEN %s THEN updated_at ELSE now() END"
        f" WHERE id = %s AND user_id = %s RETURNING {_COLUMNS}",
        [Jsonb(metadata), ttl, title, only_renamed, thread_id, user_id],
    )
    if not rows:
        raise ThreadNotFoundError(thread_id)
    return Listing(**rows[0])


async def search(
    database: Database,
    wanted: Filter,
    order: Literal["id", "status", "created_at", "updated_at"],
    *,
    descending: bool,
    limit: int,
    offset: int,
) -> list[Listing]:
    where, params = wanted.sql()
    rows = await database.fetch(
        f"SELECT {_COLUMNS} FROM threads WHERE {where} ORDER BY {order} {'DESC' if descending else ''}, id"
        " LIMIT %s OFFSET %s",
        [*params, limit, offset],
    )
    return [Listing(**row) for row in rows]


async def count(database: Database, wanted: Filter) -> int:
    where, params = wanted.sql()
    [row] = await database.fetch(f"SELECT count(*) FROM threads WHERE {where}", params)
    return int(row["count"])
