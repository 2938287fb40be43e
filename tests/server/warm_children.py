"""The `treadle` command, with children that are forked from it, and so need not import LangChain again.

All else is as under `spawn`: a child has only the files that it was given, and unpickles what it is to run.
"""

import os
import signal
import sys
import traceback
from multiprocessing import util

from prometheus_client import values

from tests.processes import CAN_FORK
from treadle.cli import main

_start_cold = util.spawnv_passfds


def start_warm(python, arguments, kept_files):
    if "--multiprocessing-fork" not in arguments:
        return _start_cold(python, arguments, kept_files)
    pid = os.fork()
    if pid:
        return pid
    try:
        become_new_process(kept_files)
        sys.argv = ["-c", "--multiprocessing-fork"]
        exec(arguments[arguments.index("-c") + 1])
    except SystemExit as end:
        os._exit(end.code)
    finally:
        traceback.print_exc()
        os._exit(1)  # A child must never return into its parent's code.


def become_new_process(kept_files):
    lowest = 3
    for kept in [*sorted(kept_files), os.sysconf("SC_OPEN_MAX")]:
        os.closerange(lowest, kept)
        lowest = kept + 1
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    values.ValueClass = values.get_value_class()  # prometheus_client does this at import.


if __name__ == "__main__":
    if CAN_FORK:
        util.spawnv_passfds = start_warm
    main()
