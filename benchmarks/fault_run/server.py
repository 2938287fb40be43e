"""One `treadle serve` process, with its own clock and its own route to PostgreSQL."""

import asyncio
import contextlib
import os
import signal
import sys
from asyncio.subprocess import PIPE
from collections.abc import AsyncIterator
from pathlib import Path

from benchmarks.fault_run import launcher
from benchmarks.fault_run.clock import Clock
from benchmarks.fault_run.postgres import DATABASE
from benchmarks.fault_run.relay import Relay
from benchmarks.fault_run.releases import Release

ROOT = Path(__file__).parents[2]

_START_ATTEMPTS = 100
_START_SECONDS = 60


class Server:
    """`source` is the checkout whose `treadle` package it runs. The agent always comes from this one."""

    def __init__(self, folder: Path, source: Path, relay: Relay, environment: dict[str, str]) -> None:
        folder.mkdir()
        (folder / "treadle").symlink_to(source.absolute() / "treadle")
        self.name = folder.name
        self.relay = relay
        self.clock = Clock(folder / "clock")
        self.release = Release()
        """Which of the agent's releases it starts with."""
        self.url: str | None = None
        """None while no process serves, since the last one's port may be anyone's by then."""
        self.is_ready = False
        """What `/ready` last said."""
        self._folder = folder
        self._environment = environment | {
            "PYTHONPATH": f"{folder}:{ROOT}",
            "TREADLE_DATABASE_URL": f"postgresql://treadle@127.0.0.1:{relay.port}/{DATABASE}?sslmode=disable",
        }
        self._log = folder / "server.log"
        self._launcher: asyncio.subprocess.Process | None = None
        self._process: asyncio.Task[None] | None = None
        """It lasts as long as the server's process does."""
        self._pid: int | None = None
        self._has_announced = asyncio.Event()

    @contextlib.asynccontextmanager
    async def launchable(self) -> AsyncIterator[None]:
        """Start the launcher. When the block ends, so do the launcher and the server."""
        command = [sys.executable, "-m", launcher.__name__, str(self.clock.path)]
        with self._log.open("a") as log:
            self._launcher = await asyncio.create_subprocess_exec(
                *command, env=self._environment, cwd=self._folder, stdin=PIPE, stdout=PIPE, stderr=log
            )
        try:
            yield
        finally:
            await self.kill()
            self._launcher.stdin.close()
            await self._launcher.wait()

    async def start(self, *, attempts: int = _START_ATTEMPTS) -> None:
        """Start the process. As a supervisor would, try again if it fails, which it does during an outage."""
        for _ in range(attempts):
            self._has_announced.clear()
            self._process = asyncio.create_task(self._run_process())
            while not (self._pid or self._process.done()):
                await asyncio.sleep(0.1)  # The launcher is still importing, which has no time limit.
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._has_announced.wait(), _START_SECONDS)
            if self.url:
                return
            await self.kill()
            await asyncio.sleep(1)
            if self._launcher.returncode is not None:
                break
        raise RuntimeError(f"{self.name} did not start:\n{self._log.read_text()[-2000:]}")

    async def _run_process(self) -> None:
        """Have the launcher fork a process, and follow what they print until it has ended."""
        self._launcher.stdin.write(" ".join(self.release).encode() + b"\n")
        async for output in self._launcher.stdout:
            line = output.decode().strip()
            if line == launcher.ENDED:
                break
            if line.isdigit():
                self._pid = int(line)
            elif line.startswith("Serving on"):
                self.url = line.split()[-1]
                self._has_announced.set()
        self._pid = None
        self.url = None
        self._has_announced.set()

    def send_signal(self, number: signal.Signals) -> None:
        if self._pid:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self._pid, number)

    async def wait(self) -> None:
        if self._process:
            await asyncio.wait([self._process])

    async def kill(self) -> None:
        while self._process and not self._process.done():  # One that is starting may not have told its id yet.
            self.send_signal(signal.SIGKILL)
            await asyncio.wait([self._process], timeout=0.1)
