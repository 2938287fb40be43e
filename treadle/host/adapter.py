"""What the host must know about one kind of graph."""

import asyncio
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.store.base import BaseStore
from langgraph.types import Command, StateSnapshot

from treadle.host import validation
from treadle.host.checkpoints import Graph
from treadle.host.execution import Execution, Invocation
from treadle.state.context import Context
from treadle.store.approvals import Approval, EditedArguments
from treadle.store.database import Database

Ending = Literal["message", "dismissal", "copy"]
"""Why an unfinished turn is closed: new input has arrived, the caller sent `Command(goto=END)`, or it is copied."""


@dataclass(frozen=True)
class EditEnvironment:
    """What a tool's validators and its preview need, to check an edit outside any execution."""

    caller: Context
    snapshot: StateSnapshot
    store: BaseStore
    tool_loop: asyncio.AbstractEventLoop


class GraphAdapter(Protocol):
    """The host's only source of knowledge about a graph's state, nodes and stream."""

    def check_caller(self, given: Any) -> Context:
        """Return the caller of a run, or raise InvalidInputError."""

    def build_context(self, caller: Context) -> Any:
        """Return what the graph's nodes get as `runtime.context`."""

    def check_input(self, given: Any) -> dict[str, Any] | Command[Any] | None:
        """Return new input as a dict, an answer as a Command, or None to go on with an unfinished turn."""

    def check_update(self, given: Any) -> dict[str, Any]:
        """Return the values of an `update_state`, made safe to store."""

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

    async def results_for_copy(self, database: Database, caller: Context, snapshot: StateSnapshot) -> list[Any]:
        """Return the messages that close the unfinished turn in a copy of the thread. The original stays open."""

    async def prepare_input(
        self, execution: Execution, config: RunnableConfig, new_input: dict[str, Any]
    ) -> dict[str, Any]:
        """Return new input as the graph gets it. This is called under the lease, so it may read the thread."""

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
    adapter: GraphAdapter
    outline: Outline = Outline()

    def check_invocation(
        self, given: Any, config: RunnableConfig | None, tool_loop: asyncio.AbstractEventLoop, **options: Any
    ) -> Invocation:
        """Validate the arguments of LangGraph's `astream`, of which `context` names the caller."""
        checked_config = validation.check_config(self.graph.config, config)
        caller = self.adapter.check_caller(options.pop("context", None))
        return Invocation(self.adapter.check_input(given), checked_config, caller, tool_loop, options)
