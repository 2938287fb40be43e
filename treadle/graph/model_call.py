"""The innermost wrapper of a model call: one request, within its deadline, read strictly."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.exceptions import IncompleteStreamError
from langchain_core.messages import AIMessage, message_chunk_to_message
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import ensure_config, merge_configs, var_child_runnable_config
from langchain_core.tools import BaseTool
from langgraph.constants import TAG_NOSTREAM

from treadle.calls import rehearsed
from treadle.errors import ModelDeadlineError
from treadle.events import Text
from treadle.graph import budgets
from treadle.graph.chunks import ChunkCollector, StreamingCollector
from treadle.graph.execution import ChatExecution, current_chat
from treadle.graph.pairing import pair_calls_with_results
from treadle.graph.view import estimate_message_tokens, estimate_tokens
from treadle.host import operations
from treadle.models import replies, strict
from treadle.models.metering import Meter
from treadle.models.providers import ModelSource
from treadle.state.messages import current_turn
from treadle.state.operations import Operation
from treadle.state.turn import Usage

ModelHandler = Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]

REPLY_OF = "treadle_reply_of"
"""A key in the metadata of the agent's own model calls, which tells them from a tool's or a middleware's."""


_TRIES_FOR_AN_ANSWER = 2


class ModelCall(AgentMiddleware[Any, Any]):
    """Sends a request to the model. It is inside the user's middleware, so a retry or a fallback passes it too."""

    def __init__(self, source: ModelSource) -> None:
        self._source = source

    async def awrap_model_call(self, request: ModelRequest[Any], handler: ModelHandler) -> ModelResponse[Any]:
        chat = current_chat.get()
        messages = request.messages
        if messages != chat.shown:
            # A middleware may have cut between a call and its result.
            messages = list(pair_calls_with_results(messages))
        model = self._source.make_strict(request.model)
        request = request.override(model=model, tools=_offered_tools(chat, request), messages=messages)

        for _ in range(_TRIES_FOR_AN_ANSWER):
            reply = await _ask(chat, request, handler)
            if not replies.is_useless(reply):
                return ModelResponse([reply])
            if reply.text.strip() and reply.id in chat.streamed:
                chat.emit(Text("\n\n"))
        return ModelResponse([budgets.limit_notice("empty", current_turn(request.state["messages"]))])


async def _ask(chat: ChatExecution, request: ModelRequest[Any], handler: ModelHandler) -> AIMessage:
    """Send one request, count its tokens, and return its validated reply."""
    execution = chat.execution
    instructions = [request.system_message] if request.system_message else []
    operation = Operation("model", given=[*instructions, *request.messages])
    collector = ChunkCollector(chat, operation, is_heard=False)
    if chat.has_listener and chat.streams_replies:
        collector = StreamingCollector(chat, operation, is_heard=True)
    additions: RunnableConfig = {"callbacks": [collector, *budgets.price_checks(execution)]}
    if not chat.streams_replies:
        additions["tags"] = [TAG_NOSTREAM]
    if not chat.is_subagent:
        additions["metadata"] = {REPLY_OF: execution.thread_id}

    token = var_child_runnable_config.set(merge_configs(ensure_config(), additions))
    try:
        with operations.recording(execution, operation):
            reply = await _read_and_count(chat, request, handler(request), collector)
            return replies.validate_reply(reply, collector.calls())
    except Exception as error:
        chat.model_failure = error
        raise
    finally:
        var_child_runnable_config.reset(token)


async def _read_and_count(
    chat: ChatExecution,
    request: ModelRequest[Any],
    response: Awaitable[ModelResponse[Any]],
    collector: ChunkCollector,
) -> AIMessage:
    """Return the reply, and note its tokens. Those that the provider does not report are estimated."""
    operation = collector.operation
    meter = Meter()
    try:
        with meter.applied():
            reply = await within_deadline(_read_reply(response), chat.execution.limits.model_seconds)
    except BaseException as error:
        withheld = estimate_tokens(meter.withheld_text())
        # A request that was refused costs nothing. One that was stopped, or broke off, is billed.
        if collector.has_begun or withheld or isinstance(error, asyncio.CancelledError | ModelDeadlineError):
            spent = _estimate_usage(chat, request, collector.output_tokens + withheld)
            operations.charge(chat.execution, operation, spent)
        raise
    spent = Usage().plus(reply)
    if not spent.total_tokens and (strict.uses_openai_api(request.model) or chat.execution.limits.daily_cost):
        output_tokens = estimate_message_tokens([reply]) + estimate_tokens(meter.withheld_text())
        spent = _estimate_usage(chat, request, output_tokens)
    operations.charge(chat.execution, operation, spent, reply)
    return reply


def _estimate_usage(chat: ChatExecution, request: ModelRequest[Any], output_tokens: int) -> Usage:
    return Usage(estimate_fixed_tokens(chat, request) + estimate_message_tokens(request.messages), output_tokens)


def estimate_fixed_tokens(chat: ChatExecution, request: ModelRequest[Any]) -> int:
    """Estimate the tokens that the tools and the system prompt take."""
    total = estimate_tokens(request.system_prompt or "")
    for tool in request.tools:
        if isinstance(tool, BaseTool):
            total += estimate_tokens(chat.toolbox.signature(tool).definition_text)
        else:
            total += estimate_tokens(json.dumps(tool, ensure_ascii=False, default=str))
    return total


async def within_deadline(request: Awaitable[AIMessage], seconds: float) -> AIMessage:
    """Await a reply, or raise ModelDeadlineError. A client's own timeout never fires while keep-alives arrive."""
    try:
        async with asyncio.timeout(seconds) as deadline:
            return await request
    except TimeoutError:
        if not deadline.expired():
            raise
        raise ModelDeadlineError(
            f"The model did not finish within its deadline of {seconds:g} s. Try again, or raise TREADLE_MODEL_SECONDS."
        ) from None


async def _read_reply(response: Awaitable[ModelResponse[Any]]) -> Any:
    """Return the model's reply. One whose stream broke off is returned too, marked as unfinished."""
    try:
        return (await response).result[0]
    except IncompleteStreamError as error:
        partial = message_chunk_to_message(error.raw_message or AIMessage(""))
        partial.response_metadata[replies.UNFINISHED] = True
        return partial


def _offered_tools(chat: ChatExecution, request: ModelRequest[Any]) -> list[Any]:
    """Return the request's tools that the caller may use, as the model is told of them."""
    tools = request.tools
    stand_in = rehearsed.find_stand_in(chat.execution)
    if stand_in:
        tools = stand_in.offer(tools)
    offered: list[Any] = []
    for tool in tools:
        if not isinstance(tool, BaseTool):
            offered.append(tool)
            continue
        signature = chat.toolbox.signature(tool)
        if not signature.policy.permits(chat.execution.caller):
            continue
        if signature.is_recursive or (strict.uses_openai_api(request.model) and not tool.extras):
            # A ready definition saves the client from deriving every tool's again on every call.
            offered.append(signature.definition)
        else:
            offered.append(signature.offered)
    return offered
