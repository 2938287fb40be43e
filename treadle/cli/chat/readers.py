"""Where a chat's lines come from: a person at a keyboard, or a pipe. Both raise EOFError at the end."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Protocol

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import WordCompleter
from prompt_toolkit.input.typeahead import clear_typeahead
from prompt_toolkit.key_binding import KeyBindings
from prompt_toolkit.output import create_output

from treadle.cli import answers, output, terminal
from treadle.cli.display.calls import show_pending
from treadle.cli.escaping import as_json
from treadle.errors import InvalidAnswerError
from treadle.state.turn import Pending

_YES = {"y", "yes", "approve", "是", "是的", "同意", "批准", "确认"}
_NO = {"n", "no", "reject", "否", "不", "不要", "不同意", "拒绝"}
_EDIT = {"e", "edit", "改", "修改"}


@dataclass(frozen=True)
class Answer:
    value: Any


class Reader(Protocol):
    def line(self) -> str: ...

    def answer(self, call: Pending) -> Answer | str:
        """Put a call to the user. A string is a line that they gave in place of an answer."""


class Pipe:
    def line(self) -> str:
        for line in sys.stdin:
            if line.strip():
                return line.rstrip("\r\n")
        raise EOFError

    def answer(self, call: Pending) -> Answer | str:
        show_pending(output.console(sys.stdout), call)
        output.say("Approve? [y/n]")
        line = self.line()
        if _word(line) in _YES:
            return Answer(True)
        return Answer(answers.rejection(call, "")) if _word(line) in _NO else line


class Keyboard:
    def __init__(self, commands: Iterable[str] = ()) -> None:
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
        # Apart, so that answers stay out of the history of messages.
        self._questions: PromptSession[str] = PromptSession(output=screen)

    def line(self) -> str:
        output.say()
        while True:
            try:
                if (line := self._messages.prompt()).strip():
                    return line
            except KeyboardInterrupt:
                if not self._messages.default_buffer.text:
                    output.note("Ctrl-D or /exit leaves the chat.", "dim")

    def answer(self, call: Pending) -> Answer | str:
        # What was typed before the call was shown cannot be an answer to it.
        terminal.discard_typed()
        clear_typeahead(self._questions.input)
        show_pending(output.console(sys.stdout if sys.stdout.isatty() else sys.stderr), call)
        while True:
            line = self._questions.prompt("Approve? [y]es, [n]o, [e]dit: ")
            if line.startswith("/"):
                return line
            if _word(line) in _YES:
                return Answer(True)
            if _word(line) in _NO:
                return Answer(answers.rejection(call, self._questions.prompt("Reason (optional): ").strip()))
            if _word(line) in _EDIT:
                try:
                    return Answer(answers.edit(call, self._edited(call)))
                except InvalidAnswerError as error:
                    output.complain(error)
            else:
                output.note("Type y, n or e. Ctrl-C leaves the call waiting.", "dim")

    def _edited(self, call: Pending) -> str:
        if answers.is_question(call):
            return self._questions.prompt("Answer (JSON): ")
        return self._questions.prompt("Arguments (JSON): ", default=as_json(call.args))


def _word(line: str) -> str:
    return line.strip().rstrip(".!。！").casefold()
