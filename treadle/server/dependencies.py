"""The dependencies that routes declare, and the router that cleans their JSON bodies."""

import json
from collections.abc import Awaitable, Callable, Coroutine
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Request, Response
from fastapi.routing import APIRoute
from fastapi.security import APIKeyHeader, HTTPAuthorizationCredentials, HTTPBearer
from starlette.authentication import AuthCredentials
from starlette.types import Message, Receive, Scope

from treadle.errors import InvalidInputError, ThreadNotFoundError
from treadle.runs.agents import ServedAgent, ServedAgents
from treadle.runs.metrics import Metrics
from treadle.runs.service import RunService
from treadle.runs.thread_state import ThreadStates
from treadle.server.auth import Authenticated
from treadle.server.authorizer import Authorizer
from treadle.server.run_target import AssistantFinder
from treadle.settings import ServiceSettings
from treadle.state.context import Context
from treadle.state.user import requesting_user
from treadle.state.values import MAX_DEPTH, check_id, clean
from treadle.store import threads
from treadle.store.database import Database
from treadle.store.shares import current_user

_AUTHENTICATED = "treadle.authenticated"
_KEY = APIKeyHeader(name="x-api-key", auto_error=False)
_BEARER = HTTPBearer(auto_error=False)


def _from_app_state(name: str) -> Callable[[Request], Awaitable[Any]]:
    """Return a dependency on one of the objects that `create_app` made."""

    # It is async because FastAPI would run a plain function in a thread.
    async def get(request: Request) -> Any:
        return getattr(request.app.state, name)

    return get


Db = Annotated[Database, Depends(_from_app_state("database"))]
Runs = Annotated[RunService, Depends(_from_app_state("service"))]
Agents = Annotated[ServedAgents, Depends(_from_app_state("agents"))]
AppSettings = Annotated[ServiceSettings, Depends(_from_app_state("settings"))]
ProcessMetrics = Annotated[Metrics, Depends(_from_app_state("metrics"))]


async def _get_heartbeat_seconds(request: Request) -> float:
    return float(request.app.state.settings.heartbeat_seconds)


HeartbeatSeconds = Annotated[float, Depends(_get_heartbeat_seconds)]


async def _get_credential(
    key: Annotated[str | None, Depends(_KEY)],
    bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(_BEARER)],
) -> str | None:
    # The bearer token wins, since the SDK fills x-api-key from the environment whatever else it is given.
    if bearer:
        return bearer.credentials
    return key


Credential = Annotated[str | None, Depends(_get_credential)]


async def _read_credential(request: Request) -> str | None:
    """Return what `Credential` gives, where FastAPI resolves no dependencies."""
    return await _get_credential(await _KEY(request), await _BEARER(request))


async def authenticate(request: Request, credential: Credential) -> Context:
    """Identify the caller, and count the request against their rate limit."""
    if _AUTHENTICATED not in request.scope:
        await _identify(request.app, request, credential)
    found = get_authenticated(request)
    current_user.set(found.caller.user_id)
    requesting_user.set(found.sdk_user)
    return found.caller


async def _identify(api: FastAPI, request: Request, credential: str | None) -> None:
    found: Authenticated = await api.state.authenticator.identify(request, credential)
    request.state.key_id = found.key_id
    request.state.user_id = found.caller.user_id
    api.state.rate_limiter.count_request(found.caller.user_id)
    request.scope[_AUTHENTICATED] = found


async def authenticate_early(request: Request) -> Context:
    """Identify the caller before the route's dependencies are resolved, which FastAPI does after it reads the body."""
    return await authenticate(request, await _read_credential(request))


def get_authenticated(request: Request) -> Authenticated:
    """Return who made a request that has been authenticated."""
    found: Authenticated = request.scope[_AUTHENTICATED]
    return found


