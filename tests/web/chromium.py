"""Finding a Chromium for the tests. Run as a script, this installs one if there is none."""

import os
import shutil
import subprocess
import sys

# The headless shell comes first. The whole browser spends a second on its own toolbar for each new visitor.
NAMES = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome", "google-chrome-stable")


def find():
    """The one that CHROMIUM names, or one on the PATH. None leaves the choice to Playwright."""
    return os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, NAMES)), None)


def install():
    if not find() and shutil.which("apt-get") and os.geteuid() == 0:
        print("Installing Chromium for the browser tests", file=sys.stderr)
        quietly = {"env": os.environ | {"DEBIAN_FRONTEND": "noninteractive"}, "stdout": subprocess.DEVNULL}
        subprocess.run(["apt-get", "update", "-qq"], check=False, **quietly)
        for package in ("chromium-headless-shell", "chromium"):
            if not find():
                command = ["apt-get", "install", "-qq", "--no-install-recommends", package]
                subprocess.run(command, check=False, **quietly)
    if not find():
        subprocess.run([sys.executable, "-m", "playwright", "install", "--only-shell", "chromium"], check=True)


if __name__ == "__main__":
    install()
