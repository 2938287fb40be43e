"""A request to run a graph, and the execution that it becomes once it holds its thread."""

import asyncio
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any
from uuid import NAMESPACE_URL, uuid5

from langchain_core.runnables import RunnableConfig
from langgraph.types import Command, Interrupt

from treadle import loops
from treadle.events import Event
from treadle.host.checkpoints import Graph
from treadle.settings import Limits
from treadle.state.context import Context
from treadle.state.turn import Usage
from treadle.store.database import Database
from treadle.store.leases import Lease
from treadle.store.ledger import Claim
from treadle.store.saver import Saver

Listener = Callable[[Event], None]
LeaseHook = Callable[["Execution", Any, RunnableConfig], Awaitable[tuple[Any, RunnableConfig]]]


@dataclass(frozen=True)
class Invocation:
    """A validated request to run a graph."""

    input: dict[str, Any] | Command[Any] | None
    config: RunnableConfig
    caller: Context
    tool_loop: asyncio.AbstractEventLoop
    """Where async tools run."""
    options: dict[str, Any] = field(default_factory=dict)
    """The other arguments of LangGraph's `astream`."""
    listener: Listener | None = None
    may_create_thread: bool = True
    """Whether new input creates its thread, if there is none."""
    on_lease: LeaseHook | None = None
    """Called once the lease is taken, to replace the input and config when a run resumes."""

    @property
    def thread_id(self) -> str:
        return str(self.config["configurable"]["thread_id"])


@dataclass
class Execution:
    """One caller's hold on one thread, from taking its lease to releasing it."""

    database: Database
    limits: Limits
    caller: Context
    lease: Lease
    saver: Saver
    graph: Graph
    """The graph as plain LangGraph, on this execution's saver and the caller's store."""
    tool_loop: asyncio.AbstractEventLoop = field(default_factory=loops.tool_loop)
    listener: Listener | None = None
    usage: Usage = field(default_factory=Usage)

    asked: dict[str, Interrupt] = field(default_factory=dict)
    """What was pending when the run began, by interrupt id."""
    decisions: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The checked answers that the run brought, by interrupt id."""
    pauses: list[Interrupt] = field(default_factory=list)
    """The approvals that the run asked for."""

    @property
    def thread_id(self) -> str:
        return self.lease.thread_id

    def emit(self, event: Event) -> None:
        """Pass an event to the caller's listener, if there is one."""
        if self.listener:
            self.listener(event)

    def key(self, message_id: str | None, call_id: str | None) -> str:
        """A call's idempotency key. It needs the message too, since some providers reuse call ids."""
        parts = [self.caller.user_id, self.lease.thread_id, message_id, call_id]
        return str(uuid5(NAMESPACE_URL, "\0".join(map(str, parts))))

    def claim(self, message_id: str | None, call: Any, approver: str | None = None) -> Claim:
        key = self.key(message_id, call["id"])
        return Claim(key, self.caller.user_id, self.lease, str(message_id), call["name"], call["args"], approver)


current_execution: ContextVar[Execution | None] = ContextVar("treadle_execution", default=None)
"""Set while a graph runs, so that a tool can tell whether it is inside a run."""
