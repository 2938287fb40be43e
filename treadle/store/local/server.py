"""Start, stop and inspect the private server."""

import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock

from treadle.errors import DatabaseError
from treadle.store.local.address import Address
from treadle.store.local.cluster import START_SECONDS, Cluster
from treadle.store.local.processes import Processes, send


@dataclass(frozen=True)
class LocalStatus:
    running: bool
    url: str
    data: Path
    version: int | None
    """The data's major version, or None before the first start."""


class LocalPostgres:
    """A PostgreSQL under `home` that only this OS user can reach. It outlives the process that starts it.

    `programs` is where downloaded programs are kept, if none are installed.
    """

    def __init__(self, home: Path, *, programs: Path | None = None) -> None:
        self._folder = home.absolute() / "postgres"
        self._cluster = Cluster(self._folder, (programs or home / "programs").absolute())

    def start(self) -> str:
        """Make sure that the server accepts connections, and return its URL."""
        with self._address() as address:
            self._folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._folder.mkdir(mode=0o700, exist_ok=True)
            self._folder.chmod(0o700)
            address.publish()
            if address.accepts():
                return address.url
            with self._in_control() as claim:
                address.publish()  # A stop that we waited for has withdrawn it.
                processes = Processes(self._folder)
                for _ in self._patiently("accept connections"):
                    if address.accepts():
                        break
                    if _take(claim):
                        self._cluster.launch(processes.option, claim.fileno())
                        break
                    send(signal.SIGKILL, processes.orphans())
            return address.url

    def stop(self) -> bool:
        """Shut the server down, ending its connections. False if it was not running."""
        with self._address() as address:
            if not self._folder.exists():
                return False
            with self._in_control() as claim:
                processes = Processes(self._folder)
                postmasters = processes.postmasters()
                if not postmasters and address.accepts():
                    raise DatabaseError(
                        f"The PostgreSQL in {self._folder} was started by hand or in another container. "
                        "Stop it the same way."
                    )
                # The signal for a fast shutdown. Unlike `pg_ctl stop`, this trusts no stored pid.
                send(signal.SIGINT, postmasters)
                for _ in self._patiently("stop"):
                    if _take(claim):
                        break
                    send(signal.SIGKILL, processes.orphans())
                address.withdraw()
            return bool(postmasters)

    def status(self) -> LocalStatus:
        """Report on the server, without starting or creating anything."""
        with self._address() as address:
            version = self._cluster.version()
            running = version is not None and (bool(Processes(self._folder).postmasters()) or address.accepts())
            return LocalStatus(running, address.url, self._cluster.data, version)

    @contextmanager
    def _address(self) -> Iterator[Address]:
        """Check that the folder is the caller's, and explain any OS error met while working in it."""
        if sys.platform == "win32":
            raise DatabaseError("There is no private PostgreSQL on Windows. Set TREADLE_DATABASE_URL.")
        try:
            if self._folder.exists() and (owner := self._folder.stat().st_uid) != os.geteuid():
                raise DatabaseError(
                    f"{self._folder} belongs to another user (id {owner}). "
                    "Run Treadle as that user, or set TREADLE_HOME to a folder of your own."
                )
            yield Address(self._folder)
        except OSError as error:
            raise DatabaseError(
                f"The private PostgreSQL in {self._folder} cannot be used: {error}. "
                "Set TREADLE_HOME to a local folder that you can write to, or set TREADLE_DATABASE_URL."
            ) from error

    @contextmanager
    def _in_control(self) -> Iterator[BinaryIO]:
        """Keep other starts and stops waiting, and open the file that the server's processes claim."""
        with FileLock(self._folder / "control.lock"), (self._folder / "server.lock").open("ab") as claim:
            yield claim

    def _patiently(self, goal: str) -> Iterator[None]:
        deadline = time.monotonic() + START_SECONDS
        while time.monotonic() < deadline:
            yield
            time.sleep(0.02)
        raise DatabaseError(
            f"The private PostgreSQL did not {goal} within {START_SECONDS} s. See {self._cluster.log}. "
            "If it is recovering, try again later; if it hangs, end its processes."
        )


def _take(claim: BinaryIO) -> bool:
    """Lock the claim, which succeeds only if no process of the server, or of an `initdb`, is alive.

    They all inherit the lock, and the kernel drops it with the last of them, however that ends.
    FileLock would not do: it unlocks on release, for the heirs too.
    """
    import fcntl  # Not on Windows, where this module must still import.

    try:
        fcntl.flock(claim, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
