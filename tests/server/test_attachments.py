"""Files in messages: where they are stored, what the model gets, who can read them, and when they go."""

import base64
import json
import time
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO

import psycopg
import pytest
from fastapi.testclient import TestClient
from langchain.agents.middleware import wrap_model_call
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import AIMessage
from langgraph_sdk.errors import UnprocessableEntityError
from PIL import Image

from tests.knowledge.files import pdf
from tests.pictures import CAMERA, phone_photo, square
from tests.server.harness import texts, user
from tests.standin import calls, script
from treadle import Agent, loops
from treadle.attachments import blocks, limits
from treadle.server import create_app
from treadle.settings import ServiceSettings, Settings
from treadle.store import attachments, retention, users
from treadle.store.database import Database


@pytest.fixture
def pool(shared):
    database = Database(Settings(), shared.database)
    yield database
    loops.call(database.close())


def upload(client, name, data):
    return client.raw.post("/attachments", params={"name": name}, content=data).json()


def stored(pool, client, name, text=None):
    """A reference to an image, or to a document with this text. It spares the process that reads an upload."""
    converted = attachments.Converted("image/png", b"scaled", b"thumbnail")
    if text:
        converted = attachments.Converted("text/plain", text=text)
    info = loops.call(attachments.insert(pool, client.user, name, b"data", converted, limits.USER_BYTES))
    return blocks.reference_to(info, name)


def encoded(data):
    return base64.b64encode(data).decode()


def stored_count(shared, client):
    with psycopg.connect(shared.database) as connection:
        return connection.execute("SELECT FROM treadle.attachments WHERE user_id = %s", [client.user]).rowcount


def last_sent(shared):
    return shared.standin.sent[-1]["content"]


def test_a_phone_photo_sent_inline_is_stored_once_and_the_model_gets_a_clean_small_copy(shared, client, thread):
    photo = phone_photo()
    block = {"type": "image", "mimeType": "image/jpeg", "data": encoded(photo), "metadata": {"name": "收据.jpg"}}

    values = client.runs.wait(thread, "agent", input=user([{"type": "text", "text": "Look"}, block]))

    assert len(photo) > 10_000_000
    assert len(json.dumps(values)) < 20_000
    kept = values["messages"][0]["content"][1]
    assert (kept["mimeType"], kept["metadata"], kept["attachment"]["size"]) == (
        "image/jpeg",
        block["metadata"],
        len(photo),
    )
    assert Image.open(BytesIO(base64.b64decode(kept["data"]))).size == (144, 192)
    shown = base64.b64decode(last_sent(shared)[-1]["image_url"]["url"].partition(",")[2])
    image = Image.open(BytesIO(shown))
    assert (image.size, dict(image.getexif()), CAMERA.encode() in shown) == ((1341, 1788), {}, False)

    # A client that edits the message sends the thumbnail back, which must not be taken for the photo.
    again = client.runs.wait(thread, "agent", input=user([kept]))
    assert (again["messages"][2]["content"], stored_count(shared, client)) == ([kept], 1)
    assert client.raw.get(f"/attachments/{kept['attachment']['id']}").content == photo


def test_a_document_arrives_as_text_and_a_tool_can_read_its_bytes(shared, client, thread):
    data = pdf("Invoice 42", "Total 19.90")
    block = upload(client, "Invoice.PDF", data)
    long = upload(client, "log.txt", b"x" * 300_000)

    client.runs.wait(thread, "agent", input=user([block, long]))

    assert "[Page 1]\n\nInvoice 42\n\n[Page 2]\n\nTotal 19.90\n[End" in last_sent(shared)
    assert last_sent(shared).endswith(
        "\n"
        + "x" * 100_000
        + "\n[Shortened: only the first 100,000 characters are shown. Tell the user if that matters.]"
    )
    assert client.threads.get(thread)["title"] == "Invoice.PDF log.txt"
    weigh = user(script(calls(("weigh", {"attachment_id": block["attachment"]["id"]}))))
    assert texts(client.runs.wait(thread, "agent", input=weigh))[-2] == str(len(data))


def test_another_user_cannot_read_send_or_have_a_tool_read_a_file(client, connect):
    block = upload(client, "a.png", square())
    file_id = block["attachment"]["id"]
    other = connect()
    thread = other.threads.create()["thread_id"]

    assert {other.raw.get(f"/attachments/{file_id}{end}").status_code for end in ("", "/scaled")} == {404}
    with pytest.raises(UnprocessableEntityError, match="You have no attachment"):
        other.runs.create(thread, "agent", input=user([block]))
    with pytest.raises(UnprocessableEntityError, match="You have no attachment"):
        other.runs.create(thread, "agent", command={"update": user([block])})
    with pytest.raises(UnprocessableEntityError, match="You have no attachment"):
        other.threads.update_state(thread, user([block]))
    weigh = user(script(calls(("weigh", {"attachment_id": file_id}))))
    assert "was not found" in texts(other.runs.wait(thread, "agent", input=weigh))[-2]


