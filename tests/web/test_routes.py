"""The routes that the chat adds, with no browser."""

import httpx
import psycopg
import pytest

from treadle import Context, loops
from treadle.knowledge import limits
from treadle.settings import Settings
from treadle.store import sessions
from treadle.store.database import Database

ADDED = {
    "/session": {"post", "delete"},
    "/me": {"get"},
    "/audit": {"get"},
    "/tools": {"get"},
    "/threads/{thread_id}/calls": {"get", "post"},
    "/documents": {"get", "put", "delete"},
    "/store/preferences": {"put"},
    "/memories": {"get", "post"},
    "/memories/{memory_id}": {"put", "delete"},
}


@pytest.fixture
def stranger(web):
    with httpx.Client(base_url=web.url) as client:
        yield client


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def test_each_is_documented_and_needs_credentials(stranger):
    documented = stranger.get("/openapi.json").json()["paths"]

    assert {path: set(documented[path]) for path in ADDED} == ADDED
    operations = {(path, method) for path, methods in ADDED.items() for method in methods}
    for path, method in operations - {("/session", "post")}:
        assert stranger.request(method, path).status_code == 401, (method, path)


def test_the_pages_have_a_strict_policy_and_serve_only_their_own_files(stranger):
    for path in ("/", "/docs", "/web/main.js"):
        policy = stranger.get(path).headers["content-security-policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
        assert not any(loose in policy for loose in ("unsafe", "http", "*"))
    for path in ("/web/%2e%2e/pages.py", "/web/%00", "/web/chat", "/web/" + "a" * 5000):
        assert stranger.get(path).status_code == 404, path[:30]
    assert stranger.get("/", headers={"If-None-Match": stranger.get("/").headers["etag"]}).status_code == 304


def test_links_and_sessions_expire_and_neither_stands_in_for_the_other(web, stranger, account):
    database, client = Database(Settings(), web.database), account()
    links = [loops.call(sessions.create_link(database, Context(client.user))) for _ in range(2)]
    loops.call(database.close())
    token = stranger.post("/session", json={"link": links[0]}).json()["token"]

    assert stranger.get("/me", headers=bearer(token)).json()["user_id"] == client.user
    assert stranger.get("/me", headers=bearer(links[1])).status_code == 401
    assert stranger.post("/session", json={"link": token}).status_code == 401
    with psycopg.connect(web.database) as connection:
        stored = connection.execute(
            "UPDATE treadle.sessions SET expires_at = now() WHERE user_id = %s RETURNING *", [client.user]
        )
        assert not any(secret in str(row) for row in stored.fetchall() for secret in (token, *links))
    assert stranger.get("/me", headers=bearer(token)).status_code == 401
    assert stranger.post("/session", json={"link": links[1]}).status_code == 401


def test_failed_sign_ins_are_limited_by_address(stranger, account):
    key, proxied = account().key, {"X-Forwarded-For": "192.0.2.7"}  # as a proxy on loopback names its client

    def status(given, headers=proxied):
        return stranger.post("/session", json={"key": given}, headers=headers).status_code

    assert {status(key) for _ in range(12)} == {200}
    assert [status("trd_wrong") for _ in range(11)] == [401] * 10 + [429]
    assert (status(key), status(key, {})) == (429, 200)


def test_no_link_is_printed_into_the_log_of_a_server_that_others_can_reach(web):
    process = web.start("--host", "0.0.0.0", "--no-worker", agent="tests.web.served:agent")
    process.popen.kill()

    assert process.url.startswith("http://0.0.0.0:")
    assert process.popen.stdout.read() == ""


def test_a_direct_call_needs_both_permissions_and_its_own_thread_and_runs_once(web, account):
    ana, ben, plain = account("tools:call"), account("tools:call"), account()
    calls = f"/threads/{ana.post('/threads').json()['thread_id']}/calls"
    email = {"name": "email", "args": {"to": "li"}, "if_not_exists": "create"}

    assert plain.post(calls, json=email).status_code == 403
    assert ben.post(calls, json=email).status_code == 404
    assert ana.post(calls, json={"name": "refund", "args": {"amount": 1}}).status_code == 404
    assert ana.post(calls, json={"name": "ship", "args": {"to": "li", "order": 2**70}}).status_code == 422

    first, again = (ana.post(calls, json=email, headers={"Idempotency-Key": "k"}) for _ in range(2))
    assert first.json()["run_id"] == again.json()["run_id"]
    assert ana.get(first.headers["content-location"] + "/join").json()["messages"][1]["content"] == "sent"
    assert web.effects() == ["email li"]
    assert [len(user.get("/audit").json()) for user in (ana, ben)] == [1, 0]


def test_documents_memories_and_titles_are_their_owners_alone(account):
    ana, ben = account(), account()
    ana.put("/documents?name=a/b.txt", content="tea").raise_for_status()
    memory = f"/memories/{ana.post('/memories', json={'text': 'tea'}).json()['id']}"
    thread = f"/threads/{ana.post('/threads', json={'title': '100% tea'}).json()['thread_id']}"

    tries = [ben.delete("/documents?name=a/b.txt"), ben.delete(memory), ben.put(memory, json={"text": "x"})]
    assert {tried.status_code for tried in (*tries, ben.patch(thread, json={"title": "x"}))} == {404}
    assert ben.get("/documents").json() == ben.post("/threads/search", json={"title": "tea"}).json() == []
    assert [document["source"] for document in ana.get("/documents").json()] == ["a/b.txt"]
    counts = [ana.post("/threads/count", json={"title": words}).json() for words in ("TEA 0%", "1%0", "t_a", "\\")]
    assert counts == [1, 0, 0, 0]


def test_a_typed_preference_keeps_its_characters_and_follows_the_tools_rules(account):
    client = account()

    def store(key, value):
        client.put("/store/items", json={"namespace": ["preferences"], "key": key, "value": {"value": value}})

    def typed(name, text):
        return client.put("/store/preferences", json={"name": name, "text": text})

    cases = [
        (1067, "01067", "01067"),
        (1, "123456789012345678", 123456789012345678),
        (1, "2.5", 2.5),
        (1.5, "1.10", "1.10"),
        (1.5, "0.12345678901234567890", "0.12345678901234567890"),
        (1.5, "NaN", "NaN"),
        (1, "true", "true"),
        (True, "false", False),
        ("1", "2", "2"),
        (["a"], '["a", "茶 叶"]', ["a", "茶 叶"]),
        (["a"], "a, b", "a, b"),
    ]
    for old, text, expected in cases:
        store("city", old)
        typed(" City ", text).raise_for_status()
        [item] = client.post("/store/items/search", json={}).json()["items"]
        assert (item["key"], repr(item["value"]["value"])) == ("city", repr(expected))

    store("city", [])
    assert typed("city", "[" * 500 + "]" * 500).status_code == 422
    for number in range(99):
        store(str(number), number)
    assert "100 preferences" in typed("one more", "x").json()["detail"]
    assert typed("CITY", "Hangzhou").status_code == 204


def test_bad_input_is_refused_and_never_a_500(account):
    client = account("tools:call")
    too_large = {"content": (b" " * 10**6 for _ in range(limits.FILE_BYTES // 10**6 + 1))}
    tries = [
        (422, "POST", "/session", {"json": {}}),
        (422, "POST", "/session", {"json": {"key": "a", "link": "b"}}),
        (
            401,
            "POST",
            "/session",
            {"content": rb'{"key": "\ud800\u0000"}', "headers": {"content-type": "application/json"}},
        ),
        (422, "PUT", "/documents?name=a.exe", {"content": "x"}),
        (422, "PUT", "/documents?name=a%00.txt", {"content": "x"}),
        (422, "PUT", "/documents?name=a.txt", {}),
        (413, "PUT", "/documents?name=a.txt", too_large),
        (404, "DELETE", "/documents?name=%00", {}),
        (422, "POST", "/memories", {"json": {"text": "x" * 501}}),
        (404, "PUT", "/memories/%00", {"json": {"text": "x"}}),
        (200, "GET", "/audit?thread_id=%00", {}),
        (422, "GET", "/audit?limit=0", {}),
        (422, "POST", "/threads", {"json": {"title": " "}}),
        (200, "POST", "/threads/search", {"json": {"title": "\x00"}}),
        (404, "POST", "/threads/none/calls", {"json": {"name": "track"}}),
        (422, "POST", "/threads/t/calls", {"json": {"name": "track", "args": []} | {"context": {"timezone": "?"}}}),
        (422, "POST", "/threads/t/calls", {"content": '{"name": "track"}'}),
    ]

    got = [(client.request(method, path, **options).status_code, path) for _, method, path, options in tries]
    assert got == [(status, path) for status, _, path, _ in tries]
