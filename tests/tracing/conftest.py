"""A process has one TracerProvider for good, so whatever traces runs in a process of its own."""

import sys

import pytest

from tests import processes
from tests.server.harness import ROOT
from tests.tracing.receiver import receiving


@pytest.fixture
def receiver():
    with receiving() as receiver:
        yield receiver


@pytest.fixture
def program(database, standin, monkeypatch, tmp_path):
    """`program(name, **variables)` runs a function of `programs.py` with that `.env`, and returns its stderr."""
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)

    def run(name, **variables):
        (tmp_path / ".env").write_text("".join(f"{name}={value}\n" for name, value in variables.items()))
        done = processes.run(
            [sys.executable, "-c", f"from tests.tracing import programs; programs.{name}()"], text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stderr

    return run
