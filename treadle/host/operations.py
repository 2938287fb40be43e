"""Recording what an execution does. Every operation begins and ends here."""

import asyncio
import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from decimal import Decimal

from langchain_core.messages import AIMessage, ToolMessage
from langgraph.errors import GraphDrained, GraphInterrupt, ParentCommand
from langgraph.types import Command

from treadle import private
from treadle.host.execution import Execution
from treadle.pricing.request import Request
from treadle.state.messages import messages_in
from treadle.state.operations import Operation, Result
from treadle.state.turn import Usage
from treadle.store import quarantine
from treadle.tracing import operations as spans

current_operation: ContextVar[Operation | None] = ContextVar("treadle_operation", default=None)
"""The innermost operation that is being recorded in this context."""


@contextlib.contextmanager
def recording(execution: Execution, operation: Operation) -> Iterator[Operation]:
    """Record the block as an operation. Its exception decides the result, unless it has given one itself."""
    begin(execution, operation, is_current=True)
    token = current_operation.set(operation)
    try:
        with _ending(operation):
            yield operation
    finally:
        current_operation.reset(token)


@contextlib.contextmanager
def tracing_only(execution: Execution, operation: Operation) -> Iterator[None]:
    """Give the block a span, and store nothing. A sub-agent is no execution of its own, but a trace shows it."""
    _start_span(execution, operation, is_current=True)
    with _ending(operation):
        yield


@contextlib.contextmanager
def _ending(operation: Operation) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        end(operation, error)
        raise
    else:
        end(operation)


def begin(execution: Execution, operation: Operation, *, is_current: bool = False) -> None:
    """Begin an operation that is heard of through callbacks, and so has no block of its own.

    Args:
        is_current: Whether its span is the parent of those that start in this context before it ends.
    """
    operation.begin()
    execution.lease.operations.append(operation)
    _start_span(execution, operation, is_current=is_current)


def charge(execution: Execution, operation: Operation, usage: Usage, reply: AIMessage | None = None) -> None:
    """Note the tokens that a request to a model has spent, and price them. With none, its cost stays unknown."""
    operation.usage = usage
    operation.returned = reply
    if isinstance(reply, AIMessage) and dict(reply.usage_metadata or {}).get("total_cost") == 0:
        operation.cost = Decimal(0)  # This is how LangChain marks a reply from its own cache.
    elif usage.total_tokens:
        request = Request.of_reply(operation.model, operation.started_at, usage, reply)
        operation.cost = execution.database.prices.cost(request)


def end(operation: Operation, error: BaseException | None = None) -> None:
    operation.end(result_of(error))
    if operation.end_span:
        operation.end_span(error)
    operation.given = operation.returned = operation.end_span = None


def _start_span(execution: Execution, operation: Operation, *, is_current: bool) -> None:
    if execution.invocation and execution.invocation.only_keeps_input:
        return  # No agent runs.
    if quarantine.is_on():
        return  # In a trace, a rehearsal would look like a customer's turn.
    shared = spans.Shared(
        execution.thread_id, execution.run_id, execution.pseudonym, execution.database.prices.currency
    )
    span = spans.start(operation, shared, is_current=is_current)
    if span:
        operation.end_span = span.end


def result_of(error: BaseException | None) -> Result:
    """Return the result of an operation that has raised this, or nothing."""
    if error is None or isinstance(error, ParentCommand):
        return "succeeded"
    if isinstance(error, GraphInterrupt):
        return "paused"
    if isinstance(error, asyncio.CancelledError | GeneratorExit | GraphDrained):
        return "cancelled"
    return "failed"


def result_message(returned: object, call_id: str | None) -> ToolMessage | None:
    """Return the message that answers a call, whether its tool returned that alone or within a Command."""
    for part in returned if isinstance(returned, list) else [returned]:
        if isinstance(part, ToolMessage):
            return part
        if isinstance(part, Command):
            for message in reversed(messages_in(private.update_of(part))):
                if isinstance(message, ToolMessage) and message.tool_call_id == call_id:
                    return message
    return None
