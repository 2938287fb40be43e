"""The innermost wrapper of a tool call: not already done, run within its timeout, recorded.

It is inside the user's middleware, so a retry meets the ledger like any other attempt.
"""

import asyncio
import contextlib
from dataclasses import replace
from typing import Any

from langchain.agents.middleware import AgentMiddleware
from langchain_core.messages import ToolMessage
from langchain_core.tools import ToolException
from langgraph.errors import GraphInterrupt
from langgraph.prebuilt.tool_node import ToolCallRequest

from treadle import loops
from treadle.errors import DefinitionError
from treadle.graph.calls import results
from treadle.graph.calls.clearance import clear, current_passage
from treadle.graph.calls.gate import Handler
from treadle.graph.calls.results import Output
from treadle.graph.run import Run, current_run
from treadle.state.messages import error_result
from treadle.state.values import to_json
from treadle.store import audit, transaction
from treadle.store.audit import Outcome
from treadle.store.ledger import Claim
from treadle.tools.runtime import TRANSACTION
from treadle.tools.signature import Signature


class ToolTimeoutError(ToolException):
    pass


class ToolExecution(AgentMiddleware[Any, Any]):
    def __init__(self) -> None:
        self._late: set[asyncio.Task[Any]] = set()

    async def awrap_tool_call(self, request: ToolCallRequest, handler: Handler) -> Any:
        run, passage = current_run.get(), current_passage.get()
        if (tool := request.tool) is None:
            names = ", ".join(known.name for known in run.toolbox.permitted(run.context)) or "none"
            call = request.tool_call
            return error_result(call, f"There is no tool named {call['name']!r}. The tools are: {names}.")
        if tool is not passage.cleared:  # a middleware brought it in
            cleared = await clear(run, request, tool)
            if isinstance(cleared, ToolMessage):
                return cleared
            request = cleared

        attempt = _Attempt(run, run.toolbox.signature(tool), request)
        policy = attempt.signature.policy
        if policy.effect == "transaction":
            return (await _in_transaction(run, attempt)).for_graph()
        if policy.effect or passage.approver:
            return (await self._in_ledger(run, attempt)).for_graph()
        attempt.prepare()
        await attempt.run()
        return attempt.work.result()

    async def _in_ledger(self, run: Run, attempt: "_Attempt") -> Output:
        passage, claim, policy = current_passage.get(), attempt.claim(), attempt.signature.policy
        again: list[Outcome] = ["running", "unknown", "failed"] if policy.idempotent or not policy.effect else []
        attempt.prepare()
        if not await run.lease.finish(run.database.run(lambda c: claim.write(c, again=again))):
            return await _replay(run, attempt, claim)

        doubted, passage.unknown = passage.unknown, True
        try:
            await attempt.run()
        except BaseException as error:
            late = asyncio.create_task(_record(run, attempt, claim, doubted))
            self._late.add(late)
            late.add_done_callback(self._forget)
            if isinstance(error, ToolTimeoutError):
                await run.database.run(lambda connection: claim.finish(connection, "unknown"))
            raise
        passage.unknown = await run.lease.finish(_record(run, attempt, claim, doubted)) == "unknown"
        return attempt.output()

    def _forget(self, late: asyncio.Task[Any]) -> None:
        self._late.discard(late)
        late.exception()  # with the database down, the row stays unknown, which is true enough


async def _record(run: Run, attempt: "_Attempt", claim: Claim, doubted: bool) -> Outcome:
    """Enter the outcome, whenever it comes. Only the tool's own word makes it "failed"."""
    await asyncio.wait([attempt.work])
    output = None
    with contextlib.suppress(Exception):
        try:
            output = attempt.output()
        except ToolException as error:
            output = Output(error_result(attempt.request.tool_call, str(error)))
    outcome: Outcome = "unknown"
    if output and output.message.status == "success":
        outcome = "succeeded"
    elif output and not doubted:
        outcome = "failed"
    result = output.dumps() if output and outcome != "unknown" else None
    await run.database.run(lambda connection: claim.finish(connection, outcome, result))
    return outcome


