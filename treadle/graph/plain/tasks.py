"""A scope for each task of the graph, so that a tool from `treadle.tool` is guarded wherever a node invokes it."""

import contextlib
from collections.abc import AsyncIterator, Iterable
from functools import cache, partial
from typing import Any

from langchain_core.messages import AnyMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.prebuilt import ToolRuntime
from langgraph.types import PregelExecutableTask

from treadle import patches, private
from treadle.calls import registry
from treadle.calls.scope import GraphTask, ModelToolCall, task_scope
from treadle.graph import repair
from treadle.graph.model_watcher import current_watcher
from treadle.graph.plain import results, steps
from treadle.graph.plain.watcher import Watcher
from treadle.graph.validation import as_list
from treadle.host.execution import Execution, call_key, current_execution
from treadle.state.messages import messages_in
from treadle.store.saver import Saver


@cache
def install() -> None:
    """Change LangGraph, once for the process. A graph that Treadle does not host runs as it did."""
    patches.wrap_tasks(_scope_of)
    patches.allow_sync_durability_without_saver()
    patches.show_tasks_of_goto(Saver)


def task_key(execution: Execution, task_id: str) -> str:
    """Return the key under which a task's calls and approvals are stored. A task that runs again keeps its id."""
    return call_key(execution.caller.user_id, execution.thread_id, None, f"task {task_id}")


def _scope_of(running: PregelExecutableTask) -> contextlib.AbstractAsyncContextManager[None]:
    """Return a new scope for a task of the hosted graph itself. A subgraph's task is within its parent's."""
    config = running.config
    watcher = current_watcher.get()
    if not isinstance(watcher, Watcher) or watcher.execution is not current_execution.get():
        return contextlib.nullcontext()
    if private.task_address(config).checkpoint_ns or not isinstance(private.saver_of_task(config), Saver):
        return contextlib.nullcontext()
    return _new_scope(watcher, running)


@contextlib.asynccontextmanager
async def _new_scope(watcher: Watcher, running: PregelExecutableTask) -> AsyncIterator[None]:
    config = running.config
    execution = watcher.execution
    await watcher.read_spending()
    address = private.task_address(config)
    history = _read_history(execution, config)
    open_calls = repair.open_calls(execution.caller.user_id, execution.thread_id, history)
    by_id = {
        str(call.tool_call["id"]): ModelToolCall(str(call.tool_call["id"]), call.key, position)
        for position, call in enumerate(open_calls)
    }
    task = GraphTask(
        execution,
        task_key(execution, str(address.task_id)),
        history,
        # The graph may have no messages, or may trim them, so an effect is tied to its step's checkpoint.
        message_id=address.checkpoint_id,
        has_tool=registry.has_name,
        is_plain=True,
        find_model_tool_call=lambda call_id, config: by_id.get(watcher.outermost_call(call_id, config) or ""),
        read_turns=partial(steps.read_turns, execution, str(address.checkpoint_id)),
    )
    graph_runtime = private.runtime_of_task(config)
    runtime = ToolRuntime(
        running.input, graph_runtime.context, config, graph_runtime.stream_writer, None, graph_runtime.store
    )
    async with task_scope(task, runtime) as scope:
        yield
    guarded = {(made.record.parent_key, made.record.tool) for made in scope.made_calls}
    unguarded = {call.tool_call["id"]: call for call in open_calls if (call.key, call.tool_call["name"]) not in guarded}
    for failure in _failures_in(running.writes):
        if failure.tool_call_id in unguarded:
            await results.correct_failure(execution.database, unguarded[failure.tool_call_id], failure)


def _failures_in(writes: Iterable[tuple[str, Any]]) -> list[ToolMessage]:
    """Return the results of calls that a task has reported as errors."""
    messages = [message for channel, value in writes if channel == "messages" for message in as_list(value)]
    return [message for message in messages if isinstance(message, ToolMessage) and message.status == "error"]


def _read_history(execution: Execution, config: RunnableConfig) -> list[AnyMessage]:
    """Return the state's messages. A task that a `Send` has started may not have them in its input."""
    if "messages" not in execution.graph.channels:
        return []
    return messages_in(private.read_state_of_task(config, ["messages"]))
