"""Where Treadle's work runs, and how callers on any thread or event loop reach it.

A connection pool and a model's HTTP client each belong to one event loop. So every run happens on
one loop in a background thread, which all agents of a process share since they may share a model.
"""

import asyncio
import concurrent.futures
import contextlib
import contextvars
import functools
import os
import queue
import sys
import threading
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from typing import Any, Generic, TypeVar

from treadle.errors import TreadleError

T = TypeVar("T")
Producer = Callable[[Callable[[T], None]], Coroutine[Any, Any, object]]

_END: Any = object()
_started: dict[tuple[int, str], asyncio.AbstractEventLoop] = {}
_starting = threading.Lock()


class _ThreadEach(concurrent.futures.ThreadPoolExecutor):
    """An executor that starts a thread for each job. A few sync models would fill a pool, and stall the rest."""

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> concurrent.futures.Future[T]:
        return in_thread(lambda: fn(*args, **kwargs))


def _new_loop() -> asyncio.AbstractEventLoop:
    if sys.platform == "win32":
        return asyncio.SelectorEventLoop()  # psycopg cannot use the default there
    import uvloop

    return uvloop.new_event_loop()


def _loop(name: str) -> asyncio.AbstractEventLoop:
    key = (os.getpid(), name)  # a forked child inherits the loop but not its thread
    with _starting:
        if key not in _started:
            _started[key] = _new_loop()
            _started[key].set_default_executor(_ThreadEach())
            threading.Thread(target=_serve, args=[_started[key]], name=name, daemon=True).start()
        return _started[key]


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    while True:
        with contextlib.suppress(SystemExit, KeyboardInterrupt):  # one task's exit must not end the rest
            loop.run_forever()


def main_loop() -> asyncio.AbstractEventLoop:
    """The loop of the graph, the pool and the model."""
    return _loop("treadle")


def tool_loop() -> asyncio.AbstractEventLoop:
    """The loop for async tools whose caller has none, apart so that one which blocks stalls no run."""
    return _loop("treadle-tools")


def callers_loop() -> asyncio.AbstractEventLoop:
    """The loop for an async caller's async tools: its own, where their connections live."""
    with contextlib.suppress(RuntimeError):  # a stream may be made before its loop runs
        if not on_main_loop():
            return asyncio.get_running_loop()
    return tool_loop()


def unblocked(wanted: asyncio.AbstractEventLoop) -> asyncio.AbstractEventLoop:
    """Return a loop for the async tools of a thread that is about to block: `wanted`, unless the thread runs a loop."""
    try:
        running = asyncio.get_running_loop()
    except RuntimeError:
        return wanted
    thread_name = threading.current_thread().name
    if running is _started.get((os.getpid(), thread_name)):
        return _loop(f"{thread_name}-spare")
    return tool_loop()


def on_main_loop() -> bool:
    try:
        return asyncio.get_running_loop() is _started.get((os.getpid(), "treadle"))
    except RuntimeError:
        return False


class Job(Generic[T]):
    """A task on another loop. Unlike a plain future, it is done only once a cancel has unwound it."""

    def __init__(self, work: Coroutine[Any, Any, T], loop: asyncio.AbstractEventLoop | None = None) -> None:
        self.outcome: concurrent.futures.Future[T] = concurrent.futures.Future()
        self.outcome.set_running_or_notify_cancel()
        self._loop = loop or main_loop()
        self._loop.call_soon_threadsafe(self._start, work)

    def _start(self, work: Coroutine[Any, Any, T]) -> None:
        self._task = self._loop.create_task(work)
        self._task.add_done_callback(self._finish)

    def _finish(self, task: asyncio.Task[T]) -> None:
        if task.cancelled():
            self.outcome.set_exception(TreadleError("The run was cancelled."))
            return
        error = task.exception()
        if error is None:
            self.outcome.set_result(task.result())
        else:
            self.outcome.set_exception(_safe_to_raise(error))

    def cancel(self) -> None:
        if not self.outcome.done() and not self._loop.is_closed():
            self._loop.call_soon_threadsafe(lambda: self._task.cancel())

    async def acancel(self) -> None:
        if not self.outcome.done():
            self.cancel()
            with contextlib.suppress(Exception):
                await asyncio.wrap_future(self.outcome)


