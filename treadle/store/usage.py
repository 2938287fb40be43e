"""The `usage` table: tokens spent, by user and UTC day."""

from typing import Any

from treadle.state.turn import Usage
from treadle.store.database import Database

_TODAY = "(now() AT TIME ZONE 'UTC')::date"

ADD_TOKENS = f"""
INSERT INTO usage SELECT %(user)s, {_TODAY}, %(input_tokens)s, %(output_tokens)s, %(cached_tokens)s
WHERE CASE WHEN may_write_for(%(user)s, %(age)s) THEN EXISTS (TABLE released) OR NOT %(is_repeat)s END
ON CONFLICT (user_id, day) DO UPDATE SET
    input_tokens = usage.input_tokens + excluded.input_tokens,
    output_tokens = usage.output_tokens + excluded.output_tokens,
    cached_tokens = usage.cached_tokens + excluded.cached_tokens
"""
"""Adds to a user's day, as part of the statement that releases a lease. It skips a user who was erased meanwhile.

A repeat adds nothing unless it is the one that releases the lease, since the first try may have been committed.
"""


async def today(database: Database, user_id: str) -> Usage:
    """Return what the user has spent today."""
    rows = await database.fetch(
        f"SELECT input_tokens, output_tokens, cached_tokens FROM usage WHERE user_id = %s AND day = {_TODAY}",
        [user_id],
    )
    if not rows:
        return Usage()
    return Usage(**rows[0])


async def by_day(database: Database, user_id: str, days: int) -> list[dict[str, Any]]:
    """List what the user spent on each of the last `days` days, the oldest first. Idle days are left out."""
    return await database.fetch(
        "SELECT day, input_tokens, output_tokens, cached_tokens FROM usage"
        f" WHERE user_id = %s AND day > {_TODAY} - %s::integer ORDER BY day",
        [user_id, days],
    )
