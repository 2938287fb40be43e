"""What Treadle assumes of how LangGraph runs a graph."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any
from uuid import UUID

from langchain_core.messages import HumanMessage
from langchain_core.runnables import RunnableConfig, RunnableLambda
from langgraph.cache.memory import InMemoryCache
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_config, get_stream_writer
from langgraph.func import task
from langgraph.graph import START, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.runtime import RunControl, get_runtime
from langgraph.types import CachePolicy, Command, Send, interrupt
from typing_extensions import TypedDict

from treadle import patches, private
from treadle.contracts.checking import contract, expect
from treadle.store import checkpoint_ids, task_results

_THREAD: RunnableConfig = {"configurable": {"thread_id": "contract"}}
_FAR_FUTURE_ID = "fff00000-0000-6000-8000-000000000000"


class _Log(TypedDict):
    log: Annotated[list[Any], operator.add]


@dataclass
class _Count:
    count: int = 0


def _graph_of(node: Callable[..., Any], saver: Any = None, state: Any = _Log) -> Any:
    return StateGraph(state).add_node("node", node).add_edge(START, "node").compile(checkpointer=saver)


def _chat_graph(saver: Any, *, snapshot_frequency: int) -> Any:
    """Return a graph that adds one message to Treadle's kind of messages channel."""
    fields = {"messages": Annotated[list[Any], private.messages_channel(snapshot_frequency=snapshot_frequency)]}
    return _graph_of(lambda _: {"messages": [HumanMessage("b")]}, saver, TypedDict("Chat", fields))  # type: ignore[operator]


def _ran(state: Any) -> Any:
    return {"log": ["ran"]}


@contract("langgraph", "a state can be made to list the tasks of a command's goto, with their interrupts")
async def tasks_of_goto_can_be_shown() -> None:
    class OwnSaver(InMemorySaver):
        pass

    patches.show_tasks_of_goto(OwnSaver)
    graph = _graph_of(lambda state: {"log": [state["log"] and interrupt("Again?")]}, OwnSaver())
    await graph.ainvoke({"log": []}, _THREAD)
    result = await graph.ainvoke(Command(goto=["node", Send("node", {"log": ["sent"]})]), _THREAD)

    shown = (await graph.aget_state(_THREAD)).interrupts
    expect(len(shown), 2)
    expect({each.id for each in shown}, {each.id for each in result["__interrupt__"]})


@contract("langgraph", "a cache in the config replaces that of a subgraph")
async def cache_of_config_wins() -> None:
    runs: list[Any] = []
    builder: Any = StateGraph(_Log)
    builder.add_node("node", lambda state: runs.append(state), cache_policy=CachePolicy())
    graph = _graph_of(builder.add_edge(START, "node").compile(cache=InMemoryCache()))
    first: InMemoryCache[Any] = InMemoryCache()
    for cache in (first, first, InMemoryCache()):
        await graph.ainvoke({"log": []}, private.with_cache({}, cache))

    expect(len(runs), 2)


@contract("langgraph", "a graph's conditional edges can be replaced, in its subgraphs too")
async def routers_can_be_replaced() -> None:
    called: list[str] = []
    builder: Any = StateGraph(_Log).add_node("node", _ran).add_edge(START, "node")
    inner = builder.add_conditional_edges("node", lambda _: called.append("original")).compile()
    graph = private.replace_routers(_graph_of(inner, InMemorySaver()), lambda _: called.append("replacement"))
    await graph.aupdate_state(private.with_configurable(_THREAD, {"checkpoint_ns": "node"}), {"log": []}, "node")

    expect(called, ["replacement"])


@contract("langgraph", "a command's writes are stored beside the checkpoint, and one of them may change nothing")
def commands_can_be_marked() -> None:
    saver: Any = InMemorySaver()
    graph = _graph_of(_ran, saver)
    graph.invoke({"log": []}, _THREAD)
    mark = private.silent_write("mark")

    expect(graph.invoke(Command(update=[("log", ["told"]), mark]), _THREAD), {"log": ["ran", "told"]})
    expect(private.command_writes(saver.get_tuple(_THREAD)), [("log", ["told"]), mark])


