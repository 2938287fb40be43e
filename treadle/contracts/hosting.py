"""What Treadle assumes in order to host a graph that it did not build."""

import contextlib
from collections.abc import AsyncIterator
from contextvars import ContextVar
from functools import cache
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import task
from langgraph.graph import START, StateGraph
from langgraph.store.memory import InMemoryStore
from langgraph.types import PregelExecutableTask, Send
from typing_extensions import TypedDict

from treadle import patches, private
from treadle.contracts.checking import contract, expect
from treadle.graph.plain import tasks

_THREAD: RunnableConfig = {"configurable": {"thread_id": "contract"}}
_seen: ContextVar[list[Any] | None] = ContextVar("treadle_contract_tasks", default=None)


class _Count(TypedDict):
    count: int


@contextlib.asynccontextmanager
async def _note_task(running: PregelExecutableTask) -> AsyncIterator[None]:
    config = running.config
    seen = _seen.get()
    if seen is not None:
        state = private.read_state_of_task(config, ["count"])
        seen.append((state, type(private.saver_of_task(config)), private.runtime_of_task(config).context))
    yield


@cache
def _watch_tasks() -> None:
    patches.wrap_tasks(_note_task)


@contract("langgraph", "each node and @task can be wrapped, and its config has the state, the saver and the runtime")
async def tasks_can_be_wrapped() -> None:
    @task
    async def work() -> None:
        """Do nothing."""

    async def node(state: Any) -> None:
        await work()

    builder: Any = StateGraph(_Count).add_node(node).add_conditional_edges(START, lambda _: Send("node", {}))
    seen: list[Any] = []
    _watch_tasks()
    token = _seen.set(seen)
    try:
        await builder.compile(InMemorySaver()).ainvoke({"count": 7}, _THREAD, context="given")
    finally:
        _seen.reset(token)
    expect(seen[1:], [({"count": 7}, InMemorySaver, "given")] * 2)


@contract("langgraph", 'a subgraph that has no saver can be made to run under the durability "sync"')
async def subgraphs_need_no_saver() -> None:
    def graph_of(node: Any, saver: Any) -> Any:
        return StateGraph(_Count).add_node("node", node).add_edge(START, "node").compile(saver)

    tasks.install()
    graph = graph_of(graph_of(lambda _: {"count": 1}, False), InMemorySaver())
    expect(await graph.ainvoke({"count": 0}, _THREAD, durability="sync"), {"count": 1})
    expect(graph.invoke({"count": 0}, _THREAD, durability="sync"), {"count": 1})


@contract("langgraph-sdk", "a factory's ServerRuntime can be made, and only that of a run has a context")
def server_runtimes_can_be_made() -> None:
    store = InMemoryStore()
    of_run = private.server_runtime("threads.create_run", "user", store, "given")
    expect((of_run.ensure_user(), of_run.store, of_run.execution_runtime.context), ("user", store, "given"))
    expect(private.server_runtime("threads.read", None, store, None).execution_runtime, None)
