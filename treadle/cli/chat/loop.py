"""Read, act, and go on whatever happens."""

import sys

from treadle.cli import output
from treadle.cli.chat import slash
from treadle.cli.chat.conversation import Conversation
from treadle.cli.chat.readers import Answer, Keyboard, Pipe, Reader
from treadle.cli.invocation import Invocation
from treadle.errors import ConfigurationError, ModelError, TreadleError


def run(conversation: Conversation, invocation: Invocation) -> None:
    attended = sys.stdin.isatty()
    reader = Keyboard(slash.names()) if attended else Pipe()
    if attended:
        output.say("/help lists the commands. Ctrl-C stops a turn, and Ctrl-D leaves.", "dim")
    try:
        conversation.agent.model()
    except (ModelError, ConfigurationError) as error:
        output.note(f"{error}\nUntil then, /demo plays a scripted tour and /tool calls a tool directly.", "yellow")
    conversation.enter(conversation.thread.id)

    while True:
        try:
            _step(conversation, reader)
        except EOFError:
            break
        except TreadleError as error:
            output.complain(error)
            if isinstance(error, ModelError) and error.retryable:
                output.note("Your message is kept: /retry goes on from there.", "dim")
        except KeyboardInterrupt:
            if not attended:
                raise  # or the rest of the input would run, with no way to stop it
            if conversation.pending:
                output.say("Left waiting. /retry asks again, and a new message declines it.", "dim")
            else:
                output.say("Stopped.", "dim")
            conversation.pending = []
    for call in conversation.pending:
        invocation.explain(conversation.thread.id, call)


def _step(conversation: Conversation, reader: Reader) -> None:
    given = reader.answer(conversation.pending[0]) if conversation.pending else reader.line()
    if isinstance(given, Answer):
        conversation.answer(conversation.pending[0], given)
    elif not slash.obey(conversation, given):
        conversation.play(conversation.thread.stream(given))
