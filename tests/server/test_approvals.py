"""Approvals over HTTP, with the stock SDK: changed decisions, stopped runs, groups, copies and the audit."""

import json
import sys

import psycopg
import pytest
from langgraph_sdk.errors import APIStatusError

from tests import processes
from tests.callers import through
from tests.databases import migrated_database
from tests.helpers import eventually
from tests.server.approving import closed_gate
from tests.server.harness import Site, texts, user
from tests.standin import calls, script, serving

AGENT = "tests.server.approving:agent"
APPROVE = {"type": "approve"}
REJECT = {"type": "reject", "message": "Changed my mind"}


@pytest.fixture(scope="module")
def approving_site(server, tmp_path_factory):
    with migrated_database(server) as url, serving() as model, Site(url, model, tmp_path_factory.mktemp("site")) as s:
        s.process = s.start(agent=AGENT)
        yield s


@pytest.fixture
def shared(approving_site):
    """Make `connect`, `client` and `thread` use this file's agent."""
    return approving_site


def pay(amount):
    return "pay", {"amount": amount}


def edit(name="pay", **args):
    return {"type": "edit", "edited_action": {"name": name, "args": args}}


def ask(client, thread, *made):
    """Run a turn that makes these calls, and return the ids of its interrupts."""
    values = client.runs.wait(thread, "agent", input=user(script(calls(*made))))
    return [interrupt["id"] for interrupt in values["__interrupt__"]]


def decide(client, thread, interrupt_id, *decisions, **options):
    """Send decisions, and return the id of their run. With no `interrupt_id`, they are a bare list."""
    resume = {"decisions": list(decisions)}
    if interrupt_id:
        resume = {interrupt_id: resume}
    return client.runs.create(thread, "agent", command={"resume": resume}, **options)["run_id"]


def finish(client, thread, interrupt_id, *decisions):
    """Send decisions, and return the values that their run ends with."""
    return client.runs.join(thread, decide(client, thread, interrupt_id, *decisions))


def approve_and_cancel(site, client, thread, interrupt_id, gate):
    with closed_gate(site, gate) as reached:
        run_id = decide(client, thread, interrupt_id, APPROVE)
        reached()
        client.runs.cancel(thread, run_id, wait=True)


def amounts(interrupts):
    """Return the amounts that each interrupt asks about."""
    return [[action["args"]["amount"] for action in each["value"]["action_requests"]] for each in interrupts]


def told(values):
    return [message["content"] for message in values["messages"] if message["type"] == "tool"]


def audit(client, **params):
    return client.raw.get("/audit", params=params).json()


def events(entry):
    return [(event["event"], event["by"]) for event in entry["history"]]


def listed_interrupts(client, thread):
    """Return the interrupts in each place where a client looks for them."""
    state = client.threads.get_state(thread)
    [latest] = client.threads.get_history(thread, limit=1)
    [found] = client.threads.search(ids=[thread])
    return {
        "state": state["interrupts"],
        "tasks": [each for task in state["tasks"] for each in task["interrupts"]],
        "history": latest["interrupts"],
        "history's tasks": [each for task in latest["tasks"] for each in task["interrupts"]],
        "thread": [each for of_task in client.threads.get(thread)["interrupts"].values() for each in of_task],
        "search": [each for of_task in found["interrupts"].values() for each in of_task],
    }


# The newest decision holds until the effect starts.


@pytest.mark.parametrize("call", [pay(5), through("subgraph", pay(5))], ids=["top", "nested"])
@pytest.mark.parametrize(
    ("decision", "result", "effects"),
    [(REJECT, "Changed my mind", []), (edit(amount=6), "paid 6", ["pay 6 bo"])],
    ids=["reject", "edit"],
)
def test_a_decision_replaces_an_approval_that_was_cancelled_before_its_effect(
    shared, client, thread, call, decision, result, effects
):
    [asked] = ask(client, thread, call)
    approve_and_cancel(shared, client, thread, asked, "preview-5")
    for place, interrupts in listed_interrupts(client, thread).items():
        assert [interrupt["id"] for interrupt in interrupts] == [asked], place

    values = finish(client, thread, asked, decision)

    assert result in told(values)[0]
    assert (texts(values)[-1], shared.effects()) == ("done", effects)


