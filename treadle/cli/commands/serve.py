"""`treadle serve` and `treadle worker`."""

import importlib
import ipaddress
import logging
import math
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from treadle.cli import environment, output
from treadle.cli.options import AgentArgument, timezone_or_default, user_or_default
from treadle.errors import ConfigurationError, InvalidInputError

if TYPE_CHECKING:
    from treadle.cli.supervisor import Parent
    from treadle.server.process import Site
    from treadle.state.context import Context
    from treadle.store.database import Database

log = logging.getLogger("treadle.server")

_SECONDS_AFTER_DRAIN = 10

HostOption = Annotated[str, typer.Option(help="The address to listen on.")]


@dataclass(frozen=True)
class _ServeOptions:
    """The arguments of `treadle serve` that each of its processes needs."""

    agent: str | None
    auth: str | None
    worker: bool
    host: str
    link: bool
    permissions: list[str]
    desk_permissions: list[str]


def serve(
    context: typer.Context,
    agent: AgentArgument = None,
    host: HostOption = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8000,
    auth: Annotated[
        str | None, typer.Option(metavar="FUNCTION", help="Your own authentication, as file.py:name or module:name.")
    ] = None,
    worker: Annotated[bool, typer.Option(help="Work on runs too, or leave them to `treadle worker`.")] = True,
    link: Annotated[bool, typer.Option(help="Print a one-time link that signs the OS user in to the chat.")] = True,
    permission: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A permission for that user, beside tools:call. Repeatable."),
    ] = None,
    desk_permission: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Also print a link to the desk, for a supervisor with this. Repeatable."),
    ] = None,
    workers: Annotated[int, typer.Option(min=1, metavar="N", help="Processes to run. Each uses about one core.")] = 1,
    reload: Annotated[bool, typer.Option("--reload", help="Restart when the code is edited. For development.")] = False,
) -> None:
    """Serve the API and the web chat of an agent or a project, and work on its runs."""
    options = _ServeOptions(agent, auth, worker, host, link, permission or [], desk_permission or [])
    if reload:
        if workers > 1:
            context.fail("--reload runs one process, so it does not go with --workers.")
        _serve_with_reloading(options, port)
        return

    environment.load_for(agent)

    from treadle.cli.supervisor import Supervisor
    from treadle.server import logs, process

    logs.configure()
    with process.listen(host, port) as listener:
        if workers == 1:
            _serve_alone(options, listener)
        else:
            Supervisor(partial(_serve_as_child, options, listener), workers, _read_stop_seconds()).run(output.write)


def _read_stop_seconds() -> float:
    """Return how long a child process gets to stop, before it is killed."""
    from treadle.settings import ServiceSettings

    return ServiceSettings().drain_seconds + _SECONDS_AFTER_DRAIN


def _serve_with_reloading(options: _ServeOptions, port: int) -> None:
    from treadle.cli.reloading import Reloader, Sources
    from treadle.server import process

    sources = Sources.find(options.agent, options.auth)
    with suppress(ConfigurationError):  # The server reports it.
        environment.load_for(options.agent)
    stop_seconds = _read_stop_seconds()
    environment.unload()
    with process.listen(options.host, port) as listener:
        Reloader(partial(_serve_edited_code, options, listener), sources, stop_seconds).run()


def _serve_edited_code(options: _ServeOptions, listener: socket.socket, parent: "Parent") -> None:
    environment.load_default()
    environment.load_for(options.agent)
    importlib.import_module("treadle.server.app")  # The libraries may cache their bytecode, as usual.
    # Python takes cached bytecode for current after a second edit within one second, if the file's size is the same.
    sys.dont_write_bytecode = True
    _serve_as_child(options, listener, parent)


@contextmanager
def _load_site(options: _ServeOptions) -> Iterator["Site"]:
    """Load the agents, and yield what serves them. They are closed afterwards."""
    from treadle.cli.loading import load_agents
    from treadle.cli.serving import build_site

    with load_agents(options.agent, log.warning) as loaded:
        yield build_site(loaded, auth=options.auth, worker=options.worker)


def _serve_alone(options: _ServeOptions, listener: socket.socket) -> None:
    from treadle import loops
    from treadle.server import process

    with _load_site(options) as site:
        loops.call(site.app.state.database.fetch("SELECT"))  # A wrong URL should stop the command here.
        announcement = _create_announcement(options, listener, site)
        process.run(site.app.state.service, site, listener, on_started=partial(output.write, announcement))


