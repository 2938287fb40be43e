"""One user's conversation."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Generator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from langchain_core.messages import AnyMessage, HumanMessage
from langgraph.types import Command, Interrupt, StateSnapshot

from treadle import loops
from treadle.deferred import deciding, scheduling, work
from treadle.errors import InvalidAnswerError, InvalidInputError
from treadle.events import End, Event
from treadle.graph.compiled import AgentGraph
from treadle.graph.plain import events as plain_events
from treadle.graph.structured import ResponseFormat
from treadle.host import interrupts, pauses, rating
from treadle.host.answers import Shorthand
from treadle.host.checkpoints import fields_of, output_of
from treadle.host.execution import Execution, Invocation, Listener
from treadle.state.context import Context
from treadle.state.effects import UnfinishedCall
from treadle.state.messages import current_turn, direct_call, messages_in
from treadle.state.ratings import Rating, Score
from treadle.state.reviews import ApprovalRequest
from treadle.state.scheduled import Scheduled
from treadle.state.turn import Pending, Turn
from treadle.state.updates import ThreadUpdate
from treadle.state.values import check_id, check_json, to_json
from treadle.store import background, outcomes, ratings, reviews, threads, timers, updates

Message = str | HumanMessage | Any
"""What begins a turn. An agent that was made from a graph also takes that graph's own input."""
Answers = Mapping[str, Any] | Sequence[Any]