@pytest.mark.parametrize("name", ["pay", "pay_idempotent", "pay_unmarked"])
def test_a_different_decision_is_refused_once_the_call_has_started(shared, client, thread, name):
    started, other = ask(client, thread, (name, {"amount": 5}), pay(7))
    approve_and_cancel(shared, client, thread, started, "pay-5")

    for decision in [REJECT, edit(name, amount=6)]:
        with pytest.raises(APIStatusError, match=f"{name} was approved, and has already started"):
            decide(client, thread, started, decision)
    values = finish(client, thread, other, REJECT)

    assert (texts(values)[-1], shared.effects()) == ("done", ["pay 5 bo"])


def test_a_rejection_overtakes_a_running_approval(shared, client, thread):
    [asked] = ask(client, thread, pay(5))

    with closed_gate(shared, "preview-5") as reached:
        decide(client, thread, asked, APPROVE)
        reached()
        rejecting = decide(client, thread, asked, REJECT)
    values = client.runs.join(thread, rejecting)

    assert "Changed my mind" in told(values)[0]
    assert (texts(values)[-1], shared.effects()) == ("done", [])
    assert [run["status"] for run in client.runs.list(thread)] == ["success"] * 3


def test_a_rejection_overtakes_a_queued_approval_and_a_retry_does_not_undo_it(shared, client, thread):
    first, second = ask(client, thread, pay(1), pay(2))
    retried = {"headers": {"Idempotency-Key": "approve-second"}}

    with closed_gate(shared, "pay-1") as reached:
        decide(client, thread, first, APPROVE)
        reached()
        queued = decide(client, thread, second, APPROVE, **retried)
        rejecting = decide(client, thread, second, REJECT)
        assert decide(client, thread, second, APPROVE, **retried) == queued
        assert client.runs.get(thread, queued)["status"] == "pending"
    values = client.runs.join(thread, rejecting)

    assert decide(client, thread, second, APPROVE, **retried) == queued
    assert "Changed my mind" in told(values)[1]
    assert (texts(values)[-1], shared.effects()) == ("done", ["pay 1 bo"])
    assert [run["status"] for run in client.runs.list(thread)] == ["success"] * 4
    [rejected] = audit(client, outcome="rejected")
    assert [event for event, _ in events(rejected)] == ["asked", "approved", "rejected"]


def test_a_call_that_was_cancelled_after_it_started_is_not_offered_again(shared, client, thread):
    def outcomes():
        return [call["outcome"] for call in client.threads.get_state(thread)["call_outcomes"].values()]

    [asked] = ask(client, thread, pay(5))
    assert all(listed_interrupts(client, thread).values())

    with closed_gate(shared, "pay-5") as reached:
        run_id = decide(client, thread, asked, APPROVE)
        reached()
        client.runs.cancel(thread, run_id, wait=True)
        assert outcomes() == ["unknown"]
        assert [place for place, found in listed_interrupts(client, thread).items() if found] == []

    eventually(lambda: outcomes() == ["succeeded"])
    assert [place for place, found in listed_interrupts(client, thread).items() if found] == []
    assert client.threads.get(thread)["status"] == "idle"
    assert texts(client.runs.wait(thread, "agent"))[-2:] == ["paid 5", "done"]
    assert shared.effects() == ["pay 5 bo"]


def test_a_nested_effect_that_was_cancelled_is_unknown_on_its_top_level_call(shared, client, thread):
    name, args = through("invoke", pay(5))
    [asked] = ask(client, thread, (name, args))

    with closed_gate(shared, "pay-5") as reached:
        run_id = decide(client, thread, asked, APPROVE)
        reached()
        client.runs.cancel(thread, run_id, wait=True)
        state = client.threads.get_state(thread)

    [top_level] = state["values"]["messages"][-1]["tool_calls"]
    [nested] = audit(client)
    assert state["call_outcomes"] == {top_level["id"]: {"outcome": "unknown", "args": args, "key": nested["key"]}}
    assert state["interrupts"] == []


