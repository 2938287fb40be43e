"""The run's own PostgreSQL, which can be stopped, killed, started as a standby, and left without disk space."""

import asyncio
import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import Any

import psycopg
from psycopg import sql
from psycopg.conninfo import conninfo_to_dict

from treadle.settings import Settings
from treadle.store.local import LocalPostgres
from treadle.store.local.server import ServerProcesses, send_signal

DATABASE = "fault_run"

_DISK_SIZE = "4g"


def can_mount() -> bool:
    """Whether this process may mount the tmpfs that a full disk needs."""
    if shutil.which("mount") is None:
        return False
    with tempfile.TemporaryDirectory() as folder:
        if subprocess.run(["mount", "-t", "tmpfs", "tmpfs", folder], capture_output=True).returncode != 0:
            return False
        subprocess.run(["umount", folder], check=True)
    return True


class Postgres:
    """It is reached without Treadle's pool, which would migrate the database to this checkout's schema."""

    def __init__(self, folder: Path) -> None:
        self._local = LocalPostgres(folder, programs=Settings().home / "programs")
        self._folder = folder / "postgres"
        self._data = self._folder / "data"
        self._disk = folder / "tables"
        self._url = ""

    @property
    def socket_path(self) -> str:
        address = conninfo_to_dict(self._url)
        return f"{address['host']}/.s.PGSQL.{address['port']}"

    @contextlib.asynccontextmanager
    async def running(self, *, own_disk: bool) -> AsyncIterator[None]:
        """Start with an empty database. With `own_disk`, its tables are on a tmpfs, and its WAL is not."""
        self._disk.mkdir(parents=True)
        with contextlib.ExitStack() as stack:
            if own_disk:
                stack.enter_context(self._mounted())
            stack.callback(self._local.stop)
            await self.start()
            os.chown(self._disk, self._data.stat().st_uid, -1)
            for statement in [
                "ALTER SYSTEM SET fsync = off",  # No fault here loses what the kernel has been given.
                "SELECT pg_reload_conf()",
                sql.SQL("CREATE TABLESPACE disk LOCATION {}").format(str(self._disk)),
                f"CREATE DATABASE {DATABASE} TABLESPACE disk",
            ]:
                await self.execute(statement, database="postgres")
            yield

    async def execute(self, statement: Any, params: Any = None, *, database: str = DATABASE) -> list[tuple]:
        """Run one statement, and return its rows if it has any."""
        async with await psycopg.AsyncConnection.connect(self._url, dbname=database, autocommit=True) as connection:
            cursor = await connection.execute(statement, params)
            if cursor.description is None:
                return []
            return await cursor.fetchall()

    async def start(self) -> None:
        self._url = await asyncio.to_thread(self._local.start)

    async def stop(self) -> None:
        await asyncio.to_thread(self._local.stop)

    async def kill(self) -> None:
        processes = ServerProcesses(self._folder)
        send_signal(signal.SIGKILL, processes.postmasters())
        await asyncio.sleep(0.05)
        send_signal(signal.SIGKILL, processes.orphans())

    async def start_as_standby(self) -> None:
        signal_file = self._data / "standby.signal"
        signal_file.touch()
        os.chown(signal_file, self._data.stat().st_uid, -1)
        await self.start()

    async def promote(self) -> None:
        await self.execute("SELECT pg_promote()")

    @contextlib.contextmanager
    def disk_full(self) -> Iterator[None]:
        """Shrink the tmpfs to what it holds, so that PostgreSQL answers SQLSTATE 53100 when a table has to grow."""
        while not self._resize(shutil.disk_usage(self._disk).used):
            pass  # A table has grown meanwhile.
        try:
            yield
        finally:
            self._resize(_DISK_SIZE)

    def _resize(self, size: int | str) -> bool:
        return subprocess.run(["mount", "-o", f"remount,size={size}", self._disk], capture_output=True).returncode == 0

    @contextlib.contextmanager
    def _mounted(self) -> Iterator[None]:
        """Mount the tmpfs. Afterwards, its files are left in an ordinary folder of the same name."""
        subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={_DISK_SIZE}", "tmpfs", self._disk], check=True)
        try:
            yield
        finally:
            copy = self._disk.with_suffix(".copy")
            subprocess.run(["cp", "-a", self._disk, copy])
            subprocess.run(["umount", "--lazy", self._disk], check=True)
            copy.replace(self._disk)
