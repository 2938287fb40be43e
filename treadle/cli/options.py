"""The arguments and options that several commands take, and their defaults."""

import getpass
import json
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import typer

from treadle.cli.escaping import exact
from treadle.errors import ConfigurationError, InvalidInputError

if TYPE_CHECKING:
    from treadle.agent import Agent
    from treadle.thread import Thread

AGENT_HELP = (
    "An agent or a graph, as file.py:name or module:name; or a project, as langgraph.json or langgraph.json:name. "
    "By default, an agent with the built-in tools."
)

AgentArgument = Annotated[str | None, typer.Argument(metavar="AGENT", help=AGENT_HELP)]
ThreadOption = Annotated[
    str | None,
    typer.Option("--thread", metavar="ID", help="The thread to go on with, or to begin. By default, a new one."),
]
UserOption = Annotated[str | None, typer.Option("--user", metavar="USER", help="Who you are. By default, the OS user.")]
PermissionOption = Annotated[
    list[str] | None, typer.Option("--permission", metavar="NAME", help="A permission that the user holds. Repeatable.")
]
TimezoneOption = Annotated[
    str | None, typer.Option("--timezone", metavar="ZONE", help="Such as Asia/Shanghai. By default, the OS's.")
]
ContextOption = Annotated[
    str | None, typer.Option("--context", metavar="JSON", help="The context of a graph of your own, as an object.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
YesOption = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]


@dataclass(frozen=True)
class CallerOptions:
    """The options that say who calls which agent.

    They are kept as they were typed, so that a suggested command can reach the same agent as the same caller.
    """

    agent: str | None
    user: str | None
    permissions: list[str] | None
    timezone: str | None
    context: str | None = None

    def choose_agent(self, agents: Sequence["Agent"], thread_id: str | None) -> "Agent":
        """Return the agent of this caller's thread, or else the first that can be chatted with."""
        from treadle.cli.choosing import choose_agent

        return choose_agent(agents, user_or_default(self.user), thread_id)

    def open_thread(self, agent: "Agent", thread_id: str | None) -> "Thread":
        """Return this caller's thread with the given id, or a new one."""
        if self.context is not None and agent.hosted.takes_caller:
            raise InvalidInputError(f"The context of {agent.name!r} is its caller, so it takes no --context.")
        return agent.thread(
            thread_id,
            user=user_or_default(self.user),
            permissions=self.permissions,
            timezone=timezone_or_default(self.timezone),
            context=self.context_for(agent),
        )

    def context_for(self, agent: "Agent") -> dict[str, Any] | None:
        """Return the context of a graph that has one of its own."""
        if self.context is None or agent.hosted.takes_caller:
            return None
        try:
            given = json.loads(self.context)
        except (ValueError, RecursionError):
            given = None
        if not isinstance(given, dict):
            raise InvalidInputError("""Write --context as a JSON object, as in '{"tenant": "north"}'.""")
        return given

    def to_flags(self) -> list[str]:
        """Return the options as command-line arguments for `treadle ask`."""
        flags = []
        if self.agent is not None:
            flags += ["--agent", self.agent]
        if self.user is not None:
            flags += ["--user", self.user]
        for permission in self.permissions or ():
            flags += ["--permission", permission]
        if self.timezone is not None:
            flags += ["--timezone", self.timezone]
        if self.context is not None:
            flags += ["--context", self.context]
        return flags


def user_or_default(user: str | None) -> str:
    """Return the given user id once it is validated, or else the name of the OS user."""
    from treadle.state.values import check_id

    if user is not None:
        return check_id("user id", user)
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        raise ConfigurationError("The OS user has no name. Set USER in the environment.") from None


def timezone_or_default(timezone: str | None) -> str:
    """Return the given time zone, or else the OS's."""
    import tzlocal

    try:
        return timezone or tzlocal.get_localzone_name() or "UTC"
    except KeyError:
        raise ConfigurationError("The OS names more than one time zone. Set TZ, or pass --timezone.") from None


def pass_to_subcommand(context: typer.Context, **options: Any) -> None:
    """Make a group's options the defaults of its subcommand, so that `threads --user ana delete ID` works."""
    given = {name: value for name, value in options.items() if value not in (None, False)}
    context.default_map = {str(context.invoked_subcommand): given}


def confirm(question: str) -> None:
    """Ask for confirmation if stdin is a terminal. Any answer but yes ends the command."""
    if sys.stdin.isatty():
        typer.confirm(exact(question), abort=True, err=True)
