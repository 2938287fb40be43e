"""What a chat agent's nodes share while it runs."""

from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import AnyMessage

from treadle.calls.scope import CallScope
from treadle.calls.toolbox import Toolbox
from treadle.events import Event
from treadle.host.execution import Execution


@dataclass
class Spending:
    """The model steps and tool calls that one agent has spent in this turn."""

    steps: int = 0
    calls: int = 0


@dataclass
class ChatExecution:
    """One agent's part in an execution. An agent that is called as a tool has one of its own."""

    execution: Execution
    toolbox: Toolbox
    parent_scope: CallScope | None = None
    """For a sub-agent, the scope of the call that started it."""

    spending: Spending = field(default_factory=Spending)
    all_spending: list[Spending] = field(default_factory=list)
    """One list for the whole execution, which holds the `spending` of the agent and of each sub-agent."""
    streams_replies: bool = True
    """Whether a reply is passed on piece by piece. A structured answer is not, since it may be refused."""
    streamed: set[str | None] = field(default_factory=set)
    """The ids of the replies that the listener has heard piece by piece."""
    shown: list[AnyMessage] = field(default_factory=list)
    """The valid history that the model step last handed to the middleware."""
    model_failure: Exception | None = None
    """The model's last exception, to tell it from one that a middleware raises."""
    update_after_failure: dict[str, Any] | None = None
    """A state update to store although the run fails, since a step that raises stores nothing."""

    def __post_init__(self) -> None:
        self.all_spending.append(self.spending)

    @property
    def is_subagent(self) -> bool:
        return self.parent_scope is not None

    @property
    def has_listener(self) -> bool:
        """Whether anyone hears this agent's events. A sub-agent speaks only to the agent that called it."""
        return self.execution.listener is not None and not self.is_subagent

    def emit(self, event: Event) -> None:
        if self.has_listener:
            self.execution.emit(event)


current_chat: ContextVar[ChatExecution] = ContextVar("treadle_chat")
"""Read by Treadle's middleware, to which LangChain passes nothing of Treadle's."""
