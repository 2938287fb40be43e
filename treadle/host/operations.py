"""Recording what an execution does. Every operation begins and ends here."""

import asyncio
import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

from langgraph.errors import GraphDrained, GraphInterrupt, ParentCommand

from treadle.host.execution import Execution
from treadle.state.operations import Operation, Result

current_operation: ContextVar[Operation | None] = ContextVar("treadle_operation", default=None)
"""The innermost operation that is being recorded in this context."""


@contextlib.contextmanager
def recording(execution: Execution, operation: Operation) -> Iterator[Operation]:
    """Record the block as an operation. Its exception decides the result, unless it has given one itself."""
    begin(execution, operation)
    token = current_operation.set(operation)
    try:
        yield operation
    except BaseException as error:
        end(operation, error)
        raise
    else:
        end(operation)
    finally:
        current_operation.reset(token)


def begin(execution: Execution, operation: Operation) -> None:
    """Begin an operation that is heard of through callbacks, and so has no block of its own."""
    execution.lease.operations.append(operation)


def end(operation: Operation, error: BaseException | None = None) -> None:
    operation.end(_result_of(error))


def _result_of(error: BaseException | None) -> Result:
    if error is None or isinstance(error, ParentCommand):
        return "succeeded"
    if isinstance(error, GraphInterrupt):
        return "paused"
    if isinstance(error, asyncio.CancelledError | GeneratorExit | GraphDrained):
        return "cancelled"
    return "failed"
