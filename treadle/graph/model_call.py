"""The innermost wrapper of a model call: one request, within its deadline, read strictly."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.exceptions import IncompleteStreamError
from langchain_core.messages import AIMessage, AIMessageChunk, ToolCallChunk, message_chunk_to_message
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import ensure_config, merge_configs, var_child_runnable_config
from langchain_core.tools import BaseTool

from treadle.errors import ModelDeadlineError
from treadle.events import Reasoning, Text
from treadle.graph.execution import ChatExecution, current_chat
from treadle.graph.view import pair_calls_with_results
from treadle.models import providers, replies
from treadle.state.values import clean

ModelHandler = Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]

REPLY_OF = "treadle_reply_of"
"""A key in the metadata of the agent's own model calls, which tells them from a tool's or a middleware's."""


class ModelCall(AgentMiddleware[Any, Any]):
    """Sends one request to the model. It is inside the user's middleware, so a retry or a fallback passes it too."""

    async def awrap_model_call(self, request: ModelRequest[Any], handler: ModelHandler) -> ModelResponse[Any]:
        chat = current_chat.get()
        execution = chat.execution
        messages = request.messages
        if messages != chat.shown:
            # A middleware may have cut between a call and its result.
            messages = list(pair_calls_with_results(messages))
        model = providers.patch_model(request.model)
        request = request.override(model=model, tools=_offered_tools(chat, request), messages=messages)

        collector = _StreamingCollector(chat) if chat.has_listener else _ChunkCollector(chat)
        additions: RunnableConfig = {"callbacks": [collector]}
        if not chat.is_subagent:
            additions["metadata"] = {REPLY_OF: execution.thread_id}
        token = var_child_runnable_config.set(merge_configs(ensure_config(), additions))
        try:
            reply = await within_deadline(_read_reply(handler(request)), execution.limits.model_seconds)
            execution.usage = execution.usage.plus(reply)
            return ModelResponse([replies.validate_reply(reply, collector.calls())])
        except Exception as error:
            chat.model_failure = error
            raise
        finally:
            var_child_runnable_config.reset(token)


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


def emit_reply(chat: ChatExecution, reply: AIMessage) -> None:
    """Emit the reasoning and the text of a reply, or of one piece of it."""
    reasoning = reply.additional_kwargs.get("reasoning_content")
    if not reasoning and isinstance(reply.content, list):
        blocks = (block for block in reply.content_blocks if block["type"] == "reasoning")
        reasoning = "".join(block.get("reasoning", "") for block in blocks)
    if reasoning:
        chat.emit(Reasoning(clean(reasoning)))
    text = str(reply.text)
    if text:
        chat.emit(Text(clean(text)))


async def _read_reply(response: Awaitable[ModelResponse[Any]]) -> Any:
    """Return the model's reply. One whose stream broke off is returned too, marked as dropped."""
    try:
        return (await response).result[0]
    except IncompleteStreamError as error:
        partial = message_chunk_to_message(error.raw_message or AIMessage(""))
        partial.response_metadata["finish_reason"] = "dropped"
        return partial


def _offered_tools(chat: ChatExecution, request: ModelRequest[Any]) -> list[Any]:
    """Return the request's tools that the caller may use, as the model is told of them."""
    offered: list[Any] = []
    for tool in request.tools:
        if not isinstance(tool, BaseTool):
            offered.append(tool)
            continue
        signature = chat.toolbox.signature(tool)
        if not signature.policy.permits(chat.execution.caller):
            continue
        if providers.uses_openai_api(request.model) and not tool.extras:
            # A ready definition saves the client from deriving every tool's again on every call.
            offered.append(signature.definition)
        else:
            offered.append(signature.offered)
    return offered


class _ChunkCollector(BaseCallbackHandler):
    """Emits the pieces of a reply, and keeps its calls' arguments as they were really sent."""

    run_inline = True
    ignore_chain = True

    def __init__(self, chat: ChatExecution) -> None:
        self._chat = chat
        self._pieces: list[AIMessageChunk] = []

    def on_chat_model_start(self, *_: Any, **__: Any) -> None:
        self._pieces.clear()  # A fallback model begins afresh.

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, **_: Any) -> None:
        piece = getattr(chunk, "message", None)
        if not isinstance(piece, AIMessageChunk):
            return
        if piece.tool_call_chunks:
            self._pieces.append(piece)
        if self._chat.has_listener:
            self._chat.streamed.add(piece.id)
            emit_reply(self._chat, piece)

    def calls(self) -> list[ToolCallChunk]:
        if not self._pieces:
            return []
        first, *rest = self._pieces
        return (first + rest).tool_call_chunks


class _StreamingCollector(_ChunkCollector):
    """A collector that makes the model stream. LangChain's models do so for a handler that has these two methods."""

    def tap_output_aiter(self, run_id: Any, output: AsyncIterator[Any]) -> AsyncIterator[Any]:
        return output

    def tap_output_iter(self, run_id: Any, output: Iterator[Any]) -> Iterator[Any]:
        return output
