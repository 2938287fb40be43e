"""A thread's state and history."""

from typing import Annotated, Any, Literal

from fastapi import Query
from pydantic import Field

from treadle import loops
from treadle.runs import edits
from treadle.server import inputs, views
from treadle.server.bodies import AtCheckpoint, Body, Checkpoint, Id, Limit
from treadle.server.dependencies import Backend, Caller, Json, OwnThread, routes
from treadle.state.values import check_id

router = routes("state")

Select = Annotated[list[str] | None, Query()]


class StateQuery(AtCheckpoint):
    subgraphs: bool = False
    select: list[str] | None = None


class StateUpdate(AtCheckpoint):
    values: dict[str, Any] = {}
    as_node: Literal["__start__", "model"] | None = Field(None, description="What runs next follows from the values.")


class Before(Body):
    configurable: Checkpoint


class HistoryQuery(Body):
    limit: Limit = 10
    before: Id | Checkpoint | Before | None = None
    metadata: dict[str, Any] = {}
    checkpoint: Checkpoint = Checkpoint()
    select: list[str] | None = None


@router.get("/threads/{thread_id}/state")
async def get_state(thread: OwnThread, service: Backend, select: Select = None) -> Json:
    return Json(views.selected(views.state(await views.snapshot(service.graph, thread.id)), select))


@router.get("/threads/{thread_id}/state/{checkpoint_id}")
async def get_state_at(thread: OwnThread, checkpoint_id: str, service: Backend, select: Select = None) -> Json:
    then = await views.snapshot(service.graph, thread.id, check_id("checkpoint id", checkpoint_id))
    return Json(views.selected(views.state(then), select))


@router.post("/threads/{thread_id}/state/checkpoint")
async def query_state(thread: OwnThread, body: StateQuery, service: Backend) -> Json:
    return Json(views.selected(views.state(await views.snapshot(service.graph, thread.id, body.at)), body.select))


@router.post("/threads/{thread_id}/state")
async def update_state(thread: OwnThread, body: StateUpdate, user: Caller, service: Backend) -> Json:
    """Set state fields, or add or edit the user's own messages. From an earlier checkpoint, this branches."""
    values = inputs.state_update(service.graph, body.values)
    made = await loops.acall(edits.update_state(service.graph, views.config(thread.id, body.at), user, values))
    checkpoint = views.checkpoint(made)
    return Json({"checkpoint": checkpoint, "configurable": checkpoint})


@router.post("/threads/{thread_id}/history")
async def query_history(thread: OwnThread, body: HistoryQuery, service: Backend) -> Json:
    """States, the newest first, from every branch."""
    before = body.before.configurable if isinstance(body.before, Before) else body.before
    before = before.checkpoint_id if isinstance(before, Checkpoint) else before
    states = service.graph.aget_state_history(
        views.config(thread.id, body.checkpoint.checkpoint_id),
        filter=body.metadata,
        before=views.config(thread.id, before) if before else None,
        limit=body.limit,
    )
    return Json([views.selected(views.state(then), body.select) async for then in states])


@router.get("/threads/{thread_id}/history")
async def get_history(
    thread: OwnThread,
    service: Backend,
    limit: Annotated[Limit, Query()] = 10,
    before: Annotated[Id | None, Query()] = None,
) -> Json:
    query = HistoryQuery(limit=limit, before=before and check_id("checkpoint id", before))
    return await query_history(thread, query, service)
