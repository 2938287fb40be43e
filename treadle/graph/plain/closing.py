"""Closing the unfinished turn of any graph, so that new input loses nothing of it.

On new input, LangGraph drops the results of the last step's finished nodes, and input that it had yet to apply.
"""

import logging
from collections.abc import Collection
from operator import itemgetter
from typing import Any

from langchain_core.messages import ToolCall, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.channels import BinaryOperatorAggregate, DeltaChannel
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.graph import END, START
from langgraph.pregel import NodeBuilder
from langgraph.types import StateSnapshot

from treadle import private
from treadle.calls import direct, refusals, repeats
from treadle.errors import InvalidInputError, TreadleError
from treadle.graph import repair
from treadle.graph.plain import validation
from treadle.graph.plain.tasks import ACCOUNTED_FOR, task_key
from treadle.graph.repair import OpenCall
from treadle.host import pauses
from treadle.host.adapter import Ending
from treadle.host.checkpoints import Graph, at_latest, names_checkpoint
from treadle.host.execution import Execution, call_key
from treadle.state.messages import error_result, last_reply, messages_in
from treadle.store import approvals, ledger, nested_calls
from treadle.store.database import Database

log = logging.getLogger("treadle.graph")

_WRITER = "__close_turn__"


def may_be_open(graph: Graph, saved: CheckpointTuple) -> bool:
    """Whether a task is still to run, or a call may lack its result. This reads nothing but the checkpoint."""
    if private.is_unfinished(saved, graph.trigger_to_nodes):
        return True
    if isinstance(graph.channels.get("messages"), DeltaChannel):
        return True  # Its value is not in the checkpoint.
    return bool(_unanswered_calls(saved.checkpoint["channel_values"]))


def open_calls(user_id: str, thread_id: str, values: Any) -> list[OpenCall]:
    """Return the calls of a state's last reply that have no result, with their keys."""
    reply, _ = last_reply(messages_in(values))
    if reply is None:
        return []
    return [
        OpenCall(call, call_key(user_id, thread_id, reply.id, call["id"]), thread_id)
        for call in _unanswered_calls(values)
    ]


def _unanswered_calls(values: Any) -> list[ToolCall]:
    """Those whose arguments could not be parsed count too. No ToolNode answers them, and a provider demands it."""
    reply, results = last_reply(messages_in(values))
    if reply is None:
        return []
    unparsed = [ToolCall(name=each["name"] or "", args={}, id=each["id"]) for each in reply.invalid_tool_calls]
    answered = {result.tool_call_id for result in results}
    return [call for call in [*reply.tool_calls, *unparsed] if call["id"] and call["id"] not in answered]


async def close_turn(
    execution: Execution, config: RunnableConfig, saved: CheckpointTuple, ending: Ending, answered_ids: Collection[str]
) -> RunnableConfig:
    """Decline what is pending, keep what has finished, and give each open call a result.

    Return the config to go on from. The calls of `answered_ids` are left to the new input, which has their results.
    """
    graph = execution.graph
    is_branch = names_checkpoint(config)
    snapshot, is_readable = await _read_state(graph, config, saved)
    unfinished = list(snapshot.tasks)
    if is_readable and not is_branch:
        unfinished = [task for task in unfinished if task.error or task.result is None]
    task_keys = {task_key(execution, task.id) for task in unfinished}
    # Input that branches leaves the approvals to the branch that asked, which a rollback returns to.
    if ending == "dismissal" or not is_branch:
        pause = await pauses.read(execution.database, snapshot)
        asking_keys = {approval.task_key for approval in pause.approvals.values()}
        await repair.close_approvals(execution, task_keys | asking_keys, [], ending)
    if not validation.has_fields(graph):
        return config

    calls = open_calls(execution.caller.user_id, execution.thread_id, snapshot.values)
    calls = [call for call in calls if call.tool_call["id"] not in answered_ids]
    if await _are_all_effects_within(execution, task_keys, calls):
        config = {**config, "metadata": (config.get("metadata") or {}) | {ACCOUNTED_FOR: True}}
    if not is_branch:
        if is_readable and len(snapshot.next) < len(snapshot.tasks):
            await graph.aupdate_state(config, None, as_node=END)
        elif START in snapshot.next:
            await _write(graph, config, _unapplied_input(graph, saved))
    if not calls:
        return _unmarked(config)

    messages = [await closing_result(execution.database, call, ending) for call in calls]
    await add_results(graph, config, snapshot, messages)
    return at_latest(_unmarked(config))


