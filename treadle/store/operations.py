"""The `operations` table: each run, with its requests to models and its calls of tools. `overview.py` reads it too."""

import contextlib
from collections.abc import Sequence
from dataclasses import asdict
from datetime import timedelta
from typing import Any, get_args

from psycopg.types.json import Jsonb

from treadle.state.operations import Kind, Operation
from treadle.state.values import clean
from treadle.store.database import Database

MAX_TOOL_CALLS = 500
"""How many of one execution's calls are stored. A budget bounds its requests to models, but not its nested calls."""

_NAME_CHARS = 128
_MAX_TOKENS = 2**31 - 1
_EXPIRY_BATCH = 5000

# This reads `runs`, whose times span the queue and every attempt, also one whose worker died and stored nothing.
ADD = """
recorded AS (
    INSERT INTO operations
    SELECT %(run_id)s, CASE WHEN kind = 'agent' THEN 0 ELSE nextval('operation_numbers') END,
        coalesce(run.started_at, given.started_at),
        coalesce(extract(epoch FROM clock_timestamp() - run.started_at), seconds),
        extract(epoch FROM run.started_at - run.created_at),
        input_tokens, output_tokens, cached_tokens, begins_turn, kind, name, result, %(agent)s, thread.user_id,
        CASE WHEN temporary THEN parent_id ELSE thread.id END, cost, CASE WHEN cost IS NOT NULL THEN %(currency)s END
    FROM (SELECT * FROM released WHERE may_write_for(user_id, %(age)s)) AS thread,
        jsonb_to_recordset(%(operations)s) AS given (
            kind text, name text, result text, begins_turn boolean, started_at timestamptz, seconds real,
            input_tokens integer, output_tokens integer, cached_tokens integer, cost numeric
        )
        LEFT JOIN LATERAL (SELECT created_at, started_at FROM runs WHERE id = %(run_id)s LIMIT 1) AS run
        ON kind = 'agent'
    ON CONFLICT (run_id, number) DO UPDATE SET result = excluded.result, seconds = excluded.seconds
    WHERE excluded.result <> 'cancelled'
)
"""
"""Stores an execution's operations, in the WITH of the statement that releases a lease.

It stores them only if it is the one that releases the lease, so a repeat adds nothing, and neither does an execution
whose thread has been deleted or taken over. All attempts at one run share its row, which says how the last one ended.
"""

# A run that failed without holding its thread, or whose workers died, has stored no failure. `runs` has it.
_TIMELINE = """
WITH own AS (
    SELECT * FROM operations WHERE thread_id = %(thread)s AND user_id = %(user)s AND number = 0
), failed AS (
    SELECT id AS run_id, created_at FROM runs WHERE thread_id = %(thread)s AND user_id = %(user)s AND error IS NOT NULL
), chosen AS (
    SELECT run_id, coalesce(started_at, created_at) AS started_at, seconds, queued_seconds,
        coalesce(begins_turn, false) AS begins_turn,
        CASE WHEN failed.run_id IS NULL THEN result ELSE 'failed' END AS result
    FROM own FULL JOIN failed USING (run_id) ORDER BY 2 DESC, run_id LIMIT %(limit)s OFFSET %(offset)s
)
SELECT started_at, seconds, queued_seconds, begins_turn, result, (
    SELECT coalesce(json_agg(call), '[]') FROM (
        SELECT kind, name, result, started_at, seconds, input_tokens, output_tokens, cached_tokens,
            CASE WHEN currency = %(currency)s THEN cost END AS cost
        FROM operations WHERE run_id = chosen.run_id AND number > 0 ORDER BY number
    ) AS call
) AS calls
FROM chosen ORDER BY started_at DESC, run_id
"""
_DELETE_OLD = f"""
DELETE FROM operations WHERE (run_id, number) IN (
    SELECT run_id, number FROM operations
    WHERE kind = ANY(%s) AND started_at < now() - %s LIMIT {_EXPIRY_BATCH} FOR UPDATE SKIP LOCKED
) RETURNING true
"""


def are_worth_storing(operations: Sequence[Operation]) -> bool:
    """Return False if an execution only delivered updates, or kept a message for staff."""
    return any(each.kind != "agent" or each.begins_turn or each.result == "failed" for each in operations)


def params_to_add(operations: Sequence[Operation], agent: str, currency: str) -> dict[str, Any]:
    """Return what `ADD` needs to know of an execution, whose own operation is the first."""
    run, *calls = operations
    tool_calls = [call for call in calls if call.kind == "tool"]
    left_out = set(tool_calls[MAX_TOOL_CALLS:])
    rows = [_to_row(operation) for operation in operations if operation not in left_out]
    return {"run_id": run.run_id, "agent": agent, "currency": currency, "operations": Jsonb(rows)}


def _to_row(operation: Operation) -> dict[str, Any]:
    """Return an operation as values that PostgreSQL takes, whatever a model or its provider has put in it."""
    row: dict[str, Any] = {
        "kind": operation.kind,
        "name": "" if operation.result == "missing" else clean(str(operation.name)[:_NAME_CHARS]),
        "result": "cancelled" if operation.result == "running" else operation.result,  # A node has left it behind.
        "begins_turn": operation.begins_turn,
        "started_at": operation.started_at.isoformat(),
        "seconds": round(operation.seconds, 4),
    }
    if operation.kind == "model":
        for column, count in asdict(operation.usage).items():
            with contextlib.suppress(TypeError, ValueError, OverflowError):
                row[column] = min(max(int(count), 0), _MAX_TOKENS)
        if operation.cost is not None and operation.cost.is_finite():
            row["cost"] = str(operation.cost)
    return row


async def timeline(database: Database, thread_id: str, user_id: str, limit: int, offset: int) -> list[dict[str, Any]]:
    """List the runs of the user's thread, the newest first, each with its calls. A cost in another currency is None."""
    currency = database.prices.currency
    params = {"thread": thread_id, "user": user_id, "currency": currency, "limit": limit, "offset": offset}
    return [run | {"currency": currency} for run in await database.fetch(_TIMELINE, params)]


async def export(database: Database, user_id: str) -> list[dict[str, Any]]:
    """Return the user's rows, the oldest first, as plain JSON."""
    rows = await database.fetch(
        "SELECT to_jsonb(operations) AS data FROM operations WHERE user_id = %s ORDER BY started_at, number", [user_id]
    )
    return [row["data"] for row in rows]


async def delete_old(database: Database, age: timedelta) -> None:
    """Delete the operations that began longer ago than this."""
    await database.run_in_batches(_DELETE_OLD, [list(get_args(Kind)), age], size=_EXPIRY_BATCH)
