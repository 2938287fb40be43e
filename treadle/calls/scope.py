"""Where a call is made: within which task of the hosted graph, and within which other call."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID, uuid5

from langchain_core.messages import AnyMessage
from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphInterrupt
from langgraph.prebuilt import ToolRuntime
from langgraph.types import Interrupt

from treadle.calls.refusals import CallRefusedError
from treadle.host import interrupts
from treadle.host.execution import Execution
from treadle.private import TaskAddress
from treadle.state.context import Context
from treadle.store import approvals
from treadle.store.approvals import Approval
from treadle.store.nested_calls import NestedCall
from treadle.store.transaction import Transaction


@dataclass(frozen=True)
class ModelToolCall:
    """A tool call that a model has asked for, and a plain graph's node carries out. One node may carry out several."""

    id: str
    key: str
    position: int


@dataclass
class GraphTask:
    """One task of the hosted graph, such as a model's call or a middleware's hook. All calls within share it."""

    execution: Execution
    key: str
    history: Sequence[AnyMessage]
    message_id: str | None
    """The message that the task acts on. An edit that goes back past it leaves the task's effects behind."""
    has_tool: Callable[[str], bool]
    """Whether the graph has a tool of this name."""
    call_id: str | None = None
    position: int = 0
    is_plain: bool = False
    """Whether it is a task of a graph that Treadle did not build."""
    find_model_tool_call: Callable[[str | None, RunnableConfig], ModelToolCall | None] = lambda call_id, config: None
    """In a plain graph, finds the model's call that a tool is invoked for, from that tool's call id and config."""
    read_turns: Callable[[], Awaitable[tuple[set[str | None], set[str | None]]]] | None = None
    """In a plain graph, reads each `message_id` of this turn and of earlier ones, which are not in the history."""

    has_approvals: bool = False
    nested_keys: set[str] = field(default_factory=set)
    """The nested calls that this execution of the task has made."""
    dropped_approvals: list[Approval] = field(default_factory=list)
    """The calls that a person approved, but that were not made again."""
    unknown_keys: set[str] = field(default_factory=set)
    """The calls whose callers were told that the outcome is unknown."""
    refusals: list[str] = field(default_factory=list)
    """Why nested calls did not run, or a call got no answer. The report of an unknown outcome gives them."""

    @property
    def around_key(self) -> str:
        """The parent key of the calls that the task's middleware makes, apart from those that its tool makes."""
        return str(uuid5(UUID(self.key), "middleware"))


@dataclass(frozen=True)
class MadeCall:
    """A nested call, with what tells a retry of it from an equal call."""

    record: NestedCall
    call_id: str | None
    caller_run_id: object


@dataclass(eq=False)
class CallScope:
    """One execution of some code that may invoke tools: a tool's own function, a middleware, or a node."""

    task: GraphTask
    key: str
    """The key of the call that is executing. It is the parent key of each call within."""
    runtime: ToolRuntime[Any, Any]
    in_effect: bool = False
    """Whether this is, or is within, an effect. It cannot pause, since that would run it again."""
    is_approved: bool = False
    """Whether a person has approved the effect that this is, or is within."""
    transaction: Transaction | None = None
    is_own_call: Callable[[object, dict[str, Any]], bool] = lambda tool, args: False
    """Whether a tool and its arguments are those of the call that is executing."""
    model_tool_call: ModelToolCall | None = None
    """In a plain graph, the model's call that this code runs for."""
    saga_keys: tuple[str, ...] = ()
    """The calls around this code, or this call itself, that undo its effects if they fail."""

    is_in_doubt: bool = False
    """Whether this code may have done something although it fails: a call within it took effect, or was refused."""
    earlier_calls: list[NestedCall] | None = None
    """The calls that this code made when it ran before, and has not made again yet. It is read on first use."""
    made_calls: list[MadeCall] = field(default_factory=list)
    rejected_keys: set[str] = field(default_factory=set)
    identifying: asyncio.Lock = field(default_factory=asyncio.Lock)

    is_closed: bool = False
    _running: dict[asyncio.Future[None], asyncio.Task[Any] | None] = field(default_factory=dict)
    _pauses: dict[str, Interrupt] = field(default_factory=dict)
    _paused_steps: set[str | None] = field(default_factory=set)

    @property
    def is_paused(self) -> bool:
        return bool(self._pauses)

    @contextlib.contextmanager
    def calling(self, name: str, address: TaskAddress, *, has_siblings: bool) -> Iterator[None]:
        """Track a call from this scope while it lasts, and remember a pause that it raises.

        `has_siblings` says that it is one of a model's calls, which all run in one step whether or not one pauses.
        """
        if self.is_closed:
            self.raise_pause()
            raise CallRefusedError(f"Not run: the call that invoked {name} has already ended.")
        is_sibling = has_siblings and address.checkpoint_id in self._paused_steps
        ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._running[ended] = asyncio.current_task()
        try:
            if not is_sibling:
                # Code that has swallowed a pause believes that a call failed. What it does next must not run.
                self.raise_pause()
            yield
        except GraphInterrupt as pause:
            self._remember(pause)
            self._paused_steps.add(address.checkpoint_id)
            self.task.execution.saver.pause_subgraphs(address.subgraph_checkpoint_ids, address.enclosing_task_ids)
            raise
        finally:
            del self._running[ended]
            ended.set_result(None)

    async def wait_for_calls(self) -> None:
        """Wait for the calls in flight. A stock ToolNode returns at its first pause, while its other calls go on."""
        while self._running:
            await asyncio.wait(list(self._running))

    async def close(self) -> None:
        """Refuse all later calls, and cancel those in flight."""
        self.is_closed = True
        for task in self._running.values():
            if task:
                task.cancel()
        await self.wait_for_calls()

    def raise_pause(self, raised: BaseException | None = None) -> None:
        """Raise every pause of this scope, including any that its code swallowed or did not wait for."""
        if isinstance(raised, GraphInterrupt):
            self._remember(raised)
        if self._pauses:
            raise GraphInterrupt(tuple(self._pauses.values()))

    def _remember(self, pause: GraphInterrupt) -> None:
        self._pauses.update((interrupt.id, interrupt) for interrupt in pause.args[0])


