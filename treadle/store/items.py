"""The `store` table, and `runtime.store`, which is LangGraph's Store confined to one user."""

from collections.abc import AsyncIterator, Collection, Iterable, Mapping
from datetime import datetime
from functools import partial
from typing import Any
from urllib.parse import unquote

from langgraph.store.base import (
    NOT_PROVIDED,
    BaseStore,
    GetOp,
    ListNamespacesOp,
    MatchCondition,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
)
from psycopg.rows import DictRow

from treadle import loops
from treadle.errors import InvalidInputError, PermissionDeniedError
from treadle.state.context import SHARED
from treadle.state.values import check_id, clean, to_json
from treadle.store import erasures, item_ranking
from treadle.store.connection import Connection
from treadle.store.database import Database
from treadle.store.item_ranking import Ranking
from treadle.store.stock import StockStore
from treadle.store.vectors import entries, filling

Namespace = tuple[str, ...]

WRITE_SHARED = "shared:write"
_MAX_ADDRESS_BYTES = 2500  # a row of PostgreSQL's index holds about 2,700
_MAX_INDEX_FIELDS = 64

_PUT_IMPORTED = """
INSERT INTO store (prefix, key, value, created_at, updated_at, expires_at, ttl_minutes)
VALUES (%(prefix)s, %(key)s, %(value)s::jsonb, %(created_at)s, %(updated_at)s, %(expires_at)s, %(ttl_minutes)s)
ON CONFLICT (prefix, key) DO UPDATE SET
    value = excluded.value, updated_at = excluded.updated_at,
    expires_at = excluded.expires_at, ttl_minutes = excluded.ttl_minutes
WHERE store.updated_at = %(replacing)s
"""
_SET_INDEX_FIELDS = "UPDATE store SET index_fields = %s::text[] WHERE prefix = %s AND key = %s"
_SELECT_VALUES = """
SELECT key, value FROM store
WHERE prefix = %s AND coalesce(expires_at > now(), true)
    AND CASE WHEN pg_column_size(value) <= %s THEN octet_length(value::text) <= %s END
ORDER BY updated_at DESC, key LIMIT %s
"""


def _escape(label: str) -> str:
    """Escape the dots in a label, such as an email address, since a stored namespace is joined with dots."""
    return label.replace("%", "%25").replace(".", "%2E")


def scope(user_id: str) -> str:
    """Return the first label of everything that this user stores."""
    return "user:" + _escape(user_id)


async def list_owners(database: Database) -> list[str]:
    """List the ids of the users who have stored an item."""
    rows = await database.fetch(
        "SELECT DISTINCT split_part(prefix, '.', 1) AS scope FROM store WHERE prefix ^@ %s", [scope("")]
    )
    return [unquote(row["scope"].removeprefix("user:")) for row in rows]


def stored_prefix(user_id: str | None, namespace: Namespace, key: str) -> str:
    """Return the `prefix` of an item of this user's, or with None of everyone's. Raise if it cannot be stored."""
    root = SHARED
    if user_id is not None:
        root = scope(user_id)
    labels = (root, *_escape_labels(namespace))
    _check_length(labels, key)
    return ".".join(labels)


def _check_length(namespace: Namespace, key: str) -> None:
    if len(".".join((*namespace, key)).encode()) > _MAX_ADDRESS_BYTES:
        raise InvalidInputError(f"A user id, namespace and key may have {_MAX_ADDRESS_BYTES} bytes in all.")


async def find_updated_at(connection: Connection, prefix: str, key: str) -> datetime | None:
    """Return when an item was last written, or None if there is none."""
    cursor = await connection.execute("SELECT updated_at FROM store WHERE prefix = %s AND key = %s", [prefix, key])
    row = await cursor.fetchone()
    if row is None:
        return None
    updated_at: datetime = row["updated_at"]
    return updated_at


async def put_imported(connection: Connection, row: DictRow, *, replacing: datetime | None) -> bool:
    """Store a whole row, unless there is one that was written at another time than `replacing`."""
    cursor = await connection.execute(_PUT_IMPORTED, row | {"replacing": replacing})
    return cursor.rowcount == 1


async def delete_of_user(connection: Connection, user_id: str) -> None:
    """Delete all of a user's own items, in the caller's transaction."""
    await connection.execute("DELETE FROM store WHERE prefix ^@ %s", [scope(user_id) + "."])


async def delete_expired(database: Database) -> None:
    """Delete the items whose time to live has passed."""
    await database.fetch("DELETE FROM store WHERE expires_at < now()")


