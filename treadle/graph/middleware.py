"""Adapting LangChain's middleware, and the user's, to a graph that is always async."""

import asyncio
import copy
import inspect
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRetryMiddleware
from langgraph.config import get_config
from langgraph.prebuilt import ToolRuntime
from langgraph.runtime import get_runtime

from treadle import loops
from treadle.calls.scope import GraphTask, task_scope
from treadle.errors import DefinitionError
from treadle.graph.execution import current_chat
from treadle.host.execution import call_key
from treadle.models import failures


def adapt_middleware(middleware: object) -> AgentMiddleware[Any, Any]:
    """Return the user's middleware with an async form of each wrapper, which does not block the main loop."""
    if isinstance(middleware, type):
        raise DefinitionError(f"{middleware!r} is not middleware. Pass an instance: {middleware.__name__}().")
    if not isinstance(middleware, AgentMiddleware):
        raise DefinitionError(f"{middleware!r} is not middleware. Subclass AgentMiddleware.")
    if isinstance(middleware, ModelRetryMiddleware):
        middleware = _retrying_only_transient_errors(middleware)
    for hook in ("wrap_model_call", "wrap_tool_call"):
        if _defines(middleware, hook) and not _has_own_async_form(middleware, hook):
            setattr(middleware, f"a{hook}", partial(_wrap_in_thread, getattr(middleware, hook)))
    return middleware


def _defines(middleware: AgentMiddleware[Any, Any], hook: str) -> bool:
    return getattr(type(middleware), hook) is not getattr(AgentMiddleware, hook)


def _has_own_async_form(middleware: AgentMiddleware[Any, Any], hook: str) -> bool:
    """Whether the middleware's author wrote the async form. One that LangChain's decorator adds would block."""
    async_form = getattr(type(middleware), f"a{hook}")
    return inspect.getmodule(async_form) is not inspect.getmodule(AgentMiddleware)


async def in_thread(hook: Callable[..., Any], *args: Any, **options: Any) -> Any:
    """Run a sync hook in a thread. It may block, and the main loop is every run's."""
    return await asyncio.wrap_future(loops.in_thread(partial(hook, *args, **options)))


async def in_task_scope(node: str, function: Callable[..., Awaitable[Any]], state: Any, **options: Any) -> Any:
    """Run a node that has the user's middleware in it, so that the tools which that invokes are guarded."""
    chat = current_chat.get()
    if chat.parent_scope:
        return await function(state, **options)  # All of a sub-agent is within the call that started it.
    execution = chat.execution
    history = state.get("messages", [])
    message_id = history[-1].id if history else None
    key = call_key(execution.caller.user_id, execution.thread_id, message_id, f"node {node}")
    task = GraphTask(execution, key, history, message_id, chat.toolbox.has)
    graph_runtime: Any = get_runtime()
    runtime = ToolRuntime(
        state, graph_runtime.context, get_config(), graph_runtime.stream_writer, None, graph_runtime.store
    )
    async with task_scope(task, runtime):
        return await function(state, **options)


async def _wrap_in_thread(hook: Callable[..., Any], request: Any, handler: Callable[[Any], Awaitable[Any]]) -> Any:
    """Run a sync wrapper in a thread, with a handler that blocks that thread until the async one returns."""
    jobs: list[loops.Job[Any]] = []
    cancelled = False

    async def inner(request: Any) -> Any:
        if cancelled:  # The hook's thread runs on, and may retry.
            raise asyncio.CancelledError
        return await handler(request)

    def blocking(request: Any) -> Any:
        job = loops.Job(inner(request))
        jobs.append(job)
        return job.outcome.result()

    try:
        return await in_thread(hook, request, blocking)
    finally:
        cancelled = True
        for job in jobs:
            await job.acancel()


def _retrying_only_transient_errors(retry: ModelRetryMiddleware[Any, Any]) -> ModelRetryMiddleware[Any, Any]:
    """Return a copy that retries only transient errors, and does not turn an error into the assistant's answer."""
    wanted = retry.retry_on

    def retry_on(error: Exception) -> bool:
        if not failures.classify(error).retryable:
            return False
        if callable(wanted):
            return wanted(error)
        return isinstance(error, wanted)

    retry = copy.copy(retry)
    retry.retry_on = retry_on
    if retry.on_failure == "continue":
        retry.on_failure = "error"
    return retry
