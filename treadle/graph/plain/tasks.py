"""A scope for each task of the graph, so that a tool from `treadle.tool` is guarded wherever a node invokes it."""

import contextlib
from collections.abc import AsyncIterator
from functools import cache, partial
from typing import Any

from langchain_core.messages import AnyMessage
from langchain_core.runnables import RunnableConfig
from langgraph.prebuilt import ToolRuntime

from treadle import private
from treadle.calls import registry
from treadle.calls.scope import GraphTask, ModelCall, task_scope
from treadle.graph import repair
from treadle.graph.plain.watcher import Watcher, current_watcher
from treadle.host.execution import Execution, call_key, current_execution
from treadle.state.messages import messages_in
from treadle.store import checkpoints
from treadle.store.saver import Saver

ACCOUNTED_FOR = "effects_accounted_for"
"""A key in the metadata of a checkpoint that closes a turn. It says that the state now tells of that step's effects."""


@cache
def install() -> None:
    """Change LangGraph, once for the process. A graph that Treadle does not host runs as it did."""
    private.wrap_tasks(_scope_of)
    private.allow_sync_durability_without_saver()
    private.show_tasks_of_goto(Saver)


def task_key(execution: Execution, task_id: str) -> str:
    """Return the key under which a task's calls and approvals are stored. A task that runs again keeps its id."""
    return call_key(execution.caller.user_id, execution.thread_id, None, f"task {task_id}")


def _scope_of(task_input: Any, config: RunnableConfig) -> contextlib.AbstractAsyncContextManager[None]:
    """Return a new scope for a task of the hosted graph itself. A subgraph's task is within its parent's."""
    watcher = current_watcher.get()
    if watcher is None or watcher.execution is not current_execution.get():
        return contextlib.nullcontext()
    if private.task_address(config).checkpoint_ns or not isinstance(private.saver_of_task(config), Saver):
        return contextlib.nullcontext()
    return _new_scope(watcher, task_input, config)


@contextlib.asynccontextmanager
async def _new_scope(watcher: Watcher, task_input: Any, config: RunnableConfig) -> AsyncIterator[None]:
    execution = watcher.execution
    await watcher.read_spending()
    address = private.task_address(config)
    history = _read_history(execution, config)
    open_calls = repair.open_calls(execution.caller.user_id, execution.thread_id, history)
    model_calls = {
        str(call.tool_call["id"]): ModelCall(str(call.tool_call["id"]), call.key, position)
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
        find_model_call=lambda call_id, config: model_calls.get(watcher.outermost_call(call_id, config) or ""),
        read_turns=partial(_read_turns, execution, str(address.checkpoint_id)),
    )
    graph_runtime = private.runtime_of_task(config)
    runtime = ToolRuntime(
        task_input, graph_runtime.context, config, graph_runtime.stream_writer, None, graph_runtime.store
    )
    async with task_scope(task, runtime):
        yield


def _read_history(execution: Execution, config: RunnableConfig) -> list[AnyMessage]:
    """Return the state's messages. A task that a `Send` has started may not have them in its input."""
    if "messages" not in execution.graph.channels:
        return []
    return messages_in(private.read_state_of_task(config, ["messages"]))


async def _read_turns(execution: Execution, checkpoint_id: str) -> tuple[set[str | None], set[str | None]]:
    """Return the steps whose effects this branch knows of: those of this turn, and those of earlier ones.

    A step that was cut short, or that a caller has gone back to, is in neither.
    """
    await execution.lease.settled()
    this_turn: set[str | None] = {checkpoint_id}
    earlier_turns: set[str | None] = set()
    turn = this_turn
    for step in await checkpoints.list_ancestry(execution.database, execution.thread_id, checkpoint_id, ACCOUNTED_FOR):
        if step.source == "input":
            turn = earlier_turns
        elif step.source == "loop" or step.is_marked:
            turn.add(step.parent_id)
    return this_turn, earlier_turns
