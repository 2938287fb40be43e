"""A private PostgreSQL, and the `treadle serve` processes on it."""

import asyncio
import contextlib
import os
import sys
from collections.abc import AsyncIterator
from pathlib import Path

from benchmarks.fault_run.records import Effect
from treadle import Context
from treadle.settings import Settings
from treadle.store import keys
from treadle.store.database import Database
from treadle.store.local import LocalPostgres

LEASE_SECONDS = 3

_AGENT = "benchmarks.fault_run.agent:agent"
_ROOT = Path(__file__).parents[2]


class Server:
    def __init__(self, log: Path, environment: dict[str, str]) -> None:
        self._log, self._environment = log, environment
        self.process: asyncio.subprocess.Process | None = None
        self._url = ""

    @property
    def url(self) -> str | None:
        """None once the process has ended, since its port may be anyone's by then."""
        return self._url if self._url and self.process and self.process.returncode is None else None

    async def start(self) -> None:
        self._url = ""
        command = [sys.executable, "-m", "treadle", "serve", _AGENT, "--port", "0", "--no-link"]
        with self._log.open("a") as log:
            self.process = await asyncio.create_subprocess_exec(
                *command, env=self._environment, cwd=self._log.parent, stdout=asyncio.subprocess.PIPE, stderr=log
            )
        if not (line := await self.process.stdout.readline()):
            raise RuntimeError(f"A server did not start:\n{self._log.read_text()[-2000:]}")
        self._url = line.decode().split()[-1]

    async def kill(self) -> None:
        if self.process and self.process.returncode is None:
            self.process.kill()
            await self.process.wait()


class Site:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.postgres = LocalPostgres(folder, programs=Settings().home / "programs")
        self.servers: list[Server] = []

    @contextlib.asynccontextmanager
    async def running(self, environment: dict[str, str]) -> AsyncIterator[None]:
        async with contextlib.AsyncExitStack() as stack:
            stack.callback(self.postgres.stop)
            url = self.postgres.start()
            self._database = Database(Settings(), url)
            stack.push_async_callback(self._database.close)
            # No unique key, which would hide a repeat.
            await self._database.fetch("CREATE TABLE public.bookings (who text, ticket text, amount integer)")

            inherited = {k: v for k, v in os.environ.items() if not k.startswith(("TREADLE_", "LANGSMITH_"))}
            settings = {
                "PYTHONPATH": str(_ROOT),
                "TREADLE_DATABASE_URL": url,
                "TREADLE_HOME": str(self.folder),
                "TREADLE_LEASE_SECONDS": str(LEASE_SECONDS),
                "TREADLE_DRAIN_SECONDS": "1",
                "TREADLE_HEARTBEAT_SECONDS": "1",
            }
            self.servers = [Server(self.folder / f"server-{n}.log", inherited | settings | environment) for n in (1, 2)]
            for server in self.servers:
                stack.push_async_callback(server.kill)
            await asyncio.gather(*(server.start() for server in self.servers))
            yield

    def urls(self) -> list[str]:
        return [server.url for server in self.servers if server.url]

    async def key(self, user: str) -> str:
        return await keys.create(self._database, Context(user))

    async def bookings(self) -> list[Effect]:
        return [Effect(*row.values()) for row in await self._database.fetch("TABLE public.bookings")]
