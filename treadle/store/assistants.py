"""The `assistants` and `assistant_versions` tables: a user's named settings for a graph.

An id is unique only among one user's assistants, so choosing one says nothing of anyone else's.
"""

from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any, Literal
from uuid import UUID, uuid4

from psycopg.types.json import Jsonb
from pydantic_core import to_json

from treadle.errors import ConflictError, InvalidInputError, NotFoundError
from treadle.store.connection import Connection
from treadle.store.database import Database
from treadle.store.metadata_filter import EVERYTHING, MetadataFilter

SortColumn = Literal["assistant_id", "graph_id", "name", "created_at", "updated_at"]

MAX_ASSISTANTS = 200
KEPT_VERSIONS = 100
MAX_BYTES = 60_000  # This leaves a run some room for its own config.

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_DEFAULT_METADATA = {"created_by": "system"}
_CONTENT = "graph_id, name, description, config, context, metadata"
_CURRENT = f"""
SELECT assistant_id, {_CONTENT}, version, assistants.created_at, updated_at
FROM assistants JOIN assistant_versions USING (user_id, assistant_id, version) WHERE user_id = %s
"""
# The defaults of the served graphs, which hide any assistant of the same id, and the user's own of those graphs.
_VISIBLE = f"""
SELECT graph AS assistant_id, graph AS graph_id, graph AS name, %s::jsonb ->> graph AS description,
    '{{}}'::jsonb AS config,
    '{{}}'::jsonb AS context, %s AS metadata, 1 AS version, to_timestamp(0) AS created_at,
    to_timestamp(0) AS updated_at, place
FROM unnest(%s::text[]) WITH ORDINALITY AS served (graph, place)
UNION ALL SELECT *, NULL FROM ({_CURRENT}) AS own WHERE graph_id = ANY(%s) AND assistant_id <> ALL(%s)
"""


@dataclass(frozen=True)
class Assistant:
    """One version of an assistant. The fields have the names that the API gives them."""

    assistant_id: str
    graph_id: str
    name: str
    description: str | None = None
    config: dict[str, Any] = field(default_factory=dict)
    context: dict[str, Any] = field(default_factory=dict)
    metadata: dict[str, Any] = field(default_factory=dict)
    version: int = 1
    created_at: datetime = _EPOCH
    updated_at: datetime = _EPOCH


@dataclass(frozen=True)
class AssistantQuery:
    """The conditions of a search among one user's assistants and the defaults."""

    user_id: str
    graphs: list[str]
    """The graphs that are served."""
    graph_id: str | None
    name: str
    """A part of the name, in any case."""
    metadata: dict[str, Any]
    allowed: MetadataFilter = EVERYTHING
    descriptions: dict[str, str | None] = field(default_factory=dict)
    """Those of the graphs, by name."""

    def to_sql(self) -> tuple[str, list[Any]]:
        """Return what follows FROM, and its parameters."""
        is_allowed, params = self.allowed.to_sql("metadata")
        visible = [
            Jsonb(self.descriptions),
            Jsonb(_DEFAULT_METADATA),
            self.graphs,
            self.user_id,
            self.graphs,
            self.graphs,
        ]
        return (
            f"({_VISIBLE}) AS visible WHERE coalesce(graph_id = %s, true) AND strpos(lower(name), lower(%s)) > 0"
            f" AND metadata @> %s AND {is_allowed}",
            [*visible, self.graph_id, self.name, Jsonb(self.metadata), *params],
        )


def default_of(graph: str, description: str | None = None) -> Assistant:
    """Return the assistant that everyone has for a graph. It has the graph's name as its id, and is not stored."""
    return Assistant(graph, graph, graph, description, metadata=dict(_DEFAULT_METADATA))


async def find(database: Database, user_id: str, assistant_id: str) -> Assistant | None:
    """Return the current version of the user's own assistant."""
    rows = await database.fetch(f"{_CURRENT} AND assistant_id = %s", [user_id, assistant_id])
    if not rows:
        return None
    return Assistant(**rows[0])


