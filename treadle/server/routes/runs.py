"""Runs: create, read, cancel and delete."""

from typing import Annotated, Literal
from uuid import UUID

from fastapi import Depends, Query, Request, Response
from pydantic import Field

from treadle import loops
from treadle.errors import ConflictError, InvalidInputError, NotFoundError
from treadle.runs import intake, records
from treadle.runs.records import Cancel, Record
from treadle.server import views
from treadle.server.bodies import Body, Id, Limit, Offset
from treadle.server.dependencies import Backend, Caller, Json, OwnThread, ThreadId, routes
from treadle.server.following import address
from treadle.server.submitting import IdempotencyKey, NewRun, submit

router = routes("runs")


async def _own_run(thread_id: ThreadId, run_id: UUID, user: Caller, service: Backend) -> Record:
    return await records.get(service.database, run_id, thread_id, user.user_id)


OwnRun = Annotated[Record, Depends(_own_run)]


class CancelMany(Body):
    thread_id: Id | None = None
    run_ids: Annotated[list[UUID], Field(max_length=1000)] | None = None
    status: Literal["pending", "running", "all"] | None = None


def _created(record: Record) -> Json:
    return Json(
        views.run(record), headers={"Content-Location": address(record), "Location": f"{address(record)}/stream"}
    )


@router.post("/threads/{thread_id}/runs")
async def create_run(
    request: Request,
    thread_id: ThreadId,
    body: NewRun,
    user: Caller,
    service: Backend,
    idempotency_key: IdempotencyKey = None,
) -> Json:
    """Accept a run, and return at once."""
    return _created(await submit(request, service, user, thread_id, body, idempotency_key))


@router.post("/runs")
async def create_threadless_run(
    request: Request, body: NewRun, user: Caller, service: Backend, idempotency_key: IdempotencyKey = None
) -> Json:
    return _created(await submit(request, service, user, None, body, idempotency_key))


@router.get("/threads/{thread_id}/runs")
async def list_runs(
    thread: OwnThread,
    user: Caller,
    service: Backend,
    status: records.Status | Literal["timeout"] | None = None,
    limit: Annotated[Limit, Query()] = 10,
    offset: Annotated[Offset, Query()] = 0,
    select: Annotated[list[str] | None, Query()] = None,
) -> Json:
    found = await records.of_thread(service.database, thread.id, user.user_id, status, limit, offset)
    return Json([views.selected(views.run(record), select) for record in found])


@router.get("/threads/{thread_id}/runs/{run_id}")
async def get_run(run: OwnRun) -> Json:
    return Json(views.run(run))


@router.delete("/threads/{thread_id}/runs/{run_id}", status_code=204)
async def delete_run(run: OwnRun, service: Backend) -> None:
    """Forget a finished run and its events. Its messages stay in the thread."""
    await records.delete(service.database, run)


@router.post("/threads/{thread_id}/runs/{run_id}/cancel", status_code=202)
async def cancel_run(run: OwnRun, service: Backend, action: Cancel = "interrupt", wait: bool = False) -> Response:
    """`interrupt` keeps what the run has done. `rollback` removes it, unless it had an effect."""
    if not await intake.cancel(service.database, run.user_id, action, ids=[run.id]) and run.status != "interrupted":
        raise ConflictError(f"Run {run.id} has finished already.")
    if wait:
        await loops.acall(service.ended(run))
    return Response(status_code=204 if wait else 202)


@router.post("/runs/cancel", status_code=204)
async def cancel_runs(body: CancelMany, user: Caller, service: Backend, action: Cancel = "interrupt") -> None:
    if not (body.thread_id or body.run_ids or body.status):
        raise InvalidInputError("Say which runs to cancel: thread_id, run_ids or status.")
    status = None if body.status == "all" else body.status
    chosen = await intake.cancel(
        service.database, user.user_id, action, thread_id=body.thread_id, ids=body.run_ids, status=status
    )
    if not chosen and (body.thread_id or body.run_ids):
        raise NotFoundError("No open run of yours matches.")
