"""`treadle serve` and `treadle worker` with a langgraph.json, and `--reload`."""

import json
import shutil
from pathlib import Path

import httpx
import pytest

from tests.helpers import eventually
from tests.server.harness import Site, texts, user
from tests.standin import script
from treadle.cli.reloading import Sources

STOCK = Path(__file__).with_name("stock")

WEB = """
import asyncio
from contextlib import asynccontextmanager
from fastapi import FastAPI, Request
from langgraph.config import get_store
from langgraph.graph import START, MessagesState, StateGraph
from langgraph_sdk import Auth

auth = Auth()
opened = []

@auth.authenticate
async def authenticate(authorization: str | None):
    if not authorization:
        raise Auth.exceptions.HTTPException(401)
    return authorization.removeprefix("Bearer ")

@asynccontextmanager
async def lifespan(app):
    opened.append(asyncio.get_running_loop())
    yield {"greeting": "hello"}

app = FastAPI(lifespan=lifespan)

@app.get("/hello")
async def hello(request: Request):
    return request.state.greeting

async def note(state):
    store = get_store()
    found = ["open" for loop in opened if loop is asyncio.get_running_loop()]
    found += [name for name in ("board", "diary") if await store.aget((name,), "note")]
    for name in ("board", "diary"):
        await store.aput((name,), "note", {})
    return {"messages": [("ai", " ".join(found))]}

notes = StateGraph(MessagesState).add_node(note).add_edge(START, "note").compile()
"""

VERSIONED = """
import os
from langgraph.graph import START, MessagesState, StateGraph

def say(state):
    return {"messages": [("ai", "VERSION " + os.environ["WORD"])]}

graph = StateGraph(MessagesState).add_node(say).add_edge(START, "say").compile()
"""


@pytest.fixture
def site(database, standin, tmp_path):
    with Site(database, standin, tmp_path) as site:
        yield site


def answer(client, graph, text="Hi", **headers):
    reply = client.post("runs/wait", json={"assistant_id": graph, "input": user(text)}, headers=headers)
    return texts(reply.raise_for_status().json())[1:]


def test_a_project_is_served_by_an_api_process_and_a_worker(site):
    shutil.copytree(STOCK, "app")
    Path("app/src/desk/web.py").write_text(WEB)
    keys = json.loads((STOCK / "langgraph.json").read_text("utf-8"))
    keys["graphs"]["notes"] = "./src/desk/web.py:notes"
    keys |= {
        "python_version": "3.12",
        "auth": {"path": "./src/desk/web.py:auth"},
        "http": {
            "app": "./src/desk/web.py:app",
            "cors": {"allow_origins": ["https://shop.example"]},
            "mount_prefix": "/api",
            "disable_store": True,
            "disable_meta": True,
        },
        "checkpointer": {"ttl": {"default_ttl": 60, "sweep_interval_minutes": 5}},
        "treadle": {"shared_namespaces": [["board"]]},
    }
    Path("app/langgraph.json").write_text(json.dumps(keys))
    api = site.start("--no-worker", agent="app/langgraph.json")
    site.start(command="worker", agent="app/langgraph.json")
    ana = site.enter_context(httpx.Client(base_url=api.url, headers={"Authorization": "Bearer ana"}, timeout=60))

    assert answer(ana, "front", script("On its way")) == ["On its way", "Signed, 西湖店"]
    assert answer(ana, "shop", script("Hello")) == ["Hello"]
    assert ana.post("runs/wait", json={"assistant_id": "sums", "input": {"numbers": [1, 2]}}).json()["total"] == 3
    assert answer(ana, "notes") == ["open"]
    assert answer(ana, "notes", Authorization="Bearer bo") == ["open board"]
    returns = ana.get("assistants/Returns Desk").json()
    assert returns["description"] == "Asks before it takes a parcel back"
    assert ana.post("assistants/search", json={}).json()[1]["description"] == returns["description"]

    assert httpx.post(f"{api.url}/threads").status_code == 401
    hello = ana.get("hello", headers={"Origin": "https://shop.example"})
    assert (hello.json(), hello.headers["access-control-allow-origin"]) == ("hello", "https://shop.example")
    disabled = ["store/items?namespace=board&key=note", "memories", "documents", "info", "metrics", "openapi.json"]
    assert {ana.get(path).status_code for path in disabled} == {404}
    assert httpx.get(api.url.removesuffix("api") + "ok").status_code == 200
    assert any("ignoring python_version" in line["message"] for line in api.log())


def test_reloading_survives_mistakes_and_keeps_the_session(site):
    project = json.dumps({"graphs": {"agent": "./mine.py:graph"}, "env": ".env"})
    Path("langgraph.json").write_text(project)
    Path(".env").write_text("WORD=red")
    Path("mine.py").write_text(VERSIONED.replace("VERSION", "one"))
    server = site.start("--reload", agent="langgraph.json", module="tests.server.warm_children")
    link = server.popen.stdout.readline().strip().partition("#link=")[2]
    token = httpx.post(f"{server.url}/session", json={"link": link}).json()["token"]
    browser = site.enter_context(httpx.Client(base_url=server.url, headers={"x-api-key": token}, timeout=60))
    assert answer(browser, "agent") == ["one red"]

    Path("mine.py").write_text("def (")
    eventually(lambda: "SyntaxError" in Path("process-0.log").read_text())
    assert answer(browser, "agent") == ["one red"]

    Path("langgraph.json").write_text("{")
    eventually(lambda: "not valid JSON" in Path("process-0.log").read_text())
    Path(".env").write_text("WORD=blue")
    Path("mine.py").write_text(VERSIONED.replace("VERSION", "two"))
    Path("langgraph.json").write_text(project)

    assert server.popen.stdout.readline() == "Reloaded\n"
    assert answer(browser, "agent") == ["two blue"]
    server.popen.terminate()
    assert server.popen.wait() == 0


def test_only_code_and_settings_are_watched(tmp_path, treadle):
    Path("app").mkdir()
    Path("lib").mkdir()
    keys = {"graphs": {"agent": "./mine.py:graph"}, "env": "vars", "dependencies": ["../lib"]}
    Path("app/langgraph.json").write_text(json.dumps(keys))
    sources = Sources.find("app/langgraph.json", None)

    watched = ["app/a/b.py", "app/vars", "app/langgraph.json", "lib/c.py", ".env"]
    others = ["app/orders.json", "app/.venv/d.py", "app/env/lib/site-packages/e.py", "app/.#b.py", "f.py"]
    assert [name for name in watched + others if sources.includes(None, str(tmp_path / name))] == watched
    assert "does not go with --workers" in treadle("serve", "--reload", "--workers", "2", code=2).err
