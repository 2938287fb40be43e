"""Finding threads among those of all users, for staff. It only reads the table, which `threads.py` owns."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from treadle.errors import ThreadNotFoundError
from treadle.state.values import to_json
from treadle.store import handoffs
from treadle.store.database import Database
from treadle.store.first_agent import OWNING_AGENT
from treadle.store.handoffs import HandoffStatus
from treadle.store.threads import OF_AGENT, STATUS, ThreadStatus

# A temporary thread is that of a run which has none, and one with no user is the operator's.
_VISIBLE = f"{OF_AGENT} AND NOT temporary AND threads.user_id IS NOT NULL"
_SELECT = f"""
SELECT id AS thread_id, threads.user_id, {OWNING_AGENT} AS agent, title, {STATUS} AS status, created_at, updated_at,
    {handoffs.STATUS} AS handoff
FROM threads LEFT JOIN {handoffs.JOIN_CURRENT}
"""


@dataclass(frozen=True)
class ThreadSummary:
    """Any user's thread, as staff list it."""

    thread_id: str
    user_id: str
    agent: str | None
    title: str
    status: ThreadStatus
    created_at: datetime
    updated_at: datetime
    handoff: HandoffStatus

    def to_dict(self) -> dict[str, Any]:
        """Return the summary as plain JSON data."""
        return {name: to_json(value) for name, value in vars(self).items()}


async def get(database: Database, agents: list[str], thread_id: str) -> ThreadSummary:
    """Return a thread of one of these agents, or raise."""
    rows = await database.fetch(f"{_SELECT} WHERE {_VISIBLE} AND id = %s", [agents, thread_id])
    if not rows:
        raise ThreadNotFoundError(thread_id)
    return ThreadSummary(**rows[0])


async def search(
    database: Database,
    agents: list[str],
    *,
    user_id: str | None,
    patterns: Sequence[str] = (),
    or_ids: Sequence[str] = (),
    limit: int,
    offset: int = 0,
) -> list[ThreadSummary]:
    """List these agents' threads, the most recently used first.

    Args:
        patterns: Each must match the thread's title, its user or its id, unless the thread is among `or_ids`.
    """
    conditions = [_VISIBLE]
    params: list[Any] = [agents]
    if user_id is not None:
        conditions.append("user_id = %s")
        params.append(user_id)
    if patterns:
        conditions.append("(normalize(concat_ws(' ', title, user_id, id), NFKC) ~* ALL(%s) OR id = ANY(%s))")
        params += [list(patterns), list(or_ids)]
    page = f"SELECT id FROM threads WHERE {' AND '.join(conditions)} ORDER BY updated_at DESC, id LIMIT %s OFFSET %s"
    rows = await database.fetch(
        f"{_SELECT} WHERE id = ANY(ARRAY({page})) ORDER BY updated_at DESC, id", [*params, limit, offset]
    )
    return [ThreadSummary(**row) for row in rows]
