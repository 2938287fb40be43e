"""Reading a chat's messages and approvals, from a person at a keyboard or from a pipe."""

import asyncio
import contextlib
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Protocol

from prompt_toolkit import PromptSession
from prompt_toolkit.application import run_in_terminal
from prompt_toolkit.completion import WordCompleter
from prompt_toolkit.input.typeahead import clear_typeahead
from prompt_toolkit.key_binding import KeyBindings
from prompt_toolkit.output import create_output
from rich.console import Console

from treadle import loops
from treadle.cli import answers, output
from treadle.cli.display.calls import is_question, show_pending
from treadle.cli.escaping import as_json
from treadle.errors import InvalidAnswerError, TreadleError
from treadle.state.turn import Pending
from treadle.thread import Thread

_YES = {"y", "yes", "approve", "是", "是的", "同意", "批准", "确认"}
_NO = {"n", "no", "reject", "否", "不", "不要", "不同意", "拒绝"}
_EDIT = {"e", "edit", "改", "修改"}

_CHOICES_HINT = "Type y, n or e. Ctrl-C leaves the call waiting."
_NEWS_SECONDS = 1


@dataclass(frozen=True)
class Answer:
    """The user's answer to a pending call, as opposed to a message or a slash command."""

    value: Any


class InputReader(Protocol):
    """The source of a chat's input. Both methods raise EOFError when the input ends."""

    def read_line(self) -> str:
        """Return the next line that is not blank."""

    def read_answer(self, thread: Thread, call: Pending) -> Answer | str:
        """Show a pending call, and read the answer. A string is a line that the user gave in place of one."""


class NewsSource(Protocol):
    """Shows the updates that arrive while the user is at the prompt."""

    def has_news(self) -> bool: ...

    def show_news(self) -> None: ...


class PipeReader(InputReader):
    """Reads piped input, in which each line is a message, a slash command, or a yes or no."""

    def read_line(self) -> str:
        for line in sys.stdin:
            if line.strip():
                return line.rstrip("\r\n")
        raise EOFError

    def read_answer(self, thread: Thread, call: Pending) -> Answer | str:
        show_pending(output.console(sys.stdout), call)
        if is_question(call):
            output.print_line("Answer? [y/n], or /answer TEXT")
        else:
            output.print_line("Approve? [y/n]")
        line = self.read_line()
        choice = _normalize_choice(line)
        if choice in _YES:
            return Answer(True)
        if choice in _NO:
            return Answer(answers.build_rejection(call, ""))
        return line


class KeyboardReader(InputReader):
    """Prompts a person at a terminal, with history and with completion of the given slash commands."""

    def __init__(self, commands: Iterable[str] = (), news: NewsSource | None = None) -> None:
        self._news = news
        keys = KeyBindings()
        keys.add("escape", "enter")(lambda event: event.current_buffer.insert_text("\n"))
        screen = create_output(always_prefer_tty=True)
        self._messages: PromptSession[str] = PromptSession(
            [("bold ansicyan", "> ")],
            completer=WordCompleter(list(commands), sentence=True),
            complete_while_typing=False,
            reserve_space_for_menu=4,
            key_bindings=keys,
            output=screen,
        )
        # Answers have their own session, so that they stay out of the history of messages.
        self._questions: PromptSession[str] = PromptSession(output=screen)
        # The last edit typed for each pending id, so that a refused one can be corrected.
        self._drafts: dict[str, str] = {}

    def read_line(self) -> str:
        output.print_line()
        while True:
            try:
                line = self._messages.prompt(pre_run=self._start_watching)
                if line.strip():
                    return line
            except KeyboardInterrupt:
                if not self._messages.default_buffer.text:
                    output.print_note("Ctrl-D or /exit leaves the chat.", "dim")

    def read_answer(self, thread: Thread, call: Pending) -> Answer | str:
        self._discard_typeahead()
        show_pending(_visible_console(), call)
        if is_question(call):
            return self._read_reply(call)
        while True:
            line = self._questions.prompt("Approve? [y]es, [n]o, [e]dit: ")
            if line.startswith("/"):
                return line
            choice = _normalize_choice(line)
            if choice in _YES:
                return Answer(True)
            if choice in _NO:
                reason = self._questions.prompt("Reason (optional): ").strip()
                return Answer(answers.build_rejection(call, reason))
            if choice in _EDIT:
                answer = self._read_edit(thread, call)
                if answer:
                    return answer
                # A yes now approves the original call, so that must be the last one on the screen.
                self._discard_typeahead()
                show_pending(_visible_console(), call)
            else:
                output.print_note(_CHOICES_HINT, "dim")

    def _start_watching(self) -> None:
        if self._news:
            self._messages.app.create_background_task(self._watch(self._news))

    async def _watch(self, news: NewsSource) -> None:
        """Print what arrives above the prompt, until the prompt ends."""
        while True:
            await asyncio.sleep(_NEWS_SECONDS)
            with contextlib.suppress(TreadleError):
                if await asyncio.wrap_future(loops.in_thread(news.has_news)):
                    await run_in_terminal(news.show_news)

    def _read_reply(self, question: Pending) -> Answer | str:
        """Read the answer to an `interrupt()`. Yes and no are sent as booleans, since "no" is true to Python."""
        while True:
            line = self._questions.prompt("Answer with [y]es, [n]o, [e] for JSON, or your own words: ").strip()
            choice = _normalize_choice(line)
            if line.startswith("/"):
                return line
            if choice in _YES | _NO:
                return Answer(choice in _YES)
            if choice in _EDIT:
                try:
                    return Answer(answers.parse_edit(question, self._questions.prompt("Answer (JSON): ")))
                except InvalidAnswerError as error:
                    output.print_error(error)
            elif line:
                return Answer(line)

    def _read_edit(self, thread: Thread, call: Pending) -> Answer | None:
        """Read an edit, show its preview, and ask to approve it. Return None if it is refused or dropped."""
        try:
            while True:
                offered = self._drafts.get(call.id) or as_json(call.args)
                typed = self._questions.prompt("Arguments (JSON): ", default=offered)
                self._drafts[call.id] = typed
                edit = answers.preview_edit(_visible_console(), thread, call.id, answers.parse_edit(call, typed))
                choice = self._ask_about_edit()
                if choice in _YES:
                    return Answer(edit)
                if choice in _NO:
                    del self._drafts[call.id]
                    output.print_note("The edit is dropped, and the call is still pending.", "dim")
                    return None
        except InvalidAnswerError as error:
            output.print_error(error)
            return None

    def _ask_about_edit(self) -> str:
        self._discard_typeahead()
        while True:
            line = self._questions.prompt("Approve with these changes? [y]es, [n]o, [e]dit again: ")
            choice = _normalize_choice(line)
            if choice in _YES | _NO | _EDIT:
                return choice
            output.print_note(_CHOICES_HINT, "dim")

    def _discard_typeahead(self) -> None:
        """Drop the keys pressed so far, both those that the terminal holds and those that a prompt has read ahead."""
        answers.discard_typeahead()
        clear_typeahead(self._questions.input)


def _visible_console() -> Console:
    """Return a console that the person at the keyboard can see, even if stdout is redirected."""
    if sys.stdout.isatty():
        return output.console(sys.stdout)
    return output.console(sys.stderr)


def _normalize_choice(line: str) -> str:
    return line.strip().rstrip(".!。！").casefold()
