"""The desk's routes: the queues, the audit and its export, and settling."""

import csv
import io
from datetime import UTC, datetime
from uuid import uuid4

import pytest
from starlette.testclient import TestClient

from tests.helpers import eventually
from tests.staff.conftest import member, transfer
from treadle import Context, create_app
from treadle.server.routes import desk_audit
from treadle.testing import ScriptedModel

PERMISSIONS = {"sam": {"threads:staff"}, "kim": {"threads:staff"}, "sue": {"effects:settle"}, "ana": {"effects:settle"}}


def authenticate(request):
    name = request.headers["x-user"]
    return Context(name, permissions=PERMISSIONS.get(name, ()))


@pytest.fixture
def send(agent):
    with TestClient(create_app(agent, auth=authenticate, worker=False)) as client:
        yield lambda user, path, body=None, **query: client.request(
            "GET" if body is None else "POST", path, json=body, params=query, headers={"x-user": user}
        )


@pytest.fixture
def enter(sql):
    """Put a call in the ledger, as a process that died would leave it."""

    def enter(user="ana", outcome="running", note="", at=None):
        key = uuid4()
        sql(
            "INSERT INTO treadle.ledger"
            " (key, user_id, thread_id, tool, args, outcome, note, lease, attempt, started_at)"
            " VALUES (%s, %s, 't', 'pay', '{\"to\": \"张三\"}', %s, %s, -1, %s, coalesce(%s, clock_timestamp()))",
            *(key, user, outcome, note, key, at),
        )
        return str(key)

    return enter


def test_a_handoff_from_request_to_hand_back(send, thread):
    [waiting] = send("sam", "/staff/handoffs").json()
    assert (waiting["status"], waiting["reason"], waiting["user_id"]) == ("requested", "要找人工", "ana")
    assert send("ana", "/threads/t/handoff").json() == waiting
    assert send("sam", "/staff/threads/t/replies", {"text": "Hi"}).status_code == 409

    assert send("sam", "/staff/threads/t/takeover", {}).json()["held_by"] == "sam"
    assert "sam holds" in send("kim", "/staff/threads/t/takeover", {}).json()["detail"]
    reply = {"text": "您好", "id": str(uuid4())}
    first, again = (send("sam", "/staff/threads/t/replies", reply).json() for _ in range(2))
    assert first == again
    assert send("sam", "/staff/threads/t/replies", {"text": "x" * 10_001}).status_code == 422
    assert send("kim", "/staff/threads/t/takeover", {"force": True}).json()["held_by"] == "kim"
    assert [each["handoff"] for each in send("sam", "/staff/threads", q="您好").json()] == ["held"]
    assert send("kim", "/staff/threads/t/handback", {}).json()["status"] == "none"

    read = send("sam", "/staff/threads/t").json()
    updates = [each["response_metadata"]["update"] for each in read["messages"] if each["type"] == "system"]
    told = [(each["author"], each["data"].get("event", each["text"])) for each in updates]
    assert told == [(None, "requested"), ("sam", "taken"), ("sam", "您好"), ("kim", "taken"), ("kim", "returned")]
    assert read.keys() == {"thread_id", "user_id", "agent", "title", "handoff", "messages", "pending", "ratings"}
    own_audit = [(each["tool"], each["decided_by"]) for each in reversed(send("ana", "/audit").json())]
    assert own_audit == [
        ("staff:takeover", "sam"),
        ("staff:reply", "sam"),
        ("staff:takeover", "kim"),
        ("staff:handback", "kim"),
        ("staff:read", "sam"),
    ]
    for path in ("/staff/threads/none", "/staff/threads/%00"):
        assert send("sam", path).status_code == 404
    assert send("sam", "/staff/threads", user_id="\0").status_code == 422


def test_an_unknown_outcome_is_settled_once_by_someone_else(send, enter):
    older, newer, known = enter(), enter("bo", "unknown"), enter(outcome="succeeded")
    finding = {"outcome": "failed", "note": "The bank has no record."}

    assert [each["key"] for each in send("sam", "/desk/outcomes").json()] == [older, newer]
    assert [send(user, f"/effects/{older}/settle", finding).status_code for user in ("ana", "sam", "bo")] == [403] * 3
    assert [send("sue", f"/effects/{older}/settle", finding).json()["settled_by"] for _ in range(2)] == ["sue"] * 2
    late = send("sue", f"/effects/{older}/settle", {"outcome": "succeeded"})
    assert (late.status_code, "sue has settled" in late.text) == (409, True)
    others = [send("sue", f"/effects/{key}/settle", finding).status_code for key in (known, uuid4(), "x")]
    assert others == [409, 404, 422]
    assert [each["key"] for each in send("sue", "/desk/outcomes").json()] == [newer]
    assert [each["key"] for each in send("sue", "/desk/audit").json()] == [newer, older]
    assert send("sue", "/desk/audit", actor="sam").json() == []


