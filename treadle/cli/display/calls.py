"""How a tool call looks: begun, pending, and ended."""

import textwrap
from typing import Any

from langchain_core.messages import ToolMessage
from rich.console import Console
from rich.text import Text

from treadle.cli.escaping import as_json, exact, one_line, safe
from treadle.state.turn import Pending

_BRIEF_LINES = 6
_BRIEF_CHARS = 600

_SUCCEEDED = ("✓", "", "green")
_FAILED = ("✗", "failed", "red")
_OUTCOMES = {
    "unknown": ("?", "outcome unknown", "bold yellow"),
    "rejected": ("–", "rejected", "dim"),
    "declined": ("–", "declined", "dim"),
    "expired": ("–", "expired", "dim"),
}


def heading(name: str, args: dict[str, Any] | None, *, brief: bool = False) -> Text:
    shown = as_json(args) if args else ""
    return Text.assemble((one_line(name), "bold"), (f" {_shortened(shown) if brief else shown}".rstrip(), "dim"))


def begun(name: str, args: dict[str, Any]) -> Text:
    return Text.assemble(("→ ", "cyan"), heading(name, args))


def ended(message: ToolMessage, args: dict[str, Any] | None = None, *, brief: bool = False) -> Text:
    usual = _FAILED if message.status == "error" else _SUCCEEDED
    mark, word, style = _OUTCOMES.get(str(message.response_metadata.get("outcome")), usual)
    edited = message.response_metadata.get("edited_args")
    line = Text.assemble((f"{mark} ", style), heading(message.name or "tool", edited or args, brief=brief))
    if words := ", ".join(filter(None, ["" if edited is None else "edited", word])):
        line.append(f" ({words})", style)
    if result := safe(str(message.text)).rstrip():
        line.append("\n" + textwrap.indent(_shortened(result) if brief else result, "  "))
    return line


def cut_off(name: str, *, effect: bool) -> Text:
    if effect:
        return Text(f"? {one_line(name)} (outcome unknown)\n  It may have taken effect: see `treadle audit`.", "yellow")
    return Text(f"– {one_line(name)} (stopped)", "dim")


def show_pending(console: Console, call: Pending) -> None:
    """All that the call would do: never shortened, and with nothing invisible in it."""
    console.print(Text(f"Approval needed: {exact(one_line(call.name))}", "bold yellow"), soft_wrap=True)
    for part, style in ((exact(call.description), ""), (as_json(call.args, indent=2), "bold")):
        if part:
            console.print(Text(textwrap.indent(part, "  "), style), soft_wrap=True)


def is_long(text: str) -> bool:
    return _shortened(text) != text


def _shortened(text: str) -> str:
    kept = "\n".join(text[:_BRIEF_CHARS].split("\n")[:_BRIEF_LINES])
    return text if kept == text else f"{kept} … ({len(text) - len(kept):,} more characters)"
