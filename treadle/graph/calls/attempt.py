"""One execution of a tool."""

import asyncio
from dataclasses import replace
from typing import Any

from langchain_core.tools import ToolException
from langgraph.errors import GraphInterrupt
from langgraph.prebuilt.tool_node import ToolCallRequest

from treadle import loops
from treadle.calls.signature import Signature
from treadle.errors import DefinitionError
from treadle.graph.calls import results
from treadle.graph.calls.clearance import current_passage
from treadle.graph.calls.results import Output
from treadle.host.execution import Execution
from treadle.state.values import to_json
from treadle.store.ledger import Claim


class ToolTimeoutError(ToolException):
    pass


class Attempt:
    """It happens off the main loop, so that nothing it does can stall another turn."""

    work: asyncio.Future[Any]

    def __init__(self, run: Execution, signature: Signature, request: ToolCallRequest) -> None:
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
        return results.normalise(returned, self.request.tool_call, self.request.state["messages"])
