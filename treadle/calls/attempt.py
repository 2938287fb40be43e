"""One execution of a tool's function."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from typing import Any

from langchain_core.tools import ToolException
from langgraph.errors import GraphInterrupt

from treadle import loops, private
from treadle.calls import arguments as validating
from treadle.calls import stalls
from treadle.calls.call import ClearedCall
from treadle.calls.returned import Returned
from treadle.calls.runtime import DATABASE, KEY, SCOPE, TRANSACTION
from treadle.calls.scope import CallScope, current_scope
from treadle.errors import DefinitionError
from treadle.store.transaction import Transaction

log = logging.getLogger("treadle.tools")


class ToolTimeoutError(ToolException):
    """A tool did not finish in time. A sync one is still running."""


class NeverBeganError(ToolException):
    """An async tool was given up before its event loop could begin it."""


class ToolAttempt:
    """Runs a tool off the main loop, so that nothing it does can stall another turn."""

    work: asyncio.Future[Any]
    """The tool's function, from `start` on."""

    def __init__(self, cleared: ClearedCall, transaction: Transaction | None = None) -> None:
        call = cleared.call
        signature = cleared.arguments.signature
        self._call = call
        self._signature = signature
        self._job: loops.Job[Any] | None = None
        self._thread: Future[Any] | None = None
        self._gate = stalls.StartGate(call.name)
        self.never_began = False
        """Whether it is certain that the tool's function has not run, and never will."""
        # A tool that has both functions runs the one that suits its caller, as it does in LangChain.
        self._is_sync = not signature.coroutine or (bool(signature.sync) and call.invoker.is_sync)

        if self._is_sync:
            stalls.check_not_hung(call.name)

        self.scope = CallScope(
            call.task,
            call.key,
            call.runtime,
            in_effect=call.scope.in_effect or bool(signature.policy.effect),
            is_approved=call.scope.is_approved or bool(signature.policy.effect and cleared.approver),
            transaction=transaction,
            is_own_call=self._is_own_call,
            model_tool_call=call.model_tool_call,
            saga_keys=call.scope.saga_keys,
        )
        if signature.policy.undo_on_failure:
            self.scope.saga_keys += (call.key,)
        if not signature.policy.effect:
            # What another effect has done cannot be rolled back, so its own calls do not join the transaction.
            self.scope.transaction = call.scope.transaction
        additions = {KEY: call.key, DATABASE: call.execution.database, SCOPE: self.scope}
        if transaction:
            additions[TRANSACTION] = transaction.lend(sync=self._is_sync)
        self._config = private.with_configurable(call.runtime.config, additions)
        if signature.policy.effect:
            self._config = private.without_draining(self._config)
        self.scope.runtime = replace(call.runtime, config=self._config)

        # Each attempt gets values of its own, in case a preview or an earlier attempt has changed them in place.
        injected = signature.injected_values(self.scope.runtime, call.injected)
        arguments = validating.validate(signature, cleared.arguments.given, injected)
        if signature.policy.is_audited or cleared.approval:
            arguments = validating.restore(arguments, cleared.arguments.shown)
        self.returned = Returned(signature)
        self._tool = signature.bind(
            arguments.parsed,
            injected,
            self.returned.around,
            lambda function: self._gate.around(self.returned.around_async(function)),
        )
        self._arguments = arguments

    def start(self) -> None:
        """Start the tool's function, in a context where the tools that it invokes find this attempt's scope."""
        self._call.has_run = True
        invoker = self._call.invoker
        invoke: Callable[[], Any] = partial(
            invoker.invoke, self._tool, self._arguments.given, self._config, sync=self._is_sync
        )
        outcome: Future[Any]
        token = current_scope.set(self.scope)
        try:
            if not self._is_sync:
                self._job = loops.Job(invoke(), invoker.loop)
                outcome = self._job.outcome
            elif self._seconds is None:
                outcome = invoker.run_in_callers_thread(invoke)
            else:
                self._thread = loops.in_thread(invoke)
                outcome = self._thread
        finally:
            current_scope.reset(token)
        self.work = asyncio.wrap_future(outcome)
        self.work.add_done_callback(lambda work: work.exception())  # A late exception may go unread.

    async def wait(self) -> None:
        """Wait for the tool, and for the calls that it has started. After a timeout or a cancel, a sync one runs on."""
        try:
            async with asyncio.timeout(self._seconds):
                await asyncio.wait([self.work])
                await self.scope.wait_for_calls()
        except TimeoutError:
            if self._job and not self.work.done() and not self._gate.close():
                raise self._never_began_error() from None
            if not self.work.done():
                message = f"{self._call.name} timed out: it did not finish within {self._seconds:g} s."
                raise ToolTimeoutError(message) from None
        finally:
            if self._job:
                self.never_began = not self.work.done() and not self._gate.close()
                self._job.cancel()
            if self._thread:
                stalls.count_if_hung(self._call.name, self._thread)
            await self.scope.close()

    def result(self) -> Any:
        """Return what the tool returned, or raise what it raised. If a call within it has paused, so does it."""
        try:
            self.scope.raise_pause(self.work.exception())
            return self.work.result()
        except GraphInterrupt:
            if self.scope.in_effect:
                raise DefinitionError("An effect cannot interrupt(): it would run again. Use approval=.") from None
            if self._call.execution.deferred:
                raise DefinitionError(
                    "A call that runs after its review, or in the background, has no turn to interrupt()."
                ) from None
            raise

    def _never_began_error(self) -> NeverBeganError:
        name = self._call.name
        blockers = ", ".join(stalls.blocking_tools(self._call.invoker.loop)) or "other code"
        log.error("Tool %s could not begin, because its event loop is blocked by: %s", name, blockers)
        return NeverBeganError(f"Not run: {name} could not begin within {self._seconds:g} s. It took no effect.")

    def _is_own_call(self, tool: object, args: dict[str, Any]) -> bool:
        if tool is not self._signature.tool:
            return False
        return self._signature.without_injected(args) in (self._arguments.given, self._arguments.parsed.named)

    @property
    def _seconds(self) -> float | None:
        """The time limit. A tool that another tool invokes is under that one's, unless it has its own."""
        call = self._call
        if self._signature.policy.timeout:
            return self._signature.policy.timeout
        if call.is_background_job:
            return call.execution.limits.background_seconds
        if call.invoker.is_direct and call.scope.key != call.task.around_key:
            return None
        return call.execution.limits.tool_seconds