@dataclass(frozen=True)
class PolicyScope:
    """One of a policy's own functions, such as its `preview`. It may invoke only tools that just read."""

    caller: Context


current_scope: ContextVar[CallScope | PolicyScope | None] = ContextVar("treadle_scope", default=None)
"""How a tool learns who is invoking it."""

_open_task_scopes: set[CallScope] = set()


def any_scope_is_open() -> bool:
    """Whether some run in this process is executing code that may invoke tools."""
    return bool(_open_task_scopes)


@contextlib.asynccontextmanager
async def task_scope(task: GraphTask, runtime: ToolRuntime[Any, Any]) -> AsyncIterator[CallScope]:
    """Run a task of the hosted graph, which ends as paused if any call within it waits for a person."""
    task.has_approvals = any(approval.task_key == task.key for approval in task.execution.approvals)
    scope = CallScope(task, task.around_key, runtime)
    token = current_scope.set(scope)
    _open_task_scopes.add(scope)
    try:
        try:
            yield scope
        except Exception as error:
            await scope.wait_for_calls()
            scope.raise_pause(error)
            raise
        await scope.wait_for_calls()
        scope.raise_pause()
    except GraphInterrupt as pause:
        raise GraphInterrupt(await _all_pauses(task, pause.args[0])) from None
    else:
        await _withdraw_open_approvals(task)
    finally:
        current_scope.reset(token)
        _open_task_scopes.discard(scope)
        await scope.close()


async def _all_pauses(task: GraphTask, raised: Sequence[Interrupt]) -> tuple[Interrupt, ...]:
    """Return what a paused task waits for. For its approvals, the table overrules what was raised."""
    if not task.has_approvals:
        return tuple(raised)
    execution = task.execution
    raised_ids = {interrupt.id for interrupt in raised}
    stored = await approvals.find(execution.database, execution.thread_id, task_keys=[task.key])
    asked = []
    for approval in stored:
        if approval.id in raised_ids or (approval.is_nested and approval.status == "pending"):
            asked.append(interrupts.from_approval(approval))
    execution.pauses += asked
    stored_ids = {approval.id for approval in stored}
    return (*asked, *(interrupt for interrupt in raised if interrupt.id not in stored_ids))


async def _withdraw_open_approvals(task: GraphTask) -> None:
    if not task.has_approvals:
        return
    execution = task.execution
    stored = await approvals.find(execution.database, execution.thread_id, task_keys=[task.key])
    ids = [approval.id for approval in stored if approval.is_open]
    task.dropped_approvals = [each for each in stored if each.is_open and each.is_nested and each.status == "approved"]
    await approvals.withdraw(execution.database, execution.lease, ids, "The call was not made again.")
