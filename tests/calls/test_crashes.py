"""Real processes, killed or paused before an effect, during it, and after it but before the checkpoint."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.callers import WAYS
from tests.calls.crashing import MESSAGE, act, message, tools
from tests.helpers import results
from tests.processes import Forked
from treadle import Edit, Reject
from treadle.errors import InvalidAnswerError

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


@pytest.fixture
def killed(start, make_agent, sql):
    """Kill a process at a moment. Return its thread, as another process has it, and the id that it approved."""

    def kill(kind, moment, way):
        arguments = [kind, moment, "SIGKILL"]
        if way:
            arguments.append(way)
        process = start(*arguments)
        printed, _ = process.communicate()
        assert process.returncode == -signal.SIGKILL
        sql("UPDATE treadle.threads SET lease_until = now()")  # The tests that use `start` wait for this to happen.
        agent = make_agent(*tools(make_agent, act(kind), way))
        return agent.thread("t", user="ana"), printed.strip()

    return kill


def amounts():
    return [int(attempt.partition(":")[2]) for attempt in attempts()]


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


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    ("moment", "outcome"), [("before", "succeeded"), ("during", "unknown"), ("after", "succeeded")]
)
def test_a_nested_effect_happens_once_whenever_its_process_is_killed(killed, sql, way, moment, outcome):
    thread, _ = killed("effect", moment, way)

    assert thread.resume().text == "finished"

    asked, _, answered, _ = thread.messages()
    assert (asked.text, amounts()) == (message(way), [1])
    assert (UNKNOWN in answered.text) == (outcome == "unknown")
    assert answered.status == "success" or outcome == "unknown"
    assert sql("SELECT tool, outcome FROM treadle.audit") == [{"tool": "act", "outcome": outcome}]


@pytest.mark.parametrize(
    ("way", "moment", "told"), [("subgraph", "during", UNKNOWN), ("unsaved_subgraph", "after", "Already done: act")]
)
def test_a_new_message_after_a_kill_tells_of_a_nested_effect(killed, way, moment, told):
    thread, _ = killed("effect", moment, way)

    assert thread.run("Well?").text == "done"

    assert amounts() == [1]
    assert told in results(thread.messages())[0].text


@pytest.mark.parametrize(
    ("way", "answer", "acted", "outcome"),
    [
        (None, None, [1], "succeeded"),
        (None, Reject("No"), [], "rejected"),
        (None, Edit({"amount": 2}), [2], "succeeded"),
        ("as_tool", None, [1], "succeeded"),
        ("subgraph", Reject("No"), [], "rejected"),
        ("unsaved_subgraph", Edit({"amount": 2}), [2], "succeeded"),
    ],
)
def test_the_newest_decision_holds_after_a_kill_between_approval_and_effect(killed, sql, way, answer, acted, outcome):
    thread, approved_id = killed("approved", "before", way)
    assert ([call.id for call in thread.pending()], amounts()) == ([approved_id], [])

    turn = thread.resume(answer and {approved_id: answer})

    assert (turn.text, amounts()) == ("finished", acted)
    assert sql("SELECT outcome FROM treadle.audit") == [{"outcome": outcome}]


@pytest.mark.parametrize("way", [None, "invoke"])
def test_a_new_message_after_a_kill_between_approval_and_effect_ends_the_approval(killed, way):
    thread, approved_id = killed("approved", "before", way)

    assert thread.run("Well?").text == "done"

    assert "The user approved this call, but the turn ended before it started" in results(thread.messages())[0].text
    with pytest.raises(InvalidAnswerError, match=r"too late.*declined"):
        thread.resume({approved_id: True})
    assert amounts() == []


def test_a_rejection_after_a_kill_during_an_approved_effect_is_too_late(killed):
    thread, approved_id = killed("approved", "during", "unsaved_subgraph")
    assert thread.pending() == []

    with pytest.raises(InvalidAnswerError, match="has already started"):
        thread.resume({approved_id: False})

    assert (thread.resume().text, amounts()) == ("finished", [1])
    assert UNKNOWN in results(thread.messages())[0].text
