"""Closing the unfinished turn of any graph, so that new input loses nothing of it.

On new input, LangGraph drops the results of the last step's finished nodes, and input that it had yet to apply.
"""

from collections.abc import Collection
from typing import Any

from langchain_core.messages import AIMessage, ToolCall, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.graph import END, START
from langgraph.types import Overwrite, StateSnapshot

from treadle import private
from treadle.errors import InvalidInputError
from treadle.graph import repair
from treadle.graph.plain import results, validation
from treadle.graph.plain.steps import ACCOUNTED_FOR
from treadle.graph.plain.tasks import task_key
from treadle.graph.repair import OpenCall
from treadle.host import commands, pauses
from treadle.host.adapter import Ending
from treadle.host.checkpoints import Graph, has_fields, has_reducer, names_checkpoint, read_state, write_state
from treadle.host.execution import Execution, call_key
from treadle.state.messages import last_reply, messages_in
from treadle.store import ledger, nested_calls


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
    """Return the last reply's calls that have no result.

    Those whose arguments could not be parsed count too. No ToolNode answers them, and a provider demands it.
    """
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
    snapshot, is_readable = await read_state(graph, config, graph.aget_state)
    unfinished = list(snapshot.tasks)
    if is_readable and not is_branch:
        unfinished = [task for task in unfinished if task.error or task.result is None]
    task_keys = {task_key(execution, task.id) for task in unfinished}
    # Input that branches leaves the approvals to the branch that asked, which a rollback returns to.
    if ending == "dismissal" or not is_branch:
        pause = await pauses.read(execution.database, snapshot)
        asking_keys = {approval.task_key for approval in pause.approvals.values()}
        await repair.close_approvals(execution, task_keys | asking_keys, [], ending)
    if not has_fields(graph):
        return config

    calls = _calls_to_close(execution, snapshot, answered_ids)
    if await _are_all_effects_within(execution, task_keys, calls):
        config = {**config, "metadata": (config.get("metadata") or {}) | {ACCOUNTED_FOR: True}}
    if is_readable and not is_branch and len(snapshot.next) < len(snapshot.tasks):
        await graph.aupdate_state(config, None, as_node=END)  # This applies a command's update too.
    elif START in snapshot.next and not is_branch:
        config = await end_step(graph, config, saved, await _unapplied_input(graph, saved))
        snapshot = await graph.aget_state(config)  # That input may have brought calls, or their results.
        calls = _calls_to_close(execution, snapshot, answered_ids)
    elif calls or _has_misplaced_results(snapshot.values) or not is_readable:
        config = await end_step(graph, config, saved, {})
    if calls or _has_misplaced_results(snapshot.values):
        closing_results = [await results.closing_result(execution.database, call, ending) for call in calls]
        config = await add_results(graph, config, snapshot, closing_results)
    return _unmarked(config)


def _calls_to_close(execution: Execution, snapshot: StateSnapshot, answered_ids: Collection[str]) -> list[OpenCall]:
    calls = open_calls(execution.caller.user_id, execution.thread_id, snapshot.values)
    return [call for call in calls if call.tool_call["id"] not in answered_ids]


async def end_step(
    graph: Graph, config: RunnableConfig, saved: CheckpointTuple, values: dict[str, Any]
) -> RunnableConfig:
    """Drop a step's tasks and their results, and store these values. Return the config to go on from.

    What a command wrote at that step is kept. Any other update of the state would drop it.
    """
    writes = [private.silent_write(""), *values.items()]
    for key, value in commands.unapplied_update(graph, saved):
        if key not in values or has_reducer(graph, key):
            writes.append((key, value))
    return await write_state(graph, config, writes)


async def add_results(
    graph: Graph, config: RunnableConfig, snapshot: StateSnapshot, added: list[Any]
) -> RunnableConfig:
    """Store results for the last reply's calls, and return the config to go on from.

    An update may have put a message after that reply. A provider takes results only right after their calls.
    """
    history, later = _split_after_results(snapshot.values)
    messages: Any = [*history, *added, *later]
    if has_reducer(graph, "messages"):
        if later:
            messages = Overwrite(messages)
        else:
            messages = added
    return await write_state(graph, config, [("messages", messages)])


def _split_after_results(values: dict[str, Any]) -> tuple[list[Any], list[Any]]:
    """Return the messages up to the last reply, with its results, and then the others that came after it."""
    messages = list(values["messages"])
    end = 1 + max(position for position, each in enumerate(messages) if isinstance(each, AIMessage))
    own_results = [each for each in messages[end:] if isinstance(each, ToolMessage)]
    later = [each for each in messages[end:] if not isinstance(each, ToolMessage)]
    return messages[:end] + own_results, later


def _has_misplaced_results(values: Any) -> bool:
    """Whether another message stands between the last reply and one of its results."""
    reply, own_results = last_reply(messages_in(values))
    if reply is None or not own_results:
        return False
    history, _ = _split_after_results(values)
    return values["messages"][len(history) - 1] is not history[-1]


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


async def _unapplied_input(graph: Graph, saved: CheckpointTuple) -> dict[str, Any]:
    """Return the input of a run that stored it, and stopped before it was applied."""
    try:
        fields = validation.input_fields(graph, saved.checkpoint["channel_values"].get(START))
    except InvalidInputError:
        return {}
    return await validation.without_refused(graph, saved, fields)
