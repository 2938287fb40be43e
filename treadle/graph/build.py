"""Building the graph: LangChain's `create_agent`, with Treadle's wrappers outside and inside the user's."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, get_type_hints

from langchain.agents import create_agent
from langchain_core.messages import SystemMessage
from langchain_core.tools import BaseTool
from langgraph.channels import LastValue
from langgraph.graph import END, StateGraph
from typing_extensions import TypedDict, is_typeddict

from treadle.calls.toolbox import Toolbox, as_tool
from treadle.errors import DefinitionError
from treadle.graph.calls.execution import ToolExecution
from treadle.graph.calls.gate import ToolGate
from treadle.graph.middleware import fitted, in_thread
from treadle.graph.model_call import ModelCall
from treadle.graph.model_step import VIEW, ModelStep
from treadle.host.checkpoints import Graph
from treadle.models.providers import ModelSource
from treadle.state.context import Context
from treadle.state.messages import last_reply, origin
from treadle.state.schema import AgentState, LastWrite


def build(
    *,
    model: ModelSource,
    tools: Sequence[Any],
    system_prompt: str | SystemMessage | None,
    state_schema: type,
    context_schema: type[Context],
    middleware: Sequence[Any],
) -> tuple[Graph, Toolbox]:
    if not (isinstance(context_schema, type) and issubclass(context_schema, Context)):
        raise DefinitionError("context_schema must be a @dataclass that subclasses treadle.Context.")
    if isinstance(tools, BaseTool) or callable(tools):
        raise DefinitionError("tools= takes a list. Write tools=[the_tool].")
    theirs = [fitted(each) for each in middleware]
    if len({each.name for each in theirs}) < len(theirs):
        raise DefinitionError("Two middleware have one name. Remove one, or subclass it to rename it.")
    state = _with_deltas(state_schema)
    fields = {key for schema in (state, *(m.state_schema for m in theirs)) for key in get_type_hints(schema)}
    offered = [tool if isinstance(tool, dict) else as_tool(tool) for tool in tools]  # a dict is the provider's own
    brought = [as_tool(tool) for each in theirs for tool in getattr(each, "tools", ())]
    toolbox = Toolbox([*brought, *(tool for tool in offered if isinstance(tool, BaseTool))], fields)

    gate = ToolGate()
    stock: Any = create_agent(
        None,  # type: ignore[call-overload]  # ModelStep supplies the model
        offered,
        system_prompt=system_prompt,
        state_schema=state,
        context_schema=context_schema,
        middleware=[ModelStep(model), gate, *theirs, ModelCall(), ToolExecution()],
    )
    builder: StateGraph[Any, Any, Any, Any] = stock.builder
    builder.compiled = False
    _mend(builder, toolbox)
    gate.channels = builder.channels

    graph = builder.compile(transformers=stock.stream_transformers, name="agent")
    graph.config = stock.config
    graph.stream_channels = [key for key in graph.stream_channels_list if key != VIEW]
    return graph, toolbox


def _with_deltas(schema: type) -> Any:
    """The user's fields with Treadle's `messages`, which a state built on LangChain's AgentState would lose."""
    if not is_typeddict(schema):
        raise DefinitionError("state_schema must be a TypedDict. Subclass treadle.AgentState.")
    ours = get_type_hints(AgentState, include_extras=True)
    fields = ours | get_type_hints(schema, include_extras=True) | {"messages": ours["messages"]}
    return TypedDict(schema.__name__, fields)  # type: ignore[operator]


def _mend(builder: StateGraph[Any, Any, Any, Any], toolbox: Toolbox) -> None:
    for key, channel in builder.channels.items():
        if type(channel) is LastValue:
            builder.channels[key] = LastWrite(channel.typ, key)

    for name, node in builder.nodes.items():
        hook: Any = node.runnable
        if name not in ("model", "tools") and hook.afunc is None:
            hook.afunc = partial(in_thread, hook.func)

    model = next((name for name in builder.nodes if name.endswith(".before_model")), "model")
    end = next((name for name in reversed(builder.nodes) if name.endswith(".after_agent")), END)
    del builder.branches["tools"]
    builder.add_conditional_edges("tools", _after_tools(toolbox, model, end), [model, end])


def _after_tools(toolbox: Toolbox, model: str, end: str) -> Callable[[Any], Any]:
    async def after_tools(state: Any) -> str:
        """Each call's task asks this, and the model runs if any of them says so."""
        reply, results = last_reply(state["messages"])
        if reply is None:
            return model
        if origin(reply) == "call":
            return end
        called = [toolbox.get(call["name"]) for call in reply.tool_calls]
        direct = all(signature and signature.tool.return_direct for signature in called)
        return end if direct and all(result.status == "success" for result in results) else model

    return after_tools
