"""The tables `usage`, with the tokens of each user's UTC day, and `model_usage`, with its parts and their cost."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any, Literal, get_args

from psycopg.types.json import Jsonb

from treadle.state.money import Cost
from treadle.state.operations import Operation, total_usage
from treadle.state.turn import Usage
from treadle.store.database import Database

Column = Literal["day", "agent", "model", "user_id"]

_TODAY = "(now() AT TIME ZONE 'UTC')::date"

ADD = f"""
counted AS (
    INSERT INTO usage SELECT %(user)s, {_TODAY}, %(input_tokens)s, %(output_tokens)s, %(cached_tokens)s
    WHERE CASE WHEN may_write_for(%(user)s, %(age)s) THEN EXISTS (TABLE released) OR NOT %(is_repeat)s END
    ON CONFLICT (user_id, day) DO UPDATE SET
        input_tokens = usage.input_tokens + excluded.input_tokens,
        output_tokens = usage.output_tokens + excluded.output_tokens,
        cached_tokens = usage.cached_tokens + excluded.cached_tokens
    RETURNING user_id, day
), priced AS (
    INSERT INTO model_usage
    SELECT user_id, day, %(agent)s, model, %(currency)s, sum(input_tokens), sum(output_tokens), sum(cached_tokens),
        count(*), count(*) - count(cost), coalesce(sum(cost), 0)
    FROM counted, jsonb_to_recordset(%(requests)s)
        AS request (model text, input_tokens bigint, output_tokens bigint, cached_tokens bigint, cost numeric)
    GROUP BY user_id, day, model
    ON CONFLICT (user_id, day, agent, model, currency) DO UPDATE SET
        input_tokens = model_usage.input_tokens + excluded.input_tokens,
        output_tokens = model_usage.output_tokens + excluded.output_tokens,
        cached_tokens = model_usage.cached_tokens + excluded.cached_tokens,
        requests = model_usage.requests + excluded.requests,
        unpriced_requests = model_usage.unpriced_requests + excluded.unpriced_requests,
        cost = model_usage.cost + excluded.cost
)
"""
"""Adds to a user's day, in the WITH of the statement that releases a lease. It skips a user who was erased meanwhile.

A repeat adds nothing unless it is the one that releases the lease, since the first try may have been committed.
"""

# The second half is what an earlier release stored, which has no parts. `{chosen}` picks the days and the user.
_PARTS = """
SELECT user_id, day, agent, model, input_tokens, output_tokens, cached_tokens,
    CASE WHEN currency = %(currency)s THEN cost ELSE 0 END AS known_cost,
    currency = %(currency)s AND unpriced_requests = 0 AS is_complete
FROM model_usage WHERE {chosen}
UNION ALL
SELECT user_id, day, NULL, NULL, sum(input_tokens), sum(output_tokens), sum(cached_tokens), 0, false
FROM (
    SELECT user_id, day, input_tokens, output_tokens, cached_tokens FROM usage WHERE {chosen}
    UNION ALL
    SELECT user_id, day, -input_tokens, -output_tokens, -cached_tokens FROM model_usage WHERE {chosen}
) AS difference
GROUP BY user_id, day HAVING sum(input_tokens + output_tokens) > 0
"""


@dataclass(frozen=True)
class Total:
    """The tokens and the cost of one group. A column that the groups are not made by is None.

    So are the agent and the model of what an earlier release stored.
    """

    usage: Usage
    cost: Cost
    day: date | None = None
    agent: str | None = None
    model: str | None = None
    """As in "deepseek:deepseek-flash"."""
    user_id: str | None = None

    def to_dict(self, by: Sequence[Column]) -> dict[str, Any]:
        """Return the total as plain JSON data, with these of its columns."""
        columns: dict[str, Any] = {column: getattr(self, column) for column in by}
        if self.day:
            columns["day"] = self.day.isoformat()
        return {**columns, **asdict(self.usage), "cost": self.cost.to_dict()}


@dataclass(frozen=True)
class Spent:
    """What counts against a user's daily budgets."""

    tokens: int = 0
    cost: Decimal = Decimal(0)
    """Only as much as is known."""


