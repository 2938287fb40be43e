"""Closing an unfinished turn before a new one begins.

It happens before the run: on new input LangGraph discards the results of calls that had finished.
"""

import logging
from typing import Any

from langchain_core.messages import AnyMessage, HumanMessage, ToolCall
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.graph import END, START
from langgraph.types import Command, StateSnapshot

from treadle.calls.toolbox import Toolbox
from treadle.errors import TreadleError
from treadle.graph.calls import results
from treadle.graph.calls.results import Output
from treadle.host import interrupts
from treadle.host.adapter import Ending
from treadle.host.checkpoints import Graph, at_latest
from treadle.host.execution import Execution
from treadle.state.messages import error_result, last_reply, new_id, unanswered_calls
from treadle.store import audit

log = logging.getLogger("treadle.graph")


async def close_turn(
    run: Execution, toolbox: Toolbox, config: RunnableConfig, saved: CheckpointTuple, ending: Ending
) -> RunnableConfig:
    """Store a result for every call that lacks one, and return the config to go on from."""
    graph = run.graph
    branching = "checkpoint_id" in config["configurable"]
    snapshot = await (graph.aget_state(config) if branching else _keeping_finished(graph, config, saved))
    history: list[AnyMessage] = snapshot.values.get("messages", [])
    added: list[AnyMessage] = []
    if not branching and (accepted := saved.checkpoint["channel_values"].get(START)):
        # The last run stored its input and stopped before applying it. A branch from here replaces it.
        applied = {message.id for message in history}
        added = [message for message in accepted["messages"] if message.id not in applied]

    writes: list[tuple[str, Any]] = []
    for output in await open_results(run, toolbox, snapshot, [*history, *added]):
        added.append(output.message)
        try:
            output.try_updates(graph.channels, snapshot.values)
            writes += [write for update in output.updates for write in update.items()]
        except Exception:
            log.exception("Dropping a recorded update, which the state's reducers refuse")
    if not added:
        return config
    await graph.aupdate_state(config, Command(update=[*writes, ("messages", added)]), as_node="tools")
    return at_latest(config)


async def open_results(
    run: Execution, toolbox: Toolbox, snapshot: StateSnapshot, messages: list[AnyMessage], *, record: bool = True
) -> list[Output]:
    """A true result for each call that has none. Unless `record`, the ledger is only read."""
    reply, _ = last_reply(messages)
    waiting = {question.value["call_id"]: question for question in interrupts.asked(snapshot).values()}
    message_id = reply.id if reply else None
    calls = unanswered_calls(messages)
    return [await _result(run, toolbox, message_id, call, waiting.get(call["id"]), record) for call in calls]


async def with_free_ids(
    graph: Graph, config: RunnableConfig, messages: list[AnyMessage], *, new_turn: bool
) -> list[AnyMessage]:
    """A message replaces the one of its id. A user's may replace only another of theirs, and a new turn's none."""
    history = (await graph.aget_state(config)).values.get("messages", [])
    theirs = {message.id for message in history if isinstance(message, HumanMessage)}
    others = {message.id for message in history} - theirs
    answered = theirs - {history[-1].id} if history else theirs  # sending the last one again is a retry

    def clashes(message: AnyMessage) -> bool:
        begins = new_turn and message is messages[-1]
        return isinstance(message, HumanMessage) and (message.id in others or (begins and message.id in answered))

    return [message.model_copy(update={"id": new_id()}) if clashes(message) else message for message in messages]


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


async def _result(
    run: Execution, toolbox: Toolbox, message_id: str | None, call: ToolCall, question: Any, record: bool
) -> Output:
    claim = run.claim(message_id, call)
    if entry := await audit.find(run.database, claim.key):
        output = results.recorded(call, entry)
        if entry.approver and entry.args != call["args"]:
            output.message.response_metadata["edited_args"] = entry.args
        return output
    if question:
        outcome: audit.Outcome = "expired" if interrupts.expired(question) else "declined"
        if record:
            await claim.refuse(run.database, outcome)
        return Output(results.not_run(call, outcome))
    if (signature := toolbox.get(call["name"])) and signature.policy.effect:
        return Output(error_result(call, "Not run: the turn was interrupted first. It took no effect."))
    return Output(error_result(call, "The turn was interrupted before this call returned a result."))
