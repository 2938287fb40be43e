"""Which parts of the desk are the caller's."""

from fastapi import Request

from treadle.server.dependencies import Agents, Caller, new_router
from treadle.server.desk_access import SETTLE, UNDO, may_approve
from treadle.server.responses import Json
from treadle.staff.member import STAFF

router = new_router("desk")


@router.get("/desk/access")
async def get_desk_access(request: Request, user: Caller, agents: Agents) -> Json:
    """What the caller may do at the desk. A part whose routes are disabled is no one's."""
    served = request.app.state.protected_paths
    is_staff = STAFF in user.permissions
    settles = SETTLE in user.permissions
    undoes = UNDO in user.permissions
    approves = await may_approve(user, agents)
    return Json(
        {
            "approvals": approves and "/approvals" in served,
            "staff": is_staff and "/staff/threads" in served,
            "outcomes": (is_staff or settles or undoes) and "/desk/outcomes" in served,
            "settle": settles and "/desk/outcomes" in served,
            "undo": undoes and "/effects/{key}/undo" in served,
            "audit": (is_staff or settles or undoes or approves) and "/desk/audit" in served,
            "webhooks": is_staff and "/desk/webhooks" in served,
        }
    )
