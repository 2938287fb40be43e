"""`agent.graph`: a compiled LangGraph graph whose every run keeps Treadle's promises."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Sequence
from functools import partial
from typing import Any, Self

from langchain_core.runnables import RunnableConfig
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import StateUpdate

from treadle import loops
from treadle.graph import admission
from treadle.graph.build import Graph
from treadle.graph.runner import Request, Runner


class AgentGraph(CompiledStateGraph[Any, Any, Any, Any]):
    """`invoke`, `batch` and `astream_events` all come down to `stream` or `astream`.

    The state methods take no context, and so check no owner: they are the operator's.
    """

    runner: Runner

    @classmethod
    def over(cls, graph: Graph, runner: Runner) -> Self:
        guarded = object.__new__(cls)
        vars(guarded).update(vars(graph), runner=runner, checkpointer=runner.saver)
        return guarded

    def copy(self, update: dict[str, Any] | None = None) -> Self:
        copied = object.__new__(type(self))
        vars(copied).update(vars(self) | (update or {}))
        return copied

    def admit(
        self, input: Any, config: RunnableConfig | None, tool_loop: asyncio.AbstractEventLoop, **options: Any
    ) -> Request:
        checked = admission.config(self.config, config)
        context = admission.context(options.pop("context", None), self.context_schema)  # type: ignore[arg-type]
        return Request(admission.run_input(input, self.runner.limits), checked, context, tool_loop, options)

    def stream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Iterator[Any]:
        request = self.admit(input, config, loops.tool_loop(), **options)
        return loops.stream(partial(self.runner.run, self, request))

    def astream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> AsyncIterator[Any]:
        request = self.admit(input, config, loops.callers_loop(), **options)
        return loops.astream(partial(self.runner.run, self, request))

    def bulk_update_state(self, config: RunnableConfig, supersteps: Sequence[Sequence[Any]]) -> RunnableConfig:
        return loops.call(self.abulk_update_state(config, supersteps))

    async def abulk_update_state(self, config: RunnableConfig, supersteps: Sequence[Sequence[Any]]) -> RunnableConfig:
        def checked(values: Any, *rest: Any) -> StateUpdate:
            is_state = isinstance(values, dict)
            return StateUpdate(admission.state_update(values, self.runner.limits) if is_state else values, *rest)

        steps = [[checked(*update) for update in step] for step in supersteps]
        return await loops.acall(self.runner.update(self, admission.config(self.config, config), steps))
