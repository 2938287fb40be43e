"""The figures of the desk's overview, and the threads behind each. It only reads tables that other modules own.

Each figure is a query for its events, which have a time, a thread and a value. A chart groups them by time, and the
list behind a bar groups the same events by thread.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

import psycopg

from treadle.errors import InvalidInputError
from treadle.state.operations import FAILURES
from treadle.store.connection import Connection
from treadle.store.database import Database
from treadle.store.first_agent import OWNING_AGENT

FigureName = Literal["turns", "errors", "queue", "answer", "approver", "staff", "cost", "ratings", "tools"]

QUERY_SECONDS = 20
_TOOLS_LISTED = 10


@dataclass(frozen=True)
class _Measure:
    """How events are summed up, and which of those columns puts a thread at the top of a list."""

    columns: str
    rank: str


_COUNT = _Measure("count(*) AS count", "count")
_WAIT = _Measure(
    """count(*) AS count, max(value)::float AS longest,
    percentile_cont(0.5) WITHIN GROUP (ORDER BY value) AS median,
    percentile_cont(0.95) WITHIN GROUP (ORDER BY value) AS p95""",
    "longest",
)
_COST = _Measure("count(*) AS count, sum(value)::float AS known, count(*) - count(value) AS unpriced", "known")
_SCORES = _Measure(
    "count(*) AS count, count(*) FILTER (WHERE value > 0) AS good, count(*) FILTER (WHERE value < 0) AS bad", "bad"
)


def _operations(value: str, condition: str) -> str:
    return f"SELECT started_at AS at, thread_id, agent, {value} AS value FROM operations WHERE {condition}"


# A run that failed without holding its thread, or whose workers died, has stored no failure. `runs` has it.
_ERRORS = f"""
{_operations("1", "kind = 'agent' AND result = 'failed'")}
UNION ALL
SELECT created_at, thread_id, {OWNING_AGENT}, 1 FROM runs WHERE error IS NOT NULL
    AND NOT EXISTS (SELECT FROM operations WHERE run_id = runs.id AND number = 0 AND result = 'failed')
"""
# A wait that has not ended counts as far as it has got. Otherwise, a neglected queue would look quick.
_WAITS_FOR_APPROVER = f"""
SELECT asked_at AS at, thread_id, {OWNING_AGENT} AS agent, extract(epoch FROM coalesce(
    (
        SELECT min(happened_at) FROM call_history
        WHERE key = approvals.key AND happened_at > asked_at AND event <> 'asked'
    ),
    least(now(), expires_at)
) - asked_at) AS value
FROM approvals JOIN threads ON (threads.id, threads.user_id) = (thread_id, approvals.user_id) AND created_at <= asked_at
WHERE approver_permission IS NOT NULL
"""
_WAITS_FOR_STAFF = f"""
SELECT request.created_at AS at, thread_id, {OWNING_AGENT} AS agent, extract(epoch FROM coalesce(
    (
        SELECT min(created_at) FROM thread_updates
        WHERE thread_id = request.thread_id AND number > request.number AND kind = 'handoff'
    ),
    now()
) - request.created_at) AS value
FROM thread_updates AS request JOIN threads ON threads.id = thread_id
WHERE kind = 'handoff' AND data->>'event' = 'requested'
"""
_IS_ANSWER = "kind = 'agent' AND begins_turn AND result IN ('succeeded', 'paused')"

_CHARTS: dict[FigureName, tuple[str, _Measure]] = {
    "turns": (_operations("1", "kind = 'agent' AND begins_turn"), _COUNT),
    "errors": (_ERRORS, _COUNT),
    "queue": (_operations("queued_seconds", "kind = 'agent' AND queued_seconds IS NOT NULL"), _WAIT),
    "answer": (_operations("coalesce(queued_seconds, 0) + seconds", _IS_ANSWER), _WAIT),
    "approver": (_WAITS_FOR_APPROVER, _WAIT),
    "staff": (_WAITS_FOR_STAFF, _WAIT),
    "cost": (_operations("CASE WHEN currency = %(currency)s THEN cost END", "kind = 'model'"), _COST),
    "ratings": ("SELECT rated_at AS at, thread_id, agent, score AS value FROM ratings", _SCORES),
}
_FAILURES_OF_TOOL = _operations("1", "kind = 'tool' AND result = ANY(%(failures)s) AND name = %(tool)s")
_FIGURES: dict[FigureName, tuple[str, _Measure]] = {**_CHARTS, "tools": (_FAILURES_OF_TOOL, _COUNT)}

_IS_CHOSEN = "at >= %(since)s AND at < %(until)s AND events.agent = ANY(%(agents)s)"
# A call that paused, was queued or was replayed has another row for the time that it ran.
_FAILING_TOOLS = f"""
SELECT name, sum(count)::bigint AS calls, sum(count) FILTER (WHERE is_failure)::bigint AS failures,
    json_object_agg(result, count) FILTER (WHERE is_failure) AS results
