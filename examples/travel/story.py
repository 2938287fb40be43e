"""The story that `make travel` plays: a customer's messages, and all that comes of them."""

import time
from datetime import timedelta
from uuid import uuid4

from langchain_core.messages import AnyMessage, HumanMessage

from treadle import Agent, Thread

PATIENCE_SECONDS = 60


def play(agent: Agent, *, delay: float) -> None:
    """Play each scene. What is put off for later is put off by `delay` seconds."""
    print("The model is scripted, and the provider is pretend. The tools, HTTP, the worker and PostgreSQL are real.")
    thread = agent.thread(user="ana", timezone="Asia/Shanghai")
    chat = Chat(thread)

    scene("A payment is confirmed later, by the provider's webhook: Later")
    chat.say("Book a trip to Kyoto with card 4242.")
    chat.wait_for("The payment for Kyoto is paid.")

    scene("A payment is declined later, so the trip is undone: undo_on_failure and undo=")
    chat.say("Book a trip to Oslo with card 0002.")
    chat.wait_for("The flight for Oslo is cancelled.")

    scene("A trip fails halfway, so it is undone at once")
    chat.say("Book a trip to Venice with card 4242.")

    scene("An undo fails, so it goes to the desk, and the model is told what still stands")
    chat.say("Book a trip to Reykjavik with card 4242.")

    scene("A reply is lost, so a worker asks the provider: reconcile=")
    chat.say("Book a hotel in Lisbon.")
    chat.wait_for("The hotel for Lisbon is booked.")

    scene("An operator takes that booking back: agent.undo")
    agent.undo(thread.updates()[-1].data["key"])
    chat.wait_for("The hotel for Lisbon is cancelled.")

    scene("A slow tool runs while the chat goes on: background=True")
    chat.say("Plan 3 days in Kyoto.")
    chat.say("Book a flight to Lisbon.")
    chat.wait_for("Day 3 in Kyoto")

    scene("The customer asks to be reminded: the built-in set_reminder")
    chat.say(f"Remind me in {delay:g} seconds to pack.")
    chat.wait_for("It is time to pack.")

    scene("The application has a message sent later, in the customer's name: thread.schedule")
    thread.schedule("Show my orders.", at=timedelta(seconds=delay))
    chat.wait_for("The hotel for Kyoto is booked.")


def scene(title: str) -> None:
    print(f"\n── {title}\n")


class Chat:
    """Prints a thread as it grows, whether the customer or a worker has added to it."""

    def __init__(self, thread: Thread) -> None:
        self._thread = thread
        self._shown: list[AnyMessage] = []
        self._progress: set[tuple[str, int]] = set()

    def say(self, text: str) -> None:
        """Send a message, and approve whatever the agent asks."""
        self._show_news()
        message = HumanMessage(text, id=str(uuid4()))
        self._show(message)
        turn = self._thread.run(message)
        self._show_news()
        if turn.pending:
            print("Ana approves:", *(call.description for call in turn.pending))
            self._thread.resume([True] * len(turn.pending))
            self._show_news()

    def wait_for(self, words: str) -> None:
        """Say nothing until the agent has said these words."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not any(message.type == "ai" and words in message.text for message in self._shown):
            if time.monotonic() > deadline:
                raise TimeoutError(f"The agent has not said {words!r} within {PATIENCE_SECONDS} seconds.")
            time.sleep(0.1)
            self._show_news()

    def _show_news(self) -> None:
        seen = {message.id for message in self._shown}
        for message in self._thread.messages():
            if message.id not in seen:
                self._show(message)
        for call in self._thread.unfinished():
            if call.progress and (call.key, call.progress["done"]) not in self._progress:
                self._progress.add((call.key, call.progress["done"]))
                print("    progress  {message} ({done} of {total} done)".format(**call.progress))

    def _show(self, message: AnyMessage) -> None:
        self._shown.append(message)
        if update := message.response_metadata.get("update"):
            about = "{name}, {outcome}".format(**update["data"]) if "outcome" in update["data"] else update["text"]
            print(f"    update    {update['kind']}: {about}")
        elif message.type == "human":
            print(f"Ana:    {message.text}")
        elif message.type == "ai":
            for call in message.tool_calls:
                print(f"    call      {call['name']}", *(f"{name}={value}" for name, value in call["args"].items()))
            if message.text:
                print("Agent: ", message.text.replace("\n", "\n        "))
