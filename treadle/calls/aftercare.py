"""Running a tool's `reconcile=` and `undo=` functions. Neither needs the call's thread, which may be gone."""

import asyncio
import contextlib
import inspect
import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from langchain_core.tools import ToolException

from treadle import loops
from treadle.calls.policy import Policy
from treadle.calls.refusals import CallRefusedError
from treadle.calls.scope import PolicyScope, current_scope
from treadle.errors import DatabaseError, DefinitionError
from treadle.settings import Limits
from treadle.state.context import Context
from treadle.state.effects import Effect
from treadle.state.values import to_json
from treadle.store import outcomes, undos
from treadle.store.connection import Connection
from treadle.store.database import Database
from treadle.store.ledger import Outcome
from treadle.store.outcomes import EffectRecord, Settlement
from treadle.store.undos import UndoClaim

log = logging.getLogger("treadle.tools")

_undos_in_flight: set[asyncio.Task[Any]] = set()
"""The event loop keeps only weak references to tasks."""


@dataclass(frozen=True)
class Aftercare:
    """Reconciles and undoes one user's calls. Use it on the main loop."""

    database: Database
    limits: Limits
    loop: asyncio.AbstractEventLoop
    """Where async functions run."""
    context: Context
    find_policy: Callable[[EffectRecord], Policy]
    """Gives the policy of a call's tool. It is empty if this process cannot find the tool."""

    async def reconcile(self, record: EffectRecord) -> bool:
        """Ask the provider once about an unknown outcome, and return whether that has settled it."""
        policy = self.find_policy(record)
        if policy.reconcile is None:
            return False
        asking = self._start(policy.reconcile, record)
        try:
            answer = await asyncio.wait_for(asking, policy.timeout or self.limits.tool_seconds)
            if answer is None:
                return False
            settlement = Settlement("succeeded", outcomes.RECONCILED, _as_result(answer))
        except CallRefusedError:
            log.exception("Reconciling %s invoked a tool that was refused (reference %s)", record.tool, record.key)
            return False  # The refusal is Treadle's, so it says nothing of what the provider did.
        except ToolException as error:
            if record.attempt_seconds < self.grace_seconds(policy):
                return False  # The first attempt may still land.
            settlement = Settlement("failed", outcomes.RECONCILED, str(error)[: outcomes.MAX_RESULT_CHARS] or None)
        except Exception:
            log.exception("Reconciling %s raised an exception (reference %s)", record.tool, record.key)
            return False
        await outcomes.settle(self.database, record.key, settlement, attempt=record.attempt)
        return True

    def grace_seconds(self, policy: Policy) -> float:
        """Return how long after it was sent a call may still take effect."""
        if policy.grace is not None:
            return policy.grace
        return 2 * (policy.timeout or self.limits.tool_seconds)

    async def undo(
        self, record: EffectRecord, by: str | None = None, retries: str | None = None
    ) -> EffectRecord | None:
        """Undo a call that has succeeded, unless its undo has been started before. Return that undo's row."""
        # A cancel must not cut the undo in half, since its outcome would be unknown.
        task = asyncio.create_task(self._undo(record, UndoClaim(record.key, self.limits.lease_seconds, by, retries)))
        _keep_until_done(task)
        await asyncio.shield(task)
        return await outcomes.find(self.database, undos.key_of(record.key))

    async def _undo(self, record: EffectRecord, claim: UndoClaim) -> None:
        if not await claim.write(self.database):
            return
        policy = self.find_policy(record)
        if policy.undo is None:
            note = f"{record.tool} has no undo=, or this process cannot find the tool."
            await self.database.run(lambda connection: claim.finish(connection, "failed", note=note))
            return

        work = self._start(policy.undo, record)
        renewing = asyncio.create_task(self._keep_renewed(claim))
        try:
            await asyncio.wait([work], timeout=policy.timeout or self.limits.tool_seconds)
        finally:
            renewing.cancel()
        if work.done():
            ending = _read_ending(work, claim)
            await self.database.run(lambda connection: claim.finish(connection, *ending))
            return
        await self.database.run(lambda connection: claim.finish(connection, "unknown", note="It timed out."))
        _keep_until_done(asyncio.create_task(self._record_late(work, claim)))

    async def _record_late(self, work: asyncio.Future[Any], claim: UndoClaim) -> None:
        await asyncio.wait([work])
        outcome, value, note = _read_ending(work, claim)

        async def record(connection: Connection) -> None:
            async with connection.transaction():
                undo = await outcomes.lock(connection, claim.key)
                if await claim.finish(connection, outcome, value, note):
                    await outcomes.add_update(connection, undo, outcome, describe_undo(outcome, value, note, claim.key))

        if outcome != "unknown":
            await self.database.run(record)

    async def _keep_renewed(self, claim: UndoClaim) -> None:
        while True:
            await asyncio.sleep(claim.seconds / 5)
            with contextlib.suppress(DatabaseError):
                await claim.renew(self.database)

    def _start(self, function: Callable[[Effect], Any], record: EffectRecord) -> asyncio.Future[Any]:
        """Start a sync or async function off the main loop."""
        result = record.value if record.outcome == "succeeded" else None
        effect = Effect(record.key, record.tool, record.args, result, self.context, undos.key_of(record.key))

        async def call() -> Any:
            current_scope.set(PolicyScope(self.context))
            answer = await asyncio.wrap_future(loops.in_thread(lambda: function(effect)))
            if not inspect.iscoroutine(answer):
                return answer
            job = loops.Job(answer, self.loop)
            try:
                return await asyncio.wrap_future(job.outcome)
            finally:
                job.cancel()

        return asyncio.create_task(call())


def describe_undo(outcome: str, value: Any, note: str, key: str) -> str:
    """Return what a model is told of an undo."""
    if outcome == "succeeded":
        return f"It has been undone. {outcomes.value_as_text(value) if value is not None else ''}".strip()
    if outcome == "failed":
        return f"It still stands, because it could not be undone. Staff have been told. {note}".strip()
    return f"It may still stand: the outcome of its undo is unknown. Staff have been told. The reference is {key}."


def _as_result(answer: Any) -> Any:
    """Return what `reconcile=` has answered as a result that can be stored."""
    if answer is False:
        raise DefinitionError("reconcile= returned False. To say that a call did not happen, raise a ToolException.")
    result = to_json(answer)
    text = outcomes.value_as_text(result)
    if len(text) > outcomes.MAX_RESULT_CHARS:
        return text[: outcomes.MAX_RESULT_CHARS]
    return result


def _read_ending(work: asyncio.Future[Any], claim: UndoClaim) -> tuple[Outcome, Any, str]:
    """Return an undo's outcome, its result and its note. Only a ToolException says that nothing happened."""
    try:
        return "succeeded", to_json(work.result()), ""
    except ToolException as error:
        return "failed", None, str(error)[:2000]
    except Exception:
        log.exception("An undo raised an exception (reference %s)", claim.key)
        return "unknown", None, ""


def _keep_until_done(task: asyncio.Task[Any]) -> None:
    _undos_in_flight.add(task)
    task.add_done_callback(_undos_in_flight.discard)
    task.add_done_callback(lambda done: done.cancelled() or done.exception())  # No one may be left to read it.