def _serve_as_child(options: _ServeOptions, listener: socket.socket, parent: "Parent") -> None:
    from treadle import loops
    from treadle.server import logs, process

    logs.configure()
    listener.set_inheritable(False)  # A program that a tool starts must not keep the port.
    with listener, _load_site(options) as site:
        database = site.app.state.database
        announcement = ""
        if parent.wants_announcement:
            loops.call(database.fetch("SELECT"))  # A wrong URL should stop the command here.
            announcement = _create_announcement(options, listener, site)
        else:
            # The URL is known to be right, so an outage must not end the command, and the other processes with it.
            loops.call(database.fetch("SELECT", outage_timeout=math.inf))
        on_started = partial(parent.report_started, announcement)
        process.run(site.app.state.service, site, listener, on_started=on_started, stop_requested=parent.stop_requested)


def _create_announcement(options: _ServeOptions, listener: socket.socket, site: "Site") -> str:
    """Return the lines that give the server's address, and a new sign-in link if one is wanted."""
    bound_host, bound_port = listener.getsockname()[:2]
    lines = [f"Serving on {_url(options.host, bound_port)}{site.prefix}"]
    # Anywhere else, stdout is likely a container's log, which more people read than should sign in.
    if options.link and (ipaddress.ip_address(bound_host).is_loopback or sys.stdout.isatty()):
        reachable_host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(bound_host, options.host)
        url = _url(reachable_host, bound_port) + site.prefix
        lines.append(_create_sign_in_line(site.app.state.database, url, options.permissions))
        if options.desk_permissions:
            lines.append(_create_desk_line(site.app.state.database, url, options.desk_permissions))
    return "\n".join(lines)


def _url(host: str, port: int) -> str:
    if ":" in host:
        return f"http://[{host}]:{port}"
    return f"http://{host}:{port}"


def _create_sign_in_line(database: "Database", url: str, permissions: list[str]) -> str:
    """Create a one-time link for the OS user, and return the line that announces it."""
    from treadle.server.routes.tools import DIRECT_CALLS
    from treadle.state.context import Context

    try:
        user = Context(
            user_or_default(None), permissions={DIRECT_CALLS, *permissions}, timezone=timezone_or_default(None)
        )
    except (ConfigurationError, InvalidInputError) as error:  # The API serves well enough without a link.
        return f"There is no sign-in link. {error}"
    return _create_link_line(database, user, f"{url}/")


def _create_desk_line(database: "Database", url: str, permissions: list[str]) -> str:
    """Return the line that signs a second user in to the desk, since no one may decide their own request."""
    from treadle.state.context import Context

    try:
        user = Context(f"supervisor-of-{user_or_default(None)}", permissions=set(permissions))
    except (ConfigurationError, InvalidInputError) as error:
        return f"There is no link to the desk. {error}"
    return _create_link_line(database, user, f"{url}/desk")


def _create_link_line(database: "Database", user: "Context", page: str) -> str:
    from treadle import loops
    from treadle.store import sessions

    secret = loops.call(sessions.create_link(database, user))
    minutes = sessions.LINK_LIFETIME.seconds // 60
    # The secret goes in the fragment, which a browser sends to no server and so to no log.
    return f"Sign in as {user.user_id}, once, within {minutes} minutes: {page}#link={secret}"


def worker(
    agent: AgentArgument = None,
    host: HostOption = "127.0.0.1",
    port: Annotated[int | None, typer.Option(min=0, max=65535, help="Serve /ok, /ready and /metrics here.")] = None,
) -> None:
    """Work on the runs of an agent or a project, with no API."""
    environment.load_for(agent)

    from treadle import loops
    from treadle.cli.loading import load_agents
    from treadle.cli.serving import load_http_app, read_settings
    from treadle.runs.metrics import Metrics
    from treadle.runs.service import RunService
    from treadle.server import logs, process
    from treadle.server.app import create_health_app

    logs.configure()
    with load_agents(agent, log.warning) as loaded:
        settings = read_settings(loaded)
        metrics = Metrics()
        service = RunService(loaded.agents, settings, metrics)
        database = service.agents.database
        listener = None
        announcement = "Working"
        if port is not None:
            listener = process.listen(host, port)
            announcement += f", with health on http://{host}:{listener.getsockname()[1]}"
        loops.call(database.fetch("SELECT"))  # A wrong URL should stop the command here.
        site = process.Site(create_health_app(service, database, metrics, settings), load_http_app(loaded))
        process.run(service, site, listener, on_started=partial(output.write, announcement))
