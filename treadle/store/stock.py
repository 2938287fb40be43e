"""LangGraph's PostgreSQL Store, bound to one borrowed connection."""

import json
from collections.abc import Mapping
from typing import Any

from langgraph.store.base import SearchOp

from treadle.errors import InvalidInputError
from treadle.private import HookedStore
from treadle.store.connection import Connection
from treadle.store.item_ranking import Ranking
from treadle.store.sizes import only_if_small

_COMPARISONS = {"$gt": ">", "$gte": ">=", "$lt": "<", "$lte": "<="}


class StockStore(HookedStore):
    """The Store, with filters that compare numbers as numbers and an order that paging can rely on.

    `rankings` has those of the searches with a query, by their positions in the batch.
    """

    def __init__(self, connection: Connection, rankings: Mapping[int, Ranking | None] | None = None) -> None:
        super().__init__(connection, ttl={"omit_expired": True})
        self._rankings = rankings or {}

    def search_for_small_values(self, op: SearchOp) -> tuple[str, list[Any]]:
        """Return a search's statement and parameters, changed to give null in place of each large value."""
        query, params = self.search_statement(op)
        return query.replace("store.value,", f"{only_if_small('store.value')} AS value,", 1), params

    def filter_condition(self, key: str, operator: str, value: Any) -> tuple[str, list[Any]]:
        operand = json.dumps(value)
        if operator in _COMPARISONS:
            same_type = "jsonb_typeof(value->%s) = jsonb_typeof(%s::jsonb)"
            return f"{same_type} AND value->%s {_COMPARISONS[operator]} %s::jsonb", [key, operand] * 2
        if operator == "$eq":
            return "value->%s = %s::jsonb", [key, operand]
        if operator == "$ne":
            return "value->%s IS DISTINCT FROM %s::jsonb", [key, operand]
        if operator.startswith("$"):
            raise InvalidInputError(f"There is no filter {operator}. Use $eq, $ne, {', '.join(_COMPARISONS)}.")
        return "value->%s @> %s::jsonb", [key, json.dumps({operator: value})]

    def edit_search(self, query: str, position: int) -> str:
        order = "store.updated_at DESC, store.prefix, store.key"
        ranking = self._rankings.get(position)
        if ranking:
            query = query.replace("NULL AS score", f"{ranking.score} AS score", 1)
            order = f"{ranking.order}, {order}"
        return query.replace("ORDER BY store.updated_at DESC", f"ORDER BY {order}", 1)
