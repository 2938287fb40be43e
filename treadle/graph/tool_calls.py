"""The agent's way into the guard: one wrapper outside the user's middleware, and one inside it."""

import copy
import logging
import secrets
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from langchain.agents.middleware import AgentMiddleware
from langchain_core.messages import ToolCall, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, ToolException
from langgraph.errors import GraphDrained, GraphInterrupt
from langgraph.prebuilt import ToolRuntime
from langgraph.prebuilt.tool_node import ToolCallRequest

from treadle import events, loops, private
from treadle.calls import arguments as validating
from treadle.calls import effects, operation, refusals, rehearsed, repeats
from treadle.calls.call import ClearedCall, GuardedCall, Invoker
from treadle.calls.guard import guard
from treadle.calls.refusals import CallRefusedError
from treadle.calls.runtime import DATABASE, KEY
from treadle.calls.scope import CallScope, GraphTask, task_scope
from treadle.errors import InvalidInputError, LeaseLostError, PermissionDeniedError
from treadle.graph import budgets, results
from treadle.graph.execution import ChatExecution, current_chat
from treadle.graph.results import ToolOutput
from treadle.host import interrupts
from treadle.host.execution import call_key
from treadle.state.messages import current_turn, error_result, last_reply
from treadle.store import ledger, nested_calls

log = logging.getLogger("treadle.tools")

ToolHandler = Callable[[ToolCallRequest], Awaitable[Any]]

_HANDOVER = "__treadle_handover"


@dataclass(frozen=True)
class _Handover:
    """What the outer wrapper passes through the user's middleware, in the request's config, to the inner one."""

    chat: ChatExecution
    call: GuardedCall
    cleared: ClearedCall | None
    """None for a name that the agent does not know. A middleware may yet supply its tool."""


class OuterToolCall(AgentMiddleware[Any, Any]):
    """Puts a call through the guard's checks. Whatever happens inside, the call gets one result, or pauses."""

    def __init__(self) -> None:
        self.channels: dict[str, Any] = {}
        """The graph's, for trying a tool's state updates before they are stored."""

    async def awrap_tool_call(self, request: ToolCallRequest, handler: ToolHandler) -> Any:
        chat = current_chat.get()
        tool_call = request.tool_call
        started = time.monotonic()
        chat.emit(events.Call(str(tool_call["id"]), tool_call["name"], tool_call["args"]))
        if chat.parent_scope:
            runtime = replace(request.runtime, config=private.for_tool(request.runtime.config))
            call = _build_call(chat, chat.parent_scope, request, runtime)
            output = await self._answer(chat, call, request, handler)
        else:
            output = await self._answer_as_task(chat, request, handler)
        output.message.response_metadata["seconds"] = round(time.monotonic() - started, 3)
        chat.emit(events.Result(str(tool_call["id"]), tool_call["name"], output.message))
        return output.for_graph()

    async def _answer_as_task(self, chat: ChatExecution, request: ToolCallRequest, handler: ToolHandler) -> ToolOutput:
        """Answer a top-level call, which is a task of the hosted graph."""
        task = _build_task(chat, request)
        runtime = _with_progress(chat, request.tool_call, request.runtime)
        budgets.count_stored(chat, current_turn(task.history))  # A sub-agent shares the turn's budgets.
        async with task_scope(task, runtime) as scope:
            call = _build_call(chat, scope, request, runtime)
            call.key = task.key
            call.approval_id = interrupts.id_of_task(str(private.task_address(runtime.config).task_id))
            output = await self._answer(chat, call, request, handler)

        was_resumed = any(approval.is_nested for approval in task.execution.approvals)
        if task.nested_keys or was_resumed or output.message.status == "error":
            await _report_nested_calls(task, output.message)
        return output

    async def _answer(
        self, chat: ChatExecution, call: GuardedCall, request: ToolCallRequest, handler: ToolHandler
    ) -> ToolOutput:
        tool_call = request.tool_call

        async def through_middleware(cleared: ClearedCall | None) -> Any:
            return await handler(_for_middleware(request, _Handover(chat, call, cleared)))

        try:
            with operation.recording(call) as note_result:
                with call.tracked(has_siblings=chat.is_subagent):
                    if call.signature is None and not rehearsed.is_rehearsed(call.execution):
                        returned = await through_middleware(None)
                    else:
                        returned = await guard(call, through_middleware)
                output = results.normalise(returned, tool_call, request.state["messages"])
                output.check_updates(self.channels, request.state)
                note_result(output.message)
        except (GraphInterrupt, GraphDrained, LeaseLostError):
            raise
        except Exception as error:
            output = _error_output(call, tool_call, error)

        # An error would invite a repeat, whichever middleware or reducer it came from.
        call.report_effect()
        if call.effect == "unknown":
            output = ToolOutput(call.unknown_outcome().as_result(tool_call))
        elif call.effect == "succeeded" and output.message.status == "error":
            output = ToolOutput.loads(None, tool_call)
        if call.edited_args is not None:
            output.message.response_metadata["edited_args"] = call.edited_args
        if call.decided_by is not None:
            output.message.response_metadata["decided_by"] = call.decided_by
        return output


