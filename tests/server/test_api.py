"""Every supported call, through the stock SDK and RemoteGraph, against a real process."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from langgraph.pregel.remote import RemoteGraph
from langgraph.types import Command
from langgraph_sdk.errors import ConflictError, NotFoundError, PermissionDeniedError, UnprocessableEntityError

from tests.helpers import config, eventually
from tests.server.harness import texts, until_held, user
from tests.standin import calls, script

TRACK = script(calls(("track", {"order": "7"})), "It is in Hangzhou.")
REFUND = script(calls(("refund", {"amount": 5})))
APPROVE = {"decisions": [{"type": "approve"}]}


def holding(gate, *before):
    return script(*before, calls(("hold", {"until": str(gate)})))


def state(client, thread):
    return texts(client.threads.get_state(thread)["values"])


def test_threads(client):
    first = client.threads.create(thread_id=f"订单 {client.user}?", metadata={"topic": "tea"}, graph_id="agent")
    second = client.threads.create(metadata={"topic": "cup"})
    one, two = first["thread_id"], second["thread_id"]
    list(client.runs.stream(one, "agent", input=user("Hello")))

    assert client.threads.create(thread_id=one, if_exists="do_nothing")["metadata"]["topic"] == "tea"
    with pytest.raises(ConflictError):
        client.threads.create(thread_id=one)
    assert client.threads.update(two, metadata={"n": 1})["metadata"].items() >= {"topic": "cup", "n": 1}.items()
    assert client.threads.update(two, metadata={"n": 2}, return_minimal=True) is None
    got = client.threads.get(one)
    assert (got["status"], got["title"], texts(got["values"])) == ("idle", "Hello", ["Hello", "done"])

    def found(**query):
        return [thread["thread_id"] for thread in client.threads.search(**query)]

    assert found() == found(metadata={"graph_id": "agent"}) == found(status="idle") == [two, one]
    assert found(metadata={"n": 2}) == found(ids=[two]) == found(sort_order="asc", offset=1) == [two]
    assert client.threads.search(select=["thread_id"], limit=1) == [{"thread_id": two}]
    assert (client.threads.count(), client.threads.count(status="busy")) == (2, 0)
    client.threads.delete(one)
    assert found() == [two]


def test_stream_modes(client, thread):
    modes = ["values", "updates", "messages", "messages-tuple", "custom", "tools"]
    created = []

    events = list(
        client.runs.stream(thread, "agent", input=user(TRACK), stream_mode=modes, on_run_created=created.append)
    )

    def data(name):
        return [event.data for event in events if event.event == name]

    assert (events[0].event, events[0].data["run_id"], events[-1].event) == ("metadata", created[0]["run_id"], "end")
    assert [event.id for event in events] == [str(number + 1) for number in range(len(events))]
    assert texts(data("values")[-1]) == [TRACK, "", "7 is in Hangzhou", "It is in Hangzhou."]
    assert [list(update) for update in data("updates")] == [["model"], ["tools"], ["model"]]
    pieces = [m["content"] for m, _ in data("messages") if m["type"] == "AIMessageChunk" and m["content"]]
    assert "".join(pieces) == "It is in Hangzhou."  # Pieces that arrive together are joined.
    assert data("messages/partial")[-1][0]["content"] == "It is in Hangzhou."
    assert data("messages/complete")[0][0]["type"] == "tool"
    assert data("custom") == [{"message": "Looking up 7", "done": 1, "total": 2}]
    assert [event["event"] for event in data("tools")] == ["tool-started", "tool-output-delta", "tool-finished"]


def test_tokens_arrive_as_the_model_writes_them(client, thread):
    slow = user(script({"say": "ab", "chunks": 2, "pace": 1}))
    stream = client.runs.stream(thread, "agent", input=slow, stream_mode="messages-tuple")

    next(event for event in stream if event.event == "messages" and event.data[0]["content"] == "a")

    assert client.threads.get(thread)["status"] == "busy"
    stream.close()


def test_runs(client, thread):
    run = client.runs.create(thread, "agent", input=user(TRACK), metadata={"a": 1}, stream_mode=["custom", "values"])
    run_id = run["run_id"]
    waited = client.runs.wait(thread, "agent", input=user("Second"))

    assert texts(client.runs.join(thread, run_id))[-1] == "It is in Hangzhou."
    assert texts(waited)[-2:] == ["Second", "done"]
    got = client.runs.get(thread, run_id)
    assert (run["status"], got["status"], got["metadata"]) == ("pending", "success", {"a": 1})
    assert [run["run_id"] for run in client.runs.list(thread, status="success", offset=1)] == [run_id]
    whole = list(client.runs.join_stream(thread, run_id))
    assert list(client.runs.join_stream(thread, run_id, last_event_id=whole[2].id)) == whole[3:]
    filtered = client.runs.join_stream(thread, run_id, stream_mode="custom")
    assert [event.event for event in filtered] == ["metadata", "custom", "end"]
    with pytest.raises(UnprocessableEntityError, match="updates"):
        list(client.runs.join_stream(thread, run_id, stream_mode="updates"))
    with pytest.raises(ConflictError):
        client.runs.cancel(thread, run_id)
    client.runs.delete(thread, run_id)
    with pytest.raises(NotFoundError):
        client.runs.get(thread, run_id)
    assert len(state(client, thread)) == 6


def test_runs_without_a_thread(client):
    assert texts(client.runs.wait(None, "agent", input=user("Hi"))) == ["Hi", "done"]
    assert texts(list(client.runs.stream(None, "agent", input=user("Hi")))[-2].data) == ["Hi", "done"]
    run = client.runs.create(None, "agent", input=user("Hi"))
    assert texts(client.runs.join(run["thread_id"], run["run_id"])) == ["Hi", "done"]
    assert client.threads.count() == 0
    client.runs.wait(None, "agent", input=user("Hi"), on_completion="keep")
    assert client.threads.count() == 1


def test_a_failed_run_says_why_and_can_be_retried(client, thread):
    message = script({"attempts": [{"status": 402}], "say": "paid up"}, text=thread)

    *_, last = client.runs.stream(thread, "agent", input=user(message))

    assert (last.event, last.data["error"]) == ("error", "ModelBalanceError")
    assert client.threads.get(thread)["status"] == client.runs.list(thread)[0]["status"] == "error"
    assert texts(client.runs.wait(thread, "agent")) == [message, "paid up"]
    with pytest.raises(Exception, match="ModelKeyError"):
        client.runs.wait(thread, "agent", input=user(script({"status": 401})))


def test_an_approval(client, thread, shared):
    two = script(calls(("refund", {"amount": 1}), ("refund", {"amount": 2})))
    events = list(client.runs.stream(thread, "agent", input=user(two), stream_mode=["values", "custom"]))
    asked = [event.data for event in events if event.event == "values"][-1]["__interrupt__"]
    ids = {i["value"]["action_requests"][0]["args"]["amount"]: i["id"] for i in asked}

    assert {event.data["id"] for event in events if event.event == "custom"} == set(ids.values())
    assert client.threads.get(thread)["status"] == "interrupted"
    for bad in [APPROVE, {ids[1]: "yes"}, {"0" * 32: APPROVE}]:
        with pytest.raises(UnprocessableEntityError):
            client.runs.create(thread, "agent", command={"resume": bad})
    assert len(client.runs.wait(thread, "agent", command={"resume": {ids[2]: APPROVE}})["__interrupt__"]) == 1
    edit = {"decisions": [{"type": "edit", "edited_action": {"name": "refund", "args": {"amount": 9}}}]}
    assert texts(client.runs.wait(thread, "agent", command={"resume": edit}))[-1] == "done"
    assert (shared.effects(), client.threads.get(thread)["status"]) == (["refund 2", "refund 9"], "idle")


def test_what_chat_uis_do_over_a_pending_call(client, thread, shared):
    call = client.runs.wait(thread, "agent", input=user(REFUND))["messages"][-1]["tool_calls"][0]
    made_up = {"type": "tool", "tool_call_id": call["id"], "content": "Successfully handled tool call."}

    typed = client.runs.wait(thread, "agent", input={"messages": [made_up, {"type": "human", "content": REFUND}]})
    dismissed = client.runs.wait(thread, "agent", command={"goto": "__end__"})

    assert "declined" in texts(typed)[2]
    assert "declined" in texts(dismissed)[-1]
    assert "Successfully" not in json.dumps(dismissed)
    assert (shared.effects(), client.threads.get(thread)["status"]) == ([], "idle")


def test_state_history_edit_and_regenerate(client, thread, shared):
    client.runs.wait(thread, "agent", input=user("First"))
    before = client.threads.get_state(thread)["checkpoint"]
    client.runs.wait(thread, "agent", input=user(script(calls(("email", {"to": "bo"})))), checkpoint=before)
    history = client.threads.get_history(thread, limit=100)

    assert client.threads.get_history(thread, before=history[0]["checkpoint"], limit=1) == history[1:2]
    assert texts(client.threads.get_state(thread, checkpoint=before)["values"]) == ["First", "done"]
    assert client.threads.get_state(thread, checkpoint_id=before["checkpoint_id"])["next"] == []
    regenerated = client.runs.wait(thread, "agent", checkpoint=history[3]["checkpoint"])
    assert "Already done" in regenerated["__interrupt__"][0]["value"]["action_requests"][0]["description"]
    edited = client.runs.wait(thread, "agent", input=user("Edited"), checkpoint=history[4]["checkpoint"])
    assert (texts(edited), shared.effects()) == (["First", "done", "Edited", "done"], ["email bo"])

    first_id = edited["messages"][0]["id"]
    client.threads.update_state(thread, {"count": 3, **user("Reworded", id=first_id)})
    made = client.threads.update_state(thread, user("Added"))
    assert client.threads.get_state(thread)["checkpoint"] == made["checkpoint"]
    values = client.runs.wait(thread, "agent")
    assert (values["count"], texts(values)) == (3, ["Reworded", "done", "Edited", "done", "Added", "done"])


def test_a_copy_has_its_pending_calls_declined(client, thread, shared):
    client.runs.wait(thread, "agent", input=user(script(calls(("email", {"to": "bo"}), ("refund", {"amount": 5})))))

    copy = client.threads.copy(thread)

    assert (copy["status"], copy["interrupts"]) == ("idle", {})
    assert (texts(copy["values"])[2], "declined" in texts(copy["values"])[3]) == ("sent", True)
    assert len(texts(client.runs.wait(copy["thread_id"], "agent", input=user("Hi")))) == 6
    client.runs.wait(thread, "agent", command={"resume": APPROVE})
    assert shared.effects() == ["email bo", "refund 5"]


def test_enqueue_keeps_order_and_reject_refuses(client, thread, gate):
    first = client.runs.create(thread, "agent", input=user(holding(gate)))
    queued = [client.runs.create(thread, "agent", input=user(str(number))) for number in range(5)]

    with pytest.raises(ConflictError):
        client.runs.create(thread, "agent", input=user("No"), multitask_strategy="reject")
    with pytest.raises(ConflictError):
        client.threads.update_state(thread, {"count": 1})
    with pytest.raises(ConflictError):
        client.runs.delete(thread, first["run_id"])
    gate.touch()

    assert texts(client.runs.join(thread, queued[-1]["run_id"]))[4::2] == list("01234")


@pytest.mark.parametrize(
    ("strategy", "effect", "kept"), [("interrupt", False, True), ("rollback", False, False), ("rollback", True, True)]
)
def test_a_second_message_in_mid_run(client, thread, gate, strategy, effect, kept):
    client.runs.wait(thread, "agent", input=user("Before"))
    message = holding(gate, *[calls(("email", {"to": "bo"}))] * effect)
    stream = client.runs.stream(thread, "agent", input=user(message), stream_mode="custom")
    until_held(stream)
    client.runs.create(thread, "agent", input=user("Queued"))

    found = texts(client.runs.wait(thread, "agent", input=user("Instead"), multitask_strategy=strategy))

    assert (found[:2], found[-2:]) == (["Before", "done"], ["Instead", "done"])
    assert (message in found, "sent" in found, "Queued" in found) == (kept, effect, strategy == "interrupt")
    assert list(stream)[-1].event == ("end" if kept else "error")
    statuses = [run["status"] for run in client.runs.list(thread)]
    assert statuses == ["success", *["interrupted"] * (kept + (strategy == "interrupt")), "success"]


def test_cancel(client, thread, gate):
    stream = client.runs.stream(thread, "agent", input=user(holding(gate)), stream_mode="custom")
    run_id = until_held(stream)[0].data["run_id"]
    queued = client.runs.create(thread, "agent", input=user("Queued"))["run_id"]

    client.runs.cancel_many(status="pending")
    assert client.runs.get(thread, queued)["status"] == "interrupted"
    client.runs.cancel(thread, run_id, wait=True)

    assert (client.runs.get(thread, run_id)["status"], list(stream)[-1].event) == ("interrupted", "end")
    assert texts(client.runs.wait(thread, "agent", input=user("Next")))[-3:] == ["Queued", "Next", "done"]


@pytest.mark.parametrize(("on_disconnect", "status"), [("continue", "success"), ("cancel", "interrupted")])
def test_a_run_outlives_its_connection_unless_asked_not_to(client, thread, gate, on_disconnect, status):
    stream = client.runs.stream(
        thread, "agent", input=user(holding(gate)), stream_mode="custom", on_disconnect=on_disconnect
    )
    run_id = until_held(stream)[0].data["run_id"]

    stream.close()
    if on_disconnect == "continue":
        gate.touch()
    client.runs.join(thread, run_id)

    assert client.runs.get(thread, run_id)["status"] == status


def test_deleting_a_thread_ends_its_runs(client, thread, gate):
    stream = client.runs.stream(thread, "agent", input=user(holding(gate)), stream_mode="custom")
    until_held(stream)
    client.runs.create(thread, "agent", input=user("Queued"))

    client.threads.delete(thread)

    assert list(stream)[-1].data["error"] == "RunDeletedError"
    assert texts(client.runs.wait(thread, "agent", input=user("Anew"), if_not_exists="create")) == ["Anew", "done"]


def test_a_quiet_stream_has_heartbeats_and_its_headers(client, thread, gate):
    with client.raw.stream("POST", f"/threads/{thread}/runs/stream", json={"input": user(holding(gate))}) as response:
        assert response.headers["location"] == response.headers["content-location"] + "/stream"
        assert ": heartbeat" in response.iter_lines()


def test_an_idempotency_key_makes_a_retry_safe(client, connect, thread, shared):
    def create(by=client, on=thread, **body):
        return by.runs.create(on, "agent", headers={"Idempotency-Key": "k" + str(len(body))}, **body)["run_id"]

    with ThreadPoolExecutor(5) as pool:
        [run_id] = set(pool.map(lambda _: create(input=user(REFUND)), range(5)))
    client.runs.join(thread, run_id)
    answer = {"command": {"resume": APPROVE}, "metadata": {"a": 1}}
    client.runs.join(thread, answered := create(**answer))

    assert (create(**answer), len(client.runs.list(thread)), shared.effects()) == (answered, 2, ["refund 5"])
    with pytest.raises(ConflictError, match="different request"):
        create(input=user("Other"))
    assert create(connect(), None, input=user(REFUND)) != run_id


def test_the_store(client, connect):
    client.store.put_item(["notes", "a"], "k", {"n": 10})
    client.store.put_item(["notes", "b"], "k", {"n": 9}, ttl=60)
    connect("shared:write").store.put_item(["@shared", client.user], "k", {"n": 1})

    assert client.store.get_item(["notes", "a"], "k")["value"] == {"n": 10}
    assert client.store.get_item(["@shared", client.user], "k")["value"] == {"n": 1}
    assert [i["namespace"] for i in client.store.search_items([], filter={"n": {"$gt": 9}})["items"]] == [
        ["notes", "a"]
    ]
    assert client.store.list_namespaces(max_depth=1) == {"namespaces": [["notes"]]}
    with pytest.raises(PermissionDeniedError):
        client.store.put_item(["@shared"], "k", {})
    client.store.delete_item(["notes", "a"], "k")
    assert client.store.get_item(["notes", "a"], "k") is None


def test_the_assistant(client):
    assert client.assistants.search(graph_id="agent") == [client.assistants.get("agent")]
    assert (client.assistants.count(), client.assistants.search(name="other")) == (1, [])
    assert {node["id"] for node in client.assistants.get_graph("agent")["nodes"]} >= {"model", "tools"}
    assert set(client.assistants.get_schemas("agent")["input_schema"]["properties"]) == {
        "messages",
        "count",
        "preferred_language",
    }
    assert client.assistants.get_subgraphs("agent") == {}
    with pytest.raises(NotFoundError):
        client.assistants.get("other")


def test_remote_graph(client, shared):
    graph, at = RemoteGraph("agent", sync_client=client), config(f"remote-{client.user}")

    assert next(iter(graph.stream({"messages": [("user", TRACK)]}, at, stream_mode="custom")))["done"] == 1
    assert graph.invoke(user(REFUND), at)["__interrupt__"][0]["id"] == graph.get_state(at).interrupts[0].id
    assert texts(graph.invoke(Command(resume=APPROVE), at))[-2:] == ["refunded 5", "done"]
    assert graph.get_state(graph.update_state(at, {"count": 2})).values["count"] == 2
    assert len(list(graph.get_state_history(at, limit=3))) == 3
    assert "".join(m["content"] for m, _ in graph.stream(user("Hi"), at, stream_mode="messages")) == "done"
    assert "tools" in graph.get_graph().nodes


def test_usage_metrics_and_logs(client, thread, shared):
    message = script(calls(("fail", {})), text="message-secret")
    events = list(client.runs.stream(thread, "agent", input=user(message), stream_mode=["tools", "values"]))
    run_id = events[0].data["run_id"]

    ended = eventually(
        lambda: [line for line in shared.process.log() if line["message"] == "run success" and line["run_id"] == run_id]
    )
    assert (ended[0]["thread_id"], ended[0]["user_id"]) == (thread, client.user)
    assert ended[0]["input_tokens"] == client.raw.get("/usage").json()[0]["input_tokens"] > 0
    logged = json.dumps(shared.process.log())
    assert "OSError" in logged
    assert not any(secret in logged for secret in ["message-secret", "hunter2", "sk-test-secret", client.key])
    assert "hunter2" not in str(events)
    metrics = client.raw.get("/metrics").text
    assert 'treadle_runs_total{status="success"}' in metrics
    assert 'route="/threads/{thread_id}/runs/stream"' in metrics
    assert client.user not in metrics
    assert "treadle_cost_total{" not in metrics
    assert ended[0]["cost"] > 0
