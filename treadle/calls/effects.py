"""The guard's last steps: not already done, run, recorded."""

import asyncio
import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import psycopg
from langchain_core.tools import ToolException
from langgraph.errors import GraphDrained, GraphInterrupt

from treadle.calls import refusals, saga, unfinished, values
from treadle.calls.attempt import ToolAttempt, ToolTimeoutError
from treadle.calls.call import ClearedCall, GuardedCall
from treadle.state.effects import Later
from treadle.store import approvals, background, ledger, outage, outcomes, schedules, transaction
from treadle.store.connection import Connection
from treadle.store.database import translate
from treadle.store.ledger import Claim, LedgerEntry, Outcome

_late_recordings: set[asyncio.Task[Any]] = set()
"""The event loop keeps only weak references to tasks."""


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
        return await _run_in_transaction(cleared)
    if policy.effect or cleared.approver or cleared.call.is_background_job:
        return await _run_in_ledger(cleared)
    attempt = ToolAttempt(cleared)
    attempt.start()
    try:
        await attempt.wait()
    finally:
        cleared.call.scope.is_in_doubt |= attempt.scope.is_in_doubt
    return attempt.result()


def replay(call: GuardedCall, entry: LedgerEntry) -> Any:
    """Return the recorded result of a call, or raise what the ledger says instead."""
    note_outcome(call, entry)
    recorded = unfinished.recorded_result(entry, call.tool_call)
    if recorded:
        return call.invoker.from_message(recorded)
    if entry.result is not None or entry.outcome == "succeeded":
        return call.invoker.load(entry.result)
    raise refusals.from_ledger(entry)


def note_outcome(call: GuardedCall, entry: LedgerEntry) -> None:
    """Note on a call what the ledger knows of its effect."""
    if call.signature and not call.signature.policy.effect:
        return
    if call.is_background_job and entry.stage == "queued":
        call.effect = None
    elif entry.stage == "waiting" or (entry.stage and not call.is_background_job):
        call.effect = "succeeded"  # Its part in the turn has.
    elif entry.outcome in ("running", "unknown"):
        call.effect = "unknown"
    else:
        call.effect = entry.outcome


async def _queue_in_background(cleared: ClearedCall) -> Any:
    """Enter a call in the ledger together with its schedule, and tell its caller that it has started."""
    call = cleared.call
    execution = call.execution
    if await outcomes.count_in_background(execution.database, execution.caller.user_id) >= background.MAX_PER_USER:
        raise refusals.CallRefusedError(
            f"Not run: the user has {background.MAX_PER_USER} calls in the background, which is the limit. "
            "They can cancel one, or wait."
        )
    claim = cleared.claim("queued")
    owner = call.stored_owner().dumps()
    data = {"given": values.show(call.given)}

    async def queue(connection: Connection) -> bool:
        async with connection.transaction():
            await schedules.lock_thread(connection, execution.thread_id, execution.caller.user_id)
            if not await _claim(connection, cleared, claim, again=()):
                return False
            await schedules.set_due(connection, "background", call.key, execution.thread_id, owner=owner, data=data)
            return True

    if not await execution.lease.finish(execution.database.run(queue)):
        return await _replay_stored(call)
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
            return await _claim(connection, cleared, claim, again)

    if not await execution.lease.finish(execution.database.run(start)):
        return await _replay_stored(call)

    was_unknown = call.effect == "unknown"
    if policy.effect:
        call.effect = "unknown"
    attempt.start()
    try:
        await attempt.wait()
    except BaseException as error:
        if attempt.never_began:
            await execution.lease.finish(_record_never_began(call, claim, was_unknown))
            raise
        has_timed_out = isinstance(error, ToolTimeoutError)
        late = asyncio.create_task(_record(cleared, attempt, claim, was_unknown, has_timed_out=has_timed_out))
        _late_recordings.add(late)
        late.add_done_callback(_forget)
        if has_timed_out:
            ending: Outcome = "failed" if policy.background and not policy.effect else "unknown"
            await execution.database.run(lambda connection: claim.finish(connection, ending))
        raise
    finally:
        call.scope.is_in_doubt |= attempt.scope.is_in_doubt
    outcome = await execution.lease.finish(_record(cleared, attempt, claim, was_unknown))
    if policy.effect:
        call.effect = outcome
    if outcome == "succeeded" and attempt.returned.later:
        return _waiting_result(call, attempt.returned.later)
    return attempt.result()


