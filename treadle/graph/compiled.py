"""`agent.graph`: a compiled LangGraph graph whose every run goes through the host."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self, TypeVar

from langchain_core.runnables import RunnableConfig
from langgraph.graph.state import CompiledStateGraph
from langgraph.pregel import Pregel
from langgraph.types import StateSnapshot, StateUpdate

from treadle import loops, private
from treadle.host import pauses
from treadle.host.adapter import HostedGraph
from treadle.host.checkpoints import Graph, read_state, without_schemas
from treadle.host.factory import Access
from treadle.host.host import Host
from treadle.host.validation import check_config

T = TypeVar("T")


class AgentGraph(Pregel[Any, Any, Any, Any]):
    """LangGraph's interface to a hosted graph. `invoke`, `batch` and `astream_events` all call `stream` or `astream`.

    The state methods take no context, and so check no owner: they are the operator's.
    """

    plain_class: ClassVar[type[Graph]] = Pregel

    def __init__(self, *, host: Host, hosted: HostedGraph, **options: Any) -> None:
        super().__init__(**options)
        self.host = host
        self.hosted = replace(hosted, graph=self)  # The host must see a copy's own config.

    @staticmethod
    def wrap(host: Host, hosted: HostedGraph) -> "AgentGraph":
        kind = AgentGraph
        if isinstance(hosted.graph, CompiledStateGraph):
            kind = AgentStateGraph
        return private.copy_graph(hosted.graph, kind, host=host, hosted=hosted, checkpointer=host.saver, store=None)

    def copy(self, update: dict[str, Any] | None = None) -> Self:
        return private.copy_graph(self, type(self), **(update or {}))

    def stream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Iterator[Any]:
        invocation = self.hosted.check_invocation(input, config, loops.tool_loop(), **options)
        return loops.stream(partial(self.host.run, self.hosted, invocation))

    def astream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> AsyncIterator[Any]:
        invocation = self.hosted.check_invocation(input, config, loops.callers_loop(), **options)
        return loops.astream(partial(self.host.run, self.hosted, invocation))

    def get_state(self, config: RunnableConfig, **options: Any) -> StateSnapshot:
        return loops.call(self.aget_state(config, **options))

    async def aget_state(self, config: RunnableConfig, **options: Any) -> StateSnapshot:
        async def read(graph: Graph) -> tuple[StateSnapshot, bool]:
            return await read_state(graph, config, partial(graph.aget_state, **options))

        if self.hosted.factory:
            snapshot, _ = await loops.acall(self._read_made(config, read))
        elif self.hosted.is_plain:
            snapshot, _ = await read_state(self, config, partial(super().aget_state, **options))
        else:
            snapshot = await super().aget_state(config, **options)
        return await pauses.without_started(self.host.database, snapshot)

    def get_state_history(self, config: RunnableConfig, **options: Any) -> Iterator[StateSnapshot]:
        if self.hosted.factory:
            yield from loops.call(self._read_made_history(config, options))
            return
        for snapshot in without_schemas(self).get_state_history(config, **options):
            yield loops.call(pauses.without_started(self.host.database, snapshot))

    async def aget_state_history(self, config: RunnableConfig, **options: Any) -> AsyncIterator[StateSnapshot]:
        if self.hosted.factory:
            for snapshot in await loops.acall(self._read_made_history(config, options)):
                yield snapshot
            return
        async for snapshot in without_schemas(self).aget_state_history(config, **options):
            yield await pauses.without_started(self.host.database, snapshot)

    def bulk_update_state(self, config: RunnableConfig, supersteps: Sequence[Sequence[Any]]) -> RunnableConfig:
        return loops.call(self.abulk_update_state(config, supersteps))

    async def abulk_update_state(self, config: RunnableConfig, supersteps: Sequence[Sequence[Any]]) -> RunnableConfig:
        steps = [[self._check_update(*update) for update in step] for step in supersteps]
        return await loops.acall(self.host.update_state(self.hosted, check_config(self.config, config), steps))

    async def _read_made(self, config: RunnableConfig, read: Callable[[Graph], Awaitable[T]]) -> T:
        """Read from the graph that the factory makes for this thread."""
        async with self.host.open_graph(self.hosted, None, Access("threads.read", config)) as graph:
            return await read(graph)

    async def _read_made_history(self, config: RunnableConfig, options: dict[str, Any]) -> list[StateSnapshot]:
        async def read(graph: Graph) -> list[StateSnapshot]:
            history = without_schemas(graph).aget_state_history(config, **options)
            return [await pauses.without_started(self.host.database, snapshot) async for snapshot in history]

        return await self._read_made(config, read)

    def _check_update(self, values: Any, *rest: Any) -> StateUpdate:
        if isinstance(values, dict):
            values = self.hosted.adapter.check_update(values)
        return StateUpdate(values, *rest)


class AgentStateGraph(AgentGraph, CompiledStateGraph[Any, Any, Any, Any]):
    """A hosted graph that was built as a StateGraph, and not with the functional API."""

    plain_class = CompiledStateGraph
