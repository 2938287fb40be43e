"""Every route, as each kind of second person: which ones answer, and which of the customer's data each one shows."""

import base64
import re

import pytest
from langchain_core.messages import HumanMessage
from starlette.testclient import TestClient

from treadle import Context, Later, ToolRuntime, create_app, loops, request_handoff, tool
from treadle.knowledge import memories
from treadle.server.route_rules import BY_PERMISSION
from treadle.testing import ScriptedModel, call
from treadle.tools import recall

# Each piece of the customer's data has a mark, which is "ana-" and the kind of data.
MARK = re.compile(r"ana-(title|said|reason|review|unknown|waiting|booked|sent|memory|store|metadata|file)")
FILE = base64.b64encode(b"ana-file").decode()

NOTHING = {}
AS_APPROVER = {
    "GET /approvals": {"review"},
    "GET /approvals/{approval_id}": {"review"},
    "POST /approvals/{approval_id}/preview": {"review"},
    "POST /approvals/{approval_id}": {"review"},
    "GET /desk/audit": {"review"},
    "GET /desk/audit.csv": {"review"},
}
AS_SETTLER = {
    "GET /desk/outcomes": {"unknown"},
    "POST /effects/{key}/settle": {"unknown"},
    "GET /desk/audit": {"unknown", "waiting"},
    "GET /desk/audit.csv": {"unknown", "waiting"},
}
AS_UNDOER = {
    "GET /desk/outcomes": set(),
    "POST /effects/{key}/undo": {"booked"},
    "GET /desk/audit": {"booked"},
    "GET /desk/audit.csv": {"booked"},
}
EVERY_CALL = {"review", "unknown", "waiting", "booked", "sent"}
AS_STAFF = {
    "GET /staff/handoffs": {"title", "reason"},
    "GET /staff/threads": {"title"},
    "GET /staff/threads/{thread_id}": {"title", "said", "reason", *EVERY_CALL},
    "GET /staff/threads/{thread_id}/case": {"title", "said", *EVERY_CALL},
    "POST /staff/threads/{thread_id}/takeover": {"title", "reason"},
    "POST /staff/threads/{thread_id}/replies": set(),
    "POST /staff/threads/{thread_id}/handback": {"title"},
    "GET /desk/outcomes": {"unknown"},
    "GET /desk/audit": EVERY_CALL,
    "GET /desk/audit.csv": EVERY_CALL,
    "GET /desk/webhooks": set(),
    "GET /desk/overview": set(),
    "GET /desk/overview/threads": {"title"},
    "GET /staff/threads/{thread_id}/timeline": set(),
}
QUERIES = {
    "/store/items": {"namespace": "notes", "key": "k"},
    "/desk/overview/threads": {"figure": "turns", "since": "2000-01-01T00:00Z", "until": "2999-01-01T00:00Z"},
}
BODIES = {
    "/crons": {"input": {"messages": [["user", "Hi"]]}, "schedule": "0 9 * * *"},
    "/runs": {"input": {"messages": [["user", "Hi"]]}, "if_not_exists": "create"},
    "/calls": {"name": "recall"},
    "/preview": {"args": {"order": "ana-review"}},
    "/settle": {"outcome": "failed"},
    "/replies": {"text": "Hello"},
    "/approvals/": {"type": "reject"},
    "/store/items/search": {"namespace_prefix": []},
}


@tool(effect=True, approver="refunds:approve")
def refund(order: str) -> str:
    """Refund an order."""
    return "Refunded"


@tool(effect=True)
def wire(to: str) -> str:
    """Send money, and lose the reply."""
    raise ConnectionError


@tool(effect=True)
def pay(to: str) -> Later:
    """Begin a payment."""
    return Later("Paying.")


@tool(effect=True, undo=lambda _: "Cancelled.")
def book(what: str) -> str:
    """Book something."""
    return "Booked."


@tool(effect=True)
def send(what: str) -> str:
    """Send something, for good."""
    return "Sent."


