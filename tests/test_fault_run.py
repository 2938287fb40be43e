"""A short fault run, in which each kind of fault strikes once."""

import sys
from pathlib import Path

import pytest

from tests import processes


@pytest.mark.slow
@pytest.mark.timeout(400)  # its faults wait for servers to start, however busy the machine
def test_every_count_is_zero(tmp_path):
    command = [
        sys.executable,
        "-m",
        "benchmarks.fault_run",
        "--turns",
        "30",
        "--users",
        "6",
        "--keep",
        tmp_path / "run",
    ]

    done = processes.run(command, cwd=Path(__file__).parents[1], text=True)

    assert done.returncode == 0, done.stdout + done.stderr
    assert "0  lost turns" in done.stdout