class InnerToolCall(AgentMiddleware[Any, Any]):
    """Runs a cleared call. It is inside the user's middleware, so a retry meets the ledger like any other attempt."""

    async def awrap_tool_call(self, request: ToolCallRequest, handler: ToolHandler) -> Any:
        handover: _Handover = request.runtime.config["configurable"][_HANDOVER]
        call = handover.call
        call.runtime = request.runtime
        try:
            with call.tracked(has_siblings=handover.chat.is_subagent):
                return await _run(handover, request)
        except CallRefusedError as refusal:
            return refusal.as_result(request.tool_call)


async def _run(handover: _Handover, request: ToolCallRequest) -> Any:
    """Run the call as the middleware has left it."""
    call = handover.call
    cleared = handover.cleared
    args = request.tool_call["args"]
    if cleared is None or request.tool is not cleared.arguments.signature.tool:
        # A middleware has brought this tool in, so its policy has not been checked yet.
        call.signature = None
        if request.tool:
            call.signature = handover.chat.toolbox.signature(request.tool)
            call.given = call.signature.without_injected(args)
        return await guard(call)

    signature = cleared.arguments.signature
    given = signature.without_injected(args)
    call.injected = {name: value for name, value in args.items() if name not in given}
    if given != cleared.arguments.given:
        injected = signature.injected_values(call.runtime, call.injected)
        cleared = replace(cleared, arguments=validating.validate(signature, given, injected))
    return await effects.run_once(cleared)


async def _report_nested_calls(task: GraphTask, result: ToolMessage) -> None:
    """Add to a top-level call's result what it may hide of the calls within it."""
    database = task.execution.database
    thread_id = task.execution.thread_id
    within = await ledger.nested_effects(database, thread_id, task.key)
    forgotten = set()
    if any(entry.key not in task.nested_keys for entry in within):
        # The code ran again, and did not make these calls again, so it does not know of them.
        calls = await nested_calls.of_task(database, thread_id, task.key)
        forgotten = {call.key for call in calls if not call.is_checkpointed} - task.nested_keys
    repeats.add_nested_calls(result, within, forgotten_keys=forgotten, dropped=task.dropped_approvals)


def _build_task(chat: ChatExecution, request: ToolCallRequest) -> GraphTask:
    execution = chat.execution
    history = request.state["messages"]
    call_id = request.tool_call["id"]
    if execution.deferred:
        deferred = execution.deferred
        return GraphTask(execution, deferred.key, history, deferred.message_id, chat.toolbox.has, call_id)
    reply, _ = last_reply(history)
    message_id = None
    call_ids = []
    if reply:
        message_id = reply.id
        call_ids = [call["id"] for call in reply.tool_calls]
    return GraphTask(
        execution=execution,
        key=call_key(execution.caller.user_id, execution.thread_id, message_id, call_id),
        history=history,
        message_id=message_id,
        has_tool=chat.toolbox.has,
        call_id=call_id,
        position=[*call_ids, call_id].index(call_id),
    )


