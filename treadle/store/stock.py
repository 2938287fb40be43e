"""LangGraph's PostgreSQL saver and Store, each bound to one borrowed connection.

Every private name of `langgraph-checkpoint-postgres` that Treadle relies on is in this file.
"""

import json
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.store.base import SearchOp
from langgraph.store.postgres.aio import AsyncPostgresStore
from psycopg import AsyncCursor
from psycopg.rows import DictRow

from treadle.errors import InvalidInputError
from treadle.store.connection import Connection

_COMPARISONS = {"$gt": ">", "$gte": ">=", "$lt": "<", "$lte": "<="}


class FencedSaver(AsyncPostgresSaver):
    """A saver whose writes commit only while `lease` holds its thread."""

    lease: int | None = None

    @asynccontextmanager
    async def _cursor(self, *, pipeline: bool = False) -> AsyncIterator[AsyncCursor[DictRow]]:
        # Writes, and only writes, use a pipeline, and a pipeline is one transaction.
        async with super()._cursor(pipeline=pipeline) as cursor:
            if pipeline:
                await cursor.execute("SELECT hold_lease(%s)", [self.lease])
            yield cursor


class StockStore(AsyncPostgresStore):
    """The Store, with filters that compare numbers as numbers and an order that paging can rely on."""

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection, ttl={"omit_expired": True})

    def _ensure_task(self) -> None:
        """No shared batching: it would let one user's bad value fail another's write."""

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
