"""Which steps' effects a branch knows of. The graph may have no messages, so an effect is tied to its step."""

import contextlib
from collections.abc import AsyncIterator

from treadle import private
from treadle.host.execution import Execution
from treadle.store import checkpoints, ledger

ACCOUNTED_FOR = "treadle_effects_accounted_for"
"""A key in the metadata of a checkpoint that closes a turn. It says that the state now tells of that step's effects."""

_PRUNED = "pruned"
"""It stands for the steps of earlier turns that have been deleted. Every branch that is left comes after them."""


async def read_turns(execution: Execution, checkpoint_id: str) -> tuple[set[str | None], set[str | None]]:
    """Return the steps whose effects this branch knows of: those of this turn, and those of earlier ones.

    A step that was cut short, or that a caller has gone back to, is in neither.
    """
    await execution.lease.settled()
    this_turn: set[str | None] = {checkpoint_id}
    earlier_turns: set[str | None] = {_PRUNED}
    turn = this_turn
    for step in await checkpoints.list_ancestry(execution.database, execution.thread_id, checkpoint_id, ACCOUNTED_FOR):
        if step.source == "input" and not step.is_follow_up:
            turn = earlier_turns
        elif step.source == "loop" or step.is_marked:
            turn.add(step.parent_id)
    return this_turn, earlier_turns


@contextlib.asynccontextmanager
async def pruning(execution: Execution) -> AsyncIterator[None]:
    """Keep knowing of the finished turns' effects while their steps are deleted. They would look left behind."""
    latest = await execution.saver.aget_tuple({"configurable": {"thread_id": execution.thread_id}})
    known: set[str | None] = set()
    if latest:
        this_turn, known = await read_turns(execution, latest.checkpoint["id"])
        if not private.is_unfinished(latest, execution.graph.trigger_to_nodes):
            known |= this_turn
    yield
    await ledger.move_successes(execution.database, execution.lease, known, _PRUNED)
