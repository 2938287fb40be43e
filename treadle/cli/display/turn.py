"""Following a turn's events to its end."""

import logging
from collections.abc import Collection, Generator
from contextlib import closing

from langchain_core.messages import ToolMessage
from rich.console import Console
from rich.text import Text as Line

from treadle.agent import Agent
from treadle.cli import logs, terminal
from treadle.cli.display import calls
from treadle.cli.display.live import LiveView
from treadle.cli.display.plain import PlainView
from treadle.cli.escaping import safe
from treadle.errors import TreadleError
from treadle.events import Call, End, Event, Progress, Reasoning, Result, Text
from treadle.state.context import Context
from treadle.state.turn import Turn
from treadle.tools.policy import policy_of

log = logging.getLogger("treadle.cli")

Events = Generator[Event, None, None]


def effects_of(agent: Agent, context: Context) -> set[str]:
    return {tool.name for tool in agent.tools(context) if policy_of(tool).effect}


def watch(
    events: Events, console: Console, effects: Collection[str], *, words: bool = True, brief: bool = True
) -> Turn:
    """Show a turn as it happens. Ctrl-C cancels it, and is raised again.

    Args:
        effects: The tools that may have changed something when they are cut off.
        words: Whether to show what the model says, or the calls alone.
        brief: Whether a terminal may shorten a long result.
    """
    running: dict[str, str] = {}
    view = LiveView(console, brief=brief) if console.is_interactive else PlainView(console)
    with closing(view), terminal.without_echo(console):
        try:
            with closing(events):
                while not isinstance(event := _next(events), End):
                    match event:
                        case Text() if words:
                            view.text(event.text)
                        case Reasoning():
                            view.reasoning(event.text)
                        case Call():
                            running[event.id] = event.name
                            view.call(event)
                        case Progress():
                            view.progress(event)
                        case Result():
                            running.pop(event.id, None)
                            view.result(event)
                            if event.message.status == "error" and "reference " in event.message.text:
                                view.print(Line(safe(f"  Any traceback is in {logs.path()}"), "dim"))
                next(events, None)  # let the run end by itself, rather than be cancelled
        except (KeyboardInterrupt, TreadleError):
            for name in running.values():
                view.print(calls.cut_off(name, effect=name in effects))
            raise
        turn = event.turn
        ended_by_tool = bool(turn.messages) and isinstance(turn.messages[-1], ToolMessage)
        if words and brief and console.is_interactive and ended_by_tool and calls.is_long(turn.text):
            view.text(turn.text)  # that result is the answer, and was shortened
    return turn


def _next(events: Events) -> Event:
    try:
        return next(events)
    except TreadleError:
        raise
    except Exception as error:  # from the user's middleware, say; its text may hold a secret
        log.exception("The turn failed")
        raise TreadleError(f"The turn failed with {type(error).__name__}. The traceback is in {logs.path()}") from error
