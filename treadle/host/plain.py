"""The adapter for a graph of which nothing is known."""

import contextlib
from collections.abc import Mapping
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.types import Command, StateSnapshot

from treadle.errors import InvalidInputError
from treadle.host.adapter import EditEnvironment, Ending, GraphAdapter
from treadle.host.execution import Execution
from treadle.host.validation import check_caller
from treadle.state.context import Context
from treadle.state.values import clean
from treadle.store.approvals import Approval, EditedArguments
from treadle.store.database import Database


class PlainAdapter(GraphAdapter):
    """Assumes nothing of a graph's state or nodes. It opens no scope for calls, so a tool with a policy is refused."""

    def check_caller(self, given: Any) -> Context:
        return check_caller(given, Context)

    def build_context(self, caller: Context) -> None:
        """Give the graph no context. The caller belongs to the execution, which confines the thread and the store."""

    def check_input(self, given: Any) -> dict[str, Any] | Command[Any] | None:
        if given is None or isinstance(given, Command):
            return given
        return self.check_update(given)

    def check_update(self, given: Any) -> dict[str, Any]:
        if not isinstance(given, Mapping):
            raise InvalidInputError(f"The input must be a dict, not a {type(given).__name__}.")
        return dict(clean(dict(given)))

    async def check_edit(
        self, approval: Approval, args: dict[str, Any], environment: EditEnvironment
    ) -> EditedArguments:
        return EditedArguments(args)

    def essential_input(self, new_input: dict[str, Any]) -> dict[str, Any]:
        return new_input

    def title(self, new_input: dict[str, Any]) -> str:
        return ""

    async def close_turn(
        self, execution: Execution, config: RunnableConfig, saved: CheckpointTuple, ending: Ending
    ) -> RunnableConfig:
        """Leave it to LangGraph, which drops the unfinished tasks."""
        return config

    async def results_for_copy(self, database: Database, caller: Context, snapshot: StateSnapshot) -> list[Any]:
        return []

    async def prepare_input(
        self, execution: Execution, config: RunnableConfig, new_input: dict[str, Any]
    ) -> dict[str, Any]:
        return new_input

    def executing(self, execution: Execution, config: RunnableConfig) -> contextlib.nullcontext[None]:
        return contextlib.nullcontext()

    def is_streamed(self, mode: str, data: Any, thread_id: str) -> bool:
        return True

    def stores_differences(self) -> bool:
        return True
