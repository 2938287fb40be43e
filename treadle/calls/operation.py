"""Recording a call as one operation, with the result that it truly had."""

import contextlib
from collections.abc import Callable, Iterator

from treadle.calls.call import GuardedCall
from treadle.calls.refusals import CallRefusedError
from treadle.calls.signature import InvalidArgumentsError
from treadle.host import operations
from treadle.state.operations import Operation, Result

_BY_OUTCOME: dict[str, Result] = {
    "rejected": "rejected",
    "declined": "rejected",
    "withdrawn": "rejected",
    "pending": "paused",
    "waiting": "waiting",
    "background": "queued",
}
"""The results that Treadle's own refusals and notices name as their `outcome`."""


@contextlib.contextmanager
def recording(call: GuardedCall) -> Iterator[Callable[[object], None]]:
    """Record the block as the call's operation. The block passes what the call returned to the function that it gets.

    This is outside the guard, which a call may pass twice if a middleware replaces its tool.
    """
    operation = Operation("tool", call.name, call_id=call.runtime.tool_call_id)

    def note(ending: object) -> None:
        operation.end(_result_of(call, ending))
        _describe_for_span(operation, call, ending)

    with operations.recording(call.execution, operation):
        try:
            yield note
        except BaseException as error:
            note(error)
            raise


def _describe_for_span(operation: Operation, call: GuardedCall, ending: object) -> None:
    operation.key = call.key
    operation.has_no_tool = call.signature is None
    operation.approval = call.approval_status
    operation.given = call.given
    if call.edited_args is not None:
        operation.given = call.edited_args
        if call.approval_status == "approved":
            operation.approval = "edited"
    if not isinstance(ending, BaseException):
        operation.returned = ending


def _result_of(call: GuardedCall, ending: object) -> Result:
    """Return the result of a call that has returned or raised this."""
    apparent = _apparent_result(call, ending)
    if call.effect == "unknown":
        return "unknown"
    if call.was_replayed and not call.has_run:
        return "replayed"
    if apparent != "failed":
        return apparent
    if call.effect == "succeeded":
        return "succeeded"  # The ledger overrules what a middleware or a reducer has made of it.
    if call.has_run:
        return "failed"
    if call.signature is None:
        return "missing"
    if isinstance(ending, InvalidArgumentsError):
        return "invalid"
    if isinstance(ending, CallRefusedError) or not isinstance(ending, BaseException):
        return "refused"  # By the guard, or by a middleware that answered in the tool's place.
    return "failed"


def _apparent_result(call: GuardedCall, ending: object) -> Result:
    """Return the result as the caller sees it, for whom every refusal is a failure."""
    if isinstance(ending, CallRefusedError):
        return _BY_OUTCOME.get(str(ending.metadata.get("outcome")), "failed")
    if isinstance(ending, BaseException):
        return operations.result_of(ending)
    message = operations.result_message(ending, call.runtime.tool_call_id)
    if message is None:
        return "succeeded"
    status: Result = "failed" if message.status == "error" else "succeeded"
    return _BY_OUTCOME.get(str(message.response_metadata.get("outcome")), status)