@contract("langgraph", "a message keeps its id, and is stored again only in a snapshot")
def messages_are_stored_as_deltas() -> None:
    saver: Any = InMemorySaver()
    graph = _chat_graph(saver, snapshot_frequency=3)

    ids = [message.id for message in graph.invoke({"messages": [HumanMessage("a")]}, _THREAD)["messages"]]
    expect([bool(each) for each in ids], [True, True])
    expect([message.id for message in graph.get_state(_THREAD).values["messages"]], ids)
    expect("messages" in saver.get(_THREAD)["channel_values"], False)

    graph.invoke({"messages": [HumanMessage("c")]}, _THREAD)
    stored = [saved.checkpoint["channel_values"].get("messages") for saved in saver.list(_THREAD)]
    expect(any(private.is_delta_snapshot(value) for value in stored), True)


@contract("langgraph", "a checkpoint names the channels that it leaves to its ancestors, and can take their snapshots")
async def deltas_become_snapshots() -> None:
    saver: Any = InMemorySaver()
    graph = _chat_graph(saver, snapshot_frequency=100)
    messages = (await graph.ainvoke({"messages": [HumanMessage("a")]}, _THREAD))["messages"]

    saved = saver.get_tuple(_THREAD)
    expect(list(saved.metadata[private.DELTA_COUNTERS]), ["messages"])
    snapshot = (await private.replayed_values(graph, saved))["messages"]
    expect(graph.channels["messages"].from_checkpoint(snapshot).get(), messages)


@contract("langgraph", "a task's config says where in which subgraph it runs")
def tasks_have_addresses() -> None:
    saver: Any = InMemorySaver()
    seen: list[RunnableConfig] = []
    subgraph = _graph_of(lambda _: seen.append(get_config()))
    _graph_of(subgraph, saver).invoke({"log": []}, _THREAD)

    address = private.task_address(seen[0])
    outer_id, inner_id = address.enclosing_task_ids
    expect((address.task_id, address.checkpoint_ns), (inner_id, f"node:{outer_id}"))
    expect(address.subgraph_checkpoint_ids, [address.checkpoint_id])
    inner = {"thread_id": "contract", "checkpoint_ns": address.checkpoint_ns, "checkpoint_id": address.checkpoint_id}
    expect({task_id for task_id, _, _ in saver.get_tuple({"configurable": inner}).pending_writes}, {inner_id})
    expect((private.is_nested(seen[0]), private.is_nested(_THREAD)), (True, False))


@contract("langgraph", "a config can be merged with the ambient one")
def configs_merge() -> None:
    merging: Any = RunnableLambda(lambda _: private.merge_with_ambient({"run_name": "inner"}))
    merged = merging.invoke(None, _THREAD)
    expect((merged["run_name"], merged["configurable"]["thread_id"]), ("inner", "contract"))


@contract("langgraph", "input can be marked as new, though its run id is the last run's")
def input_is_new() -> None:
    graph = _graph_of(_ran, InMemorySaver())
    config = private.as_new_turn({**_THREAD, "metadata": {"run_id": "same"}})
    graph.invoke({"log": [1]}, config)
    expect(graph.invoke({"log": [2]}, config)["log"], [1, "ran", 2, "ran"])


@contract("langgraph", "a tool's subgraph can be given a stream writer, needs no saver, and can be kept from draining")
def subgraphs_inherit_a_tools_config() -> None:
    control = RunControl()
    written: list[Any] = []

    def inner(state: Any) -> None:
        get_stream_writer()(get_runtime().control is control)

    def outer(state: Any) -> None:
        config = private.for_tool(private.with_stream_writer(get_config(), written.append))
        _graph_of(inner, False).invoke(state, config)
        _graph_of(inner, False).invoke(state, private.without_draining(config))

    _graph_of(outer, InMemorySaver()).invoke({"log": []}, _THREAD, durability="sync", control=control)
    expect(written, [True, False])


