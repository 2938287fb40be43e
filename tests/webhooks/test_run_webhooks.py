"""The SDK's `webhook=`, the hosts that it may name, and the desk's routes."""

import pytest
from langgraph_sdk import get_sync_client
from standardwebhooks import WebhookVerificationError

from tests.helpers import eventually
from tests.runs.driving import HELD_TURN, Gate, closed, submit
from tests.server.harness import Site, texts, user
from tests.webhooks.receiver import SECRET, receiving
from treadle import Context, loops
from treadle.errors import ConfigurationError, InvalidInputError
from treadle.runs.webhooks import payloads
from treadle.runs.webhooks.targets import Targets, as_secret
from treadle.settings import ServiceSettings
from treadle.store import keys, threads

HOSTS = "Hooks.example.com, *.shop.example, api.example.com:8443, http://backend:8080/, http://[::1]:81,"


def targets(**settings):
    return Targets(ServiceSettings(**{"webhook_secret": SECRET, "webhook_hosts": HOSTS} | settings))


def test_only_a_listed_scheme_name_and_port_is_allowed():
    allowed = {
        "https://hooks.example.com": "hooks.example.com",
        "HTTPS://HOOKS.Example.com:443/a?b=@c#d": "hooks.example.com",
        "https://a.b.shop.example/订单": "a.b.shop.example",
        "https://api.example.com:8443?x": "api.example.com:8443",
        "http://backend:8080/x": "backend:8080",
        "http://[::1]:81/": "[::1]:81",
    }
    refused = [
        "/hidden",
        "//hooks.example.com/hidden",
        "http://hooks.example.com/hidden",
        "http://hooks.example.com:443/hidden",
        "ftp://hooks.example.com/hidden",
        "https://hooks.example.com:8443/hidden",
        "https://hooks.example.com:0/hidden",
        "https://api.example.com/hidden",
        "https://hooks.example.com.other.example/hidden",
        "https://hooks.example.com./hidden",
        "https://a.hooks.example.com/hidden",
        "https://otherhooks.example.com/hidden",
        "https://shop.example/hidden",
        "https://myshop.example/hidden",
        "https://.shop.example/hidden",
        "https://ana:hidden@hooks.example.com/",
        "https://hooks.example.com@other.example/hidden",
        "https://hooks.example.com:443@other.example/hidden",
        "https://other.example\\@hooks.example.com/hidden",
        "https://other.example#.shop.example/hidden",
        "https://other.example%2f.shop.example/hidden",
        "https://hoo\N{KELVIN SIGN}s.example.com/hidden",
        "https://hooks。example.com/hidden",
        "https://hooks.example.com/hidden\n",
        " https://hooks.example.com/hidden",
        "https://hooks.example.com/hidden" + "x" * 2000,
    ]
    listed = targets()

    assert {url: listed.for_run(url).host for url in allowed} == allowed
    for url in refused:
        with pytest.raises(InvalidInputError, match=r"^webhook ") as raised:
            listed.for_run(url)
        assert "hidden" not in str(raised.value)
    assert len({*(listed.for_run(url).keys[0] for url in allowed)}) == len({*allowed.values()})


def test_a_wrong_setting_is_named_and_not_shown():
    for name, value in [
        ("webhook_url", "ops.example.com/hidden"),
        ("webhook_secret", "hidden"),
        ("webhook_secret", "whsec_hidden!" + "a" * 40),
        ("webhook_secret", None),
        ("webhook_hosts", "*"),
        ("webhook_hosts", "*.0.1"),
        ("webhook_hosts", "https://a.example/hidden"),
        ("webhook_hosts", "ana:hidden@a.example"),
    ]:
        with pytest.raises(ConfigurationError, match=f"TREADLE_{name.upper()}") as raised:
            targets(**{name: value})
        assert "hidden" not in str(raised.value)
    assert targets(webhook_url="https://ana:word@Ops.example.com/a@b").operator.host == "ops.example.com"


