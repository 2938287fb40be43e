"""The command's entry point, which registers the subcommands, sets up the streams and reports errors."""

import io
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer

from treadle.cli import environment, output
from treadle.cli.commands import (
    approvals,
    audit,
    chat,
    db,
    doctor,
    init,
    keys,
    knowledge,
    rehearsal,
    serve,
    staff,
    threads,
    usage,
    users,
    webhooks,
)
from treadle.errors import TreadleError


def build() -> typer.Typer:
    """Return the Typer application, with every command registered."""
    app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
    app.callback(context_settings={"help_option_names": ["-h", "--help"]})(_root)
    for command in (init.init, chat.chat, chat.ask, chat.demo, serve.serve, serve.worker, usage.usage, doctor.doctor):
        app.command()(command)
    app.command("eval")(rehearsal.evaluate)
    for group in (
        threads.app,
        users.app,
        approvals.app,
        staff.app,
        audit.app,
        keys.app,
        knowledge.app,
        webhooks.app,
        db.app,
    ):
        app.add_typer(group)
    return app


def main(args: Sequence[str] | None = None) -> None:
    """Run a command, and exit. Typer itself keeps Ctrl-C and a closed pipe quiet."""
    for stream, encoding in ((sys.stdin, "utf-8-sig"), (sys.stdout, "utf-8"), (sys.stderr, "utf-8")):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=encoding, errors="replace")
    environment.load_default()
    try:
        build()(args, prog_name="treadle")
    except (TreadleError, OSError) as error:
        output.print_error(error)
        sys.exit(1)


def _show_version(wanted: bool) -> None:
    if wanted:
        output.write(f"treadle {version('treadle')}")
        raise typer.Exit


def _root(
    context: typer.Context,
    _version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
    project: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A langgraph.json whose env gives the command's settings.")
    ] = None,
) -> None:
    """Run a tool-calling agent on PostgreSQL. Begin with `treadle chat`, or `treadle demo` if you have no key."""
    if project:
        from treadle.cli.project import file

        context.obj = file.read(project)
        for notice in environment.load_project(context.obj):
            output.print_note(notice, "yellow")
        environment.keep_loaded()
