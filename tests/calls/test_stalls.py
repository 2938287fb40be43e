"""A tool that blocks its event loop, or hangs in its thread, is named, and is never the cause of a false result."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.helpers import eventually
from treadle import loops, tool
from treadle.calls import stalls
from treadle.runs.health import Health
from treadle.runs.metrics import Metrics
from treadle.runs.stall_monitor import StallMonitor


@pytest.fixture
def release():
    event = threading.Event()
    yield event
    event.set()


@pytest.fixture
def watched():
    metrics = Metrics()
    health = Health(metrics)
    job = loops.Job(StallMonitor(loops.tool_loop(), health, metrics, seconds=0.1).watch())
    yield lambda: loops.call(health.failing_parts()), metrics.registry.get_sample_value
    job.cancel()


@pytest.mark.parametrize("ending", ["timeout", "stop"])
def test_an_effect_behind_a_blocked_loop_never_begins_and_is_not_unknown(make_agent, sql, release, watched, ending):
    failing_parts, metric = watched
    blocking, paid = threading.Event(), []

    @tool
    async def crunch() -> str:
        """Block the loop."""
        blocking.set()
        return str(release.wait(60))

    @tool(effect=True, timeout=0.2 if ending == "timeout" else 60)
    async def pay() -> str:
        """Pay."""
        paid.append(1)
        return "paid"

    agent = make_agent(crunch, pay)
    thread = agent.thread(user="bob")
    with ThreadPoolExecutor() as pool:
        pool.submit(agent.thread(user="ana").call, "crunch")
        assert blocking.wait(60)
        if ending == "stop":
            events = thread.stream_call("pay")
            next(events)
            eventually(lambda: sql("TABLE treadle.audit"))
            events.close()
        turn = thread.call("pay") if ending == "timeout" else thread.resume()
        assert "blocked by crunch" in eventually(failing_parts)["tool loop"]
        release.set()

    eventually(lambda: not failing_parts())
    assert "took no effect" in turn.text
    assert (paid, sql("SELECT outcome FROM treadle.audit")) == ([], [{"outcome": "failed"}])
    assert metric("treadle_loop_blocked_seconds_total", {"loop": "tools"}) > 0
    assert thread.call("pay").text == "paid"


def test_a_tool_that_hangs_again_and_again_is_refused_until_its_threads_end(make_agent, release, watched, monkeypatch):
    _, metric = watched
    monkeypatch.setattr(stalls, "MAX_HUNG_CALLS", 2)
    hang = tool("hang_on", lambda: str(release.wait(60)), description="Hang.", timeout=0.1)
    thread = make_agent(hang).thread(user="ana")

    texts = [thread.call("hang_on").text for _ in range(3)]

    assert ["timed out" in text for text in texts] == [True, True, False]
    assert "2 earlier calls of it have yet to end" in texts[2]
    eventually(lambda: metric("treadle_tool_calls_hung", {"tool": "hang_on"}) == 2)
    release.set()
    eventually(lambda: metric("treadle_tool_calls_hung", {"tool": "hang_on"}) == 0)
    assert make_agent(tool(hang, timeout=60)).thread(user="ana").call("hang_on").text == "True"
