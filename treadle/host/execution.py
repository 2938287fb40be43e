"""A request to run a graph, and the execution that it becomes once it holds its thread."""

import asyncio
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any
from uuid import NAMESPACE_URL, uuid5

from langchain_core.runnables import RunnableConfig
from langgraph.types import Command, Interrupt

from treadle import loops
from treadle.errors import InvalidAnswerError
from treadle.events import Event
from treadle.host.checkpoints import Graph
from treadle.settings import Limits
from treadle.state.context import Context
from treadle.state.messages import new_id
from treadle.state.money import Cost
from treadle.state.operations import Operation, total_cost, total_usage
from treadle.state.turn import Usage
from treadle.state.updates import ThreadUpdate
from treadle.store.approvals import Approval
from treadle.store.database import Database
from treadle.store.leases import Lease
from treadle.store.saver import Saver

Listener = Callable[[Event], None]
LeaseHook = Callable[["Execution", Any, RunnableConfig], Awaitable[tuple[Any, RunnableConfig]]]


@dataclass(frozen=True)
class Delivery:
    """The input of a run that only puts the thread's updates in its graph, and lets the agent reply to them."""

    may_reply: bool


@dataclass(frozen=True)
class DeferredCall:
    """A model's call that is made outside its turn: after its review, or in the background."""

    key: str
    tool: str
    given: dict[str, Any]
    call_id: str | None
    message_id: str | None
    is_nested: bool
    tool_reference: str | None
    is_background: bool = False


@dataclass(frozen=True)
class Invocation:
    """A validated request to run a graph."""

    input: dict[str, Any] | Command[Any] | Delivery | None
    config: RunnableConfig
    caller: Context
    tool_loop: asyncio.AbstractEventLoop
    """Where async tools run."""
    options: dict[str, Any] = field(default_factory=dict)
    """The other arguments of LangGraph's `astream`."""
    listener: Listener | None = None
    run_id: str | None = None
    """The service's run that this is an attempt at. Unlike the config's metadata, no caller can set it."""
    may_create_thread: bool = True
    """Whether new input creates its thread, if there is none."""
    answers_are_recorded: bool = False
    """Whether the input was checked against the thread, and its decisions stored, when its run was accepted."""
    on_lease: LeaseHook | None = None
    """Called once the lease is taken, to replace the input and config when a run resumes."""
    key_id: str | None = None
    """The API key that the caller used, if any. No effect starts once it is revoked."""
    drain: Callable[[], Awaitable[None]] | None = None
    """Awaited after each chunk of the stream, so that its consumer can keep the graph from running far ahead."""
    context: Any = None
    """The graph's own context, as the caller gave it. It is never taken for identity."""
    assistant_id: str | None = None
    """The assistant that the run is of. By default, the graph's name."""
    auth_user: dict[str, Any] | None = field(default=None, repr=False)
    """The fields that `@auth.authenticate` gave the caller, which a node finds in `langgraph_auth_user`."""
    streams_only_output: bool = False
    """Whether `values` and `updates` have only the fields of the graph's output schema, as on the Agent Server."""
    only_keeps_input: bool = False
    """Whether no node is to run, so that the graph's context and its factory may be broken."""
    lease_thread_id: str | None = None
    """The thread whose lease is taken, if the work must leave its own thread free. It writes no state then."""
    vouched_at: datetime | None = None
    """For work in an absent user's name, when their credentials were last seen."""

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
    key_id: str | None = None
    pseudonym: str | None = None
    """The name by which a model's provider knows the caller."""
    invocation: Invocation | None = None
    """None if the thread is held only to read or write its state."""
    run_id: str = field(default_factory=new_id)
    """It is the same for each attempt at one run of the service."""
    is_made_per_run: bool = False
    """Whether a factory has made the graph."""
    operation: Operation | None = None
    """The record of this execution. None if there is no invocation."""
    waiting_updates: list[ThreadUpdate] = field(default_factory=list)
    """The updates that a resumed turn may lack."""

    approvals: list[Approval] = field(default_factory=list)
    """The approvals behind the interrupts that the thread had when this execution began."""
    answered_ids: set[str] | None = None
    """The interrupts that this execution answers. None if it is to go on with all that is unfinished."""
    pauses: list[Interrupt] = field(default_factory=list)
    """The approvals that it has paused for."""
    refused_answer: InvalidAnswerError | None = None
    """Why an edit was refused, if only its running tool could tell."""
    agent: str = ""
    step_policies: dict[str, Any] = field(default_factory=dict)
    """The policy of each call that it has made within a saga, by the call's key."""
    deferred: DeferredCall | None = None
    """The call that this execution makes, outside any turn, if that is what it is for."""
    is_follow_up: bool = False
    """Whether this is the agent's reply to updates, a turn that its user did not ask for."""
    asking: asyncio.Lock = field(default_factory=asyncio.Lock)
    """Held while a review is asked for, so that two equal calls make one request."""

    @property
    def thread_id(self) -> str:
        return self.lease.thread_id

    @property
    def usage(self) -> Usage:
        """The tokens that it has spent so far."""
        return total_usage(self.lease.operations)

    @property
    def cost(self) -> Cost:
        """What those tokens cost."""
        return total_cost(self.lease.operations, self.database.prices.currency)

    @property
    def background_key(self) -> str | None:
        """The key of the background call that this execution makes, if it makes one."""
        if self.deferred and self.deferred.is_background:
            return self.deferred.key
        return None

    def may_carry_out(self, approval: Approval) -> bool:
        """Whether this execution may run an approved call: it answers that call, or goes on with the whole turn."""
        if approval.is_deferred:
            return self.deferred is not None and self.deferred.key == approval.key
        return self.answered_ids is None or approval.id in self.answered_ids

    def emit(self, event: Event) -> None:
        """Pass an event to the caller's listener, if there is one."""
        if self.listener:
            self.listener(event)


def call_key(user_id: str, thread_id: str, message_id: str | None, call_id: str | None) -> str:
    """Return a top-level call's idempotency key. It needs the message too, since some providers reuse call ids."""
    parts = [user_id, thread_id, message_id, call_id]
    return str(uuid5(NAMESPACE_URL, "\0".join(map(str, parts))))


current_execution: ContextVar[Execution | None] = ContextVar("treadle_execution", default=None)
"""Set while a graph runs, so that a tool can tell whether it is inside a run."""
