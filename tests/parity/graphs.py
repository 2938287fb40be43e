"""One graph of each shape. Both servers import this file, so it knows nothing of Treadle."""

import contextlib
import json
import operator
from dataclasses import dataclass
from typing import Annotated, TypedDict

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.language_models.chat_models import generate_from_stream
from langchain_core.messages import AIMessageChunk, ToolMessage
from langchain_core.outputs import ChatGenerationChunk
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import tool
from langgraph.config import get_stream_writer
from langgraph.func import entrypoint, task
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolRuntime
from langgraph.runtime import Runtime
from langgraph.types import Command, Send, interrupt
from pydantic import BaseModel


class Parrot(BaseChatModel):
    """Calls a tool when told `NAME {arguments}`, and otherwise repeats the last message in two pieces."""

    @property
    def _llm_type(self):
        return "parrot"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options):
        return generate_from_stream(self._stream(messages))

    def _stream(self, messages, stop=None, run_manager=None, **options):
        last = messages[-1]
        name, _, arguments = last.text.partition(" ")
        if last.type == "human" and arguments.startswith("{"):
            call = {"name": name, "args": arguments, "id": f"call-{len(messages)}", "index": 0}
            yield ChatGenerationChunk(message=AIMessageChunk("", tool_call_chunks=[call]))
            return
        yield ChatGenerationChunk(message=AIMessageChunk("Heard: "))
        yield ChatGenerationChunk(message=AIMessageChunk(last.text))


def calling(name, **arguments):
    """The input that makes `Parrot` call a tool."""
    return {"messages": [{"role": "user", "content": f"{name} {json.dumps(arguments)}"}]}


class Trail(TypedDict, total=False):
    trail: Annotated[list[str], operator.add]
    note: str


def _visit(name):
    def node(state):
        get_stream_writer()({"at": name})
        return {"trail": [name]}

    return node


def _in_line(*nodes, **schemas):
    """A builder whose nodes run one after another. A node is a name, or a name with its code."""
    builder = StateGraph(schemas.pop("state", Trail), **schemas)
    previous = START
    for node in nodes:
        name, code = (node, _visit(node)) if isinstance(node, str) else node
        builder.add_node(name, code).add_edge(previous, name)
        previous = name
    return builder


def _ask(question):
    return lambda state: {"trail": [f"{question}: {interrupt(question)}"]}


def _ask_twice(state):
    return {"trail": [f"{interrupt({'ask': 'name'})} is {interrupt({'ask': 'age'})}"]}


def _fail_unless_mended(state):
    if state.get("note") != "mended":
        raise ValueError("It is broken.")
    return {"trail": ["fragile"]}


line = _in_line("a", "b", "c").compile()
stopping = _in_line("a", "b", "c").compile(interrupt_before=["b"], interrupt_after=["b"])
stopping_inside = _in_line(("inner", stopping)).compile()
asking = _in_line("a", ("ask", _ask_twice), "c").compile()
failing = _in_line("a", ("fragile", _fail_unless_mended)).compile()

_inner = _in_line("x", ("ask", _ask("inner")), "y").compile()
nested = _in_line("a", ("inner", _inner), "c").compile()

_parallel = StateGraph(Trail)
_parallel.add_node("left", _ask("left")).add_node("right", _ask("right")).add_node("plain", _visit("plain"))
_parallel.add_node("join", _visit("join")).add_edge(["left", "right", "plain"], "join")
parallel = _parallel.add_edge(START, "left").add_edge(START, "right").add_edge(START, "plain").compile()


class Numbers(TypedDict, total=False):
    numbers: list[int]
    squares: Annotated[list[int], operator.add]
    total: int


_fan_out = StateGraph(Numbers)
_fan_out.add_node("square", lambda sent: {"squares": [sent["number"] ** 2]})
_fan_out.add_node("sum", lambda state: {"total": sum(state["squares"])}).add_edge("square", "sum")
_fan_out.add_conditional_edges(START, lambda state: [Send("square", {"number": n}) for n in state["numbers"]])
fan_out = _fan_out.compile()


