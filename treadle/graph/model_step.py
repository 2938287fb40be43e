"""The outermost wrapper of a model call: budgets, a history that fits and is valid, and typed errors."""

import contextlib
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
from langchain_core.messages import AIMessage, AnyMessage, BaseMessage, ToolMessage
from langgraph.types import Command

from treadle.attachments.for_model import with_attachments
from treadle.calls.policy import policy_of
from treadle.errors import ModelContextError, ModelError, ModelModerationError
from treadle.events import Call, Result, Text
from treadle.graph import budgets, remembering
from treadle.graph.chunks import emit_reply
from treadle.graph.execution import ChatExecution, current_chat
from treadle.graph.model_call import ModelHandler, estimate_fixed_tokens
from treadle.graph.summary import summarise
from treadle.graph.view import View, estimate_message_tokens
from treadle.host import delivery
from treadle.models import failures, replies
from treadle.models.providers import ModelSource
from treadle.state.messages import (
    begins_turn,
    cleaned,
    current_turn,
    last_reply,
    notice,
    origin,
    since_last_update,
    unanswered_calls,
)
from treadle.store import handoffs, preferences

VIEW = "model_view"
"""The private state field that holds the `View`."""
PRIVATE_FIELDS = (VIEW, remembering.SEEN)

_DEFAULT_WINDOW = 128_000
_USABLE_SHARE = 0.75  # The rest of the window is for the reply, and for error in the estimate.
_MOST_SHRINKS = 3


class _StateWithView(AgentState[Any]):
    model_view: NotRequired[Annotated[dict[str, Any], PrivateStateAttr]]
    model_memories: NotRequired[Annotated[dict[str, Any], PrivateStateAttr]]


