"""What a user may do to their own thread without a run: set its state, or copy it. Main loop only."""

from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.graph import END, START

from treadle.errors import ConflictError
from treadle.graph import repair
from treadle.graph.compiled import AgentGraph
from treadle.graph.model_step import VIEW
from treadle.host import private
from treadle.host.checkpoints import starting_point
from treadle.host.execution import Execution
from treadle.state.context import Context
from treadle.state.messages import new_id
from treadle.store import directory
from treadle.store.directory import Listing
from treadle.store.leases import Lease


async def update_state(agent: AgentGraph, config: RunnableConfig, caller: Context, values: dict[str, Any]) -> Any:
    """Apply `values`, and return the new checkpoint's config. With messages, a run with no input answers them."""
    thread_id = config["configurable"]["thread_id"]
    if (await directory.get(agent._host.database, thread_id, caller.user_id)).status == "busy":
        raise ConflictError(f"Thread {thread_id!r} has a run open. Wait for it, or cancel it, first.")
    values = agent._hosted.adapter.check_update(values)
    async with agent._host.hold(agent._hosted, thread_id, caller) as run:
        graph = run.graph
        saved, config = await starting_point(graph, config)
        if saved and private.is_unfinished(saved, graph.trigger_to_nodes):
            is_branch = "checkpoint_id" in config["configurable"]
            if not (values.get("messages") or is_branch) and (await graph.aget_state(config)).interrupts:
                raise ConflictError("A call is pending, and an update would decline it. Answer it first.")
            config = await agent._hosted.adapter.close_turn(run, config, saved, "message")
        added = await repair.with_free_ids(graph, config, values.get("messages", []), new_turn=False)
        run.lease.status = "idle"
        return await graph.aupdate_state(config, values | {"messages": added}, as_node=START if added else "model")


async def copy(agent: AgentGraph, source: Listing, caller: Context) -> Listing:
    """A new thread with the source's state as it stands, and its pending calls declined.

    Earlier checkpoints are not copied: from those, an effect could run again under the new thread's keys.
    """
    runner = agent._host
    config: RunnableConfig = {"configurable": {"thread_id": source.id}}
    snapshot = await agent.aget_state(config)
    saved, _ = await starting_point(agent, snapshot.config)
    await directory.get(runner.database, source.id, caller.user_id)  # it is still the caller's
    made = await directory.create(runner.database, new_id(), caller.user_id, source.metadata, None, source.title)
    assert made, "a new id is never taken"
    if saved:
        messages = snapshot.values.get("messages", [])
        reading = Execution(runner.database, runner.limits, caller, Lease(source.id), runner.saver, agent)
        closing = await agent._hosted.adapter.results_for_copy(reading, snapshot)
        view = {key: value for key, value in saved.checkpoint["channel_values"].items() if key == VIEW}
        values = snapshot.values | view | {"messages": [*messages, *closing]}
        async with runner.hold(agent._hosted, made.id, caller) as run:
            graph = run.graph
            config = {"configurable": {"thread_id": made.id}}
            await graph.aupdate_state(config, values, as_node="model")
            await graph.aupdate_state(config, None, as_node=END)
    return made
