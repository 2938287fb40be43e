"""The calls whose process died under them. This module owns the column `ledger.is_noticed`.

Nothing is written when such a call's outcome becomes unknown, so it has to be looked for. Noticing it adds the event
`outcome.unknown` in the same transaction, through a trigger, if anyone wants the operator's events.
"""

from collections.abc import Collection
from uuid import UUID

from treadle.store.database import Database

# This is the condition by which the view `audit` shows a running call as unknown.
_LIST = """
SELECT key FROM ledger WHERE outcome = 'running' AND NOT is_noticed AND stage IS NULL
    AND coalesce(alive_until <= now(), true)
    AND NOT EXISTS (SELECT FROM threads WHERE threads.lease = ledger.lease AND lease_until > now())
"""


async def list_unnoticed(database: Database) -> list[UUID]:
    """List the keys of the lost calls that have not been noticed yet."""
    return [row["key"] for row in await database.fetch(_LIST)]


async def notice(database: Database, keys: Collection[UUID]) -> None:
    """Notice those of these calls that are still lost."""
    if not keys:
        return
    await database.fetch(
        "UPDATE ledger SET is_noticed = true"
        f" WHERE key IN ({_LIST} AND key = ANY(%s) FOR NO KEY UPDATE OF ledger SKIP LOCKED)",
        [list(keys)],
    )
