"""The thread that a chat is in, and the calls that wait in it."""

import sys

from treadle.agent import Agent
from treadle.cli import output
from treadle.cli.chat.readers import Answer
from treadle.cli.display.transcript import show_messages
from treadle.cli.display.turn import Events, effects_of, watch
from treadle.errors import InvalidAnswerError
from treadle.state.messages import current_turn
from treadle.state.turn import Pending
from treadle.thread import Thread


class Conversation:
    def __init__(self, agent: Agent, thread: Thread) -> None:
        self.agent = agent
        self.thread = thread
        self.pending: list[Pending] = []
        """The calls to ask about before the next message."""

    def enter(self, thread_id: str | None) -> None:
        """Switch to a thread, or a new one. Another user's is not found, and changes nothing."""
        thread = self.agent.thread(thread_id, context=self.thread.context)
        messages = thread.messages()
        self.thread, self.pending = thread, thread.pending()
        size = f"{len(messages)} message{'s' * (len(messages) > 1)}" if messages else "new"
        output.say(f"Thread {thread.id} ({size}), as {thread.context.user_id}.", "dim")
        if sys.stdout.isatty():
            show_messages(current_turn(messages))

    def play(self, events: Events, *, brief: bool = True) -> None:
        self.pending = []
        effects = effects_of(self.agent, self.thread.context)
        self.pending = watch(events, output.console(sys.stdout), effects, brief=brief).pending

    def answer(self, call: Pending, answer: Answer) -> None:
        """A refused answer leaves the call pending, so that it is asked about again."""
        try:
            self.play(self.thread.stream_resume({call.id: answer.value}))
        except InvalidAnswerError as error:
            output.complain(error)
            self.pending = self.thread.pending()
