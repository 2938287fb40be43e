"""A supervisor of two processes that start at once. Files in the working folder tell them how to misbehave."""

import ctypes
import os
import sys
import time
from pathlib import Path

from prometheus_client import Counter

from treadle.cli import supervisor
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
    Counter("starts", "Starts.").inc()
    parent.report_started("Serving")
    note("started")
    if Path("freeze").exists():
        ctypes.PyDLL(None).sleep(100)  # This keeps the interpreter's lock, as a runaway regular expression does.
    parent.stop_requested.wait()
    note("stopping")
    if Path("linger").exists():
        time.sleep(600)


if __name__ == "__main__":
    supervisor._RETRY_SECONDS = 0.1
    try:
        supervisor.Supervisor(serve, 2, float(sys.argv[1])).run(lambda text: print(text, flush=True))
    except TreadleError as error:
        sys.exit(f"Error: {error}")
