"""`treadle init`."""

import os
import shlex
from importlib import resources
from pathlib import Path
from typing import Annotated

import typer

from treadle.cli import output
from treadle.errors import ConfigurationError

# A template's name has a suffix and no leading dot, so that no tool takes it for a file of Treadle's own.
_FILES = ["README.md", "agent.py", "test_agent.py", "langgraph.json", ".env.example", ".gitignore"]


def init(folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="Where to write it.")]) -> None:
    """Write a small project: an agent, a guarded tool and a test. No file is overwritten."""
    folder = folder.expanduser()
    if folder.exists() and not folder.is_dir():
        raise ConfigurationError(f"{folder} is a file. Name a folder.")
    in_the_way = [name for name in _FILES if os.path.lexists(folder / name)]
    # The project works without these two, and a new repository often has its own.
    kept = [name for name in in_the_way if name in ("README.md", ".gitignore")]
    if in_the_way != kept:
        names = ", ".join(name for name in in_the_way if name not in kept)
        raise ConfigurationError(f"{folder} already has {names}, so nothing was written. Name another folder.")

    folder.mkdir(parents=True, exist_ok=True)
    templates = resources.files("treadle.cli") / "template"
    for name in _FILES:
        if name in kept:
            output.write(f"Kept  {folder / name}")
            continue
        with (folder / name).open("xb") as written:
            written.write((templates / f"{name.lstrip('.')}.txt").read_bytes())
        output.write(f"Wrote {folder / name}")

    if ".gitignore" in kept:
        output.print_note("Check that your .gitignore names .env, which will hold your key.", "yellow")
    output.write(
        "\nNext:\n"
        f"  cd {shlex.quote(str(folder))}\n"
        "  pip install pytest && pytest    # this needs no key\n"
        "  cp .env.example .env            # then put your key in it\n"
        "  treadle serve langgraph.json --reload"
    )
