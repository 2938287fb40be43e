"""The arguments and options that several commands take, and their defaults."""

import getpass
import sys
from typing import Annotated, Any

import typer

from treadle.cli.escaping import exact
from treadle.errors import ConfigurationError

AGENT_HELP = "The agent, as file.py:name or module:name. By default, one with the built-in tools."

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
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
YesOption = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]


def user_or_default(user: str | None) -> str:
    from treadle.state.values import check_id

    try:
        return getpass.getuser() if user is None else check_id("user id", user)
    except (KeyError, OSError):
        raise ConfigurationError("The OS user has no name. Set USER in the environment.") from None


def timezone_or_default(timezone: str | None) -> str:
    import tzlocal

    try:
        return timezone or tzlocal.get_localzone_name() or "UTC"
    except KeyError:
        raise ConfigurationError("The OS names more than one time zone. Set TZ, or pass --timezone.") from None


def pass_down(context: typer.Context, **given: Any) -> None:
    """Let a group's options count when they come before its subcommand: `threads --user ana delete ID`."""
    context.default_map = {
        str(context.invoked_subcommand): {name: value for name, value in given.items() if value not in (None, False)}
    }


def confirm(question: str) -> None:
    """Ask, if there is a person to ask. Anything but yes ends the command."""
    if sys.stdin.isatty():
        typer.confirm(exact(question), abort=True, err=True)
