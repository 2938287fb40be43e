"""Deleting a thread's history, when its owner asks or its time to live has passed."""

import logging

from treadle import loops
from treadle.errors import ConflictError, DatabaseError, NotFoundError
from treadle.runs.agents import ServedAgents
from treadle.state.context import Context
from treadle.store import threads
from treadle.store.threads import ThreadDetails

log = logging.getLogger("treadle.runs")


async def keep_latest(agents: ServedAgents, caller: Context, thread: ThreadDetails) -> None:
    """Delete all of the caller's thread's checkpoints but the latest. This does not count as using the thread."""
    if thread.status == "busy":
        raise ConflictError(f"Thread {thread.id!r} has a run open. Prune it once that has ended.")
    if thread.awaits_graph:
        return  # It is empty, and holding it would give it to a graph.
    agent = agents.get(thread.agent)

    async def prune() -> None:
        async with agent.host.hold(agent.hosted, thread.id, caller) as execution:
            if not await threads.restore_last_use(agents.database, execution.lease, thread.updated_at):
                raise ConflictError(f"Thread {thread.id!r} has just been used, so it was not pruned.")
            await agent.clients.prune(execution)

    await loops.acall(prune())


async def prune_expired(agents: ServedAgents) -> None:
    """Prune each idle thread whose strategy is `keep_latest`. One that fails is tried again after its next use."""
    while True:
        claimed = await threads.claim_for_pruning(agents.database, agent=agents.names)
        if claimed is None:
            return
        user_id, thread = claimed
        try:
            await keep_latest(agents, Context(user_id), thread)
        except NotFoundError:
            continue  # It has been deleted since.
        except DatabaseError:
            raise
        except Exception:  # A factory or a reducer of one graph must not stop the sweep of the others.
            log.exception("Thread %r was not pruned", thread.id)
