"""The parent of one server's processes. It imports the libraries once, so that a restart costs the machine little.

`python -m benchmarks.fault_run.launcher CLOCK_FILE` forks `treadle serve` for each line on its input, which names the
agent's release. It prints the child's process id, then whatever the child prints, and then the word "ended".
"""

import gc
import importlib
import os
import runpy
import sys
from pathlib import Path

from benchmarks.fault_run.clock import Clock

ENDED = "ended"

_PRELOADED = [
    "treadle.agent",
    "treadle.cli",
    "treadle.server.app",
    "langchain_deepseek",
    "openai.resources.chat",
    "httpcore2",
    "uvicorn",
]


def main() -> None:
    Clock(Path(sys.argv[1])).install()
    for module in _PRELOADED:
        importlib.import_module(module)
    gc.freeze()
    for release in sys.stdin.buffer:
        child = os.fork()
        if child == 0:
            _serve(release.decode().strip())
        os.waitpid(child, 0)
        print(ENDED, flush=True)


def _serve(release: str) -> None:
    """Become `treadle serve`, and exit as it does."""
    print(os.getpid(), flush=True)
    os.environ["FAULT_RUN_RELEASE"] = release
    sys.argv[1:] = ["serve", os.environ["FAULT_RUN_AGENT"], "--port", "0", "--no-link"]
    runpy.run_module("treadle", run_name="__main__")
    sys.exit()


if __name__ == "__main__":
    main()
