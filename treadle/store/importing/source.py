"""The database that is imported. Every statement on it runs in a read-only transaction."""

import contextlib
from collections.abc import AsyncIterator
from typing import Any

import psycopg
from psycopg import sql
from psycopg.rows import DictRow

from treadle.errors import ConfigurationError, DatabaseError
from treadle.store.connection import OPTIONS, Connection, conninfo

_PAGE = 100
_STEPS_AT_ONCE = 8

_SELECT_COLUMNS = """
SELECT name, attname FROM unnest(ARRAY['checkpoints', 'checkpoint_writes', 'store', 'first_agent']) AS name
JOIN pg_attribute ON attrelid = to_regclass(name) WHERE NOT attisdropped
"""
# A task's error, interrupts and answers have negative indexes, and are the only writes that get replaced.
_SELECT_SUMMARY = """
WITH own AS NOT MATERIALIZED (SELECT * FROM checkpoints WHERE thread_id = %(thread)s AND checkpoint_ns = ''),
latest AS (SELECT * FROM own ORDER BY checkpoint_id DESC LIMIT 1)
SELECT
    (SELECT checkpoint->>'ts' FROM own ORDER BY checkpoint_id LIMIT 1) AS first_time,
    checkpoint->>'ts' AS last_time,
    checkpoint AS latest,
    ARRAY(
        SELECT DISTINCT channel FROM checkpoint_writes
        WHERE (thread_id, checkpoint_ns, checkpoint_id) = (%(thread)s, '', latest.checkpoint_id)
    ) AS pending_channels,
    (
        SELECT coalesce(jsonb_object_agg(key, value), '{}') FROM (
            SELECT DISTINCT ON (key) key, value FROM own, jsonb_each(metadata - 'writes')
            ORDER BY key, checkpoint_id DESC
        ) AS entries
    ) AS metadata,
    ARRAY(
        SELECT DISTINCT metadata->>%(user_key)s::text FROM own
        WHERE jsonb_typeof(metadata->%(user_key)s::text) IN ('string', 'number') LIMIT 2
    ) AS named_users,
    (SELECT ROW(count(*), max(checkpoint_id))::text FROM checkpoints WHERE thread_id = %(thread)s) AS steps_version,
    (
        SELECT ROW(count(*), sum(hashtext(encode(blob, 'hex'))) FILTER (WHERE idx < 0))::text
        FROM checkpoint_writes WHERE thread_id = %(thread)s
    ) AS writes_version
FROM latest
"""
_SELECT_TYPES = """
SELECT type FROM checkpoint_blobs WHERE thread_id = %(thread)s
UNION SELECT type FROM checkpoint_writes WHERE thread_id = %(thread)s
"""
# A step comes with the blobs that its parent does not have. Before version 4, its Sends were its parent's writes.
_SELECT_STEPS = """
SELECT c.checkpoint_ns, c.checkpoint_id, c.parent_checkpoint_id, c.checkpoint, c.metadata, b.*, w.*, s.*
FROM (SELECT * FROM checkpoints WHERE thread_id = %s ORDER BY checkpoint_id OFFSET 0) AS c, LATERAL (
    SELECT array_agg(channel) AS blob_channels, array_agg(version) AS versions, array_agg(type) AS blob_types,
        array_agg(blob) AS blobs
    FROM (
        SELECT key, value FROM jsonb_each_text(c.checkpoint->'channel_versions')
        EXCEPT
        SELECT key, value FROM checkpoints, jsonb_each_text(checkpoint->'channel_versions')
        WHERE (thread_id, checkpoint_ns, checkpoint_id) = (c.thread_id, c.checkpoint_ns, c.parent_checkpoint_id)
    ) AS new, LATERAL (
        SELECT * FROM checkpoint_blobs
        WHERE (thread_id, checkpoint_ns, channel, version) = (c.thread_id, c.checkpoint_ns, new.key, new.value)
        OFFSET 0
    ) AS found
    WHERE type <> 'empty'
) AS b, LATERAL (
    SELECT array_agg(task_id::text) AS task_ids, array_agg({task_path}) AS task_paths, array_agg(idx) AS indexes,
        array_agg(channel) AS write_channels, array_agg(type) AS write_types, array_agg(blob) AS writes
    FROM checkpoint_writes
    WHERE (thread_id, checkpoint_ns, checkpoint_id) = (c.thread_id, c.checkpoint_ns, c.checkpoint_id)
) AS w, LATERAL (
    SELECT array_agg(blob ORDER BY {task_path}, task_id, idx) AS old_sends FROM checkpoint_writes
    WHERE (thread_id, checkpoint_ns, checkpoint_id) = (c.thread_id, c.checkpoint_ns, c.parent_checkpoint_id)
        AND channel = '__pregel_tasks' AND (c.checkpoint->>'v')::int < 4
) AS s
"""
_SELECT_ITEMS = f"""
SELECT prefix, key, value::text, coalesce(created_at, 'epoch') AS created_at,
    coalesce(updated_at, 'epoch') AS updated_at, {{expires_at}} AS expires_at, {{ttl_minutes}} AS ttl_minutes
FROM store WHERE {{after}} AND coalesce({{expires_at}} > now(), true) ORDER BY prefix, key LIMIT {_PAGE}
"""