async def add_results(graph: Graph, config: RunnableConfig, snapshot: StateSnapshot, messages: list[Any]) -> None:
    """Store the results of calls after a state's messages."""
    if not isinstance(graph.channels["messages"], BinaryOperatorAggregate | DeltaChannel):
        messages = [*snapshot.values["messages"], *messages]  # The field has no reducer.
    await _write(graph, config, {"messages": messages})


async def closing_result(database: Database, call: OpenCall, ending: Ending) -> ToolMessage:
    """Return a true result for a call that will not go on. Nothing is written, so this serves a copy too."""
    tool_call = call.tool_call
    made = await nested_calls.within(database, call.thread_id, call.key)
    own_keys = [each.key for each in made if each.parent_key == call.key and each.tool == tool_call["name"]]
    asked = await approvals.find(database, call.thread_id, ids=[each.key.replace("-", "") for each in made])
    unapproved = [approval for approval in asked if not approval.has_started and approval.status != "withdrawn"]
    entry = None
    if own_keys:
        entry = await ledger.find(database, own_keys[-1])

    if entry and (entry.result is not None or entry.outcome == "succeeded"):
        result = direct.stored_result(entry.result, tool_call)
    elif entry:
        result = refusals.from_ledger(entry).as_result(tool_call)
    elif unapproved:
        result = repair.unapproved_result(tool_call, unapproved[-1], ending, is_own=unapproved[-1].key in own_keys)
    else:
        result = error_result(tool_call, "The turn was interrupted before this call returned a result.")
    effects = await direct.effects_within(database, call.thread_id, call.key)
    repeats.add_nested_calls(result, [each for each in effects if each.key not in own_keys[-1:]])
    return result


async def _read_state(graph: Graph, config: RunnableConfig, saved: CheckpointTuple) -> tuple[StateSnapshot, bool]:
    """Return the state, and whether it has the results of the last step's finished nodes."""
    try:
        return await graph.aget_state(config), True
    except TreadleError:
        raise
    except Exception:
        log.exception("Dropping the last step's writes, which the state's reducers refuse")
        return await graph.aget_state(saved.config), False


async def _are_all_effects_within(execution: Execution, task_keys: set[str], calls: list[OpenCall]) -> bool:
    """Whether the results of these calls will tell of every effect that the unfinished tasks have had."""
    database = execution.database
    effects = [each for key in task_keys for each in await ledger.nested_effects(database, execution.thread_id, key)]
    untold = {each.key for each in effects}
    for call in calls:
        if untold:
            untold -= {each.key for each in await nested_calls.within(database, execution.thread_id, call.key)}
    return not untold


def _unmarked(config: RunnableConfig) -> RunnableConfig:
    metadata = dict(config.get("metadata") or {})
    metadata.pop(ACCOUNTED_FOR, None)
    return {**config, "metadata": metadata}


def _unapplied_input(graph: Graph, saved: CheckpointTuple) -> dict[str, Any]:
    """Return the input of a run that stored it, and stopped before it was applied."""
    try:
        fields = validation.input_fields(graph, saved.checkpoint["channel_values"].get(START))
    except InvalidInputError:
        return {}
    return validation.without_refused(graph, saved, fields)


async def _write(graph: Graph, config: RunnableConfig, values: dict[str, Any]) -> None:
    """Update the state as a node that has no edges. Any of the graph's own would run its router."""
    if values:
        writer = NodeBuilder().write_to(**{key: itemgetter(key) for key in values}).build()
        writing = private.copy_graph(graph, type(graph), nodes=graph.nodes | {_WRITER: writer})
        await writing.aupdate_state(config, values, as_node=_WRITER)