def test_a_page_is_served_only_as_a_download(client):
    file_id = upload(client, "a.html", b"<p>Hi</p><script>pwned()</script>")["attachment"]["id"]

    headers = client.raw.get(f"/attachments/{file_id}").headers

    assert (headers["content-type"], headers["content-disposition"]) == ("application/octet-stream", "attachment")
    assert (headers["x-content-type-options"], "sandbox" in headers["content-security-policy"]) == ("nosniff", True)
    assert client.raw.get(f"/attachments/{file_id}/scaled").status_code == 404
    assert upload(client, "a.svg", b"<svg/>")["reason"] == "type"


def test_a_file_is_exported_and_goes_with_its_last_thread_its_day_or_its_user(shared, pool, client, thread):
    sent, expiring, _ = (upload(client, "a.txt", text) for text in (b"sent", b"expiring", b"waiting"))
    client.runs.wait(thread, "agent", input=user([sent]))
    copy = client.threads.copy(thread)["thread_id"]
    query = "UPDATE attachments SET unsent_until = now() - interval '1 s' WHERE id = %s"
    loops.call(pool.fetch(query, [expiring["attachment"]["id"]]))
    loops.call(attachments.delete_unsent(pool))

    exported = loops.call(users.export(pool, client.user))
    assert [each["attachments"][0]["base64"] for each in exported["threads"]] == [encoded(b"sent")] * 2
    assert [each["base64"] for each in exported["unsent_attachments"]] == [encoded(b"waiting")]
    client.threads.delete(thread)
    assert stored_count(shared, client) == 2
    client.threads.delete(copy)
    assert stored_count(shared, client) == 1
    loops.call(users.erase(pool, client.user))
    assert stored_count(shared, client) == 0


def test_a_thread_whose_files_have_expired_runs_and_exports_and_gets_them_back(shared, pool, client, thread):
    document, image, recent = (
        upload(client, *file) for file in [("a.txt", b"old"), ("a.png", square()), ("b.txt", b"new")]
    )
    client.runs.wait(thread, "agent", input=user([document, image, recent]))
    ids = [block["attachment"]["id"] for block in (document, image, recent)]
    query = "UPDATE attachments SET sent_at = now() - interval '2 days' WHERE user_id = %s AND id = ANY(%s)"
    loops.call(pool.fetch(query, [client.user, ids[:2]]))
    loops.call(retention.sweep(pool, ServiceSettings(attachment_days=1)))

    assert [client.raw.head(f"/attachments/{each}").status_code for each in ids] == [404, 404, 200]
    assert client.raw.get(f"/attachments/{ids[1]}/scaled").status_code == 404
    client.runs.wait(thread, "agent", input=user([document, image]))  # A regenerate sends them again.
    assert json.dumps(shared.standin.sent).count("has expired and is gone") == 4
    [exported] = loops.call(users.export(pool, client.user))["threads"]
    assert [each["base64"] for each in exported["attachments"]] == [None, None, encoded(b"new")]

    upload(client, "a.txt", b"old")
    assert client.raw.get(f"/attachments/{ids[0]}").content == b"old"
    client.threads.delete(thread)
    assert stored_count(shared, client) == 1


def test_only_the_newest_images_are_read_for_the_model_and_a_user_has_a_quota(pool, client):
    def insert(name, quota=100):
        converted = attachments.Converted("image/png", name.encode(), b"thumbnail")
        loops.call(attachments.insert(pool, client.user, name, b"12345", converted, quota))

    for name in "abc":
        insert(name)
    files = loops.call(attachments.read_for_model(pool, client.user, list("abca"), image_count=2, text_chars=9))

    assert {name: file.scaled for name, file in files.items()} == {"a": b"a", "b": None, "c": b"c"}
    with pytest.raises(ValueError, match="A user's attachments may take"):
        insert("d", quota=19)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"input": user("x" * 4_100_000)}, "4,000,000 bytes"),
        ({"input": user([{}] * 1_500_000)}, "4,000,000 bytes"),
        ({"input": user([{"type": "image", "mimeType": "image/heic", "data": "A" * 4_100_000}])}, "type of file"),
        ({"input": user("x" * (4_000_000 + limits.INLINE_BYTES))}, "32,000,000 bytes"),
    ],
    ids=["text", "many values", "a file that cannot be stored", "too large for any file"],
)
def test_only_files_that_are_stored_may_make_a_body_large(client, thread, body, cause):
    response = client.raw.post(f"/threads/{thread}/runs", json=body)

    assert (response.status_code, cause in response.json()["detail"]) == (413, True)
    assert client.runs.list(thread) == []


