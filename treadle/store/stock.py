"""LangGraph's PostgreSQL saver and Store, each bound to one borrowed connection.

Every private name of `langgraph-checkpoint-postgres` that Treadle relies on is in this file.
"""

import json
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

from langgraph.checkpoint.base import CheckpointTuple
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.store.base import SearchOp
from langgraph.store.postgres.aio import AsyncPostgresStore
from psycopg.rows import DictRow

from treadle.errors import InvalidInputError
from treadle.store.connection import Connection
from treadle.store.sizes import only_if_small

Insert = tuple[str, Sequence[Any]]

_COMPARISONS = {"$gt": ">", "$gte": ">=", "$lt": "<", "$lte": "<="}
# The graph's own checkpoints are asked for apart from its subgraphs', since the index gives their newest at once.
_NEWEST_ID = """greatest(
    (SELECT max(checkpoint_id) FROM checkpoints AS c WHERE c.thread_id = checkpoints.thread_id AND checkpoint_ns = ''),
    (SELECT max(checkpoint_id) FROM checkpoints AS c WHERE c.thread_id = checkpoints.thread_id AND checkpoint_ns > '')
) AS newest_id"""


class SaverOn(AsyncPostgresSaver):
    """A saver for one operation: a read on a connection, or a write that `Inserts` takes down for later."""

    def __init__(self, target: "Connection | Inserts", serde: SerializerProtocol) -> None:
        # The stock constructor is not called, since it takes longer than many a query.
        self._target = target
        self.serde = serde

    @asynccontextmanager
    async def _cursor(self, *, pipeline: bool = False) -> AsyncIterator[Any]:
        if isinstance(self._target, Inserts):
            yield self._target
        else:
            yield self._target.cursor(binary=True)


class NewestIdSaver(SaverOn):
    """A saver that reads, in the same statement as a checkpoint, the largest id of that checkpoint's thread."""

    SELECT_SQL = AsyncPostgresSaver.SELECT_SQL.replace("select", f"select {_NEWEST_ID},", 1)
    newest_id: str | None = None

    async def _load_checkpoint_tuple(self, value: DictRow) -> CheckpointTuple:
        self.newest_id = value["newest_id"]
        return await super()._load_checkpoint_tuple(value)


class Inserts(list[Insert]):
    """Stands in for a cursor. One statement is as atomic as the stock saver's pipeline, for half the CPU."""

    async def execute(self, insert: str, params: Sequence[Any]) -> None:
        self.append((insert.strip().removesuffix(";"), params))

    async def executemany(self, insert: str, rows: Sequence[Sequence[Any]]) -> None:
        for params in rows:
            await self.execute(insert, params)

    def fenced(self, token: int) -> tuple[str, list[Any]]:
        """Return the inserts as one statement, which commits only while that lease holds its thread."""
        parts = ", ".join(f"insert_{number} AS ({insert})" for number, (insert, _) in enumerate(self))
        values = [value for _, params in self for value in params]
        return f"WITH {parts} SELECT hold_lease(%s)", [*values, token]


class StockStore(AsyncPostgresStore):
    """The Store, with filters that compare numbers as numbers and an order that paging can rely on."""

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection, ttl={"omit_expired": True})

    def search_for_small_values(self, op: SearchOp) -> tuple[str, list[Any]]:
        """Return a search's statement and parameters, changed to give null in place of each large value."""
        [(query, params)], _ = self._prepare_batch_search_queries([(0, op)])
        return query.replace("store.value,", f"{only_if_small('store.value')} AS value,", 1), params

    def _ensure_task(self) -> None:
        """Start no shared batching, which would let one user's bad value fail another's write."""

    def _get_filter_condition(self, key: str, op: str, value: Any) -> tuple[str, list[Any]]:
        operand = json.dumps(value)
        if op in _COMPARISONS:
            same_type = "jsonb_typeof(value->%s) = jsonb_typeof(%s::jsonb)"
            return f"{same_type} AND value->%s {_COMPARISONS[op]} %s::jsonb", [key, operand] * 2
        if op == "$eq":
            return "value->%s = %s::jsonb", [key, operand]
        if op == "$ne":
            return "value->%s IS DISTINCT FROM %s::jsonb", [key, operand]
        if op.startswith("$"):
            raise InvalidInputError(f"There is no filter {op}. Use $eq, $ne, {', '.join(_COMPARISONS)}.")
        return "value->%s @> %s::jsonb", [key, json.dumps({op: value})]

    def _prepare_batch_search_queries(self, search_ops: Sequence[tuple[int, SearchOp]]) -> Any:
        queries, embeddings = super()._prepare_batch_search_queries(search_ops)
        order = "ORDER BY store.updated_at DESC"
        return [(q.replace(order, f"{order}, store.prefix, store.key"), p) for q, p in queries], embeddings
