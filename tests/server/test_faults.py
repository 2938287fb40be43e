"""Several processes on one database, while some are killed, paused or stopped, and PostgreSQL restarts."""

import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from langgraph_sdk.errors import APIStatusError, NotFoundError

from tests.helpers import eventually
from tests.server.harness import Site, texts, until_held, user
from tests.standin import calls, script
from treadle.store.local import LocalPostgres

LEASE = 2


def long_turn(gate):
    hold = ("hold", {"until": str(gate)})
    return script(calls(("email", {"to": "before"})), calls(hold), calls(("email", {"to": "after"})), "finished")


def whole(gate):
    return [long_turn(gate), "", "sent", "", "released", "", "sent", "finished"]


def begin(client, gate, **options):
    """Start a long turn, and read its stream until a worker holds it."""
    thread = client.threads.create()["thread_id"]
    stream = client.runs.stream(
        thread, "agent", input=user(long_turn(gate)), stream_mode=["custom", "values"], **options
    )
    events = until_held(stream)
    return thread, events[0].data["run_id"], events, stream


def assert_gapless(events):
    assert [event.id for event in events] == [str(number + 1) for number in range(len(events))]
    assert events[-1].event == "end"


def test_any_instance_resumes_a_stream_and_cancels_a_run(site, gate):
    key = site.key("ana")
    working, serving = site.client(site.start(), key), site.client(site.start("--no-worker"), key)
    thread, run_id, events, stream = begin(working, gate)
    other, doomed, _, cancelled = begin(serving, gate)
    stream.close()

    serving.runs.cancel(other, doomed, wait=True)
    gate.touch()
    events += serving.runs.join_stream(thread, run_id, last_event_id=events[-1].id)

    assert_gapless(events)
    assert texts(events[-2].data) == whole(gate)
    assert (list(cancelled)[-1].event, working.runs.get(other, doomed)["status"]) == ("end", "interrupted")
    with ThreadPoolExecutor(10) as pool:
        list(pool.map(lambda n: [working, serving][n % 2].runs.wait(thread, "agent", input=user(str(n))), range(10)))
    assert sorted(texts(serving.threads.get_state(thread)["values"])[8::2]) == list("0123456789")


def test_a_thread_is_read_with_the_message_of_a_run_that_was_cancelled_while_queued(site):
    client = site.client(site.start("--no-worker"), site.key("ana"))
    worker = site.start(command="worker")
    thread = client.threads.create()["thread_id"]
    client.runs.wait(thread, "agent", input=user("First"))
    readers = {
        "state": lambda: client.threads.get_state(thread),
        "history": lambda: client.threads.get_history(thread)[0],
        "thread": lambda: client.threads.get(thread),
    }

    for name, read in readers.items():
        os.kill(worker.pid, signal.SIGSTOP)
        run_id = client.runs.create(thread, "agent", input=user(name))["run_id"]
        client.runs.cancel(thread, run_id, wait=True)
        waking = threading.Timer(0.3, os.kill, [worker.pid, signal.SIGCONT])
        waking.start()
        messages = texts(read()["values"])
        waking.join()

        assert messages[-1] == name


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP, signal.SIGTERM])
def test_another_process_finishes_the_run_with_one_copy_of_everything(site, gate, blow):
    client = site.client(site.start("--no-worker"), site.key("ana"))
    first = site.start(command="worker", lease_seconds=LEASE, drain_seconds=0.4)
    thread, run_id, events, stream = begin(client, gate)
    queued = client.runs.create(thread, "agent", input=user("Queued"))["run_id"]
    site.start(command="worker", lease_seconds=LEASE)

    os.kill(first.pid, blow)
    events += until_held(stream)
    gate.touch()
    events += stream
    finished = client.runs.join(thread, queued)
    if blow == signal.SIGSTOP:
        os.kill(first.pid, signal.SIGCONT)
        eventually(lambda: any(line["message"] == "run handed over" for line in first.log()))

    assert_gapless(events)
    assert texts(finished) == texts(client.threads.get_state(thread)["values"]) == [*whole(gate), "Queued", "done"]
    assert site.effects() == ["email before", "email after"]
    assert list(client.runs.join_stream(thread, run_id)) == events
    assert [run["status"] for run in client.runs.list(thread)] == ["success"] * 2
    assert blow != signal.SIGTERM or first.popen.wait() == 0