@pytest.mark.parametrize("call", [pay(5), through("as_tool", pay(5))], ids=["top", "nested"])
def test_rolling_back_a_run_withdraws_its_question(shared, client, thread, call):
    client.runs.wait(thread, "agent", input=user("Before"))
    with closed_gate(shared, "wait") as reached:
        run_id = client.runs.create(thread, "agent", input=user(script(calls(call, ("wait", {})))))["run_id"]
        reached()
        [asked] = eventually(lambda: client.threads.get_state(thread)["interrupts"])
        client.runs.cancel(thread, run_id, wait=True, action="rollback")

    with pytest.raises(APIStatusError, match=r"too late.*withdrawn"):
        decide(client, thread, asked["id"], APPROVE)

    [entry] = audit(client)
    assert (entry["outcome"], entry["note"]) == ("withdrawn", "Its run was rolled back.")
    assert texts(client.runs.wait(thread, "agent", input=user("Next"))) == ["Before", "done", "Next", "done"]
    assert shared.effects() == []


# Lists, groups and edits.


@pytest.mark.parametrize("made", [[pay(1), pay(2)], [through("subgraph", pay(1), pay(2))]], ids=["top", "nested"])
def test_a_bare_list_answers_the_calls_in_the_order_that_they_are_listed(shared, client, thread, made):
    with closed_gate(shared, "preview-1"):  # The model's first call is the last to ask.
        run_id = client.runs.create(thread, "agent", input=user(script(calls(*made))))["run_id"]
        eventually(lambda: audit(client))
    streamed = [event.data for event in client.runs.join_stream(thread, run_id, last_event_id="0")]
    listed = [data["__interrupt__"] for data in streamed if data and "__interrupt__" in data][-1]
    assert sorted(amounts(listed)) == [[1], [2]]
    for place, interrupts in listed_interrupts(client, thread).items():
        assert amounts(interrupts) == amounts(listed), place

    with pytest.raises(APIStatusError, match="one decision for each"):
        decide(client, thread, None, APPROVE)
    values = finish(client, thread, None, REJECT, APPROVE)

    assert (texts(values)[-1], shared.effects()) == ("done", [f"pay {amounts(listed)[1][0]} bo"])


def test_grouped_approvals_are_one_interrupt_everywhere(site):
    client = site.client(site.start(agent=AGENT, group_approvals=1), site.key("ana"))
    thread = client.threads.create()["thread_id"]
    message = user(script(calls(pay(1), through("as_tool", pay(2)), pay(3))))

    streamed = list(client.runs.stream(thread, "agent", input=message, stream_mode=["values", "updates"]))

    with_interrupts = [event for event in streamed if event.data and "__interrupt__" in event.data]
    [update] = [event.data["__interrupt__"] for event in with_interrupts if event.event == "updates"]
    assert amounts(update) == [[1, 2, 3]]
    assert [event.data["__interrupt__"] for event in with_interrupts if event.event == "values"][-1] == update
    for place, interrupts in listed_interrupts(client, thread).items():
        assert interrupts == update, place

    # Answering one member makes the group's id stale.
    [group] = update
    [smaller] = finish(client, thread, group["value"]["members"][0]["id"], APPROVE)["__interrupt__"]
    assert amounts([smaller]) == [[2, 3]]
    for decisions in [[APPROVE] * 3, [APPROVE] * 2]:
        with pytest.raises(APIStatusError, match=r"No call .* is pending"):
            decide(client, thread, group["id"], *decisions)
    with pytest.raises(APIStatusError, match="needs 2"):
        decide(client, thread, smaller["id"], APPROVE)
    assert texts(finish(client, thread, smaller["id"], edit(amount=4), REJECT))[-1] == "done"

    waited = client.runs.wait(thread, "agent", input=user(script(calls(pay(5), pay(6)))))
    assert amounts(waited["__interrupt__"]) == [[5, 6]]
    with pytest.raises(APIStatusError, match=r"No call .* is pending"):
        decide(client, thread, smaller["id"], APPROVE, APPROVE)
    assert texts(finish(client, thread, None, REJECT, APPROVE))[-1] == "done"
    assert site.effects() == ["pay 1 bo", "pay 4 bo", "pay 6 bo"]


def test_an_edited_list_may_come_as_json_text(shared, client, thread):
    [asked] = ask(client, thread, pay(5))

    with pytest.raises(APIStatusError, match="still pending"):
        decide(client, thread, asked, edit(amount="6", to='["cy", '))
    finish(client, thread, asked, edit(amount="6", to='["cy", "di"]'))

    assert shared.effects() == ["pay 6 cy di"]
    assert audit(client)[0]["args"] == {"amount": 6, "to": ["cy", "di"]}


