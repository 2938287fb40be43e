"""Who the caller is, and what was done in their name."""

import asyncio
from typing import Annotated, Any

from fastapi import Query, Request

from treadle import loops
from treadle.agent import Agent
from treadle.attachments import limits as attachment_limits
from treadle.attachments.conversion import MEDIA_TYPES
from treadle.errors import TreadleError
from treadle.knowledge import limits
from treadle.knowledge.reading.formats import BY_SUFFIX
from treadle.server.bodies import Id, Limit, Offset
from treadle.server.dependencies import Agents, Caller, Db, OwnAuthorizer, new_router
from treadle.server.responses import Json
from treadle.store import audit

router = new_router("account")


async def _find_model_problem(agent: Agent) -> dict[str, str] | None:
    """Return why the agent's model cannot be set up, if it cannot. A graph's nodes have models of their own."""
    if agent.hosted.is_plain:
        return None
    try:
        await asyncio.wrap_future(loops.in_thread(agent.model))
    except TreadleError as error:
        return {"error": type(error).__name__, "message": str(error)}
    return None


async def _agent_view(agent: Agent) -> dict[str, Any]:
    return {
        "name": agent.name,
        "description": agent.description,
        "has_messages": agent.hosted.takes_messages,
        "from_graph": agent.hosted.is_plain,
        "model_problem": await _find_model_problem(agent),
    }


@router.get("/me")
async def get_me(request: Request, user: Caller, agents: Agents) -> Json:
    """The caller, the agents, and what may be uploaded. `model_problem` is the first agent's. No model is called."""
    described = [await _agent_view(served.agent) for served in agents]
    return Json(
        {
            "user_id": user.user_id,
            "permissions": sorted(user.permissions),
            "timezone": user.timezone,
            "agents": described,
            "model_problem": described[0]["model_problem"],
            "uploads": {"bytes": limits.FILE_BYTES, "suffixes": list(BY_SUFFIX)},
            "attachments": {
                "bytes": attachment_limits.FILE_BYTES,
                "count": attachment_limits.MESSAGE_FILES,
                "suffixes": list(MEDIA_TYPES),
            },
            "bubble": request.app.state.bubble.for_customers(),
        }
    )


@router.get("/audit")
async def list_audit(
    user: Caller,
    database: Db,
    authorizer: OwnAuthorizer,
    thread_id: Annotated[Id | None, Query()] = None,
    outcome: audit.AuditOutcome | None = None,
    limit: Annotated[Limit, Query()] = 50,
    offset: Annotated[Offset, Query()] = 0,
) -> Json:
    """The caller's calls that were effects, or were put to a person, the newest first."""
    allowed = await authorizer.list_allowed("search", {"thread_id": thread_id, "metadata": {}})
    found = await audit.search(
        database, user_id=user.user_id, thread_id=thread_id, among=allowed, outcome=outcome, limit=limit, offset=offset
    )
    return Json([entry.to_dict() for entry in found])
