"""The supervisor's rarer paths. `tests/server/test_workers.py` runs it with real servers."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from prometheus_client import CollectorRegistry
from prometheus_client.multiprocess import MultiProcessCollector

from tests.helpers import eventually


@pytest.fixture
def start(tmp_path):
    started = []

    def start(*faults, stop_seconds=600):
        for fault in faults:
            Path(fault).touch()
        command = [sys.executable, "-m", "tests.cli.supervised", str(stop_seconds)]
        environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2]), "TMPDIR": str(tmp_path)}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        started.append(subprocess.Popen(command, env=environment, text=True, **pipes))
        return started[-1]

    yield start
    for parent in started:
        with parent:
            parent.kill()


def noted(what):
    Path(what).touch()
    return [int(line) for line in Path(what).read_text().split()]


def finish(parent):
    """The exit status and the errors. The pipes end only once every child has ended too."""
    _, errors = parent.communicate(timeout=60)
    return parent.returncode, errors


@pytest.mark.parametrize(
    ("fault", "said"),
    [("refuse", "A setting is wrong."), ("crash", "A server process exited with status 3 before it had started.")],
)
def test_a_replacement_that_cannot_start_is_tried_again_while_another_serves(start, tmp_path, fault, said):
    parent = start()
    assert parent.stdout.readline() == "Serving\n"
    doomed, other = noted("began")
    Path(fault).touch()

    os.kill(doomed, signal.SIGKILL)

    assert parent.stderr.readline() == f"Server process {doomed} was ended by signal 9. Another is starting.\n"
    assert parent.stderr.readline() == f"A replacement could not start, and is tried again in 0.1 s: {said}\n"
    Path(fault).unlink()
    eventually(lambda: len(noted("started")) == 3)
    totals = CollectorRegistry()
    MultiProcessCollector(totals, *tmp_path.glob("treadle-metrics-*"))
    assert totals.get_sample_value("starts_total") == 3
    parent.terminate()
    assert finish(parent)[0] == 0
    assert sorted(noted("stopping")) == sorted([other, noted("started")[-1]])


def test_the_command_ends_once_no_process_serves_or_can_start(start):
    parent = start()
    parent.stdout.readline()
    Path("refuse").touch()

    for pid in noted("began"):
        os.kill(pid, signal.SIGKILL)

    status, errors = finish(parent)
    assert (status, errors.splitlines()[-1]) == (1, "Error: A setting is wrong.")


def test_a_child_that_cannot_even_end_itself_is_killed(start):
    parent = start("freeze", stop_seconds=0.1)
    parent.stdout.readline()
    eventually(lambda: len(noted("started")) == 2)

    parent.terminate()

    assert finish(parent)[0] == 0


def test_a_signal_does_not_wait_for_a_slow_start(start):
    parent = start("dawdle")
    eventually(lambda: noted("began"))

    parent.terminate()

    assert (finish(parent), len(noted("began"))) == ((0, ""), 1)


def test_a_second_signal_ends_the_children_at_once(start):
    parent = start("linger")
    parent.stdout.readline()
    parent.terminate()
    eventually(lambda: len(noted("stopping")) == 2)
    assert parent.poll() is None

    parent.terminate()

    assert finish(parent) == (0, "")


def test_an_orphan_that_cannot_drain_ends_anyway(start):
    parent = start("linger", stop_seconds=0.1)
    parent.stdout.readline()

    parent.kill()

    assert finish(parent)[1].count("did not stop within 0.1 s") == 2
