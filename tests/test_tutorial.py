"""The tutorial works when it is followed, and the Chinese pages have the same code as the English ones.

A block of the tutorial is one of these:

    sh    commands
    py    a file that its first line names, or more for the end of that file
    diff  a change to agent.py
    text  what is typed into the command before it, after "> ", and what that command must print
"""

import contextlib
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tests import processes
from tests import standin as standin_module
from tests.databases import migrated_database
from tests.standin import calls, script

ROOT = Path(__file__).parent.parent
# The tests' own environment stands in for the one that these make.
INSTALLING = {
    "python3 -m venv .venv",
    ". .venv/bin/activate",
    ". ../.venv/bin/activate",
    "pip install -c /path/to/treadle/constraints.txt /path/to/treadle pytest",
}


def blocks(page):
    return re.findall(r"(?ms)^```(\w+)\n(.*?)^```", (ROOT / page).read_text("utf-8"))


class Reader:
    """Someone who does what the page says, with their own port and their own databases."""

    def __init__(self, stack, production_database):
        self.stack, self.production_database = stack, production_database
        self.folder, self.environment = Path.cwd(), dict(os.environ)
        self.server = self.url = None
        self.printed = {}

    def write(self, code):
        heading, _, code = code.partition("\n")
        with (self.folder / heading.removeprefix("# ")).open("a") as file:
            file.write(code.replace("http://127.0.0.1:8000", str(self.url)))

    def change(self, diff):
        lines = diff.splitlines(keepends=True)
        before = "".join(line[1:] for line in lines if line[0] != "+")
        after = "".join(line[1:] for line in lines if line[0] != "-")
        agent = self.folder / "agent.py"
        assert agent.read_text().count(before) == 1, before
        agent.write_text(agent.read_text().replace(before, after))

    def enter(self, line, transcript=""):
        match shlex.split(line):
            case _ if line in INSTALLING:
                pass
            case ["cd", folder]:
                self.folder /= folder
            case ["cp", source, target]:
                shutil.copy(self.folder / source, self.folder / target)
            case ["export", setting] if setting.startswith("TREADLE_DATABASE_URL="):
                self.environment["TREADLE_DATABASE_URL"] = self.production_database
            case ["export", *_]:
                name, command = re.fullmatch(r"export (\w+)=\$\((.*)\)", line).groups()
                self.environment[name] = self.run(shlex.split(command)).strip()
            case ["treadle", "serve", *_] as command:
                self.serve(command)
            case ["python", file]:
                self.run([file.removesuffix(".py")], transcript)
            case command:
                self.printed[line] = self.run(command, transcript)

    def run(self, command, transcript=""):
        lines = transcript.splitlines()
        typed = "".join(f"{line[2:]}\n" for line in lines if line.startswith("> "))
        done = processes.run([sys.executable, "-m", *command], typed, cwd=self.folder, env=self.environment, text=True)
        printed = done.stdout + done.stderr
        assert done.returncode == 0, printed
        assert [line for line in lines if not line.startswith("> ") and line not in printed] == [], printed
        return done.stdout

    def serve(self, command):
        if self.server:
            self.server.kill()
        with Path("server.log").open("w") as log:
            line = [sys.executable, "-m", *command, "--port", "0"]
            options = {"cwd": self.folder, "env": self.environment, "stdout": subprocess.PIPE, "text": True}
            self.server = self.stack.enter_context(processes.Forked(line, stderr=log, **options))
        self.stack.callback(self.server.kill)
        announced = self.server.stdout.readline()
        assert announced, Path("server.log").read_text()
        self.url = announced.split()[-1]
        assert httpx.get(f"{self.url}/info").is_success


@pytest.fixture
def reader(server, database, standin, monkeypatch):
    """The stand-in takes its script from the user's message, so this gives it one for the client's plain words."""
    replies = script(calls(("track", {"order": "43"})), calls(("refund", {"order": "43"})), "It is refunded.")
    current_step = standin_module.current_step

    def with_replies(messages):
        return current_step(
            [message | {"content": replies} if "Track order 43" in str(message) else message for message in messages]
        )

    monkeypatch.setattr(standin_module, "current_step", with_replies)
    monkeypatch.setenv("TEST_DATABASE_URL", server)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    with migrated_database(server) as production_database, contextlib.ExitStack() as stack:
        yield Reader(stack, production_database)


@pytest.mark.slow
def test_the_tutorial_can_be_followed(reader, standin, sql):
    page = blocks("docs/tutorial.md")
    for (kind, text), (next_kind, next_text) in zip(page, [*page[1:], ("", "")], strict=True):
        if kind == "py":
            reader.write(text)
        elif kind == "diff":
            reader.change(text)
        elif kind == "sh":
            *first, last = text.splitlines()
            for line in first:
                reader.enter(line)
            reader.enter(last, next_text if next_kind == "text" else "")
        else:
            assert kind == "text"

    refunds = sql("SELECT user_id, args->>'order' AS order, outcome FROM treadle.audit ORDER BY started_at")
    assert [tuple(row.values()) for row in refunds] == [("ana", "42", "succeeded"), ("ana", "43", "succeeded")]
    assert "succeeded" in reader.printed["treadle audit"]
    assert standin.refusals == []


def code_of(page):
    """A page's blocks. The comments that end a line are translated, and so are left out."""
    return [(kind, re.sub(r"(?m)  +# .*", "", text)) for kind, text in blocks(page)]


def prose_of(page):
    return re.sub(r"(?ms)^```.*?^```", "", (ROOT / page).read_text("utf-8"))


def headings_of(page):
    return re.findall(r"(?m)^#+", prose_of(page))


def links_of(page):
    return {link.replace(".zh.md", ".md") for link in re.findall(r"\]\(([^)]*)\)", prose_of(page))}


@pytest.mark.parametrize("page", ["README", "docs/tutorial"])
@pytest.mark.parametrize("parts_of", [code_of, headings_of, links_of])
def test_the_chinese_page_is_in_step_with_the_english(page, parts_of):
    assert parts_of(f"{page}.zh.md") == parts_of(f"{page}.md")
