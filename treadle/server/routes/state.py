"""A thread's state and history."""

from functools import partial
from typing import Annotated, Any

from fastapi import Query, Response
from pydantic import Field

from treadle.server import views
from treadle.server.bodies import AtCheckpoint, Body, Checkpoint, Id, Limit
from treadle.server.dependencies import Caller, Db, OwnThread, SettledThread, States, new_router
from treadle.server.responses import Json, json_list
from treadle.state.messages import messages_in
from treadle.state.values import check_id
from treadle.store import checkpoints

router = new_router("state")

Select = Annotated[list[str] | None, Query()]


class StateQuery(AtCheckpoint):
    subgraphs: bool = False
    select: list[str] | None = None


class StateUpdate(AtCheckpoint):
    values: Any = None
    as_node: Id | None = Field(None, description="The update counts as this node's result.")


class Before(Body):
    configurable: Checkpoint


class HistoryQuery(Body):
    limit: Limit = 10
    before: Id | Checkpoint | Before | None = None
    metadata: dict[str, Any] = {}
    checkpoint: Checkpoint = Checkpoint()
    select: list[str] | None = None

    @property
    def before_id(self) -> str | None:
        """The id of the checkpoint that `before` names, in any of its three forms."""
        if isinstance(self.before, Before):
            return self.before.configurable.checkpoint_id
        if isinstance(self.before, Checkpoint):
            return self.before.checkpoint_id
        return self.before


@router.get("/threads/{thread_id}/state")
async def get_state(
    thread: SettledThread, user: Caller, states: States, subgraphs: bool = False, select: Select = None
) -> Json:
    """The latest state. `call_outcomes` says what became of calls that were stopped before they had a result.

    `approvals`, which is given only if it is selected, says how the approvals of those calls stand.
    """
    snapshot = await states.get_own(user.user_id, thread, subgraphs=subgraphs)
    view = views.state_view(snapshot)
    view["call_outcomes"] = await states.call_outcomes(user.user_id, snapshot)
    if select and "approvals" in select:
        started_keys = [call["key"] for call in view["call_outcomes"].values()]
        found = await states.approvals_in(snapshot, started_keys)
        view["approvals"] = {approval.id: views.approval_view(approval) for approval in found}
    return Json(views.select_fields(view, select))


@router.get("/threads/{thread_id}/state/{checkpoint_id}")
async def get_state_at(
    thread: OwnThread, checkpoint_id: str, user: Caller, states: States, subgraphs: bool = False, select: Select = None
) -> Json:
    """`call_outcomes` and `message_ids`, which lists the messages without their content, are given only if selected."""
    snapshot = await states.get_own(user.user_id, thread, check_id("checkpoint id", checkpoint_id), subgraphs=subgraphs)
    view = views.state_view(snapshot)
    if select and "call_outcomes" in select:
        view["call_outcomes"] = await states.call_outcomes(user.user_id, snapshot)
    if select and "message_ids" in select:
        view["message_ids"] = [message.id for message in messages_in(snapshot.values)]
    return Json(views.select_fields(view, select))


@router.get("/threads/{thread_id}/branches")
async def list_branches(thread: OwnThread, user: Caller, states: States, database: Db) -> Json:
    """The id of each branch's last checkpoint. Where two branches part, the one that began first comes first."""
    tips = await checkpoints.list_branch_tips(database, thread.id)
    await states.check_owner(user.user_id, thread.id, existed_at=thread.created_at)
    return Json(tips)


@router.post("/threads/{thread_id}/state/checkpoint")
async def query_state(thread: SettledThread, body: StateQuery, user: Caller, states: States) -> Json:
    snapshot = await states.get_own(
        user.user_id, thread, body.named_checkpoint_id, body.checkpoint.checkpoint_ns, body.subgraphs
    )
    return Json(views.select_fields(views.state_view(snapshot), body.select))


@router.post("/threads/{thread_id}/state")
async def update_state(thread: OwnThread, body: StateUpdate, user: Caller, states: States) -> Json:
    """Write to the state. From an earlier checkpoint, this branches."""
    namespace = body.checkpoint.checkpoint_ns
    config = await states.update(
        user, thread.id, body.values, body.named_checkpoint_id, namespace=namespace, as_node=body.as_node
    )
    checkpoint = views.checkpoint_view(config)
    checkpoint_id = config["configurable"]["checkpoint_id"]
    return Json({"checkpoint": checkpoint, "configurable": checkpoint, "checkpoint_id": checkpoint_id})


@router.post("/threads/{thread_id}/history")
async def query_history(thread: SettledThread, body: HistoryQuery, user: Caller, states: States) -> Response:
    """States, the newest first, from every branch."""
    snapshots = states.history(
        thread.id,
        checkpoint_id=body.checkpoint.checkpoint_id,
        before=body.before_id,
        metadata=body.metadata,
        limit=body.limit,
        namespace=body.checkpoint.checkpoint_ns,
    )
    found = (views.select_fields(views.state_view(snapshot), body.select) async for snapshot in snapshots)
    return await json_list(
        found, check=partial(states.check_owner, user.user_id, thread.id, existed_at=thread.created_at)
    )


@router.get("/threads/{thread_id}/history")
async def get_history(
    thread: SettledThread,
    user: Caller,
    states: States,
    limit: Annotated[Limit, Query()] = 10,
    before: Annotated[Id | None, Query()] = None,
) -> Response:
    if before:
        before = check_id("checkpoint id", before)
    return await query_history(thread, HistoryQuery(limit=limit, before=before), user, states)
