"""The column `threads.read_at`, and the threads that have news since then.

News is an update, or the end of a run that a schedule began. It is found when it is asked for, so no turn writes
anything for it.
"""

from dataclasses import dataclass
from datetime import datetime

from treadle.store.database import Database
from treadle.store.threads import OF_AGENT

RECENT_THREADS = 200
"""How many threads are looked at. News counts as use, so it brings a thread among the most recent."""
_RECENT_RUNS = 10

_LIST = f"""
SELECT id AS thread_id, at FROM (
    SELECT id, read_at, last_update FROM threads
    WHERE user_id = %s AND NOT temporary AND {OF_AGENT} AND coalesce(id = ANY(%s::text[]), true)
    ORDER BY updated_at DESC LIMIT {RECENT_THREADS}
) AS recent, LATERAL (
    SELECT greatest(
        (
            SELECT created_at FROM thread_updates
            WHERE recent.last_update IS NOT NULL AND thread_id = recent.id AND kind <> 'message'
            ORDER BY number DESC LIMIT 1
        ),
        (
            SELECT max(updated_at) FROM (
                SELECT updated_at, status, subject, cancel FROM runs WHERE thread_id = recent.id
                ORDER BY created_at DESC LIMIT {_RECENT_RUNS}
            ) AS latest WHERE status NOT IN ('pending', 'running') AND subject IS NOT NULL AND cancel IS NULL
        )
    ) AS at OFFSET 0
) AS news
WHERE at > read_at ORDER BY at DESC
"""


@dataclass(frozen=True)
class UnreadThread:
    thread_id: str
    at: datetime
    """The time of its latest news."""


async def of_user(database: Database, user_id: str, agents: list[str], among: list[str] | None) -> list[UnreadThread]:
    """List the user's threads that have news which they have not seen, the latest first."""
    return [UnreadThread(**row) for row in await database.fetch(_LIST, [user_id, agents, among])]


async def mark_read(database: Database, thread_id: str, user_id: str, at: datetime) -> None:
    """Note that the user has seen the thread's news up to this time. It does not count as use of the thread."""
    await database.fetch(
        "UPDATE threads SET read_at = least(%s, clock_timestamp()) WHERE id = %s AND user_id = %s AND read_at < %s",
        [at, thread_id, user_id, at],
    )