def _route(state):
    return Command(goto=state.get("note", END), update={"trail": ["route"]})


_routing = StateGraph(Trail).add_node("route", _route, destinations=("a", "b", END)).add_edge(START, "route")
routing = _routing.add_node("a", _visit("a")).add_node("b", _visit("b")).compile()


@dataclass
class Style:
    greeting: str = "Hello"
    user_id: str = "nobody"


class Question(BaseModel):
    name: str


class Greeting(BaseModel):
    text: str = ""


class Greeted(Question, Greeting):
    scratch: int = 0


def _greet(state, runtime: Runtime[Style], config: RunnableConfig):
    style = runtime.context or Style("Unset")
    mark = config["configurable"].get("mark", ".")
    return {"text": f"{style.greeting}, {state.name} of {style.user_id}{mark}", "scratch": 1}


typed = _in_line(
    ("greet", _greet), state=Greeted, input_schema=Question, output_schema=Greeting, context_schema=Style
).compile()


def _report_settings(state, runtime: Runtime, config: RunnableConfig):
    configurable = config["configurable"]
    seen = {key: configurable.get(key) for key in ("tone", "model", "source", "graph_id")}
    seen |= {key: bool(configurable.get(key)) for key in ("thread_id", "run_id", "assistant_id")}
    seen |= {"label": config["metadata"].get("label"), "tags": config.get("tags"), "context": runtime.context}
    return {"note": json.dumps(seen)}


settings = _in_line(("report", _report_settings)).compile()


def _report_caller(state, runtime: Runtime, config: RunnableConfig):
    configurable = config["configurable"]
    user = configurable["langgraph_auth_user"]
    seen = [user.identity, user["team"], configurable["langgraph_auth_user_id"], runtime.server_info.user.identity]
    return {"trail": [*seen, *configurable["langgraph_auth_permissions"]]}


def _remember(state, runtime: Runtime):
    runtime.store.put(("notes", "graph"), state["note"], {"length": len(state["note"])})
    return {"trail": sorted(item.key for item in runtime.store.search(("notes",)))}


caller = _in_line(("report", _report_caller)).compile()
remembering = _in_line(("remember", _remember)).compile()
chat = _in_line(("reply", lambda s: {"messages": [Parrot().invoke(s["messages"])]}), state=MessagesState).compile()


@task
def double(number):
    return number * 2


@entrypoint()
def functional(given, *, previous=None):
    doubled = double(given["number"]).result()
    if given.get("ask"):
        doubled += interrupt("How many more?")
    total = doubled + (previous or 0)
    return entrypoint.final(value={"total": total}, save=total)


@entrypoint()
def scalar(given):
    return f"Got {given!r}"


@tool
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@tool
def transfer(runtime: ToolRuntime) -> Command:
    """Hand the conversation to the second agent."""
    result = ToolMessage("Transferred", tool_call_id=runtime.tool_call_id)
    return Command(goto="second", graph=Command.PARENT, update={"messages": [*runtime.state["messages"], result]})


agent = create_agent(Parrot(), [add])
reviewed = create_agent(Parrot(), [add], middleware=[HumanInTheLoopMiddleware({"add": True})])

_handoff = StateGraph(MessagesState).add_node("first", create_agent(Parrot(), [transfer]), destinations=("second",))
handoff = _handoff.add_node("second", create_agent(Parrot(), [add])).add_edge(START, "first").compile()


def deep():
    """A factory, since deepagents takes long to import."""
    from deepagents import create_deep_agent

    return create_deep_agent(Parrot(), [add])


def _configured(config):
    return _in_line("a", config["configurable"].get("second", "b")).compile()


def factory(config: RunnableConfig):
    return _configured(config)


@contextlib.asynccontextmanager
async def managed(config: RunnableConfig):
    yield _configured(config)


NAMES = [
    *("line", "stopping", "asking", "failing", "nested", "parallel", "fan_out", "routing", "typed", "settings"),
    *("chat", "functional", "scalar", "agent", "reviewed", "handoff", "deep", "factory", "managed"),
    *("caller", "remembering", "stopping_inside"),
]
