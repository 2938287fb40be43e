"""Closing an unfinished turn before a new one begins.

It happens before the run, because on new input LangGraph discards the results of calls that had finished.
"""

import logging
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import AnyMessage, HumanMessage, ToolCall, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.graph import END, START
from langgraph.types import Command, StateSnapshot

from treadle.calls import approval as approving
from treadle.calls import refusals, repeats, review
from treadle.calls.toolbox import Toolbox
from treadle.errors import TreadleError
from treadle.graph import results
from treadle.graph.results import ToolOutput
from treadle.host import pauses
from treadle.host.adapter import Ending
from treadle.host.checkpoints import Graph, at_latest, names_checkpoint
from treadle.host.execution import Execution, call_key
from treadle.state.messages import UPDATE_ID_PREFIX, error_result, last_reply, new_id, unanswered_calls
from treadle.store import approvals, ledger
from treadle.store.approvals import Approval, ApprovalStatus
from treadle.store.database import Database
from treadle.store.ledger import Claim

log = logging.getLogger("treadle.graph")


@dataclass(frozen=True)
class OpenCall:
    """A call of the model's last reply that has no result in the thread."""

    tool_call: ToolCall
    key: str
    thread_id: str


def open_calls(user_id: str, thread_id: str, messages: list[AnyMessage]) -> list[OpenCall]:
    """Return the calls that have no result, with their idempotency keys."""
    reply, _ = last_reply(messages)
    if reply is None:
        return []
    return [
        OpenCall(call, call_key(user_id, thread_id, reply.id, call["id"]), thread_id)
        for call in unanswered_calls(messages)
    ]


async def close_turn(
    execution: Execution, toolbox: Toolbox, config: RunnableConfig, saved: CheckpointTuple, ending: Ending
) -> RunnableConfig:
    """Decline what is pending, store a result for every call that lacks one, and return the config to go on from."""
    graph = execution.graph
    user_id = execution.caller.user_id
    if names_checkpoint(config):
        snapshot = await graph.aget_state(config)
        added = []  # A branch from here replaces any input that was not applied.
    else:
        snapshot = await _keep_finished_calls(graph, config, saved)
        added = _unapplied_input(saved, snapshot)

    messages = [*snapshot.values.get("messages", []), *added]
    calls = open_calls(user_id, execution.thread_id, messages)
    pause = await pauses.read(execution.database, snapshot, user_id)
    task_keys = {call.key for call in calls} | {approval.task_key for approval in pause.approvals.values()}
    # A message that branches leaves the approvals to the branch that asked, which a rollback returns to.
    if ending == "dismissal" or not names_checkpoint(config):
        await close_approvals(execution, task_keys, messages, ending)

    writes: list[tuple[str, Any]] = []
    for call in calls:
        output = await closing_result(execution.database, toolbox, call, ending)
        added.append(output.message)
        try:
            output.check_updates(graph.channels, snapshot.values)
            writes += [write for update in output.updates for write in update.items()]
        except Exception:
            log.exception("Dropping a recorded update, which the state's reducers refuse")
    if not added:
        return config
    await graph.aupdate_state(config, Command(update=[*writes, ("messages", added)]), as_node="tools")
    return at_latest(config)


async def closing_result(database: Database, toolbox: Toolbox, call: OpenCall, ending: Ending) -> ToolOutput:
    """Return a true result for a call that will not go on. Nothing is written, so this serves a copy too."""
    tool_call = call.tool_call
    entry = await ledger.find(database, call.key)
    asked = await approvals.find(database, call.thread_id, task_keys=[call.key])
    own = next((approval for approval in asked if not approval.is_nested), None)
    unapproved = [approval for approval in asked if not (approval.has_started or approval.is_void)]
    deferred = await deferred_result(database, tool_call, call.key)
    signature = toolbox.get(tool_call["name"])

    if deferred:
        output = ToolOutput(deferred)
    elif entry:
        output = results.from_ledger(entry, tool_call)
        # An approval from release 0.1.0 has its edit only in the ledger.
        was_edited = entry.args != tool_call["args"] and not entry.has_lost_args
        if own and own.validated:
            was_edited = own.edit is not None
        if entry.approver and was_edited:
            output.message.response_metadata["edited_args"] = entry.args
    elif unapproved:
        output = ToolOutput(unapproved_result(tool_call, unapproved[-1], ending, is_own=not unapproved[-1].is_nested))
    elif signature and signature.policy.effect:
        output = ToolOutput(error_result(tool_call, "Not run: the turn was interrupted first. It took no effect."))
    else:
        output = ToolOutput(error_result(tool_call, "The turn was interrupted before this call returned a result."))
    repeats.add_nested_calls(output.message, await ledger.nested_effects(database, call.thread_id, call.key))
    return output


