"""The chat agent takes breakpoints, and none of the other ways to steer a graph."""

import pytest

from tests.helpers import ANA
from tests.runs.driving import closed, submit, transcript
from tests.standin import calls, script
from treadle import loops
from treadle.errors import InvalidInputError
from treadle.runs.run import RunOptions
from treadle.tools import calculate


def test_a_run_with_a_breakpoint_stops_there_and_is_out_of_a_released_workers_reach(make_agent, serve, sql):
    agent = make_agent(calculate)
    service = serve(agent, start=False)
    run = submit(service, script(calls(("calculate", {"expression": "1+1"})), "Two"), interrupt_before=["tools"])
    submit(service, "Hi", thread="other")

    queues = sql("SELECT queue_name FROM treadle.procrastinate_jobs ORDER BY id")
    assert [row["queue_name"] for row in queues] == ["treadle.named", "treadle"]

    loops.call(service.start(loops.tool_loop()))
    closed(service, run)
    assert loops.call(service.agents.default.states.get("t")).next == ("tools",)
    closed(service, loops.call(service.submit(ANA, "t", RunOptions())))
    assert transcript(agent)[-1] == "Two"

    for steering in [{"as_node": "tools"}, {"namespace": "tools:1"}]:
        with pytest.raises(InvalidInputError):
            loops.call(service.agents.default.states.update(ANA, "t", {}, **steering))
