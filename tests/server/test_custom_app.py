"""A project's own app beside the API, and the rules for other origins."""

import itertools
from contextlib import asynccontextmanager

import pytest
from fastapi import APIRouter, FastAPI, Request, WebSocket
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import PlainTextResponse
from langgraph_sdk import Auth
from starlette.testclient import TestClient, WebSocketDenialResponse

from treadle import create_app
from treadle.errors import ConfigurationError

ANA = {"authorization": "ana"}


def make_auth():
    auth = Auth()

    @auth.authenticate
    async def authenticate(authorization, body):
        if not authorization:
            raise Auth.exceptions.HTTPException(401, "Who are you?")
        return {"identity": authorization, "team": "red"}

    return auth


def make_custom(seen):
    @asynccontextmanager
    async def lifespan(app):
        app.state.greeting = "hello"
        yield {"pool": "open"}
        seen.append("closed")

    custom = FastAPI(lifespan=lifespan)
    router = APIRouter(prefix="/shop")

    @router.post("/echo/{word}")
    async def echo(request: Request, word: str, body: dict):
        user = request.scope.get("user")
        return [request.app.state.greeting, request.state.pool, word, body, user and user.team]

    @custom.get("/documents")
    async def documents():
        return "the project's"

    @custom.websocket("/socket")
    async def socket(websocket: WebSocket):
        await websocket.accept()
        await websocket.send_text(websocket.user.identity)
        await websocket.close()

    @custom.middleware("http")
    async def stamp(request, call_next):
        seen.append((request.url.path, "user" in request.scope))
        response = await call_next(request)
        response.headers["x-greeting"] = request.app.state.greeting
        return response

    custom.include_router(router)
    custom.get("/{anything:path}")(lambda: PlainTextResponse("fallback"))
    return custom


@pytest.fixture
def agent(make_agent):
    return make_agent()


def test_its_routes_middleware_and_lifespan_are_served_and_cannot_open_the_api(agent, caplog):
    seen = []
    with TestClient(create_app(agent, auth=make_auth(), worker=False, http_app=make_custom(seen))) as client:
        assert client.post("/shop/echo/hi", json={"a": 1}).json() == ["hello", "open", "hi", {"a": 1}, None]
        assert client.get("/elsewhere").text == "fallback"
        assert client.get("/me").status_code == 401
        assert client.get("/me", headers=ANA).headers["x-greeting"] == "hello"
        assert client.get("/documents").status_code == 401
        assert client.get("/documents", headers=ANA).json() == "the project's"
        assert client.post("/shop/echo/hi", content=b" " * 4_000_001).status_code == 413
        assert "/threads" in client.get("/openapi.json").json()["paths"]

    assert seen.count(("/me", False)) == 2
    assert seen[-1] == "closed"
    assert "replaces Treadle's GET /documents" in caplog.text
    assert "open to anyone" in caplog.text


@pytest.mark.parametrize("order", ["auth_first", "middleware_first"])
def test_its_routes_can_need_credentials_before_or_after_its_middleware(agent, order):
    seen = []
    options = {"http_app": make_custom(seen), "enable_custom_route_auth": True, "middleware_order": order}
    with TestClient(create_app(agent, auth=make_auth(), worker=False, **options)) as client:
        assert client.post("/shop/echo/hi", json={}).json() == {"detail": "Who are you?"}
        assert client.post("/shop/echo/hi", json={"a": 1}, headers=ANA).json()[2:] == ["hi", {"a": 1}, "red"]
        assert client.post("/threads", json={"thread_id": "t"}, headers=ANA).json()["thread_id"] == "t"
        assert client.get("/ok").status_code == 200
        with client.websocket_connect("/socket", headers=dict(ANA)) as socket:
            assert socket.receive_text() == "ana"
        with pytest.raises(WebSocketDenialResponse), client.websocket_connect("/socket"):
            pass

    if order == "auth_first":
        assert seen[:-1] == [("/shop/echo/hi", True), ("/threads", True), ("/ok", False)]
    else:
        assert seen[:-1] == [("/shop/echo/hi", False)] * 2 + [("/threads", False), ("/ok", False)]


def test_no_spelling_of_a_request_reaches_a_replacement_without_credentials(agent, caplog):
    custom = FastAPI(debug=True)
    custom.add_route("/threads/mine", lambda request: PlainTextResponse(request.user.identity))
    custom.get("/broken")(lambda: 1 / 0)

    @custom.middleware("http")
    async def drop_version(request, call_next):
        request.scope["path"] = request.scope["path"].removeprefix("/v1")
        return await call_next(request)

    app = create_app(agent, auth=make_auth(), worker=False, http_app=custom, middleware_order="auth_first")
    with TestClient(app) as client, caplog.at_level("INFO", "treadle.server"):
        for method, path in itertools.product(["GET", "HEAD"], ["/threads/mine", "/v1/threads/mine"]):
            assert client.request(method, path).status_code == 401
        assert client.get("/v1/threads/mine", headers=ANA).text == "ana"
        assert "Internal error (reference" in client.get("/broken").json()["detail"]
        assert client.get("/threads/yours", headers=ANA).status_code == 404

    assert caplog.records[-1].fields["route"] == "/threads/{thread_id}"


def test_other_origins_get_what_the_rules_allow(agent):
    cors = {
        "allow_origin_regex": r"https://\w+\.shop\.example",
        "allow_methods": ["get"],
        "allow_credentials": True,
        "expose_headers": ["x-mine"],
        "max_age": 7,
    }
    with TestClient(create_app(agent, worker=False, cors=cors)) as client:

        def ask(origin, method):
            return client.options("/me", headers={"origin": origin, "access-control-request-method": method})

        allowed = ask("https://eu.shop.example", "GET").headers
        assert (allowed["access-control-allow-credentials"], allowed["access-control-max-age"]) == ("true", "7")
        assert ask("https://eu.shop.example", "DELETE").status_code == 400
        assert ask("https://eu.shop.example.org", "GET").status_code == 400
        exposed = client.get("/me", headers={"origin": "https://eu.shop.example"}).headers
        assert {"x-mine", "Location"} <= set(exposed["access-control-expose-headers"].split(", "))


def test_options_that_are_wrong_or_unsafe_are_refused_by_name(agent):
    asks_too_much = Auth()
    asks_too_much.authenticate(lambda token: token)
    open_to_all = FastAPI()
    open_to_all.add_middleware(CORSMiddleware, allow_origins=["*"], allow_credentials=True)
    for options, cause in [
        ({"http_app": open_to_all}, "CORSMiddleware of http.app has allow_credentials for every origin"),
        ({"cors": {"allow_origins": ["*"], "allow_credentials": True}}, "every origin"),
        ({"cors": {"allow_origin_regex": "https://.*", "allow_credentials": True}}, "every origin"),
        ({"cors": {"allow_origin": ["https://shop.example"]}}, "cors.allow_origin:"),
        ({"thread_ttl": {"strategy": "archive"}}, "thread_ttl.strategy"),
        ({"store_ttl": {"default_ttl": -1}}, "store_ttl.default_ttl"),
        ({"http_app": object()}, "Starlette or FastAPI"),
        ({"auth": Auth()}, "@auth.authenticate"),
        ({"auth": asks_too_much}, "asks for 'token'"),
    ]:
        with pytest.raises(ConfigurationError, match=cause):
            create_app(agent, **options)