async def deferred_result(database: Database, tool_call: ToolCall, key: str) -> ToolMessage | None:
    """Return the result of a call that has been put to a second person, if this one has. An update gives the rest."""
    approval = await approvals.of_call(database, key)
    if approval is None or not approval.is_deferred:
        return None
    return review.awaiting(approval).as_result(tool_call)


async def with_free_ids(
    graph: Graph, config: RunnableConfig, messages: list[AnyMessage], *, new_turn: bool
) -> list[AnyMessage]:
    """Return the messages, with a new id for each that would replace one that it must not.

    A message replaces the one of its id. A user's may replace only another of theirs, and one that begins a turn
    may replace none but the thread's last, since sending that again is a retry.
    """
    snapshot = await graph.aget_state(config)
    history = snapshot.values.get("messages", [])
    others = {message.id for message in history if not isinstance(message, HumanMessage)}
    answered = {message.id for message in history[:-1]}

    checked = []
    for message in messages:
        begins_turn = new_turn and message is messages[-1]
        clashes = message.id in others or (begins_turn and message.id in answered)
        clashes = clashes or str(message.id).startswith(UPDATE_ID_PREFIX)
        if isinstance(message, HumanMessage) and clashes:
            message = message.model_copy(update={"id": new_id()})
        checked.append(message)
    return checked


async def _keep_finished_calls(graph: Graph, config: RunnableConfig, saved: CheckpointTuple) -> StateSnapshot:
    """Store the results of the last step's finished calls in a checkpoint, and return the state that has them."""
    try:
        snapshot = await graph.aget_state(config)
        if len(snapshot.next) < len(snapshot.tasks):
            await graph.aupdate_state(config, None, as_node=END)
    except TreadleError:
        raise
    except Exception:
        log.exception("Dropping the last step's writes, which the state's reducers refuse")
        return await graph.aget_state(saved.config)
    return snapshot


def _unapplied_input(saved: CheckpointTuple, snapshot: StateSnapshot) -> list[AnyMessage]:
    """Return the messages of a run that stored its input, and stopped before it applied that."""
    accepted = saved.checkpoint["channel_values"].get(START)
    if not accepted:
        return []
    applied = {message.id for message in snapshot.values.get("messages", [])}
    return [message for message in accepted["messages"] if message.id not in applied]


async def close_approvals(
    execution: Execution, task_keys: set[str], messages: list[AnyMessage], ending: Ending
) -> None:
    """Close every open approval of these tasks. One whose decision changes meanwhile is read again."""
    reply, _ = last_reply(messages)
    message_id = str(reply.id if reply else None)
    while task_keys:
        asked = await approvals.find(execution.database, execution.thread_id, task_keys=task_keys)
        task_keys = set()
        for approval in asked:
            if not approval.is_open:
                continue
            claim = Claim(
                approval.key, approval.user_id, execution.lease, message_id, approval.tool, approval.final_args
            )
            if not await approving.close(execution, claim, approval, *_closing_status(approval, ending)):
                task_keys.add(approval.task_key)


def _closing_status(approval: Approval, ending: Ending) -> tuple[ApprovalStatus, str]:
    """Return how an approval ends when its turn is closed, and why."""
    if approval.status == "rejected" or not approval.is_open:
        return approval.shown_status, approval.reason
    if approval.has_expired:
        return "expired", ""
    if ending == "copy":
        return "declined", refusals.COPIED
    if approval.approver_permission:
        return "withdrawn", "The user went on without waiting for it."
    if approval.status == "approved":
        return "declined", refusals.SUPERSEDED
    if ending == "dismissal":
        return "declined", refusals.DISMISSED
    return "declined", ""


def unapproved_result(tool_call: ToolCall, approval: Approval, ending: Ending, *, is_own: bool) -> ToolMessage:
    """Return the result of a call that a person never let start. For a copy or a branch, its approval stays open."""
    result = refusals.of_approval(approval, *_closing_status(approval, ending)).as_result(tool_call)
    if not is_own:
        result.content = f"{tool_call['name']} did not finish. It had asked to call {approval.tool}. {result.content}"
    return result
