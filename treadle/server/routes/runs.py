"""Runs: create, read, cancel and delete; and stream, wait and join."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal
from uuid import UUID

from fastapi import Depends, Header, HTTPException, Query, Request, Response
from pydantic import Field

from treadle.errors import ConflictError, InvalidInputError, NotFoundError
from treadle.runs.run import (
    OPEN_STATUSES,
    CancelAction,
    DirectCall,
    Run,
    RunOptions,
    RunStatus,
    Submission,
    ThreadCreation,
)
from treadle.runs.service import RunService
from treadle.server import inline_files, views
from treadle.server.authorizer import Authorizer
from treadle.server.bodies import Limit, Offset, check_run_settings
from treadle.server.dependencies import (
    Caller,
    HeartbeatSeconds,
    OwnAuthorizer,
    OwnThread,
    Runs,
    ThreadId,
    get_authenticated,
    get_authorizer,
    new_router,
)
from treadle.server.responses import EventStream, Json, RunResult, json_list, location_headers
from treadle.server.run_bodies import CancelMany, NewRun
from treadle.server.run_target import AssistantFinder, authorize_run, with_settings_of
from treadle.state.context import Context
from treadle.state.messages import new_id
from treadle.state.values import check_id

router = new_router("runs", inline_files.LargeBodyRoute)

IdempotencyKey = Annotated[
    str | None, Header(min_length=1, max_length=255, description="A retry with the same key gets the same run.")
]

_BATCH_RUNS = 100
_EVENT_STREAM: dict[int | str, dict[str, Any]] = {
    200: {"content": {"text/event-stream": {}}, "description": "Ends with an `end` or an `error` event."}
}


async def submit_run(
    request: Request,
    runs: RunService,
    user: Context,
    thread_id: str | None,
    body: NewRun,
    idempotency_key: str | None,
    *,
    store_events: bool = True,
    direct_call: DirectCall | None = None,
) -> Run:
    """Accept the run that a request describes. With no `thread_id`, the run gets a new thread."""
    submission = await to_submission(request, runs, user, thread_id, body, idempotency_key, store_events=store_events)
    [run] = await runs.submit_batch(user, [replace(submission, direct_call=direct_call)])
    request.state.run_id = str(run.id)
    request.state.thread_id = run.thread_id
    return run


async def to_submission(
    request: Request,
    runs: RunService,
    user: Context,
    thread_id: str | None,
    body: NewRun,
    idempotency_key: str | None,
    *,
    store_events: bool = True,
    stores_files: bool = True,
) -> Submission:
    """Return the run that a request describes, as its assistant and the handlers leave it."""
    finder = AssistantFinder(runs.agents, get_authorizer(request), user.user_id)
    assistant = await finder.for_run(body.assistant_id, thread_id)
    creation = _thread_creation(thread_id, body)
    target_id = thread_id or new_id()
    body = with_settings_of(assistant, body)
    body, thread_metadata = await authorize_run(finder, body, assistant, target_id, creation)
    check_run_settings(body.metadata, body.config, body.context)
    fingerprint = ""
    if idempotency_key is not None:
        check_id("Idempotency-Key", idempotency_key)
        canonical = json.dumps([thread_id, await request.json()], sort_keys=True)
        fingerprint = hashlib.sha256(canonical.encode()).hexdigest()
    stream_modes: list[str] = []
    if store_events:
        stream_modes = list(body.stream_mode)
    command = None
    if body.command:
        command = body.command.to_command()
    assistant_id = None
    if not finder.is_default(assistant.assistant_id):
        assistant_id = assistant.assistant_id
    webhook = None
    if body.webhook:
        webhook = runs.webhook_targets.for_run(body.webhook)

    options = RunOptions(
        agent=assistant.graph_id,
        assistant_id=assistant_id,
        config=body.config.to_config(),
        metadata=body.metadata,
        checkpoint_id=body.named_checkpoint_id or body.config.configurable.get("checkpoint_id"),
        checkpoint_ns=body.checkpoint.checkpoint_ns,
        expected_checkpoint_id=body.expected_checkpoint_id,
        interrupt_before=body.interrupt_before or (),
        interrupt_after=body.interrupt_after or (),
        context=body.context,
        stream_modes=stream_modes,
        stream_subgraphs=body.stream_subgraphs,
        strategy=body.multitask_strategy,
        create_thread=creation,
        thread_metadata=thread_metadata,
        after_seconds=body.after_seconds,
        webhook=webhook,
        idempotency_key=idempotency_key,
        fingerprint=fingerprint,
        key_id=request.state.key_id,
        auth_user=get_authenticated(request).stored_user(),
    )
    given = body.input
    if stores_files:
        given = await inline_files.store(request, user, runs.agents.get(assistant.graph_id), body.input)
    return Submission(target_id, options, given, command)


def _thread_creation(thread_id: str | None, body: NewRun) -> ThreadCreation:
    if thread_id is None and body.on_completion == "delete":
        return "temporary"
    if thread_id is None or body.if_not_exists == "create":
        return "kept"
    return "never"


def accepted_response(run: Run) -> Json:
    """Describe a run that has just been accepted, and say where its stream is."""
    return Json(views.run_view(run), headers=location_headers(run, "stream"))


async def _get_own_run(thread_id: ThreadId, run_id: UUID, user: Caller, runs: Runs) -> Run:
    return await runs.get(user.user_id, thread_id, run_id)


OwnRun = Annotated[Run, Depends(_get_own_run)]


@router.post("/threads/{thread_id}/runs")
async def create_run(
    request: Request,
    thread_id: ThreadId,
    body: NewRun,
    user: Caller,
    runs: Runs,
    idempotency_key: IdempotencyKey = None,
) -> Json:
    """Accept a run, and return at once."""
    return accepted_response(await submit_run(request, runs, user, thread_id, body, idempotency_key))


@router.post("/runs")
async def create_threadless_run(
    request: Request, body: NewRun, user: Caller, runs: Runs, idempotency_key: IdempotencyKey = None
) -> Json:
    return accepted_response(await submit_run(request, runs, user, None, body, idempotency_key))


@router.post("/runs/batch")
async def create_batch(
    request: Request,
    bodies: Annotated[list[NewRun], Field(min_length=1, max_length=_BATCH_RUNS)],
    user: Caller,
    runs: Runs,
    idempotency_key: IdempotencyKey = None,
) -> Json:
    """Accept several runs, each on a new thread: all of them, or none."""
    submissions = []
    for position, body in enumerate(bodies):
        key = None
        if idempotency_key is not None:
            key = hashlib.sha256(f"{position} {idempotency_key}".encode()).hexdigest()
        submissions.append(await to_submission(request, runs, user, None, body, key))
    return Json([views.run_view(run) for run in await runs.submit_batch(user, submissions)])


@router.get("/threads/{thread_id}/runs")
async def list_runs(
    thread: OwnThread,
    user: Caller,
    runs: Runs,
    status: RunStatus | Literal["timeout"] | None = None,
    limit: Annotated[Limit, Query()] = 10,
    offset: Annotated[Offset, Query()] = 0,
    select: Annotated[list[str] | None, Query()] = None,
) -> Response:
    found = runs.search(user.user_id, thread.id, status=status, limit=limit, offset=offset)
    return await json_list(views.select_fields(views.run_view(run), select) async for run in found)


@router.get("/threads/{thread_id}/runs/{run_id}")
async def get_run(run: OwnRun) -> Json:
    return Json(views.run_view(run))


@router.delete("/threads/{thread_id}/runs/{run_id}", status_code=204)
async def delete_run(run: OwnRun, runs: Runs) -> None:
    """Forget a finished run and its events. Its messages stay in the thread."""
    await runs.delete(run)


@router.post("/threads/{thread_id}/runs/{run_id}/cancel", status_code=202)
async def cancel_run(run: OwnRun, runs: Runs, action: CancelAction = "interrupt", wait: bool = False) -> Response:
    """`interrupt` keeps what the run has done. `rollback` removes it, unless it had an effect."""
    cancelled = await runs.cancel(run.user_id, action, run_ids=[run.id])
    if not cancelled and run.status != "interrupted":
        raise ConflictError(f"Run {run.id} has finished already.")
    if not wait:
        return Response(status_code=202)
    await runs.wait(run)
    return Response(status_code=204)


async def _threads_to_cancel_in(
    authorizer: Authorizer, runs: RunService, user: Context, body: CancelMany, action: CancelAction
) -> Sequence[str | None]:
    """Return the threads that the handlers allow, where None stands for all of the caller's."""
    value: dict[str, Any] = {"thread_id": body.thread_id, "run_ids": body.run_ids, "action": action, "metadata": {}}
    allowed = await authorizer.list_allowed("update", value)
    if allowed is None:
        return [body.thread_id]
    with_runs = await runs.list_threads_with_runs(user.user_id)
    return [thread_id for thread_id in with_runs.intersection(allowed) if body.thread_id in (None, thread_id)]


