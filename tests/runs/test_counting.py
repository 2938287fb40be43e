"""The overview counts a served turn once, whatever happens to its attempts."""

from datetime import UTC, datetime, timedelta

from tests.helpers import ANA, eventually
from tests.runs.driving import HELD_TURN, Gate, closed, submit
from tests.standin import calls, script
from treadle import loops, tool
from treadle.runs.run import RunOptions
from treadle.store import operations, users
from treadle.store.overview import Overview


def counts(agent):
    edges = [datetime.now(UTC) + timedelta(hours=hours) for hours in (-1, 1)]
    charts = loops.call(Overview(agent.host.database).read(["agent"], edges))["charts"]
    return [charts[name]["total"]["count"] for name in ("turns", "errors", "queue", "answer")]


def test_a_turn_that_is_handed_over_or_taken_over_counts_once(make_agent, serve, sql):
    gate = Gate()
    agent = make_agent(gate.tool)
    first = serve(agent)
    runs = [submit(first, HELD_TURN, thread=name) for name in ("handed", "taken")]
    eventually(lambda: gate.entered == 2)
    loops.call(first.stop())
    sql("DELETE FROM treadle.operations WHERE thread_id = 'taken'")  # A worker that is killed stores nothing.
    assert counts(agent) == [1, 0, 1, 0]

    gate.open()
    second = serve(agent)

    assert [closed(second, run).attempts for run in runs] == [2, 2]
    assert counts(agent) == [2, 0, 2, 2]
    [run] = loops.call(operations.timeline(agent.host.database, "handed", "ana", 10, 0))
    assert run["result"] == "succeeded"
    assert [each["result"] for each in run["calls"] if each["kind"] == "tool"] == ["cancelled", "succeeded"]


def test_a_run_that_fails_without_its_thread_is_one_error_and_one_with_no_thread_is_kept(make_agent, serve, sql):
    agent = make_agent()
    idle = serve(agent, start=False)
    given_up = submit(idle, "Queued")
    sql("""UPDATE treadle.runs SET status = 'error', error = '{"error": "NoWorkerError"}', cancel = 'interrupt'""")
    stateless = loops.call(idle.submit(ANA, "s", RunOptions(create_thread="temporary"), input={"messages": ["Hi"]}))
    assert counts(agent) == [0, 1, 0, 0]

    service = serve(agent)
    closed(service, given_up)
    closed(service, stateless)
    sql("DELETE FROM treadle.threads WHERE temporary")

    assert counts(agent) == [2, 1, 1, 1]
    [run] = loops.call(operations.timeline(agent.host.database, "t", "ana", 10, 0))
    assert (run["begins_turn"], run["result"], run["calls"]) == (True, "failed", [])
    loops.call(users.erase(agent.host.database, "ana"))
    assert counts(agent) == [0, 0, 0, 0]


def test_the_metrics_count_cost_if_the_operator_asks(make_agent, serve):
    service = serve(make_agent(), cost_metrics=True)

    submit(service, "Hello")

    counted = b'treadle_cost_total{agent="agent",currency="USD",model="deepseek:deepseek-flash"} 0.0'
    eventually(lambda: counted in service._metrics.render())


def test_a_background_call_is_in_its_threads_timeline_and_only_the_reply_to_it_is_a_turn(make_agent, serve):
    @tool(background=True)
    def report() -> str:
        """Run in the background."""
        return "ok"

    agent = make_agent(report)
    submit(serve(agent), script(calls(("report", {})), "Started."))

    def timeline():
        return loops.call(operations.timeline(agent.host.database, "t", "ana", 10, 0))

    eventually(lambda: len(timeline()) == 3)
    results = [[each["result"] for each in run["calls"] if each["kind"] == "tool"] for run in timeline()]
    assert sorted(zip([run["begins_turn"] for run in timeline()], results, strict=True)) == [
        (False, ["succeeded"]),
        (True, []),
        (True, ["queued"]),
    ]
