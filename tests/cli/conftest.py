import io
import os
import shutil
import signal
import sys
import termios
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import pexpect
import pytest
from ptyprocess import PtyProcess

from tests import processes
from treadle.cli import main

COMMAND = [sys.executable, "-m", "treadle"]


@pytest.fixture(autouse=True)
def _own_process_state(_own_settings, monkeypatch, tmp_path):
    """A command loads .env and imports the agent, which must not reach the next test."""
    monkeypatch.setenv("LOGNAME", "ana")
    monkeypatch.setenv("TZ", "Asia/Shanghai")
    monkeypatch.setattr(sys, "path", list(sys.path))
    with patch.dict(os.environ):
        yield
    for name, module in list(sys.modules.items()):
        is_known = name.partition(".")[0] in ("shop", "sibling", "mine", "desk")
        if is_known or str(vars(module).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]


@pytest.fixture
def treadle(capsys, monkeypatch):
    """Run a command in this process, with piped input and output."""

    def run(*args, stdin="", code=0):
        monkeypatch.setattr(sys, "stdin", io.StringIO(stdin))
        with pytest.raises(SystemExit) as ended:
            main(args)
        printed = capsys.readouterr()
        assert ended.value.code == code, printed
        return printed

    return run


@pytest.fixture
def process():
    """Run a command as a process of its own."""

    def run(*args, stdin=b"", code=0):
        done = processes.run([*COMMAND, *args], input=stdin)
        assert done.returncode == code, done
        return done.stdout.decode(), done.stderr.decode()

    return run


def hear_ctrl_c():
    """Tests that a shell runs in the background inherit an ignored SIGINT."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


class Terminal(pexpect.spawn):
    """`pexpect.spawn`, with a forked process."""

    if processes.CAN_FORK:

        def _spawnpty(self, command, env, **_):
            ours, theirs = os.openpty()
            termios.tcsetwinsize(theirs, (24, 80))
            pid = processes.fork(map(os.fsdecode, command), [theirs] * 3, env)
            os.close(theirs)
            return PtyProcess(pid, ours)


@pytest.fixture
def terminal():
    """Start a command on a terminal of 80 by 24."""
    with ExitStack() as children:

        def spawn(*args):
            env = os.environ | {"TERM": "xterm-256color", "PROMPT_TOOLKIT_NO_CPR": "1"}
            child = Terminal(
                COMMAND[0], [*COMMAND[1:], *args], env=env, encoding="utf-8", timeout=60, preexec_fn=hear_ctrl_c
            )
            child.logfile_read = io.StringIO()
            return children.enter_context(child)

        yield spawn


@pytest.fixture
def shop(database, standin, tmp_path):
    """Put shop.py in the working folder. The result lists the effects so far."""
    shutil.copy(Path(__file__).with_name("shop.py"), tmp_path)
    effects = tmp_path / "effects.txt"
    effects.touch()
    return lambda: effects.read_text("utf-8").splitlines()