async def _in_transaction(run: Run, attempt: "_Attempt") -> Output:
    passage, claim = current_passage.get(), attempt.claim()
    output = failure = None
    try:
        async with transaction.begin(run.database, claim) as opened:
            if opened is None:
                return await _replay(run, attempt, claim)
            attempt.prepare({TRANSACTION: opened.lend(sync=not attempt.is_async)})
            try:
                await attempt.run()
            finally:
                opened.user = attempt.work
            output = attempt.output()
            if output.message.status == "success":
                passage.unknown = True
                await opened.commit(output.dumps())
                passage.unknown = False
                return output
    except Exception as error:
        failure = error

    # Rolled back, unless the connection broke in mid-commit. Whether this insert conflicts tells which.
    undone = replace(claim)
    if not await run.database.run(lambda connection: undone.write(connection, "failed", again=["failed"])):
        return await _replay(run, attempt, claim)
    passage.unknown = False
    if isinstance(failure, ToolTimeoutError):
        raise ToolTimeoutError(f"{failure} Its changes were rolled back.")
    if failure or not output:
        raise failure or AssertionError
    return Output(output.message)


async def _replay(run: Run, attempt: "_Attempt", claim: Claim) -> Output:
    entry = await audit.find(run.database, claim.key)
    assert entry, "the claim has just conflicted with it"
    current_passage.get().unknown = entry.outcome in ("running", "unknown")
    return results.recorded(attempt.request.tool_call, entry)


class _Attempt:
    """One execution of a tool, off the main loop, so that nothing it does can stall another turn."""

    work: asyncio.Future[Any]

    def __init__(self, run: Run, signature: Signature, request: ToolCallRequest) -> None:
        self._run = run
        self.signature = signature
        self.request = request
        # A tool that has both runs the one that suits its caller, as it does in LangChain.
        sync_caller = run.tool_loop is loops.tool_loop()
        self.is_async = bool(signature.coroutine) and not (signature.sync and sync_caller)

    def claim(self) -> Claim:
        passage, call = current_passage.get(), self.request.tool_call
        shown = {**call, "args": to_json(self.signature.without_injected(call["args"]))}
        return replace(self._run.claim(passage.message_id, shown, passage.approver), key=passage.key)

    def prepare(self, configurable: dict[str, Any] | None = None) -> None:
        runtime = self.request.runtime
        self._config = runtime.config.copy()
        self._config["configurable"] = runtime.config["configurable"] | (configurable or {})
        arguments = self.signature.parse(self.request.tool_call["args"], replace(runtime, config=self._config))
        self._tool = self.signature.bind(arguments)

    async def run(self) -> None:
        """Wait until `work` is done. On a timeout or a cancel, a sync tool runs on regardless."""
        call = self.request.tool_call
        call = {**call, "args": self.signature.without_injected(call["args"]), "type": "tool_call"}
        job = loops.Job(self._tool.ainvoke(call, self._config), self._run.tool_loop) if self.is_async else None
        outcome = job.outcome if job else loops.in_thread(lambda: self._tool.invoke(call, self._config))
        self.work = asyncio.wrap_future(outcome)
        self.work.add_done_callback(lambda work: work.exception())  # a late one may go unread
        seconds = self.signature.policy.timeout or self._run.limits.tool_seconds
        try:
            await asyncio.wait([self.work], timeout=seconds)
        finally:
            if job:
                job.cancel()
        if not self.work.done():
            raise ToolTimeoutError(f"{call['name']} timed out: it did not finish within {seconds:g} s.")

    def output(self) -> Output:
        try:
            returned = self.work.result()
        except GraphInterrupt:
            if not self.signature.policy.effect:
                raise
            raise DefinitionError("An effect cannot interrupt(): it would run again. Use approval=.") from None
        output = results.normalise(returned, self.request.tool_call, self.request.state["messages"])
        output.dumps()
        return output
