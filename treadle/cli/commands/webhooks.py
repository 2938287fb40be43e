"""`treadle webhooks`, which gives the secrets that sign them."""

import secrets
from typing import Annotated

import typer

from treadle.cli import output

app = typer.Typer(name="webhooks", no_args_is_help=True, help="Make and show the secrets that sign webhooks.")


@app.command()
def secret(
    url: Annotated[str | None, typer.Argument(metavar="URL", help="An address that runs give as webhook=.")] = None,
) -> None:
    """Print a new TREADLE_WEBHOOK_SECRET. With a URL, print the secret that signs runs' webhooks to its host."""
    from treadle.runs.webhooks.targets import Targets, as_secret
    from treadle.settings import ServiceSettings

    if url is None:
        key = secrets.token_bytes(32)
    else:
        key = Targets(ServiceSettings()).for_run(url).keys[0]
    output.write(as_secret(key))
