"""Showing what reaches a thread from outside its turns: decisions, later results, reminders, and staff."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import BaseMessage, ToolMessage
from rich.console import Console
from rich.text import Text

from treadle.cli import output
from treadle.cli.display import calls
from treadle.cli.escaping import one_line, safe
from treadle.state.reviews import ApprovalRequest
from treadle.state.updates import ThreadUpdate
from treadle.thread import Thread

_UNDO_OUTCOMES = {"succeeded": "undone", "failed": "stands", "unknown": "may stand"}


class ThreadNews:
    """A thread's updates and requests for review, each of which is shown once."""

    def __init__(self, thread: Thread) -> None:
        self._thread = thread
        self._last_number = 0
        self._shown_requests: set[str] = set()

    def skip_those_in(self, messages: Sequence[BaseMessage]) -> None:
        """Take as shown the updates that have entered this transcript."""
        ids = {message.id for message in messages}
        entered = [update.number for update in self._thread.updates() if update.message_id in ids]
        self._last_number = max(entered, default=0)

    def read_updates(self) -> list[ThreadUpdate]:
        """Return the updates that have not been shown."""
        return self._thread.updates(after=self._last_number)

    def show_updates(self, console: Console) -> None:
        for update in self.read_updates():
            show_update(console, update.to_dict())
            self._last_number = update.number

    def show_requests(self, console: Console) -> list[ApprovalRequest]:
        """Show the calls that have begun to await review, and return them."""
        waiting = [each for each in self._thread.approvals() if each.status == "pending"]
        new = [each for each in waiting if each.id not in self._shown_requests]
        for request in new:
            calls.show_request(console, "Awaits someone else's approval", request)
            self._shown_requests.add(request.id)
        return new


def show_update(console: Console, update: Mapping[str, Any]) -> None:
    """Print an update, given as `ThreadUpdate.to_dict` has it."""
    output.print_wrapped(console, _format(update))


def _format(update: Mapping[str, Any]) -> Text:
    author = one_line(update["author"] or "")
    if update["kind"] == "staff":
        words = textwrap.indent(safe(update["text"]), "  ")
        return Text.assemble((f"{author} (staff):\n", "bold magenta"), words)
    if update["kind"] == "message":
        return Text("Staff hold this conversation. Your message is kept for them.", "dim")
    if update["kind"] == "approval":
        return _format_decision(update, author)
    if update["kind"] == "result":
        return Text.assemble(("A later result:\n", "bold magenta"), _format_call(update, update["data"]["outcome"]))
    if update["kind"] == "undo":
        outcome = _UNDO_OUTCOMES.get(update["data"]["outcome"], "may stand")
        return Text.assemble(("An undo has ended:\n", "bold magenta"), _format_call(update, outcome))
    if update["kind"] == "reminder":
        return Text.assemble(("Reminder:\n", "bold magenta"), textwrap.indent(safe(update["text"]), "  "))
    line = Text(one_line(update["text"]), "yellow")
    if author:
        line.append(f" ({author})", "dim")
    return line


def _format_decision(update: Mapping[str, Any], author: str) -> Text:
    outcome = update["data"].get("outcome")
    heading = "The review has ended:\n"
    if author and outcome != "withdrawn":
        heading = f"Reviewed by {author}:\n"
    return Text.assemble((heading, "bold magenta"), _format_call(update, outcome))


def _format_call(update: Mapping[str, Any], outcome: str | None) -> Text:
    data = update["data"]
    metadata = {"outcome": outcome}
    if data.get("edited"):
        metadata["edited_args"] = data["args"]
    result = ToolMessage(update["text"], tool_call_id="", name=data["name"], response_metadata=metadata)
    if outcome not in ("succeeded", "waiting", "background"):
        result.status = "error"
    return calls.format_result(result, data.get("args"))
