"""Making a call outside its turn, after its review or in the background. It runs as the one node of a graph of its own.

That graph has no checkpoints. The ledger keeps the call from running twice, and its result goes to a thread update.
"""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any

from langchain_core.messages import ToolCall
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import ToolException
from langgraph.config import get_config
from langgraph.graph import START, StateGraph
from langgraph.prebuilt import ToolRuntime
from langgraph.runtime import get_runtime
from typing_extensions import TypedDict

from treadle import private
from treadle.calls import direct, refusals, registry, review
from treadle.calls.scope import GraphTask, task_scope
from treadle.errors import DatabaseError, LeaseLostError
from treadle.graph import results
from treadle.graph.plain import steps
from treadle.graph.results import ToolOutput
from treadle.host.adapter import HostedGraph
from treadle.host.checkpoints import as_node_input, read_state
from treadle.host.execution import DeferredCall, Execution
from treadle.state.messages import error_result, messages_in
from treadle.store import approvals

log = logging.getLogger("treadle.tools")


class _Result(TypedDict, total=False):
    output: ToolOutput


async def execute(
    hosted: HostedGraph, execution: Execution, config: RunnableConfig, call: DeferredCall, emit: Callable[[Any], None]
) -> ToolOutput:
    """Put the call through the guard, with the thread's present state. Its progress is passed to `emit`."""
    assert execution.invocation is not None
    execution.deferred = call
    approval = await approvals.of_call(execution.database, call.key)
    if approval:
        execution.approvals = [approval]
    snapshot, _ = await read_state(execution.graph, config, execution.graph.aget_state)
    call_id = call.call_id or f"call_{call.key}"
    tool_call = ToolCall(name=call.tool, args=call.given, id=call_id, type="tool_call")

    async def make_call(_: _Result) -> _Result:
        if call.is_nested:
            checkpoint_id = snapshot.config["configurable"]["checkpoint_id"]
            returned = await _invoke_tool(hosted, execution, snapshot.values, checkpoint_id, tool_call)
        else:
            returned = await _invoke_tool_node(execution, snapshot.values, tool_call)
        return {"output": results.normalise(returned, tool_call, messages_in(snapshot.values))}

    builder = StateGraph(_Result).add_node("tools", make_call).add_edge(START, "tools")  # type: ignore[call-overload]
    graph = builder.compile(store=execution.graph.store)
    context = hosted.adapter.build_context(execution.graph, execution.caller, execution.invocation.context)
    state: Any = {}
    async with hosted.adapter.executing(execution, config):
        async for mode, data in graph.astream({}, config, context=context, stream_mode=["custom", "tools", "values"]):
            if mode == "values":
                state = data
            else:
                emit((mode, data))
    if "output" not in state:
        text = f"Not run: {call.tool} was stopped by an interrupt(), which no one can answer after a review."
        return ToolOutput(error_result(tool_call, text))
    output: ToolOutput = state["output"]
    return output


async def _invoke_tool_node(execution: Execution, state: Any, tool_call: ToolCall) -> Any:
    """Make a call of the agent's own model, through the agent's ToolNode, and so through the user's middleware."""
    if "tools" not in execution.graph.nodes:
        return _no_such_tool(tool_call)
    returned = await execution.graph.nodes["tools"].bound.ainvoke(private.call_with_state(tool_call, state))
    if isinstance(returned, dict):
        return returned["messages"]
    return returned


async def _invoke_tool(
    hosted: HostedGraph, execution: Execution, state: Any, checkpoint_id: str, tool_call: ToolCall
) -> Any:
    """Make a call of a sub-agent's model, or of one in a graph that Treadle did not build."""
    call = execution.deferred
    assert call is not None
    tool = review.find_tool(execution.graph, call.tool, call.tool_reference, is_made_per_run=execution.is_made_per_run)
    if tool is None:
        return _no_such_tool(tool_call)
    task = GraphTask(execution, call.key, messages_in(state), call.message_id, registry.has_name, call.call_id)
    task.is_plain = hosted.is_plain
    if hosted.is_plain:
        task.read_turns = partial(steps.read_turns, execution, checkpoint_id)
    graph_runtime: Any = get_runtime()
    config = private.for_tool(get_config())
    try:
        node_input = as_node_input(execution.graph, state)
    except (TypeError, ValueError):
        return error_result(tool_call, "Not run: the thread's state no longer fits the graph.")
    runtime = ToolRuntime(
        node_input, graph_runtime.context, config, graph_runtime.stream_writer, None, graph_runtime.store
    )
    try:
        async with task_scope(task, runtime) as scope:
            return await direct.execute_deferred(scope, tool, tool_call, call.key)
    except (DatabaseError, LeaseLostError):
        raise
    except ToolException as error:
        return error_result(tool_call, str(error))
    except Exception:
        log.exception("Tool %s raised an exception (reference %s)", call.tool, call.key)
        return refusals.internal_error(call.tool, call.key).as_result(tool_call)


def _no_such_tool(tool_call: ToolCall) -> Any:
    return error_result(tool_call, f"Not run: the agent no longer has the tool {tool_call['name']}.")
