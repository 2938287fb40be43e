"""One user's uploads and deletes hold up no one else."""

import contextlib
import socket
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import psycopg

from tests.helpers import eventually
from tests.server.harness import texts, user


def upload(client, name, text="Some words."):
    return client.raw.put("/documents", params={"name": name}, content=text)


def test_deletes_that_wait_for_their_owners_lock_leave_the_pool_to_others(shared, connect):
    busy, other = connect(), connect()
    names = [f"{number}.txt" for number in range(24)]
    for name in names:
        upload(busy, name)

    with ThreadPoolExecutor(len(names)) as threads, psycopg.connect(shared.database) as slow_upload:
        slow_upload.execute("SELECT treadle.hold_knowledge(%s)", [busy.user])
        deletes = [threads.submit(busy.raw.delete, "/documents", params={"name": name}) for name in names]

        assert upload(other, "mine.txt").status_code == 200
        assert texts(other.runs.wait(None, "agent", input=user("Hi"))) == ["Hi", "done"]
        waiting = slow_upload.execute(
            "SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'"
        )
        assert waiting.rowcount == 0
        assert not any(delete.done() for delete in deletes)

    assert {delete.result().status_code for delete in deletes} == {204}


def test_stalled_uploads_refuse_only_their_own_users(shared, connect):
    address = urlsplit(shared.process.url)
    with contextlib.ExitStack() as stalled:
        for client in [connect() for _ in range(8)]:
            head = f"PUT /documents?name=a.txt HTTP/1.1\r\nHost: {address.netloc}\r\nx-api-key: {client.key}\r\n"
            for _ in range(2):
                connection = stalled.enter_context(socket.create_connection((address.hostname, address.port), 30))
                connection.sendall(f"{head}Content-Length: 1000\r\nExpect: 100-continue\r\n\r\n".encode())
                assert b"100 Continue" in connection.recv(1000)  # The server has begun to read the body.

        assert upload(client, "third.txt").status_code == 429
        assert upload(connect(), "mine.txt").status_code == 200

    eventually(lambda: upload(client, "third.txt").status_code == 200)