FROM (
    SELECT name, result, result = ANY(%(failures)s) AS is_failure, count(*)
    FROM (SELECT started_at AS at, * FROM operations WHERE kind = 'tool') AS events
    WHERE {_IS_CHOSEN} AND (result = ANY(%(failures)s) OR result IN ('succeeded', 'waiting')) GROUP BY name, result
) AS by_result
GROUP BY name HAVING bool_or(is_failure) ORDER BY failures DESC, name LIMIT {_TOOLS_LISTED}
"""
_SET_LIMITS = f"""
SET LOCAL statement_timeout = '{QUERY_SECONDS}s'; SET LOCAL max_parallel_workers_per_gather = 0; SET LOCAL jit = off
"""


class Overview:
    """Reads the figures. However many people ask at once, it uses one connection, and one core of the database."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._reading = asyncio.Lock()

    async def read(self, agents: list[str], edges: Sequence[datetime]) -> dict[str, Any]:
        """Return each chart's `total`, and its `bars` from each edge to the next, with the tools that fail most."""
        params = self._params(agents, edges[0], edges[-1]) | {"edges": list(edges)}
        charts = {}
        for name, (events, measure) in _CHARTS.items():
            query = f"""
                SELECT width_bucket(at, %(edges)s) AS bar, {measure.columns} FROM ({events}) AS events
                WHERE {_IS_CHOSEN} GROUP BY ROLLUP (1)
            """
            by_bar = {row.pop("bar"): row for row in await self._fetch(query, params)}
            charts[name] = {"total": by_bar[None], "bars": [by_bar.get(bar) for bar in range(1, len(edges))]}
        return {"charts": charts, "tools": await self._fetch(_FAILING_TOOLS, params)}

    async def list_threads(
        self,
        figure: FigureName,
        agents: list[str],
        since: datetime,
        until: datetime,
        tool: str,
        limit: int,
        offset: int,
    ) -> list[dict[str, Any]]:
        """List the threads behind a figure, each with its own part of it, the largest first."""
        events, measure = _FIGURES[figure]
        query = f"""
            SELECT user_id, title, parts.* FROM (
                SELECT thread_id, max(at) AS last_at, {measure.columns} FROM ({events}) AS events
                WHERE {_IS_CHOSEN} GROUP BY thread_id
            ) AS parts JOIN threads ON id = thread_id AND NOT temporary
            ORDER BY {measure.rank} DESC NULLS LAST, last_at DESC, id LIMIT %(limit)s OFFSET %(offset)s
        """
        params = self._params(agents, since, until) | {"tool": tool, "limit": limit, "offset": offset}
        return await self._fetch(query, params)

    def _params(self, agents: list[str], since: datetime, until: datetime) -> dict[str, Any]:
        currency = self._database.prices.currency
        return {"agents": agents, "since": since, "until": until, "currency": currency, "failures": list(FAILURES)}

    async def _fetch(self, query: str, params: dict[str, Any]) -> list[dict[str, Any]]:
        async def work(connection: Connection) -> list[dict[str, Any]]:
            async with _within_time_limit(connection):
                # A prepared plan would not know how long the period is.
                cursor = await connection.execute(query, params, prepare=False)
                return await cursor.fetchall()

        async with self._reading:
            return await self._database.run(work)


@contextlib.asynccontextmanager
async def _within_time_limit(connection: Connection) -> AsyncIterator[None]:
    try:
        async with connection.transaction():
            await connection.execute(_SET_LIMITS, prepare=False)
            yield
    except psycopg.errors.QueryCanceled:
        raise InvalidInputError(
            f"A figure took more than {QUERY_SECONDS} s to read. Choose a shorter period, or one agent."
        ) from None