def is_spending(operation: Operation) -> bool:
    """Return whether this is a request that has spent tokens, or whose cost is unknown and so must be shown as that."""
    return operation.kind == "model" and (operation.usage.total_tokens > 0 or operation.cost is None)


def params_to_add(operations: Sequence[Operation], agent: str, currency: str) -> dict[str, Any]:
    """Return what `ADD` needs to know of an execution."""
    requests = []
    for operation in filter(is_spending, operations):
        request = {"model": str(operation.model), **asdict(operation.usage)}
        if operation.cost is not None:
            request["cost"] = str(operation.cost)
        requests.append(request)
    return {"agent": agent, "currency": currency, "requests": Jsonb(requests), **asdict(total_usage(operations))}


async def today(database: Database, user_id: str) -> Spent:
    """Return what the user has spent today."""
    rows = await database.fetch(
        f"""
        SELECT input_tokens + output_tokens AS tokens, (
            SELECT coalesce(sum(cost), 0) FROM model_usage
            WHERE (user_id, day, currency) = (usage.user_id, usage.day, %s)
        ) AS cost
        FROM usage WHERE user_id = %s AND day = {_TODAY}
        """,
        [database.prices.currency, user_id],
    )
    if not rows:
        return Spent()
    return Spent(**rows[0])


def first_of_last(days: int) -> date:
    """Return the first of the last `days` UTC days, of which today is one."""
    return datetime.now(UTC).date() - timedelta(days=days - 1)


async def totals(
    database: Database,
    by: Sequence[Column],
    *,
    since: date | None = None,
    until: date | None = None,
    user_id: str | None = None,
    agent: str | None = None,
    currency: str | None = None,
) -> list[Total]:
    """Return what was spent from one day to another, both included, grouped and ordered by these columns.

    Idle groups are left out. Costs are in `currency`, which is by default that of the prices. What was priced in any
    other counts as unknown.
    """
    if not set(by) <= set(get_args(Column)):
        raise ValueError(f"Usage cannot be grouped by {by!r}.")
    currency = currency or database.prices.currency
    chosen = "day BETWEEN %(since)s AND %(until)s"
    if user_id is not None:
        chosen += " AND user_id = %(user)s"
    columns = "".join(f"{column}, " for column in by)
    rows = await database.fetch(
        f"""
        SELECT {columns} sum(input_tokens)::bigint AS input_tokens, sum(output_tokens)::bigint AS output_tokens,
            sum(cached_tokens)::bigint AS cached_tokens, sum(known_cost) AS known, bool_and(is_complete) AS is_complete
        FROM ({_PARTS.format(chosen=chosen)}) AS parts
        WHERE %(agent)s::text IS NULL OR agent = %(agent)s
        GROUP BY {columns} () HAVING count(*) > 0 ORDER BY {columns} known
        """,
        {"since": since or date.min, "until": until or date.max, "user": user_id, "agent": agent, "currency": currency},
    )
    return [
        Total(
            Usage(row["input_tokens"], row["output_tokens"], row["cached_tokens"]),
            Cost(row["known"], currency, row["is_complete"]),
            **{column: row[column] for column in by},
        )
        for row in rows
    ]


async def currencies(database: Database, since: date, until: date) -> list[str]:
    """Return the currencies in which anything was priced from one day to another."""
    rows = await database.fetch(
        "SELECT DISTINCT currency FROM model_usage WHERE day BETWEEN %s AND %s AND cost > 0 ORDER BY 1", [since, until]
    )
    return [row["currency"] for row in rows]


async def export(database: Database, user_id: str) -> list[dict[str, Any]]:
    """Return the user's rows of `model_usage`, as plain JSON."""
    rows = await database.fetch(
        "SELECT to_jsonb(model_usage) AS data FROM model_usage WHERE user_id = %s ORDER BY day, agent, model", [user_id]
    )
    return [row["data"] for row in rows]
