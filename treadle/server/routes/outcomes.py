"""Calls that outlast their turn: following and cancelling one's own, and settling and undoing other people's."""

from typing import Annotated, Any, Literal
from uuid import UUID

from fastapi import Query
from pydantic import Field

from treadle.errors import PermissionDeniedError
from treadle.server.bodies import Body, Limit, Offset
from treadle.server.dependencies import Agents, Caller, Db, OwnThread, new_router
from treadle.server.desk_access import SETTLE, UNDO
from treadle.server.responses import Json
from treadle.staff.member import STAFF
from treadle.state.context import Context
from treadle.store import audit, background, outcomes, staff_actions, undos
from treadle.store.database import Database
from treadle.store.staff_actions import StaffAction

router = new_router("desk")


class Finding(Body):
    outcome: Literal["succeeded", "failed"]
    result: Any = Field(default=None, description="What the model is told, as text or JSON.")
    note: str = Field(default="", max_length=2000, description="How you found out.")


@router.get("/desk/outcomes")
async def list_unknown_outcomes(
    user: Caller, database: Db, limit: Annotated[Limit, Query()] = 100, offset: Annotated[Offset, Query()] = 0
) -> Json:
    """All users' calls whose outcome a person must find out, and the undos that have failed, the oldest first.

    Someone who may only undo gets the failed undos.
    """
    scope: dict[str, Any] = {}
    if STAFF not in user.permissions and SETTLE not in user.permissions:
        if UNDO not in user.permissions:
            raise PermissionDeniedError(f"Listing unknown outcomes needs the permission {SETTLE!r} or {STAFF!r}.")
        scope = {"outcome": "failed"}
    await staff_actions.record_reading(database, StaffAction(user.user_id, "outcomes", user.user_id))
    found = await audit.search(database, needs_person=True, oldest_first=True, limit=limit, offset=offset, **scope)
    return Json([entry.to_dict() for entry in found])


@router.post("/effects/{key}/settle")
async def settle_outcome(key: UUID, body: Finding, user: Caller, database: Db) -> Json:
    """Give the outcome of another user's call that waits for its result, or is unknown. It gives the call's entry.

    The same outcome again is harmless. One that contradicts the audit is recorded there, and gets 409.
    """
    await _check_may_act(database, user, key, SETTLE, "settle")
    entry = await audit.settle(database, str(key), body.outcome, by=user.user_id, note=body.note, result=body.result)
    return Json(entry.to_dict())


@router.post("/effects/{key}/undo")
async def undo_effect(key: UUID, user: Caller, agents: Agents) -> Json:
    """Have a worker undo another user's call, at most once. The `undo` of the call's entry says how that goes."""
    await _check_may_act(agents.database, user, key, UNDO, "undo")
    await undos.request(agents.database, str(key), user.user_id, agents.names)
    return Json((await audit.get(agents.database, str(key))).to_dict())


@router.get("/threads/{thread_id}/calls")
async def list_unfinished_calls(thread: OwnThread, user: Caller, database: Db) -> Json:
    """The thread's calls that wait for their result or run in the background, with their progress."""
    return Json([call.to_dict() for call in await outcomes.list_unfinished(database, thread.id, user.user_id)])


@router.post("/threads/{thread_id}/calls/{key}/cancel", status_code=204)
async def cancel_background_call(thread: OwnThread, key: UUID, user: Caller, database: Db) -> None:
    """Stop a background call. If it is an effect and has begun, its outcome is unknown."""
    await background.cancel(database, thread.id, user.user_id, str(key))


async def _check_may_act(database: Database, user: Context, key: UUID, permission: str, verb: str) -> None:
    if permission not in user.permissions:
        raise PermissionDeniedError(f"To {verb} a call, you need the permission {permission!r}.")
    if (await audit.get(database, str(key))).user_id == user.user_id:
        raise PermissionDeniedError(f"You cannot {verb} your own call. Ask a colleague.")
