"""One Treadle agent as a tool of another."""

from typing import Annotated, Any

from langchain_core.messages import HumanMessage
from langchain_core.tools import BaseTool, ToolException
from langgraph.prebuilt import ToolRuntime

from treadle import loops
from treadle.calls.decorator import tool
from treadle.calls.runtime import SCOPE
from treadle.calls.toolbox import Toolbox
from treadle.errors import DefinitionError, ModelError
from treadle.graph.execution import ChatExecution, current_chat
from treadle.host import operations
from treadle.host.adapter import HostedGraph
from treadle.settings import Limits
from treadle.state.messages import current_turn, new_id
from treadle.state.operations import Operation
from treadle.state.turn import Turn, Usage


def subagent_tool(hosted: HostedGraph, toolbox: Toolbox, limits: Limits, name: str, description: str) -> BaseTool:
    """Return a tool that gives a request to this agent, and returns its answer."""
    if not (isinstance(description, str) and description.strip()):
        raise DefinitionError("as_tool() needs a description, which tells the model when to use the agent.")

    async def ask(
        request: Annotated[str, "The task, with every detail that it needs. This agent sees nothing else."],
        runtime: ToolRuntime[Any, Any],
    ) -> str:
        return await loops.acall(_run(hosted, toolbox, request, runtime))

    # Each of its steps has a deadline of its own, so the whole needs no tighter one.
    seconds = limits.model_steps * (limits.model_seconds + limits.tool_seconds)
    return tool(name, ask, description=description, timeout=seconds)


async def _run(hosted: HostedGraph, toolbox: Toolbox, request: str, runtime: ToolRuntime[Any, Any]) -> str:
    """Run the agent as a subgraph, which inherits the thread's saver and the user's store from the config."""
    parent = current_chat.get(None)
    scope = runtime.config.get("configurable", {}).get(SCOPE)
    if parent is None or scope is None or scope.task.execution is not parent.execution:
        raise DefinitionError("A tool from as_tool() works only while a Treadle agent is running.")
    execution = parent.execution
    context = hosted.adapter.check_caller(execution.caller)
    chat = ChatExecution(execution, toolbox, parent_scope=scope, all_spending=parent.all_spending)
    current_chat.set(chat)

    given: dict[str, Any] = {"messages": [HumanMessage(request, id=new_id())]}
    if isinstance(runtime.state, dict) and runtime.state.get("preferred_language"):
        given["preferred_language"] = runtime.state["preferred_language"]
    try:
        with operations.tracing_only(execution, Operation("agent", hosted.name, given=given)):
            state = await hosted.graph.ainvoke(given, context=context)
    except ModelError as error:
        raise ToolException(f"The agent could not answer. {error}") from error
    return Turn(execution.thread_id, current_turn(state["messages"]), [], Usage()).text or "Done."
