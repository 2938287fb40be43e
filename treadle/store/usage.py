"""Tokens spent, by user and UTC day."""

from typing import Any

from treadle.state.turn import Usage
from treadle.store.database import Database

_TODAY = "(now() AT TIME ZONE 'UTC')::date"

ADD = f"""
INSERT INTO usage SELECT %(user)s, {_TODAY}, %(input_tokens)s, %(output_tokens)s, %(cached_tokens)s
WHERE EXISTS (SELECT FROM threads WHERE user_id = %(user)s) OR EXISTS (SELECT FROM usage WHERE user_id = %(user)s)
ON CONFLICT (user_id, day) DO UPDATE SET
    input_tokens = usage.input_tokens + excluded.input_tokens,
    output_tokens = usage.output_tokens + excluded.output_tokens,
    cached_tokens = usage.cached_tokens + excluded.cached_tokens
"""
"""It goes with the release of a run's lease. Nothing is added for a user who has been erased meanwhile."""


async def today(database: Database, user_id: str) -> Usage:
    rows = await database.fetch(
        f"SELECT input_tokens, output_tokens, cached_tokens FROM usage WHERE user_id = %s AND day = {_TODAY}",
        [user_id],
    )
    return Usage(**rows[0]) if rows else Usage()


async def by_day(database: Database, user_id: str, days: int) -> list[dict[str, Any]]:
    """The last `days` days on which the user spent anything, the oldest first."""
    return await database.fetch(
        "SELECT day, input_tokens, output_tokens, cached_tokens FROM usage"
        f" WHERE user_id = %s AND day > {_TODAY} - %s::integer ORDER BY day",
        [user_id, days],
    )
