"""What an earlier release's server stored opens whole, and each thread goes on from where it was left.

These tests use only the command and HTTP, so that they hold however the code behind those changes.
"""

import json
from datetime import datetime

import pytest
from langgraph_sdk.errors import NotFoundError

from tests.server.harness import Site, texts, user
from tests.store.formats.record import HERE, read_dump
from tests.store.formats.record_served import AGENT, APPROVE, EMAIL, PAY, PAY_AND_REFUND, QUEUED, WIRE
from treadle.cli import main

pytestmark = pytest.mark.unmigrated


@pytest.fixture(params=["1-served"])
def kept(request, sql):
    """What the client kept of a dump, which is now in the database."""
    sql(read_dump(request.param))
    return json.loads((HERE / f"{request.param}.json").read_text())


@pytest.fixture
def site(kept, database, standin, tmp_path):
    with Site(database, standin, tmp_path) as own:
        yield own


@pytest.fixture
def client(site, kept):
    """A client of a server with a worker, which has finished the queued runs. Their effects are not counted."""
    client = site.client(site.start(agent=AGENT), kept["key"])
    client.runs.join("queued-message", kept["message_run"])
    client.runs.join("queued-answer", kept["answer_run"])
    (site.folder / "effects.log").unlink()
    return client


@pytest.fixture
def command(capsys):
    """Run the `treadle` command, and return what it printed."""

    def run(*arguments):
        with pytest.raises(SystemExit) as ended:
            main(list(arguments))
        assert not ended.value.code
        return capsys.readouterr().out

    return run


def transcript(client, thread, **options):
    return texts(client.threads.get_state(thread, **options)["values"])


def checkpoints_before(client, thread, node):
    """The checkpoints from which a node runs next, oldest first."""
    history = client.threads.get_history(thread, limit=100)
    return [state["checkpoint"] for state in reversed(history) if state["next"] == [node]]


def pending(client, thread):
    """A thread's interrupts, by the name of the tool that each asks about."""
    interrupts = client.threads.get_state(thread)["interrupts"]
    return {interrupt["value"]["action_requests"][0]["name"]: interrupt for interrupt in interrupts}


def description(interrupt):
    return interrupt["value"]["action_requests"][0]["description"]


def audit(command, thread):
    return json.loads(command("audit", "--thread", thread, "--json"))


def outcomes(command, thread):
    return sorted((entry["tool"], entry["outcome"]) for entry in audit(command, thread))


def test_it_opens_whole_and_only_for_its_owner(site, kept):
    process = site.start("--no-worker", agent=AGENT)
    client = site.client(process, kept["key"])
    stranger = site.client(process, site.key("bob"))

    assert {thread["thread_id"]: thread["status"] for thread in client.threads.search()} == {
        "queued-message": "busy",
        "queued-answer": "busy",
        "branched": "idle",
        "unknown-outcome": "idle",
        "two-approvals": "interrupted",
    }
    assert [run["status"] for run in client.runs.list("queued-message")] == ["pending", "success"]
    assert client.runs.get("queued-answer", kept["answer_run"])["status"] == "pending"
    assert transcript(client, "queued-message") == ["First", "done"]
    assert transcript(client, "queued-answer") == [PAY, ""]
    assert transcript(client, "branched") == ["First", "done", "Edited", "done"]
    assert transcript(client, "two-approvals") == [PAY_AND_REFUND, ""]
    for interrupt in [*pending(client, "queued-answer").values(), *pending(client, "two-approvals").values()]:
        expiry = datetime.fromisoformat(interrupt["value"]["expires_at"])
        assert expiry.year > 3000, "this dump would stop resuming when its approvals expire"
    assert stranger.threads.search() == []
    with pytest.raises(NotFoundError):
        stranger.threads.get_state("branched")
    assert site.effects() == []