@pytest.mark.parametrize("call", [pay(5), through("subgraph", pay(5))], ids=["top", "nested"])
def test_a_preview_shows_an_edit_and_decides_nothing(shared, client, connect, thread, call):
    def preview(by=client, on=thread, **args):
        return by.raw.post(f"/threads/{on}/approvals/{asked}/preview", json={"args": args})

    [asked] = ask(client, thread, call)
    before = client.threads.get_state(thread), audit(client)
    other = connect()
    theirs = other.threads.create()["thread_id"]
    ask(other, theirs, pay(1))

    shown = preview(amount="6").json()
    refused = [preview(amount=101), preview(amount="many"), preview(amount=6, fee=1), preview(other, theirs, amount=6)]

    assert (shown["id"], shown["args"], shown["description"]) == (asked, {"amount": 6, "to": ["bo"]}, "Pay 6 to bo")
    for response, cause in zip(refused, ["The limit is 100", "amount", "fee", "No call"], strict=True):
        assert (response.status_code, cause in response.json()["detail"]) == (422, True), response.text
    assert preview(other, amount=6).status_code == 404
    with pytest.raises(APIStatusError, match="No call"):
        decide(other, theirs, asked, APPROVE)
    assert (client.threads.get_state(thread), audit(client), shared.effects()) == (*before, [])

    finish(client, thread, asked, APPROVE)
    assert "has already started" in preview(amount=6).json()["detail"]
    assert shared.effects() == ["pay 5 bo"]


# Copies.


@pytest.mark.parametrize(("copies", "delete"), [(1, False), (2, False), (2, True)])
def test_a_copy_asks_before_it_repeats_an_effect_that_an_edit_left_behind(shared, client, thread, copies, delete):
    sending = user(script(calls(("email", {"to": "bo"}))))
    client.runs.wait(thread, "agent", input=user("Before"))
    before = client.threads.get_state(thread)["checkpoint"]
    client.runs.wait(thread, "agent", input=sending)
    client.runs.wait(thread, "agent", input=user("Instead"), checkpoint=before)

    for _ in range(copies):
        original = thread
        thread = client.raw.post(f"/threads/{original}/copy").json()["thread_id"]
        if delete:
            client.threads.delete(original)
    values = client.runs.wait(thread, "agent", input=sending)

    [interrupt] = values["__interrupt__"]
    assert 'Already done: email {"to": "bo"}' in interrupt["value"]["action_requests"][0]["description"]
    assert shared.effects() == ["email bo"]
    finish(client, thread, interrupt["id"], APPROVE)
    assert shared.effects() == ["email bo"] * 2


# Restarts.


def test_nested_approvals_survive_a_restart(site):
    key = site.key("ana")
    first = site.start(agent=AGENT)
    client = site.client(first, key)
    thread = client.threads.create()["thread_id"]
    ways = ["invoke", "subgraph", "unsaved_subgraph", "as_tool"]
    asked = ask(client, thread, *(through(way, ("email", {"to": way}), pay(n)) for n, way in enumerate(ways)))
    before = client.threads.get_state(thread)["interrupts"]

    first.popen.terminate()
    assert first.popen.wait() == 0
    client = site.client(site.start(agent=AGENT), key)

    assert client.threads.get_state(thread)["interrupts"] == before
    for interrupt_id, decision in zip(asked, [APPROVE, REJECT, edit(amount=9), APPROVE], strict=True):
        values = finish(client, thread, interrupt_id, decision)
    assert texts(values)[-1] == "done"
    assert sorted(site.effects()) == sorted([*(f"email {way}" for way in ways), "pay 0 bo", "pay 9 bo", "pay 3 bo"])