@tool
def transfer(runtime: ToolRuntime) -> str:
    """Ask for a person."""
    request_handoff(runtime, "ana-reason")
    return "Asked."


@pytest.mark.parametrize(
    ("permission", "opened", "desk"),
    [
        ("refunds", NOTHING, set()),
        ("refunds:approve", AS_APPROVER, {"approvals", "audit"}),
        ("effects:settle", AS_SETTLER, {"outcomes", "settle", "audit"}),
        ("effects:undo", AS_UNDOER, {"outcomes", "undo", "audit"}),
        ("threads:staff", AS_STAFF, {"staff", "outcomes", "audit", "webhooks"}),
    ],
)
def test_a_permission_opens_these_routes_and_this_data_and_no_more(make_agent, sql, permission, opened, desk):
    made = [call("recall"), call("refund", order="ana-review"), call("wire", to="ana-unknown"), call("transfer")]
    made += [call("pay", to="ana-waiting"), call("book", what="ana-booked"), call("send", what="ana-sent")]
    agent = make_agent(recall, refund, wire, pay, book, send, transfer, model=ScriptedModel(["Hello", made, "Wait"]))
    memory = loops.call(memories.add(agent.host.database, "ana", "ana-memory"))
    agent.store("ana").put(("notes",), "k", {"text": "ana-store"})
    thread = agent.thread("t", user="ana")
    file = {"type": "file", "base64": FILE, "mime_type": "text/plain", "filename": "a.txt"}
    thread.run(HumanMessage([{"type": "text", "text": "ana-title"}, file]))
    thread.run("ana-said")
    sql("""UPDATE treadle.threads SET metadata = '{"note": "ana-metadata"}'""")
    names = {
        "thread_id": "t",
        "approval_id": thread.approvals()[0].id,
        "key": sql("SELECT key FROM treadle.ledger WHERE outcome = 'unknown'")[0]["key"],
        "memory_id": memory.id,
        "attachment_id": next(iter(sql("SELECT id FROM treadle.attachments")), {"id": "none"})["id"],
    }
    [booking] = sql("SELECT key FROM treadle.ledger WHERE tool = 'book'")
    before = thread.values()
    app = create_app(agent, auth=lambda _: Context("bo", permissions={permission, "tools:call"}), worker=False)
    routes = [(method.upper(), path) for path, methods in app.openapi()["paths"].items() for method in methods]
    # A run with no thread is the caller's own, and would wait for a worker.
    routes = [route for route in routes if route[1] not in ("/runs/wait", "/runs/stream")]
    # A decision ends its request, and only then is it in its approver's audit.
    routes.sort(key=lambda route: (route[1].startswith("/desk/audit"), route[1] == "/approvals/{approval_id}"))

    found = {}
    with TestClient(app) as client:
        for method, path in routes:
            url = re.sub(r"\{(\w+)\}", lambda name: str(names.get(name[1], names["key"])), path)
            if path.endswith("/undo"):
                url = path.format(**booking)
            body = next((body for word, body in BODIES.items() if word in path), {})
            response = client.request(method, url, json=body, params=QUERIES.get(path))
            marks = set(MARK.findall(response.text.replace(FILE, "ana-file")))
            if path.startswith("/threads/{"):
                assert response.status_code == 404, (method, path)
            elif path in BY_PERMISSION and not response.is_success:
                assert response.status_code in (403, 404), (method, path)
            if marks or (path in BY_PERMISSION and response.is_success):
                found[f"{method} {path}"] = marks
        access = client.get("/desk/access").json()

    assert found == {"GET /desk/access": set(), "GET /approvals": set()} | opened
    assert {part for part, is_open in access.items() if is_open} == desk
    assert thread.values() == before
    assert agent.store("ana").get(("notes",), "k").value == {"text": "ana-store"}
    assert [each.text for each in loops.call(memories.of_user(agent.host.database, "ana"))] == ["ana-memory"]
