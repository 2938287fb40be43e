"""The servers under test, each with a database of its own on one PostgreSQL, and one scripted model for all."""

import contextlib
import os
import socket
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil
import psycopg

from tests.standin import serving
from treadle.testing import temporary_database

ROOT = Path(__file__).parents[2]
PROJECT = Path(__file__).with_name("langgraph.json")


@dataclass
class Server:
    name: str
    url: str
    key: str
    database: str
    process: psutil.Process
    startup_seconds: float

    def cpu_seconds(self) -> float:
        return sum(self.process.cpu_times()[:2])

    def megabytes(self) -> float:
        return self.process.memory_info().rss / 1e6

    def sql(self, query: str, *params: object) -> object:
        with psycopg.connect(self.database, autocommit=True) as connection:
            cursor = connection.execute(query, params or None)
            return cursor.fetchone()[0] if cursor.description else None

    def database_bytes(self) -> int:
        return self.sql("SELECT pg_database_size(current_database())")

    def postgres_cpu_seconds(self) -> float:
        """Of the backends that serve this database. One that has closed is no longer counted."""
        pids = self.sql(
            "SELECT array_agg(pid) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
        )
        return sum(sum(psutil.Process(pid).cpu_times()[:2]) for pid in pids)


class Bench(contextlib.ExitStack):
    def __enter__(self) -> "Bench":
        self.postgres = self.enter_context(temporary_database())
        self.model = self.enter_context(serving(keep=0))
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        return self

    def treadle(self, beside: Server | None = None, agents: str = "benchmarks.serving.on_treadle:agent") -> Server:
        database = beside.database if beside else self.enter_context(temporary_database(self.postgres))
        # The rate limit and the share of run slots guard against one user's flood. Here one key stands for every user.
        settings = {
            "TREADLE_DATABASE_URL": database,
            "TREADLE_REQUESTS_PER_SECOND": "100000",
            "TREADLE_CONCURRENCY": "600",
        }
        treadle = [sys.executable, "-m", "treadle"]
        key = subprocess.check_output([*treadle, "keys", "create", "bench"], env=os.environ | settings, text=True)
        command = [*treadle, "serve", agents]
        return self._start("Treadle", command, settings, database, "/ready", key.strip())

    def aegra(self, python: str) -> Server:
        database = self.enter_context(temporary_database(self.postgres))
        settings = {"DATABASE_URL": database, "ENV_MODE": "PRODUCTION", "AEGRA_CONFIG": str(PROJECT)}
        command = [python, "-m", "uvicorn", "aegra_api.main:app", "--no-access-log"]
        return self._start("Aegra", command, settings, database, "/ready")

    def _start(self, name: str, command: list[str], settings: dict, database: str, ready: str, key: str = "") -> Server:
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        model = {"DEEPSEEK_API_BASE": self.model.url, "DEEPSEEK_API_KEY": "none", "PYTHONPATH": str(ROOT)}
        log = self.folder / f"{port}.log"
        started = time.monotonic()
        with log.open("w") as output:
            options = {"env": os.environ | model | settings, "cwd": self.folder, "stdout": output, "stderr": output}
            process = self.enter_context(subprocess.Popen([*command, "--port", str(port)], **options))
        self.callback(process.kill)
        url = f"http://127.0.0.1:{port}"
        with httpx.Client() as http:
            while process.poll() is None and time.monotonic() - started < 120:
                with contextlib.suppress(httpx.TransportError):
                    if http.get(url + ready).is_success:
                        return Server(name, url, key, database, psutil.Process(process.pid), time.monotonic() - started)
                time.sleep(0.05)
        raise SystemExit(f"{name} did not start:\n{log.read_text()[-3000:]}")
