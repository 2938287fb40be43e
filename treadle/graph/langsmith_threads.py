"""Keeping LangSmith cheap while it is off.

LangChain traces each middleware's wrappers, and LangSmith begins and ends each trace in a thread, even when it
records nothing. That would be twelve threads for a turn with one tool call.
"""

from collections.abc import Awaitable, Callable
from contextvars import Context
from typing import Any

import langsmith
from langsmith.utils import tracing_is_enabled

from treadle import loops, private


def avoid_idle_threads() -> None:
    """Do that work in place, through LangSmith's hook for it, unless the application has set the hook."""
    if not private.has_langsmith_override():
        langsmith.set_runtime_overrides(aio_to_thread=_to_thread_if_tracing)


async def _to_thread_if_tracing(
    to_thread: Callable[..., Awaitable[Any]], context: Context, work: Callable[..., Any], /, *args: Any, **options: Any
) -> Any:
    if loops.on_main_loop() and not context.run(tracing_is_enabled):
        return context.run(work, *args, **options)
    return await to_thread(context, work, *args, **options)