class UserStore(BaseStore):
    """A Store in which every namespace is the user's own, except those under "@shared"."""

    supports_ttl = True

    def __init__(self, database: Database, user_id: str, permissions: Collection[str] = ()) -> None:
        self._database = database
        self._user_id = user_id
        self._work_began = erasures.work_began.get()  # A tool may hand its store to a thread that has no context.
        self._scope = scope(user_id)
        self._may_share = WRITE_SHARED in permissions

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        return loops.call(self.abatch(ops))

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        confined = [self._confine(op) for op in ops]
        rankings = {
            position: await item_ranking.rank(self._database, op)
            for position, op in enumerate(confined)
            if isinstance(op, SearchOp)
        }
        # Of several puts to one item, the last one counts.
        puts = {(".".join(op.namespace), op.key): op for op in confined if isinstance(op, PutOp)}
        chosen_fields = {address: op.index or [] for address, op in puts.items() if op.index is not None}
        began = self._work_began or erasures.work_began.get()

        async def write_unless_erased(connection: Connection) -> list[Result]:
            async with connection.transaction():
                if began is not None:
                    await erasures.check(connection, self._user_id, began)
                results = await _execute(confined, rankings, connection)
                for (prefix, key), fields in chosen_fields.items():
                    await connection.execute(_SET_INDEX_FIELDS, [fields, prefix, key])
                return results

        if chosen_fields or (puts and began is not None):
            results = await self._database.run(write_unless_erased)
        else:
            results = await self._database.run(partial(_execute, confined, rankings))
        written = [address for address, op in puts.items() if op.value is not None]
        if written:
            await filling.after_write(self._database, self._database.indexes.store, entries.of_items(written))
        return results

    @property
    def has_index(self) -> bool:
        """Whether a search's `query` ranks its results."""
        return self._database.indexes.store is not None

    async def rank(self, op: SearchOp) -> Ranking | None:
        """Return the ranking that a search's query asks for, to give to `iterate`."""
        confined: Any = self._confine(op)
        return await item_ranking.rank(self._database, confined)

    async def iterate(self, op: SearchOp, ranking: Ranking | None = None) -> AsyncIterator[SearchItem]:
        """Yield what a search finds, with at most one large value in memory at a time."""
        confined: Any = self._confine(op)

        async def work(connection: Connection) -> list[DictRow]:
            cursor = await connection.execute(*StockStore(connection, {0: ranking}).search_for_small_values(confined))
            return await cursor.fetchall()

        for row in await self._database.run(work):
            namespace = _remove_scope(tuple(row["prefix"].split(".")))
            if row["value"] is not None:
                yield SearchItem(
                    namespace, row["key"], row["value"], row["created_at"], row["updated_at"], row["score"]
                )
                continue
            item = await self.aget(namespace, row["key"], refresh_ttl=False)
            if item:  # It may have been deleted since.
                yield SearchItem(namespace, item.key, item.value, item.created_at, item.updated_at, row["score"])

    async def values_in(self, namespace: Namespace, *, limit: int, max_bytes: int) -> dict[str, dict[str, Any]]:
        """Return the newest values of exactly this namespace, by key. Those larger than `max_bytes` are left out."""
        prefix = ".".join(self._add_scope(namespace))
        rows = await self._database.fetch(_SELECT_VALUES, [prefix, max_bytes, max_bytes, limit])
        return {row["key"]: row["value"] for row in rows}

    def may_write_shared(self, namespace: Namespace) -> bool:
        """Whether this user may write in this namespace, which is under "@shared"."""
        return self._may_share

    def _confine(self, op: Op) -> Op:
        """Validate an operation, and rewrite it to reach only what this user may."""
        if isinstance(op, SearchOp):
            _check_page(op.limit, op.offset)
            return op._replace(namespace_prefix=self._add_scope(op.namespace_prefix), filter=to_json(op.filter))
        if isinstance(op, ListNamespacesOp):
            return self._confine_listing(op)
        namespace = self._add_scope(op.namespace)
        if not op.namespace:
            raise InvalidInputError("A namespace needs at least one label.")
        if clean(op.key) != op.key:
            raise InvalidInputError(f"A key cannot contain U+0000 or a lone surrogate: {op.key!r}.")
        if isinstance(op, GetOp):
            return op._replace(namespace=namespace)
        if op.namespace[0] == SHARED and not self.may_write_shared(op.namespace):
            raise PermissionDeniedError(f"Writing under {SHARED!r} needs the permission {WRITE_SHARED!r}.")
        _check_length(namespace, op.key)
        if op.value is None:
            return op._replace(namespace=namespace, index=None)
        if not isinstance(op.value, Mapping):
            raise InvalidInputError(f"A stored value must be a dict, not {type(op.value).__name__}.")
        return op._replace(namespace=namespace, value=to_json(dict(op.value)), index=_check_index(op.index))

    def _confine_listing(self, op: ListNamespacesOp) -> ListNamespacesOp:
        _check_page(op.limit, op.offset)
        requested = op.match_conditions or ()
        prefixes = [self._add_scope(tuple(match.path)) for match in requested if match.match_type == "prefix"]
        suffixes = [_escape_labels(tuple(match.path)) for match in requested if match.match_type == "suffix"]
        root = self._scope
        if prefixes:
            root = prefixes[0][0]
        is_scoped = root != SHARED

        conditions = [MatchCondition("prefix", path) for path in [(root,), *prefixes]]
        for suffix in suffixes:
            conditions.append(MatchCondition("suffix", suffix))
            if is_scoped:  # The scope itself must not count as a part of the suffix.
                wildcards = ["*"] * len(suffix)
                conditions.append(MatchCondition("prefix", (root, *wildcards)))
        max_depth = op.max_depth
        if max_depth is not None and is_scoped:
            max_depth += 1
        return op._replace(match_conditions=tuple(conditions), max_depth=max_depth)

    def _add_scope(self, namespace: Namespace) -> Namespace:
        labels = _escape_labels(namespace)
        if labels[:1] == (SHARED,):
            return labels
        return (self._scope, *labels)

    # BaseStore's own versions of these refuse a dot in a label, before `batch` could escape it.

    def get(self, namespace: Namespace, key: str, **options: Any) -> Any:
        return self.batch([self._get_op(namespace, key, **options)])[0]

    async def aget(self, namespace: Namespace, key: str, **options: Any) -> Any:
        return (await self.abatch([self._get_op(namespace, key, **options)]))[0]

    def search(self, namespace_prefix: Namespace, /, **options: Any) -> Any:
        return self.batch([self.search_op(namespace_prefix, **options)])[0]

    async def asearch(self, namespace_prefix: Namespace, /, **options: Any) -> Any:
        return (await self.abatch([self.search_op(namespace_prefix, **options)]))[0]

    def put(self, namespace: Namespace, key: str, value: Any, index: Any = None, **options: Any) -> None:
        self.batch([self._put_op(namespace, key, value, index, **options)])

    async def aput(self, namespace: Namespace, key: str, value: Any, index: Any = None, **options: Any) -> None:
        await self.abatch([self._put_op(namespace, key, value, index, **options)])

    def delete(self, namespace: Namespace, key: str) -> None:
        self.put(namespace, key, None)

    async def adelete(self, namespace: Namespace, key: str) -> None:
        await self.aput(namespace, key, None)

    def list_namespaces(self, **options: Any) -> Any:
        return self.batch([_list_op(**options)])[0]

    async def alist_namespaces(self, **options: Any) -> Any:
        return (await self.abatch([_list_op(**options)]))[0]

    # These fill in what `ttl_config` says.

    def search_op(self, namespace_prefix: Namespace, refresh_ttl: bool | None = None, **options: Any) -> SearchOp:
        return SearchOp(namespace_prefix, refresh_ttl=self._refreshes(refresh_ttl), **options)

    def _get_op(self, namespace: Namespace, key: str, refresh_ttl: bool | None = None) -> GetOp:
        return GetOp(namespace, str(key), self._refreshes(refresh_ttl))

    def _put_op(self, namespace: Namespace, key: str, value: Any, index: Any, ttl: Any = NOT_PROVIDED) -> PutOp:
        if ttl is NOT_PROVIDED:
            ttl = (self.ttl_config or {}).get("default_ttl")
        return PutOp(namespace, str(key), value, index, ttl)

    def _refreshes(self, asked: bool | None) -> bool:
        if asked is None:
            return (self.ttl_config or {}).get("refresh_on_read", True)
        return asked


