"""The innermost wrapper of a model call: one request, within its deadline, read strictly."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.exceptions import IncompleteStreamError
from langchain_core.messages import AIMessage, AIMessageChunk, ToolCallChunk, message_chunk_to_message
from langchain_core.runnables.config import ensure_config, merge_configs, var_child_runnable_config
from langchain_core.tools import BaseTool

from treadle.errors import ModelDeadlineError
from treadle.events import Reasoning, Text
from treadle.graph.model import providers, replies
from treadle.graph.model.view import paired
from treadle.graph.run import Run, current_run
from treadle.state.values import clean

Handler = Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]

# In the metadata of the agent's own model calls, to tell them from a tool's or a middleware's.
REPLY_OF = "treadle_reply_of"


class ModelCall(AgentMiddleware[Any, Any]):
    async def awrap_model_call(self, request: ModelRequest[Any], handler: Handler) -> ModelResponse[Any]:
        run = current_run.get()
        model = providers.mended(request.model)
        # A middleware may have cut between a call and its result.
        messages = request.messages if request.messages == run.shown else list(paired(request.messages))
        request = request.override(model=model, tools=_offered(run, request), messages=messages)
        reader = _StreamingReader(run) if run.listener else _Reader(run)
        marked = merge_configs(ensure_config(), {"callbacks": [reader], "metadata": {REPLY_OF: run.lease.thread_id}})
        token = var_child_runnable_config.set(marked)
        try:
            reply = await within_deadline(run, _reply(handler(request)))
            run.usage = run.usage.plus(reply)
            return ModelResponse([replies.strictly(reply, reader.calls())])
        except Exception as error:
            run.model_failure = error
            raise
        finally:
            var_child_runnable_config.reset(token)


async def within_deadline(run: Run, request: Awaitable[AIMessage]) -> AIMessage:
    """A client's own `timeout=` never fires while the provider sends keep-alives."""
    try:
        async with asyncio.timeout(run.limits.model_seconds) as deadline:
            return await request
    except TimeoutError:
        if not deadline.expired():
            raise
        raise ModelDeadlineError(
            f"The model did not finish within its deadline of {run.limits.model_seconds:g} s. "
            "Try again, or raise TREADLE_MODEL_SECONDS."
        ) from None


async def _reply(response: Awaitable[ModelResponse[Any]]) -> Any:
    try:
        return (await response).result[0]
    except IncompleteStreamError as error:
        partial = message_chunk_to_message(error.raw_message or AIMessage(""))
        partial.response_metadata["finish_reason"] = "dropped"
        return partial


def _offered(run: Run, request: ModelRequest[Any]) -> list[Any]:
    offered: list[Any] = []
    for tool in request.tools:
        if not isinstance(tool, BaseTool):
            offered.append(tool)
        elif (signature := run.toolbox.signature(tool)).policy.permits(run.context):
            # A ready definition saves the client from deriving every tool's again on every call.
            ready = providers.speaks_openai(request.model) and not tool.extras
            offered.append(signature.definition if ready else signature.offered)
    return offered


def tell_reply(run: Run, reply: AIMessage) -> None:
    thought = reply.additional_kwargs.get("reasoning_content")
    if not thought and isinstance(reply.content, list):
        thought = "".join(b.get("reasoning", "") for b in reply.content_blocks if b["type"] == "reasoning")
    if thought:
        run.tell(Reasoning(clean(thought)))
    if text := str(reply.text):
        run.tell(Text(clean(text)))


class _Reader(BaseCallbackHandler):
    """Passes the pieces of a reply on, and keeps its calls' arguments as they were really sent."""

    run_inline = True
    ignore_chain = True

    def __init__(self, run: Run) -> None:
        self._run = run
        self._pieces: list[AIMessageChunk] = []

    def on_chat_model_start(self, *_: Any, **__: Any) -> None:
        self._pieces.clear()  # a fallback model begins afresh

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, **_: Any) -> None:
        piece = getattr(chunk, "message", None)
        if not isinstance(piece, AIMessageChunk):
            return
        if piece.tool_call_chunks:
            self._pieces.append(piece)
        if self._run.listener:
            self._run.streamed.add(piece.id)
            tell_reply(self._run, piece)

    def calls(self) -> list[ToolCallChunk]:
        return (self._pieces[0] + self._pieces[1:]).tool_call_chunks if self._pieces else []


class _StreamingReader(_Reader):
    """These two methods are how a handler asks LangChain's models to stream."""

    def tap_output_aiter(self, run_id: Any, output: AsyncIterator[Any]) -> AsyncIterator[Any]:
        return output

    def tap_output_iter(self, run_id: Any, output: Iterator[Any]) -> Iterator[Any]:
        return output
