"""Large lists and long replies: clients get all of them, and the server never holds or repeats all of them."""

import json
from pathlib import Path

import psycopg
import pytest

from tests.server.harness import texts, user
from tests.standin import calls, script

PHOTO = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 2_500_000}}
# This gives the branches that so many equal updates would, each of which would have to read the photo.
REPEAT_CHECKPOINT = """
INSERT INTO treadle.checkpoints (thread_id, checkpoint_ns, checkpoint_id, parent_checkpoint_id, checkpoint, metadata)
SELECT thread_id, checkpoint_ns, id, parent_checkpoint_id, checkpoint || jsonb_build_object('id', id), metadata
FROM treadle.checkpoints, generate_series(1, %s) AS number,
    concat(left(checkpoint_id, -4), lpad(number::text, 4, '0')) AS id
WHERE checkpoint_id = %s
"""


def peak_bytes(process):
    [line] = [line for line in Path(f"/proc/{process.pid}/status").read_text().splitlines() if "VmHWM" in line]
    return int(line.split()[1]) * 1024


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="It reads a process's peak memory from /proc.")
def test_a_long_history_is_sent_without_being_held(site):
    process = site.start()
    client = site.client(process, site.key("ana"))
    thread = client.threads.create()["thread_id"]
    client.threads.update_state(thread, user([PHOTO]))
    latest = client.threads.update_state(thread, {"count": 1})["checkpoint"]["checkpoint_id"]
    with psycopg.connect(site.database) as connection:
        connection.execute(REPEAT_CHECKPOINT, [38, latest])
    before = peak_bytes(process)

    with client.http.client.stream("POST", f"/threads/{thread}/history", json={"limit": 1000}) as response:
        size = sum(len(chunk) for chunk in response.iter_bytes())

    assert size > 100_000_000
    assert peak_bytes(process) - before < size * 0.8


def test_pages_of_a_history_and_of_runs_join_up(client, thread):
    run_ids = [client.runs.create(thread, "agent", input=user(str(number)))["run_id"] for number in range(22)]
    client.runs.join(thread, run_ids[-1])

    history = client.threads.get_history(thread, limit=1000)

    assert [state["metadata"]["step"] for state in history] == list(range(64, -2, -1))
    assert client.threads.get_history(thread, limit=25, before=history[3]["checkpoint"]) == history[4:29]
    assert client.threads.get_history(thread, limit=15, metadata={"source": "input"}) == history[2::3][:15]
    assert [run["run_id"] for run in client.runs.list(thread, limit=1000)] == run_ids[::-1]
    assert [run["run_id"] for run in client.runs.list(thread, limit=21, offset=1)] == run_ids[-2::-1]


def test_searches_give_large_and_small_values_alike(client):
    values = [{"text": "x" * size} for size in (1, 900_000, 3000, 900_000, 2)]
    for number, value in enumerate(values):
        client.store.put_item(["notes"], str(number), value)
        client.threads.create(metadata=value)

    items = client.store.search_items(["notes"])["items"]
    threads = client.threads.search()

    assert [item["value"] for item in items] == values[::-1]
    assert {tuple(item["namespace"]) for item in items} == {("notes",)}
    assert [{"text": thread["metadata"]["text"]} for thread in threads] == values[::-1]


@pytest.mark.parametrize("options", [{"metadata": {"a": "x" * 100_000}}, {"config": {"tags": ["x" * 100_000]}}])
def test_a_runs_metadata_and_config_have_a_limit(client, thread, options):
    response = client.raw.post(f"/threads/{thread}/runs", json={"input": user("Hi"), **options})

    assert response.status_code == 422
    assert "65,536 bytes" in response.json()["detail"]


def test_neither_metadata_nor_a_long_reply_is_sent_again_for_each_piece(client, thread):
    reply = "word " * 1000
    metadata = {"large": "x" * 50_000, "small": "kept"}
    message = user(script({"say": reply, "chunks": 1000}))

    events = list(
        client.runs.stream(
            thread, "agent", input=message, metadata=metadata, stream_mode=["messages-tuple", "messages"]
        )
    )

    pieces = [event.data for event in events if event.event == "messages"]
    assert "".join(piece["content"] for piece, _ in pieces) == reply
    assert pieces[0][1]["large"] == metadata["large"]
    assert pieces[-1][1] == pieces[0][1]  # `useStream` keeps the metadata of a message's last piece.
    assert {(about["small"], about["langgraph_node"]) for _, about in pieces} == {("kept", "model")}
    assert len(json.dumps(pieces)) < 3_000_000
    partial = [event.data[0]["content"] for event in events if event.event == "messages/partial"]
    assert partial[-1] == reply
    assert len(partial) < 500


def test_large_events_are_stored_one_at_a_time_and_replayed_in_order(shared, client, thread):
    client.threads.update_state(thread, user([PHOTO]))
    message = user(script(calls(("track", {"order": "A1"})), "Hi"))
    live = list(client.runs.stream(thread, "agent", input=message, stream_mode="values"))

    replayed = list(client.runs.join_stream(thread, live[0].data["run_id"]))

    assert [(event.id, event.data) for event in replayed] == [(event.id, event.data) for event in live]
    assert texts(live[-2].data)[-1] == "Hi"
    with psycopg.connect(shared.database) as connection:
        query = "SELECT count(*) FROM treadle.run_events WHERE run_id = %s"
        [batches] = connection.execute(query, [live[0].data["run_id"]]).fetchone()
    assert batches >= sum(event.event == "values" for event in live)
