"""A callback handler that hears of every model call and tool call in one execution, whichever node makes it."""

import asyncio
from collections.abc import Sequence
from typing import Any
from uuid import UUID

from langchain_core.messages import HumanMessage
from langchain_core.runnables import RunnableConfig
from pydantic import ValidationError

from treadle.errors import BudgetError
from treadle.graph import budgets
from treadle.graph.execution import current_chat
from treadle.graph.model_watcher import ModelWatcher
from treadle.host import operations
from treadle.host.execution import Execution
from treadle.state.operations import Operation

DEFAULT_MODEL_CALLS = 1000
"""The limit of a run's model calls, unless `model_steps` is set. That one's default would stop a deep agent."""


class Watcher(ModelWatcher):
    """Records calls, refuses a model call that is over a budget, and knows which tool call any code runs within."""

    def __init__(self, execution: Execution) -> None:
        super().__init__(execution)
        self._tool_calls: dict[UUID, Operation] = {}
        self._model_calls = 0
        self._outermost_calls: dict[UUID | None, str] = {}

    @property
    def ignore_chain(self) -> bool:
        return not self._outermost_calls

    def end_unfinished(self) -> None:
        super().end_unfinished()
        for run_id in list(self._tool_calls):
            self.on_tool_error(asyncio.CancelledError(), run_id=run_id)

    def outermost_call(self, call_id: str | None, config: RunnableConfig) -> str | None:
        """Return the id of the outermost tool call that code with this config is within, or else `call_id`."""
        return self._outermost_calls.get(getattr(config.get("callbacks"), "parent_run_id", None), call_id)

    def on_chain_start(self, *_: Any, run_id: UUID, parent_run_id: UUID | None = None, **__: Any) -> None:
        if parent_run_id in self._outermost_calls:
            self._outermost_calls[run_id] = self._outermost_calls[parent_run_id]

    def on_tool_start(
        self, serialized: Any, *_: Any, run_id: UUID, parent_run_id: UUID | None = None, **options: Any
    ) -> None:
        call_id = self._outermost_calls.get(parent_run_id, options.get("tool_call_id"))
        if call_id:
            self._outermost_calls[run_id] = call_id

        operation = Operation("tool", str(serialized.get("name")), call_id=options.get("tool_call_id"))
        around = operations.current_operation.get()
        is_guarded = around is not None and (around.kind, around.name) == ("tool", operation.name)
        if not is_guarded and self._is_own_work():
            operation.given = options.get("inputs")
            operations.begin(self.execution, operation, is_current=True)
            self._tool_calls[run_id] = operation

    def on_tool_end(self, output: Any, *, run_id: UUID, **_: Any) -> None:
        operation = self._tool_calls.pop(run_id, None)
        if operation:
            message = operations.result_message(output, operation.call_id)
            operation.returned = message or output
            if message and message.status == "error":
                operation.end("failed")
            operations.end(operation)

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        operation = self._tool_calls.pop(run_id, None)
        if operation:
            # LangChain names the schema that it makes for a function after the tool.
            if isinstance(error, ValidationError) and error.title == operation.name:
                operation.end("invalid")
            operations.end(operation, error)

    def _is_own_work(self) -> bool:
        """Return False within a Treadle agent that a node has started, which records its own calls."""
        chat = current_chat.get(None)
        return self.is_own_execution() and not (chat and chat.is_subagent)

    def admit(self, asked: Sequence[HumanMessage]) -> None:
        limits = self.execution.limits
        most_calls = DEFAULT_MODEL_CALLS
        if "model_steps" in limits.model_fields_set:
            most_calls = limits.model_steps
        if self._model_calls >= most_calls:
            raise BudgetError(
                f"The run reached its limit of {most_calls:,} model calls. Send input, or raise TREADLE_MODEL_STEPS."
            )
        notice = budgets.check_day(self.execution, self._spent_before, asked)
        if notice:
            raise BudgetError(notice.text)
        self._model_calls += 1
