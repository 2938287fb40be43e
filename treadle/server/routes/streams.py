"""Runs that the client stays for: stream, wait and join."""

import json
from typing import Annotated, Any

from fastapi import Header, HTTPException, Query, Request, Response

from treadle.errors import InvalidInputError
from treadle.server.dependencies import Backend, Caller, ThreadId, routes
from treadle.server.following import EventStream, Result
from treadle.server.routes.runs import OwnRun
from treadle.server.submitting import IdempotencyKey, NewRun, submit

router = routes("runs")

EVENTS: dict[int | str, dict[str, Any]] = {
    200: {"content": {"text/event-stream": {}}, "description": "Ends with an `end` or an `error` event."}
}


@router.post("/threads/{thread_id}/runs/stream", response_class=Response, responses=EVENTS)
async def stream_run(
    request: Request,
    thread_id: ThreadId,
    body: NewRun,
    user: Caller,
    service: Backend,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    run = await submit(request, service, user, thread_id, body, idempotency_key)
    return EventStream(service, run, cancels=body.on_disconnect == "cancel")


@router.post("/runs/stream", response_class=Response, responses=EVENTS)
async def stream_threadless_run(
    request: Request, body: NewRun, user: Caller, service: Backend, idempotency_key: IdempotencyKey = None
) -> Response:
    run = await submit(request, service, user, None, body, idempotency_key)
    return EventStream(service, run, cancels=body.on_disconnect == "cancel")


@router.post("/threads/{thread_id}/runs/wait")
async def wait_for_run(
    request: Request,
    thread_id: ThreadId,
    body: NewRun,
    user: Caller,
    service: Backend,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """The state that the run leaves, or `{"__error__": ...}`."""
    run = await submit(request, service, user, thread_id, body, idempotency_key, streamed=False)
    return Result(service, run, cancels=body.on_disconnect == "cancel")


@router.post("/runs/wait")
async def wait_for_threadless_run(
    request: Request, body: NewRun, user: Caller, service: Backend, idempotency_key: IdempotencyKey = None
) -> Response:
    run = await submit(request, service, user, None, body, idempotency_key, streamed=False)
    return Result(service, run, cancels=body.on_disconnect == "cancel")


@router.get("/threads/{thread_id}/runs/{run_id}/join")
async def join_run(run: OwnRun, service: Backend, cancel_on_disconnect: bool = False) -> Response:
    return Result(service, run, cancels=cancel_on_disconnect)


@router.get("/threads/{thread_id}/runs/{run_id}/stream", response_class=Response, responses=EVENTS)
async def join_stream(
    run: OwnRun,
    service: Backend,
    stream_mode: Annotated[list[str] | None, Query()] = None,
    cancel_on_disconnect: bool = False,
    last_event_id: Annotated[str, Header(pattern=r"^(-1|-|[0-9]{0,9})$")] = "",
) -> Response:
    """The run's events after `Last-Event-ID`, or all of them."""
    after = int(last_event_id) if last_event_id.isdecimal() else 0
    if after and not run.events_kept:
        raise HTTPException(410, "The run's events have expired. Read the thread's state instead.")
    modes = [mode for given in stream_mode or () for mode in _modes(given)]
    if missing := [mode for mode in modes if mode not in run.modes]:
        raise InvalidInputError(f"The run was not created with the stream_mode {missing[0]!r}, but with {run.modes}.")
    return EventStream(service, run, after=after, modes=modes, cancels=cancel_on_disconnect)


def _modes(given: str) -> list[str]:
    """The JavaScript SDK sends a list as JSON, and the Python one sends none as an empty string."""
    try:
        return list(map(str, json.loads(given))) if given.startswith("[") else [given] * bool(given)
    except (ValueError, RecursionError):
        return [given]
