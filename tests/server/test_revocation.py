"""A key that is revoked while its run is queued or running."""

import pytest

from tests.server.harness import texts, until_held, user
from tests.standin import calls, script
from treadle import loops
from treadle.settings import Settings
from treadle.store import keys
from treadle.store.database import Database


def revoke(site, key):
    database = Database(Settings(), site.database)
    loops.call(keys.revoke(database, key))
    loops.call(database.close())


@pytest.mark.parametrize("credential", ["key", "session"])
def test_no_effect_starts_under_a_revoked_key(shared, client, thread, gate, credential):
    key = secret = shared.key(client.user)
    if credential == "session":
        secret = client.raw.post("/session", json={"key": key}).json()["token"]
    doomed = shared.client(shared.process, secret)
    running = script(calls(("hold", {"until": str(gate)})), calls(("email", {"to": "running"})), "finished")
    queued = script(calls(("email", {"to": "queued"})))
    stream = doomed.runs.stream(thread, "agent", input=user(running), stream_mode="custom")
    until_held(stream)
    run_id = doomed.runs.create(thread, "agent", input=user(queued))["run_id"]

    revoke(shared, key)
    gate.touch()
    error = client.runs.join(thread, run_id)["__error__"]
    stream.close()

    refusal, answer, kept = texts(client.threads.get_state(thread)["values"])[-3:]
    assert "has been revoked" in refusal
    assert "has been revoked" in error["message"]
    assert (answer, kept, shared.effects()) == ("finished", queued, [])


def test_an_approval_that_a_revoked_key_gave_is_spent(site):
    process = site.start("--no-worker")
    key = site.key("ana", "refunds")
    doomed, client = site.client(process, key), site.client(process, site.key("ana", "refunds"))
    thread = client.threads.create()["thread_id"]
    first = site.start(command="worker")
    client.runs.wait(thread, "agent", input=user(script(calls(("refund", {"amount": 5})))))
    first.popen.terminate()
    first.popen.wait()
    run_id = doomed.runs.create(thread, "agent", command={"resume": {"decisions": [{"type": "approve"}]}})["run_id"]

    revoke(site, key)
    site.start(command="worker")

    assert "has been revoked" in texts(client.runs.join(thread, run_id))[2]
    client.runs.wait(thread, "agent")
    assert site.effects() == []
