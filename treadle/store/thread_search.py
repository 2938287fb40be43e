"""Searching and counting one user's threads. It only reads the table, which `threads.py` owns."""

import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import Any, Literal

from psycopg.types.json import Jsonb

from treadle.errors import ThreadNotFoundError
from treadle.store import threads, word_match
from treadle.store.database import Database
from treadle.store.first_agent import OWNING_AGENT
from treadle.store.metadata_filter import EVERYTHING, MetadataFilter
from treadle.store.sizes import only_if_small
from treadle.store.threads import DETAILS_COLUMNS, OF_AGENT, STATUS, ThreadDetails, ThreadStatus

SortColumn = Literal["id", "status", "created_at", "updated_at"]

_ADDED_KEYS = ("graph_id", "assistant_id")
# This is `ThreadDetails.shown_metadata`.
_SHOWN_METADATA = f"""CASE WHEN awaits_graph OR {OWNING_AGENT} IS NULL THEN metadata ELSE
    jsonb_build_object('graph_id', {OWNING_AGENT}, 'assistant_id', coalesce(assistant_id, {OWNING_AGENT})) || metadata
END"""


@dataclass(frozen=True)
class ThreadQuery:
    """The conditions of a search among one user's threads."""

    user_id: str
    agents: list[str]
    metadata: dict[str, Any] = field(default_factory=dict)
    ids: list[str] | None = None
    status: ThreadStatus | None = None
    title: str = ""
    """Words that the title must all contain, in any case."""
    allowed: MetadataFilter = EVERYTHING
    include_temporary: bool = False
    or_ids: list[str] = field(default_factory=list)
    """Threads that match whatever their title is."""

    def to_sql(self) -> tuple[str, list[Any]]:
        """Return a WHERE clause and its parameters."""
        conditions: dict[str, Any] = {"user_id = %s": self.user_id, OF_AGENT: self.agents}
        if not self.include_temporary:
            conditions["temporary = %s"] = False
        stored = {key: value for key, value in self.metadata.items() if key not in _ADDED_KEYS}
        if stored:  # These are tested apart, since the index can find them.
            conditions["metadata <> '{}' AND metadata @> %s"] = Jsonb(stored)
        if len(stored) < len(self.metadata):
            conditions[f"{_SHOWN_METADATA} @> %s"] = Jsonb(self.metadata)
        if self.ids is not None:
            conditions["id = ANY(%s)"] = self.ids
        if self.status is not None:
            conditions[f"{STATUS} = %s"] = self.status
        is_allowed, allowed_params = self.allowed.to_sql(_SHOWN_METADATA)
        where = " AND ".join([*conditions, is_allowed])
        params = [*conditions.values(), *allowed_params]
        patterns = word_match.patterns_of(self.title)
        if patterns:
            where += " AND (normalize(title, NFKC) ~* ALL(%s) OR id = ANY(%s))"
            params += [patterns, self.or_ids]
        return where, params


async def search(
    database: Database, query: ThreadQuery, sort_by: SortColumn, *, descending: bool, limit: int, offset: int
) -> AsyncIterator[ThreadDetails]:
    """Yield one page of the threads that match. One with large metadata is read only when its turn comes."""
    where, params = query.to_sql()
    order: str = sort_by
    if descending:
        order += " DESC"
    columns = DETAILS_COLUMNS.replace("metadata", f"{only_if_small('metadata')} AS metadata")
    rows = await database.fetch(
        f"SELECT {columns} FROM threads WHERE {where} ORDER BY {order}, id LIMIT %s OFFSET %s",
        [*params, limit, offset],
    )
    for row in rows:
        if row["metadata"] is not None:
            yield ThreadDetails(**row)
            continue
        with contextlib.suppress(ThreadNotFoundError):  # It may have been deleted since.
            yield await threads.get_details(database, row["id"], query.user_id)


async def list_ids(database: Database, query: ThreadQuery) -> list[str]:
    """List the ids of all the threads that match."""
    where, params = query.to_sql()
    return [row["id"] for row in await database.fetch(f"SELECT id FROM threads WHERE {where}", params)]


async def count(database: Database, query: ThreadQuery) -> int:
    """Count the threads that match."""
    where, params = query.to_sql()
    [row] = await database.fetch(f"SELECT count(*) FROM threads WHERE {where}", params)
    return int(row["count"])


async def read_versions(database: Database, thread_ids: list[str]) -> dict[str, tuple[Any, ...]]:
    """Return, by id, a value that changes when a thread gets a run or a write, or comes to rest. It may be anyone's."""
    rows = await database.fetch(
        f"SELECT id, created_at, updated_at, lease, last_update, {STATUS} AS status FROM threads WHERE id = ANY(%s)",
        [thread_ids],
    )
    return {row["id"]: tuple(row.values()) for row in rows}
