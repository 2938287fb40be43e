"""Find a server's processes by name. A stored pid may by now be a zombie's, or a stranger's."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path


class Processes:
    """The processes of the server that lives in a folder."""

    def __init__(self, folder: Path) -> None:
        # Not the path: a container's server may have the same one, and its host sees both.
        identity = folder.stat()
        self._name = f"treadle-{identity.st_dev:x}-{identity.st_ino:x}"

    @property
    def option(self) -> str:
        """The server option that puts the name in each process's command line."""
        return f"--cluster_name={self._name}"

    def postmasters(self) -> list[int]:
        """The postmaster, and any child too young to have renamed itself."""
        return [pid for pid, line in _command_lines() if line.endswith(f"/postgres {self.option}")]

    def orphans(self) -> list[int]:
        """Backends that outlived their postmaster, as one does in the middle of a query."""
        backends = [pid for pid, line in _command_lines() if line.startswith(f"postgres: {self._name}: ")]
        return [] if self.postmasters() else backends


def send(signal: int, pids: list[int]) -> None:
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, signal)


def _command_lines() -> Iterator[tuple[int, str]]:
    if sys.platform == "linux":  # Slim images have no `ps`.
        for process in Path("/proc").iterdir():
            if process.name.isdigit():
                with suppress(OSError):  # It has ended, or is hidden from us.
                    line = (process / "cmdline").read_bytes()
                    yield int(process.name), os.fsdecode(line).replace("\0", " ").strip()
    else:
        listing = subprocess.run(["/bin/ps", "-axww", "-o", "pid=,command="], capture_output=True)
        for row in listing.stdout.splitlines():
            pid, _, line = row.strip().partition(b" ")
            yield int(pid), os.fsdecode(line).strip()
