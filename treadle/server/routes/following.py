"""Following a thread as it changes."""

from functools import partial
from typing import Annotated, Any, get_args
from urllib.parse import quote

from fastapi import Header, Query, Request, Response

from treadle.errors import InvalidInputError, ThreadNotFoundError
from treadle.server.auth import unauthorized
from treadle.server.authorizer import Authorizer
from treadle.server.bodies import Limit
from treadle.server.dependencies import Caller, Credential, Db, HeartbeatSeconds, OwnThread, Runs, new_router
from treadle.server.responses import Json
from treadle.server.routes.runs import parse_stream_modes
from treadle.server.thread_stream import Position, Subscription, ThreadStream, ThreadStreamMode
from treadle.store import threads, updates

router = new_router("threads")

_MODES = get_args(ThreadStreamMode)
_EVENT_STREAM: dict[int | str, dict[str, Any]] = {200: {"content": {"text/event-stream": {}}}}


@router.get("/threads/{thread_id}/stream", response_class=Response, responses=_EVENT_STREAM)
async def join_thread_stream(
    request: Request,
    thread: OwnThread,
    user: Caller,
    credential: Credential,
    runs: Runs,
    heartbeat: HeartbeatSeconds,
    stream_mode: Annotated[list[str] | None, Query()] = None,
    select: Annotated[list[str] | None, Query(description="The fields of each `state_update`.")] = None,
    last_event_id: Annotated[str, Header(pattern=r"^(-|[0-9]{1,17}-[0-9]{1,9})?$")] = "",
) -> Response:
    """The thread's open runs and all later ones, or all that came after `Last-Event-ID`."""
    modes: list[Any] = parse_stream_modes(stream_mode)
    for mode in modes:
        if mode not in _MODES:
            raise InvalidInputError(f"A thread's stream_mode is one of: {', '.join(_MODES)} (not {mode[:50]!r}).")
    if last_event_id:
        start = Position.parse(last_event_id)
    else:
        start = Position(await runs.find_open_since(user.user_id, thread.id))
    location = f"/threads/{quote(thread.id, safe='')}/stream?{request.url.query}"
    subscription = Subscription(user.user_id, thread.id, modes or ["run_modes"], select, start, location)
    check_access = partial(_check_access, request, credential, user.user_id, thread)
    return ThreadStream(runs, subscription, check_access, heartbeat)


@router.get("/threads/{thread_id}/updates")
async def list_thread_updates(
    thread: OwnThread,
    user: Caller,
    database: Db,
    after: Annotated[int, Query(ge=0, le=2**62, description="The `number` of the last one that was read.")] = 0,
    limit: Annotated[Limit, Query()] = 1000,
) -> Json:
    """What has reached the thread from outside its owner's turns, in order. It may not be in the state yet."""
    found = await updates.of_thread(database, thread.id, user.user_id, after=after, limit=limit)
    return Json([update.to_dict() for update in found])


async def _check_access(
    request: Request, credential: str | None, user_id: str, joined: threads.ThreadDetails
) -> threads.ThreadDetails:
    """Return the thread as it is now, if the credentials still hold, and it is still the one that was joined."""
    app = request.app.state
    found = await app.authenticator.identify(request, credential)
    if found.caller.user_id != user_id:
        raise unauthorized("The credentials are another user's now.")
    await Authorizer(app.handlers, found, app.agents).check_thread(joined.id, "read", {"run_id": None})
    thread = await threads.get_details(app.database, joined.id, user_id, agent=app.agents.names)
    if thread.created_at != joined.created_at:
        raise ThreadNotFoundError(joined.id)
    return thread
