"""What Treadle replaces within LangGraph, for the whole process, where LangGraph has no hook.

Nothing is replaced at import. Each has a check in `treadle/contracts/`, as the names in `private.py` have.
"""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from contextvars import ContextVar
from typing import Any, TypeVar
from uuid import UUID

from langchain_core.runnables import RunnableConfig
from langgraph._internal._constants import ERROR, INTERRUPT, RESUME, TASKS
from langgraph.checkpoint.base import CheckpointMetadata, CheckpointTuple, copy_checkpoint
from langgraph.errors import GraphInterrupt
from langgraph.pregel import Pregel, _checkpoint, _runner
from langgraph.pregel._executor import AsyncBackgroundExecutor, BackgroundExecutor
from langgraph.pregel._loop import AsyncPregelLoop, PregelLoop
from langgraph.types import PregelExecutableTask

from treadle import private

S = TypeVar("S")
_stock_put_checkpoint = PregelLoop._put_checkpoint
_stock_put_writes = PregelLoop.put_writes
_stock_accept_task = AsyncPregelLoop.aaccept_push
_stock_submit = BackgroundExecutor.submit
_stock_async_submit = AsyncBackgroundExecutor.submit


def replace_checkpoint_ids(
    new_id: Callable[..., UUID], around_checkpoint: Callable[[object], AbstractContextManager[None]]
) -> None:
    """Have every graph of the process take its checkpoint ids from `new_id`, which has the parameters of `uuid6`.

    A running graph makes each checkpoint within `around_checkpoint(its saver)`.
    """

    def put_checkpoint(self: PregelLoop, metadata: CheckpointMetadata) -> None:
        with around_checkpoint(self.checkpointer):
            _stock_put_checkpoint(self, metadata)

    vars(_checkpoint)["uuid6"] = new_id
    PregelLoop._put_checkpoint = put_checkpoint  # type: ignore[method-assign]


def watch_tasks(kind: type[S], ends_its_step: ContextVar[bool], commit: Callable[[S], Awaitable[None]]) -> None:
    """Change how the graphs that run on a saver of this kind hand over their tasks' results.

    The saver gets a result with `ends_its_step` set if every task of that step has now ended well. A `@task` starts
    only after `commit(saver)`. A sync graph, which cannot await that, waits for each of its writes instead.
    No result waits behind other tasks for one of the places that `max_concurrency` allows.
    """

    def put_writes(self: PregelLoop, task_id: str, writes: Any, **options: Any) -> None:
        is_last = False
        tasks = getattr(self, "tasks", {})
        if isinstance(self.checkpointer, kind) and task_id in tasks:
            finished = vars(self).setdefault("treadle_finished_tasks", set())
            if not any(channel in (ERROR, INTERRUPT) for channel, _ in writes):
                finished.add(task_id)
            is_last = tasks.keys() <= finished
        token = ends_its_step.set(is_last)
        try:
            _stock_put_writes(self, task_id, writes, **options)
        finally:
            ends_its_step.reset(token)

    async def accept_task(self: AsyncPregelLoop, *args: Any, **options: Any) -> Any:
        task = await _stock_accept_task(self, *args, **options)
        if isinstance(self.checkpointer, kind):
            await commit(self.checkpointer)
        return task

    def stores_result(function: Any) -> bool:
        return isinstance(getattr(function, "__self__", None), kind) and function.__name__.endswith("put_writes")

    def submit_async(self: AsyncBackgroundExecutor, function: Any, *args: Any, **options: Any) -> Any:
        semaphore = self.semaphore
        if semaphore and stores_result(function):
            self.semaphore = None
        try:
            return _stock_async_submit(self, function, *args, **options)
        finally:
            self.semaphore = semaphore

    def submit(self: BackgroundExecutor, function: Any, *args: Any, **options: Any) -> Future[Any]:
        if not stores_result(function):
            return _stock_submit(self, function, *args, **options)
        outcome: Future[Any] = Future()
        try:
            outcome.set_result(function(*args))
        except Exception as error:
            outcome.set_exception(error)
        return _stock_submit(self, outcome.result)  # The executor raises a failure as the graph ends.

    PregelLoop.put_writes = put_writes  # type: ignore[method-assign]
    AsyncPregelLoop.aaccept_push = accept_task  # type: ignore[method-assign]
    AsyncBackgroundExecutor.submit = submit_async  # type: ignore[method-assign,assignment]
    BackgroundExecutor.submit = submit  # type: ignore[method-assign,assignment]


def wrap_tasks(around: Callable[[PregelExecutableTask], AbstractAsyncContextManager[None]]) -> None:
    """Have each task of every async graph run, with all of its retries, within `around(the task)`.

    Its `writes` are stored only after that has ended.
    """
    stock = vars(_runner)["arun_with_retry"]

    async def run_task(task: PregelExecutableTask, *args: Any, **options: Any) -> Any:
        try:
            async with around(task):
                return await stock(task, *args, **options)
        except GraphInterrupt:
            # The node may have swallowed a pause, and returned. Only the answers to its earlier questions are kept.
            answers = [write for write in task.writes if write[0] == RESUME]
            task.writes.clear()
            task.writes.extend(answers)
            raise

    vars(_runner)["arun_with_retry"] = run_task


def show_tasks_of_goto(kind: type[Any]) -> None:
    """Have a state that is read from this kind of saver list the tasks that a `Command(goto=...)` input has made due.

    LangGraph runs them and stores their interrupts, but its `get_state` leaves them out.
    """
    stock: Any = Pregel._aprepare_state_snapshot

    async def prepare(self: Any, config: RunnableConfig, saved: CheckpointTuple | None, **options: Any) -> Any:
        if saved and isinstance(options["saver"], kind):
            saved = _with_goto_applied(saved, options["saver"].get_next_version)
        return await stock(self, config, saved, **options)

    Pregel._aprepare_state_snapshot = prepare  # type: ignore[method-assign]


def _with_goto_applied(saved: CheckpointTuple, next_version: Callable[[Any, None], Any]) -> CheckpointTuple:
    writes = private.command_writes(saved)
    triggers = {channel: value for channel, value in writes if channel.startswith(private.EDGE_TO)}
    sends = [value for channel, value in writes if channel == TASKS]
    if sends:
        triggers[TASKS] = sends
    if not triggers:
        return saved
    checkpoint = copy_checkpoint(saved.checkpoint)
    version = next_version(max(checkpoint["channel_versions"].values(), default=None), None)
    checkpoint["channel_values"].update(triggers)
    checkpoint["channel_versions"].update(dict.fromkeys(triggers, version))
    return saved._replace(checkpoint=checkpoint)


def allow_sync_durability_without_saver() -> None:
    """Let a subgraph with `checkpointer=False` inherit the durability "sync", which waits for each step's write."""
    stock = PregelLoop.after_tick

    def after_tick(self: PregelLoop) -> None:
        stock(self)
        if self.checkpointer is None:
            written: Any = Future()
            written.set_result(None)
            if isinstance(self, AsyncPregelLoop):
                written = asyncio.wrap_future(written)
            vars(self)["_put_checkpoint_fut"] = written

    PregelLoop.after_tick = after_tick  # type: ignore[method-assign]
