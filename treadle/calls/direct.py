"""A call that other code makes: a stock ToolNode, a sub-agent, or `.invoke` in a tool or a middleware."""

import asyncio
import logging
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, get_args

from langchain_core.messages import ToolCall, ToolMessage
from langchain_core.tools import BaseTool, ToolException
from langgraph.errors import GraphBubbleUp
from langgraph.prebuilt import ToolRuntime
from langgraph.types import Command

from treadle import loops, private
from treadle.calls import injection, operation, repeats
from treadle.calls.call import GuardedCall
from treadle.calls.direct_invoker import DirectInvoker
from treadle.calls.guard import guard
from treadle.calls.refusals import CallRefusedError
from treadle.calls.scope import CallScope
from treadle.calls.signature import InvalidArgumentsError, Signature
from treadle.errors import LeaseLostError
from treadle.host.validation import check_caller
from treadle.state.context import Context, is_caller_schema
from treadle.state.messages import error_result, messages_in, new_id
from treadle.store import ledger, nested_calls
from treadle.store.database import Database
from treadle.store.ledger import LedgerEntry

log = logging.getLogger("treadle.tools")

ToolInput = str | dict[str, Any]


def run(scope: CallScope, tool: BaseTool, tool_input: ToolInput, options: dict[str, Any]) -> Any:
    """Do what the tool's `run` would, through the guard."""
    thread = loops.LentThread()
    invoker = DirectInvoker(tool.name, options, loops.unblocked(scope.task.execution.tool_loop), thread)
    return thread.call(_guard_call(scope, tool, tool_input, invoker))


async def arun(scope: CallScope, tool: BaseTool, tool_input: ToolInput, options: dict[str, Any]) -> Any:
    """Do what the tool's `arun` would, through the guard."""
    loop = loops.callers_loop()
    if scope.task.is_plain:
        loop = asyncio.get_running_loop()  # It may share its connections with the graph's nodes and its factory.
    invoker = DirectInvoker(tool.name, options, loop, None)
    job = loops.Job(_guard_call(scope, tool, tool_input, invoker))
    try:
        return await asyncio.wrap_future(job.outcome)
    finally:
        # A task group cancels the siblings of a call that pauses. They go on, and the scope waits for them.
        if not scope.is_paused:
            await job.acancel()


async def execute_deferred(scope: CallScope, tool: BaseTool, tool_call: ToolCall, key: str) -> Any:
    """Execute a model's call that was deferred, under the key that it had then."""
    options = {"tool_call_id": tool_call["id"], "config": scope.runtime.config}
    loop = asyncio.get_running_loop() if scope.task.is_plain else scope.task.execution.tool_loop
    invoker = DirectInvoker(tool.name, options, loop, None)
    call = _build_call(scope, tool, tool_call["args"], invoker)
    call.key = key
    return await _guard_as_langchain(call, tool, invoker)


def given_runtime(tool_input: Any) -> ToolRuntime[Any, Any] | None:
    """Return the runtime that a caller has put among a tool's arguments."""
    if not isinstance(tool_input, dict):
        return None
    return next((value for value in tool_input.values() if isinstance(value, ToolRuntime)), None)


def context_for(signature: Signature, caller: Context, graph_context: Any) -> Any:
    """Return a tool's `runtime.context` in a plain graph. One that asks for Treadle's `Context` gets the caller.

    The graph's own context comes from the client, and its `user_id` must not be taken for theirs.
    """
    for hint in signature.hints.values():
        schema = next(iter(get_args(injection.marker(hint, ToolRuntime))), None)
        if schema and is_caller_schema(schema):
            return check_caller(caller, schema)
    if graph_context in (None, {}):
        return caller
    return graph_context


def stored_result(stored: bytes | None, call: ToolCall) -> ToolMessage:
    """Return what the ledger has kept of a call that a node made for this call of a model's."""
    invoker = DirectInvoker(call["name"], {"tool_call_id": call["id"]}, loops.tool_loop(), None)
    try:
        returned = invoker.load(stored)
    except ToolException as error:
        return error_result(call, str(error))
    parts = returned if isinstance(returned, list) else [returned]
    for command in [part for part in parts if isinstance(part, Command)]:
        parts += messages_in(private.update_of(command))
    done = ToolMessage("Done.", name=call["name"], tool_call_id=call["id"])
    result = next((part for part in parts if isinstance(part, ToolMessage)), done)
    return result.model_copy(update={"id": new_id()})


