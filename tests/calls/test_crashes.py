"""Real processes, killed or paused before an effect, during it, and after it but before the checkpoint."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.calls.crashing import MESSAGE, act
from tests.helpers import results
from tests.processes import Forked

UNKNOWN = "Outcome unknown"


@pytest.fixture
def start(database, standin, sql):
    sql("CREATE TABLE credits (amount int)")
    started = []

    def run(*arguments):
        environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
        command = [sys.executable, "-m", "tests.calls.crashing", *arguments]
        started.append(Forked(command, env=environment, stdout=subprocess.PIPE, text=True))
        return started[-1]

    yield run
    for process in started:
        with process:
            process.kill()


def attempts():
    log = Path("effects.log")
    return log.read_text().split() if log.exists() else []


@pytest.mark.parametrize(
    ("kind", "moment", "runs", "result"),
    [
        ("plain", "before", 1, "acted"),
        ("plain", "during", 2, "acted"),
        ("plain", "after", 2, "acted"),
        ("effect", "before", 1, "acted"),
        ("effect", "during", 1, UNKNOWN),
        ("effect", "after", 1, "acted"),
        ("idempotent", "before", 1, "acted"),
        ("idempotent", "during", 2, "acted"),
        ("idempotent", "after", 1, "acted"),
        ("transaction", "before", 1, "acted"),
        ("transaction", "during", 2, "acted"),
        ("transaction", "after", 1, "acted"),
    ],
)
def test_a_killed_turn_is_finished_by_another_process(start, make_agent, sql, kind, moment, runs, result):
    assert start(kind, moment, "SIGKILL").wait() == -signal.SIGKILL

    thread = make_agent(act(kind)).thread("t", user="ana")
    thread.resume()

    assert (len(attempts()), len(set(attempts()))) == (runs, 1)
    asked, _, answered, finished = thread.messages()
    assert (asked.text, finished.text) == (MESSAGE, "finished")
    assert answered.text.startswith(result)
    assert len(sql("SELECT * FROM credits")) == (kind == "transaction")
    recorded = [] if kind == "plain" else [{"outcome": "unknown" if result == UNKNOWN else "succeeded"}]
    assert sql("SELECT outcome FROM treadle.audit") == recorded


@pytest.mark.parametrize(
    ("kind", "moment", "runs", "result"),
    [
        ("effect", "before", 0, "Not run"),
        ("effect", "after", 1, "acted"),
        ("idempotent", "during", 1, UNKNOWN),
        ("transaction", "during", 1, "Not run"),
    ],
)
def test_a_new_message_after_a_kill_runs_nothing_and_tells_the_truth(start, make_agent, kind, moment, runs, result):
    assert start(kind, moment, "SIGKILL").wait() == -signal.SIGKILL

    thread = make_agent(act(kind)).thread("t", user="ana")

    assert thread.run("Well?").text == "done"
    assert len(attempts()) == runs
    assert results(thread.messages())[0].text.startswith(result)


@pytest.mark.parametrize(("kind", "moment"), [("effect", "before"), ("plain", "after"), ("transaction", "during")])
def test_a_paused_holder_that_wakes_after_a_takeover_does_nothing(start, make_agent, sql, kind, moment):
    paused = start(kind, moment, "SIGSTOP")
    os.waitpid(paused.pid, os.WUNTRACED)
    thread = make_agent(act(kind)).thread("t", user="ana")
    thread.run("Taking over")
    stored = "SELECT (SELECT count(*) FROM treadle.checkpoints) AS a, count(*) AS b FROM treadle.checkpoint_writes"
    before = attempts(), thread.messages(), sql(stored)

    paused.send_signal(signal.SIGCONT)

    assert paused.communicate()[0] == "LeaseLostError\n"
    assert (attempts(), thread.messages(), sql(stored)) == before
    assert sql("SELECT * FROM credits") == sql("SELECT * FROM treadle.ledger") == []
