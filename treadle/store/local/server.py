"""Start, stop and inspect the private server."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock

from treadle.errors import DatabaseError
from treadle.store.local.address import SocketAddress
from treadle.store.local.cluster import START_SECONDS, Cluster


@dataclass(frozen=True)
class LocalStatus:
    """The state of the private server."""

    running: bool
    url: str
    data: Path
    version: int | None
    """The data's major version, or None before the first start."""


class LocalPostgres:
    """A PostgreSQL under `home` that only this OS user can reach. It outlives the process that starts it.

    `programs` is where downloaded programs are kept, if none are installed. `with_pgvector` asks for programs that have
    that extension. It takes effect when the server next starts.
    """

    def __init__(self, home: Path, *, programs: Path | None = None, with_pgvector: bool = False) -> None:
        self.with_pgvector = with_pgvector
        self._folder = home.absolute() / "postgres"
        self._cluster = Cluster(self._folder, (programs or home / "programs").absolute())

    @property
    def folder(self) -> Path:
        return self._folder

    def start(self) -> str:
        """Make sure that the server accepts connections, and return its URL."""
        with self._address() as address:
            self._folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._folder.mkdir(mode=0o700, exist_ok=True)
            self._folder.chmod(0o700)
            address.create_link()
            if address.accepts():
                return address.url
            with self._control_lock() as server_lock:
                address.create_link()  # If we waited for a stop, that has removed the link.
                processes = ServerProcesses(self._folder)
                for _ in self._poll("accept connections"):
                    if address.accepts():
                        break
                    if _try_lock(server_lock):
                        self._cluster.launch(processes.option, server_lock.fileno(), with_pgvector=self.with_pgvector)
                        break
                    send_signal(signal.SIGKILL, processes.orphans())
            return address.url

    def stop(self) -> bool:
        """Shut the server down, ending its connections. Return False if it was not running."""
        with self._address() as address:
            if not self._folder.exists():
                return False
            with self._control_lock() as server_lock:
                processes = ServerProcesses(self._folder)
                postmasters = processes.postmasters()
                if not postmasters and address.accepts():
                    raise DatabaseError(
                        f"The PostgreSQL in {self._folder} was started by hand or in another container. "
                        "Stop it the same way."
                    )
                # SIGINT asks for a fast shutdown. Unlike `pg_ctl stop`, this trusts no stored pid.
                send_signal(signal.SIGINT, postmasters)
                for _ in self._poll("stop"):
                    if _try_lock(server_lock):
                        break
                    send_signal(signal.SIGKILL, processes.orphans())
                address.remove_link()
            return bool(postmasters)

    def status(self) -> LocalStatus:
        """Report on the server, without starting or creating anything."""
        with self._address() as address:
            version = self._cluster.version()
            running = False
            if version is not None:
                postmasters = ServerProcesses(self._folder).postmasters()
                running = bool(postmasters) or address.accepts()
            return LocalStatus(running, address.url, self._cluster.data, version)

    @contextmanager
    def _address(self) -> Iterator[SocketAddress]:
        """Yield the server's address once the folder is known to be the caller's. Explain any OSError in the block."""
        if sys.platform == "win32":
            raise DatabaseError("There is no private PostgreSQL on Windows. Set TREADLE_DATABASE_URL.")
        try:
            self._check_owner()
            yield SocketAddress(self._folder)
        except OSError as error:
            raise DatabaseError(
                f"The private PostgreSQL in {self._folder} cannot be used: {error}. "
                "Set TREADLE_HOME to a local folder that you can write to, or set TREADLE_DATABASE_URL."
            ) from error

    def _check_owner(self) -> None:
        if not self._folder.exists():
            return
        owner = self._folder.stat().st_uid
        if owner != os.geteuid():
            raise DatabaseError(
                f"{self._folder} belongs to another user (id {owner}). "
                "Run Treadle as that user, or set TREADLE_HOME to a folder of your own."
            )

    @contextmanager
    def _control_lock(self) -> Iterator[BinaryIO]:
        """Keep other starts and stops waiting, and yield the open file that the server's processes lock."""
        with FileLock(self._folder / "control.lock"), (self._folder / "server.lock").open("ab") as server_lock:
            yield server_lock

    def _poll(self, goal: str) -> Iterator[None]:
        """Yield once for each attempt, with a pause between them. Raise an error that names `goal` at the deadline."""
        deadline = time.monotonic() + START_SECONDS
        while time.monotonic() < deadline:
            yield
            time.sleep(0.02)
        raise DatabaseError(
            f"The private PostgreSQL did not {goal} within {START_SECONDS} s. See {self._cluster.log}. "
            "If it is recovering, try again later; if it hangs, end its processes."
        )


def _try_lock(server_lock: BinaryIO) -> bool:
    """Try to take the server lock, which succeeds only if no process of the server, or of an `initdb`, is alive.

    They all inherit the lock, and the kernel drops it when the last of them ends, however that happens.
    FileLock is not used, since releasing it would also unlock the file for the processes that inherited it.
    """
    import fcntl  # Windows has no fcntl, and this module must still import there.

    try:
        fcntl.flock(server_lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


class ServerProcesses:
    """The processes of the server in a folder. They are found by name, since a stored pid may have been reused."""

    def __init__(self, folder: Path) -> None:
        # The name is not made from the path, since a container's server may have the same one, and its host sees both.
        identity = folder.stat()
        self._name = f"treadle-{identity.st_dev:x}-{identity.st_ino:x}"

    @property
    def option(self) -> str:
        """The server option that puts the name in each process's command line."""
        return f"--cluster_name={self._name}"

    def postmasters(self) -> list[int]:
        """Return the pids of the postmaster, and of any child that is too young to have renamed itself."""
        return [pid for pid, line in _command_lines() if line.endswith(f"/postgres {self.option}")]

    def orphans(self) -> list[int]:
        """Return the pids of backends that outlived their postmaster, as one does in the middle of a query."""
        backends = [pid for pid, line in _command_lines() if line.startswith(f"postgres: {self._name}: ")]
        if self.postmasters():
            return []
        return backends


def send_signal(signal_number: int, pids: list[int]) -> None:
    """Send a signal to each process that still exists."""
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, signal_number)


def _command_lines() -> Iterator[tuple[int, str]]:
    """Yield the pid and command line of every visible process."""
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
