"""A callback handler that hears of every model call and tool call in one execution, whichever node makes it."""

import asyncio
import contextlib
import threading
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.outputs import LLMResult
from langchain_core.runnables import RunnableConfig
from langchain_core.tracers.context import register_configure_hook
from pydantic import ValidationError

from treadle.errors import BudgetError
from treadle.graph.execution import current_chat
from treadle.graph.view import estimate_message_tokens, estimate_tokens, estimate_tokens_of_bytes
from treadle.host import operations
from treadle.host.execution import Execution, current_execution
from treadle.state.model import Model
from treadle.state.operations import Operation
from treadle.state.turn import Usage
from treadle.store import usage

DEFAULT_MODEL_CALLS = 1000
"""The limit of a run's model calls, unless `model_steps` is set. That one's default would stop a deep agent."""

current_watcher: ContextVar["Watcher | None"] = ContextVar("treadle_watcher", default=None)


@dataclass
class _Request:
    """A model call that has not ended."""

    operation: Operation
    messages: Sequence[Any]
    streamed_bytes: int = 0

    def estimate(self) -> Usage:
        return Usage(estimate_message_tokens(self.messages), estimate_tokens_of_bytes(self.streamed_bytes))


class Watcher(BaseCallbackHandler):
    """Records calls, refuses a model call that is over a budget, and knows which tool call any code runs within."""

    run_inline = True
    raise_error = True

    def __init__(self, execution: Execution) -> None:
        self.execution = execution
        self._lock = threading.Lock()  # Sync nodes run in threads.
        self._requests: dict[UUID, _Request] = {}
        self._tool_calls: dict[UUID, Operation] = {}
        self._model_calls = 0
        self._spent_before = 0
        self._outermost_calls: dict[UUID | None, str] = {}
        self.model_failures: list[BaseException] = []

    @property
    def ignore_chain(self) -> bool:
        return not self._outermost_calls

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Have LangChain add this handler to all that runs in this context, even if a node passes on no config."""
        _register()
        token = current_watcher.set(self)
        try:
            yield
        finally:
            current_watcher.reset(token)
            for run_id in list(self._requests):
                self._end(run_id, None, asyncio.CancelledError())  # A request that was stopped is billed too.
            for run_id in list(self._tool_calls):
                self.on_tool_error(asyncio.CancelledError(), run_id=run_id)

    async def read_spending(self) -> None:
        """Read what the user's other runs have spent today, if there is a daily limit."""
        execution = self.execution
        if execution.limits.daily_tokens:
            self._spent_before, _ = await usage.today(execution.database, execution.caller.user_id)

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
            operations.begin(self.execution, operation)
            self._tool_calls[run_id] = operation

    def on_tool_end(self, output: Any, *, run_id: UUID, **_: Any) -> None:
        operation = self._tool_calls.pop(run_id, None)
        if operation:
            message = operations.result_message(output, operation.call_id)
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

    def on_chat_model_start(self, serialized: Any, messages: Any, *, run_id: UUID, **options: Any) -> None:
        self._begin(run_id, messages[0], Model.of_callback(serialized, options.get("metadata")))

    def on_llm_start(self, serialized: Any, prompts: list[str], *, run_id: UUID, **options: Any) -> None:
        messages = [HumanMessage(prompt) for prompt in prompts]
        self._begin(run_id, messages, Model.of_callback(serialized, options.get("metadata")))

    def on_llm_new_token(self, token: Any, *, run_id: UUID, **_: Any) -> None:
        request = self._requests.get(run_id)
        if request:
            request.streamed_bytes += len(str(token).encode(errors="replace"))

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        request = self._requests.get(run_id)
        if request is None:
            return
        generations = [generation for each in response.generations for generation in each]
        reply = next((getattr(generation, "message", None) for generation in generations), None)
        if isinstance(reply, AIMessage) and reply.usage_metadata:
            self._end(run_id, Usage().plus(reply), reply=reply)
            return
        output_tokens = sum(estimate_tokens(generation.text) for generation in generations)
        self._end(run_id, Usage(estimate_message_tokens(request.messages), output_tokens))

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        self.model_failures.append(error)
        request = self._requests.get(run_id)
        if request and (request.streamed_bytes or isinstance(error, asyncio.CancelledError)):
            self._end(run_id, None, error)
        else:
            self._end(run_id, Usage(), error)  # A request that was refused costs nothing.

    def _is_own_work(self) -> bool:
        """Return False within a Treadle agent that a node has started, which records its own calls."""
        chat = current_chat.get(None)
        running = current_execution.get() or self.execution
        return running is self.execution and not (chat and chat.is_subagent)

    def _begin(self, run_id: UUID, messages: Sequence[Any], model: Model) -> None:
        if not self._is_own_work():
            return
        operation = Operation("model")
        operation.name_model(model)
        with self._lock:
            self._check_budgets()
            self._model_calls += 1
            self._requests[run_id] = _Request(operation, messages)
            operations.begin(self.execution, operation)

    def _end(
        self, run_id: UUID, spent: Usage | None, error: BaseException | None = None, reply: AIMessage | None = None
    ) -> None:
        """End a model call, with the tokens that it spent. None stands for an estimate."""
        with self._lock:
            request = self._requests.pop(run_id, None)
            if request:
                operations.charge(self.execution, request.operation, spent or request.estimate(), reply)
                operations.end(request.operation, error)

    def _check_budgets(self) -> None:
        limits = self.execution.limits
        most_calls = DEFAULT_MODEL_CALLS
        if "model_steps" in limits.model_fields_set:
            most_calls = limits.model_steps
        if self._model_calls >= most_calls:
            raise BudgetError(
                f"The run reached its limit of {most_calls:,} model calls. Send input, or raise TREADLE_MODEL_STEPS."
            )
        if limits.daily_tokens and self._spent_before + self.execution.usage.total_tokens >= limits.daily_tokens:
            raise BudgetError(
                f"You have reached the daily limit of {limits.daily_tokens:,} tokens. It resets at 00:00 UTC."
            )


@cache
def _register() -> None:
    variable: Any = current_watcher
    register_configure_hook(variable, inheritable=True)
