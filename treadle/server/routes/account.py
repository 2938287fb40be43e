"""Who the caller is, and what was done in their name."""

import asyncio
from typing import Annotated

from fastapi import Query, Request

from treadle import loops
from treadle.errors import TreadleError
from treadle.knowledge import limits
from treadle.knowledge.reading.formats import BY_SUFFIX
from treadle.server.bodies import Id, Limit, Offset
from treadle.server.dependencies import Caller, Db, new_router
from treadle.server.responses import Json
from treadle.store import audit

router = new_router("account")


@router.get("/me")
async def get_me(request: Request, user: Caller) -> Json:
    """The caller, what they may upload, and why the model cannot be set up, if it cannot. The model is not called."""
    problem = None
    try:
        await asyncio.wrap_future(loops.in_thread(request.app.state.agents.default.agent.model))
    except TreadleError as error:
        problem = {"error": type(error).__name__, "message": str(error)}
    return Json(
        {
            "user_id": user.user_id,
            "permissions": sorted(user.permissions),
            "timezone": user.timezone,
            "model_problem": problem,
            "uploads": {"bytes": limits.FILE_BYTES, "suffixes": list(BY_SUFFIX)},
        }
    )


@router.get("/audit")
async def list_audit(
    user: Caller,
    database: Db,
    thread_id: Annotated[Id | None, Query()] = None,
    outcome: audit.AuditOutcome | None = None,
    limit: Annotated[Limit, Query()] = 50,
    offset: Annotated[Offset, Query()] = 0,
) -> Json:
    """The caller's calls that were effects, or were put to a person, the newest first."""
    found = await audit.search(
        database, user_id=user.user_id, thread_id=thread_id, outcome=outcome, limit=limit, offset=offset
    )
    return Json([entry.to_dict() for entry in found])
