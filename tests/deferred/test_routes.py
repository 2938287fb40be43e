"""The routes of reviews and updates, over HTTP with the stock SDK."""

import socket
import threading

import httpx
import pytest
import uvicorn
from langgraph_sdk import get_sync_client

from tests.deferred.conftest import MIA, SAM
from tests.deferred.test_reviews import refunding
from tests.helpers import ANA, eventually
from tests.server.harness import user
from treadle import Context, create_app

USERS = {"ana": ANA, "bob": Context("bob"), "sam": SAM, "mia": MIA}


@pytest.fixture
def url(make_agent, till, monkeypatch):
    monkeypatch.setenv("TREADLE_HEARTBEAT_SECONDS", "0.2")
    monkeypatch.setenv("TREADLE_DRAIN_SECONDS", "0.1")
    app = create_app(make_agent(till.refund), auth=lambda request: USERS[request.headers["x-user"]])
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none", loop="asyncio"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        eventually(lambda: server.started)
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        server.should_exit = True
        thread.join()


def edit(amount, **more):
    return {"type": "edit", "edited_action": {"args": {"amount": amount}, **more}}


def test_a_request_from_the_customers_message_to_the_agents_reply(url, till):
    with (
        get_sync_client(url=url, api_key=None, headers={"x-user": "ana"}) as client,
        httpx.Client(base_url=url) as http,
    ):

        def send(name, method, path, body=None):
            return http.request(method, path, json=body, headers={"x-user": name})

        thread_id = client.threads.create()["thread_id"]
        own = f"/threads/{thread_id}"
        client.runs.wait(thread_id, "agent", input=user(refunding(201, 202)))
        ids = {each["args"]["amount"]: each["id"] for each in send("sam", "GET", "/approvals").json()}
        path = f"/approvals/{ids[201]}"
        withdrawal = f"{own}/approvals/{ids[202]}"
        approval = {"type": "approve"}
        refusals = [
            (403, "ana", "POST", path, approval),
            (404, "bob", "POST", path, approval),
            (404, "bob", "POST", f"{path}/preview", {"args": {"amount": 1}}),
            (404, "sam", "POST", "/approvals/%00", approval),
            (404, "sam", "GET", f"{own}/approvals"),
            (404, "sam", "GET", f"{own}/updates"),
            (404, "sam", "DELETE", withdrawal),
            (403, "sam", "POST", path, edit(5000)),
            (409, "sam", "POST", f"{path}?revision=99", approval),
            (422, "sam", "POST", path, {"type": "edit"}),
            (422, "sam", "POST", path, edit("much")),
            (422, "sam", "POST", path, edit(200, name="another")),
            (422, "sam", "POST", path, edit(200, description="An old preview.")),
        ]
        assert [send(*request).status_code for _, *request in refusals] == [status for status, *_ in refusals]

        preview = send("sam", "POST", f"{path}/preview", {"args": {"amount": 200}}).json()["description"]
        events = client.threads.join_stream(thread_id, last_event_id="-")
        assert send("ana", "DELETE", withdrawal).json()["status"] == "withdrawn"
        assert send("sam", "POST", path, edit(200, description=preview)).json()["edited"]
        assert "sam approved" in send("mia", "POST", path, {"type": "reject"}).text
        heard = []
        for event in events:
            if event.event == "thread_update":
                heard.append(event.data)
            if len(heard) == 2:
                break
        events.close()

        assert [update["data"]["outcome"] for update in heard] == ["withdrawn", "succeeded"]
        assert send("ana", "GET", f"{own}/updates?after={heard[0]['number']}").json() == heard[1:]
        eventually(lambda: client.threads.get_state(thread_id)["values"]["messages"][-1]["content"] == "done")
        assert client.threads.get_state(thread_id)["metadata"]["__last_update"] == heard[1]["number"]
        runs = send("ana", "GET", f"{own}/runs")
        assert {run["metadata"].get("treadle_purpose") for run in runs.json()} == {None, "call", "updates"}
        assert ("vouched_at" in runs.text, till.paid) == (False, [("ana", 200)])
