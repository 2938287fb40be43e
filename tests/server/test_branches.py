"""Rolling back a run that branched from a pending call, and refusing one whose client has an old state."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from langgraph_sdk.errors import APIStatusError

from tests.server.harness import texts, until_held, user
from tests.standin import calls, script

APPROVE = {"resume": {"decisions": [{"type": "approve"}]}}


def ask_for_refund(client, thread, amount, **options):
    client.runs.wait(thread, "agent", input=user(script(calls(("refund", {"amount": amount})))), **options)
    return client.threads.get_state(thread)


def edit_and_roll_back(client, thread, gate, state):
    message = user(script(calls(("hold", {"until": str(gate)}))))
    stream = client.runs.stream(thread, "agent", input=message, checkpoint=state["checkpoint"], stream_mode="custom")
    run_id = until_held(stream)[0].data["run_id"]
    client.runs.cancel(thread, run_id, wait=True, action="rollback")


@pytest.mark.parametrize("first_is_answered", [True, False])
def test_the_thread_is_as_it_was_and_its_call_can_be_answered(shared, client, thread, gate, first_is_answered):
    first = ask_for_refund(client, thread, 1)
    if first_is_answered:
        client.runs.wait(thread, "agent", command=APPROVE)
    before = ask_for_refund(client, thread, 2)
    history = client.threads.get_history(thread, limit=100)

    edit_and_roll_back(client, thread, gate, first)

    assert client.threads.get_state(thread) == before
    assert client.threads.get_history(thread, limit=100) == history
    assert client.threads.get(thread)["status"] == "interrupted"
    assert texts(client.runs.wait(thread, "agent", command=APPROVE))[-2:] == ["refunded 2", "done"]
    assert shared.effects() == ["refund 1"] * first_is_answered + ["refund 2"]


def test_a_branch_does_not_decline_the_call_of_the_branch_that_it_leaves(shared, client, thread, gate):
    client.runs.wait(thread, "agent", input=user("Hello"))
    start = client.threads.get_state(thread)
    paused = ask_for_refund(client, thread, 1)
    client.runs.wait(thread, "agent", input=user("Elsewhere"), checkpoint=start["checkpoint"])

    edit_and_roll_back(client, thread, gate, paused)

    assert texts(client.threads.get_state(thread)["values"]) == ["Hello", "done", "Elsewhere", "done"]
    answered = client.runs.wait(thread, "agent", command=APPROVE, checkpoint=paused["checkpoint"])
    assert texts(answered)[-2:] == ["refunded 1", "done"]
    assert shared.effects() == ["refund 1"]


def test_a_call_that_is_dismissed_at_an_earlier_checkpoint_stays_refused(shared, client, thread):
    client.runs.wait(thread, "agent", input=user("Hello"))
    start = client.threads.get_state(thread)
    paused = ask_for_refund(client, thread, 1)
    client.runs.wait(thread, "agent", input=user("Elsewhere"), checkpoint=start["checkpoint"])

    client.runs.wait(thread, "agent", command={"goto": "__end__"}, checkpoint=paused["checkpoint"])
    client.raw.post(f"/threads/{thread}/runs/wait", json={"command": APPROVE, "checkpoint": paused["checkpoint"]})

    assert shared.effects() == []


def test_a_branch_from_a_pending_call_tells_the_model_that_a_message_declined_it(client, thread):
    client.runs.wait(thread, "agent", input=user("Hello"))
    start = client.threads.get_state(thread)
    paused = ask_for_refund(client, thread, 1)
    client.runs.wait(thread, "agent", input=user("Elsewhere"), checkpoint=start["checkpoint"])

    branch = client.runs.wait(thread, "agent", input=user("Never mind"), checkpoint=paused["checkpoint"])

    assert "declined this call by sending a new message" in texts(branch)[-3]


def test_a_run_is_accepted_only_while_the_thread_rests_at_the_checkpoint_that_it_expects(client, thread, gate):
    def create(text, expected, key=None, **more):
        body = {"input": user(text), "expected_checkpoint_id": expected, **more}
        try:
            run = client.http.post(f"/threads/{thread}/runs", json=body, headers={"Idempotency-Key": key or text})
        except APIStatusError as error:
            return error.status_code
        return run["run_id"]

    with ThreadPoolExecutor(4) as pool:
        raced = list(pool.map(lambda number: create("First", "", key=f"racer {number}"), range(4)))
    [winner] = [number for number, result in enumerate(raced) if result != 412]
    client.runs.join(thread, raced[winner])
    assert create("First", "", key=f"racer {winner}") == raced[winner]
    first = client.threads.get_state(thread)["checkpoint_id"]

    hold = script(calls(("hold", {"until": str(gate)})))
    held = client.runs.stream(thread, "agent", input=user(hold), stream_mode="custom")
    run_id = until_held(held)[0].data["run_id"]
    assert create("Busy", client.threads.get_state(thread)["checkpoint_id"], multitask_strategy="interrupt") == 412
    gate.touch()
    client.runs.join(thread, run_id)
    assert create("Stale", first) == 412

    latest = client.threads.get_state(thread)["checkpoint_id"]
    values = client.runs.join(thread, create("Branch", latest, checkpoint_id=first))
    assert texts(values) == ["First", "done", "Branch", "done"]
    assert [run["status"] for run in client.runs.list(thread)] == ["success"] * 3
