"""The `treadle` command, serving the chat's modules as one file, and the desk's as another.

A page is some eighty modules, and fetching them one by one is most of the cost of opening it in a new browser. esbuild
joins them, and fails on an import that does not resolve. Without esbuild, the modules are served as they are. So they
are by the servers that do not start from here, on which each page is opened too.
"""

import shutil
import subprocess
from pathlib import Path

from treadle.cli import main
from treadle.server.web import pages

ENTRY_POINTS = ["main.js", "desk/main.js"]
LOADED_ON_DEMAND = pages.STATIC / "vendor/temml/temml.js"


def bundle(entry_point):
    """Write an entry point and all that it imports to a file in the working folder, and return that."""
    source = pages.STATIC / entry_point
    options = ["--bundle", "--format=esm", "--charset=utf8", "--tree-shaking=false", "--log-level=error"]
    command = ["esbuild", source.name, *options, f"--external:{LOADED_ON_DEMAND}"]
    joined = Path("bundles", entry_point).absolute()
    joined.parent.mkdir(parents=True, exist_ok=True)
    joined.write_bytes(subprocess.check_output(command, cwd=source.parent))
    return joined


if __name__ == "__main__":
    if shutil.which("esbuild"):
        pages._assets().update({name: bundle(name) for name in ENTRY_POINTS})
    main()
