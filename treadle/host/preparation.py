"""Turning an invocation into what the graph gets, once its thread is held."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from langgraph.checkpoint.base import CheckpointTuple
from langgraph.graph import END
from langgraph.types import Command, StateSnapshot

from treadle import private
from treadle.errors import ConflictError, InvalidAnswerError, NotFoundError
from treadle.host import answers, commands, decisions, delivery, held, pauses, turns
from treadle.host.adapter import HostedGraph
from treadle.host.checkpoints import at_latest, has_fields, is_dismissal, names_checkpoint, starting_point
from treadle.host.decisions import EditCheck
from treadle.host.execution import Delivery, Execution, Invocation
from treadle.store import reviews

EditCheckAt = Callable[[StateSnapshot], EditCheck]
"""Gives what checks an edit of a pending call, when the thread is in that state."""


async def prepare(
    hosted: HostedGraph, execution: Execution, invocation: Invocation, edit_check: EditCheckAt
) -> Invocation | None:
    """Return the invocation as the graph gets it, or None if it leaves nothing to run."""
    given = invocation.input
    saved, config = await starting_point(execution.graph, invocation.config)
    if saved:
        execution.lease.checkpoint_id = saved.checkpoint["id"]

    invocation = replace(invocation, config=config)
    if isinstance(given, dict) and await held.keeps(execution, given):
        await turns.deliver_kept_message(hosted, execution, invocation)
        return None
    if saved and names_checkpoint(config):
        await reviews.withdraw_left_behind(execution.database, execution.lease, saved.checkpoint["id"])
    if isinstance(given, Delivery):
        return await turns.reply_to_updates(hosted, execution, invocation, saved, may_reply=given.may_reply)
    if isinstance(given, dict):
        return await turns.begin(hosted, execution, invocation, saved, given)
    return await _prepare_command(hosted, execution, invocation, saved, given, edit_check)


async def _prepare_command(
    hosted: HostedGraph,
    execution: Execution,
    invocation: Invocation,
    saved: CheckpointTuple | None,
    given: Command[Any] | None,
    edit_check: EditCheckAt,
) -> Invocation | None:
    """Prepare a run that brings no new input: it steers, dismisses, answers or only goes on."""
    graph = execution.graph
    config = await delivery.pass_on(execution, invocation.config, saved)
    if given and given.update and has_fields(graph):
        hosted.adapter.check_for_graph(graph, commands.pairs_of(given))
    if saved is None:
        if hosted.is_plain and given and given.resume is None and not is_dismissal(given):
            # A Command may begin a thread at any node.
            command = await commands.fit_to_state(execution, config, saved, given)
            return replace(invocation, input=command, config=config)
        raise NotFoundError(f"Thread {execution.thread_id!r} has no turn to go on with.")
    if given and is_dismissal(given):
        if private.is_unfinished(saved, graph.trigger_to_nodes):
            closed = await hosted.adapter.close_turn(execution, config, saved, "dismissal")
            await graph.aupdate_state(closed, None, as_node=END)
        return replace(invocation, input=None, config=at_latest(config))
    resumed = await _prepare_resume(hosted, execution, replace(invocation, config=config), saved, edit_check)
    if resumed and isinstance(resumed.input, Command):
        return replace(resumed, input=await commands.fit_to_state(execution, config, saved, resumed.input))
    return resumed


async def _prepare_resume(
    hosted: HostedGraph, execution: Execution, invocation: Invocation, saved: CheckpointTuple, edit_check: EditCheckAt
) -> Invocation | None:
    """Prepare to go on with a turn. Return None if an earlier run has carried out all of the answers."""
    given: Any = invocation.input
    resume = given and given.resume
    snapshot = await execution.graph.aget_state(invocation.config)
    if not snapshot.next:
        _check_due_nodes(execution, saved)
    pause = await pauses.read(execution.database, snapshot, execution.caller.user_id, answers.named_ids(resume))
    execution.approvals = list(pause.approvals.values())
    if resume is None:
        return invocation
    if hosted.is_plain and answers.is_bare(resume):
        # It was accepted at a breakpoint. Another run may have gone on from there since.
        if snapshot.interrupts or not snapshot.next:
            raise InvalidAnswerError("The thread no longer waits at the breakpoint that this answer was for.")
        return invocation

    needed = await decisions.check_again(execution, resume, pause, edit_check(snapshot))
    if not needed:
        return None
    execution.answered_ids = set(needed)
    return replace(invocation, input=replace(given, resume=needed))


def _check_due_nodes(execution: Execution, saved: CheckpointTuple) -> None:
    """Raise if the turn waits at a node that the graph no longer has. LangGraph would take it for finished."""
    missing = sorted(private.due_nodes(saved) - execution.graph.nodes.keys())
    if missing:
        execution.lease.status = "error"
        raise ConflictError(
            f"The turn cannot go on: its next step was {missing[0]!r}, which a deploy has renamed or removed. "
            "Its messages are kept. Send a new message."
        )
