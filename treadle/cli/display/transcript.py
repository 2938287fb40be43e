"""Stored threads and messages."""

import sys
from collections.abc import Sequence

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from treadle.cli import output
from treadle.cli.display import calls
from treadle.cli.display.markdown import Prose
from treadle.state.messages import origin
from treadle.store.threads import ThreadInfo


def show_threads(threads: Sequence[ThreadInfo], user: str) -> None:
    rows = [(thread.id, output.local_time(thread.updated_at), thread.title) for thread in threads]
    output.table(["ID", "UPDATED", "TITLE"], rows, empty=f"{user} has no threads.")


def show_answer(text: str) -> None:
    console = output.console(sys.stdout)
    if console.is_terminal:
        console.print(Prose(text))
    else:
        output.write(text)


def show_messages(messages: Sequence[BaseMessage]) -> None:
    console = output.console(sys.stdout)
    for message in messages:
        if isinstance(message, ToolMessage):
            output.show(console, calls.ended(message))
        elif isinstance(message, AIMessage):
            if message.text:
                output.say(f"{_speaker(message)}:", "bold")
                show_answer(message.text)
            for call in message.tool_calls:
                output.show(console, calls.begun(call["name"], call["args"]))
        else:
            if message is not messages[0]:
                output.say()
            output.say("user:" if message.type == "human" else f"{message.type}:", "bold cyan")
            output.write(message.text)


def _speaker(message: AIMessage) -> str:
    if origin(message) == "notice":
        return "treadle"
    return "scripted" if message.response_metadata.get("model_name") == "scripted" else "assistant"
