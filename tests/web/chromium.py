"""Finding a Chromium for the tests. Run as a script, this installs one if there is none, and esbuild too."""

import os
import shutil
import subprocess
import sys

from tests import debian

# The headless shell comes first. The whole browser spends a second on its own toolbar for each new visitor.
NAMES = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome", "google-chrome-stable")


def find():
    """The one that CHROMIUM names, or one on the PATH. None leaves the choice to Playwright."""
    return os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, NAMES)), None)


def install():
    debian.install(lambda: shutil.which("esbuild"), "esbuild")
    debian.install(find, "chromium-headless-shell", "chromium")
    if not find():
        subprocess.run([sys.executable, "-m", "playwright", "install", "--only-shell", "chromium"], check=True)


if __name__ == "__main__":
    install()