def _list_op(prefix: Namespace | None = None, suffix: Namespace | None = None, **options: Any) -> Op:
    conditions = (MatchCondition("prefix", prefix or ()), MatchCondition("suffix", suffix or ()))
    return ListNamespacesOp(conditions, **options)


def _escape_labels(namespace: Namespace) -> Namespace:
    if isinstance(namespace, str):
        raise InvalidInputError(f"A namespace is a tuple: write ({namespace!r},).")
    return tuple(_escape(check_id("namespace label", label)) for label in namespace)


def _check_index(index: object) -> Any:
    """Return a put's `index` as False, a list of paths, or None for the default ones."""
    if index is False:
        return False
    if not isinstance(index, list | tuple):
        return None
    are_paths = all(isinstance(path, str) and clean(path) == path for path in index)
    # "{a,b}" is two paths, and each may make a copy of the whole value.
    if not are_paths or sum(path.count(",") + 1 for path in index) > _MAX_INDEX_FIELDS:
        raise InvalidInputError(f'index takes False, or up to {_MAX_INDEX_FIELDS} paths, as in ["text"].')
    return list(index)


def _check_page(limit: int, offset: int) -> None:
    if limit < 0 or offset < 0:
        raise InvalidInputError("limit and offset cannot be negative.")


def _remove_scope(namespace: Namespace) -> Namespace:
    if namespace[0] != SHARED:
        namespace = namespace[1:]
    return tuple(unquote(label) for label in namespace)


async def _execute(ops: list[Op], rankings: dict[int, Ranking | None], connection: Connection) -> list[Result]:
    """Run confined operations, and give their results the namespaces that the user knows them by."""
    results: list[Any] = await StockStore(connection, rankings).abatch(ops)
    for position, (op, result) in enumerate(zip(ops, results, strict=True)):
        if isinstance(op, ListNamespacesOp):
            results[position] = [_remove_scope(namespace) for namespace in result]
        elif isinstance(op, SearchOp):
            for item in result or ():
                item.namespace = _remove_scope(item.namespace)
        elif result:
            result.namespace = _remove_scope(result.namespace)
    return results
