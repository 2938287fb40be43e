"""`treadle serve --workers`, with real servers. `tests/cli/test_supervisor.py` has children that start cold."""

import contextlib
import os
import signal
import socket
from pathlib import Path
from urllib.parse import urlsplit

import httpx2
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.helpers import eventually
from tests.server.harness import Site, texts, until_held, user
from tests.standin import calls, script
from tests.store.proxy import Proxy

pytestmark = pytest.mark.slow

AGENT = """
import os
from pathlib import Path
from prometheus_client import Counter

with Path("loads").open("a") as loads:
    print(os.getpid(), file=loads)
if Path("broken").exists():
    raise ValueError("the agent is broken")
Counter("orders", "The application's own.", ["customer"]).labels("ana").inc()
from tests.server.served import agent
"""


@pytest.fixture
def start(site, monkeypatch, tmp_path):
    (tmp_path / "counted.py").write_text(AGENT)
    (tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temporary"))

    def start(on=site, **settings):
        return on.start("--workers", "2", agent="counted.py:agent", module="tests.server.warm_children", **settings)

    return start


def loads():
    """The id of each process that has begun to load the agent."""
    return [int(line) for line in Path("loads").read_text().split()]


def logged(server, message):
    return [line["pid"] for line in server.log() if line["message"] == message]


def is_listening(server):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", urlsplit(server.url).port)) == 0


@contextlib.contextmanager
def paused(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        eventually(lambda: "T (stopped)" in Path(f"/proc/{pid}/status").read_text())  # Until then, it may accept.
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def scrape(server):
    """Each metric's value, summed over its labels."""
    values = {}
    for family in text_string_to_metric_families(httpx2.get(f"{server.url}/metrics", timeout=30).text):
        for sample in family.samples:
            values[sample.name] = values.get(sample.name, 0) + sample.value
    return values


def hold(client, gate):
    """Start a turn with an effect on each side of a wait. Return its thread, its run and the process that holds it."""
    turn = script(
        calls(("email", {"to": "before"})), calls(("hold", {"until": str(gate)})), calls(("email", {"to": "after"}))
    )
    thread = client.threads.create()["thread_id"]
    stream = client.runs.stream(thread, "agent", input=user(turn), stream_mode="custom", on_disconnect="continue")
    events = until_held(stream)
    stream.close()
    return thread, events[0].data["run_id"], events[-1].data["pid"]


def test_any_process_gives_the_totals_and_a_dead_one_is_replaced(site, start, gate):
    server = start(concurrency=1, lease_seconds=8)
    client = site.client(server, site.key("ana"))
    children = logged(server, "started")
    assert children == loads() and len(children) == 2
    client.runs.wait(None, "agent", input=user("Hi"))
    assert {hold(client, gate)[2], hold(site.client(server, site.key("bo")), gate)[2]} == set(children)
    client.runs.create(client.threads.create()["thread_id"], "agent", input=user("Queued"))
    eventually(lambda: scrape(server)["treadle_runs_queued"] == 1)

    for other in children:
        with paused(other):
            totals = scrape(server)
        assert (totals["treadle_runs_running"], totals["treadle_runs_queued"]) == (2, 1)
        assert totals["treadle_runs_total"] == totals["treadle_run_seconds_count"] == 1
        assert totals["treadle_requests_total"] == totals["treadle_request_seconds_count"]
        assert "orders_total" not in totals

    os.kill(children[0], signal.SIGKILL)
    eventually(lambda: scrape(server)["treadle_runs_running"] == 1)
    assert scrape(server)["treadle_requests_total"] > totals["treadle_requests_total"]
    gate.touch()
    eventually(lambda: len(logged(server, "started")) == 3, 60)
    eventually(lambda: scrape(server)["treadle_runs_total"] == 4, 60)
    assert sorted(site.effects()) == ["email after"] * 2 + ["email before"] * 2

    server.popen.kill()
    eventually(lambda: not is_listening(server))
    [link] = server.popen.stdout.readlines()  # The pipe ends only once every process has.
    assert link.startswith("Sign in as")


@pytest.mark.parametrize("to_all", [False, True], ids=["SIGTERM to the parent", "Ctrl-C"])
def test_a_signal_drains_every_process_and_hands_its_runs_over(site, start, gate, to_all):
    server = start(concurrency=1, drain_seconds=0.5, lease_seconds=600)
    keys = [site.key("ana"), site.key("bo")]
    held = [hold(site.client(server, key), gate) for key in keys]

    if to_all:
        for pid in [server.pid, *loads()]:
            os.kill(pid, signal.SIGINT)
    else:
        server.popen.terminate()

    assert server.popen.wait(60) == 0
    assert sorted(logged(server, "stopping")) == sorted(loads()) == sorted(pid for _, _, pid in held)
    assert not is_listening(server)
    assert list(Path("temporary").iterdir()) == []
    gate.touch()
    successor = site.start()  # A run that was not handed over would wait for its lease, and so time out.
    for key, (thread, run_id, _) in zip(keys, held, strict=True):
        assert texts(site.client(successor, key).runs.join(thread, run_id))[-1] == "done"
    assert sorted(site.effects()) == ["email after"] * 2 + ["email before"] * 2


def test_a_replacement_waits_for_the_database_and_knows_the_others_sessions(database, standin, tmp_path, start):
    with Proxy(database) as proxy, Site(proxy.url, standin, tmp_path) as site:
        server = start(on=site)
        survivor, victim = loads()
        secret = server.popen.stdout.readline().strip().partition("#link=")[2]
        http = site.enter_context(httpx2.Client(base_url=server.url, headers={"Connection": "close"}, timeout=30))
        token = http.post("/session", json={"link": secret}).json()["token"]

        proxy.freeze()
        os.kill(victim, signal.SIGKILL)
        eventually(lambda: any(line["pid"] in loads()[2:] for line in server.log()))  # It has met the outage.
        assert len(logged(server, "started")) == 2
        proxy.thaw()
        eventually(lambda: len(logged(server, "started")) == 3)

        assert logged(server, "started") == loads()
        with paused(survivor):
            assert http.get("/usage", headers={"Authorization": f"Bearer {token}"}).status_code == 200
            assert http.post("/session", json={"link": secret}).status_code == 401
        proxy.released.set()
        server.popen.terminate()
        assert server.popen.wait(60) == 0


def test_an_agent_that_cannot_load_ends_the_command_with_one_error(site, start):
    Path("broken").touch()

    with pytest.raises(AssertionError):
        start()

    [log] = site.folder.glob("process-*.log")
    eventually(log.read_text)
    [error] = log.read_text().splitlines()
    assert error.startswith("Error: Cannot import counted.py") and error.endswith("the agent is broken")
    assert len(loads()) == 1
