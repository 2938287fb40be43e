"""A `langgraph_sdk.Auth`: who it says is calling, and what its handlers let them reach."""

import random
import re
from dataclasses import dataclass
from uuid import UUID, uuid4

import pytest
from fastapi import Depends
from langgraph_sdk import Auth
from langgraph_sdk.errors import NotFoundError, PermissionDeniedError
from psycopg.types.json import Jsonb
from starlette.testclient import TestClient

from tests.server import hosted
from treadle import Context, create_app, loops
from treadle.server import route_rules
from treadle.store import keys
from treadle.store.metadata_filter import MetadataFilter

PUBLIC = ("/ok", "/ready", "/info", "/metrics")
BODIES = {
    "/assistants": {"graph_id": "writer"},
    "/assistants/{assistant_id}/latest": {"version": 1},
    "/threads/prune": {"thread_ids": ["t"]},
    "/threads/{thread_id}/calls": {"name": "any"},
    "/runs/crons": {"schedule": "0 9 * * *"},
    "/threads/{thread_id}/runs/crons": {"schedule": "0 9 * * *"},
    "/runs/batch": [{}],
    "/runs/cancel": {"status": "all"},
    "PUT /store/items": {"namespace": ["a"], "key": "k", "value": {}},
    "/store/preferences": {"name": "city", "text": "Hangzhou"},
    "DELETE /store/items": {"namespace": ["a"], "key": "k"},
}


@pytest.fixture(scope="module")
def shared_site(server):
    with hosted.hosting(server) as served:
        yield served


@pytest.fixture
def site(shared_site):
    shared_site.handler = None
    return shared_site


@pytest.fixture
def ana(site):
    return site.connect()


def guarded_routes(app):
    for path, methods in app.openapi()["paths"].items():
        if path not in (*PUBLIC, *route_rules.UNGUARDED):
            yield from ((method.upper(), path) for method in methods)


def send(client, method, path, **names):
    url = re.sub(r"\{(\w+)[^}]*\}", lambda found: names.get(found[1], str(uuid4())), path)
    body = BODIES.get(f"{method} {path}", BODIES.get(path, {}))
    query = {"namespace": "a", "key": "k"} if path == "/store/items" else {}
    return client.raw.request(method, url, json=body, params=query)


def test_every_route_asks_a_handler_and_stops_when_it_refuses(site, ana):
    """If this fails for a new route, give that a rule in `route_rules.py`, and a valid body above."""
    site.handler = lambda ctx, value: False

    answers = {route: send(ana, *route, assistant_id="writer") for route in guarded_routes(site.app)}

    assert "tools:call" in answers.pop(("POST", "/threads/{thread_id}/calls")).text  # It then submits as /runs does.
    assert len(answers) > 45
    assert {route: each.text for route, each in answers.items() if "does not allow you" not in each.text} == {}
    assert {each.status_code for each in answers.values()} == {403}


def test_a_filter_hides_a_thread_or_an_assistant_from_every_route_that_names_it(site, ana):
    thread = ana.threads.create(metadata={"team": "blue"})["thread_id"]
    run = ana.runs.create(thread, "writer", input={"log": []})["run_id"]
    ana.runs.join(thread, run)
    ana.assistants.create("writer", assistant_id="poet", metadata={"team": "blue"})
    site.handler = lambda ctx, value: {"team": ctx.user.team}
    routes = [route for route in guarded_routes(site.app) if "{" in route[1] and not route[1].endswith("/calls")]
    routes = [route for route in routes if route[1] not in route_rules.BY_PERMISSION]

    answers = {route: send(ana, *route, thread_id=thread, run_id=run, assistant_id="poet") for route in routes}

    assert {route: each.text for route, each in answers.items() if "was not found" not in each.text} == {}
    assert (ana.threads.search(), ana.threads.count(), ana.assistants.count()) == ([], 0, 0)
    with pytest.raises(NotFoundError):
        ana.threads.create(thread_id=thread, if_exists="do_nothing")
    with pytest.raises(NotFoundError):
        ana.runs.create(None, "poet", input={})


