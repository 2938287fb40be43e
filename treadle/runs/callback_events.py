"""The stream mode `events`, which has what LangChain's `astream_events` reports of a graph."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from langchain_core.runnables import RunnableConfig, RunnableLambda
from langgraph.constants import TAG_HIDDEN

from treadle.host.execution import Invocation

MODE = "events"


async def run_with_events(
    run: Callable[[Invocation], Awaitable[Any]], invocation: Invocation, emit: Callable[[Any], None]
) -> None:
    """Call `run` with an invocation whose callbacks report to `emit`.

    LangChain gives out such callbacks only to a runnable. So one is put around the run, and left out of the events.
    """

    async def run_observed(_: None, config: RunnableConfig) -> None:
        await run(replace(invocation, config={**invocation.config, "callbacks": config["callbacks"]}))

    outer: RunnableConfig = {"callbacks": invocation.config.get("callbacks")}
    async for event in RunnableLambda(run_observed).astream_events(None, outer):
        if event["parent_ids"] and TAG_HIDDEN not in event.get("tags", ()):
            emit((MODE, {**event, "parent_ids": event["parent_ids"][1:]}))
