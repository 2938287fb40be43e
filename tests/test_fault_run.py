"""A short fault run, in which a few kinds of fault strike once each."""

import sys
from pathlib import Path

import pytest

from tests import processes

FAULTS = ["kill", "deploy", "crash", "drop", "skew"]
COUNTS = [
    "lost turns",
    "effects without a valid second approval",
    "updates lost or doubled",
    "outcomes left unknown or settled wrongly",
    "schedules missed or doubled",
]


@pytest.mark.slow
@pytest.mark.timeout(400)  # Its faults wait for servers to start, however busy the machine.
@pytest.mark.heavy
def test_every_count_is_zero(tmp_path):
    command = [sys.executable, "-m", "benchmarks.fault_run", "--keep", tmp_path / "run", "--faults", *FAULTS]
    command += ["--turns", "10", "--users", "4", "--spacing", "2"]
    command += ["--seed", "7"]  # Its users' first errands are reviews, a talk with staff, bookings and a reminder.
    command += ["--ready-seconds", "60"]  # The other tests keep the machine busy.

    done = processes.run(command, cwd=Path(__file__).parents[1], text=True)

    assert done.returncode == 0, done.stdout + done.stderr
    for count in COUNTS:
        assert f" 0  {count}" in done.stdout
    for tally in ("webhooks: approval.decided", "bookings: orders", "schedules: reminders"):
        assert tally in done.stdout