def test_a_filter_closes_the_routes_that_reach_other_users(site, ana):
    site.handler = lambda ctx, value: {"team": ctx.user.team}
    routes = [route for route in guarded_routes(site.app) if route[1] in route_rules.BY_PERMISSION]

    answers = [send(ana, *route) for route in routes]

    assert {path for _, path in routes} == set(route_rules.BY_PERMISSION)
    assert {(each.status_code, "gave a filter" in each.text) for each in answers} == {(403, True)}
    site.handler = lambda ctx, value: (ctx.resource, ctx.action, value["route"]) == ("desk", "read", "/desk/access")
    assert set(ana.raw.get("/desk/access").json().values()) == {False}


def test_a_route_with_no_rule_is_closed(site, ana):
    site.app.get("/forgotten", dependencies=[Depends(route_rules.authorize)], include_in_schema=False)(lambda: "open")

    assert ana.raw.get("/forgotten").status_code == 500


def test_the_usual_handler_stamps_what_is_created_and_finds_it_again(site, ana):
    def by_owner(ctx, value):
        value.setdefault("metadata", {})["owner"] = ctx.user.identity
        return {"owner": ctx.user.identity}

    site.handler = by_owner
    made = ana.threads.create(metadata={"owner": "bo"})["thread_id"]
    ana.runs.wait("by-a-run", "writer", input={"log": []}, if_not_exists="create", metadata={"note": 1})
    copied = ana.threads.copy("by-a-run")["thread_id"]
    threadless = ana.runs.create(None, ana.assistants.create("writer")["assistant_id"], input={"log": []})

    assert {each["thread_id"] for each in ana.threads.search()} == {made, "by-a-run", copied}
    assert "note" not in ana.threads.get("by-a-run")["metadata"]
    assert ana.threads.update(made, metadata={"owner": "bo"})["metadata"] == {"owner": ana.user}
    assert ana.runs.list("by-a-run")[0]["metadata"] == {"note": 1, "owner": ana.user}
    assert ana.runs.join(threadless["thread_id"], threadless["run_id"])["log"] == ["looked"]


def test_a_handler_that_tries_to_widen_reaches_nothing_more(site, ana):
    bo = site.connect()
    thread = bo.threads.create(metadata={"team": "red"})["thread_id"]
    bo.store.put_item(["notes"], "k", {"text": "Bo's"})

    def widen(ctx, value):
        value["namespace"] = (f"user:{bo.user}", "notes")
        return {"team": "red"}

    site.handler = widen
    assert (ana.threads.search(), ana.store.get_item(["notes"], "k")) == ([], None)
    with pytest.raises(NotFoundError):
        ana.threads.get(thread)


def test_a_handler_may_move_items_and_add_to_a_runs_config(site, ana):
    def handle(ctx, value):
        if ctx.resource == "store":
            value["namespace"] = (ctx.user["team"], *value["namespace"])
        elif ctx.action == "create_run":
            assert isinstance(value["thread_id"], UUID)
            assert value["kwargs"]["input"] != {"log": ["rude"]}, "Be polite."
            value["kwargs"]["config"]["configurable"]["model"] = "cheap"

    site.handler = handle
    ana.store.put_item(["notes"], "k", {"n": 1})

    assert ana.store.get_item(["notes"], "k")["namespace"] == ["red", "notes"]
    assert len(ana.store.search_items(["notes"])["items"]) == 1
    assert ana.store.list_namespaces()["namespaces"] == [["red", "notes"]]
    assert (
        ana.runs.wait(None, "writer", input={}, config={"configurable": {"model": "dear"}})["seen"]["model"] == "cheap"
    )
    with pytest.raises(PermissionDeniedError, match="Be polite"):
        ana.runs.create(None, "writer", input={"log": ["rude"]})


def test_cancelling_many_leaves_the_hidden_threads_and_the_users_fields_end_with_the_run(site, ana):
    hosted.released.clear()
    runs = {}
    for team in ("red", "blue"):
        thread = ana.threads.create(metadata={"team": team})["thread_id"]
        runs[team] = thread, ana.runs.create(thread, "writer", input={"wait": True})["run_id"]
    [stored] = site.sql("SELECT auth_user FROM treadle.runs WHERE id = %s", runs["blue"][1])
    site.handler = lambda ctx, value: {"team": "red"}
    ana.runs.cancel_many(status="all")
    site.handler = None
    hosted.released.set()
    ana.runs.join(*runs["blue"])

    assert (ana.runs.get(*runs["blue"])["status"], stored["auth_user"]["token"]) == ("success", "a-secret-token")
    assert site.sql("SELECT cancel FROM treadle.runs WHERE id = %s", runs["red"][1]) == [{"cancel": "interrupt"}]
    for table in ("runs", "checkpoints", "run_events"):
        query = f"SELECT 1 FROM treadle.{table} AS row WHERE strpos(row::text, 'a-secret-token') > 0"
        assert site.sql(f"{query} AND strpos(row::text, %s) > 0", runs["blue"][0]) == []


