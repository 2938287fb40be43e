"""What Treadle assumes of LangChain's agent, middleware and tools."""

import copy
import dataclasses
from typing import Annotated, Any

import langsmith
from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, ToolCallRequest, after_agent, before_model, dynamic_prompt
from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool, InjectedToolArg, StructuredTool
from langgraph.graph import END, START, StateGraph
from langgraph.prebuilt import ToolNode
from pydantic import create_model

from treadle import loops, private
from treadle.contracts.checking import contract, expect
from treadle.graph import langsmith_threads
from treadle.graph.middleware import adapt_middleware


def _double(number: int, secret: Annotated[str, InjectedToolArg] = "") -> str:
    """Double a number."""
    return f"{number * 2}{secret}"


def _nothing(state: Any, runtime: Any) -> None:
    """Stand for a middleware's hook."""


@contract("langchain", "create_agent makes the nodes and edges that Treadle copies")
def the_agent_has_its_shape() -> None:
    middleware: Any = [before_model(_nothing, name="first"), after_agent(_nothing, name="last")]  # type: ignore[call-overload]
    no_model: Any = None
    builder = create_agent(no_model, [_double], middleware=middleware).builder

    expect(list(builder.nodes), ["model", "tools", "first.before_model", "last.after_agent"])
    expect(builder.edges, {(START, "first.before_model"), ("first.before_model", "model"), ("last.after_agent", END)})
    expect((set(builder.branches), builder.waiting_edges), ({"model", "tools"}, set()))

    plain = StateGraph(builder.state_schema).add_node("plain", lambda state: None).nodes["plain"]
    options = {field.name for field in dataclasses.fields(plain)} - {"runnable", "input_schema", "trace_policy"}
    for node in builder.nodes.values():
        expect([option for option in options if getattr(node, option) != getattr(plain, option)], [])


@contract("langgraph", "a ToolNode makes one call with the state that it is given")
def a_tool_node_takes_a_call_and_a_state() -> None:
    def count(request: ToolCallRequest, _: Any) -> ToolMessage:
        return ToolMessage(str(len(request.runtime.state)), tool_call_id=request.tool_call["id"])

    given = private.call_with_state({"name": "count", "args": {}, "id": "1", "type": "tool_call"}, {"a": 1, "b": 2})
    returned = []

    def make_call(state: Any) -> None:
        returned.append(ToolNode([], wrap_tool_call=count).invoke(given))

    schema: Any = dict
    StateGraph(schema).add_node(make_call).add_edge(START, "make_call").compile().invoke({})
    expect([message.content for each in returned for message in each["messages"]], ["2"])


@contract("langchain", "the function of a sync @dynamic_prompt can be kept off the event loop")
async def sync_prompts_run_in_a_thread() -> None:
    on_main_loop = []

    class Request:
        def override(self, **changes: Any) -> "Request":
            return self

    @dynamic_prompt
    def prompt(request: Any) -> str:
        on_main_loop.append(loops.on_main_loop())
        return ""

    async def handler(request: Any) -> Any:
        return None

    adapted: AgentMiddleware[Any, Any] = adapt_middleware(prompt)
    request: Any = Request()
    await adapted.awrap_model_call(request, handler)
    expect(on_main_loop, [False])


@contract("langsmith", "a traced function starts no thread while tracing is off")
async def idle_tracing_needs_no_thread() -> None:
    on_main_loop = []

    def note_thread(outputs: Any) -> dict[str, Any]:
        on_main_loop.append(loops.on_main_loop())
        return {}

    @langsmith.traceable(process_outputs=note_thread)
    async def traced() -> None:
        """Stand for a middleware's wrapper."""

    langsmith_threads.avoid_idle_threads()
    with langsmith.tracing_context(enabled=False):
        await traced()
    expect((private.has_langsmith_override(), all(on_main_loop)), (True, True))


@contract("langchain-core", "a tool's arguments can be validated apart from its injected ones")
def arguments_are_parsed_alone() -> None:
    tool = StructuredTool.from_function(_double, args_schema=create_model("Arguments", number=(int, ...)))
    private.forget_injected_arguments(tool)
    expect(private.parse_arguments(tool, {"number": "2", "secret": "forged"}), ((), {"number": 2}))


@contract("langchain-core", "a tool's copy can be made to run with the arguments that were checked, and no others")
async def arguments_can_be_fixed() -> None:
    wrapped = []

    def wrap(function: Any) -> Any:
        async def noting(*args: Any, **options: Any) -> Any:
            wrapped.append(options["number"])
            return await function(*args, **options)

        return noting

    class Doubling(BaseTool):
        def _run(self, number: int) -> str:
            return _double(number)

    tool = Doubling(name="double", description="Double a number.")
    expect(private.tool_methods(tool)[1], None)
    copied = copy.copy(tool)
    private.fix_arguments(copied, tool, ((), {"number": 2}), lambda function: function, wrap)
    expect((copied.invoke({"number": 5}), await copied.ainvoke({"number": 5}), wrapped), ("4", "4", [2]))
