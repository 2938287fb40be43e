"""Closing an unfinished turn before a new one begins.

It happens before the run: on new input LangGraph discards the results of calls that had finished.
"""

import logging
from typing import Any

from langchain_core.messages import AnyMessage, ToolCall
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.graph import END, START
from langgraph.types import StateSnapshot

from treadle.errors import TreadleError
from treadle.graph.build import Graph
from treadle.graph.calls import approvals, results
from treadle.graph.calls.results import Output
from treadle.graph.run import Run
from treadle.state.messages import error_result, last_reply, unanswered_calls
from treadle.store import audit

log = logging.getLogger("treadle.graph")


async def closing(run: Run, graph: Graph, config: RunnableConfig, saved: CheckpointTuple) -> dict[str, Any]:
    """The state update that goes ahead of the new message: a result for every call that lacks one."""
    branching = "checkpoint_id" in config["configurable"]
    snapshot = await (graph.aget_state(config) if branching else _keeping_finished(graph, config, saved))
    messages: list[AnyMessage] = snapshot.values.get("messages", [])
    update: dict[str, Any] = {"messages": []}
    if not branching and (accepted := saved.checkpoint["channel_values"].get(START)):
        # The last run stored its input and stopped before applying it. A branch from here replaces it.
        applied = {message.id for message in messages}
        update["messages"] = [message for message in accepted["messages"] if message.id not in applied]
        messages = [*messages, *update["messages"]]
    return await with_results(run, update, snapshot, messages)


async def with_results(
    run: Run, update: dict[str, Any], snapshot: StateSnapshot, messages: list[AnyMessage], *, record: bool = True
) -> dict[str, Any]:
    """`update`, with a result for each open call. Unless `record`, the ledger is only read."""
    reply, _ = last_reply(messages)
    waiting = {question.value["call_id"]: question for question in approvals.asked(snapshot).values()}
    for call in unanswered_calls(messages):
        output = await _result(run, reply.id if reply else None, call, waiting.get(call["id"]), record)
        for changes in output.updates:
            update |= {key: value for key, value in changes.items() if key != "messages"}
        update["messages"].append(output.message)
    return update


async def _keeping_finished(graph: Graph, config: RunnableConfig, saved: CheckpointTuple) -> StateSnapshot:
    try:
        snapshot = await graph.aget_state(config)
        if len(snapshot.next) < len(snapshot.tasks):
            await graph.aupdate_state(config, None, as_node=END)
    except TreadleError:
        raise
    except Exception:
        log.exception("Dropping the last step's writes, which the state's reducers refuse")
        return await graph.aget_state(saved.config)
    return snapshot


async def _result(run: Run, message_id: str | None, call: ToolCall, question: Any, record: bool) -> Output:
    claim = run.claim(message_id, call)
    if entry := await audit.find(run.database, claim.key):
        output = results.recorded(call, entry)
        if entry.approver and entry.args != call["args"]:
            output.message.response_metadata["edited_args"] = entry.args
        return output
    if question:
        outcome: audit.Outcome = "expired" if approvals.expired(question) else "declined"
        if record:
            await claim.refuse(run.database, outcome)
        return Output(results.not_run(call, outcome))
    if (signature := run.toolbox.get(call["name"])) and signature.policy.effect:
        return Output(error_result(call, "Not run: the turn was interrupted first. It took no effect."))
    return Output(error_result(call, "The turn was interrupted before this call returned a result."))
