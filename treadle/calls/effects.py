"""The guard's last steps: not already done, run, recorded."""

from typing import Any

from treadle.calls import recording, refusals, replays, saga, transactional, unfinished, values
from treadle.calls.attempt import ToolAttempt, ToolTimeoutError
from treadle.calls.call import ClearedCall
from treadle.calls.recording import Recorder
from treadle.store import background, outcomes, schedules
from treadle.store.connection import Connection
from treadle.store.ledger import Outcome


async def run_once(cleared: ClearedCall) -> Any:
    """Run a cleared call, or return the result that the ledger has for it."""
    policy = cleared.arguments.signature.policy
    if policy.background and not cleared.call.is_background_job:
        return await _queue_in_background(cleared)
    if policy.undo_on_failure:
        return await saga.run(cleared, _run_now)
    return await _run_now(cleared)


async def _run_now(cleared: ClearedCall) -> Any:
    policy = cleared.arguments.signature.policy
    if policy.effect == "transaction":
        return await transactional.run(cleared)
    if policy.effect or cleared.approver or cleared.call.is_background_job:
        return await _run_in_ledger(cleared)
    attempt = ToolAttempt(cleared)
    attempt.start()
    try:
        await attempt.wait()
    finally:
        cleared.call.scope.is_in_doubt |= attempt.scope.is_in_doubt
    return attempt.result()


async def _queue_in_background(cleared: ClearedCall) -> Any:
    """Enter a call in the ledger together with its schedule, and tell its caller that it has started."""
    call = cleared.call
    execution = call.execution
    claim = cleared.claim("queued")
    owner = call.stored_owner().dumps()
    data = {"given": values.show(call.given)}

    async def queue(connection: Connection) -> bool:
        async with connection.transaction():
            await schedules.lock_thread(connection, execution.thread_id, execution.caller.user_id)
            if not await recording.write_claim(connection, cleared, claim, again=()):
                return False
            if await outcomes.count_in_background(connection, execution.caller.user_id) > background.MAX_PER_USER:
                raise refusals.CallRefusedError(
                    f"Not run: the user has {background.MAX_PER_USER} calls in the background, which is the limit. "
                    "They can cancel one, or wait."
                )
            await schedules.set_due(connection, "background", call.key, execution.thread_id, owner=owner, data=data)
            return True

    if not await execution.lease.finish(execution.database.run(queue)):
        return await replays.replay_stored(call)
    call.effect = "succeeded"
    return call.invoker.from_message(unfinished.result(call.tool_call, call.key, "queued"))


async def _run_in_ledger(cleared: ClearedCall) -> Any:
    call = cleared.call
    execution = call.execution
    policy = cleared.arguments.signature.policy
    claim = cleared.claim()
    attempt = ToolAttempt(cleared)
    again: list[Outcome] = ["running", "unknown", "failed"] if policy.may_repeat else []

    async def start(connection: Connection) -> bool:
        if cleared.approval is None:
            return await claim.write(connection, again=again)
        async with connection.transaction():
            return await recording.write_claim(connection, cleared, claim, again)

    recorder = Recorder(cleared, attempt, claim, was_unknown=call.effect == "unknown")
    if not await recorder.wait_for_claim(execution.database.run(start)):
        return await replays.replay_stored(call)

    if policy.effect:
        call.effect = "unknown"
    attempt.start()
    try:
        await attempt.wait()
    except BaseException as error:
        if attempt.never_began:
            await execution.lease.finish(recorder.record_never_began())
            raise
        has_timed_out = isinstance(error, ToolTimeoutError)
        # With `reconcile=` the model is owed the answer, whether the provider or the tool gives it first.
        recorder.record_late(is_news=has_timed_out or policy.reconcile is not None)
        if has_timed_out:
            ending: Outcome = "failed" if policy.background and not policy.effect else "unknown"
            await execution.database.run(lambda connection: claim.finish(connection, ending))
        raise
    finally:
        call.scope.is_in_doubt |= attempt.scope.is_in_doubt
    outcome = await execution.lease.finish(recorder.record())
    if policy.effect:
        call.effect = outcome
    if outcome == "succeeded" and attempt.returned.later:
        return unfinished.waiting_result(call, attempt.returned.later)
    return attempt.result()
