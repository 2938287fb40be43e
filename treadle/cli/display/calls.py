"""Formatting a tool call: when it starts, while it waits for approval, and when it ends."""

import textwrap
from typing import Any, NamedTuple

from langchain_core.messages import ToolMessage
from rich.console import Console
from rich.text import Text

from treadle.cli.escaping import as_json, exact, one_line, safe
from treadle.state.effects import UnfinishedCall
from treadle.state.reviews import ApprovalRequest
from treadle.state.turn import Pending

_BRIEF_LINES = 6
_BRIEF_CHARS = 600


class _OutcomeLook(NamedTuple):
    """How an outcome is shown: a mark before the call, a label after it, and the style of both."""

    mark: str
    label: str
    style: str


_SUCCEEDED = _OutcomeLook("✓", "", "green")
_FAILED = _OutcomeLook("✗", "failed", "red")
_OTHER_OUTCOMES = {
    "unknown": _OutcomeLook("?", "outcome unknown", "bold yellow"),
    "rejected": _OutcomeLook("–", "rejected", "dim"),
    "declined": _OutcomeLook("–", "declined", "dim"),
    "expired": _OutcomeLook("–", "expired", "dim"),
    "lapsed": _OutcomeLook("–", "approval lapsed", "dim"),
    "withdrawn": _OutcomeLook("–", "withdrawn", "dim"),
    "pending": _OutcomeLook("…", "awaits review", "yellow"),
    "cancelled": _OutcomeLook("–", "cancelled", "dim"),
    "undone": _OutcomeLook("↶", "undone", "dim"),
    "stands": _OutcomeLook("!", "not undone", "bold yellow"),
    "may stand": _OutcomeLook("?", "undo unconfirmed", "bold yellow"),
}
_UNFINISHED = {
    "waiting": _OutcomeLook("…", "waits for its result", "yellow"),
    "queued": _OutcomeLook("…", "waits for a worker", "yellow"),
    "background": _OutcomeLook("…", "in the background", "yellow"),
}


def format_heading(name: str, args: dict[str, Any] | None, *, brief: bool = False) -> Text:
    """Format a call's name and arguments. With `brief`, long arguments are shortened."""
    arguments = ""
    if args:
        arguments = as_json(args)
    if brief:
        arguments = _shorten(arguments)
    return Text.assemble((one_line(name), "bold"), (f" {arguments}".rstrip(), "dim"))


def format_start(name: str, args: dict[str, Any]) -> Text:
    """Format a call that has started."""
    return Text.assemble(("→ ", "cyan"), format_heading(name, args))


def format_result(message: ToolMessage, args: dict[str, Any] | None = None, *, brief: bool = False) -> Text:
    """Format a call that has ended, with its result below it. With `brief`, long parts are shortened."""
    look = _outcome_look(message)
    edited_args = message.response_metadata.get("edited_args")
    heading = format_heading(message.name or "tool", edited_args or args, brief=brief)
    line = Text.assemble((f"{look.mark} ", look.style), heading)

    labels = []
    if edited_args is not None:
        labels.append("edited")
    if look.label:
        labels.append(look.label)
    if labels:
        line.append(f" ({', '.join(labels)})", look.style)

    result = safe(str(message.text)).rstrip()
    if look in _UNFINISHED.values():
        result = result.rpartition("\n\n")[0]  # Its last paragraph is advice to the model.
    if brief:
        result = _shorten(result)
    if result:
        line.append("\n" + textwrap.indent(result, "  "))
    return line


def format_unfinished(call: UnfinishedCall) -> Text:
    """Format a call that waits for its result or runs in the background, with its key and its progress."""
    look = _UNFINISHED[call.stage]
    heading = format_heading(call.name, call.args, brief=True)
    line = Text.assemble((f"{look.mark} ", look.style), heading, (f" ({look.label})", look.style))
    progress = call.progress or {}
    words = one_line(progress.get("message") or "")
    if progress.get("total"):
        words += f" {progress.get('done') or 0:g}/{progress['total']:g}"
    if words:
        line.append(f"\n  {words.strip()}")
    line.append(f"\n  {call.key}", "dim")
    return line


def is_question(call: Pending | None) -> bool:
    """Return whether the call is a tool's or a node's own `interrupt()`, which receives its answer unchanged."""
    if call is None:
        return False
    return call.name == "interrupt" and not call.call_id and "action_requests" not in call.args


def show_pending(console: Console, call: Pending) -> None:
    """Print a call that needs approval, or a question."""
    if not is_question(call):
        _show_whole(console, "Approval needed", call)
        return
    question: Any = call.args
    if question.keys() == {"value"}:
        question = question["value"]
    if isinstance(question, str):
        words = exact(question)
    else:
        words = as_json(question, indent=2)
    console.print(Text("A question for you", "bold yellow"))
    console.print(Text(textwrap.indent(words, "  "), "bold"), soft_wrap=True)


def show_edit(console: Console, call: Pending) -> None:
    """Print a pending call as it would be after an edit."""
    _show_whole(console, "With your changes", call)


def show_request(console: Console, title: str, request: ApprovalRequest) -> None:
    """Print a call that a second person decides."""
    _show_whole(console, exact(one_line(title)), request)


def _show_whole(console: Console, title: str, call: Pending | ApprovalRequest) -> None:
    """Print a call for a person to judge. They must see all that it would do, so nothing is cut or invisible."""
    console.print(Text(f"{title}: {exact(one_line(call.name))}", "bold yellow"), soft_wrap=True)
    if call.description:
        description = textwrap.indent(exact(call.description), "  ")
        console.print(Text(description), soft_wrap=True)
    arguments = textwrap.indent(as_json(call.args, indent=2), "  ")
    console.print(Text(arguments, "bold"), soft_wrap=True)


def is_long(text: str) -> bool:
    """Return whether `brief` would shorten the text."""
    return _shorten(text) != text


def _outcome_look(message: ToolMessage) -> _OutcomeLook:
    outcome = str(message.response_metadata.get("outcome"))
    if outcome in _OTHER_OUTCOMES:
        return _OTHER_OUTCOMES[outcome]
    if message.status == "error":
        return _FAILED
    return _UNFINISHED.get(outcome, _SUCCEEDED)


def _shorten(text: str) -> str:
    lines = text[:_BRIEF_CHARS].split("\n")
    kept = "\n".join(lines[:_BRIEF_LINES])
    if kept == text:
        return text
    return f"{kept} … ({len(text) - len(kept):,} more characters)"