async def search(
    database: Database, query: AssistantQuery, sort_by: SortColumn | None, *, descending: bool, limit: int, offset: int
) -> list[Assistant]:
    """Return a page. With no `sort_by`, the defaults come first, in the order served, and then the newest."""
    source, params = query.to_sql()
    order = "place, created_at DESC"
    if sort_by:
        order = sort_by
        if descending:
            order += " DESC"
    rows = await database.fetch(
        f"SELECT assistant_id, {_CONTENT}, version, created_at, updated_at FROM {source}"
        f" ORDER BY {order}, place, assistant_id LIMIT %s OFFSET %s",
        [*params, limit, offset],
    )
    return [Assistant(**row) for row in rows]


async def count(database: Database, query: AssistantQuery) -> int:
    """Count the assistants that match."""
    source, params = query.to_sql()
    [row] = await database.fetch(f"SELECT count(*) FROM {source}", params)
    return int(row["count"])


async def list_versions(
    database: Database,
    user_id: str,
    assistant_id: str,
    metadata: dict[str, Any],
    allowed: MetadataFilter,
    *,
    limit: int,
    offset: int,
) -> list[Assistant]:
    """Return a page of an assistant's versions, the newest first."""
    is_allowed, params = allowed.to_sql("metadata")
    rows = await database.fetch(
        f"SELECT assistant_id, {_CONTENT}, version, created_at, created_at AS updated_at FROM assistant_versions"
        f" WHERE user_id = %s AND assistant_id = %s AND metadata @> %s AND {is_allowed}"
        " ORDER BY version DESC LIMIT %s OFFSET %s",
        [user_id, assistant_id, Jsonb(metadata), *params, limit, offset],
    )
    return [Assistant(**row) for row in rows]


async def export(database: Database, user_id: str) -> list[dict[str, Any]]:
    """Return every version of each of the user's assistants."""
    return await database.fetch(
        f"SELECT assistant_id, {_CONTENT}, each.version, each.version = assistants.version AS is_current,"
        " each.created_at FROM assistants JOIN assistant_versions AS each USING (user_id, assistant_id)"
        " WHERE user_id = %s ORDER BY assistants.created_at, assistant_id, each.version",
        [user_id],
    )


async def create(database: Database, user_id: str, assistant: Assistant) -> Assistant | None:
    """Store a new assistant. Return None if the user has one of that id."""
    change_id = uuid4()

    async def work(connection: Connection) -> Assistant | None:
        async with connection.transaction():
            await _lock(connection, user_id)
            if await _was_committed(connection, user_id, assistant.assistant_id, change_id):
                return await _get(connection, user_id, assistant.assistant_id)
            inserted = await connection.execute(
                "INSERT INTO assistants (user_id, assistant_id, version) VALUES (%s, %s, 1) ON CONFLICT DO NOTHING",
                [user_id, assistant.assistant_id],
            )
            if not inserted.rowcount:
                return None
            owned = await connection.execute("SELECT 1 FROM assistants WHERE user_id = %s", [user_id])
            if owned.rowcount > MAX_ASSISTANTS:
                raise ConflictError(f"You have {MAX_ASSISTANTS} assistants, which is the limit. Delete one first.")
            return await _add_version(connection, user_id, assistant, change_id)

    return await database.run(work)


async def update(database: Database, user_id: str, assistant_id: str, changes: dict[str, Any]) -> Assistant:
    """Add a version: the current one with these fields replaced, except that `metadata` is merged key by key."""
    change_id = uuid4()

    async def work(connection: Connection) -> Assistant:
        async with connection.transaction():
            await _lock(connection, user_id)
            current = await _get(connection, user_id, assistant_id)
            if await _was_committed(connection, user_id, assistant_id, change_id):
                return current
            metadata = current.metadata | changes.get("metadata", {})
            changed = replace(current, **(changes | {"metadata": metadata}))
            return await _add_version(connection, user_id, changed, change_id)

    return await database.run(work)


