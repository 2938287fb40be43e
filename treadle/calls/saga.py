"""`undo_on_failure`: when a tool fails, the effects that it has invoked are undone, the last first."""

import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Literal

from langchain_core.messages import ToolMessage
from langchain_core.tools import ToolException
from langgraph.errors import GraphBubbleUp

from treadle.calls import refusals, review
from treadle.calls.aftercare import Aftercare, describe_undo
from treadle.calls.call import ClearedCall, GuardedCall
from treadle.calls.policy import Policy, policy_of
from treadle.calls.refusals import CallRefusedError
from treadle.errors import DatabaseError, LeaseLostError
from treadle.state.values import clean
from treadle.store import outcomes, sagas
from treadle.store.connection import Connection
from treadle.store.outcomes import EffectRecord
from treadle.store.sagas import Saga

log = logging.getLogger("treadle.tools")

StepState = Literal["undone", "stands", "may stand", "unknown", "next"]


@dataclass(frozen=True)
class Step:
    """One effect of a saga, and how far its undoing has come."""

    record: EffectRecord
    state: StepState
    text: str


@dataclass(frozen=True)
class Report:
    """How a failed saga stands."""

    steps: list[Step]

    @property
    def is_complete(self) -> bool:
        """Whether Treadle has done all that it can."""
        return all(step.state not in ("unknown", "next") for step in self.steps)

    @property
    def outcome(self) -> str:
        """Whether all of it has been undone, as an update says it."""
        if all(step.state == "undone" for step in self.steps):
            return "succeeded"
        return "failed"

    @property
    def text(self) -> str:
        lines = [f"{step.record.as_text}: {step.text}" for step in self.steps]
        if not self.is_complete:
            lines.append("Do not try again yet. An update will say how this has ended.")
        elif self.outcome == "succeeded":
            lines.append("None of its effects stands.")
        return "\n".join(lines)


async def run(cleared: ClearedCall, run_call: Callable[[ClearedCall], Awaitable[Any]]) -> Any:
    """Run a call, and undo its steps if it fails. One that has failed before does not run again."""
    call = cleared.call
    execution = call.execution
    database = execution.database
    saga = await sagas.begin(
        database,
        execution.lease,
        key=call.key,
        tool=call.name,
        call_id=call.card_id,
        background_key=execution.background_key,
        agent=execution.agent,
        owner=call.stored_owner().dumps(),
    )
    if saga.status != "open":
        raise await _undo_now(call, saga, saga.failure)

    try:
        returned = await run_call(cleared)
    except (GraphBubbleUp, LeaseLostError, DatabaseError):
        raise  # The call will run again.
    except Exception as error:
        if call.decision_has_changed:
            raise
        raise await _undo_now(call, saga, _describe_error(call, error)) from error
    succeeded, _ = call.invoker.dump(returned)
    if not succeeded:
        text = returned.text if isinstance(returned, ToolMessage) else f"{call.name} failed."
        raise await _undo_now(call, saga, text)
    given_up = await execution.lease.finish(sagas.note_return(database, execution.lease, call.key))
    if given_up:  # Its lease had lapsed for a while, and a worker took it for dead.
        raise await _undo_now(call, given_up, given_up.failure)
    return returned


async def undo_steps(aftercare: Aftercare, saga: Saga) -> Report:
    """Undo as many steps as can be undone now. It stops at one whose outcome is not known, to keep the order."""
    steps: list[Step] = []
    for record in await outcomes.list_steps(aftercare.database, saga.thread_id, saga.key):
        if steps and steps[-1].state in ("unknown", "next"):
            steps.append(Step(record, "next", "It stands for now, and will be undone after the later steps."))
            continue
        step = await _undo_step(aftercare, record)
        if step:
            steps.append(step)
    return Report(steps)


async def _undo_step(aftercare: Aftercare, record: EffectRecord) -> Step | None:
    """Return None for a step that turns out never to have happened."""
    if record.outcome == "unknown" and record.reconciles and await aftercare.reconcile(record):
        record = await outcomes.find(aftercare.database, record.key) or record
    if record.is_open:
        return Step(record, "unknown", "It is not known yet whether it took effect. If it did, it will be undone.")
    if record.outcome != "succeeded":
        return None
    undo = await aftercare.undo(record)
    if undo is None:
        return None  # Its user has been erased.
    if undo.outcome == "running":
        return Step(record, "next", "It is being undone.")
    states: dict[str, StepState] = {"succeeded": "undone", "failed": "stands", "unknown": "may stand"}
    return Step(record, states[undo.outcome], describe_undo(undo.outcome, undo.value, undo.note, undo.key))


async def _undo_now(call: GuardedCall, saga: Saga, failure: str) -> CallRefusedError:
    """Undo a failed call's steps, and return the error that says exactly what stands. A worker does what is left."""
    execution = call.execution
    database = execution.database
    await execution.lease.finish(sagas.fail(database, execution.lease, saga.key, clean(failure)))

    def find_policy(record: EffectRecord) -> Policy:
        if record.key in execution.step_policies:
            return execution.step_policies[record.key]  # type: ignore[no-any-return]
        origin = record.origin
        tool = review.find_tool(
            execution.graph, record.tool, origin.tool_reference, is_made_per_run=execution.is_made_per_run
        )
        return policy_of(tool)

    aftercare = Aftercare(database, execution.limits, call.invoker.loop, execution.caller, find_policy)
    report = await undo_steps(aftercare, saga)

    async def end_or_hand_over(connection: Connection) -> None:
        async with connection.transaction():
            if report.is_complete:
                await sagas.end(connection, saga)
            else:
                await sagas.reopen(connection, [saga.key], execution.agent, call.stored_owner().dumps())

    await database.run(end_or_hand_over)
    if call.effect == "unknown":
        call.task.refusals.append(report.text)  # The report of its unknown outcome takes this error's place.
    return CallRefusedError(f"{failure}\n\n{report.text}")


def _describe_error(call: GuardedCall, error: Exception) -> str:
    metadata = error.metadata if isinstance(error, CallRefusedError) else {}
    if metadata.get("outcome") == "unknown" and metadata.get("reference") != call.key:
        return f"{call.name} stopped, because one of its steps gave no answer."  # The report says what is known now.
    if isinstance(error, ToolException):
        return str(error) or f"{call.name} failed."
    log.error("Tool %s raised an exception (reference %s)", call.name, call.key, exc_info=error)
    return str(refusals.internal_error(call.name, call.key))  # The exception's own text may hold a password.