def _waiting_result(call: GuardedCall, later: Later) -> Any:
    return call.invoker.from_message(unfinished.result(call.tool_call, call.key, "waiting", later.message))


async def _claim(connection: Connection, cleared: ClearedCall, claim: Claim, again: Sequence[Outcome]) -> bool:
    """Enter a call in the ledger, and close its approval, in the caller's transaction.

    This is the moment at which an effect starts: a decision that commits first holds, and a later one is refused.
    """
    is_claimed = await claim.write(connection, again=again)
    if is_claimed:
        await _close_approval(connection, cleared)
    return is_claimed


async def _close_approval(connection: Connection, cleared: ClearedCall) -> None:
    if cleared.approval and not await approvals.close(connection, cleared.approval, "approved"):
        raise cleared.call.overtaken()


async def _record(
    cleared: ClearedCall, attempt: ToolAttempt, claim: Claim, was_unknown: bool, *, has_timed_out: bool = False
) -> Outcome | None:
    """Enter the outcome, whenever it comes. `was_unknown` says that an earlier attempt may have taken effect."""
    call = cleared.call
    await asyncio.wait([attempt.work])
    outcome, result = _read_outcome(cleared, attempt, was_unknown)
    is_known_effect = cleared.arguments.signature.policy.effect and outcome != "unknown" and not attempt.returned.later
    may_be_news = is_known_effect and (has_timed_out or call.is_background_job)

    async def work(connection: Connection) -> None:
        if outcome is None:
            await _release(connection, cleared, claim)
        elif may_be_news:
            await _finish_and_tell(connection, attempt, claim, outcome, result)
        else:
            await _finish(connection, attempt, claim, outcome, result)

    await call.execution.database.run(work)
    return outcome


async def _finish_and_tell(
    connection: Connection, attempt: ToolAttempt, claim: Claim, outcome: Outcome, result: bytes | None
) -> None:
    """Enter an outcome, and tell the thread if that has heard otherwise, after a timeout or a cancel."""
    async with connection.transaction():
        before = await outcomes.lock(connection, claim.key)
        has_changed = await _finish(connection, attempt, claim, outcome, result)
        if has_changed and not await schedules.exists(connection, "background", claim.key):
            text = outcomes.describe_finding(claim.tool, outcome, attempt.returned.value)
            await outcomes.tell(connection, before, outcome, text)


def _read_outcome(cleared: ClearedCall, attempt: ToolAttempt, was_unknown: bool) -> tuple[Outcome | None, bytes | None]:
    """Return an attempt's outcome and its result. A call that has paused, and so will run again, has neither."""
    invoker = cleared.call.invoker
    is_effect = bool(cleared.arguments.signature.policy.effect)
    outcome: Outcome = "failed"
    result = None
    try:
        succeeded, result = invoker.dump(attempt.result())
        if succeeded:
            outcome = "succeeded"
    except ToolException as error:
        result = invoker.dump_error(error)
    except Exception as error:
        if is_effect:
            return "unknown", None  # Only the tool's own word can say that no effect took place.
        if isinstance(error, GraphInterrupt | GraphDrained):
            return None, None

    if is_effect and outcome == "failed" and (was_unknown or attempt.scope.is_in_doubt):
        return "unknown", None
    return outcome, result


async def _finish(
    connection: Connection, attempt: ToolAttempt, claim: Claim, outcome: Outcome, result: bytes | None
) -> bool:
    if outcome != "succeeded":
        return await claim.finish(connection, outcome, result)
    if attempt.returned.later:
        return await claim.wait(connection, attempt.returned.later)
    return await claim.finish(connection, outcome, result, attempt.returned.value)


