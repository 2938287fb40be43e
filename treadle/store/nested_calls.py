"""The `nested_calls` table: the calls that a tool, a sub-agent or a middleware made, and where it made them."""

from dataclasses import asdict, dataclass

from treadle.store.connection import Connection
from treadle.store.database import Database
from treadle.store.leases import Lease


@dataclass(frozen=True)
class SubgraphPlace:
    """The task of a subgraph in which a call was made. All is None for a call that its parent made directly."""

    parent_task_id: str | None = None
    checkpoint_ns: str | None = None
    checkpoint_id: str | None = None
    task_id: str | None = None


@dataclass(frozen=True)
class NestedCall:
    """One call that other code made."""

    key: str
    parent_key: str
    task_key: str
    tool: str
    is_effect: bool
    fingerprint: str
    place: SubgraphPlace
    is_checkpointed: bool = False
    """Whether its subgraph stored the step that made it, and so does not decide on that call a second time."""


_SAVE = """
INSERT INTO nested_calls (
    key, parent_key, task_key, user_id, thread_id, tool, is_effect, fingerprint,
    parent_task_id, checkpoint_ns, checkpoint_id, task_id
)
SELECT %(key)s, %(parent_key)s, %(task_key)s, %(user_id)s, %(thread_id)s, %(tool)s, %(is_effect)s, %(fingerprint)s,
    %(parent_task_id)s, %(checkpoint_ns)s, %(checkpoint_id)s, %(task_id)s
FROM hold_lease(%(lease)s)
ON CONFLICT (key) DO UPDATE SET
    parent_task_id = excluded.parent_task_id, checkpoint_ns = excluded.checkpoint_ns,
    checkpoint_id = excluded.checkpoint_id, task_id = excluded.task_id
"""
_SELECT = """
SELECT key::text, parent_key::text, task_key::text, tool, is_effect, fingerprint,
    parent_task_id, checkpoint_ns, checkpoint_id, task_id,
    EXISTS (
        SELECT FROM checkpoints WHERE thread_id = call.thread_id AND checkpoint_id = call.checkpoint_id
    ) AS is_checkpointed
FROM nested_calls AS call WHERE thread_id = %(thread_id)s
"""
_OF_TASK = f"{_SELECT} AND task_key = %(key)s ORDER BY made_at"
_WITHIN = f"""
WITH RECURSIVE parents AS (
    SELECT %(key)s::uuid AS key
    UNION SELECT child.key FROM nested_calls AS child JOIN parents ON child.parent_key = parents.key
    WHERE child.thread_id = %(thread_id)s
)
{_SELECT} AND parent_key IN (TABLE parents) ORDER BY made_at
"""


async def save(database: Database, lease: Lease, user_id: str, call: NestedCall) -> None:
    """Store a call, or note the place where a stored one has been made again."""
    owner = {"user_id": user_id, "thread_id": lease.thread_id, "lease": lease.token}
    await database.fetch(_SAVE, vars(call) | asdict(call.place) | owner)


async def of_task(database: Database, thread_id: str, task_key: str) -> list[NestedCall]:
    """Return the calls that were made within one of the graph's tasks, the oldest first."""
    return await _read(database, _OF_TASK, thread_id, task_key)


async def within(database: Database, thread_id: str, parent_key: str) -> list[NestedCall]:
    """Return the calls that were made within one call, at any depth and in any task, the oldest first."""
    return await _read(database, _WITHIN, thread_id, parent_key)


async def _read(database: Database, query: str, thread_id: str, key: str) -> list[NestedCall]:
    calls = []
    for row in await database.fetch(query, {"thread_id": thread_id, "key": key}):
        place = SubgraphPlace(**{name: row.pop(name) for name in SubgraphPlace.__annotations__})
        calls.append(NestedCall(**row, place=place))
    return calls


async def forget_threads(connection: Connection, thread_ids: list[str]) -> None:
    """Keep only which call made which, for the audit."""
    await connection.execute("UPDATE nested_calls SET fingerprint = '' WHERE thread_id = ANY(%s)", [thread_ids])
