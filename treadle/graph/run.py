"""One run of the graph, as its nodes see it."""

import asyncio
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any
from uuid import NAMESPACE_URL, uuid5

from langchain_core.messages import AnyMessage
from langgraph.types import Interrupt

from treadle import loops
from treadle.events import Event
from treadle.settings import Limits
from treadle.state.context import Context
from treadle.state.turn import Usage
from treadle.store.database import Database
from treadle.store.leases import Lease
from treadle.store.ledger import Claim
from treadle.tools.toolbox import Toolbox


@dataclass
class Run:
    database: Database
    toolbox: Toolbox
    limits: Limits
    context: Context
    lease: Lease
    tool_loop: asyncio.AbstractEventLoop = field(default_factory=loops.tool_loop)
    listener: Callable[[Event], None] | None = None

    asked: dict[str, Interrupt] = field(default_factory=dict)
    """What was pending when the run began, by interrupt id."""
    decisions: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The checked answers that the run brought, by interrupt id."""
    pauses: list[Interrupt] = field(default_factory=list)
    """The approvals that the run asked for."""
    usage: Usage = field(default_factory=Usage)
    streamed: set[str | None] = field(default_factory=set)
    """Ids of the replies that `listener` has heard piece by piece."""
    shown: list[AnyMessage] = field(default_factory=list)
    """The valid history that the model step last handed to the middleware."""
    model_failure: Exception | None = None
    """The model's last exception, to tell it from one that a middleware raises."""
    after_failure: dict[str, Any] | None = None
    """A state update to store although the run fails, since a step that raises stores nothing."""
    steps: int = 0
    calls: int = 0

    def tell(self, event: Event) -> None:
        if self.listener:
            self.listener(event)

    def key(self, message_id: str | None, call_id: str | None) -> str:
        """A call's idempotency key. It needs the message too, since some providers reuse call ids."""
        parts = [self.context.user_id, self.lease.thread_id, message_id, call_id]
        return str(uuid5(NAMESPACE_URL, "\0".join(map(str, parts))))

    def claim(self, message_id: str | None, call: Any, approver: str | None = None) -> Claim:
        key = self.key(message_id, call["id"])
        return Claim(key, self.context.user_id, self.lease, str(message_id), call["name"], call["args"], approver)


current_run: ContextVar[Run] = ContextVar("treadle_run")
