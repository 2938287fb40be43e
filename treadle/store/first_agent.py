"""The `first_agent` table: which agent owns the threads and runs that release 0.1.0 stored with no name.

Those rows are left as they are, so a process of that release can go on serving them, and storing more.
"""

from treadle.store.database import Database

OWNING_AGENT = "coalesce(agent, (SELECT name FROM first_agent))"
"""SQL for the agent of a thread or a run. It is null for a row with no name, until an agent has been served."""


async def claim(database: Database, agent: str) -> None:
    """Make this agent the first, unless there is one already."""
    await database.fetch("INSERT INTO first_agent (name) VALUES (%s) ON CONFLICT DO NOTHING", [agent])


async def find(database: Database) -> str | None:
    """Return the first agent's name, or None if no agent has been served."""
    rows = await database.fetch("SELECT name FROM first_agent")
    if not rows:
        return None
    return str(rows[0]["name"])
