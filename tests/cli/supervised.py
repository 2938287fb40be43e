"""A supervisor of two processes that start at once. Files in the working folder tell them how to misbehave."""

import os
import sys
import time
from pathlib import Path

from treadle.cli.supervisor import Supervisor
from treadle.errors import ConfigurationError, TreadleError


def note(what):
    with Path(what).open("a") as file:
        print(os.getpid(), file=file)


def serve(parent):
    note("began")
    if Path("refuse").exists():
        raise ConfigurationError("A setting is wrong.")
    if Path("crash").exists():
        os._exit(3)
    if Path("dawdle").exists():
        time.sleep(600)
    parent.report_started("Serving")
    parent.stop_requested.wait()
    note("stopping")
    if Path("linger").exists():
        time.sleep(600)


if __name__ == "__main__":
    try:
        Supervisor(serve, 2, float(sys.argv[1])).run(lambda text: print(text, flush=True))
    except TreadleError as error:
        sys.exit(f"Error: {error}")