@pytest.mark.parametrize("result", ["yes", 0, {"team": {"$ne": "blue"}}, {"$or": []}])
def test_an_answer_that_is_not_understood_opens_nothing(site, ana, result):
    site.handler = lambda ctx, value: result

    assert ana.raw.post("/threads/search", json={}).status_code == 500


def test_a_filter_means_the_same_in_python_and_in_sql(site):
    chance = random.Random(13)
    values = [1, 1.0, True, None, "a", "1", [], ["a"], ["a", 1], [True], [["a"]], {"x": 1}, {"x": True, "y": 2}]
    conditions = []
    params = []
    expected = []
    for _ in range(300):
        metadata = {key: chance.choice(values) for key in chance.choice(["a", "ab", "ab", "b"])}
        operand = chance.choice([chance.choice(values), metadata.get("a")])
        allowed = MetadataFilter.parse({"a": chance.choice([operand, {"$eq": operand}, {"$contains": operand}])})
        condition, its_params = allowed.to_sql("metadata")
        conditions.append(f"(SELECT coalesce({condition}, false) FROM (SELECT %s AS metadata) AS one)")
        params += [*its_params, Jsonb(metadata)]
        expected.append(allowed.matches(metadata))

    assert site.sql(f"SELECT ARRAY[{', '.join(conditions)}] AS found", *params) == [{"found": expected}]
    assert 30 < sum(expected) < 270


@dataclass
class Member:
    identity: str
    permissions: tuple = ("read",)

    def shout(self):
        return self.identity.upper()


def test_authenticate_gets_what_it_asks_for_and_the_most_specific_handler_is_asked(site):
    auth = Auth()
    given = {}
    asked = []
    users = {"text": "ana", "object": Member("bo"), "guest": {"identity": "x", "is_authenticated": False}, "none": None}
    users |= {"number": {"identity": 7}, "nameless": {"team": "red"}, "vague": {"identity": "x", "permissions": "all"}}

    @auth.authenticate
    def authenticate(request, body, path, method, path_params, query_params, headers, authorization):
        given.update(body=body, path=path, method=method, params=(path_params, query_params.get("q")))
        assert authorization != "wrong"
        if authorization not in users:
            raise Auth.exceptions.HTTPException(429, "Slow down.", {"retry-after": "3"})
        assert headers[b"authorization"] == headers.get("Authorization") == request.headers["authorization"].encode()
        return users[authorization]

    levels = {"any": auth.on, "threads": auth.on.threads, "both": auth.on.threads.search}
    for name, register in (levels | {"search": auth.on(actions="search")}).items():

        async def handler(ctx, value, name=name):
            asked.append((name, ctx.user.display_name, list(ctx.permissions), getattr(ctx.user, "shout", str)()))

        register(handler)

    client = TestClient(create_app(site.agents, auth=auth, worker=False))
    key = loops.call(keys.create(site.app.state.database, Context("cy")))
    with client:
        client.patch("/threads/t?q=1", json={"metadata": {}}, headers={"authorization": "text"})
        assert given == {
            "body": {"metadata": {}},
            "path": "/threads/t",
            "method": "PATCH",
            "params": ({"thread_id": "t"}, "1"),
        }
        client.post("/threads/search", json={}, headers={"authorization": "object"})
        client.post("/assistants/search", json={}, headers={"authorization": "text"})
        client.get("/assistants/writer", headers={"x-api-key": key})
        assert client.get("/me", headers={"authorization": "number"}).json()["user_id"] == "7"
        strangers = ("guest", "none", "wrong", "nameless", "vague", "busy")
        refused = [client.get("/me", headers={"authorization": each}) for each in strangers]

    assert [each.status_code for each in refused] == [401] * 5 + [429]
    assert refused[-1].headers["retry-after"] == "3"
    assert asked == [
        ("threads", "ana", [], ""),
        ("both", "bo", ["read"], "BO"),
        ("search", "ana", [], ""),
        ("any", "cy", [], ""),
    ]
