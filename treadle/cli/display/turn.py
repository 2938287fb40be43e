"""Showing a turn as it happens, by passing each of its events to a view."""

import logging
import os
import sys
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager

from langchain_core.messages import ToolMessage
from rich.console import Console
from rich.text import Text as RichText

from treadle.cli import logs
from treadle.cli.display import calls
from treadle.cli.display.stopped import StoppedCalls
from treadle.cli.display.views import LiveView, PlainView, TurnView
from treadle.cli.escaping import safe
from treadle.errors import InvalidAnswerError, TreadleError
from treadle.events import Call, End, Event, Progress, Reasoning, Result, Text
from treadle.state.turn import Turn

log = logging.getLogger("treadle.cli")

Events = Generator[Event, None, None]

_LOCAL_MODES = 3  # The index of `lflag` in the list that `termios.tcgetattr` returns.


def show_turn(
    events: Events, console: Console, stopped: StoppedCalls, *, show_text: bool = True, brief: bool = True
) -> Turn:
    """Show a turn as it happens, and return it. Ctrl-C cancels the turn, and is raised again.

    Args:
        stopped: What describes the calls that are cut off midway.
        show_text: Whether to show what the model says, or only the calls.
        brief: Whether a terminal may shorten a long result.
    """
    with closing(_open_view(console, brief=brief)) as view, _without_echo(console):
        turn = _show_events(events, view, stopped, show_text=show_text)
        results_were_shortened = brief and console.is_interactive
        if show_text and results_were_shortened and _ends_with_long_result(turn):
            view.add_text(turn.text)  # That result is the turn's answer, so it is shown in full.
    return turn


def _open_view(console: Console, *, brief: bool) -> TurnView:
    if console.is_interactive:
        return LiveView(console, brief=brief)
    return PlainView(console)


def _show_events(events: Events, view: TurnView, stopped: StoppedCalls, *, show_text: bool) -> Turn:
    running: dict[str, str] = {}  # The tool's name for each call id.
    try:
        with closing(events):
            while True:
                event = _next_event(events)
                match event:
                    case Text() if show_text:
                        view.add_text(event.text)
                    case Reasoning():
                        view.add_reasoning(event.text)
                    case Call():
                        running[event.id] = event.name
                        view.start_call(event)
                    case Progress():
                        view.update_call(event)
                    case Result():
                        running.pop(event.id, None)
                        view.finish_call(event)
                        if event.message.status == "error" and "reference " in event.message.text:
                            view.print(RichText(safe(f"  Any traceback is in {logs.path()}"), "dim"))
                    case End():
                        next(events, None)  # Let the run end by itself, since closing the generator would cancel it.
                        return event.turn
    except InvalidAnswerError:
        raise  # The calls that have no result were not cut off: they have paused again.
    except (KeyboardInterrupt, TreadleError):
        for call_id, name in running.items():
            view.print(stopped.describe(call_id, name))
        raise


def _next_event(events: Events) -> Event:
    """Return the next event. An unexpected error is logged and not shown, since its text may hold a secret."""
    try:
        return next(events)
    except TreadleError:
        raise
    except Exception as error:  # For example, from the user's middleware.
        log.exception("The turn failed")
        raise TreadleError(f"The turn failed with {type(error).__name__}. The traceback is in {logs.path()}") from error


def _ends_with_long_result(turn: Turn) -> bool:
    if not turn.messages:
        return False
    return isinstance(turn.messages[-1], ToolMessage) and calls.is_long(turn.text)


@contextmanager
def _without_echo(console: Console) -> Iterator[None]:
    """Turn off the terminal's echo. An echoed Enter moves the cursor, so the live view would leave a line behind."""
    if sys.platform == "win32" or not console.is_interactive or not _is_foreground_job():
        yield
        return
    import termios

    original = termios.tcgetattr(sys.stdin)
    silent = termios.tcgetattr(sys.stdin)
    silent[_LOCAL_MODES] &= ~termios.ECHO
    try:
        termios.tcsetattr(sys.stdin, termios.TCSANOW, silent)
        yield
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSANOW, original)


def _is_foreground_job() -> bool:
    """Return whether this process owns the terminal. A background job that changes its modes is suspended."""
    try:
        return os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()
    except OSError:
        return False
