"""`agent.graph`: a compiled LangGraph graph whose every run goes through the host."""

from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

from langchain_core.runnables import RunnableConfig
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import StateUpdate

from treadle import loops
from treadle.host.adapter import HostedGraph
from treadle.host.host import Host
from treadle.host.validation import check_config


class AgentGraph(CompiledStateGraph[Any, Any, Any, Any]):
    """LangGraph's interface to a hosted graph. `invoke`, `batch` and `astream_events` all call `stream` or `astream`.

    The state methods take no context, and so check no owner: they are the operator's.
    """

    _host: Host
    _hosted: HostedGraph

    @classmethod
    def wrap(cls, host: Host, hosted: HostedGraph) -> Self:
        wrapper = object.__new__(cls)
        vars(wrapper).update(vars(hosted.graph), _host=host, _hosted=hosted, checkpointer=host.saver)
        return wrapper

    def copy(self, update: dict[str, Any] | None = None) -> Self:
        copied = object.__new__(type(self))
        vars(copied).update(vars(self) | (update or {}))
        copied._hosted = replace(self._hosted, graph=copied)  # The host must see the copy's own config.
        return copied

    def stream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Iterator[Any]:
        invocation = self._hosted.check_invocation(input, config, loops.tool_loop(), **options)
        return loops.stream(partial(self._host.run, self._hosted, invocation))

    def astream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> AsyncIterator[Any]:
        invocation = self._hosted.check_invocation(input, config, loops.callers_loop(), **options)
        return loops.astream(partial(self._host.run, self._hosted, invocation))

    def bulk_update_state(self, config: RunnableConfig, supersteps: Sequence[Sequence[Any]]) -> RunnableConfig:
        return loops.call(self.abulk_update_state(config, supersteps))

    async def abulk_update_state(self, config: RunnableConfig, supersteps: Sequence[Sequence[Any]]) -> RunnableConfig:
        steps = [[self._check_update(*update) for update in step] for step in supersteps]
        return await loops.acall(self._host.update_state(self._hosted, check_config(self.config, config), steps))

    def _check_update(self, values: Any, *rest: Any) -> StateUpdate:
        if isinstance(values, dict):
            values = self._hosted.adapter.check_update(values)
        return StateUpdate(values, *rest)
