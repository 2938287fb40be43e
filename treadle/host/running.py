"""Running a graph on a prepared invocation, and passing on what it streams."""

import asyncio
import contextlib
from typing import Any

from langchain_core.runnables import RunnableConfig

from treadle import private
from treadle.host import breakpoints, delivery, missing_context, pauses
from treadle.host.adapter import HostedGraph
from treadle.host.checkpoints import at_latest, fields_of
from treadle.host.execution import Execution, Invocation
from treadle.host.stream import OutputStream


async def execute(hosted: HostedGraph, execution: Execution, invocation: Invocation, stream: OutputStream) -> None:
    """Run the graph, and leave its status on the lease."""
    context = None
    if not invocation.only_keeps_input:
        context = hosted.adapter.build_context(execution.graph, execution.caller, invocation.context)
    options: Any = invocation.options | {
        "stream_mode": stream.modes,
        "context": context,
        "durability": "sync",  # Anything less can repeat an effect, or lose the turn, after a crash.
    }
    if invocation.streams_only_output:
        options["output_keys"] = execution.graph.output_channels
    config = invocation.config
    if hosted.is_plain:  # A subgraph would use its own cache, which all users share.
        config = private.with_cache(config, execution.graph.cache)
    lease = execution.lease
    lease.status = "idle"
    try:
        chunks: Any = execution.graph.astream(invocation.input, config, **options)
        async with hosted.adapter.executing(execution, invocation.config), contextlib.aclosing(chunks):
            async for chunk in chunks:
                if stream.is_pause(chunk):
                    # Its reader may answer at once, so let the write of the pause begin, and wait for it.
                    await asyncio.sleep(0)
                    await lease.settled()
                stream.send(chunk)
                if invocation.drain:
                    await invocation.drain()
        # LangGraph stores nothing when it stops at a breakpoint, so the saver cannot tell.
        if not invocation.only_keeps_input and breakpoints.of_run(execution.graph, options):
            snapshot = await execution.graph.aget_state(at_latest(invocation.config))
            if snapshot.next:
                lease.status = "interrupted"
    except Exception as error:
        lease.status = "error"
        missing_context.explain(error, execution.graph.context_schema, context)
        raise


async def read_values(execution: Execution, config: RunnableConfig) -> Any:
    """Return the thread's state as the stream mode `values` gives it."""
    snapshot = await pauses.without_started(execution.database, await execution.graph.aget_state(at_latest(config)))
    values = await delivery.with_waiting(execution, snapshot.values)
    if snapshot.interrupts:
        return {**fields_of(snapshot._replace(values=values)), "__interrupt__": snapshot.interrupts}
    return values