class ModelStep(AgentMiddleware[Any, Any]):
    """Decides whether the model is called and what it is shown, and turns its reply into messages to store."""

    state_schema = _StateWithView

    def __init__(self, source: ModelSource, *, may_switch_models: bool) -> None:
        self._source = source
        self._may_switch_models = may_switch_models
        self._stated_window: int | None = None

    async def awrap_model_call(self, request: ModelRequest[Any], handler: ModelHandler) -> Any:
        chat = current_chat.get()
        arrived = await _take_waiting_updates(chat, request.messages)
        if arrived:
            request = request.override(messages=[*request.messages, *arrived])
        messages, update = await self._step(chat, request, handler)
        response: ModelResponse[Any] = ModelResponse([*arrived, *messages])
        if not update:
            return response
        return ExtendedModelResponse(response, Command(update=update))

    async def _step(
        self, chat: ChatExecution, request: ModelRequest[Any], handler: ModelHandler
    ) -> tuple[list[Any], dict[str, Any]]:
        """Return the messages to store, and any update of the other fields."""
        turn = current_turn(request.messages)
        reply, _ = last_reply(request.messages)
        if reply and origin(reply) == "call" and unanswered_calls(request.messages):
            return [], {}  # A direct call needs no model: the edge sends it to the tools.
        if turn and origin(since_last_update(turn)[0]) == "call":
            return [notice(turn[-1].text)], {}  # A middleware has answered the direct call.
        limit_notice = await _check_staff(chat, turn) or await budgets.check(chat, turn)
        if limit_notice:
            _emit_unheard(chat, [limit_notice])
            return [limit_notice], {}

        state: Any = request.state
        stored_view = View(**state.get(VIEW, {}))
        view = stored_view
        permitted = [tool for tool in request.tools if policy_of(tool).permits(chat.execution.caller)]
        request = request.override(model=await self._source.get(), tools=permitted)
        is_turn_new = bool(turn) and not any(isinstance(message, AIMessage) for message in turn)
        if is_turn_new:
            view = view.align_with(request.messages).note_preferences(await _read_preferences(request), before=turn[0])

        update: dict[str, Any] = {}
        try:
            if is_turn_new:
                answer, view, update = await self._ask_with_memories(chat, request, handler, view, before=turn[0])
            else:
                answer, view = await self._ask_with_attachments(chat, request, handler, view)
        except ModelModerationError:
            chat.update_after_failure = {VIEW: asdict(stored_view.withhold_since_last_reply(request.messages))}
            raise
        messages = _to_store(chat, answer, request.messages)
        _emit_unheard(chat, messages)
        if view != stored_view:
            update[VIEW] = asdict(view)
        return messages, update

    async def _ask_with_memories(
        self, chat: ChatExecution, request: ModelRequest[Any], handler: ModelHandler, view: View, before: AnyMessage
    ) -> tuple[list[BaseMessage], View, dict[str, Any]]:
        """Ask the model with a note of the user's memories, and also return the state's update.

        A memory that the provider refuses, or has no room for, would fail the user's turns in every thread. So after
        such a failure the model is asked again without the memories' texts, before any of the history is given up.
        """
        news, seen = await _find_memory_news(chat, request, view, before)

        async def ask(news: remembering.News, view: View) -> tuple[list[BaseMessage], View, dict[str, Any]]:
            update = {}
            note = news.write_note()
            if note:
                view = view.add_note(note, before)
                update[remembering.SEEN] = news.add_to(seen, before)
            answer, view = await self._ask_with_attachments(chat, request, handler, view)
            return answer, view, update

        if news.relevant or news.changed:
            with contextlib.suppress(ModelModerationError, ModelContextError):
                return await ask(news, replace(view, refused=False))
        return await ask(news.without_texts(), view)

    async def _ask_with_attachments(
        self, chat: ChatExecution, request: ModelRequest[Any], handler: ModelHandler, view: View
    ) -> tuple[list[BaseMessage], View]:
        """Ask the model. If its refusal shows that its context is smaller than was thought, cut the documents again."""
        window = self._window(chat, request.model)
        filled = await self._with_attachments(chat, request, view)
        try:
            return await self._ask_despite_refusal(chat, filled, handler, view)
        except ModelContextError:
            if filled is request or self._window(chat, request.model) == window:
                raise
        filled = await self._with_attachments(chat, request, view)
        return await self._ask_despite_refusal(chat, filled, handler, view)

    async def _with_attachments(self, chat: ChatExecution, request: ModelRequest[Any], view: View) -> ModelRequest[Any]:
        """Put the stored files in place of their references, in the messages that the model may be shown."""
        shown = view.select_shown(request.messages)
        profile = getattr(request.model, "profile", None) or {}
        execution = chat.execution
        filled = await with_attachments(
            execution.database,
            execution.caller.user_id,
            shown,
            takes_images=profile.get("image_inputs"),
            message_chars=min(execution.limits.message_chars, self._window(chat, request.model) // 3),
        )
        if filled is shown:
            return request
        return request.override(messages=[*request.messages[: -len(shown)], *filled])

    async def _ask_despite_refusal(
        self, chat: ChatExecution, request: ModelRequest[Any], handler: ModelHandler, view: View
    ) -> tuple[list[BaseMessage], View]:
        """Ask the model. If it refuses something that would fail every later turn too, ask again without that."""
        try:
            return await self._ask(chat, request, handler, view)
        except ModelModerationError:
            if not view.refused:
                raise
            # This is the second refusal in a row, although the first suspect is withheld.
            # If this turn passes alone, the cause is older.
            reduced = view.withhold_earlier_turns(current_turn(request.messages))
        except ModelError as error:
            # The cause may be an attachment that this model cannot take.
            reduced = view.flatten_attachments(request.messages)
            if type(error) is not ModelError or reduced == view:
                raise
        return await self._ask(chat, request, handler, reduced)

    async def _ask(
        self, chat: ChatExecution, request: ModelRequest[Any], handler: ModelHandler, view: View
    ) -> tuple[list[BaseMessage], View]:
        """Ask the model, and shrink the history each time that it does not fit the context."""
        fixed = estimate_fixed_tokens(chat, request)
        room = self._window(chat, request.model) - fixed
        overflow: ModelContextError | None = None
        refused_size = 0
        for _ in range(_MOST_SHRINKS + 1):
            result_chars = min(chat.execution.limits.result_chars, max(200, room // 3))
            messages = view.render(view.select_shown(request.messages), result_chars)
            if estimate_message_tokens(messages) > room * _USABLE_SHARE:
                model = self._source.make_strict(request.model)
                view = await summarise(chat.execution, model, view, request.messages, room, result_chars)
                messages = view.render(view.select_shown(request.messages), result_chars)
            if overflow and estimate_message_tokens(messages) >= refused_size:
                break
            chat.shown = list(messages)
            try:
                response = await handler(request.override(messages=messages))
                return response.result, replace(view, refused=False)
            except Exception as error:
                if error is not chat.model_failure:
                    raise
                overflow = _as_overflow(error)
                refused_size = estimate_message_tokens(messages)
                room = min(room, refused_size) // 2
                stated_window = failures.stated_window(error)
                if stated_window:
                    room = min(room, stated_window - fixed)
                    self._remember_window(request.model, stated_window)
        assert overflow, "the loop ends only after the model has refused a request"
        raise overflow

    def _remember_window(self, model: object, stated_window: int) -> None:
        """Keep the size that a refusal stated, unless a middleware or the config may choose another model next time."""
        if isinstance(model, BaseChatModel) and not self._may_switch_models:
            self._stated_window = stated_window

    def _window(self, chat: ChatExecution, model: BaseChatModel) -> int:
        """Return the size of the model's context, in tokens."""
        profile = getattr(model, "profile", None) or {}
        known = chat.execution.limits.context_tokens or profile.get("max_input_tokens") or _DEFAULT_WINDOW
        return int(min(known, self._stated_window or known))


async def _take_waiting_updates(chat: ChatExecution, history: list[AnyMessage]) -> list[AnyMessage]:
    """Return the updates that came while the turn was paused, or that its branch lacks, once its calls have results."""
    if chat.is_subagent or not chat.execution.waiting_updates or unanswered_calls(history):
        return []
    return await delivery.take_waiting(chat.execution, history)


async def _check_staff(chat: ChatExecution, turn: list[AnyMessage]) -> AIMessage | None:
    """Return the notice that ends the turn, if staff have taken the thread over."""
    if chat.is_subagent:
        return None
    execution = chat.execution
    is_held = execution.lease.is_held_by_staff
    if turn and not begins_turn(turn[-1]):  # Tools have run since the lease was taken.
        is_held = await execution.database.run(lambda connection: handoffs.is_held(connection, execution.thread_id))
    if not is_held:
        return None
    return budgets.limit_notice("staff", turn)


def _as_overflow(error: Exception) -> ModelContextError:
    """Return the provider's error if it says that the request was too long. Raise any other as Treadle's own."""
    failure = failures.classify(error)
    if isinstance(failure, ModelContextError):
        return failure
    if failure is error:
        raise failure from None
    raise failure from error


async def _read_preferences(request: ModelRequest[Any]) -> dict[str, Any]:
    """Return the user's saved preferences, and the language that this thread has set."""
    known = await preferences.read(request.runtime.store)  # type: ignore[arg-type]
    language = request.state.get("preferred_language")
    if language:
        known["preferred_language"] = language
    return known


async def _find_memory_news(
    chat: ChatExecution, request: ModelRequest[Any], view: View, before: AnyMessage
) -> tuple[remembering.News, remembering.Seen]:
    """Return what the model should be told of the user's memories, if the agent keeps any, and what it has seen."""
    memory_tools = remembering.find_memory_tools(request.tools)
    if not memory_tools:
        return remembering.News(), {}
    state: Any = request.state
    stored = state.get(remembering.SEEN, {})
    seen = remembering.with_tool_results(stored, request.messages, memory_tools)
    results = {each.id for each in view.select_shown(request.messages) if isinstance(each, ToolMessage)}
    execution = chat.execution
    news = await remembering.find_news(
        execution.database, execution.caller.user_id, before, seen, results | view.notes.keys()
    )
    return news, seen


def _to_store(chat: ChatExecution, answer: list[Any], history: list[AnyMessage]) -> list[Any]:
    """Return the answer as it is stored, with a result for each call that must not run, and charge the budgets."""
    taken_ids = {message.id for message in history}
    stored: list[AnyMessage] = []
    for message in answer:
        if not isinstance(message, AIMessage):
            stored.append(cleaned(message))
            continue
        reply, *refusals = replies.prepare_for_storage(message, taken_ids, budgets.calls_left(chat))
        stored += [reply, *refusals]
        chat.spending.steps += 1
        chat.spending.calls += len(message.tool_calls) + len(message.invalid_tool_calls)
        if message.id in chat.streamed:
            chat.streamed.add(reply.id)
        if replies.hit_output_limit(message) and not refusals:
            stored.append(budgets.limit_notice("length", current_turn(history)))
    return stored


def _emit_unheard(chat: ChatExecution, messages: list[Any]) -> None:
    """Emit what the listener has not heard: a reply that was not streamed, a notice, or a refused call."""
    for position, message in enumerate(messages):
        if isinstance(message, AIMessage) and message.id not in chat.streamed:
            if position and messages[position - 1].text:
                chat.emit(Text("\n\n"))
            emit_reply(chat, message)
    chat.streamed.clear()

    reply, refusals = last_reply(messages)
    if reply is None:
        return
    calls = {call["id"]: call for call in reply.tool_calls}
    for refusal in refusals:
        call = calls.get(refusal.tool_call_id)
        if call:
            chat.emit(Call(refusal.tool_call_id, call["name"], call["args"]))
            chat.emit(Result(refusal.tool_call_id, call["name"], refusal))
