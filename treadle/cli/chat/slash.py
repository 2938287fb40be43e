"""The chat's slash commands, such as /help and /tool."""

import json
import re
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from treadle import loops
from treadle.calls.policy import policy_of
from treadle.cli import output
from treadle.cli.chat.conversation import Conversation
from treadle.cli.chat.readers import Answer
from treadle.cli.chat.tour import run_tour
from treadle.cli.display.calls import is_question
from treadle.cli.display.graphs import describe_breakpoint
from treadle.cli.display.transcript import show_threads
from treadle.cli.display.turn import Events
from treadle.cli.escaping import as_json
from treadle.errors import InvalidInputError
from treadle.events import End
from treadle.store import preferences

_COMMAND_LINE = re.compile(r"/[a-zA-Z]+(?:\s+.*)?", re.DOTALL)

# One key=value pair. shlex would split `expression=15 * 8`, and take the quotes out of `items=["a"]`.
_PAIR = re.compile(r"""([\w-]+)=(?:"([^"]*)"|'([^']*)'|(.*?))(?:\s+(?=[\w-]+=)|$)""", re.DOTALL)


@dataclass(frozen=True)
class _SlashCommand:
    """One command. `usage` names its argument if it takes one, and `run` receives the text after the name."""

    names: tuple[str, ...]
    usage: str
    help: str
    run: Callable[[Conversation, str], None]


def command_names() -> list[str]:
    """Return the name of every command, aliases included."""
    return [name for command in _COMMANDS for name in command.names]


def is_command(line: str) -> bool:
    """Return whether the line has the form of a command. One that begins with a path, such as /etc/hosts, does not."""
    return _COMMAND_LINE.fullmatch(line.strip()) is not None


def run_command(conversation: Conversation, line: str) -> None:
    """Run a line for which `is_command` is true."""
    name, argument = _split_first_word(line.strip())
    name = name.lower()
    command = _find_command(name)
    is_optional = command.usage.startswith("[")
    if bool(argument) != bool(command.usage) and not is_optional:
        raise InvalidInputError(f"Write it as: {name} {command.usage}".rstrip())
    command.run(conversation, argument)


def parse_tool_arguments(text: str, schemas: dict[str, Any]) -> dict[str, Any]:
    """Parse a tool's arguments as a person types them: a JSON object, or key=value pairs.

    `schemas` has each parameter's JSON Schema, which decides whether `order=42` is a string or a number.
    """
    if text.startswith("{"):
        try:
            return dict(json.loads(text))
        except (ValueError, RecursionError) as error:
            raise InvalidInputError(f"The arguments are not valid JSON: {error}.") from None
    if text and not _PAIR.match(text):
        raise InvalidInputError('Write the arguments as key=value pairs, or as a JSON object: {"key": "value"}.')
    arguments = {}
    for key, double_quoted, single_quoted, unquoted in _PAIR.findall(text):
        value = double_quoted or single_quoted or unquoted
        arguments[key] = _parse_value(value, schemas.get(key, {}))
    return arguments


def _parse_value(text: str, schema: dict[str, Any]) -> Any:
    alternatives = schema.get("anyOf", [schema])
    if any(alternative.get("type") == "string" for alternative in alternatives):
        return text
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _split_first_word(text: str) -> tuple[str, str]:
    parts = text.split(maxsplit=1)
    if len(parts) == 1:
        return parts[0], ""
    return parts[0], parts[1]


def _find_command(name: str) -> _SlashCommand:
    for command in _COMMANDS:
        if name in command.names:
            return command
    raise InvalidInputError(f"There is no command {name}. /help lists them.")


def _show_help(conversation: Conversation, _: str) -> None:
    rows = []
    for command in _COMMANDS:
        names = ", ".join(command.names)
        rows.append((f"{names} {command.usage}", command.help))
    output.print_table(["COMMAND", "WHAT IT DOES"], rows)


def _list_threads(conversation: Conversation, _: str) -> None:
    user = conversation.thread.context.user_id
    for agent in conversation.agents:
        if len(conversation.agents) > 1:
            output.print_line(f"With {agent.name}:", "bold")
        show_threads(agent.threads(user, limit=None), user)
    output.print_line(f"You are in {conversation.thread.id}.", "dim")


def _start_thread(conversation: Conversation, _: str) -> None:
    conversation.switch_thread(None)


def _show_usage(conversation: Conversation, _: str) -> None:
    conversation.show_usage()


def _list_agents(conversation: Conversation, _: str) -> None:
    rows = []
    for agent in conversation.agents:
        about = agent.description or ""
        if not agent.hosted.takes_messages:
            about += " (It takes no messages, so it is for the API only.)"
        rows.append((agent.name, about.strip()))
    output.print_table(["AGENT", "WHAT IT DOES"], rows)
    output.print_line(f"You are with {conversation.agent.name}.", "dim")