@router.post("/runs/cancel", status_code=204)
async def cancel_runs(
    body: CancelMany, user: Caller, runs: Runs, authorizer: OwnAuthorizer, action: CancelAction = "interrupt"
) -> None:
    if not (body.thread_id or body.run_ids or body.status):
        raise InvalidInputError("Say which runs to cancel: thread_id, run_ids or status.")
    statuses = OPEN_STATUSES
    if body.status is not None and body.status != "all":
        statuses = (body.status,)
    cancelled = 0
    for thread_id in await _threads_to_cancel_in(authorizer, runs, user, body, action):
        cancelled += await runs.cancel(
            user.user_id, action, thread_id=thread_id, run_ids=body.run_ids, statuses=statuses
        )
    if not cancelled and (body.thread_id or body.run_ids):
        raise NotFoundError("No open run of yours matches.")


@router.post("/threads/{thread_id}/runs/stream", response_class=Response, responses=_EVENT_STREAM)
async def stream_run(
    request: Request,
    thread_id: ThreadId,
    body: NewRun,
    user: Caller,
    runs: Runs,
    heartbeat: HeartbeatSeconds,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    run = await submit_run(request, runs, user, thread_id, body, idempotency_key)
    return EventStream(runs, run, heartbeat_seconds=heartbeat, cancel_on_disconnect=body.cancel_on_disconnect)


@router.post("/runs/stream", response_class=Response, responses=_EVENT_STREAM)
async def stream_threadless_run(
    request: Request,
    body: NewRun,
    user: Caller,
    runs: Runs,
    heartbeat: HeartbeatSeconds,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    run = await submit_run(request, runs, user, None, body, idempotency_key)
    return EventStream(runs, run, heartbeat_seconds=heartbeat, cancel_on_disconnect=body.cancel_on_disconnect)


@router.post("/threads/{thread_id}/runs/wait")
async def wait_for_run(
    request: Request,
    thread_id: ThreadId,
    body: NewRun,
    user: Caller,
    runs: Runs,
    heartbeat: HeartbeatSeconds,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """The state that the run leaves, or `{"__error__": ...}`."""
    run = await submit_run(request, runs, user, thread_id, body, idempotency_key, store_events=False)
    return RunResult(runs, run, heartbeat_seconds=heartbeat, cancel_on_disconnect=body.cancel_on_disconnect)


@router.post("/runs/wait")
async def wait_for_threadless_run(
    request: Request,
    body: NewRun,
    user: Caller,
    runs: Runs,
    heartbeat: HeartbeatSeconds,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    run = await submit_run(request, runs, user, None, body, idempotency_key, store_events=False)
    return RunResult(runs, run, heartbeat_seconds=heartbeat, cancel_on_disconnect=body.cancel_on_disconnect)


@router.get("/threads/{thread_id}/runs/{run_id}/join")
async def join_run(
    run: OwnRun, runs: Runs, heartbeat: HeartbeatSeconds, cancel_on_disconnect: bool = False
) -> Response:
    return RunResult(runs, run, heartbeat_seconds=heartbeat, cancel_on_disconnect=cancel_on_disconnect)


@router.get("/threads/{thread_id}/runs/{run_id}/stream", response_class=Response, responses=_EVENT_STREAM)
async def join_stream(
    run: OwnRun,
    runs: Runs,
    heartbeat: HeartbeatSeconds,
    stream_mode: Annotated[list[str] | None, Query()] = None,
    cancel_on_disconnect: bool = False,
    last_event_id: Annotated[str, Header(pattern=r"^(-1|-|[0-9]{0,9})$")] = "",
) -> Response:
    """The run's events after `Last-Event-ID`, or all of them."""
    after = 0
    if last_event_id.isdecimal():
        after = int(last_event_id)
    if after and not run.events_kept:
        raise HTTPException(410, "The run's events have expired. Read the thread's state instead.")
    modes = parse_stream_modes(stream_mode)
    for mode in modes:
        if mode not in run.modes:
            raise InvalidInputError(f"The run was not created with the stream_mode {mode!r}, but with {run.modes}.")
    return EventStream(
        runs, run, heartbeat_seconds=heartbeat, cancel_on_disconnect=cancel_on_disconnect, after=after, modes=modes
    )


def parse_stream_modes(values: list[str] | None) -> list[str]:
    """Return the modes that a query's `stream_mode` values name."""
    return [mode for value in values or () for mode in _parse_stream_mode(value)]


def _parse_stream_mode(value: str) -> list[str]:
    """Read one `stream_mode` value. The JavaScript SDK sends a list as JSON, and the Python one sends none as ""."""
    if not value:
        return []
    if not value.startswith("["):
        return [value]
    try:
        return [str(mode) for mode in json.loads(value)]
    except (ValueError, RecursionError):
        return [value]
