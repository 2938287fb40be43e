"""A callback handler that hears of every request to a model in one execution, whichever code makes it."""

import asyncio
import contextlib
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.outputs import LLMResult
from langchain_core.tracers.context import register_configure_hook

from treadle.errors import BudgetError
from treadle.graph import budgets
from treadle.graph.view import estimate_message_tokens, estimate_tokens, estimate_tokens_of_bytes
from treadle.host import operations
from treadle.host.execution import Execution, current_execution
from treadle.state.model import Model
from treadle.state.operations import Operation
from treadle.state.turn import Usage
from treadle.store import usage

current_watcher: ContextVar["ModelWatcher | None"] = ContextVar("treadle_watcher", default=None)


@dataclass
class _Request:
    """A model call that has not ended."""

    operation: Operation
    messages: Sequence[Any]
    streamed_bytes: int = 0

    def estimate(self) -> Usage:
        return Usage(estimate_message_tokens(self.messages), estimate_tokens_of_bytes(self.streamed_bytes))


class ModelWatcher(BaseCallbackHandler):
    """Records the requests that a tool, a middleware, a node or a summary makes. A chat agent records the rest."""

    run_inline = True
    raise_error = True

    def __init__(self, execution: Execution) -> None:
        self.execution = execution
        self._lock = threading.Lock()  # Sync tools and nodes run in threads.
        self._requests: dict[UUID, _Request] = {}
        self._spent_before = usage.Spent()
        self.model_failures: list[BaseException] = []

    @property
    def ignore_chain(self) -> bool:
        return True

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Have LangChain add this handler to all that runs in this context, even if a node passes on no config."""
        _register()
        token = current_watcher.set(self)
        try:
            yield
        finally:
            current_watcher.reset(token)
            self.end_unfinished()

    def end_unfinished(self) -> None:
        for run_id in list(self._requests):
            self._end(run_id, None, asyncio.CancelledError())  # A request that was stopped is billed too.

    async def read_spending(self) -> None:
        """Read what the user's other runs have spent today, if there is a daily limit."""
        self._spent_before = await budgets.read_day(self.execution)

    def admit(self, asked: Sequence[HumanMessage]) -> None:
        """Raise if the budget in money was spent before this turn. Within one, a chat agent checks at its next step.

        Args:
            asked: The request's last message from a user, if it has one. A refusal is in its language.
        """
        limit = self.execution.limits.daily_cost
        if limit and self._spent_before.cost >= limit:
            raise BudgetError(budgets.limit_notice("cost", asked).text)

    def is_own_execution(self) -> bool:
        """Return False within another thread's run, which a tool or a node has started."""
        return (current_execution.get() or self.execution) is self.execution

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
        spent = Usage()
        if isinstance(reply, AIMessage):
            spent = spent.plus(reply)
        if not spent.total_tokens:
            output_tokens = sum(estimate_tokens(generation.text) for generation in generations)
            spent = Usage(estimate_message_tokens(request.messages), output_tokens)
        self._end(run_id, spent, reply=reply)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        self.model_failures.append(error)
        request = self._requests.get(run_id)
        if request and (request.streamed_bytes or isinstance(error, asyncio.CancelledError)):
            self._end(run_id, None, error)
        else:
            self._end(run_id, Usage(), error)  # A request that was refused costs nothing.

    def _begin(self, run_id: UUID, messages: Sequence[Any], model: Model) -> None:
        if not self.is_own_execution():
            return
        around = operations.current_operation.get()
        if around and around.kind == "model":
            return  # This is that request, which a chat agent is recording.
        budgets.require_price(self.execution.limits, self.execution.database.prices, model)
        operation = Operation("model", given=messages)
        operation.name_model(model)
        with self._lock:
            self.admit([message for message in messages if isinstance(message, HumanMessage)][-1:])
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


@cache
def _register() -> None:
    variable: Any = current_watcher
    register_configure_hook(variable, inheritable=True)
    # When a handler refuses a request, LangChain drops the calls that it had made ready for the handlers after it.
    warnings.filterwarnings("ignore", "coroutine 'ahandle_event' was never awaited", RuntimeWarning)