def test_the_sdks_webhook_arrives_and_staff_send_a_failed_one_again(database, standin, tmp_path, receiver, sql):
    with Site(database, standin, tmp_path) as site, receiving() as unlisted:
        server = site.start(webhook_secret=SECRET, webhook_hosts=receiver.url)
        ana = site.client(server, site.key("ana"))
        sam = site.enter_context(get_sync_client(url=server.url, api_key=site.key("sam", "threads:staff"))).http.client
        thread = ana.threads.create()["thread_id"]

        body = {"input": user("Refused"), "webhook": f"{unlisted.url}/hidden"}
        refusal = ana.http.client.post(f"/threads/{thread}/runs", json=body)
        assert (refusal.status_code, ana.runs.list(thread)) == (422, [])
        assert "TREADLE_WEBHOOK_HOSTS" in refusal.text

        receiver.status = 410
        url = f"{receiver.url}/hidden?token=hidden"
        run = ana.runs.create(thread, "agent", input=user("你好"), metadata={"order": 7}, webhook=url)
        [listed] = eventually(lambda: sam.get("/desk/webhooks").json())
        assert listed | {"id": None, "created_at": None} == {
            "id": None,
            "event": "run.ended",
            "host": receiver.host,
            "attempts": 1,
            "last_error": "It answered HTTP 410.",
            "created_at": None,
            "next_attempt_at": None,
        }

        ana.runs.wait(thread, "agent", input=user("Later"))
        receiver.status = 200
        retry = f"/desk/webhooks/{listed['id']}/retry"
        assert ana.http.client.get("/desk/webhooks").status_code == ana.http.client.post(retry).status_code == 403
        assert sam.post(retry).status_code == 200
        eventually(lambda: not sam.get("/desk/webhooks").json() and not sql("TABLE treadle.webhook_deliveries"))
        assert sam.post(retry).status_code == 404
        assert sql("SELECT member, action, user_id FROM treadle.staff_actions") == [
            {"member": "sam", "action": "resend", "user_id": "ana"}
        ]

        first, second = receiver.at("/hidden?token=hidden")
        sent = second.verified(as_secret(targets(webhook_hosts=receiver.url).for_run(url).keys[0]))
        ended = ana.runs.get(thread, run["run_id"])
        assert sent.keys() == {*ended, "values", "run_started_at", "run_ended_at", "webhook_sent_at"}
        assert all(sent[name] == ended[name] for name in ended if not name.endswith("_at"))
        assert (first.id, texts(sent["values"])) == (second.id, ["你好", "done"])
        with pytest.raises(WebhookVerificationError):
            second.verified(SECRET)  # So it cannot pass for one of the operator's events.
        assert "hidden" not in str([server.log(), refusal.text, ended, sql("SELECT webhook FROM treadle.runs")])


def test_each_way_of_ending_sends_once(make_quick_agent, serve_hooks, receiver, deliveries, monkeypatch):
    gate = Gate()
    service = serve_hooks(make_quick_agent(gate.tool))

    def send(name, text, thread=None):
        webhook = service.webhook_targets.for_run(f"{receiver.url}/{name}")
        return submit(service, text, thread=thread or name, webhook=webhook)

    failed, stopped = send("failed", "fail"), send("stopped", HELD_TURN)
    send("rolled", HELD_TURN)
    send("deleted", HELD_TURN)
    queued = send("queued", "Hi", "stopped")
    eventually(lambda: gate.entered == 3)
    loops.call(service.cancel("ana", "interrupt", thread_id="stopped"))
    loops.call(service.cancel("ana", "rollback", thread_id="rolled"))
    loops.call(threads.delete(service.agents.database, ["deleted"]))
    for run in (failed, stopped, queued):
        closed(service, run)
    eventually(lambda: receiver.at("/rolled") and not deliveries())

    sent = [(each.path, each.json) for each in receiver.messages if each.path != "/events"]
    assert sorted((path, body["status"], bool(body["values"]), bool(body["error"])) for path, body in sent) == [
        ("/failed", "error", True, True),
        ("/rolled", "rollback", False, False),
        ("/stopped", "interrupted", True, False),
    ]

    monkeypatch.setattr(payloads, "MAX_BYTES", 2000)
    send("large", "x" * 2000)
    assert eventually(lambda: receiver.at("/large"))[0].json["values"] is None


def test_a_late_delivery_has_no_state_that_its_sender_could_not_read_now(
    make_quick_agent, serve, serve_hooks, receiver, deliveries, make_agent
):
    agent = make_quick_agent()
    unaware = serve(agent)
    database = unaware.agents.database
    listed = targets(webhook_hosts=f"{receiver.url}, http://localhost:{receiver.server_port}")
    key_id = loops.call(keys.identify(database, loops.call(keys.create(database, Context("ana"))))).key_id
    for name, options in (("revoked", {"key_id": key_id}), ("taken", {}), ("kept", {})):
        closed(unaware, submit(unaware, "Hi", thread=name, webhook=listed.for_run(f"{receiver.url}/{name}"), **options))
    delisted = listed.for_run(f"http://localhost:{receiver.server_port}/delisted")
    closed(unaware, submit(unaware, "Hi", webhook=delisted))
    loops.call(keys.revoke(database, key_id))
    loops.call(threads.delete(database, ["taken"]))
    agent.thread("taken", user="bo").run("His secret")

    other = serve_hooks(make_agent(name="other"))  # It cannot read these threads, so it leaves them.
    closed(other, submit(other, "Hi", thread="other", webhook=listed.for_run(f"{receiver.url}/other")))
    eventually(lambda: receiver.at("/other"))
    assert len(receiver.messages) == 1
    serve_hooks(agent)

    eventually(lambda: [row["attempts"] > 0 for row in deliveries()] == [True])
    assert "TREADLE_WEBHOOK_HOSTS" in deliveries()[0]["last_error"]
    has_values = {each.path: bool(each.json["values"]) for each in receiver.messages}
    assert has_values == {"/other": True, "/revoked": False, "/taken": False, "/kept": True}
