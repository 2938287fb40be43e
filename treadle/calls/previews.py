"""Running a policy's own functions: its `approval` and `approver` rules, and its `preview`."""

import asyncio
import inspect
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any

from treadle import loops
from treadle.calls import stalls
from treadle.calls.arguments import Arguments
from treadle.calls.scope import PolicyScope, current_scope
from treadle.state.context import Context
from treadle.state.values import clean


@dataclass(frozen=True)
class PolicyRunner:
    """Runs them for one caller, off the main loop and within a time limit."""

    caller: Context
    loop: asyncio.AbstractEventLoop
    seconds: float

    async def run(self, function: Callable[..., Any], arguments: Arguments) -> Any:
        """Call a sync or async function of `(args, context)`."""
        token = current_scope.set(PolicyScope(self.caller))
        try:
            async with asyncio.timeout(self.seconds):
                if inspect.iscoroutinefunction(function):
                    answer = function(arguments.values, self.caller)
                else:
                    answer = await self._in_thread(function, arguments)
                if inspect.iscoroutine(answer):
                    return await self._on_loop(answer)
                return answer
        finally:
            current_scope.reset(token)

    async def preview(self, arguments: Arguments) -> str | None:
        """Return what the call would do, or None if its tool has no preview. A ToolException refuses the call."""
        preview = arguments.signature.policy.preview
        if preview is None:
            return None
        return str(clean(await self.run(preview, arguments))).strip()

    async def _in_thread(self, function: Callable[..., Any], arguments: Arguments) -> Any:
        name = arguments.signature.tool.name
        stalls.check_not_hung(name)
        thread = loops.in_thread(lambda: function(arguments.values, self.caller))
        try:
            return await asyncio.wrap_future(thread)
        finally:
            stalls.count_if_hung(name, thread)

    async def _on_loop(self, work: Coroutine[Any, Any, Any]) -> Any:
        job = loops.Job(work, self.loop)
        try:
            return await asyncio.wrap_future(job.outcome)
        finally:
            job.cancel()
