"""The calls whose outcome is unknown, and settling them."""

from typing import Annotated, Literal
from uuid import UUID

from fastapi import Query
from pydantic import Field

from treadle.errors import ConflictError, InvalidInputError, NotFoundError, PermissionDeniedError
from treadle.server.bodies import Body, Limit, Offset
from treadle.server.dependencies import Caller, Db, new_router
from treadle.server.desk_access import SETTLE
from treadle.server.responses import Json
from treadle.staff.member import STAFF
from treadle.store import audit, staff_actions
from treadle.store.staff_actions import StaffAction

router = new_router("desk")


class Finding(Body):
    outcome: Literal["succeeded", "failed"]
    note: str = Field(default="", max_length=2000, description="How you found out.")


@router.get("/desk/outcomes")
async def list_unknown_outcomes(
    user: Caller, database: Db, limit: Annotated[Limit, Query()] = 100, offset: Annotated[Offset, Query()] = 0
) -> Json:
    """All users' calls whose outcome is unknown, the oldest first."""
    if STAFF not in user.permissions and SETTLE not in user.permissions:
        raise PermissionDeniedError(f"Listing unknown outcomes needs the permission {SETTLE!r} or {STAFF!r}.")
    await staff_actions.record_reading(database, StaffAction(user.user_id, "outcomes", user.user_id))
    found = await audit.search(database, outcome="unknown", oldest_first=True, limit=limit, offset=offset)
    return Json([entry.to_dict() for entry in found])


@router.post("/effects/{key}/settle")
async def settle_outcome(key: UUID, body: Finding, user: Caller, database: Db) -> Json:
    """Record what became of another user's call whose outcome is unknown. It gives the call's entry in the audit."""
    if SETTLE not in user.permissions:
        raise PermissionDeniedError(f"Settling an outcome needs the permission {SETTLE!r}.")
    found = await audit.search(database, key=str(key), only_calls=True)
    if not found:
        raise NotFoundError(f"The audit has no call {key}.")
    if found[0].user_id == user.user_id:
        raise PermissionDeniedError("You cannot settle your own call. Ask a colleague.")
    try:
        entry = await audit.settle(database, str(key), body.outcome, by=user.user_id, note=body.note)
    except InvalidInputError as error:
        raise ConflictError(str(error)) from None
    return Json(entry.to_dict())
