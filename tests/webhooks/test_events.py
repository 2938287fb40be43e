"""Each of the operator's events is sent once, whichever process causes it."""

import asyncio
import signal
import sys

from starlette.testclient import TestClient

from tests import processes
from tests.helpers import eventually
from tests.runs.driving import closed, submit
from tests.standin import calls, script
from tests.test_docs import ROOT, examples
from tests.webhooks.receiver import SECRET, receiving
from treadle import Context, Edit, Reject, ToolRuntime, loops, request_handoff, tool
from treadle.runs.repository import RunRepository
from treadle.store import lost_calls, threads


@tool
def get_help(reason: str, runtime: ToolRuntime) -> str:
    """Ask for staff."""
    request_handoff(runtime, reason)
    return "asked"


def test_a_run_that_fails_or_is_given_up_is_reported_once(make_quick_agent, serve_hooks, receiver, deliveries, sql):
    agent = make_quick_agent()
    front = serve_hooks(agent, worker=False)
    unserved, lost = (submit(front, "Hi", thread=name) for name in ("unserved", "lost"))
    sql("UPDATE treadle.runs SET status = 'running', crashes = 2 WHERE id = %s", lost.id)
    sql("SET search_path = treadle")
    sql("DELETE FROM procrastinate_jobs WHERE id = %s", lost.job_id)
    sql("UPDATE runs SET created_at = now() - interval '1 hour' WHERE id = %s", unserved.id)
    loops.call(RunRepository(front.agents.database).give_up_runs_of("agent", 600, {"error": "NoWorkerError"}))

    service = serve_hooks(agent)
    failed = submit(service, "fail")
    for run in (unserved, lost, failed, submit(service, "Hi")):
        closed(service, run)
    eventually(lambda: not deliveries())

    events = receiver.events("run.failed")
    assert sorted((each["thread_id"], each["error"]) for each in events) == [
        ("lost", "WorkerLostError"),
        ("t", "InternalError"),
        ("unserved", "NoWorkerError"),
    ]
    assert "private" not in str(events)
    assert len(receiver.messages) == 3


def test_an_unknown_outcome_is_reported_once_and_an_old_one_never(
    make_quick_agent, serve_hooks, receiver, deliveries, sql, monkeypatch
):
    @tool(effect=True, timeout=0.05)
    async def pay(amount: int) -> str:
        """Pay, too slowly."""
        await asyncio.sleep(60)

    def die_in_an_effect():
        died = processes.run([sys.executable, "-m", "tests.calls.crashing", "effect", "during", "SIGKILL"])
        assert died.returncode == -signal.SIGKILL, died
        [call] = sql("SELECT key::text, thread_id FROM treadle.ledger ORDER BY started_at DESC LIMIT 1")
        return call

    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    agent = make_quick_agent(pay)
    database = agent.host.database
    agent.thread("old", user="ana").run(script(calls(("pay", {"amount": 1}))))
    old = die_in_an_effect()
    loops.call(threads.delete(database, [old["thread_id"]]))
    for _ in range(2):
        serve_hooks(agent)

    agent.thread("new", user="ana").run(script(calls(("pay", {"amount": 2}))))
    lost = die_in_an_effect()
    timed_out, reported = receiver.wait_for("outcome.unknown", 2)
    assert (timed_out["thread_id"], timed_out["name"], timed_out["args"]) == ("new", "pay", {"amount": 2})
    assert reported["key"] == lost["key"] != old["key"]

    sql("UPDATE treadle.ledger SET outcome = 'unknown'")  # As when a process that was only paused gives its call up.
    assert loops.call(lost_calls.list_unnoticed(database)) == []
    eventually(lambda: not deliveries())
    assert len(receiver.messages) == 2


def test_a_librarys_handoff_reaches_slack_and_feishu_as_text(make_quick_agent, serve_hooks, receiver, monkeypatch):
    agent = make_quick_agent(get_help)
    serve_hooks(agent)
    reason = '<!channel> <at user_id="all"></at> 没收到货'
    agent.thread("t", user="ana").run(script(calls(("get_help", {"reason": reason}))))

    [event] = receiver.wait_for("handoff.requested")
    assert event | {"requested_at": None} == {
        "user_id": "ana",
        "thread_id": "t",
        "agent": "agent",
        "reason": reason,
        "requested_at": None,
    }

    [message] = receiver.messages
    monkeypatch.setenv("TREADLE_WEBHOOK_SECRET", SECRET)
    for chat_name in ("slack", "feishu"):
        relay = {}
        exec(examples(ROOT / "docs" / "webhooks.md")[0], relay)
        with receiving() as chat, TestClient(relay["app"]) as client:
            monkeypatch.setenv("CHAT", chat_name)
            monkeypatch.setenv("CHAT_WEBHOOK_URL", chat.url)
            statuses = [client.post("/treadle", content=message.body + b" ", headers=message.headers).status_code]
            for chat.status, chat.body in ((500, b""), (200, b'{"code": 0}'), (200, b'{"code": 0}')):
                statuses.append(client.post("/treadle", content=message.body, headers=message.headers).status_code)

        assert (statuses, len(chat.messages)) == ([401, 502, 204, 204], 2)
        shown = str(chat.messages[-1].json)
        assert "没收到货" in shown
        assert "<" not in shown


def test_each_review_is_requested_and_decided_once_however_it_ends(make_quick_agent, serve_hooks, receiver, sql):
    @tool(effect=True, approver="refunds:approve", preview=lambda args, _: f"Refund {args['amount']}")
    def refund(amount: int) -> str:
        """Refund."""
        return "refunded"

    @tool(approval=True)
    def confirm() -> str:
        """Ask only the user."""
        return "confirmed"

    agent = make_quick_agent(refund, confirm)
    serve_hooks(agent)
    sam = Context("sam", permissions={"refunds:approve"})
    agent.thread("own", user="ana").run(script(calls(("confirm", {}))))
    endings = ["edited", "rejected", "expired", "withdrawn", "deleted"]
    for name in endings:
        agent.thread(name, user="ana").run(script(calls(("refund", {"amount": 90})), "asked"))
    ids = {request.thread_id: request.id for request in agent.approvals(context=sam)}

    agent.decide(ids["edited"], Edit({"amount": 60}), context=sam)
    agent.decide(ids["rejected"], Reject("Too late."), context=sam)
    agent.thread("withdrawn", user="ana").withdraw(ids["withdrawn"])
    receiver.wait_for("approval.requested", 5)
    loops.call(threads.delete(agent.host.database, ["deleted"]))
    sql("UPDATE treadle.approvals SET expires_at = now() WHERE id = %s", ids["expired"])
    sql("UPDATE treadle.schedules SET due_at = now() WHERE subject = %s", ids["expired"])
    receiver.wait_for("approval.decided", 5)
    eventually(lambda: not sql("TABLE treadle.webhook_deliveries"))

    requested = {(each["id"], each["approver"], each["description"]) for each in receiver.events("approval.requested")}
    assert requested == {(each, "refunds:approve", "Refund 90") for each in ids.values()}
    decided = {each["thread_id"]: each for each in receiver.events("approval.decided")}
    assert [(decided[name]["status"], decided[name]["decided_by"]) for name in endings] == [
        ("approved", "sam"),
        ("rejected", "sam"),
        ("expired", None),
        ("withdrawn", "ana"),
        ("withdrawn", None),
    ]
    assert (decided["edited"]["args"], decided["edited"]["description"]) == ({"amount": 60}, "Refund 60")
    assert decided["rejected"]["reason"] == "Too late."
    assert "description" not in decided["deleted"]
    assert len(receiver.messages) == 10
