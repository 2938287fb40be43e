"""Running a tool with `effect="transaction"`, whose writes commit together with its row in the ledger."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import psycopg
from langchain_core.tools import ToolException

from treadle.calls import recording, replays, unfinished
from treadle.calls.attempt import ToolAttempt, ToolTimeoutError
from treadle.calls.call import ClearedCall
from treadle.calls.returned import Returned
from treadle.store import approvals, outage, transaction
from treadle.store.connection import Connection
from treadle.store.database import translate
from treadle.store.ledger import Claim


async def run(cleared: ClearedCall) -> Any:
    """Run a cleared call, or return the result that the ledger has for it."""
    call = cleared.call
    claim = cleared.claim()
    try:
        with _outage_as_failure():
            is_claimed, returned = await _transact(cleared, claim)
    except Exception as error:
        if call.decision_has_changed:
            raise
        if not await _record_rollback(cleared, claim, error):
            return await replays.replay_stored(call)
        if isinstance(error, ToolTimeoutError):
            raise ToolTimeoutError(f"{error} Its changes were rolled back.") from None
        raise
    if not is_claimed:
        return await replays.replay_stored(call)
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
        opened.add_tool(attempt.work)
        await attempt.wait()
        returned = attempt.result()
        succeeded, result = call.invoker.dump(returned)
        if succeeded:
            opened.check_is_usable()
            # Nothing has happened until the commit, so a decision can change until now.
            await recording.close_approval(opened.connection, cleared)
            call.effect = "unknown"
            await opened.commit(lambda connection: _record_success(connection, claim, attempt.returned, result))
            call.effect = "succeeded"
            if attempt.returned.later:
                returned = unfinished.waiting_result(call, attempt.returned.later)
        return True, returned


async def _record_success(connection: Connection, claim: Claim, returned: Returned, result: bytes | None) -> bool:
    if returned.later:
        return await claim.wait(connection, returned.later)
    return await claim.finish(connection, "succeeded", result, returned.value)


async def _record_rollback(cleared: ClearedCall, claim: Claim, error: Exception | None = None) -> bool:
    """Record the failure. Return False if the connection broke only after the commit had gone through."""
    another = replace(claim)  # It has a new attempt id, so it cannot overwrite the first attempt's success.
    result = None
    if isinstance(error, ToolException):
        result = cleared.call.invoker.dump_error(error)

    async def work(connection: Connection) -> bool:
        async with connection.transaction():
            if not await recording.write_claim(connection, cleared, another, ["failed"]):
                return False
            return await another.finish(connection, "failed", result)

    is_recorded = await cleared.call.execution.database.run(work)
    if is_recorded:
        cleared.call.effect = "failed"
    return is_recorded
