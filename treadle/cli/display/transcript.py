"""Printing stored threads and their messages."""

import sys
from collections.abc import Sequence

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from treadle.cli import output
from treadle.cli.display import calls
from treadle.cli.display.markdown import Prose
from treadle.cli.display.updates import show_update
from treadle.state.messages import origin
from treadle.store.threads import ThreadInfo


def show_threads(threads: Sequence[ThreadInfo], user: str) -> None:
    """Print a table of a user's threads."""
    rows = [(thread.id, output.local_time(thread.updated_at), thread.title) for thread in threads]
    output.print_table(["ID", "UPDATED", "TITLE"], rows, empty=f"{user} has no threads.")


def show_answer(text: str) -> None:
    """Print a reply: as rendered Markdown on a terminal, and as it was written in a pipe."""
    console = output.console(sys.stdout)
    if console.is_terminal:
        console.print(Prose(text))
    else:
        output.write(text)


def show_messages(messages: Sequence[BaseMessage]) -> None:
    """Print a transcript, with its tool calls and their results."""
    console = output.console(sys.stdout)
    for message in messages:
        if isinstance(message, ToolMessage):
            output.print_wrapped(console, calls.format_result(message))
        elif _is_update(message):
            show_update(console, message.response_metadata["update"])
        elif isinstance(message, AIMessage):
            if message.text:
                output.print_line(f"{_speaker(message)}:", "bold")
                show_answer(message.text)
            for call in message.tool_calls:
                output.print_wrapped(console, calls.format_start(call["name"], call["args"]))
        else:
            if message is not messages[0]:
                output.print_line()
            output.print_line(f"{_speaker(message)}:", "bold cyan")
            output.write(message.text)


def _is_update(message: BaseMessage) -> bool:
    """Return whether a message stands for a thread update.

    A client can write any metadata in a graph of the user's own, so this checks all that is to be shown.
    """
    match message.response_metadata.get("update"):
        case {"kind": "staff" | "handoff" | "reminder" | "stopped", "author": str() | None, "text": str()}:
            return origin(message) == "update"
        case {"kind": "approval", "author": str() | None, "text": str(), "data": {"name": str(), "args": dict()}}:
            return origin(message) == "update"
        case {
            "kind": "result" | "undo",
            "author": str() | None,
            "text": str(),
            "data": {"name": str(), "outcome": str()},
        }:
            return origin(message) == "update"
    return False


def _speaker(message: BaseMessage) -> str:
    if message.type == "human":
        return "user"
    if not isinstance(message, AIMessage):
        return message.type
    if origin(message) == "notice":
        return "treadle"
    if message.response_metadata.get("model_name") == "scripted":
        return "scripted"
    return "assistant"