async def set_current(database: Database, user_id: str, assistant_id: str, version: int) -> Assistant:
    """Make one of the stored versions the one that runs get."""

    async def work(connection: Connection) -> Assistant:
        async with connection.transaction():
            await _lock(connection, user_id)
            found = await connection.execute(
                "SELECT 1 FROM assistant_versions WHERE user_id = %s AND assistant_id = %s AND version = %s",
                [user_id, assistant_id, version],
            )
            if not found.rowcount:
                raise NotFoundError(f"Assistant {assistant_id!r} has no version {version}.")
            return await _point_at(connection, user_id, assistant_id, version)

    return await database.run(work)


async def delete(database: Database, user_id: str, assistant_id: str) -> None:
    """Delete an assistant and its versions. The runs that were accepted have their own copy of its settings."""

    async def work(connection: Connection) -> None:
        async with connection.transaction():
            await _lock(connection, user_id)
            query = "DELETE FROM assistants WHERE user_id = %s AND assistant_id = %s"
            await connection.execute(query, [user_id, assistant_id])

    await database.run(work)


async def _lock(connection: Connection, user_id: str) -> None:
    """Put one user's changes in order, which keeps the limit and the numbers of versions exact."""
    await connection.execute("SELECT pg_advisory_xact_lock(hashtext('treadle.assistants'), hashtext(%s))", [user_id])


async def _was_committed(connection: Connection, user_id: str, assistant_id: str, change_id: UUID) -> bool:
    """Return whether an earlier try made this change, and then lost its connection."""
    cursor = await connection.execute(
        "SELECT 1 FROM assistant_versions WHERE user_id = %s AND assistant_id = %s AND change_id = %s",
        [user_id, assistant_id, change_id],
    )
    return cursor.rowcount > 0


async def _get(connection: Connection, user_id: str, assistant_id: str) -> Assistant:
    query = f"{_CURRENT} AND assistant_id = %s FOR UPDATE OF assistants"  # An erasure does not take the user's lock.
    cursor = await connection.execute(query, [user_id, assistant_id])
    row = await cursor.fetchone()
    if row is None:
        raise NotFoundError(f"Assistant {assistant_id!r} was not found.")
    return Assistant(**row)


async def _add_version(connection: Connection, user_id: str, assistant: Assistant, change_id: UUID) -> Assistant:
    documents = {"config": assistant.config, "context": assistant.context, "metadata": assistant.metadata}
    size = sum(len(to_json(document)) for document in documents.values())
    if size > MAX_BYTES:
        raise InvalidInputError(
            f"An assistant's config, context and metadata may have {MAX_BYTES:,} bytes of JSON in all, and these have "
            f"{size:,}. Keep large values in the Store, and send their keys."
        )
    params = vars(assistant) | {name: Jsonb(document) for name, document in documents.items()}
    cursor = await connection.execute(
        f"""
        INSERT INTO assistant_versions (user_id, assistant_id, version, change_id, {_CONTENT})
        SELECT %(user_id)s, %(assistant_id)s, coalesce(max(version), 0) + 1, %(change_id)s,
            %(graph_id)s, %(name)s, %(description)s, %(config)s, %(context)s, %(metadata)s
        FROM assistant_versions WHERE user_id = %(user_id)s AND assistant_id = %(assistant_id)s RETURNING version
        """,
        params | {"user_id": user_id, "change_id": change_id},
    )
    [added] = await cursor.fetchall()
    await connection.execute(
        "DELETE FROM assistant_versions WHERE user_id = %s AND assistant_id = %s AND version <= %s",
        [user_id, assistant.assistant_id, added["version"] - KEPT_VERSIONS],
    )
    return await _point_at(connection, user_id, assistant.assistant_id, added["version"])


async def _point_at(connection: Connection, user_id: str, assistant_id: str, version: int) -> Assistant:
    await connection.execute(
        "UPDATE assistants SET version = %s, updated_at = now() WHERE user_id = %s AND assistant_id = %s",
        [version, user_id, assistant_id],
    )
    return await _get(connection, user_id, assistant_id)
