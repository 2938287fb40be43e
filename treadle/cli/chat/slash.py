"""The slash commands."""

import re
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

from treadle import loops
from treadle.cli import output
from treadle.cli.chat import arguments, tour
from treadle.cli.chat.conversation import Conversation
from treadle.cli.display.transcript import show_threads
from treadle.cli.display.turn import Events
from treadle.cli.escaping import as_json
from treadle.errors import InvalidInputError
from treadle.events import End
from treadle.store import preferences
from treadle.tools.policy import policy_of


@dataclass(frozen=True)
class _Command:
    names: tuple[str, ...]
    takes: str
    help: str
    run: Callable[[Conversation, str], None]


def names() -> list[str]:
    return [name for command in _COMMANDS for name in command.names]


def obey(conversation: Conversation, line: str) -> bool:
    """Run the line if it is a command. One that begins with a path, such as /etc/hosts, is not."""
    if not (found := re.fullmatch(r"(/[a-zA-Z]+)(?:\s+(.*))?", line.strip(), re.DOTALL)):
        return False
    name, rest = found[1].lower(), found[2] or ""
    command = next((command for command in _COMMANDS if name in command.names), None)
    if command is None:
        raise InvalidInputError(f"There is no command {name}. /help lists them.")
    if bool(rest) != bool(command.takes):
        raise InvalidInputError(f"Write it as: {name} {command.takes}".rstrip())
    command.run(conversation, rest)
    return True


def _help(conversation: Conversation, _: str) -> None:
    output.table(["COMMAND", "WHAT IT DOES"], [(f"{', '.join(c.names)} {c.takes}", c.help) for c in _COMMANDS])


def _threads(conversation: Conversation, _: str) -> None:
    user = conversation.thread.context.user_id
    show_threads(conversation.agent.threads(user, limit=None), user)
    output.say(f"You are in {conversation.thread.id}.", "dim")


def _tools(conversation: Conversation, _: str) -> None:
    rows = []
    for tool in conversation.agent.tools(conversation.thread.context):
        summary = " ".join(tool.description.strip().split("\n\n")[0].split())
        asks = (
            " Asks first." if policy_of(tool).approval is True else " May ask first." * bool(policy_of(tool).approval)
        )
        rows.append((f"{tool.name}({', '.join(tool.args)})", summary + asks))
    output.table(["TOOL", "WHAT IT DOES"], rows, empty="There are no tools that you may use.")


def _preferences(conversation: Conversation, _: str) -> None:
    saved = loops.call(preferences.read(conversation.agent.store(conversation.thread.context.user_id)))
    rows = [(key, value if isinstance(value, str) else as_json(value)) for key, value in saved.items()]
    output.table(["KEY", "VALUE"], rows, empty="No preferences are saved.")


def _tool(conversation: Conversation, rest: str) -> None:
    name, *written = rest.split(maxsplit=1)
    tool = next((tool for tool in conversation.agent.tools(conversation.thread.context) if tool.name == name), None)
    # An unknown name goes on to the agent, whose middleware may supply it, and which words the refusal.
    args = arguments.parse("".join(written), tool.args if tool else {})
    conversation.play(conversation.thread.stream_call(name, args), brief=False)


def _retry(conversation: Conversation, _: str) -> None:
    heard = False

    def noting(events: Events) -> Events:
        nonlocal heard
        with closing(events):
            for event in events:
                heard |= not isinstance(event, End)
                yield event

    conversation.play(noting(conversation.thread.stream_resume()))
    if not (heard or conversation.pending):
        output.say("There is nothing to retry: the last turn was finished.", "dim")


def _exit(conversation: Conversation, _: str) -> None:
    raise EOFError


_COMMANDS = (
    _Command(("/help",), "", "Show this list.", _help),
    _Command(("/threads",), "", "List your threads.", _threads),
    _Command(("/thread",), "ID", "Switch to a thread, or begin one with that id.", Conversation.enter),
    _Command(("/new",), "", "Begin a new thread.", lambda conversation, _: conversation.enter(None)),
    _Command(("/tools",), "", "List the tools that you may use.", _tools),
    _Command(("/tool",), "NAME [ARGS]", "Call a tool with no model. ARGS is JSON, or key=value pairs.", _tool),
    _Command(("/preferences", "/prefs"), "", "Show your saved preferences.", _preferences),
    _Command(("/retry",), "", "Go on with a turn that failed or was stopped.", _retry),
    _Command(("/demo",), "", "Play a scripted tour.", lambda chat, _: tour.play(chat.thread.context.timezone)),
    _Command(("/exit", "/quit"), "", "Leave the chat.", _exit),
)
