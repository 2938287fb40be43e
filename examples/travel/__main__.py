"""`python -m examples.travel` plays the story. With `--web`, you play it yourself, in the web chat and at the desk."""

import argparse
import contextlib
import io
import logging
import os
import signal
import subprocess
import sys
from pathlib import Path

from examples.travel.model import EXAMPLES
from examples.travel.stage import stage
from examples.travel.story import play
from treadle import TreadleError
from treadle.testing import temporary_database

DESK_PERMISSIONS = ["effects:settle", "effects:undo", "threads:staff"]


def say(text: str) -> None:
    print(f"    provider  {text}")


class OneLine(logging.Handler):
    """Prints an error without its traceback, since the story causes one on purpose."""

    def emit(self, record: logging.LogRecord) -> None:
        cause = f": {record.exc_info[1]!r}" if record.exc_info else ""
        print(f"    log       {record.getMessage()}{cause}")


def tell_story(database: str) -> None:
    with stage(database, delay=1.5, say=say) as (agent, _):
        play(agent, delay=3)


def serve(database: str, options: list[str]) -> int:
    """Run `treadle serve` beside the provider, and return its exit status."""
    print("Try these:", *EXAMPLES, sep="\n  ")
    print("Venice and Reykjavik have no rooms. Card 0002 is declined, and the webhook for card 0000 is lost.")
    command = [Path(sys.executable).with_name("treadle"), "serve", "examples.travel.served:agent", *options]
    command += [f"--desk-permission={permission}" for permission in DESK_PERMISSIONS]
    with (
        stage(database, delay=4, say=say, worker=False),
        subprocess.Popen(command, env=os.environ | {"TREADLE_DATABASE_URL": database}) as server,
    ):
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the server too, which must stop first.
        signal.signal(signal.SIGTERM, lambda *_: server.terminate())
        return server.wait()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m examples.travel", description=__doc__)
    parser.add_argument("--web", nargs=argparse.REMAINDER, help="What follows goes to `treadle serve`, as in --port 0.")
    options = parser.parse_args()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", line_buffering=True)
    logging.basicConfig(level=logging.ERROR, handlers=[OneLine()])
    with temporary_database() as database:  # The provider forgets its orders, so the agent should too.
        if options.web is not None:
            sys.exit(serve(database, options.web))
        tell_story(database)


if __name__ == "__main__":
    try:
        with contextlib.suppress(KeyboardInterrupt):
            main()
    except TreadleError as error:
        sys.exit(str(error))