def _build_call(
    chat: ChatExecution, scope: CallScope, request: ToolCallRequest, runtime: ToolRuntime[Any, Any]
) -> GuardedCall:
    tool_call = request.tool_call
    signature = None
    given = tool_call["args"]
    tool = request.tool
    stand_in = rehearsed.find_stand_in(chat.execution)
    if stand_in and tool is None:
        tool = stand_in.offered.get(tool_call["name"])  # The middleware that would supply it might also run it.
    if tool:
        signature = chat.toolbox.signature(tool)
        given = signature.without_injected(given)  # The model cannot supply these.
    return GuardedCall(scope, _ToolNodeInvoker(chat, request), tool_call["name"], signature, given, {}, runtime)


def _with_progress(chat: ChatExecution, tool_call: ToolCall, runtime: ToolRuntime[Any, Any]) -> ToolRuntime[Any, Any]:
    """Return the runtime with a stream writer that knows which call is writing. Nested calls inherit it."""
    to_stream = private.context_bound(runtime.stream_writer)

    def write(data: Any) -> None:
        to_stream(data)
        runtime.emit_output_delta(data)  # In the "tools" mode, this carries the call's id.
        chat.emit(events.Progress(str(tool_call["id"]), tool_call["name"], data))

    config = private.for_tool(private.with_stream_writer(runtime.config, write))
    return replace(runtime, config=config, stream_writer=write)


def _for_middleware(request: ToolCallRequest, handover: _Handover) -> ToolCallRequest:
    """Return the request with the arguments that were cleared, and with the call's idempotency key."""
    call = handover.call
    additions = {_HANDOVER: handover, KEY: call.key, DATABASE: call.execution.database}
    runtime = replace(call.runtime, config=private.with_configurable(call.runtime.config, additions))
    tool_call = request.tool_call
    if handover.cleared:
        tool_call = {**tool_call, "args": copy.deepcopy(handover.cleared.arguments.given)}
    return replace(request, tool_call=tool_call, runtime=runtime)


def _error_output(call: GuardedCall, tool_call: ToolCall, error: Exception) -> ToolOutput:
    if isinstance(error, CallRefusedError):
        return ToolOutput(error.as_result(tool_call))
    if isinstance(error, ToolException | InvalidInputError | PermissionDeniedError):
        return ToolOutput(error_result(tool_call, str(error) or f"{call.name} failed."))
    # The exception's own text may hold a password, so only the log gets it.
    reference = call.key if call.effect else secrets.token_hex(4)
    log.error("Tool %s raised an exception (reference %s)", call.name, reference, exc_info=error)
    return ToolOutput(refusals.internal_error(call.name, reference).as_result(tool_call))


class _ToolNodeInvoker(Invoker):
    """The agent's ToolNode, which wants a ToolMessage, or a Command that holds one."""

    is_direct = False

    def __init__(self, chat: ChatExecution, request: ToolCallRequest) -> None:
        self.loop = chat.execution.tool_loop
        self.is_sync = self.loop is loops.tool_loop()
        self._chat = chat
        self._tool_call = request.tool_call
        self._normalise = partial(results.normalise, call=request.tool_call, history=request.state["messages"])

    def run_in_callers_thread(self, work: Callable[[], Any]) -> Future[Any]:
        return loops.in_thread(work)  # The ToolNode is on the main loop, which has no thread to lend.

    def describe_unknown(self, name: str) -> str:
        permitted = self._chat.toolbox.permitted(self._chat.execution.caller)
        names = ", ".join(tool.name for tool in permitted) or "none"
        return f"There is no tool named {name!r}. The tools are: {names}."

    def invoke(self, tool: BaseTool, args: dict[str, Any], config: RunnableConfig, *, sync: bool) -> Any:
        tool_call = {**self._tool_call, "args": args, "type": "tool_call"}
        if sync:
            return tool.invoke(tool_call, config)
        return tool.ainvoke(tool_call, config)

    def dump(self, returned: Any) -> tuple[bool, bytes | None]:
        output = self._normalise(returned)
        return output.message.status == "success", output.dumps()

    def dump_error(self, error: ToolException) -> bytes:
        return ToolOutput(error_result(self._tool_call, str(error))).dumps()

    def load(self, stored: bytes | None) -> Any:
        return ToolOutput.loads(stored, self._tool_call).for_graph()

    def from_message(self, message: ToolMessage) -> Any:
        return message

    def without_updates(self, returned: Any) -> Any:
        return self._normalise(returned).message
