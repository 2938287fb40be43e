"""One user's conversation."""

import asyncio
from collections.abc import AsyncGenerator, Generator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from langchain_core.messages import AnyMessage, HumanMessage
from langgraph.types import Command, Interrupt, StateSnapshot

from treadle import loops
from treadle.errors import InvalidAnswerError, InvalidInputError
from treadle.events import End, Event
from treadle.graph.compiled import AgentGraph
from treadle.host import interrupts
from treadle.host.adapter import HostedGraph
from treadle.host.answers import Shorthand
from treadle.host.execution import Invocation, Listener
from treadle.host.host import Host
from treadle.state.context import Context
from treadle.state.messages import current_turn, direct_call, last_reply
from treadle.state.turn import Pending, Turn
from treadle.state.values import check_json, to_json
from treadle.store import threads

Message = str | HumanMessage
Answers = Mapping[str, Any]


class Thread:
    """A thread, as one user sees it. Get one from `Agent.thread`; it holds no state, so share it freely.

    Each method has an async twin with an `a` in front. Closing a stream early cancels its turn.
    """

    def __init__(self, host: Host, hosted: HostedGraph, thread_id: str, context: Context) -> None:
        self._host = host
        self._hosted = hosted
        self._graph = AgentGraph.wrap(host, hosted)
        self.id = thread_id
        self.context = context

    def __repr__(self) -> str:
        return f"Thread({self.id!r}, user={self.context.user_id!r})"

    def run(self, message: Message) -> Turn:
        """Send a message, and wait for the answer or a pause. It declines any call that is pending."""
        return loops.call(self._execute(self._invocation(_say(message), loops.tool_loop())))

    def resume(self, answers: Answers | None = None) -> Turn:
        """Answer pending calls by id, with True, False, `Reject` or `Edit`.

        With no answers, go on with a turn that an error, a cancel or a crash left unfinished.
        """
        return loops.call(self._execute(self._invocation(_answer(answers), loops.tool_loop())))

    def call(self, name: str, args: Mapping[str, Any] | None = None) -> Turn:
        """Run one tool with no model, under the same checks. The turn's last message is its result."""
        return loops.call(self._execute(self._invocation(_call(name, args), loops.tool_loop())))

    def stream(self, message: Message) -> Generator[Event, None, None]:
        """`run`, as events. The last is an `End`, which holds the turn."""
        return loops.stream(partial(self._execute, self._invocation(_say(message), loops.tool_loop())))

    def stream_resume(self, answers: Answers | None = None) -> Generator[Event, None, None]:
        return loops.stream(partial(self._execute, self._invocation(_answer(answers), loops.tool_loop())))

    def stream_call(self, name: str, args: Mapping[str, Any] | None = None) -> Generator[Event, None, None]:
        return loops.stream(partial(self._execute, self._invocation(_call(name, args), loops.tool_loop())))

    def messages(self) -> list[AnyMessage]:
        """The whole transcript."""
        return loops.call(self.amessages())

    def pending(self) -> list[Pending]:
        """The calls that wait for an answer, and have not expired."""
        return loops.call(self.apending())

    def delete(self) -> None:
        """Stop the thread's run, and remove all of it but the audit."""
        loops.call(self.adelete())

    async def arun(self, message: Message) -> Turn:
        return await loops.acall(self._execute(self._invocation(_say(message), loops.callers_loop())))

    async def aresume(self, answers: Answers | None = None) -> Turn:
        return await loops.acall(self._execute(self._invocation(_answer(answers), loops.callers_loop())))

    async def acall(self, name: str, args: Mapping[str, Any] | None = None) -> Turn:
        return await loops.acall(self._execute(self._invocation(_call(name, args), loops.callers_loop())))

    def astream(self, message: Message) -> AsyncGenerator[Event, None]:
        return loops.astream(partial(self._execute, self._invocation(_say(message), loops.callers_loop())))

    def astream_resume(self, answers: Answers | None = None) -> AsyncGenerator[Event, None]:
        return loops.astream(partial(self._execute, self._invocation(_answer(answers), loops.callers_loop())))

    def astream_call(self, name: str, args: Mapping[str, Any] | None = None) -> AsyncGenerator[Event, None]:
        return loops.astream(partial(self._execute, self._invocation(_call(name, args), loops.callers_loop())))

    async def amessages(self) -> list[AnyMessage]:
        snapshot = await self._snapshot()
        return list(snapshot.values.get("messages", ())) if snapshot else []

    async def apending(self) -> list[Pending]:
        snapshot = await self._snapshot()
        return [interrupts.pending(i) for i in (snapshot.interrupts if snapshot else ()) if not interrupts.expired(i)]

    async def adelete(self) -> None:
        database = self._host.database
        await threads.get(database, self.id, self.context.user_id)
        await threads.delete(database, [self.id], self.context.user_id)

    async def _snapshot(self) -> StateSnapshot | None:
        database, user_id = self._host.database, self.context.user_id
        before = await threads.find(database, self.id, user_id)
        snapshot = await self._graph.aget_state({"configurable": {"thread_id": self.id}}) if before else None
        # Asked again, since the id may have been freed and taken by another user in between.
        after = await threads.find(database, self.id, user_id) if before else None
        return snapshot if before and after and before.created_at == after.created_at else None

    def _invocation(self, given: Any, tool_loop: asyncio.AbstractEventLoop) -> Invocation:
        config: Any = {"configurable": {"thread_id": self.id}}
        return self._hosted.check_invocation(given, config, tool_loop, context=self.context, stream_mode="values")

    async def _execute(self, invocation: Invocation, listener: Listener | None = None) -> Turn:
        latest: dict[str, Any] = {}
        raised: dict[str, Interrupt] = {}

        def keep(values: dict[str, Any]) -> None:
            latest.update(values)
            raised.update({interrupt.id: interrupt for interrupt in values.get("__interrupt__", ())})

        usage = await self._host.run(self._hosted, replace(invocation, listener=listener), keep)
        messages = current_turn(latest.get("messages", []))
        reply, _ = last_reply(messages)
        order = {call["id"]: position for position, call in enumerate(reply.tool_calls if reply else ())}
        pending = sorted(map(interrupts.pending, raised.values()), key=lambda call: order.get(call.call_id, 0))
        turn = Turn(self.id, messages, pending, usage)
        if listener:
            listener(End(turn))
        return turn


def _say(message: Message) -> dict[str, Any]:
    if not isinstance(message, str | HumanMessage):
        raise InvalidInputError(f"A message is a string or a HumanMessage, not a {type(message).__name__}.")
    return {"messages": [("user", message) if isinstance(message, str) else message]}


def _answer(answers: Answers | None) -> Command[Any] | None:
    if not isinstance(answers, Mapping | None):
        raise InvalidAnswerError("Answers go by id: thread.resume({call.id: True for call in turn.pending}).")
    return Command(resume=Shorthand(answers)) if answers else None


def _call(name: str, args: Mapping[str, Any] | None) -> dict[str, Any]:
    if not (isinstance(name, str) and name and isinstance(args, Mapping | None)):
        raise InvalidInputError('A call takes a name and a dict, as in thread.call("track", {"order": "7"}).')
    check_json(dict(args or {}))
    return {"messages": [direct_call(name, to_json(dict(args or {})))]}