def test_a_worker_plays_the_queued_message_and_the_queued_answer_once(site, kept, command):
    client = site.client(site.start("--no-worker", agent=AGENT), kept["key"])
    headers = {"Idempotency-Key": "queued-once"}
    retried = client.runs.create("queued-message", "agent", input=user(QUEUED), headers=headers)

    site.start(command="worker", agent=AGENT)

    assert retried["run_id"] == kept["message_run"]
    after_the_message = client.runs.join("queued-message", kept["message_run"])
    after_the_answer = client.runs.join("queued-answer", kept["answer_run"])
    assert texts(after_the_message) == ["First", "done", QUEUED, "", "sent", "Sent at last."]
    assert texts(after_the_answer) == [PAY, "", "paid 5", "Paid."]
    assert sorted(site.effects()) == ["email queued", "pay 5"]
    assert [run["status"] for run in client.runs.list("queued-message")] == ["success", "success"]
    assert client.runs.get("queued-answer", kept["answer_run"])["status"] == "success"
    [entry] = audit(command, "queued-answer")
    assert (entry["tool"], entry["outcome"], entry["approver"]) == ("pay", "succeeded", "ana")


def test_both_branches_are_there_and_the_effect_on_the_old_one_is_not_repeated_unasked(site, client, kept):
    old_branch = transcript(client, "branched", checkpoint=kept["old_branch"])

    values = client.runs.wait("branched", "agent", input=user(EMAIL))

    assert old_branch == ["First", "done", EMAIL, "", "sent", "Sent."]
    assert texts(values) == ["First", "done", "Edited", "done", EMAIL, ""]
    assert "Already done" in description(pending(client, "branched")["email"])
    assert site.effects() == []


def test_a_stored_call_that_is_replayed_finds_its_stored_result(site, client):
    [at_the_call] = checkpoints_before(client, "branched", "tools")

    values = client.runs.wait("branched", "agent", checkpoint=at_the_call)

    assert texts(values) == ["First", "done", EMAIL, "", "sent", "Sent."]
    assert site.effects() == []


def test_an_unknown_outcome_is_not_repeated_unasked_and_can_be_settled(site, client, command):
    asked, _, result, reply = transcript(client, "unknown-outcome")
    [entry] = audit(command, "unknown-outcome")

    before_the_first_reply = checkpoints_before(client, "unknown-outcome", "model")[0]
    client.runs.wait("unknown-outcome", "agent", checkpoint=before_the_first_reply)
    warning = description(pending(client, "unknown-outcome")["wire"])
    command("audit", "settle", entry["key"], "succeeded")

    assert (asked, reply) == (WIRE, "I cannot tell.")
    assert result.startswith("Outcome unknown")
    assert (entry["outcome"], entry["args"]) == ("unknown", {"amount": 7})
    assert "outcome unknown" in warning
    assert site.effects() == []
    settled = {found["key"]: found["outcome"] for found in audit(command, "unknown-outcome")}
    assert settled[entry["key"]] == "succeeded"


def test_two_pending_calls_are_approved_one_at_a_time_and_run_as_they_were_shown(site, client, command):
    asked = pending(client, "two-approvals")

    client.runs.wait("two-approvals", "agent", command={"resume": {asked["refund"]["id"]: APPROVE}})
    still_asked = pending(client, "two-approvals")
    values = client.runs.wait("two-approvals", "agent", command={"resume": {asked["pay"]["id"]: APPROVE}})

    assert description(asked["refund"]) == "Refund 10 for order A7 to ana."
    assert [interrupt["id"] for interrupt in still_asked.values()] == [asked["pay"]["id"]]
    assert texts(values) == [PAY_AND_REFUND, "", "paid 3", "refunded 10", "Both answered."]
    assert sorted(site.effects()) == ["pay 3", "refund A7 10"]
    assert outcomes(command, "two-approvals") == [("pay", "succeeded"), ("refund", "succeeded")]


def test_one_pending_call_is_rejected_and_the_other_approved_together(site, client, command):
    asked = pending(client, "two-approvals")
    answers = {asked["pay"]["id"]: {"decisions": [{"type": "reject"}]}, asked["refund"]["id"]: APPROVE}

    values = client.runs.wait("two-approvals", "agent", command={"resume": answers})

    assert texts(values)[-2:] == ["refunded 10", "Both answered."]
    assert site.effects() == ["refund A7 10"]
    assert outcomes(command, "two-approvals") == [("pay", "rejected"), ("refund", "succeeded")]


def test_a_new_message_declines_both_pending_calls(site, client, command):
    values = client.runs.wait("two-approvals", "agent", input=user("Never mind"))

    assert texts(values)[-2:] == ["Never mind", "done"]
    assert site.effects() == []
    assert outcomes(command, "two-approvals") == [("pay", "declined"), ("refund", "declined")]
