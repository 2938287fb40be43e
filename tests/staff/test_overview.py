"""The overview's figures, the threads behind them, and a thread's timeline."""

from datetime import UTC, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest
from langchain_core.tools import ToolException
from starlette.testclient import TestClient

from tests.staff.conftest import member, transfer
from tests.standin import calls, script
from treadle import Context, create_app, tool
from treadle.errors import ModelError
from treadle.server.routes.overview import edges_of
from treadle.store import overview
from treadle.testing import ScriptedModel

PERMISSIONS = {"sam": {"threads:staff"}, "boss": {"boss", "effects:settle", "effects:undo"}}
EVER = {"since": "2000-01-01T00:00Z", "until": "2999-01-01T00:00Z"}


@tool
def diary(page: str) -> str:
    """Fail in private."""
    raise ToolException("A secret result")


@tool(effect=True, approver="boss")
def refund(amount: int) -> str:
    """Refund an amount."""
    return "refunded"


def authenticate(request):
    name = request.headers["x-user"]
    return Context(name, permissions=PERMISSIONS.get(name, ()))


@pytest.fixture
def agents(make_agent):
    shop = make_agent(transfer, diary, refund, name="shop", limits={"private_tools": "diary"})
    return shop, make_agent(name="other", model=ScriptedModel(["Hello.", ModelError("A secret error")]))


@pytest.fixture
def get(agents):
    with TestClient(create_app(agents, auth=authenticate, worker=False)) as client:
        yield lambda path, user="sam", **query: client.get(path, params=query, headers={"x-user": user})


def test_each_figure_leads_to_its_threads_and_shows_nothing_that_was_said(agents, make_agent, get, sql):
    shop, other = agents
    made = calls(("diary", {"page": "A secret argument"}), ("a_secret_name", {}), ("refund", {"amount": 1}))
    answer = shop.thread("a", user="ana").run(script(made, "Done.", text="x" * 200)).messages[-1]
    shop.thread("b", user="bo").run(script(calls(("transfer", {"reason": "Help"})), "Asked."))
    other.thread("c", user="ana").run("Hi")
    with pytest.raises(ModelError):
        other.thread("c", user="ana").run("Again")
    make_agent(name="unserved").thread("d", user="ana").run("Hi")
    for message_id, comment in ((answer.id, "太慢"), ("on another branch", "A secret comment")):
        sql("INSERT INTO treadle.ratings VALUES ('a', %s, 'ana', 'shop', -1, %s)", message_id, comment)
    sql("UPDATE treadle.threads SET created_at = now() - interval '1 day'")
    sql("UPDATE treadle.approvals SET asked_at = asked_at - interval '10 minutes'")
    sql("UPDATE treadle.thread_updates SET created_at = created_at - interval '20 minutes'")
    sql("UPDATE treadle.operations SET cost = 0.25, currency = 'USD' WHERE kind = 'model' AND agent = 'shop'")
    shop.staff(member("kim")).take_over("b")
    shop.thread("b", user="bo").run("This is kept for staff, and begins no turn.")

    read = get("/desk/overview", timezone="Asia/Shanghai")
    totals = {name: chart["total"] for name, chart in read.json()["charts"].items()}
    counts = {"turns": 4, "errors": 1, "queue": 0, "answer": 3, "approver": 1, "staff": 1, "cost": 6, "ratings": 2}
    assert {name: total["count"] for name, total in totals.items()} == counts
    assert [totals[name]["median"] // 600 for name in ("approver", "staff")] == [1, 2]
    assert (totals["cost"]["known"], totals["cost"]["unpriced"]) == (1, 1)
    assert get("/desk/overview", agent="other").json()["charts"]["cost"]["total"]["unpriced"] == 1
    assert [(each["name"], each["results"]) for each in read.json()["tools"]] == [
        ("", {"missing": 1}),
        ("diary", {"failed": 1}),
    ]
    assert {edge[10:] for edge in read.json()["edges"]} == {"T16:00:00Z"}
    assert sum(bar["count"] for bar in read.json()["charts"]["turns"]["bars"] if bar) == 4

    def behind(figure, **more):
        return "".join(row["thread_id"] for row in get("/desk/overview/threads", figure=figure, **EVER | more).json())

    expected = {"turns": "cba", "errors": "c", "queue": "", "approver": "a", "staff": "b", "ratings": "a", "tools": "a"}
    assert {figure: behind(figure) for figure in expected} == expected
    assert [behind("cost"), behind("turns", agent="other"), behind("tools", tool="refund")] == ["bac", "c", ""]
    assert behind("turns", until="2001-01-01T00:00Z") == ""

    timelines = [get(f"/staff/threads/{name}/timeline") for name in "ac"]
    [run] = timelines[0].json()
    assert [(each["kind"], each["cost"]) for each in run["calls"]] == [
        ("model", 0.25),
        *[("tool", None)] * 3,
        ("model", 0.25),
    ]
    assert run["calls"][0]["input_tokens"] > 0
    assert [each["result"] for each in timelines[1].json()] == ["failed", "succeeded"]
    assert [each["comment"] for each in get("/staff/threads/a").json()["ratings"]] == ["太慢"]
    assert not any("secret" in response.text for response in (read, *timelines))
    assert [each["tool"] for each in get("/audit", "ana", thread_id="c").json()] == ["staff:read"]
    assert get("/desk/audit", tool="staff:overview", actor="sam").json()

    for path in ("/desk/overview", "/desk/overview/threads", "/staff/threads/a/timeline"):
        assert [get(path, user, figure="turns", **EVER).status_code for user in ("ana", "boss")] == [403, 403]
    assert [get(f"/staff/threads/{name}/timeline").status_code for name in ("d", "none", "%00")] == [404] * 3
    assert get("/desk/overview", agent="unserved").status_code == 404
    assert [get("/desk/overview", **bad).status_code for bad in ({"days": 93}, {"timezone": "Mars"})] == [422, 422]
    assert behind("tools", tool="\0") == ""


def test_a_figure_that_takes_too_long_is_given_up(get, sql, monkeypatch):
    monkeypatch.setattr(overview, "_SET_LIMITS", "SET LOCAL statement_timeout = '50ms'")
    sql("BEGIN; LOCK treadle.ratings")
    refused = get("/desk/overview")
    sql("ROLLBACK")

    assert (refused.status_code, "shorter period" in refused.text) == (422, True)
    assert get("/ready").status_code == 200


def test_days_follow_the_viewers_clock_when_it_changes():
    zone, now = ZoneInfo("America/New_York"), datetime(2026, 11, 2, 3, tzinfo=UTC)

    assert [(b - a) / timedelta(hours=1) for a, b in pairwise(edges_of(2, zone, now))] == [24, 25]
    assert len(edges_of(1, zone, now)) == 26
