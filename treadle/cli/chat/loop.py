"""The chat's main loop, which reads a line, acts on it, and carries on after any error."""

import sys

from treadle.cli import output
from treadle.cli.answers import print_answer_commands
from treadle.cli.chat import slash
from treadle.cli.chat.conversation import Conversation
from treadle.cli.chat.readers import Answer, InputReader, KeyboardReader, PipeReader
from treadle.cli.options import CallerOptions
from treadle.errors import ConfigurationError, ModelError, TreadleError


def run_chat(conversation: Conversation, caller: CallerOptions) -> None:
    """Chat until the input ends, and then print how to answer any call that is still pending."""
    interactive = sys.stdin.isatty()
    reader: InputReader
    if interactive:
        reader = KeyboardReader(slash.command_names(), conversation)
        output.print_line("/help lists the commands. Ctrl-C stops a turn, and Ctrl-D leaves.", "dim")
    else:
        reader = PipeReader()
    if len(conversation.agents) > 1:
        names = ", ".join(agent.name for agent in conversation.agents)
        output.print_line(f"The agents are: {names}. /agent NAME switches.", "dim")
    _warn_if_no_model(conversation)
    conversation.switch_thread(conversation.thread.id)

    while True:
        try:
            _handle_input(conversation, _read_input(conversation, reader))
        except EOFError:
            break
        except TreadleError as error:
            output.print_error(error)
            if isinstance(error, ModelError) and error.retryable:
                output.print_note("Your message is kept: /retry goes on from there.", "dim")
        except KeyboardInterrupt:
            if not interactive:
                raise  # Otherwise the rest of the piped input would run, with no way to stop it.
            if conversation.pending:
                output.print_line("Left waiting. /retry asks again, and a new message declines it.", "dim")
            else:
                output.print_line("Stopped.", "dim")
            conversation.pending = []
    for call in conversation.pending:
        print_answer_commands(caller, conversation.thread.id, call)


def _warn_if_no_model(conversation: Conversation) -> None:
    if conversation.agent.hosted.is_plain:
        return  # Its nodes have their own models.
    try:
        conversation.agent.model()
    except (ModelError, ConfigurationError) as error:
        hint = "Until then, /demo plays a scripted tour and /tool calls a tool directly."
        output.print_note(f"{error}\n{hint}", "yellow")


def _read_input(conversation: Conversation, reader: InputReader) -> Answer | str:
    try:
        conversation.show_news()
    except TreadleError as error:  # The next line must still be read, or an outage would make the loop spin.
        output.print_error(error)
    if conversation.pending:
        return reader.read_answer(conversation.thread, conversation.pending[0])
    return reader.read_line()


def _handle_input(conversation: Conversation, entered: Answer | str) -> None:
    """Act on one answer, slash command or message."""
    if isinstance(entered, Answer):
        conversation.answer(conversation.pending[0], entered)
    elif slash.is_command(entered):
        slash.run_command(conversation, entered)
    else:
        conversation.run_turn(conversation.thread.stream(entered))
