"""The state of a terminal chat."""

import sys
from collections.abc import Sequence

from treadle.agent import Agent
from treadle.cli import choosing, output
from treadle.cli.chat.readers import Answer
from treadle.cli.display.calls import format_unfinished
from treadle.cli.display.graphs import describe_breakpoint, with_unstreamed
from treadle.cli.display.spending import describe_day, format_spending
from treadle.cli.display.stopped import StoppedCalls
from treadle.cli.display.timed_work import warn_if_no_worker
from treadle.cli.display.transcript import show_messages
from treadle.cli.display.turn import Events, show_turn
from treadle.cli.display.updates import ThreadNews
from treadle.cli.options import CallerOptions
from treadle.errors import InvalidAnswerError, InvalidInputError
from treadle.state.messages import current_turn
from treadle.state.turn import Pending, Turn
from treadle.thread import Thread


class Conversation:
    """The thread that a chat is in, and the calls that wait for an answer in it. `agents` are all there are."""

    def __init__(
        self, agent: Agent, thread: Thread, agents: Sequence[Agent] = (), options: CallerOptions | None = None
    ) -> None:
        self._options = options
        self.agent = agent
        self.agents = agents or [agent]
        self.thread = thread
        self.pending: list[Pending] = []
        """The calls to ask about before the next message. Those that someone else decides are never among them."""
        self.news = ThreadNews(thread)
        self._last_turn: Turn | None = None

    def switch_thread(self, thread_id: str | None) -> None:
        """Switch to a thread and its agent, or to a new thread. Another user's is "not found", and nothing changes."""
        agent = choosing.find_agent_of_thread(self.agents, self.thread.context.user_id, thread_id)
        self._open(agent or self.agent, thread_id)

    def switch_agent(self, name: str) -> None:
        """Begin a thread with another agent."""
        by_name = {agent.name: agent for agent in self.agents}
        if name not in by_name:
            raise InvalidInputError(f"There is no agent {name!r}. There are: {', '.join(by_name)}.")
        self._open(by_name[name], None)

    def _open(self, agent: Agent, thread_id: str | None) -> None:
        choosing.require_messages(agent)
        caller = self.thread.context
        if agent is self.agent and agent.hosted.takes_caller:
            thread = agent.thread(thread_id, context=caller)
        else:  # Each agent may have a class of context of its own.
            context = None
            if self._options:
                context = self._options.context_for(agent)
            thread = agent.thread(
                thread_id,
                user=caller.user_id,
                permissions=caller.permissions,
                timezone=caller.timezone,
                context=context,
            )
        messages = thread.messages()
        self.pending = _own(thread.pending())
        self.news = ThreadNews(thread)
        self.agent = agent
        self.thread = thread

        if not messages:
            size = "new"
        elif len(messages) == 1:
            size = "1 message"
        else:
            size = f"{len(messages)} messages"
        partner = ""
        if len(self.agents) > 1:
            partner = f" with {agent.name},"
        output.print_line(f"Thread {thread.id} ({size}),{partner} as {thread.context.user_id}.", "dim")
        if sys.stdout.isatty():
            show_messages(current_turn(messages))
        self.news.skip_those_in(messages)
        self.show_unfinished()
        self._mention_breakpoint()

    def has_news(self) -> bool:
        """Return whether an update has arrived that has not been shown."""
        return bool(self.news.read_updates())

    def show_news(self) -> None:
        """Show the updates that have arrived, and the calls that have begun to await review."""
        console = output.console(sys.stdout)
        self.news.show_updates(console)
        for request in self.news.show_requests(console):
            hint = f"/withdraw {request.id} takes it back."
            if request.pauses_turn:
                hint += " So does a new message."
            output.print_line(hint, "dim")

    def withdraw(self, request_id: str) -> None:
        """Withdraw a request for review. With no id, there must be only one."""
        if not request_id:
            waiting = [each.id for each in self.thread.approvals() if each.status == "pending"]
            if not waiting:
                raise InvalidInputError("No call awaits review in this thread.")
            if len(waiting) > 1:
                raise InvalidInputError(f"Several calls await review. Name one of: {', '.join(waiting)}.")
            [request_id] = waiting
        request = self.thread.withdraw(request_id)
        output.print_line(f"Withdrew the request to run {request.name}.", "dim")
        self.pending = _own(self.thread.pending())

    def show_unfinished(self) -> bool:
        """Show the calls that wait for a result or run in the background, and return whether there are any."""
        unfinished = self.thread.unfinished()
        for call in unfinished:
            output.print_wrapped(output.console(sys.stdout), format_unfinished(call))
        return bool(unfinished)

    def show_usage(self) -> None:
        """Show what the last turn and the user's day have spent, and what is left of the budgets."""
        if self._last_turn:
            output.print_line(f"Last turn: {format_spending(self._last_turn.usage, self._last_turn.cost)}")
        for line in describe_day(self.agent, self.thread.context.user_id):
            output.print_line(line)

    def cancel(self, key: str) -> None:
        """Stop a background call. With no key, there must be only one. Its update says how it has ended."""
        if not key:
            keys = [call.key for call in self.thread.unfinished() if call.stage != "waiting"]
            if not keys:
                raise InvalidInputError("No call runs in the background in this thread.")
            if len(keys) > 1:
                raise InvalidInputError(f"Several calls run in the background. Name one of: {', '.join(keys)}.")
            [key] = keys
        self.thread.cancel(key)

    def _mention_breakpoint(self) -> None:
        where = describe_breakpoint(self.agent, self.thread)
        if where:
            output.print_line(f"{where} /continue goes on.", "yellow")

    def run_turn(self, events: Events, *, brief: bool = True) -> None:
        """Show a turn's events as they arrive, and keep the calls that it leaves pending."""
        self.pending = []
        self.news.show_updates(output.console(sys.stdout))
        stopped = StoppedCalls(self.agent, self.thread)
        events = with_unstreamed(events, self.agent, self.thread)
        turn = show_turn(events, output.console(sys.stdout), stopped, brief=brief)
        self._last_turn = turn
        self.pending = _own(turn.pending)
        warn_if_no_worker(output.console(sys.stdout), self.agent, self.thread, turn)
        self._mention_breakpoint()

    def answer(self, call: Pending, answer: Answer) -> None:
        """Resume the turn with an answer. If that is refused, the call stays pending and is asked about again."""
        try:
            self.run_turn(self.thread.stream_resume({call.id: answer.value}))
        except InvalidAnswerError as error:
            output.print_error(error)
            self.pending = _own(self.thread.pending())


def _own(pending: list[Pending]) -> list[Pending]:
    return [call for call in pending if call.approver is None]