class Thread:
    """A thread, as one user sees it. Get one from `Agent.thread`; it holds no state, so share it freely.

    Each method has an async twin with an `a` in front. Closing a stream early cancels its turn.
    """

    def __init__(
        self,
        graph: AgentGraph,
        thread_id: str,
        context: Context,
        response_format: ResponseFormat | None = None,
        graph_context: Any = None,
    ) -> None:
        self._graph = graph
        self._graph_context = graph_context
        self._response_format = response_format
        self._host = graph.host
        self._hosted = graph.hosted
        self.id = thread_id
        self.context = context

    def __repr__(self) -> str:
        return f"Thread({self.id!r}, user={self.context.user_id!r})"

    def run(self, message: Message) -> Turn:
        """Send a message, and wait for the answer or a pause. It declines any call that is pending."""
        return loops.call(self._execute(self._invocation(self._message_input(message), loops.tool_loop())))

    def resume(self, answers: Answers | None = None) -> Turn:
        """Answer pending calls with True, False, `Reject` or `Edit`: by id, or in a list with one for each.

        With no answers, go on with a turn that an error, a cancel or a crash left unfinished.
        """
        return loops.call(self._execute(self._invocation(_answer_input(answers), loops.tool_loop())))

    def call(self, name: str, args: Mapping[str, Any] | None = None) -> Turn:
        """Run one tool with no model, under the same checks. The turn's last message is its result."""
        return loops.call(self._execute(self._invocation(self._call_input(name, args), loops.tool_loop())))

    def stream(self, message: Message) -> Generator[Event, None, None]:
        """Yield the events of `run`. The last is an `End`, which holds the turn."""
        return loops.stream(partial(self._execute, self._invocation(self._message_input(message), loops.tool_loop())))

    def stream_resume(self, answers: Answers | None = None) -> Generator[Event, None, None]:
        return loops.stream(partial(self._execute, self._invocation(_answer_input(answers), loops.tool_loop())))

    def stream_call(self, name: str, args: Mapping[str, Any] | None = None) -> Generator[Event, None, None]:
        return loops.stream(partial(self._execute, self._invocation(self._call_input(name, args), loops.tool_loop())))

    def messages(self) -> list[AnyMessage]:
        """Return the whole transcript."""
        return loops.call(self.amessages())

    def values(self) -> Any:
        """Return the thread's whole state, or None if no one has begun it."""
        return loops.call(self.avalues())

    def pending(self) -> list[Pending]:
        """Return the calls that wait for an answer, and have not expired."""
        return loops.call(self.apending())

    def preview(self, pending_id: str, args: Mapping[str, Any]) -> Pending:
        """Return a pending call as it would be with these arguments. Nothing is decided, and nothing runs.

        Raises InvalidAnswerError if the tool's schema or its preview would refuse that edit.
        """
        return loops.call(self._preview(pending_id, args, loops.tool_loop()))

    def approvals(self) -> list[ApprovalRequest]:
        """Return the thread's calls that were put to a second person, and how each stands, the oldest first."""
        return loops.call(self.aapprovals())

    def withdraw(self, request_id: str) -> ApprovalRequest:
        """Withdraw one of those. Raises ConflictError if its call has started, or it has ended."""
        return loops.call(self._withdraw(request_id, loops.tool_loop()))

    def updates(self, *, after: int = 0) -> list[ThreadUpdate]:
        """Return what has reached the thread from others, such as a decision or a reply of staff, in order.

        `after` is the `number` of the last one that you have read.
        """
        return loops.call(self.aupdates(after=after))

    def unfinished(self) -> list[UnfinishedCall]:
        """Return the calls that wait for their result or run in the background, with their progress."""
        return loops.call(self.aunfinished())

    def cancel(self, key: str) -> None:
        """Stop a background call. If it is an effect and has begun, its outcome is unknown."""
        loops.call(self.acancel(key))

    def schedule(self, message: Message, *, at: datetime | timedelta) -> Scheduled:
        """Have a worker send a message at a time, or after a delay. A time with no zone is in the user's.

        Unlike `run`, it never declines a pending call: it waits until the thread is at rest.
        """
        return loops.call(self.aschedule(message, at=at))

    def scheduled(self) -> list[Scheduled]:
        """Return the thread's messages and reminders that still wait, the soonest first."""
        return loops.call(self.ascheduled())

    def unschedule(self, scheduled_id: str) -> None:
        """Cancel one of those. Raises NotFoundError if it has been sent already."""
        loops.call(self.aunschedule(scheduled_id))

    def rate(self, message_id: str, score: Score, comment: str = "") -> Rating:
        """Rate an answer with 1 or -1, in place of its earlier rating. Staff can read the comment.

        Raises NotFoundError if the thread has no such message, and InvalidInputError if that is not an answer.
        """
        return loops.call(self.arate(message_id, score, comment))

    def ratings(self) -> list[Rating]:
        """Return the ratings of the thread's answers, the oldest first."""
        return loops.call(self.aratings())

    def unrate(self, message_id: str) -> None:
        """Take back an answer's rating, if it has one."""
        loops.call(self.aunrate(message_id))

    def delete(self) -> None:
        """Stop the thread's run, and remove all of it but the audit."""
        loops.call(self.adelete())

    async def arun(self, message: Message) -> Turn:
        return await loops.acall(self._execute(self._invocation(self._message_input(message), loops.callers_loop())))

    async def aresume(self, answers: Answers | None = None) -> Turn:
        return await loops.acall(self._execute(self._invocation(_answer_input(answers), loops.callers_loop())))

    async def acall(self, name: str, args: Mapping[str, Any] | None = None) -> Turn:
        return await loops.acall(self._execute(self._invocation(self._call_input(name, args), loops.callers_loop())))

    def astream(self, message: Message) -> AsyncGenerator[Event, None]:
        return loops.astream(
            partial(self._execute, self._invocation(self._message_input(message), loops.callers_loop()))
        )

    def astream_resume(self, answers: Answers | None = None) -> AsyncGenerator[Event, None]:
        return loops.astream(partial(self._execute, self._invocation(_answer_input(answers), loops.callers_loop())))

    def astream_call(self, name: str, args: Mapping[str, Any] | None = None) -> AsyncGenerator[Event, None]:
        return loops.astream(
            partial(self._execute, self._invocation(self._call_input(name, args), loops.callers_loop()))
        )

    async def amessages(self) -> list[AnyMessage]:
        snapshot = await self._read_state()
        if snapshot is None:
            return []
        return list(fields_of(snapshot).get("messages", ()))

    async def avalues(self) -> Any:
        snapshot = await self._read_state()
        if snapshot is None:
            return None
        return snapshot.values

    async def apending(self) -> list[Pending]:
        snapshot = await self._read_state()
        if snapshot is None:
            return []
        pause = await pauses.read(self._host.database, snapshot, self.context.user_id)
        return [interrupts.to_pending(each) for each in pause.pending if not pause.has_expired(each.id)]

    async def apreview(self, pending_id: str, args: Mapping[str, Any]) -> Pending:
        return await loops.acall(self._preview(pending_id, args, loops.callers_loop()))

    async def aapprovals(self) -> list[ApprovalRequest]:
        return await reviews.of_thread(self._host.database, [self._hosted.name], self.id, self.context.user_id)

    async def awithdraw(self, request_id: str) -> ApprovalRequest:
        return await loops.acall(self._withdraw(request_id, loops.callers_loop()))

    async def aupdates(self, *, after: int = 0) -> list[ThreadUpdate]:
        if not await self._exists():
            return []
        return await updates.of_thread(self._host.database, self.id, self.context.user_id, after=after)

    async def aunfinished(self) -> list[UnfinishedCall]:
        if not await self._exists():
            return []
        return await outcomes.list_unfinished(self._host.database, self.id, self.context.user_id)

    async def acancel(self, key: str) -> None:
        await self._check_exists()
        await background.cancel(self._host.database, self.id, self.context.user_id, outcomes.check_key(key))

    async def aschedule(self, message: Message, *, at: datetime | timedelta) -> Scheduled:
        invocation = self._invocation(self._message_input(message), loops.tool_loop())
        return await scheduling.schedule(self._host, self._hosted, invocation, _text_of(message), at)

    async def ascheduled(self) -> list[Scheduled]:
        found = await timers.list_scheduled(self._host.database, self.context.user_id, [self._hosted.name])
        return [each for each in found if each.thread_id == self.id]

    async def aunschedule(self, scheduled_id: str) -> None:
        database = self._host.database
        timer = await timers.get_scheduled(database, self.context.user_id, [self._hosted.name], scheduled_id, self.id)
        await timers.cancel(database, timer)

    async def arate(self, message_id: str, score: Score, comment: str = "") -> Rating:
        return await rating.rate(self._host, self._hosted, self.context, self.id, message_id, score, comment)

    async def aratings(self) -> list[Rating]:
        if not await self._exists():
            return []
        return await ratings.of_thread(self._host.database, self.id, self.context.user_id)

    async def aunrate(self, message_id: str) -> None:
        await self._check_exists()
        await ratings.delete(self._host.database, self.id, self.context.user_id, check_id("message id", message_id))

    async def adelete(self) -> None:
        await self._check_exists()
        await threads.delete(self._host.database, [self.id], self.context.user_id)

    async def _preview(self, pending_id: str, args: Mapping[str, Any], tool_loop: asyncio.AbstractEventLoop) -> Pending:
        if not isinstance(pending_id, str):
            raise InvalidAnswerError('A preview takes an id, as in thread.preview(call.id, {"amount": 5}).')
        return await self._host.preview_edit(self._hosted, self.context, self.id, pending_id, args, tool_loop)

    async def _withdraw(self, request_id: str, tool_loop: asyncio.AbstractEventLoop) -> ApprovalRequest:
        database = self._host.database
        request = await deciding.withdraw(database, [self._hosted.name], self.id, self.context.user_id, request_id)
        await work.act_on_review(self._host, self._hosted, request.id, tool_loop)
        return request

    async def _exists(self) -> bool:
        """Return whether anyone has begun the thread. Raise if it is another user's or another agent's."""
        found = await threads.find(self._host.database, self.id, self.context.user_id, agent=self._hosted.name)
        return found is not None

    async def _check_exists(self) -> None:
        """Raise unless the thread exists, and is this user's and this agent's."""
        await threads.get(self._host.database, self.id, self.context.user_id, agent=self._hosted.name)

    async def _read_state(self) -> StateSnapshot | None:
        """Return the thread's state, or None if no one has begun it."""
        return await self._host.find_state(self._hosted, self.context, {"configurable": {"thread_id": self.id}})

    def _invocation(self, given: Any, tool_loop: asyncio.AbstractEventLoop) -> Invocation:
        config: Any = {"configurable": {"thread_id": self.id}}
        return self._hosted.check_invocation(
            given, config, tool_loop, user=self.context, context=self._graph_context, stream_mode="values"
        )

    async def _execute(self, invocation: Invocation, listener: Listener | None = None) -> Turn:
        await work.catch_up(self._host, self._hosted, self.id, self.context.user_id, invocation.tool_loop)
        latest: Any = None
        raised: dict[str, Interrupt] = {}

        def keep(values: Any) -> None:
            nonlocal latest
            if isinstance(values, dict) and "__interrupt__" in values:
                values = dict(values)
                raised.update({interrupt.id: interrupt for interrupt in values.pop("__interrupt__")})
                values = values or latest
            latest = values

        if listener and self._hosted.is_plain:
            execution = await self._run_with_events(invocation, listener, keep)
        else:
            execution = await self._host.run(self._hosted, replace(invocation, listener=listener), keep)
        pending = [interrupts.to_pending(interrupt) for interrupt in interrupts.in_order(raised.values())]
        turn = Turn(self.id, current_turn(messages_in(latest)), pending, execution.usage, cost=execution.cost)
        if self._hosted.is_plain:
            turn = replace(turn, output=output_of(self._hosted.graph, latest))
        if self._response_format and not pending:
            answer = self._response_format.find_answer(turn.messages)
            turn = replace(turn, structured=answer and answer.value)
        if listener:
            listener(End(turn))
        return turn

    async def _run_with_events(
        self, invocation: Invocation, listener: Listener, keep: Callable[[Any], None]
    ) -> Execution:
        """Run a graph whose nodes emit no events of Treadle's, and make those from its stream."""
        reader = plain_events.ChunkReader(listener)

        def read(chunk: Any) -> None:
            namespace, mode, data = chunk
            reader.read(mode, data)
            if mode == "values" and not namespace:
                keep(data)

        return await self._host.run(self._hosted, replace(invocation, options=plain_events.OPTIONS), read)

    def _message_input(self, message: Message) -> Any:
        """Return a turn's input. Text is a user's message to a graph that has messages."""
        if not self._hosted.is_plain:
            return _user_message(message)
        if message is None:
            raise InvalidInputError("A turn needs input. To go on with an unfinished one, call resume().")
        if isinstance(message, str | HumanMessage) and self._hosted.takes_messages:
            return _user_message(message)
        return message

    def _call_input(self, name: str, args: Mapping[str, Any] | None) -> dict[str, Any]:
        if self._hosted.is_plain:
            raise InvalidInputError("An agent that was made from a graph takes no direct calls. Use run().")
        if not (isinstance(name, str) and name and isinstance(args, Mapping | None)):
            raise InvalidInputError('A call takes a name and a dict, as in thread.call("track", {"order": "7"}).')
        check_json(dict(args or {}))
        return {"messages": [direct_call(name, to_json(dict(args or {})))]}


def _user_message(message: Message) -> dict[str, Any]:
    if isinstance(message, str):
        return {"messages": [("user", message)]}
    if isinstance(message, HumanMessage):
        return {"messages": [message]}
    raise InvalidInputError(f"A message is a string or a HumanMessage, not a {type(message).__name__}.")


def _text_of(message: Message) -> str:
    """Return a message's words. A graph's own input has none that could be shown to its user."""
    if isinstance(message, HumanMessage):
        return str(message.text)
    return message if isinstance(message, str) else ""


def _answer_input(answers: Answers | None) -> Command[Any] | None:
    if not isinstance(answers, Mapping | list | tuple | None):
        raise InvalidAnswerError("Answers go by id: thread.resume({call.id: True for call in turn.pending}).")
    if not answers:
        return None
    return Command(resume=Shorthand(answers))