async def authenticate_connection(api: FastAPI, scope: Scope, receive: Receive, path_params: dict[str, Any]) -> Receive:
    """Authenticate outside the API's routes, and set `request.user` and `request.auth`.

    Return what to receive from afterwards, since authentication may have read the body.
    """
    received: list[Message] = []

    async def receive_and_keep() -> Message:
        if scope["type"] == "websocket":
            return {"type": "http.request"}
        received.append(await receive())
        return received[-1]

    async def receive_again() -> Message:
        if received:
            return received.pop(0)
        return await receive()

    scope.setdefault("state", {})
    request = Request({"method": "GET", **scope, "type": "http", "path_params": path_params}, receive_and_keep)
    if _AUTHENTICATED not in scope:
        await _identify(api, request, await _read_credential(request))
    found = get_authenticated(request)
    scope.update({_AUTHENTICATED: found, "user": found.user, "auth": AuthCredentials(found.user.permissions)})
    return receive_again


Caller = Annotated[Context, Depends(authenticate)]


def get_authorizer(request: Request) -> Authorizer:
    """Return the `@auth.on` handlers, for a request that has been authenticated."""
    return Authorizer(request.app.state.handlers, get_authenticated(request), request.app.state.agents)


async def _get_authorizer(request: Request, _: Caller) -> Authorizer:
    return get_authorizer(request)


OwnAuthorizer = Annotated[Authorizer, Depends(_get_authorizer)]


async def _get_assistant_finder(user: Caller, agents: Agents, authorizer: OwnAuthorizer) -> AssistantFinder:
    return AssistantFinder(agents, authorizer, user.user_id)


OwnAssistants = Annotated[AssistantFinder, Depends(_get_assistant_finder)]


async def _check_thread_id(thread_id: str) -> str:
    try:
        return check_id("thread id", thread_id)
    except InvalidInputError:
        raise ThreadNotFoundError(thread_id[:300]) from None


ThreadId = Annotated[str, Depends(_check_thread_id)]


async def _get_own_thread(request: Request, thread_id: ThreadId, user: Caller, agents: Agents) -> threads.ThreadDetails:
    thread = await threads.get_details(agents.database, thread_id, user.user_id, agent=agents.names)
    request.state.thread = thread
    return thread


OwnThread = Annotated[threads.ThreadDetails, Depends(_get_own_thread)]


async def _get_settled_thread(
    request: Request, thread_id: ThreadId, user: Caller, agents: Agents, runs: Runs
) -> threads.ThreadDetails:
    await runs.wait_for_stored_messages(user.user_id, thread_id)
    return await _get_own_thread(request, thread_id, user, agents)


SettledThread = Annotated[threads.ThreadDetails, Depends(_get_settled_thread)]
"""The caller's thread, once it has the messages of the runs that are over. Use it to read the latest state."""


async def _get_thread_agent(request: Request, thread_id: ThreadId, user: Caller, agents: Agents) -> ServedAgent:
    if len(agents) == 1:
        return agents.default
    thread = getattr(request.state, "thread", None) or await _get_own_thread(request, thread_id, user, agents)
    return agents.get(thread.agent)


ThreadAgent = Annotated[ServedAgent, Depends(_get_thread_agent)]
"""The agent of the thread in the path. It does not check the thread's owner, so declare it after the thread."""


async def _get_states(agent: ThreadAgent) -> ThreadStates:
    return agent.states


States = Annotated[ThreadStates, Depends(_get_states)]


class _CleanRequest(Request):
    """A request whose JSON is made safe to store as it is parsed."""

    async def json(self) -> Any:
        try:
            return clean(json.loads(await self.body()))
        except (RecursionError, InvalidInputError):
            raise HTTPException(422, f"The body is nested more than {MAX_DEPTH} levels deep.") from None
        except ValueError as error:
            raise HTTPException(422, f"The body is not JSON: {error}.") from None


class CleanRoute(APIRoute):
    """A route whose JSON body is made safe to store."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def with_clean_body(request: Request) -> Response:
            return await handle(_CleanRequest(request.scope, request.receive))

        return with_clean_body


def new_router(tag: str, route_class: type[CleanRoute] = CleanRoute) -> APIRouter:
    """Return a router whose routes get clean bodies, and are listed under `tag` in the API's reference."""
    return APIRouter(tags=[tag], route_class=route_class)
