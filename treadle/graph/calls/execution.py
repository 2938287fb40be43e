"""The innermost wrapper of a tool call: not already done, run within its timeout, recorded.

It is inside the user's middleware, so a retry meets the ledger like any other attempt.
"""

import asyncio
from dataclasses import replace
from typing import Any

from langchain.agents.middleware import AgentMiddleware
from langchain_core.messages import ToolMessage
from langchain_core.tools import ToolException
from langgraph.prebuilt.tool_node import ToolCallRequest

from treadle.calls.runtime import TRANSACTION
from treadle.graph.calls import results
from treadle.graph.calls.attempt import Attempt, ToolTimeoutError
from treadle.graph.calls.clearance import clear, current_passage
from treadle.graph.calls.gate import Handler
from treadle.graph.calls.results import Output
from treadle.graph.execution import current_chat
from treadle.host.execution import Execution
from treadle.state.messages import error_result
from treadle.store import audit, transaction
from treadle.store.audit import Outcome
from treadle.store.ledger import Claim


class ToolExecution(AgentMiddleware[Any, Any]):
    def __init__(self) -> None:
        self._late: set[asyncio.Task[Any]] = set()

    async def awrap_tool_call(self, request: ToolCallRequest, handler: Handler) -> Any:
        run, passage = current_chat.get().execution, current_passage.get()
        if (tool := request.tool) is None:
            names = ", ".join(known.name for known in current_chat.get().toolbox.permitted(run.caller)) or "none"
            call = request.tool_call
            return error_result(call, f"There is no tool named {call['name']!r}. The tools are: {names}.")
        if tool is not passage.cleared:  # a middleware brought it in
            cleared = await clear(run, request, tool)
            if isinstance(cleared, ToolMessage):
                return cleared
            request = cleared

        attempt = Attempt(run, current_chat.get().toolbox.signature(tool), request)
        policy = attempt.signature.policy
        if policy.effect == "transaction":
            return (await _in_transaction(run, attempt)).for_graph()
        if policy.effect or passage.approver:
            return (await self._in_ledger(run, attempt)).for_graph()
        attempt.prepare()
        await attempt.run()
        return attempt.work.result()

    async def _in_ledger(self, run: Execution, attempt: Attempt) -> Output:
        passage, claim, policy = current_passage.get(), attempt.claim(), attempt.signature.policy
        again: list[Outcome] = ["running", "unknown", "failed"] if policy.idempotent or not policy.effect else []
        attempt.prepare()
        if not await run.lease.finish(run.database.run(lambda c: claim.write(c, again=again))):
            return await _replay(run, attempt, claim)

        doubted = passage.effect == "unknown"
        passage.effect = "unknown" if policy.effect else None
        try:
            await attempt.run()
        except BaseException as error:
            late = asyncio.create_task(_record(run, attempt, claim, doubted))
            self._late.add(late)
            late.add_done_callback(self._forget)
            if isinstance(error, ToolTimeoutError):
                await run.database.run(lambda connection: claim.finish(connection, "unknown"))
            raise
        outcome = await run.lease.finish(_record(run, attempt, claim, doubted))
        passage.effect = outcome if policy.effect else None
        return attempt.output()

    def _forget(self, late: asyncio.Task[Any]) -> None:
        self._late.discard(late)
        late.exception()  # with the database down, the row stays unknown, which is true enough


async def _record(run: Execution, attempt: Attempt, claim: Claim, doubted: bool) -> Outcome:
    """Enter the outcome, whenever it comes. `doubted` says that an earlier attempt may have taken effect."""
    await asyncio.wait([attempt.work])
    outcome: Outcome
    try:
        output = attempt.output()
        outcome, result = "succeeded" if output.message.status == "success" else "failed", output.dumps()
    except ToolException as error:
        outcome, result = "failed", Output(error_result(attempt.request.tool_call, str(error))).dumps()
    except Exception:  # the gate reports it; only the tool's own word can say that no effect took place
        outcome, result = "unknown" if attempt.signature.policy.effect else "failed", None
    if doubted and outcome == "failed":
        outcome, result = "unknown", None
    await run.database.run(lambda connection: claim.finish(connection, outcome, result))
    return outcome


async def _in_transaction(run: Execution, attempt: Attempt) -> Output:
    claim = attempt.claim()
    try:
        output = await _transact(run, attempt, claim)
    except Exception as error:
        if not await _rolled_back(run, claim):
            return await _replay(run, attempt, claim)
        if isinstance(error, ToolTimeoutError):
            raise ToolTimeoutError(f"{error} Its changes were rolled back.") from None
        raise
    if output is None:
        return await _replay(run, attempt, claim)
    if output.message.status == "error":
        await _rolled_back(run, claim)
        return Output(output.message)
    return output


async def _transact(run: Execution, attempt: Attempt, claim: Claim) -> Output | None:
    """Commit if the tool succeeds. None if the call is in the ledger already."""
    passage = current_passage.get()
    async with transaction.begin(run.database, claim) as opened:
        if opened is None:
            return None
        attempt.prepare({TRANSACTION: opened.lend(sync=not attempt.is_async)})
        try:
            await attempt.run()
        finally:
            opened.user = attempt.work
        output = attempt.output()
        if output.message.status == "success":
            passage.effect = "unknown"
            await opened.commit(output.dumps())
            passage.effect = "succeeded"
        return output


async def _rolled_back(run: Execution, claim: Claim) -> bool:
    """Record the failure. That conflicts if the connection broke after the commit had gone through."""
    anew = replace(claim)
    if recorded := await run.database.run(lambda connection: anew.write(connection, "failed", again=["failed"])):
        current_passage.get().effect = "failed"
    return recorded


async def _replay(run: Execution, attempt: Attempt, claim: Claim) -> Output:
    entry = await audit.find(run.database, claim.key)
    assert entry, "the claim has just conflicted with it"
    if attempt.signature.policy.effect:
        current_passage.get().effect = "unknown" if entry.outcome == "running" else entry.outcome
    return results.recorded(attempt.request.tool_call, entry)