def test_sigterm_lets_a_run_finish_and_says_that_it_is_not_ready(site, gate):
    process = site.start()
    client = site.client(process, site.key("ana"))
    _, _, _events, stream = begin(client, gate)

    process.popen.terminate()
    eventually(lambda: client.http.client.get("/ready").status_code == 503)
    assert client.http.client.get("/ok").status_code == 200
    gate.touch()

    assert texts(list(stream)[-2].data) == whole(gate)
    assert process.popen.wait() == 0


@pytest.mark.skipif(sys.platform != "linux", reason="only there can a signal be sent to one thread of a process")
def test_sigterm_is_heard_whichever_thread_it_reaches(site):
    process = site.start()
    eventually(lambda: any(line["message"] == "started" for line in process.log()))
    threads = sorted(int(task.name) for task in Path(f"/proc/{process.pid}/task").iterdir())

    os.kill(next(thread for thread in threads if thread != process.pid), signal.SIGTERM)

    assert process.popen.wait(20) == 0


def test_a_run_that_keeps_killing_its_worker_ends_and_frees_its_thread(site):
    client = site.client(site.start("--no-worker"), site.key("ana"))
    thread, message = client.threads.create()["thread_id"], script(calls(("die", {})))
    run_id = client.runs.create(thread, "agent", input=user(message))["run_id"]

    for _ in range(3):
        assert site.start(command="worker", lease_seconds=1).popen.wait() == -signal.SIGKILL
    site.start(command="worker", lease_seconds=1)

    assert client.runs.join(thread, run_id)["__error__"]["error"] == "WorkerLostError"
    found = texts(client.runs.wait(thread, "agent", input=user("Next")))
    assert (found[0], found[-2:], site.effects()) == (message, ["Next", "done"], ["die"] * 3)


def test_a_stream_goes_on_across_a_restart_of_postgresql(standin, with_data, tmp_path, gate):
    postgres = with_data(LocalPostgres(tmp_path / "other"))
    with Site(postgres.start(), standin, tmp_path) as site:
        site.callback(postgres.stop)
        client = site.client(site.start(), site.key("ana"))
        thread, _, events, stream = begin(client, gate)

        postgres.stop()
        gate.touch()
        statuses = [client.http.client.get(path).status_code for path in ["/ok", "/ready", f"/threads/{thread}"]]
        postgres.start()
        events += stream

        assert statuses == [200, 503, 503]
        assert_gapless(events)
        assert (texts(events[-2].data), site.effects()) == (whole(gate), ["email before", "email after"])
        assert texts(client.runs.wait(thread, "agent", input=user("Next")))[-1] == "done"


def test_old_events_and_idle_threads_expire(site, sql):
    client = site.client(site.start(event_seconds=0.3, thread_ttl_days=1), site.key("ana"))
    kept, old, brief = (client.threads.create(**o)["thread_id"] for o in [{}, {}, {"ttl": 1}])
    run_id = next(iter(list(client.runs.stream(kept, "agent", input=user("Hi"))))).data["run_id"]
    client.runs.wait(old, "agent", input=user("Hi"))

    sql("UPDATE treadle.threads SET updated_at = now() - interval '2 days' WHERE id = %s", old)
    sql("UPDATE treadle.threads SET updated_at = now() - interval '2 minutes' WHERE id <> %s", old)
    eventually(lambda: client.threads.count() == 1 and not sql("SELECT FROM treadle.run_events"))

    with pytest.raises(NotFoundError):
        client.threads.get(brief)
    with pytest.raises(APIStatusError, match="expired"):
        list(client.runs.join_stream(kept, run_id, last_event_id="1"))
    assert texts(client.runs.join(kept, run_id)) == ["Hi", "done"]