def test_the_audits_filters(send, enter, thread):
    old = enter(at=datetime(2020, 1, 1, tzinfo=UTC))
    bos = enter("bo", "failed")
    send("kim", "/staff/threads/t")

    def found(**filters):
        return [
            each["tool"].removeprefix("pay") or each["key"] for each in send("sam", "/desk/audit", **filters).json()
        ]

    assert found(user_id="ana") == ["staff:read", old]
    assert found(outcome="failed") == found(tool="pay", since="2020-01-01T00:00:01") == [bos]
    assert found(until="2020-01-01T08:00:01+08:00") == found(thread_id="t", limit=1, offset=2) == [old]
    assert found(actor="kim") == found(thread_id="t", outcome="succeeded") == ["staff:read"]
    assert set(found(actor="sam")) == {"staff:audit"}
    assert send("sam", "/desk/audit", since="soon").status_code == 422


def test_the_export_has_every_row_and_no_formula(send, enter, monkeypatch):
    monkeypatch.setattr(desk_audit, "_EXPORT_ROWS", 3)
    notes = ["=1+1", "+1", "-1", "@SUM(A1)", " \t=1", "\r=1", "\uff1d1", "a;=1", 'a;"=1', "a\n=1", "x" * 40_000 + "=1"]
    same_time = datetime(2020, 1, 1, tzinfo=UTC)
    keys = {enter("=cmd|' /C calc'!A0", "failed", note, at=same_time) for note in notes}

    response = send("sam", "/desk/audit.csv", tool="pay")

    assert response.content.startswith(b"\xef\xbb\xbf")
    text = response.content.decode("utf-8-sig")
    rows = list(csv.DictReader(io.StringIO(text, newline="")))
    assert sorted(row["key"] for row in rows) == sorted(keys)
    assert {(row["args"], row["user_id"]) for row in rows} == {('{"to": "张三"}', "'=cmd|' /C calc'!A0")}
    assert max(len(row["note"]) for row in rows) < 32_767
    for delimiter in ",;\t":
        cells = [cell for row in csv.reader(io.StringIO(text, newline=""), delimiter=delimiter) for cell in row]
        assert [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@\uff1d"))] == []


@pytest.mark.parametrize(
    ("group", "gone", "parts"),
    [
        ("threads", ["/staff/threads", "/desk/audit", "/desk/audit.csv"], ["staff", "audit"]),
        ("runs", ["/desk/outcomes"], ["outcomes"]),
    ],
)
def test_disabled_routes_leave_the_desk(agent, group, gone, parts):
    app = create_app(agent, auth=authenticate, worker=False, disable_routes=[group])
    with TestClient(app, headers={"x-user": "sam"}) as client:
        assert {client.get(path).status_code for path in gone} == {404}
        access = client.get("/desk/access").json()

    assert [part for part in ("staff", "outcomes", "audit") if not access[part]] == parts


def test_a_worker_ends_an_idle_hold_and_the_agent_answers_what_staff_left(make_agent, sql):
    model = ScriptedModel(["Hello", "I am back"])
    agent = make_agent(transfer, model=model)
    agent.thread("t", user="ana").run("Hi")
    sam = agent.staff(member("sam"))

    with TestClient(create_app(agent, auth=authenticate), headers={"x-user": "ana"}) as client:
        sam.take_over("t")
        client.post("/threads/t/runs/wait", json={"input": {"messages": [["user", "Anyone?"]]}}).raise_for_status()
        assert len(model.requests) == 1
        sql("UPDATE treadle.handoffs SET held_until = now()")
        sql("UPDATE treadle.schedules SET due_at = now() WHERE kind = 'hold'")
        eventually(lambda: sam.read("t").messages[-1].text == "I am back")

    assert [each.type for each in sam.read("t").messages] == ["human", "ai", "system", "human", "system", "ai"]
