"""Real `treadle serve` and `treadle worker` processes, and clients for them."""

import contextlib
import itertools
import json
import os
import subprocess
import sys
from pathlib import Path

from langgraph_sdk import get_sync_client

from tests.processes import Forked
from treadle import Context, loops
from treadle.settings import Settings
from treadle.store import keys
from treadle.store.database import Database

ROOT = Path(__file__).parents[2]


class Process:
    def __init__(self, popen, log):
        self.popen, self.pid, self._log = popen, popen.pid, log
        line = popen.stdout.readline()
        assert line, log.read_text()
        self.url = line.split()[-1]

    def log(self):
        return [json.loads(line) for line in self._log.read_text().splitlines()]


class Site(contextlib.ExitStack):
    """A database and a folder, with any number of processes. Settings are given in lower case, without the prefix."""

    def __init__(self, database, standin, folder):
        super().__init__()
        self.database, self.standin, self.folder = database, standin, folder
        self._numbers = itertools.count()

    def start(self, *arguments, command="serve", agent="tests.server.served:agent", module="treadle", **settings):
        environment = {k: v for k, v in os.environ.items() if not k.startswith(("TREADLE_", "LANGSMITH_", "OTEL_"))}
        environment |= {f"TREADLE_{name.upper()}": str(value) for name, value in settings.items()}
        environment |= {
            "TREADLE_DATABASE_URL": self.database,
            "TREADLE_HOME": str(self.folder / "home"),
            "DEEPSEEK_API_BASE": self.standin.url,
            "DEEPSEEK_API_KEY": "sk-test-secret",
            "PYTHONPATH": str(ROOT),
        }
        log = self.folder / f"process-{next(self._numbers)}.log"
        with log.open("w") as stderr:
            line = [sys.executable, "-m", module, command, agent, "--port", "0", *arguments]
            options = {"env": environment, "cwd": self.folder, "stdout": subprocess.PIPE, "text": True}
            popen = self.enter_context(Forked(line, stderr=stderr, **options))
        self.callback(popen.kill)
        return Process(popen, log)

    def key(self, user, *permissions):
        database = Database(Settings(), self.database)
        try:
            return loops.call(keys.create(database, Context(user, permissions=permissions)))
        finally:
            loops.call(database.close())

    def client(self, process, key):
        return self.enter_context(get_sync_client(url=process.url, api_key=key))

    def effects(self):
        log = self.folder / "effects.log"
        return log.read_text().splitlines() if log.exists() else []


def user(text, **more):
    return {"messages": [{"role": "user", "content": text, **more}]}


def texts(values):
    return [message["content"] for message in values["messages"]]


def until_held(stream):
    """Read a stream up to the `hold` tool's progress, and return the events so far. The stream stays open."""
    events = []
    for event in stream:
        events.append(event)
        if event.event == "custom" and "pid" in event.data:
            return events
    raise AssertionError(f"the run ended first: {events}")
