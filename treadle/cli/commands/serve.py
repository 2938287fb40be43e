"""`treadle serve` and `treadle worker`."""

from typing import Annotated

import typer

from treadle.cli import output
from treadle.cli.options import AgentArgument

HostOption = Annotated[str, typer.Option(help="The address to listen on.")]


def serve(
    agent: AgentArgument = None,
    host: HostOption = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8000,
    auth: Annotated[
        str | None, typer.Option(metavar="FUNCTION", help="Your own authentication, as file.py:name or module:name.")
    ] = None,
    worker: Annotated[bool, typer.Option(help="Work on runs too, or leave them to `treadle worker`.")] = True,
) -> None:
    """Serve the agent over HTTP, and work on its runs."""
    from treadle import loops
    from treadle.cli.loading import load_agent, load_function
    from treadle.server import create_app, logs, process

    logs.configure()
    with load_agent(agent) as loaded, process.listen(host, port) as listener:
        app = create_app(loaded, auth=load_function(auth) if auth else None, worker=worker)
        loops.call(app.state.service.database.fetch("SELECT"))  # a wrong URL should stop it here
        output.write(f"Serving on http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
        process.run(app.state.service, app, listener)


def worker(
    agent: AgentArgument = None,
    host: HostOption = "127.0.0.1",
    port: Annotated[int | None, typer.Option(min=0, max=65535, help="Serve /ok, /ready and /metrics here.")] = None,
) -> None:
    """Work on the agent's runs, with no API."""
    from treadle import loops
    from treadle.cli.loading import load_agent
    from treadle.runs.service import Service
    from treadle.server import logs, process
    from treadle.server.app import health_app
    from treadle.settings import ServiceSettings

    logs.configure()
    with load_agent(agent) as loaded:
        service = Service(loaded.graph, ServiceSettings())
        listener = None if port is None else process.listen(host, port)
        loops.call(service.database.fetch("SELECT"))
        output.write("Working" + (f", with health on http://{host}:{listener.getsockname()[1]}" if listener else ""))
        process.run(service, health_app(service), listener)
