"""Beginning a turn in a held thread: one that its user has sent, or the agent's reply to the thread's updates."""

from dataclasses import replace
from typing import Any

from langgraph.checkpoint.base import CheckpointTuple

from treadle import private
from treadle.host import delivery, held
from treadle.host.adapter import HostedGraph
from treadle.host.checkpoints import at_latest, names_checkpoint, starting_point
from treadle.host.execution import Execution, Invocation
from treadle.store import sagas


async def begin(
    hosted: HostedGraph,
    execution: Execution,
    invocation: Invocation,
    saved: CheckpointTuple | None,
    given: dict[str, Any],
) -> Invocation:
    """Begin the turn of a user's new input. If that is a message, the turn is the reply to any updates too."""
    prepared = await _close_and_deliver(hosted, execution, invocation, saved, given)
    if not invocation.only_keeps_input:
        await delivery.finish(execution, replies=held.is_message(given))
    return prepared


async def reply_to_updates(
    hosted: HostedGraph, execution: Execution, invocation: Invocation, saved: CheckpointTuple | None, *, may_reply: bool
) -> Invocation | None:
    """Deliver the thread's updates if it is at rest. Return the agent's turn, if one of them is owed a reply."""
    is_held = execution.lease.is_held_by_staff
    rest = await delivery.check_rest(execution, invocation.config, saved)
    reply_input = None
    if may_reply and not (is_held or rest.is_paused) and await delivery.is_reply_owed(execution):
        reply_input = await delivery.empty_input(execution, invocation.config)
    if reply_input is None:
        await _deliver_without_turn(hosted, execution, invocation, rest, gives_up_reply=not is_held)
        return None

    if not await delivery.is_reply_owed(execution, "message"):  # A kept message begins a turn of the user's.
        invocation = replace(invocation, config=delivery.as_follow_up(execution, invocation.config))
    prepared = await _close_and_deliver(hosted, execution, invocation, saved, reply_input)
    await delivery.finish(execution, replies=True)
    return prepared


async def deliver_kept_message(hosted: HostedGraph, execution: Execution, invocation: Invocation) -> None:
    """Deliver a message that has been kept for staff. It goes on the latest branch, whichever its run named."""
    saved, config = await starting_point(execution.graph, at_latest(invocation.config))
    rest = await delivery.check_rest(execution, config, saved)
    await _deliver_without_turn(hosted, execution, replace(invocation, config=config), rest, gives_up_reply=False)


async def _close_and_deliver(
    hosted: HostedGraph,
    execution: Execution,
    invocation: Invocation,
    saved: CheckpointTuple | None,
    given: dict[str, Any],
) -> Invocation:
    """Close the last turn, and put the thread's updates ahead of the new input."""
    is_unfinished = saved and private.is_unfinished(saved, execution.graph.trigger_to_nodes)
    if is_unfinished or names_checkpoint(invocation.config):
        await sagas.abandon_in_thread(execution.database, execution.lease)
    new_input, config = await hosted.adapter.begin_turn(execution, invocation.config, saved, given)
    config = await delivery.enter(hosted, execution, config)
    return replace(invocation, input=new_input, config=private.as_new_turn(config))


async def _deliver_without_turn(
    hosted: HostedGraph, execution: Execution, invocation: Invocation, rest: delivery.Rest, *, gives_up_reply: bool
) -> None:
    if rest.is_paused:
        await delivery.wait_for_answer(execution)
        return
    if not rest.is_unfinished:  # A turn that failed or was stopped is left for its user to resume or replace.
        await delivery.enter(hosted, execution, invocation.config)
    await delivery.finish(execution, replies=gives_up_reply)
