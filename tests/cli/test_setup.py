"""Starting up: help, .env, AGENT, logs, `treadle db` and `treadle doctor`."""

import logging
import os
import subprocess
import sys
from pathlib import Path

import psycopg
import pytest

from tests.cli.conftest import COMMAND
from tests.standin import script
from treadle.cli import logs
from treadle.cli.commands import doctor as doctor_command
from treadle.settings import Settings

EVERY_HELP = """
import contextlib, sys, typer.main
from treadle.cli.app import build, main

def paths(command, *path):
    yield [*path, "--help"]
    for name, child in getattr(command, "commands", {}).items():
        yield from paths(child, *path, name)

for args in [["--version"], *paths(typer.main.get_command(build()))]:
    try:
        main(args)
    except SystemExit as ended:
        assert ended.code == 0, args
assert not [name for name in sys.modules if name.startswith(("langchain", "langgraph"))]
"""


def verdicts(out):
    return {line.split()[1]: line.split()[0] for line in out.splitlines()}


def test_help_and_version_import_no_langchain():
    done = subprocess.run([sys.executable, "-c", EVERY_HELP], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("treadle 0.")
    assert "Usage: treadle audit settle" in done.stdout


def test_a_closed_pipe_is_quiet(shop):
    with subprocess.Popen(
        [*COMMAND, "ask", script("x" * 100)], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as child:
        child.stdout.close()
        assert child.stderr.read() == b""


def test_dotenv_is_loaded_and_overrides_nothing(treadle):
    Path(".env").write_text("OTHER_API_KEY=密钥\nTZ=UTC\n", "utf-8-sig")
    treadle("db")
    assert (os.environ["OTHER_API_KEY"], os.environ["TZ"]) == ("密钥", "Asia/Shanghai")
    Path(".env").write_text("A=1", "utf-16")
    assert treadle("db", code=1).err == "Error: .env is not UTF-8 text. Save it as UTF-8.\n"


@pytest.mark.parametrize(
    ("reference", "source", "said"),
    [
        ("mine.py", "", "Write AGENT as"),
        ("gone.py:agent", "", "no file gone.py"),
        ("gone.deeper:agent", "", "no module 'gone.deeper'"),
        ("mine.py:agent", "import treadle; bot = treadle.Agent()", "Its agents are: bot"),
        ("mine:agent", "agent = 3", "of type int"),
        ("mine:agent", "import gone", "line 1): ModuleNotFoundError"),
        ("mine.py:agent", "\n1 / 0", "mine.py, line 2): ZeroDivisionError"),
        ("mine.py:agent", "def (", "SyntaxError"),
        ("mine.py:agent", "raise SystemExit(0)", "SystemExit"),
        ("mine.py:agent", "raise ValueError('sk-test-secret at x://me:pw@host')", "*** at x://me:***@host"),
    ],
)
def test_a_wrong_agent_is_one_message(treadle, standin, reference, source, said):
    Path("mine.py").write_text(source)
    [line] = treadle("chat", reference, code=1).err.splitlines()
    assert said in line


def test_an_agents_file_imports_its_siblings_and_the_working_folder(treadle, shop):
    Path("my app").mkdir()
    Path("my app/sibling.py").write_text("from shop import agent")
    Path("my app/json.py").write_text("from sibling import agent")
    assert treadle("ask", "hi", "--agent", "my app/json.py:agent").out == "done\n"
    assert hasattr(sys.modules["json"], "dumps")


def test_the_log_is_bounded_and_only_the_stores_news_is_shown(capsys):
    with logs.in_file(Settings()):
        logging.getLogger("treadle.store").info("Downloading")
        for _ in range(50):
            logging.getLogger("psycopg.pool").warning("x" * 100_000)
    assert capsys.readouterr() == ("", "Downloading\n")
    sizes = [file.stat().st_size for file in Settings().home.iterdir()]
    assert len(sizes) == 2
    assert max(sizes) <= 1_000_000


def test_the_private_server(treadle, server, tmp_path):
    assert "not running" in treadle("db").out
    assert not (tmp_path / "home").exists()
    try:
        [url] = treadle("db", "url").out.splitlines()
        psycopg.connect(url).close()
        assert "Applied 0001" in treadle("db", "migrate").out
        assert treadle("db", "migrate").out == "The database is up to date.\n"
        assert "running, PostgreSQL" in treadle("db", "status").out
    finally:
        stopped = treadle("db", "stop").out
    assert stopped.startswith("Stopped")
    assert "stopped" in treadle("db").out


@pytest.mark.parametrize(
    "url",
    [
        "postgresql+psycopg://me:hunter%402@db.example:5433/shop?sslmode=require",
        "postgres://me@db.example:5433/shop?password=hunter2&sslmode=require&sslpassword=hunter3",
        "host=db.example port=5433 user=me password='hunter 2' dbname=shop sslmode=require",
    ],
)
def test_a_configured_url_is_printed_without_its_password(treadle, monkeypatch, url):
    monkeypatch.setenv("TREADLE_DATABASE_URL", url)  # only read: `db url` connects to no configured server
    assert treadle("db", "url").out == "postgresql://me@db.example:5433/shop?sslmode=require\n"


def test_status_of_a_configured_server(treadle, database, monkeypatch):
    monkeypatch.setenv("TREADLE_DATABASE_URL", f"{database}&password=hunter2")
    out = treadle("db").out
    assert "running, PostgreSQL" in out
    assert "hunter2" not in out


@pytest.mark.unmigrated
def test_doctor_passes_with_one_request(treadle, database, standin):
    assert verdicts(treadle("doctor").out) == dict.fromkeys(
        ["libraries", "settings", "key", "model", "prices", "database", "worker"], "ok"
    )
    assert len(standin.requests) == 1


@pytest.mark.unmigrated
def test_doctor_checks_everything_though_some_fail(treadle, database, monkeypatch):
    monkeypatch.setenv("TREADLE_POOL_SIZE", "0")
    out = treadle("doctor", code=1).out
    assert verdicts(out) == {
        "libraries": "ok",
        "settings": "FAIL",
        "key": "FAIL",
        "model": "skip",
        "prices": "skip",
        "database": "ok",
        "worker": "ok",
    }
    assert "TREADLE_POOL_SIZE" in out
    assert "Set DEEPSEEK_API_KEY" in out


@pytest.mark.parametrize(("step", "said"), [({"status": 401}, "refused the API key"), ({"stall": 600}, "deadline")])
def test_doctor_names_remedies_and_no_secret(treadle, standin, monkeypatch, tmp_path, step, said):
    monkeypatch.setattr("tests.standin.current_step", lambda _: (step, ""))
    monkeypatch.setattr(doctor_command, "MODEL_SECONDS", 0.3 if "stall" in step else 60)
    monkeypatch.setenv("TREADLE_DATABASE_URL", f"postgresql://me:hunter2@/shop?host={tmp_path}")
    out = treadle("doctor", code=1).out
    assert verdicts(out) == {
        "libraries": "ok",
        "settings": "ok",
        "key": "ok",
        "model": "FAIL",
        "prices": "ok",
        "database": "FAIL",
        "worker": "skip",
    }
    assert said in out
    assert "check TREADLE_DATABASE_URL" in out
    assert "hunter2" not in out
