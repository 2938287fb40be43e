"""Answering a pending call: turning what a person typed into an answer, and printing how to answer later."""

import json
import shlex
import shutil
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from rich.console import Console

from treadle.cli import output
from treadle.cli.display.calls import is_question, show_edit
from treadle.cli.escaping import as_json, safe
from treadle.cli.options import CallerOptions
from treadle.errors import InvalidAnswerError, NoPreviewError
from treadle.state.turn import Edit, Pending, Reject
from treadle.thread import Thread


def build_rejection(call: Pending | None, reason: str) -> Any:
    """Return the answer that says no to the call."""
    if is_question(call):
        return False
    return Reject(reason)


def parse_edit(call: Pending | None, text: str) -> Any:
    """Return the answer that the JSON in `text` stands for: new arguments, or the reply to a question."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidAnswerError(f"The edit is not valid JSON ({error}). The call is still pending.") from None
    if is_question(call):
        return value
    if not isinstance(value, dict):
        raise InvalidAnswerError("The edit must be a JSON object of all the arguments. The call is still pending.")
    return Edit(value)


def preview_edit(console: Console, thread: Thread, pending_id: str, edit: Edit) -> Edit:
    """Show what an edit would do, and return it tied to that preview. Raise InvalidAnswerError if it is refused.

    The result keeps the arguments as they were typed, since a validator must not convert them twice.
    """
    try:
        previewed = thread.preview(pending_id, edit.args)
    except NoPreviewError as error:
        output.print_note(str(error), "yellow")
        for call in thread.pending():
            if call.id == pending_id:
                show_edit(console, replace(call, args=dict(edit.args), description=""))
        return edit
    show_edit(console, previewed)
    return Edit(edit.args, description=previewed.description)


def discard_typeahead() -> None:
    """Drop the keys that the terminal holds, since what was typed before a call was shown is no answer to it."""
    if sys.platform != "win32" and sys.stdin.isatty():
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)


def print_answer_commands(caller: CallerOptions, thread_id: str, call: Pending) -> None:
    """Print the `treadle ask` commands that approve, reject and edit the call."""
    deadline = ""
    if call.expires_at:
        deadline = f" before {output.local_time(call.expires_at)}"
    output.print_note(f"{call.name} is waiting. Answer{deadline} with one of:")

    example = as_json(call.args)
    if is_question(call):
        example = '"your answer"'
    _print_ask_command(caller, thread_id, ["--approve", call.id])
    _print_ask_command(caller, thread_id, ["--reject", call.id, "--reason", ""])
    _print_ask_command(caller, thread_id, ["--edit", call.id, "--args", example])


def print_continue_command(caller: CallerOptions, thread_id: str, where: str) -> None:
    """Print the `treadle ask` command that goes on from a breakpoint."""
    output.print_note(f"{where} Go on with:")
    _print_ask_command(caller, thread_id, ["--continue"])


def _print_ask_command(caller: CallerOptions, thread_id: str, flags: list[str]) -> None:
    command = shlex.join([*_program_name(), "ask", "--thread", thread_id, *caller.to_flags(), *flags])
    # `print_note` would wrap the command, and its line breaks would be pasted into the shell.
    sys.stderr.write(safe(f"  {command}\n"))


def _program_name() -> list[str]:
    """Return the words that start this program from a shell.

    That is plain `treadle` only if the shell would find this same file, which it does not under `make run`.
    """
    started = Path(sys.argv[0])
    if started.stem != "treadle":
        return [sys.executable, "-m", "treadle"]
    on_path = shutil.which("treadle")
    if on_path and Path(on_path).resolve() == started.resolve():
        return ["treadle"]
    return [sys.argv[0]]