async def _record_never_began(call: GuardedCall, claim: Claim, was_unknown: bool) -> None:
    outcome: Outcome = "failed"
    if was_unknown:
        outcome = "unknown"
    await call.execution.database.run(lambda connection: claim.finish(connection, outcome))
    if call.effect:
        call.effect = outcome


async def _release(connection: Connection, cleared: ClearedCall, claim: Claim) -> None:
    async with connection.transaction():
        await claim.release(connection)
        if cleared.approval:
            await approvals.note_pause(connection, cleared.approval)


def _forget(late: asyncio.Task[Any]) -> None:
    _late_recordings.discard(late)
    with contextlib.suppress(asyncio.CancelledError):
        late.exception()  # With the database down, the row stays unknown, which is true enough.


async def _run_in_transaction(cleared: ClearedCall) -> Any:
    call = cleared.call
    claim = cleared.claim()
    try:
        with _outage_as_failure():
            is_claimed, returned = await _transact(cleared, claim)
    except Exception as error:
        if call.decision_has_changed:
            raise
        if not await _record_rollback(cleared, claim, error):
            return await _replay_stored(call)
        if isinstance(error, ToolTimeoutError):
            raise ToolTimeoutError(f"{error} Its changes were rolled back.") from None
        raise
    if not is_claimed:
        return await _replay_stored(call)
    if call.effect != "succeeded":
        await _record_rollback(cleared, claim)
        return call.invoker.without_updates(returned)
    return returned


@contextlib.contextmanager
def _outage_as_failure() -> Iterator[None]:
    """Make an outage a failure that a model can be told of. A stock ToolNode would end the run on psycopg's error."""
    try:
        yield
    except psycopg.Error as error:
        if not outage.is_shown_by(error):
            raise
        raise ToolException("The database was unavailable, so this call's changes were rolled back.") from error


async def _transact(cleared: ClearedCall, claim: Claim) -> tuple[bool, Any]:
    """Run the tool, and commit if it succeeds. Return whether the call could be claimed, and what the tool returned."""
    call = cleared.call
    execution = call.execution
    if call.scope.transaction:
        beginning = transaction.begin_within(call.scope.transaction, execution.database, execution.lease)
    else:
        beginning = transaction.begin(execution.database, execution.lease)

    async with beginning as opened:
        try:
            if cleared.approval:
                await approvals.keep_open(opened.connection)
            if not await claim.write(opened.connection, again=["failed"]):
                return False, None
        except psycopg.Error as error:
            raise translate(error) from error
        attempt = ToolAttempt(cleared, opened)
        attempt.start()
        opened.add_user(attempt.work)
        await attempt.wait()
        returned = attempt.result()
        succeeded, result = call.invoker.dump(returned)
        if succeeded:
            opened.check_is_usable()
            # Nothing has happened until the commit, so a decision can change until now.
            await _close_approval(opened.connection, cleared)
            call.effect = "unknown"
            await opened.commit(lambda connection: _finish(connection, attempt, claim, "succeeded", result))
            call.effect = "succeeded"
            if attempt.returned.later:
                returned = _waiting_result(call, attempt.returned.later)
        return True, returned


async def _record_rollback(cleared: ClearedCall, claim: Claim, error: Exception | None = None) -> bool:
    """Record the failure. Return False if the connection broke only after the commit had gone through."""
    another = replace(claim)  # It has a new attempt id, so it cannot overwrite the first attempt's success.
    result = None
    if isinstance(error, ToolException):
        result = cleared.call.invoker.dump_error(error)

    async def work(connection: Connection) -> bool:
        async with connection.transaction():
            if not await _claim(connection, cleared, another, ["failed"]):
                return False
            return await another.finish(connection, "failed", result)

    is_recorded = await cleared.call.execution.database.run(work)
    if is_recorded:
        cleared.call.effect = "failed"
    return is_recorded


async def _replay_stored(call: GuardedCall) -> Any:
    entry = await ledger.find(call.execution.database, call.key)
    assert entry, "the claim has just conflicted with it"
    return replay(call, entry)
