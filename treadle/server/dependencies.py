"""What routes ask for, and how they read and write JSON."""

import json
from collections.abc import Callable, Coroutine
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.routing import APIRoute
from fastapi.security import APIKeyHeader, HTTPAuthorizationCredentials, HTTPBearer

from treadle.errors import InvalidInputError, ThreadNotFoundError
from treadle.runs.frames import dumps
from treadle.runs.service import Service
from treadle.state.context import Context
from treadle.state.values import MAX_DEPTH, check_id, clean
from treadle.store import directory

_KEY = APIKeyHeader(name="x-api-key", auto_error=False)
_BEARER = HTTPBearer(auto_error=False)


async def _credential(
    key: Annotated[str | None, Depends(_KEY)],
    bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(_BEARER)],
) -> str | None:
    # The bearer first: the SDK fills x-api-key from the environment, whatever else it is given.
    return bearer.credentials if bearer else key


Credential = Annotated[str | None, Depends(_credential)]


async def caller(request: Request, credential: Credential) -> Context:
    found: Context = await request.app.state.authenticator.identify(request, credential)
    request.state.user_id = found.user_id
    request.app.state.rates.spend(found.user_id)
    return found


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


async def _thread_id(thread_id: str) -> str:
    try:
        return check_id("thread id", thread_id)
    except InvalidInputError:
        raise ThreadNotFoundError(thread_id[:300]) from None


Caller = Annotated[Context, Depends(caller)]
Backend = Annotated[Service, Depends(_service)]
ThreadId = Annotated[str, Depends(_thread_id)]


async def _own_thread(thread_id: ThreadId, user: Caller, service: Backend) -> directory.Listing:
    return await directory.get(service.database, thread_id, user.user_id)


OwnThread = Annotated[directory.Listing, Depends(_own_thread)]


class Json(Response):
    """Returned as it is, which skips FastAPI's slow walk through every message."""

    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return dumps(content)


class _CleanRequest(Request):
    async def json(self) -> Any:
        try:
            return clean(json.loads(await self.body()))
        except (RecursionError, InvalidInputError):
            raise HTTPException(422, f"The body is nested more than {MAX_DEPTH} levels deep.") from None
        except ValueError as error:
            raise HTTPException(422, f"The body is not JSON: {error}.") from None


class _Route(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def with_clean_body(request: Request) -> Response:
            return await handle(_CleanRequest(request.scope, request.receive))

        return with_clean_body


def routes(tag: str) -> APIRouter:
    return APIRouter(tags=[tag], route_class=_Route)
