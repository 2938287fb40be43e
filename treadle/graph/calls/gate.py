"""The outermost wrapper of a tool call. Whatever happens inside, the call gets exactly one result."""

import logging
import secrets
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from langchain.agents.middleware import AgentMiddleware
from langchain_core.messages import ToolMessage
from langchain_core.tools import ToolException
from langgraph.errors import GraphInterrupt
from langgraph.prebuilt.tool_node import ToolCallRequest

from treadle.calls.runtime import DATABASE, KEY
from treadle.errors import InvalidInputError, LeaseLostError, PermissionDeniedError
from treadle.events import Call, Progress, Result
from treadle.graph.calls import results
from treadle.graph.calls.clearance import Passage, clear, current_passage
from treadle.graph.calls.results import Output
from treadle.graph.execution import current_chat
from treadle.host import private
from treadle.host.execution import Execution
from treadle.state.messages import error_result, last_reply

log = logging.getLogger("treadle.tools")

Handler = Callable[[ToolCallRequest], Awaitable[Any]]


class ToolGate(AgentMiddleware[Any, Any]):
    def __init__(self) -> None:
        self.channels: dict[str, Any] = {}

    async def awrap_tool_call(self, request: ToolCallRequest, handler: Handler) -> Any:
        run = current_chat.get().execution
        call, history = request.tool_call, request.state["messages"]
        reply, _ = last_reply(history)
        message_id = reply.id if reply else None
        passage = Passage(message_id, run.key(message_id, call["id"]))
        current_passage.set(passage)
        run.emit(Call(str(call["id"]), call["name"], call["args"]))

        started = time.monotonic()
        try:
            request = _equipped(run, request, passage.key)
            # An unknown name goes on to the middleware, which may supply a tool for it.
            cleared = await clear(run, request, request.tool) if request.tool else request
            returned = cleared if isinstance(cleared, ToolMessage) else await handler(cleared)
            output = results.normalise(returned, call, history)
            output.try_updates(self.channels, request.state)
        except (GraphInterrupt, LeaseLostError):
            raise
        except (ToolException, InvalidInputError, PermissionDeniedError) as error:
            output = Output(error_result(call, str(error) or f"{call['name']} failed."))
        except Exception:
            # The exception's own text may hold a password, so only the log gets it.
            reference = passage.key if passage.effect else secrets.token_hex(4)
            log.exception("Tool %s raised an exception (reference %s)", call["name"], reference)
            output = Output(error_result(call, f"{call['name']} hit an internal error (reference {reference})."))
            output.message.response_metadata["reference"] = reference

        # An error would invite a repeat, whichever middleware or reducer it came from.
        if passage.effect == "unknown":
            output = Output(results.unknown(call, passage.key))
        elif passage.effect == "succeeded" and output.message.status == "error":
            output = Output(results.done(call))
        output.message.response_metadata["seconds"] = round(time.monotonic() - started, 3)
        if passage.edited is not None:
            output.message.response_metadata["edited_args"] = passage.edited
        run.emit(Result(str(call["id"]), call["name"], output.message))
        return output.for_graph()


def _equipped(run: Execution, request: ToolCallRequest, key: str) -> ToolCallRequest:
    """The request, with its idempotency key, and a stream writer that knows which call is writing."""
    call, runtime = request.tool_call, request.runtime
    to_stream = private.context_bound(runtime.stream_writer)

    def write(data: Any) -> None:
        to_stream(data)
        runtime.emit_output_delta(data)  # in the "tools" mode, it carries the call's id
        run.emit(Progress(str(call["id"]), call["name"], data))

    config = private.with_stream_writer(runtime.config, write)
    config["configurable"] |= {KEY: key, DATABASE: run.database}
    return replace(request, runtime=replace(runtime, config=config, stream_writer=write))