def _answer_question(conversation: Conversation, text: str) -> None:
    if not (conversation.pending and is_question(conversation.pending[0])):
        raise InvalidInputError("No question is waiting. An approval takes y or n.")
    conversation.answer(conversation.pending[0], Answer(text))


def _list_unfinished(conversation: Conversation, _: str) -> None:
    if not conversation.show_unfinished():
        output.print_line("No call of this thread waits for a result or runs in the background.", "dim")


def _list_tools(conversation: Conversation, _: str) -> None:
    if conversation.agent.hosted.is_plain:
        output.print_note("This graph does not list its tools. You will see each call that it makes.")
        return
    rows = []
    for tool in conversation.agent.tools(conversation.thread.context):
        first_paragraph = tool.description.strip().split("\n\n")[0]
        summary = " ".join(first_paragraph.split())
        approval = policy_of(tool).when_to_ask
        if approval is True:
            summary += " Asks first."
        elif approval:
            summary += " May ask first."
        parameters = ", ".join(tool.args)
        rows.append((f"{tool.name}({parameters})", summary))
    output.print_table(["TOOL", "WHAT IT DOES"], rows, empty="There are no tools that you may use.")


def _list_preferences(conversation: Conversation, _: str) -> None:
    store = conversation.agent.store(conversation.thread.context.user_id)
    rows = []
    for key, value in loops.call(preferences.read(store)).items():
        if isinstance(value, str):
            rows.append((key, value))
        else:
            rows.append((key, as_json(value)))
    output.print_table(["KEY", "VALUE"], rows, empty="No preferences are saved.")


def _run_tool(conversation: Conversation, argument: str) -> None:
    name, typed_arguments = _split_first_word(argument)
    # An unknown name still goes to the agent: its middleware may supply the tool, and otherwise it words the refusal.
    schemas = {}
    for tool in conversation.agent.tools(conversation.thread.context):
        if tool.name == name:
            schemas = tool.args
            break
    args = parse_tool_arguments(typed_arguments, schemas)
    conversation.run_turn(conversation.thread.stream_call(name, args), brief=False)


def _retry_turn(conversation: Conversation, _: str) -> None:
    # A node may finish without a word, so going on from a breakpoint counts in itself.
    anything_happened = describe_breakpoint(conversation.agent, conversation.thread) is not None

    def note_activity(events: Events) -> Events:
        nonlocal anything_happened
        with closing(events):
            for event in events:
                if not isinstance(event, End):
                    anything_happened = True
                yield event

    conversation.run_turn(note_activity(conversation.thread.stream_resume()))
    if not anything_happened and not conversation.pending:
        output.print_line("There is nothing to retry: the last turn was finished.", "dim")


def _run_demo(conversation: Conversation, _: str) -> None:
    run_tour(conversation.thread.context.timezone)


def _exit_chat(conversation: Conversation, _: str) -> None:
    raise EOFError


_COMMANDS = (
    _SlashCommand(("/help",), "", "Show this list.", _show_help),
    _SlashCommand(("/threads",), "", "List your threads.", _list_threads),
    _SlashCommand(("/thread",), "ID", "Switch to a thread, or begin one with that id.", Conversation.switch_thread),
    _SlashCommand(("/new",), "", "Begin a new thread.", _start_thread),
    _SlashCommand(("/agents",), "", "List the agents.", _list_agents),
    _SlashCommand(("/agent",), "NAME", "Begin a new thread with that agent.", Conversation.switch_agent),
    _SlashCommand(("/answer",), "TEXT", "Answer a waiting question in your own words.", _answer_question),
    _SlashCommand(("/withdraw",), "[ID]", "Take back a call that awaits someone's review.", Conversation.withdraw),
    _SlashCommand(("/calls",), "", "List the calls that have not finished, with their progress.", _list_unfinished),
    _SlashCommand(("/cancel",), "[KEY]", "Stop a call that runs in the background.", Conversation.cancel),
    _SlashCommand(("/tools",), "", "List the tools that you may use.", _list_tools),
    _SlashCommand(("/tool",), "NAME [ARGS]", "Call a tool with no model. ARGS is JSON, or key=value pairs.", _run_tool),
    _SlashCommand(("/preferences", "/prefs"), "", "Show your saved preferences.", _list_preferences),
    _SlashCommand(("/usage",), "", "Show the tokens and the cost of the last turn, and of today.", _show_usage),
    _SlashCommand(("/retry", "/continue"), "", "Go on with a turn that failed, was stopped or paused.", _retry_turn),
    _SlashCommand(("/demo",), "", "Play a scripted tour.", _run_demo),
    _SlashCommand(("/exit", "/quit"), "", "Leave the chat.", _exit_chat),
)
