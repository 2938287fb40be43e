"""What the host must know about one kind of graph."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.store.base import BaseStore
from langgraph.types import Command, StateSnapshot

from treadle.errors import InvalidInputError
from treadle.host import validation
from treadle.host.checkpoints import Graph
from treadle.host.clients import ClientRules
from treadle.host.execution import Execution, Invocation
from treadle.host.factory import GraphFactory
from treadle.state.context import Context, is_caller_schema
from treadle.store.approvals import Approval, EditedArguments
from treadle.store.database import Database

Ending = Literal["message", "dismissal", "copy"]
"""Why an unfinished turn is closed: new input has arrived, the caller sent `Command(goto=END)`, or it is copied."""
RefreshContext = Callable[[Any], Context | Awaitable[Context | None] | None]
"""Given an absent user's stored context, it returns theirs as it is now, or None if their access has ended."""


@dataclass(frozen=True)
class EditEnvironment:
    """What a tool's validators and its preview need, to check an edit outside any execution."""

    caller: Context
    snapshot: StateSnapshot
    store: BaseStore
    tool_loop: asyncio.AbstractEventLoop


class GraphAdapter(Protocol):
    """The host's only source of knowledge about a graph's state, nodes and stream."""

    is_plain: bool
    """Whether the graph is one that Treadle did not build."""

    def client_rules(self, hosted: "HostedGraph") -> ClientRules:
        """Return what a client of the service may do to this graph's threads."""

    def check_caller(self, given: Any) -> Context:
        """Return the caller of a run, or raise InvalidInputError."""

    def build_context(self, graph: Graph, caller: Context, given: Any) -> Any:
        """Return what the graph's nodes get as `runtime.context`, or raise InvalidInputError if `given` is wrong."""

    def build_config(
        self,
        config: RunnableConfig,
        caller: Context,
        assistant_id: str | None = None,
        auth_user: dict[str, Any] | None = None,
    ) -> RunnableConfig:
        """Return the config as the graph's nodes and its factory get it."""

    def has_messages(self) -> bool:
        """Whether the graph's state has a field `messages`, and so can be chatted with."""

    def check_input(self, given: Any) -> dict[str, Any] | Command[Any] | None:
        """Return new input as a dict, an answer as a Command, or None to go on with an unfinished turn."""

    def check_update(self, given: Any) -> dict[str, Any]:
        """Return the values of an `update_state`, made safe to store."""

    def check_for_graph(self, graph: Graph, update: Iterable[tuple[str, Any]]) -> None:
        """Check an update again, against the graph that a factory has made. Until then its schema was unknown."""

    async def check_edit(
        self, approval: Approval, args: dict[str, Any], environment: EditEnvironment
    ) -> EditedArguments:
        """Put an edit through its tool's schema and preview, or raise InvalidAnswerError."""

    def essential_input(self, new_input: dict[str, Any]) -> dict[str, Any]:
        """Return the part of new input that must be kept even if its run fails, such as the user's messages."""

    def title(self, new_input: dict[str, Any]) -> str:
        """Return the title of a thread that begins with this input."""

    async def close_turn(
        self, execution: Execution, config: RunnableConfig, saved: CheckpointTuple, ending: Ending
    ) -> RunnableConfig:
        """Close the unfinished turn at `saved`, and return the config to go on from."""

    async def begin_turn(
        self, execution: Execution, config: RunnableConfig, saved: CheckpointTuple | None, new_input: dict[str, Any]
    ) -> tuple[Any, RunnableConfig]:
        """Close what the last turn left open, and return the new input and the config as the graph gets them."""

    async def results_for_copy(self, database: Database, caller: Context, snapshot: StateSnapshot) -> list[Any]:
        """Return the messages that close the unfinished turn in a copy of the thread. The original stays open."""

    def executing(self, execution: Execution, config: RunnableConfig) -> AbstractAsyncContextManager[None]:
        """Return a context manager that is open while the graph runs."""

    def is_streamed(self, mode: str, data: Any, thread_id: str) -> bool:
        """Whether the caller should see this chunk of the stream."""

    def stores_differences(self) -> bool:
        """Whether large values are stored as differences from earlier ones, which release 0.1.0 cannot read."""


@dataclass(frozen=True)
class Outline:
    """What tells a graph from another one that has the same name."""

    tools: frozenset[str] = frozenset()
    digest: str = ""
    """It changes with the graph's tools, nodes and prompt."""


@dataclass(frozen=True)
class HostedGraph:
    """A compiled graph, with its name and its adapter."""

    name: str
    graph: Graph
    """If there is a factory, this is what it made for no user. It shows the graph's shape, and is never run."""
    adapter: GraphAdapter
    outline: Outline = Outline()
    factory: GraphFactory | None = None
    refresh_context: RefreshContext | None = None

    @property
    def is_plain(self) -> bool:
        """Whether this is a graph that Treadle did not build."""
        return self.adapter.is_plain

    @property
    def takes_messages(self) -> bool:
        """Whether the graph can be chatted with. One whose factory shows no shape without a user is taken to."""
        return self.adapter.has_messages() or (self.factory is not None and "__root__" in self.graph.channels)

    @property
    def takes_caller(self) -> bool:
        """Whether the graph's context is Treadle's `Context`, and so is the caller."""
        return is_caller_schema(self.graph.context_schema)

    def check_invocation(
        self, given: Any, config: RunnableConfig | None, tool_loop: asyncio.AbstractEventLoop, **options: Any
    ) -> Invocation:
        """Validate the arguments of LangGraph's `astream`, of which `context` names the caller.

        If the graph has a context of its own, `user` names the caller, by their id or with a `Context`.
        """
        checked_config = self.check_config(config)
        caller, context = self.check_caller_and_context(options.pop("user", None), options.pop("context", None))
        return Invocation(self.adapter.check_input(given), checked_config, caller, tool_loop, options, context=context)

    def check_config(self, config: RunnableConfig | None) -> RunnableConfig:
        """Return a run's config, merged with the graph's own."""
        return validation.check_config(self.graph.config, config)

    def check_caller_and_context(self, user: Any, context: Any) -> tuple[Context, Any]:
        """Return the caller, and the graph's own context. That may hold a `user_id`, and still never names them."""
        if user is None:
            if not (self.takes_caller or isinstance(context, Context)):
                raise InvalidInputError('A run needs a user. Pass user="...", or context=Context(user_id="...").')
            return self.adapter.check_caller(context), None
        if context is not None and (self.takes_caller or isinstance(context, Context)):
            raise InvalidInputError("Pass either context=, or user= with its permissions and timezone.")
        if isinstance(user, str):
            user = Context(user)
        caller = self.adapter.check_caller(user)
        self.adapter.build_context(self.graph, caller, context)
        return caller, context
