"""How a delivery is signed, tried again and recovered, and that it holds nothing else up."""

import logging

import pytest
from standardwebhooks import WebhookVerificationError

from tests.helpers import eventually
from tests.runs.driving import HELD_TURN, Gate, closed, current, submit
from tests.webhooks.receiver import SECRET, receiving
from treadle import Context, loops
from treadle.runs.webhooks import posting, sender
from treadle.runs.webhooks.targets import Target, as_secret
from treadle.store import threads, users, webhooks


def test_nothing_is_recorded_until_some_process_has_the_url_or_long_after(
    make_quick_agent, serve, serve_hooks, receiver, deliveries, sql
):
    agent = make_quick_agent()
    unaware = serve(agent)
    closed(unaware, submit(unaware, "fail"))
    assert deliveries() == sql("SELECT FROM treadle.procrastinate_jobs WHERE priority < 0") == []

    loops.call(serve_hooks(agent, worker=False).stop())
    failed = closed(unaware, submit(unaware, "fail"))
    closed(unaware, submit(unaware, "A later turn, for which the worker has looked at the queue again"))
    [waiting] = deliveries()
    assert (waiting["attempts"], receiver.messages) == (0, [])

    serve_hooks(agent)
    assert [event["run_id"] for event in receiver.wait_for("run.failed")] == [str(failed.id)]
    eventually(lambda: not deliveries())

    sql("UPDATE treadle.webhook_receiver SET wanted_until = now()")
    closed(unaware, submit(unaware, "fail"))
    assert (deliveries(), len(receiver.messages)) == ([], 1)


def test_a_failing_delivery_backs_off_is_given_up_and_is_sent_again_under_one_id(
    make_quick_agent, serve_hooks, receiver, deliveries, sql, caplog
):
    caplog.set_level(logging.DEBUG)
    newer = as_secret(b"n" * 32)
    receiver.status = 500
    service = serve_hooks(make_quick_agent(), "/hidden-path?token=hidden-token", webhook_secret=f"{newer} {SECRET}")
    database = service.agents.database
    submit(service, "fail")

    def attempted(count):
        query = "SELECT *, extract(epoch FROM next_attempt_at - now()) AS wait FROM treadle.webhook_deliveries"
        return eventually(lambda: sql(f"{query} WHERE attempts = %s", count))[0]

    row = attempted(1)
    assert loops.call(webhooks.list_failing(database)) == []
    sql("UPDATE treadle.webhook_deliveries SET next_attempt_at = now()")  # Its time comes.
    for count, seconds in enumerate(sender.RETRY_SECONDS[1:], 2):
        assert seconds / 2 < attempted(count)["wait"] <= seconds * 1.1
        loops.call(webhooks.retry_now(database, row["id"], "sam"))
    attempted(10)

    [listed] = loops.call(webhooks.list_failing(database))
    assert (listed.host, listed.last_error, listed.next_attempt_at) == (receiver.host, "It answered HTTP 500.", None)
    loops.call(service._metrics.refresh(database))
    assert b"treadle_webhooks_failing 1.0" in service._metrics.render()
    assert b'treadle_webhook_attempts_total{event="run.failed",result="given_up"} 1.0' in service._metrics.render()

    receiver.status = 200
    loops.call(webhooks.retry_now(database, row["id"], "sam"))
    eventually(lambda: not deliveries())
    assert [(each.id, each.body) for each in receiver.messages] == [(str(row["id"]), receiver.messages[0].body)] * 11
    assert receiver.messages[-1].verified(newer) == receiver.messages[-1].verified(SECRET)
    with pytest.raises(WebhookVerificationError):
        receiver.messages[-1].verified(as_secret(b"x" * 32))
    assert receiver.host in caplog.text
    assert "hidden-" not in caplog.text + str(row)