@contract("langgraph", "a checkpoint shows which nodes an edge or a Send has made due")
def due_nodes_are_visible() -> None:
    saver: Any = InMemorySaver()
    builder = StateGraph(_Log).add_edge(START, "edge").add_conditional_edges(START, lambda state: Send("sent", state))
    builder.add_node("edge", lambda state: {"log": ["edge"]}).add_node("sent", lambda state: {"log": ["sent"]})
    graph: Any = builder.compile(checkpointer=saver)

    graph.invoke({"log": []}, _THREAD, interrupt_before="*")
    expect(private.due_nodes(saver.get_tuple(_THREAD)), {"edge", "sent"})
    expect(private.is_unfinished(saver.get_tuple(_THREAD), graph.trigger_to_nodes), True)
    graph.invoke(None, _THREAD)
    expect(private.is_unfinished(saver.get_tuple(_THREAD), graph.trigger_to_nodes), False)


@contract("langgraph", "the saver learns which task ends its step, and commits before a @task starts")
async def task_results_are_watched() -> None:
    seen: list[Any] = []

    class Saver(InMemorySaver, task_results.Committer):
        def put_writes(self, config: RunnableConfig, writes: Any, task_id: str, task_path: str = "") -> None:
            seen.append(task_results.ends_its_step())

        async def commit_results(self) -> None:
            seen.append("commit")

    @task
    def work() -> None:
        seen.append("work")

    def work_twice(_: Any) -> None:
        work().result()
        work().result()

    task_results.install()
    graph = _graph_of(work_twice, Saver())
    await graph.ainvoke({"log": []}, _THREAD, durability="sync")
    expect(seen, [True, "commit", "work", False, "commit", "work", False, True])
    seen.clear()
    graph.invoke({"log": []}, _THREAD, durability="sync")
    expect(seen, [True, "work", False, "work", False, True])


@contract("langgraph", "an interrupt is stored under the channel __interrupt__")
def interrupts_are_writes() -> None:
    saver: Any = InMemorySaver()
    _graph_of(lambda _: interrupt("why"), saver).invoke({"log": []}, _THREAD)
    expect([channel for _, channel, _ in saver.get_tuple(_THREAD).pending_writes], ["__interrupt__"])


@contract("langgraph", "the ids of checkpoints can be kept in order, whatever the clock says")
def checkpoint_ids_can_be_replaced() -> None:
    checkpoint_ids.install()
    saver: Any = InMemorySaver()
    saver.treadle_checkpoint_ids = checkpoint_ids.CheckpointIds()
    saver.treadle_checkpoint_ids.stay_after(_FAR_FUTURE_ID)
    graph = _graph_of(_ran, saver)

    graph.invoke({"log": []}, _THREAD)
    with checkpoint_ids.taken_from(saver.treadle_checkpoint_ids):
        graph.update_state(_THREAD, {"log": ["updated"]})

    ids = [saved.checkpoint["id"] for saved in saver.list(_THREAD)]
    expect([each > _FAR_FUTURE_ID and UUID(each).version == 6 for each in ids], [True] * 4)


@contract("langgraph", "a compiled graph can be copied whole")
def graphs_can_be_copied() -> None:
    graph = _graph_of(lambda _: {"count": 1}, state=_Count)
    copied: Any = private.copy_graph(graph, CompiledStateGraph)
    expect([name for name, value in vars(graph).items() if name[:2] != "__" and getattr(copied, name) != value], [])
    expect(copied.invoke(_Count(), version="v2").value, _Count(1))


@contract("langgraph", "a node's function can be wrapped")
async def nodes_can_be_wrapped() -> None:
    async def wrapper(function: Any, state: Any) -> Any:
        return {"log": ["wrapped", await function(state)]}

    async def run_sync(function: Any, state: Any) -> Any:
        return function(state)

    builder = StateGraph(_Log).add_node("node", _ran).add_edge(START, "node")
    private.wrap_node(builder.nodes["node"].runnable, wrapper, run_sync)
    graph: Any = builder.compile()
    expect(await graph.ainvoke({"log": []}), {"log": ["wrapped", {"log": ["ran"]}]})


@contract("langgraph", "a Command gives the fields of its update")
def commands_give_their_updates() -> None:
    for update in ({"count": 1}, [("count", 1)], _Count(1)):
        expect(private.update_of(Command(update=update)), {"count": 1})
    expect(private.update_of(Command()), {})
