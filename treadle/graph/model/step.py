"""The outermost wrapper of a model call: budgets, a history that fits and is valid, and typed errors."""

import json
from dataclasses import asdict, replace
from typing import Annotated, Any, NotRequired

from langchain.agents.middleware import (
    AgentMiddleware,
    AgentState,
    ExtendedModelResponse,
    ModelRequest,
    ModelResponse,
)
from langchain.agents.middleware.types import PrivateStateAttr
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AnyMessage, BaseMessage
from langchain_core.tools import BaseTool
from langgraph.types import Command

from treadle.errors import ModelContextError, ModelError, ModelModerationError
from treadle.events import Call, Result, Text
from treadle.graph.model import budgets, failures, replies
from treadle.graph.model.call import Handler, tell_reply
from treadle.graph.model.providers import ModelSource
from treadle.graph.model.summary import summarise
from treadle.graph.model.view import View, size, tokens
from treadle.graph.run import Run, current_run
from treadle.state.messages import cleaned, current_turn, last_reply, notice, origin, unanswered_calls
from treadle.store import preferences
from treadle.tools.policy import policy_of

VIEW = "model_view"

_DEFAULT_WINDOW = 128_000
_FULL = 0.75  # of the window; the rest is for the reply, and for error in the estimate
_SHRINKS = 3


class _State(AgentState[Any]):
    model_view: NotRequired[Annotated[dict[str, Any], PrivateStateAttr]]


class ModelStep(AgentMiddleware[Any, Any]):
    state_schema = _State

    def __init__(self, source: ModelSource) -> None:
        self._source = source
        self._stated_window: int | None = None

    async def awrap_model_call(self, request: ModelRequest[Any], handler: Handler) -> Any:
        run = current_run.get()
        turn = current_turn(request.messages)
        reply, _ = last_reply(request.messages)
        if reply and origin(reply) == "call" and unanswered_calls(request.messages):
            return ModelResponse([])  # no model: the edge sends the call to the tools
        if turn and origin(turn[0]) == "call":
            return ModelResponse([notice(turn[-1].text)])  # a middleware has answered it
        if last_word := await budgets.exhausted(run, turn):
            return ModelResponse(_told(run, [last_word]))

        state: Any = request.state
        view = stored = View(**state.get(VIEW, {}))
        if turn and not any(isinstance(message, AIMessage) for message in turn):
            known = await preferences.read(request.runtime.store)  # type: ignore[arg-type]
            language = {key: state[key] for key in ["preferred_language"] if state.get(key)}
            view = view.within(request.messages).knowing(known | language, before=turn[0])
        permitted = [tool for tool in request.tools if policy_of(tool).permits(run.context)]
        request = request.override(model=await self._source.get(), tools=permitted)

        try:
            answer, view = await self._ask_despite_refusal(run, request, handler, view)
        except ModelModerationError:
            run.after_failure = {VIEW: asdict(stored.withholding(request.messages))}
            raise
        response: ModelResponse[Any] = ModelResponse(_told(run, _settled(run, answer, request.messages)))
        return response if view == stored else ExtendedModelResponse(response, Command(update={VIEW: asdict(view)}))

    async def _ask_despite_refusal(
        self, run: Run, request: ModelRequest[Any], handler: Handler, view: View
    ) -> tuple[list[BaseMessage], View]:
        try:
            return await self._ask(run, request, handler, view)
        except ModelModerationError:
            if not view.refused:
                raise
            # Twice in a row, though the first suspect is withheld. If this turn passes alone, the cause is older.
            less = view.afresh(current_turn(request.messages))
        except ModelError as error:
            # An attachment that this model cannot take would fail every later turn too.
            less = view.without_attachments(request.messages)
            if type(error) is not ModelError or less == view:
                raise
        return await self._ask(run, request, handler, less)

    async def _ask(
        self, run: Run, request: ModelRequest[Any], handler: Handler, view: View
    ) -> tuple[list[BaseMessage], View]:
        fixed = _fixed_size(run, request)
        room = self._window(run, request.model) - fixed
        refused: tuple[list[AnyMessage], ModelContextError] | None = None
        for _ in range(_SHRINKS + 1):
            chars = min(run.limits.result_chars, max(200, room // 3))
            messages = view.render(view.shown(request.messages), chars)
            if size(messages) > room * _FULL:
                view = await summarise(run, request.model, view, request.messages, room, chars)
                messages = view.render(view.shown(request.messages), chars)
            if refused and size(messages) >= size(refused[0]):
                break
            run.shown = list(messages)
            try:
                response = await handler(request.override(messages=messages))
                return response.result, replace(view, refused=False)
            except Exception as error:
                if error is not run.model_failure:
                    raise
                failure = failures.classify(error)
                if not isinstance(failure, ModelContextError):
                    raise failure from (None if failure is error else error)
                self._stated_window = failures.stated_window(error) or self._stated_window
                room = min(self._window(run, request.model) - fixed, min(room, size(messages)) // 2)
                refused = messages, failure
        assert refused
        raise refused[1]

    def _window(self, run: Run, model: BaseChatModel) -> int:
        profile = getattr(model, "profile", None) or {}
        known = run.limits.context_tokens or profile.get("max_input_tokens") or _DEFAULT_WINDOW
        return int(min(known, self._stated_window or known))


def _fixed_size(run: Run, request: ModelRequest[Any]) -> int:
    tools = [run.toolbox.signature(t).definition if isinstance(t, BaseTool) else t for t in request.tools]
    return tokens(json.dumps(tools, ensure_ascii=False, default=str) + (request.system_prompt or ""))


def _settled(run: Run, answer: list[Any], history: list[AnyMessage]) -> list[Any]:
    turn = current_turn(history)
    settled: list[AnyMessage] = []
    for message in answer:
        if not isinstance(message, AIMessage):
            settled.append(cleaned(message))
            continue
        streamed = message.id in run.streamed
        reply, *refusals = replies.settled(message, {m.id for m in history}, budgets.calls_left(run, turn))
        settled += [reply, *refusals]
        run.steps, run.calls = run.steps + 1, run.calls + len(message.tool_calls) + len(message.invalid_tool_calls)
        if streamed:
            run.streamed.add(reply.id)
        if replies.ran_out(message) and not refusals:
            settled.append(budgets.explain("length", turn))
    return settled


def _told(run: Run, messages: list[Any]) -> list[Any]:
    """Tell the listener what it has not heard: a reply that was not streamed, a notice, a refused call."""
    for position, message in enumerate(messages):
        if isinstance(message, AIMessage) and message.id not in run.streamed:
            if position and messages[position - 1].text:
                run.tell(Text("\n\n"))
            tell_reply(run, message)
    run.streamed.clear()
    reply, refusals = last_reply(messages)
    calls = {call["id"]: call for call in reply.tool_calls} if reply else {}
    for refusal in (result for result in refusals if result.tool_call_id in calls):
        call = calls[refusal.tool_call_id]
        run.tell(Call(refusal.tool_call_id, call["name"], call["args"]))
        run.tell(Result(refusal.tool_call_id, call["name"], refusal))
    return messages