def test_sigterm_hands_over_a_tools_subgraph_and_lets_an_effects_subgraph_finish(site):
    first = site.start(agent=AGENT, drain_seconds=3)
    key = site.key("ana")
    client = site.client(first, key)
    ways = ["subgraph", "unsaved_subgraph", "as_tool", "effect_with_subgraph"]
    runs = {}

    with closed_gate(site, "wait"):
        for way in ways:
            before, after = (calls(("email", {"to": f"{way} {when}"})) for when in ["before", "after"])
            request = script(before, calls(("wait", {})), after)
            thread = client.threads.create()["thread_id"]
            run = client.runs.create(thread, "agent", input=user(script(calls((way, {"request": request})))))
            runs[thread] = run["run_id"]
        client.runs.create(None, "agent", input=user(script(calls(("hear_drain", {})))))
        eventually(lambda: len(site.effects()) == len(ways) + 1)
        first.popen.terminate()
        eventually(lambda: "draining" in site.effects())
    assert first.popen.wait() == 0
    # An effect cannot be taken up again, and neither can a subgraph that stores no steps.
    finished = sorted(effect for effect in site.effects() if "after" in effect)
    assert finished == ["email effect_with_subgraph after", "email unsaved_subgraph after"]
    client = site.client(site.start(agent=AGENT), key)

    for thread, run_id in runs.items():
        _, _, result, answer = client.runs.join(thread, run_id)["messages"]
        assert (result["status"], answer["content"]) == ("success", "done"), result["content"]
    emails = [effect for effect in site.effects() if effect.startswith("email")]
    assert sorted(emails) == sorted(f"email {way} {when}" for way in ways for when in ["before", "after"])
    assert [line for line in first.log() if line["level"].lower() == "error"] == []


# The audit.


def test_the_audit_has_every_question_and_decision(shared, client, connect, thread):
    approved, edited, rejected, _ = ask(client, thread, pay(1), through("invoke", pay(2)), pay(3), pay(4))
    assert [(entry["outcome"], entry["decided_by"]) for entry in audit(client)] == [("pending", None)] * 4

    finish(client, thread, approved, APPROVE)
    approve_and_cancel(shared, client, thread, edited, "preview-2")
    finish(client, thread, edited, edit(amount=20))
    finish(client, thread, rejected, REJECT)
    client.runs.wait(thread, "agent", input=user("Never mind"))

    entries = {entry["args"]["amount"]: entry for entry in audit(client, thread_id=thread)}
    asked = ("asked", None)
    ran = [("started", None), ("succeeded", None)]
    assert {amount: events(entry) for amount, entry in entries.items()} == {
        1: [asked, ("approved", client.user), *ran],
        20: [asked, ("approved", client.user), ("edited", client.user), *ran],
        3: [asked, ("rejected", client.user)],
        4: [asked, ("declined", client.user)],
    }
    assert {entry["decided_by"] for entry in entries.values()} == {client.user}
    assert [amount for amount, entry in entries.items() if entry["parent_key"]] == [20]
    assert entries[3]["note"] == "Changed my mind"
    assert audit(connect(), thread_id=thread) == []


def test_deleting_exporting_and_erasing_cover_the_approvals(shared, client, connect, thread, monkeypatch):
    monkeypatch.setenv("TREADLE_DATABASE_URL", shared.database)

    def treadle(*arguments):
        done = processes.run([sys.executable, "-m", "treadle", "users", *arguments], text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def stored(user_id):
        with psycopg.connect(shared.database) as connection:
            query = "SELECT row::text FROM treadle.{} AS row WHERE user_id = %s"
            tables = ["approvals", "nested_calls", "call_history", "ledger"]
            return {table: connection.execute(query.format(table), [user_id]).fetchall() for table in tables}

    other = connect()
    ask(other, other.threads.create()["thread_id"], through("invoke", ("email", {"to": "bo"}), pay(1)))
    others_rows = stored(other.user)
    edited, rejected, _ = ask(client, thread, through("invoke", pay(1)), pay(2), pay(3))
    finish(client, thread, edited, edit(amount=4))
    finish(client, thread, rejected, REJECT)

    exported = json.loads(treadle("export", client.user))
    assert [events(entry) for entry in exported["audit"]] == [events(entry) for entry in audit(client)]
    assert "Changed my mind" in str(exported["audit"]) and "Pay 4 to bo" in str(exported["audit"])

    client.threads.delete(thread)
    outcomes = {entry["args"]["amount"]: entry["outcome"] for entry in audit(client)}
    assert outcomes == {4: "succeeded", 2: "rejected", 3: "withdrawn"}
    kept = stored(client.user)
    assert all(kept.values())
    assert "Changed my mind" not in str(kept) and " to bo" not in str(kept)

    treadle("erase", client.user, "--yes")
    assert not any(stored(client.user).values())
    assert stored(other.user) == others_rows
