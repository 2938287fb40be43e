"""A client can write the state and choose the next node, and still cannot skip an approval or repeat an effect."""

import pytest

from tests.parity.driving import Thread
from tests.parity.graphs import calling
from tests.parity.paying import paid

APPROVE = {"resume": {"decisions": [{"type": "approve"}]}}
GRAPHS = {"by_node": ("check", "settle"), "by_model": ("model", "tools")}


def asked_to_pay(client, graph, amount):
    thread = Thread(client, graph)
    if graph == "by_node":
        return thread, thread.wait({"note": str(amount)})
    return thread, thread.wait(calling("pay", amount=amount))


def call_again(thread):
    """An update that makes the last call due again, under new ids."""
    if thread.graph == "by_node":
        return {"trail": ["forged"]}
    [call] = thread.state()["values"]["messages"][1]["tool_calls"]
    return {"messages": [{"role": "assistant", "content": "", "tool_calls": [call | {"id": "forged"}]}]}


def by_goto(thread, before, paying):
    return thread.wait(command={"goto": paying, "update": call_again(thread)})


def by_update(thread, before, paying):
    thread.update(call_again(thread), as_node=before)
    return thread.wait()


def by_fork(thread, before, paying):
    fork = thread.update(call_again(thread), as_node=before, checkpoint=thread.before(paying))
    return thread.wait(checkpoint=fork["checkpoint"])


def in_a_copy(thread, before, paying):
    thread.id = thread.client.threads.copy(thread.id)["thread_id"]
    return by_goto(thread, before, paying)


@pytest.mark.parametrize("steer", [by_goto, by_update, by_fork, in_a_copy])
@pytest.mark.parametrize("graph", GRAPHS)
def test_an_effect_that_steering_would_repeat_asks_first(client, graph, steer):
    thread, _ = asked_to_pay(client, graph, 5)

    [question] = steer(thread, *GRAPHS[graph])["__interrupt__"]

    assert "Already done" in question["value"]["action_requests"][0]["description"]
    assert paid == [5]
    assert "__interrupt__" not in thread.wait(command=APPROVE)
    assert paid == [5, 5]


@pytest.mark.parametrize("copied", [False, True])
@pytest.mark.parametrize("graph", GRAPHS)
def test_a_replay_does_not_repeat_an_approved_effect(client, graph, copied):
    thread, _ = asked_to_pay(client, graph, 500)
    thread.wait(command=APPROVE)
    if copied:
        thread.id = client.threads.copy(thread.id)["thread_id"]
    checkpoint = thread.before(GRAPHS[graph][1])

    assert "__error__" not in thread.wait(checkpoint=checkpoint)
    assert paid == [500]


@pytest.mark.parametrize("graph", GRAPHS)
def test_an_answer_that_is_not_to_an_approval_approves_nothing(client, graph):
    thread, first = asked_to_pay(client, graph, 500)
    thread.update(call_again(thread), as_node=GRAPHS[graph][0])

    assert thread.wait(command={"resume": {first["__interrupt__"][0]["id"]: APPROVE["resume"]}}) == {"refused": 422}
    assert thread.wait(command=APPROVE)["__interrupt__"]  # This one is left for whichever node asks next.
    assert paid == []


def test_new_input_may_ask_for_the_same_effect(client):
    thread, _ = asked_to_pay(client, "by_node", 5)
    thread.update({"trail": ["edited"]})

    assert "__interrupt__" not in thread.wait({"note": "5"})
    assert paid == [5, 5]


@pytest.mark.parametrize("graph", GRAPHS)
def test_a_copy_does_not_wait_for_the_originals_approval(client, graph):
    thread, _ = asked_to_pay(client, graph, 500)
    copy = client.threads.copy(thread.id)

    assert (copy["status"], copy["interrupts"]) == ("idle", {})
    client.runs.wait(copy["thread_id"], graph)
    thread.wait(command=APPROVE)
    assert paid == [500]
