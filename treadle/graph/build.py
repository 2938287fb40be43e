"""Building the graph: LangChain's `create_agent`, with Treadle's wrappers outside and inside the user's."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, get_type_hints

from langchain.agents import create_agent
from langchain_core.messages import SystemMessage
from langchain_core.tools import BaseTool
from langgraph.channels import LastValue
from langgraph.graph import END, StateGraph
from typing_extensions import TypedDict, is_typeddict

from treadle import private
from treadle.calls.toolbox import Toolbox, to_tool
from treadle.errors import DefinitionError
from treadle.graph import langsmith_threads
from treadle.graph.middleware import adapt_middleware, in_task_scope, in_thread
from treadle.graph.model_call import ModelCall
from treadle.graph.model_step import PRIVATE_FIELDS, ModelStep
from treadle.graph.structured import ANSWER_TOOL, ResponseFormat, StructuredAnswer
from treadle.graph.tool_calls import InnerToolCall, OuterToolCall
from treadle.host.checkpoints import Graph
from treadle.models.providers import ModelSource
from treadle.state.context import Context
from treadle.state.messages import last_reply, origin
from treadle.state.schema import AgentState, LastWrite
from treadle.tools import newcomers

Builder = StateGraph[Any, Any, Any, Any]


def build_graph(
    *,
    model: ModelSource,
    tools: Sequence[Any],
    system_prompt: str | SystemMessage | None,
    state_schema: type,
    context_schema: type[Context],
    middleware: Sequence[Any],
    response_format: ResponseFormat | None,
) -> tuple[Graph, Toolbox]:
    """Return a chat agent's compiled graph and its checked tools. A mistake in either raises DefinitionError."""
    if not (isinstance(context_schema, type) and issubclass(context_schema, Context)):
        raise DefinitionError("context_schema must be a @dataclass that subclasses treadle.Context.")
    if isinstance(tools, BaseTool) or callable(tools):
        raise DefinitionError("tools= takes a list. Write tools=[the_tool].")
    users_middleware = [adapt_middleware(each) for each in middleware]
    if len({each.name for each in users_middleware}) < len(users_middleware):
        raise DefinitionError("Two middleware have one name. Remove one, or subclass it to rename it.")

    state = _with_treadles_messages(state_schema)
    state_fields = set(get_type_hints(state))
    own_tools = []
    for each in users_middleware:
        state_fields.update(get_type_hints(each.state_schema))
        own_tools += [to_tool(tool) for tool in getattr(each, "tools", ())]
    other_names = [tool.name for tool in own_tools]
    if response_format:
        other_names.append("")  # The answer is one more tool, under a name that is not theirs.
    offered = newcomers.give_way([_as_offered(tool) for tool in tools], other_names)
    own_tools += [tool for tool in offered if isinstance(tool, BaseTool)]
    toolbox = Toolbox(own_tools, state_fields)

    langsmith_threads.avoid_idle_threads()
    model_wrappers: list[Any] = [ModelStep(model, may_switch_models=bool(users_middleware))]
    if response_format:
        if toolbox.has(ANSWER_TOOL):
            raise DefinitionError(f"With response_format=, the name {ANSWER_TOOL!r} is taken. Rename that tool.")
        offered.append(response_format.tool)
        model_wrappers.append(StructuredAnswer(response_format))
    outer_tool_call = OuterToolCall()
    stock: Any = create_agent(
        None,  # type: ignore[call-overload]  # ModelStep supplies the model.
        offered,
        system_prompt=system_prompt,
        state_schema=state,
        context_schema=context_schema,
        middleware=[*model_wrappers, outer_tool_call, *users_middleware, ModelCall(model), InnerToolCall()],
    )
    builder = _without_route_after_tools(stock.builder)
    _let_last_write_win(builder)
    if users_middleware:
        _wrap_middleware_nodes(builder)
    _route_after_tools(builder, toolbox)
    outer_tool_call.channels = builder.channels

    graph = builder.compile(transformers=stock.stream_transformers, name="agent")
    streamed = [key for key in graph.stream_channels_list if key not in PRIVATE_FIELDS]
    return private.copy_graph(graph, type(graph), config=stock.config, stream_channels=streamed), toolbox


def _as_offered(tool: Any) -> BaseTool | dict[str, Any]:
    if isinstance(tool, dict):
        return tool  # It is one of the provider's own tools.
    return to_tool(tool)


def _with_treadles_messages(schema: type) -> Any:
    """Return the user's fields with Treadle's `messages`, which a state built on LangChain's AgentState would lose."""
    if not is_typeddict(schema):
        raise DefinitionError("state_schema must be a TypedDict. Subclass treadle.AgentState.")
    ours = get_type_hints(AgentState, include_extras=True)
    fields = ours | get_type_hints(schema, include_extras=True) | {"messages": ours["messages"]}
    return TypedDict(schema.__name__, fields)  # type: ignore[operator]


def _without_route_after_tools(stock: Builder) -> Builder:
    """Return a new builder with the nodes of `create_agent`'s, and all its edges but those that leave `tools`."""
    builder: Builder = StateGraph(
        stock.state_schema, stock.context_schema, input_schema=stock.input_schema, output_schema=stock.output_schema
    )
    for name, node in stock.nodes.items():
        runnable: Any = node.runnable
        builder.add_node(name, runnable, input_schema=node.input_schema, trace_policy=node.trace_policy)
    for start, end in stock.edges:
        builder.add_edge(start, end)
    for start, branches in stock.branches.items():
        if start == "tools":
            continue
        for branch in branches.values():
            builder.add_conditional_edges(start, branch.path, branch.ends)
    return builder


def _let_last_write_win(builder: Builder) -> None:
    for key, channel in builder.channels.items():
        if type(channel) is LastValue:
            builder.channels[key] = LastWrite(channel.typ, key)


def _wrap_middleware_nodes(builder: Builder) -> None:
    """Keep sync hooks off the main loop, and guard the tools that any hook invokes."""
    for name, node in builder.nodes.items():
        if name != "tools":
            private.wrap_node(node.runnable, partial(in_task_scope, name), in_thread)


def _route_after_tools(builder: Builder, toolbox: Toolbox) -> None:
    model = next((name for name in builder.nodes if name.endswith(".before_model")), "model")
    end = next((name for name in reversed(builder.nodes) if name.endswith(".after_agent")), END)
    builder.add_conditional_edges("tools", _after_tools(toolbox, model, end), [model, end])


def _after_tools(toolbox: Toolbox, model: str, end: str) -> Callable[[Any], Awaitable[str]]:
    async def after_tools(state: Any) -> str:
        """Choose the next node. Each call's task asks this, and the model runs if any of them says so."""
        reply, results = last_reply(state["messages"])
        if reply is None:
            return model
        if origin(reply) == "call":
            return end
        signatures = [toolbox.get(call["name"]) for call in reply.tool_calls]
        return_directly = all(signature and signature.tool.return_direct for signature in signatures)
        if return_directly and all(result.status == "success" for result in results):
            return end
        return model

    return after_tools
