"""Whether anyone is there to do timed work. This only reads the tables of `runs/queue.py`."""

from dataclasses import dataclass

from treadle.store.database import Database
from treadle.store.first_agent import OWNING_AGENT

# A worker of release 0.1.0 lists no agent, and does no timed work.
_SERVED_AGENTS = """
SELECT agent FROM worker_agents JOIN procrastinate_workers ON id = worker_id
WHERE last_heartbeat > now() - make_interval(secs => dead_after_seconds)
"""


@dataclass(frozen=True)
class TimedWork:
    """How much of one agent's work waits for a time."""

    agent: str | None
    waiting: int
    overdue: int
    has_worker: bool


async def is_served(database: Database, agent: str) -> bool:
    """Return whether a living worker serves the agent."""
    return bool(await database.fetch(f"{_SERVED_AGENTS} AND agent = %s LIMIT 1", [agent]))


async def list_timed_work(database: Database) -> list[TimedWork]:
    """Count the work that only a worker does. The library does the rest at its user's next turn."""
    rows = await database.fetch(f"""
        SELECT *, coalesce(agent IN ({_SERVED_AGENTS}), false) AS has_worker FROM (
            SELECT {OWNING_AGENT} AS agent, count(*) AS waiting, count(*) FILTER (WHERE due_at < now()) AS overdue
            FROM schedules WHERE due_at IS NOT NULL AND kind NOT IN ('updates', 'review', 'hold') GROUP BY 1
        ) AS counted ORDER BY agent
    """)
    return [TimedWork(**row) for row in rows]
