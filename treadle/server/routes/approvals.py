"""Requests for review: deciding other people's, and following or withdrawing one's own."""

from typing import Annotated, Any, Literal

from fastapi import Query, Request

from treadle import loops
from treadle.deferred import deciding
from treadle.server.bodies import Body, Id, Limit, Offset, check_sent_arguments
from treadle.server.dependencies import Agents, Caller, OwnThread, Runs, get_authenticated, new_router
from treadle.server.responses import Json
from treadle.store import reviews

router = new_router("approvals")


class EditedAction(Body):
    name: Id | None = None
    args: dict[str, Any]
    description: str | None = None


class Decision(Body):
    """One of LangChain's decisions."""

    type: Literal["approve", "edit", "reject"]
    message: str | None = None
    edited_action: EditedAction | None = None


class EditPreview(Body):
    args: dict[str, Any]


@router.get("/approvals")
async def list_approvals(
    user: Caller, agents: Agents, limit: Annotated[Limit, Query()] = 100, offset: Annotated[Offset, Query()] = 0
) -> Json:
    """Other people's requests that the caller holds the permission to decide, the oldest first."""
    found = await reviews.list_pending(agents.database, agents.names, user, limit, offset)
    return Json([each.to_dict() for each in found])


@router.get("/approvals/{approval_id}")
async def get_approval(approval_id: Id, user: Caller, agents: Agents) -> Json:
    """A request that the caller holds the permission to decide, as it stands now. It may have ended."""
    found = await deciding.find_for_approver(agents.database, agents.names, approval_id, user)
    return Json(found.to_request().to_dict())


@router.post("/approvals/{approval_id}")
async def decide_approval(
    request: Request,
    approval_id: Id,
    body: Decision,
    user: Caller,
    runs: Runs,
    revision: Annotated[int | None, Query(description="Refuse the decision if the request has changed since.")] = None,
) -> Json:
    """Only the first decision counts, and a later one gets 409. A worker then acts on it, as the requester."""
    decider = await runs.find_decider(user, approval_id)
    check_sent_arguments(await request.body())
    key_id = get_authenticated(request).key_id
    decided = await loops.acall(decider.decide(body.model_dump(exclude_none=True), revision=revision, key_id=key_id))
    return Json(decided.to_dict())


@router.post("/approvals/{approval_id}/preview")
async def preview_approval(request: Request, approval_id: Id, body: EditPreview, user: Caller, runs: Runs) -> Json:
    """The request as it would be with these arguments. Nothing is decided, and nothing runs."""
    decider = await runs.find_decider(user, approval_id)
    check_sent_arguments(await request.body())
    previewed = await loops.acall(decider.preview(body.args))
    return Json(previewed.to_dict())


@router.get("/threads/{thread_id}/approvals")
async def list_own_requests(thread: OwnThread, user: Caller, agents: Agents) -> Json:
    """The thread's requests for review, and how each stands, the oldest first."""
    found = await reviews.of_thread(agents.database, agents.names, thread.id, user.user_id)
    return Json([each.to_dict() for each in found])


@router.delete("/threads/{thread_id}/approvals/{approval_id}")
async def withdraw_request(thread: OwnThread, approval_id: Id, user: Caller, agents: Agents) -> Json:
    """Withdraw a request for review. It is too late, and gets 409, once its call has started."""
    withdrawn = await deciding.withdraw(agents.database, agents.names, thread.id, user.user_id, approval_id)
    return Json(withdrawn.to_dict())
