"""`treadle doctor`."""

import sys

import typer
from rich.text import Text

from treadle.cli import output
from treadle.cli.escaping import safe
from treadle.errors import TreadleError
from treadle.masking import without_secrets

_STYLES = {"ok": "green", "FAIL": "bold red", "skip": "dim"}


def doctor() -> None:
    """Check the settings, the key, the model and the database."""
    from treadle.cli.checks import CHECKS

    console = output.console(sys.stdout)
    width = max(map(len, CHECKS))
    failures: dict[str, str] = {}
    for name, check in CHECKS.items():
        try:
            verdict, finding = "ok", check()
        except (TreadleError, OSError) as error:
            first = failures.setdefault(str(error), name)
            verdict, finding = ("FAIL", str(error)) if first == name else ("skip", f"Mend the {first} first.")
        line = Text.assemble((f"{verdict:6}", _STYLES[verdict]), f"{name:{width}}  {safe(without_secrets(finding))}")
        output.show(console, line, hang=width + 8)
    if failures:
        raise typer.Exit(1)