async def test_what_counts_as_a_failure(receiver, monkeypatch):
    async def post(path, status=200, url=receiver.url, **headers):
        receiver.status, receiver.headers = status, headers
        return await posting.post(Target(url + path, receiver.host, [b"key"]), "id", b"{}")

    assert await post("/endless") is None
    for status in (302, 307):
        assert "redirects are not followed" in (await post("/", status, Location=f"{receiver.url}/moved")).reason
    assert receiver.at("/moved") == []
    assert sender._retry_seconds(0, await post("/", 410)) is None
    assert sender._retry_seconds(0, await post("/", 429, **{"Retry-After": "120"})) == 120
    assert sender._retry_seconds(0, await post("/", 503, **{"Retry-After": "9" * 5000})) == 3600
    assert await post("/named", url=f"http://user:word@localhost:{receiver.server_port}") is None
    assert receiver.at("/named")[0].headers["authorization"] == "Basic dXNlcjp3b3Jk"
    assert "hidden" not in (await post("/hidden", 99)).reason
    with receiving() as proxy, monkeypatch.context() as patch:
        patch.setenv("http_proxy", proxy.url)
        patch.setenv("no_proxy", "")
        assert await post("/through") is None
        assert [message.path for message in proxy.messages] == [f"{receiver.url}/through"]
    monkeypatch.setattr(posting, "SECONDS", 0.05)
    assert (await post("/held")).reason == "It did not answer within 0.05 s."


def test_a_delivery_outlives_its_job_and_its_worker(make_quick_agent, serve, serve_hooks, receiver, deliveries, sql):
    agent = make_quick_agent()
    stopping = serve_hooks(agent, "/held")
    submit(stopping, "fail")
    receiver.wait_for("run.failed")
    loops.call(stopping.stop())

    unaware = serve(agent)
    for thread in ("deleted", "stalled"):
        closed(unaware, submit(unaware, "fail", thread=thread))
    _, deleted, stalled = deliveries()
    sql("SET search_path = treadle")
    sql("DELETE FROM treadle.procrastinate_jobs WHERE id = %s", deleted["job_id"])
    sql("UPDATE treadle.procrastinate_jobs SET status = 'doing' WHERE id = %s", stalled["job_id"])
    serve_hooks(agent)

    eventually(lambda: not deliveries() and not sql("TABLE treadle.procrastinate_jobs"))
    expected = [receiver.at("/held")[0].id, str(deleted["id"]), str(stalled["id"])]
    assert sorted(message.id for message in receiver.at("/events")) == sorted(expected)


def test_a_users_hung_webhooks_hold_up_no_turn_no_event_and_no_other_users(
    make_quick_agent, serve_hooks, receiver, deliveries, monkeypatch
):
    monkeypatch.setattr(sender, "RUN_WEBHOOKS_AT_ONCE", 4)
    monkeypatch.setattr(posting, "SECONDS", 60)
    gate = Gate()
    service = serve_hooks(make_quick_agent(gate.tool), concurrency=1)

    def hook(path):
        return service.webhook_targets.for_run(receiver.url + path)

    for number in range(6):
        closed(service, submit(service, "Hi", thread=f"t{number}", webhook=hook("/held")))
    submit(service, "fail", thread="his", caller=Context("bo"), webhook=hook("/his"))
    receiver.wait_for("run.failed")
    eventually(lambda: receiver.at("/his"))
    assert len(receiver.at("/held")) == 3

    # Nor does a run get a webhook's slot.
    submit(service, HELD_TURN, thread="first")
    second = submit(service, "Hi", thread="second")
    eventually(lambda: gate.entered)
    receiver.released.set()
    eventually(lambda: not deliveries())
    assert (len(receiver.at("/held")), current(service, second).status) == (6, "pending")
    gate.open()
    assert closed(service, second).status == "success"


def test_what_waits_is_exported_forgotten_expired_and_erased(make_quick_agent, serve, serve_hooks, deliveries, sql):
    agent = make_quick_agent()
    serve_hooks(agent, worker=False)
    service = serve(agent)
    database = service.agents.database
    for thread in ("old", "deleted", "kept"):
        closed(service, submit(service, "fail", thread=thread))

    sql("UPDATE treadle.webhook_deliveries SET created_at = now() - interval '15 days' WHERE thread_id = 'old'")
    loops.call(webhooks.delete_expired(database))
    loops.call(threads.delete(database, ["deleted"]))
    exported = loops.call(users.export(database, "ana"))["webhooks"]
    assert [(each["thread_id"], bool(each["words"])) for each in exported] == [("deleted", False), ("kept", True)]

    loops.call(users.erase(database, "ana"))
    assert deliveries() == []
    eventually(lambda: not sql("TABLE treadle.procrastinate_jobs"))
