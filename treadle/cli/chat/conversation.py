"""The state of a terminal chat."""

import sys

from treadle.agent import Agent
from treadle.cli import output
from treadle.cli.chat.readers import Answer
from treadle.cli.display.stopped import StoppedCalls
from treadle.cli.display.transcript import show_messages
from treadle.cli.display.turn import Events, show_turn
from treadle.errors import InvalidAnswerError
from treadle.state.messages import current_turn
from treadle.state.turn import Pending
from treadle.thread import Thread


class Conversation:
    """The thread that a chat is in, and the calls that wait for an answer in it."""

    def __init__(self, agent: Agent, thread: Thread) -> None:
        self.agent = agent
        self.thread = thread
        self.pending: list[Pending] = []
        """The calls to ask about before the next message."""

    def switch_thread(self, thread_id: str | None) -> None:
        """Switch to a thread, or to a new one. Another user's thread raises "not found", and nothing changes."""
        thread = self.agent.thread(thread_id, context=self.thread.context)
        messages = thread.messages()
        self.pending = thread.pending()
        self.thread = thread

        if not messages:
            size = "new"
        elif len(messages) == 1:
            size = "1 message"
        else:
            size = f"{len(messages)} messages"
        output.print_line(f"Thread {thread.id} ({size}), as {thread.context.user_id}.", "dim")
        if sys.stdout.isatty():
            show_messages(current_turn(messages))

    def run_turn(self, events: Events, *, brief: bool = True) -> None:
        """Show a turn's events as they arrive, and keep the calls that it leaves pending."""
        self.pending = []
        stopped = StoppedCalls(self.agent, self.thread)
        turn = show_turn(events, output.console(sys.stdout), stopped, brief=brief)
        self.pending = turn.pending

    def answer(self, call: Pending, answer: Answer) -> None:
        """Resume the turn with an answer. If that is refused, the call stays pending and is asked about again."""
        try:
            self.run_turn(self.thread.stream_resume({call.id: answer.value}))
        except InvalidAnswerError as error:
            output.print_error(error)
            self.pending = self.thread.pending()
