"""Tools that stall their process: an async one that blocks its event loop, and a sync one that never returns."""

import asyncio
import functools
import threading
from collections import Counter
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import Any
from weakref import WeakKeyDictionary

from treadle.calls.refusals import CallRefusedError

MAX_HUNG_CALLS = 100
"""How many threads one tool may leave running past their timeout, in one process."""

_lock = threading.Lock()
_hung_calls: Counter[str] = Counter()
_async_tools: WeakKeyDictionary[asyncio.Task[Any], str] = WeakKeyDictionary()


class StartGate:
    """Settles whether an async tool has begun. One that is given up while its loop is blocked never begins."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._has_begun = False
        self._is_closed = False

    def around(self, function: Callable[..., Awaitable[Any]]) -> Callable[..., Awaitable[Any]]:
        """Return the tool's function behind this gate."""

        @functools.wraps(function)
        async def gated(*args: Any, **kwargs: Any) -> Any:
            task = asyncio.current_task()
            assert task, "LangChain runs a tool's function as a task"
            with _lock:
                if self._is_closed:
                    raise asyncio.CancelledError
                self._has_begun = True
                _async_tools[task] = self._name
            return await function(*args, **kwargs)

        return gated

    def close(self) -> bool:
        """Keep the tool from beginning, and return whether it had begun already."""
        with _lock:
            self._is_closed = True
            return self._has_begun


def blocking_tools(loop: asyncio.AbstractEventLoop) -> list[str]:
    """Return the name of the tool that a loop is executing, or else those of all the tools in flight on it."""
    executing = asyncio.current_task(loop)
    with _lock:
        in_flight = {task: name for task, name in _async_tools.items() if task.get_loop() is loop and not task.done()}
    if executing in in_flight:
        return [in_flight[executing]]
    return sorted(set(in_flight.values()))


def count_if_hung(name: str, thread: Future[Any]) -> None:
    """Count a thread that no one waits for any more, until it ends. Python cannot stop it."""
    if thread.done():
        return
    with _lock:
        _hung_calls[name] += 1

    def discount(_: object) -> None:
        with _lock:
            _hung_calls[name] -= 1

    thread.add_done_callback(discount)


def hung_calls() -> dict[str, int]:
    """Return how many threads each tool has left running."""
    with _lock:
        return dict(_hung_calls)


def check_not_hung(name: str) -> None:
    """Refuse a call of a tool that has left too many threads running."""
    if _hung_calls[name] >= MAX_HUNG_CALLS:
        raise CallRefusedError(
            f"Not run: {name} is not answering, and {MAX_HUNG_CALLS} earlier calls of it have yet to end. "
            "Tell the user to try again later."
        )
