"""Installing a program that the tests use, on a machine that allows it."""

import os
import shutil
import subprocess
import sys


def install(find, *packages):
    """Install the first of these packages that makes `find()` true, unless it is true already."""
    if find() or not shutil.which("apt-get") or os.geteuid() != 0:
        return
    print(f"Installing {packages[0]} for the tests", file=sys.stderr)
    quietly = {"env": os.environ | {"DEBIAN_FRONTEND": "noninteractive"}, "stdout": subprocess.DEVNULL}
    subprocess.run(["apt-get", "update", "-qq"], check=False, **quietly)
    for package in packages:
        if not find():
            subprocess.run(["apt-get", "install", "-qq", "--no-install-recommends", package], check=False, **quietly)
