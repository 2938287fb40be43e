"""`runtime.store`: LangGraph's Store, confined to one user."""

from collections.abc import Collection, Iterable, Mapping
from functools import partial
from typing import Any
from urllib.parse import unquote

from langgraph.store.base import (
    BaseStore,
    GetOp,
    Item,
    ListNamespacesOp,
    MatchCondition,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
)

from treadle import loops
from treadle.errors import InvalidInputError, PermissionDeniedError
from treadle.state.context import SHARED
from treadle.state.values import check_id, clean, to_json
from treadle.store.connection import Connection
from treadle.store.database import Database
from treadle.store.stock import StockStore

Namespace = tuple[str, ...]

WRITE_SHARED = "shared:write"
_MAX_ADDRESS_BYTES = 2500  # a row of PostgreSQL's index holds about 2,700


def _escape(label: str) -> str:
    """Stored namespaces are joined with dots, and an email address is an ordinary label here."""
    return label.replace("%", "%25").replace(".", "%2E")


def scope(user_id: str) -> str:
    """The first label of everything that this user stores."""
    return "user:" + _escape(user_id)


def owner(scope: str) -> str:
    return unquote(scope.removeprefix("user:"))


class UserStore(BaseStore):
    """Every namespace is the user's own, except those under "@shared"."""

    supports_ttl = True

    def __init__(self, database: Database, user_id: str, permissions: Collection[str] = ()) -> None:
        self._database = database
        self._scope = scope(user_id)
        self._may_share = WRITE_SHARED in permissions

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        return loops.call(self.abatch(ops))

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await self._database.run(partial(_execute, [self._confine(op) for op in ops]))

    def _confine(self, op: Op) -> Op:
        if isinstance(op, SearchOp):
            _check_page(op.limit, op.offset)
            return op._replace(namespace_prefix=self._inward(op.namespace_prefix), filter=to_json(op.filter))
        if isinstance(op, ListNamespacesOp):
            return self._confine_listing(op)
        namespace = self._inward(op.namespace)
        if not op.namespace:
            raise InvalidInputError("A namespace needs at least one label.")
        if clean(op.key) != op.key:
            raise InvalidInputError(f"A key cannot contain U+0000 or a lone surrogate: {op.key!r}.")
        if isinstance(op, GetOp):
            return op._replace(namespace=namespace)
        if op.namespace[0] == SHARED and not self._may_share:
            raise PermissionDeniedError(f"Writing under {SHARED!r} needs the permission {WRITE_SHARED!r}.")
        if len(".".join((*namespace, op.key)).encode()) > _MAX_ADDRESS_BYTES:
            raise InvalidInputError(f"A user id, namespace and key may have {_MAX_ADDRESS_BYTES} bytes in all.")
        if op.value is not None and not isinstance(op.value, Mapping):
            raise InvalidInputError(f"A stored value must be a dict, not {type(op.value).__name__}.")
        return op._replace(namespace=namespace, value=None if op.value is None else to_json(dict(op.value)))

    def _confine_listing(self, op: ListNamespacesOp) -> ListNamespacesOp:
        _check_page(op.limit, op.offset)
        asked = op.match_conditions or ()
        prefixes = [self._inward(tuple(c.path)) for c in asked if c.match_type == "prefix"]
        root = prefixes[0][0] if prefixes else self._scope
        conditions = [MatchCondition("prefix", path) for path in [(root,), *prefixes]]
        for suffix in (_labels(tuple(c.path)) for c in asked if c.match_type == "suffix"):
            conditions.append(MatchCondition("suffix", suffix))
            if root != SHARED:  # the scope itself must not count as a part of the suffix
                conditions.append(MatchCondition("prefix", (root, *"*" * len(suffix))))
        depth = None if op.max_depth is None else op.max_depth + (root != SHARED)
        return op._replace(match_conditions=tuple(conditions), max_depth=depth)

    def _inward(self, namespace: Namespace) -> Namespace:
        labels = _labels(namespace)
        return labels if labels[:1] == (SHARED,) else (self._scope, *labels)

    # BaseStore's own versions of these refuse a dot in a label, before `batch` could escape it.

    def get(self, namespace: Namespace, key: str, **options: Any) -> Any:
        return self.batch([_get(namespace, key, **options)])[0]

    async def aget(self, namespace: Namespace, key: str, **options: Any) -> Any:
        return (await self.abatch([_get(namespace, key, **options)]))[0]

    def search(self, namespace_prefix: Namespace, /, **options: Any) -> Any:
        return self.batch([SearchOp(namespace_prefix, **options)])[0]

    async def asearch(self, namespace_prefix: Namespace, /, **options: Any) -> Any:
        return (await self.abatch([SearchOp(namespace_prefix, **options)]))[0]

    def put(self, namespace: Namespace, key: str, value: Any, index: Any = None, **options: Any) -> None:
        self.batch([PutOp(namespace, str(key), value, index, **options)])

    async def aput(self, namespace: Namespace, key: str, value: Any, index: Any = None, **options: Any) -> None:
        await self.abatch([PutOp(namespace, str(key), value, index, **options)])

    def delete(self, namespace: Namespace, key: str) -> None:
        self.put(namespace, key, None)

    async def adelete(self, namespace: Namespace, key: str) -> None:
        await self.aput(namespace, key, None)

    def list_namespaces(self, **options: Any) -> Any:
        return self.batch([_listing(**options)])[0]

    async def alist_namespaces(self, **options: Any) -> Any:
        return (await self.abatch([_listing(**options)]))[0]


def _get(namespace: Namespace, key: str, refresh_ttl: bool | None = None) -> GetOp:
    return GetOp(namespace, str(key), refresh_ttl is not False)


def _listing(prefix: Namespace | None = None, suffix: Namespace | None = None, **options: Any) -> Op:
    conditions = (MatchCondition("prefix", prefix or ()), MatchCondition("suffix", suffix or ()))
    return ListNamespacesOp(conditions, **options)


def _labels(namespace: Namespace) -> Namespace:
    if isinstance(namespace, str):
        raise InvalidInputError(f"A namespace is a tuple: write ({namespace!r},).")
    return tuple(_escape(check_id("namespace label", label)) for label in namespace)


def _check_page(limit: int, offset: int) -> None:
    if limit < 0 or offset < 0:
        raise InvalidInputError("limit and offset cannot be negative.")


def _outward(namespace: Namespace) -> Namespace:
    return tuple(map(unquote, namespace if namespace[0] == SHARED else namespace[1:]))


async def _execute(ops: list[Op], connection: Connection) -> list[Result]:
    results: list[Any] = await StockStore(connection).abatch(ops)
    for position, (op, result) in enumerate(zip(ops, results, strict=True)):
        if isinstance(op, ListNamespacesOp):
            results[position] = [_outward(namespace) for namespace in result]
        elif result:
            found: list[Item] | list[SearchItem] = result if isinstance(result, list) else [result]
            for item in found:
                item.namespace = _outward(item.namespace)
    return results