def test_repeating_a_reference_does_not_multiply_what_the_model_is_sent(shared, pool, client, thread):
    image, document = stored(pool, client, "image"), stored(pool, client, "document", text="Total 19.90")
    many = [{"role": "user", "content": [document]}] * 60
    client.threads.update_state(thread, {"messages": many})
    client.threads.update_state(thread, {"messages": many})

    client.runs.wait(thread, "agent", command={"update": user([image] * 30)})

    assert [block["type"] for block in last_sent(shared)].count("image_url") == limits.MODEL_IMAGES
    assert str(shared.standin.sent).count("Total 19.90") == limits.MODEL_FILES - 30
    assert "Total 19.90" in shared.standin.sent[-2]["content"]


def test_a_flattened_message_stays_legible_once_its_image_is_too_old_to_show(shared, pool, client, thread):
    client.runs.wait(thread, "agent", input=user(["My receipt", stored(pool, client, "old")]))
    client.runs.wait(thread, "agent", input=user(script({"attempts": [{"status": 400}]}, text=thread)))

    client.runs.wait(thread, "agent", input=user([stored(pool, client, f"new {n}") for n in range(10)]))

    assert "My receipt" in str(shared.standin.sent)


def test_a_model_with_no_profile_still_gets_an_inline_image_but_no_uploaded_one(shared, pool, client, thread):
    inline = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{encoded(square())}"}}
    client.runs.wait(thread, "agent", input=user([inline, stored(pool, client, "uploaded")]))
    seen = []

    @wrap_model_call
    async def record(request, handler):
        seen.extend(request.messages)
        return AIMessage("A square.")

    with Agent(model=FakeListChatModel(responses=[]), middleware=[record], database=shared.database) as agent:
        agent.thread(thread, user=client.user).run("And now?")

    assert [block["type"] for block in seen[0].content] == ["text", "image_url", "text"]


def test_a_file_goes_with_its_thread_although_its_request_was_retried(shared, client, thread):
    body = {"input": user([{"type": "file", "mimeType": "text/plain", "data": encoded(b"secret")}])}
    for _ in range(2):
        client.raw.post(f"/threads/{thread}/runs/wait", json=body, headers={"Idempotency-Key": "one"})
    assert stored_count(shared, client) == 1

    client.threads.delete(thread)

    assert stored_count(shared, client) == 0


def test_a_message_whose_files_are_stored_waits_for_no_upload(shared, pool, client, thread):
    ready, slow = stored(pool, client, "ready"), upload(client, "slow.txt", b"slow")
    with ThreadPoolExecutor() as background, psycopg.connect(shared.database) as connection:
        connection.execute("SELECT FROM treadle.attachments WHERE id = %s FOR UPDATE", [slow["attachment"]["id"]])
        background.submit(upload, client, "slow.txt", b"slow")
        waiting = "SELECT FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY(pg_blocking_pids(pid))"
        while not connection.execute(waiting).rowcount:
            time.sleep(0.01)

        assert client.raw.post(f"/threads/{thread}/runs", json={"input": user([ready])}, timeout=10).is_success


def test_what_is_made_of_a_file_counts_against_the_quota(pool, client):
    def insert(name, **made):
        loops.call(attachments.insert(pool, client.user, name, b"1", attachments.Converted("any", **made), 100))

    insert("image", scaled=b"x" * 30, thumbnail=b"x" * 10)
    insert("document", text="字" * 15)
    with pytest.raises(ValueError, match="A user's attachments may take"):
        insert("another", scaled=b"x" * 20)


def test_a_large_body_gives_up_its_turn_when_its_files_take_too_long(shared, client, thread, monkeypatch):
    monkeypatch.setattr(limits, "TURN_SECONDS", -1)
    block = {"type": "file", "mimeType": "text/plain", "data": "YWJj" * 1_100_000}

    with Agent(database=shared.database) as agent, TestClient(create_app(agent, worker=False)) as http:
        response = http.post(
            f"/threads/{thread}/runs", json={"input": user([block])}, headers={"x-api-key": client.key}
        )

    assert (response.status_code, "Send them again" in response.json()["detail"]) == (429, True)