@contextlib.asynccontextmanager
async def open_source(url: str, schema: str | None) -> AsyncIterator["Source"]:
    """Connect to the source. With no `schema`, its tables are found on the role's search path."""
    try:
        connection: Connection = await psycopg.AsyncConnection.connect(conninfo(url), **OPTIONS, prepare_threshold=None)
    except ConfigurationError:
        raise ConfigurationError(
            "The source's URL is not valid. Write it as postgresql://USER@HOST:PORT/DATABASE."
        ) from None
    except psycopg.Error as error:
        raise DatabaseError(f"Cannot connect to the source: {str(error).splitlines()[0]}") from None
    async with connection:
        await connection.set_read_only(True)
        await connection.set_isolation_level(psycopg.IsolationLevel.REPEATABLE_READ)
        source = Source(connection, schema)
        await source.inspect()
        yield source


class Source:
    """The tables of any release of `langgraph-checkpoint-postgres`. The early ones lack a few columns."""

    def __init__(self, connection: Connection, schema: str | None) -> None:
        self._connection = connection
        self._schema = schema
        self._columns: set[tuple[str, str]] = set()

    @contextlib.asynccontextmanager
    async def snapshot(self) -> AsyncIterator[None]:
        """Read at one moment. Each thread has its own, so that a long import does not hold up the source's vacuum."""
        async with self._connection.transaction():
            if self._schema:
                await self._connection.execute(
                    sql.SQL("SET LOCAL search_path = {}").format(sql.Identifier(self._schema))
                )
            yield

    async def inspect(self) -> None:
        """Find the tables, or raise."""
        async with self.snapshot():
            self._columns = {(row["name"], row["attname"]) for row in await self._fetch(_SELECT_COLUMNS)}
        if ("first_agent", "name") in self._columns:
            raise ConfigurationError("The source's tables are Treadle's own. Move those with pg_dump.")
        if not (self.has_threads or self.has_items):
            raise ConfigurationError(
                "The source has neither LangGraph's table `checkpoints` nor its table `store`. "
                "If they are in another schema, name it with --schema."
            )

    @property
    def has_threads(self) -> bool:
        return ("checkpoints", "checkpoint_ns") in self._columns

    @property
    def has_items(self) -> bool:
        return ("store", "prefix") in self._columns

    async def count_threads(self) -> int:
        async with self.snapshot():
            [row] = await self._fetch("SELECT count(DISTINCT thread_id) FROM checkpoints")
        return int(row["count"])

    async def count_items(self) -> int:
        expires_at = self._column("store", "expires_at", "NULL::timestamptz")
        async with self.snapshot():
            [row] = await self._fetch(f"SELECT count(*) FROM store WHERE coalesce({expires_at} > now(), true)")
        return int(row["count"])

    async def thread_ids(self, after: str | None) -> list[str]:
        """Return a page of ids, in order."""
        query = "SELECT DISTINCT thread_id FROM checkpoints WHERE %(after)s::text IS NULL OR thread_id > %(after)s"
        async with self.snapshot():
            rows = await self._fetch(f"{query} ORDER BY 1 LIMIT {_PAGE}", {"after": after})
        return [row["thread_id"] for row in rows]

    async def items(self, after: DictRow | None) -> list[DictRow]:
        """Return a page of the items that have not expired, in order. Each value is JSON text."""
        condition = "true"
        if after:
            condition = "(prefix, key) > (%(prefix)s, %(key)s)"
        query = _SELECT_ITEMS.format(
            after=condition,
            expires_at=self._column("store", "expires_at", "NULL::timestamptz"),
            ttl_minutes=self._column("store", "ttl_minutes", "NULL::int"),
        )
        async with self.snapshot():
            return await self._fetch(query, after)

    # The rest are called within a thread's snapshot.

    async def summary(self, thread_id: str, user_key: str | None) -> DictRow | None:
        """Return what can be known of a thread without reading its values, or None if it has no checkpoint."""
        rows = await self._fetch(_SELECT_SUMMARY, {"thread": thread_id, "user_key": user_key})
        return next(iter(rows), None)

    async def value_types(self, thread_id: str) -> set[str]:
        """Return the formats in which the thread's values are serialised."""
        return {row["type"] for row in await self._fetch(_SELECT_TYPES, {"thread": thread_id})}

    async def has_checkpoint(self, thread_id: str, checkpoint_id: str | None) -> bool:
        query = "SELECT FROM checkpoints WHERE thread_id = %s AND checkpoint_ns = '' AND checkpoint_id = %s"
        return bool(await self._fetch(query, [thread_id, checkpoint_id]))

    @contextlib.asynccontextmanager
    async def steps(self, thread_id: str) -> AsyncIterator[AsyncIterator[DictRow]]:
        """Give the checkpoints of all the thread's graphs, the oldest first, with their new blobs and their writes."""
        query = _SELECT_STEPS.format(task_path=self._column("checkpoint_writes", "task_path", "''::text"))
        async with self._connection.cursor("steps", binary=True) as cursor:
            cursor.itersize = _STEPS_AT_ONCE
            await cursor.execute(query, [thread_id])
            yield aiter(cursor)

    def _column(self, table: str, name: str, default: str) -> str:
        if (table, name) in self._columns:
            return name
        return default

    async def _fetch(self, query: str, params: Any = None) -> list[DictRow]:
        return await (await self._connection.execute(query, params)).fetchall()
