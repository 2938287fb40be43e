"""Entering a call in the ledger: its claim, and then the outcome of its attempt, whenever that comes."""

import asyncio
import contextlib
from collections.abc import Coroutine, Sequence
from dataclasses import dataclass, replace
from typing import Any

from langchain_core.tools import ToolException
from langgraph.errors import GraphDrained, GraphInterrupt

from treadle.calls.attempt import ToolAttempt
from treadle.calls.call import ClearedCall
from treadle.errors import NotFoundError
from treadle.store import approvals, outcomes, sagas, schedules
from treadle.store.connection import Connection
from treadle.store.ledger import Claim, Outcome

_late_recordings: set[asyncio.Task[Any]] = set()
"""The event loop keeps only weak references to tasks."""


async def write_claim(connection: Connection, cleared: ClearedCall, claim: Claim, again: Sequence[Outcome]) -> bool:
    """Enter a call in the ledger, and close its approval, in the caller's transaction.

    This is the moment at which an effect starts: a decision that commits first holds, and a later one is refused.
    """
    is_claimed = await claim.write(connection, again=again)
    if is_claimed:
        await close_approval(connection, cleared)
    return is_claimed


async def close_approval(connection: Connection, cleared: ClearedCall) -> None:
    """Close a call's approval, if it has one, or raise if the decision has changed."""
    if cleared.approval and not await approvals.close(connection, cleared.approval, "approved"):
        raise cleared.call.overtaken()


@dataclass(frozen=True)
class Recorder:
    """Enters the outcome of one attempt."""

    cleared: ClearedCall
    attempt: ToolAttempt
    claim: Claim
    was_unknown: bool
    """Whether an earlier attempt may have taken effect."""

    async def wait_for_claim(self, write: Coroutine[Any, Any, bool]) -> bool:
        """Return whether the claim was won. If the run is stopped meanwhile, enter that the attempt never began."""
        lease = self.cleared.call.execution.lease
        claiming = lease.start(write)

        async def give_back() -> None:
            if await claiming:
                await self.record_never_began()

        try:
            return await asyncio.shield(claiming)
        except asyncio.CancelledError:
            lease.start(give_back())
            raise

    async def record(self, *, is_news: bool = False) -> Outcome | None:
        """Wait for the tool, enter its outcome, and return that.

        Args:
            is_news: Whether its thread may have been told that the outcome is unknown.
        """
        call = self.cleared.call
        await asyncio.wait([self.attempt.work])
        outcome, result = self._read_outcome()
        returned = self.attempt.returned
        is_news = is_news or call.is_background_job

        async def work(connection: Connection) -> None:
            if outcome is None:
                await self._release(connection)
            elif outcome == "succeeded" and returned.later:
                await self.claim.wait(connection, returned.later)
            elif outcome == "unknown" or not self.cleared.arguments.signature.policy.effect:
                await self.claim.finish(connection, outcome, result, self._value(outcome))
            elif is_news or not await self.claim.finish_if_open(connection, outcome, result, self._value(outcome)):
                with contextlib.suppress(NotFoundError):  # Its user has been erased.
                    await self._finish_and_tell(connection, outcome, result, is_news=is_news)

        await call.execution.database.run(work)
        return outcome

    def record_late(self, *, is_news: bool) -> None:
        """Record in the background the outcome of a tool that no one waits for any longer."""
        late = asyncio.create_task(self.record(is_news=is_news))
        _late_recordings.add(late)
        late.add_done_callback(_forget)

    async def record_never_began(self) -> None:
        """Enter that this attempt did nothing."""
        call = self.cleared.call
        outcome: Outcome = "unknown" if self.was_unknown else "failed"
        await call.execution.database.run(lambda connection: self.claim.finish(connection, outcome))
        if call.effect:
            call.effect = outcome

    def _read_outcome(self) -> tuple[Outcome | None, bytes | None]:
        """Return the outcome and the result. A call that has paused, and so will run again, has neither."""
        invoker = self.cleared.call.invoker
        policy = self.cleared.arguments.signature.policy
        outcome: Outcome = "failed"
        result = None
        try:
            succeeded, result = invoker.dump(self.attempt.result())
            if succeeded:
                outcome = "succeeded"
        except ToolException as error:
            result = invoker.dump_error(error)
        except Exception as error:
            if policy.effect:
                return "unknown", None  # Only the tool's own word can say that no effect took place.
            if isinstance(error, GraphInterrupt | GraphDrained):
                return None, None

        # A saga's steps are undone, or go to the desk on their own.
        is_in_doubt = self.attempt.scope.is_in_doubt and not policy.undo_on_failure
        if policy.effect and outcome == "failed" and (self.was_unknown or is_in_doubt):
            return "unknown", None
        return outcome, result

    def _value(self, outcome: Outcome) -> Any:
        """Return what the tool returned, if the ledger would keep it."""
        is_kept = self.cleared.arguments.signature.policy.undo or self.cleared.call.is_background_job
        if outcome == "succeeded" and is_kept:
            return self.attempt.returned.value
        return None

    async def _finish_and_tell(
        self, connection: Connection, outcome: Outcome, result: bytes | None, *, is_news: bool
    ) -> None:
        """Enter an effect's outcome, and tell its thread if that has heard otherwise."""
        call = self.cleared.call
        owner = call.stored_owner().dumps()
        async with connection.transaction():
            before = await outcomes.lock(connection, call.key)
            if not await self.claim.finish(connection, outcome, result, self._value(outcome)):
                return
            if outcome == "succeeded":
                await sagas.reopen(connection, call.scope.saga_keys, call.execution.agent, owner)
            job_will_tell = await schedules.exists(connection, "background", call.key)
            is_awaited = before.reconciles and before.outcome == "unknown"
            if (is_news or is_awaited or before.settled_by) and not job_will_tell:
                text = outcomes.describe_finding(call.name, outcome, self.attempt.returned.value)
                await outcomes.add_update(connection, replace(before, owner=owner), outcome, text)

    async def _release(self, connection: Connection) -> None:
        async with connection.transaction():
            await self.claim.release(connection)
            if self.cleared.approval:
                await approvals.note_pause(connection, self.cleared.approval)


def _forget(late: asyncio.Task[Any]) -> None:
    _late_recordings.discard(late)
    with contextlib.suppress(asyncio.CancelledError):
        late.exception()  # With the database down, the row stays unknown, which is true enough.
