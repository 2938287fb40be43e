"""Fitting LangChain's middleware, and the user's, to a graph that is always async."""

import asyncio
import copy
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRetryMiddleware

from treadle import loops
from treadle.errors import DefinitionError
from treadle.models import failures


def fitted(middleware: object) -> AgentMiddleware[Any, Any]:
    if not isinstance(middleware, AgentMiddleware):
        hint = f"Pass an instance: {middleware.__name__}()" if isinstance(middleware, type) else None
        raise DefinitionError(f"{middleware!r} is not middleware. {hint or 'Subclass AgentMiddleware'}.")
    if isinstance(middleware, ModelRetryMiddleware):
        middleware = _honest(middleware)
    for hook in ("wrap_model_call", "wrap_tool_call"):
        if _defines(middleware, hook) and not _defines(middleware, f"a{hook}"):
            setattr(middleware, f"a{hook}", partial(_wrap_in_thread, getattr(middleware, hook)))
    if type(middleware).awrap_model_call.__name__ == "async_wrapped_from_sync":  # @dynamic_prompt, which would block
        middleware.awrap_model_call = partial(_wrap_in_thread, middleware.wrap_model_call)  # type: ignore[method-assign]
    return middleware


def _defines(middleware: AgentMiddleware[Any, Any], hook: str) -> bool:
    return getattr(type(middleware), hook) is not getattr(AgentMiddleware, hook)


async def in_thread(hook: Callable[..., Any], *args: Any, **options: Any) -> Any:
    """A sync hook may block, and the main loop is every run's."""
    return await asyncio.wrap_future(loops.in_thread(partial(hook, *args, **options)))


async def _wrap_in_thread(hook: Callable[..., Any], request: Any, handler: Callable[[Any], Awaitable[Any]]) -> Any:
    jobs: list[loops.Job[Any]] = []
    cancelled = False

    async def inner(request: Any) -> Any:
        if cancelled:  # the hook's thread runs on, and may retry
            raise asyncio.CancelledError
        return await handler(request)

    def blocking(request: Any) -> Any:
        jobs.append(job := loops.Job(inner(request)))
        return job.outcome.result()

    try:
        return await in_thread(hook, request, blocking)
    finally:
        cancelled = True
        for job in jobs:
            await job.acancel()


def _honest(retry: ModelRetryMiddleware[Any, Any]) -> ModelRetryMiddleware[Any, Any]:
    """A copy that retries only what can pass, and does not turn an error into the assistant's answer."""
    wanted = retry.retry_on

    def retry_on(error: Exception) -> bool:
        asked = wanted(error) if callable(wanted) else isinstance(error, wanted)
        return asked and failures.classify(error).retryable

    retry = copy.copy(retry)
    retry.retry_on = retry_on
    if retry.on_failure == "continue":
        retry.on_failure = "error"
    return retry