def _safe_to_raise(error: BaseException) -> Exception:
    """Return an exception that is safe to pass on.

    A tool's `sys.exit()` must not end its caller, and an asyncio future cannot carry StopIteration.
    """
    if isinstance(error, Exception) and not isinstance(error, StopIteration):
        return error
    stand_in = RuntimeError(f"raised {type(error).__name__}")
    stand_in.__cause__ = error
    return stand_in


def _refuse_to_deadlock(work: Coroutine[Any, Any, Any] | None = None) -> None:
    """Raise if the main loop is about to wait for itself."""
    if not on_main_loop():
        return
    if work is not None:
        work.close()  # Python would warn that it was never awaited.
    raise TreadleError("Async middleware must use the async twin of this method, such as `arun`.")


def call(work: Coroutine[Any, Any, T]) -> T:
    """Run `work` on the main loop, and block until it ends. Ctrl-C cancels it."""
    _refuse_to_deadlock(work)
    job = Job(work)
    try:
        return job.outcome.result()
    finally:
        job.cancel()
        job.outcome.exception()  # This waits until the cancel has unwound the work.


async def acall(work: Coroutine[Any, Any, T]) -> T:
    """Run `work` on the main loop, from any loop."""
    if on_main_loop():
        return await work
    job = Job(work)
    try:
        return await asyncio.wrap_future(job.outcome)
    finally:
        await job.acancel()


class LentThread:
    """A thread that does blocking work while it waits in `call`, since locks and connections may be bound to it."""

    def __init__(self) -> None:
        self._inbox: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()

    def submit(self, work: Callable[[], T]) -> concurrent.futures.Future[T]:
        """Have the waiting thread do some blocking work."""
        outcome, run = _prepare(work)
        self._inbox.put(run)
        return outcome

    def call(self, work: Coroutine[Any, Any, T]) -> T:
        """Run `work` on the main loop, and do whatever it submits until it ends."""
        _refuse_to_deadlock(work)
        job = Job(work)
        job.outcome.add_done_callback(lambda _: self._inbox.put(_END))
        for run in iter(self._inbox.get, _END):
            run()
        return job.outcome.result()


def stream(produce: Producer[T]) -> Generator[T, None, None]:
    """Yield what `produce` emits. It never waits for its reader, and closing the stream cancels it."""
    _refuse_to_deadlock()
    items: queue.SimpleQueue[T] = queue.SimpleQueue()
    job = Job(produce(items.put))
    job.outcome.add_done_callback(lambda _: items.put(_END))
    try:
        while True:
            item = items.get()
            if item is _END:
                break
            yield item
        job.outcome.result()
    finally:
        job.cancel()
        # The collector may close a stream on the main loop, or after that loop's thread has stopped.
        if not on_main_loop() and threading.main_thread().is_alive():
            job.outcome.exception()


async def astream(produce: Producer[T]) -> AsyncGenerator[T, None]:
    """`stream`, for a reader on any loop."""
    reader = asyncio.get_running_loop()
    items: asyncio.Queue[T] = asyncio.Queue()

    def emit(item: T) -> None:
        with contextlib.suppress(RuntimeError):  # the reader's loop has closed
            reader.call_soon_threadsafe(items.put_nowait, item)

    job = Job(produce(emit))
    job.outcome.add_done_callback(lambda _: emit(_END))
    try:
        while True:
            item = await items.get()
            if item is _END:
                break
            yield item
        job.outcome.result()
    finally:
        await job.acancel()


def in_thread(work: Callable[[], T]) -> concurrent.futures.Future[T]:
    """Run a user's blocking code in a thread of its own.

    In a pool, a few slow tools would starve every other turn, and a hung one would block the
    process's exit.
    """
    outcome, run = _prepare(work)
    threading.Thread(target=run, daemon=True).start()
    return outcome


def _prepare(work: Callable[[], T]) -> tuple[concurrent.futures.Future[T], Callable[[], None]]:
    """Return a future, and the function that fills it by doing the work in the current context."""
    outcome: concurrent.futures.Future[T] = concurrent.futures.Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(_safe_to_raise(error))

    return outcome, functools.partial(contextvars.copy_context().run, run)
