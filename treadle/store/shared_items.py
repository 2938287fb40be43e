"""A user's Store in which the namespaces that an operator has named are everyone's.

Their items are stored under "@shared", so exporting or erasing a user leaves them alone.
"""

from collections.abc import AsyncIterator, Collection, Iterable
from typing import Any

from langgraph.store.base import ListNamespacesOp, Op, Result, SearchItem, SearchOp

from treadle.errors import DefinitionError
from treadle.state.context import SHARED, Context
from treadle.store.database import Database
from treadle.store.item_ranking import Ranking
from treadle.store.items import Namespace, UserStore


def check_namespaces(given: Iterable[str | Iterable[str]]) -> tuple[Namespace, ...]:
    """Return the namespaces that an operator names as tuples. A string stands for a namespace of one label."""
    if isinstance(given, str):
        raise DefinitionError(f"shared_namespaces takes a list: write [{given!r}].")
    checked = []
    for each in given:
        if isinstance(each, str):
            each = (each,)
        labels = tuple(each)
        if not labels or not all(isinstance(label, str) and label not in ("", "*", SHARED) for label in labels):
            raise DefinitionError(f'{each!r} cannot be shared. Give the first labels of a namespace, as in ("docs",).')
        checked.append(labels)
    return tuple(checked)


class SharingStore(UserStore):
    """Shares each namespace that begins with one of `shared`.

    A graph's code may write there for any user, as it did before. A client needs the permission "shared:write".
    """

    def __init__(
        self, database: Database, caller: Context, shared: Collection[Namespace], *, is_for_graph: bool
    ) -> None:
        super().__init__(database, caller.user_id, caller.permissions)
        self._shared = shared
        self._is_graphs = is_for_graph

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        given = list(ops)
        moved = [self._move(op) for op in given]
        results: list[Any] = await super().abatch(moved)
        for position, result in enumerate(results):
            if result and moved[position] is not given[position]:
                results[position] = _as_named(result)
        return results

    async def rank(self, op: SearchOp) -> Ranking | None:
        moved: Any = self._move(op)
        return await super().rank(moved)

    async def iterate(self, op: SearchOp, ranking: Ranking | None = None) -> AsyncIterator[SearchItem]:
        moved: Any = self._move(op)
        async for item in super().iterate(moved, ranking):
            if moved is not op:
                item = _as_named(item)
            yield item

    def may_write_shared(self, namespace: Namespace) -> bool:
        return super().may_write_shared(namespace) or (self._is_graphs and self._is_shared(namespace[1:]))

    def _is_shared(self, namespace: Iterable[str]) -> bool:
        labels = tuple(namespace)
        return any(labels[: len(shared)] == shared for shared in self._shared)

    def _move(self, op: Op) -> Op:
        """Return an operation on a shared namespace as one under "@shared", and any other as it is."""
        if isinstance(op, ListNamespacesOp):
            return self._move_listing(op)
        if isinstance(op, SearchOp):
            if self._is_shared(op.namespace_prefix):
                return op._replace(namespace_prefix=(SHARED, *op.namespace_prefix))
        elif self._is_shared(op.namespace):
            return op._replace(namespace=(SHARED, *op.namespace))
        return op

    def _move_listing(self, op: ListNamespacesOp) -> ListNamespacesOp:
        conditions = list(op.match_conditions or ())
        for position, match in enumerate(conditions):
            if match.match_type == "prefix" and self._is_shared(match.path):
                conditions[position] = match._replace(path=(SHARED, *match.path))
                return op._replace(match_conditions=tuple(conditions), max_depth=op.max_depth and op.max_depth + 1)
        return op


def _as_named(result: Any) -> Any:
    """Take the label "@shared" from an item, a namespace, or a list of either."""
    if isinstance(result, list):
        return [_as_named(each) for each in result]
    if isinstance(result, tuple):
        return result[1:]
    result.namespace = result.namespace[1:]
    return result