async def _guard_call(scope: CallScope, tool: BaseTool, tool_input: ToolInput, invoker: DirectInvoker) -> Any:
    """Guard a call. A refusal is a result for a model's call, and an exception for code that wants a value."""
    call = _build_call(scope, tool, tool_input, invoker)
    if call.model_tool_call is None or call.model_tool_call.id != invoker.call_id:
        return await _guard_as_langchain(call, tool, invoker)

    # The model of a plain graph reads this result. A stock ToolNode would fail the run on a ToolException.
    try:
        returned = await _guard_as_langchain(call, tool, invoker)
    except ToolException as error:
        returned = invoker.as_error(str(error))
    if isinstance(returned, ToolMessage) and (call.was_made_before or len(call.task.nested_keys) > 1):
        effects = await effects_within(call.execution.database, call.execution.thread_id, call.key)
        repeats.add_nested_calls(returned, effects)
    return returned


async def effects_within(database: Database, thread_id: str, key: str) -> list[LedgerEntry]:
    """Return the effects that may have happened within a call, at any depth."""
    made = await nested_calls.within(database, thread_id, key)
    keys = {each.key for each in made}
    effects = []
    for task_key in dict.fromkeys(each.task_key for each in made):
        effects += [each for each in await ledger.nested_effects(database, thread_id, task_key) if each.key in keys]
    return effects


async def _guard_as_langchain(call: GuardedCall, tool: BaseTool, invoker: DirectInvoker) -> Any:
    scope = call.scope
    try:
        with call.tracked(has_siblings=invoker.call_id is not None):
            return await _guard_effect(call)
    except InvalidArgumentsError as error:
        if tool.handle_validation_error or invoker.call_id is not None:
            return invoker.as_error(str(error))
        raise error.__cause__ or error from None  # LangChain raises pydantic's own error.
    except CallRefusedError as refusal:
        if refusal.metadata.get("outcome") == "rejected":
            scope.rejected_keys.add(call.key)
        if invoker.call_id is None:
            raise
        return refusal.as_result(ToolCall(name=tool.name, args={}, id=invoker.call_id))
    except ToolException as error:
        if not tool.handle_tool_error:
            raise
        return invoker.as_error(_handle(tool, error))


async def _guard_effect(call: GuardedCall) -> Any:
    """Guard a call, and report an effect that may have happened as unknown. An error would invite a repeat."""
    try:
        with operation.recording(call) as note_result:
            returned = await guard(call)
            note_result(returned)
    except (GraphBubbleUp, LeaseLostError):
        raise
    except Exception as error:
        if isinstance(error, CallRefusedError | InvalidArgumentsError) and call.effect is None:
            call.scope.is_in_doubt = True
            if call.scope.in_effect:
                call.task.refusals.append(str(error))
        if call.effect != "unknown":
            raise
        if not isinstance(error, ToolException):
            log.exception("Tool %s raised an exception (reference %s)", call.name, call.key)
        raise call.unknown_outcome() from error
    finally:
        call.report_effect()
    if call.effect == "unknown":
        raise call.unknown_outcome()
    return returned


def _build_call(scope: CallScope, tool: BaseTool, tool_input: ToolInput, invoker: DirectInvoker) -> GuardedCall:
    signature = Signature(tool)
    tool_input = signature.as_arguments(tool_input)
    if signature.policy.is_audited:
        tool_input = {name: _rereadable(value) for name, value in tool_input.items()}
    config = private.merge_with_ambient(invoker.options.get("config"))
    runtime = replace(given_runtime(tool_input) or scope.runtime, config=config, tool_call_id=invoker.call_id)
    injected = {name: value for name, value in tool_input.items() if name in signature.injected}
    call = GuardedCall(scope, invoker, tool.name, signature, signature.without_injected(tool_input), injected, runtime)
    if scope.task.is_plain:
        call.runtime = replace(runtime, context=context_for(signature, scope.task.execution.caller, runtime.context))
        call.model_tool_call = scope.model_tool_call or scope.task.find_model_tool_call(invoker.call_id, config)
    return call


def _rereadable(value: Any) -> Any:
    """Return a generator as a list, since the arguments are shown as well as run. A file stays unread."""
    if isinstance(value, Iterator) and not hasattr(value, "read"):
        return list(value)
    return value


def _handle(tool: BaseTool, error: ToolException) -> Any:
    """Return what the tool's `handle_tool_error` makes of an error."""
    handler = tool.handle_tool_error
    if callable(handler):
        return handler(error)
    if isinstance(handler, str):
        return handler
    return str(error) or "Tool execution error"
