"""Handoffs, and what a holder of `threads:staff` can do in other users' threads."""

from typing import Annotated
from uuid import UUID

from fastapi import Depends, Query, Response
from pydantic import Field

from treadle.server.bodies import Body, Id, Limit, Offset
from treadle.server.dependencies import Agents, Caller, Db, OwnThread, ThreadId, new_router
from treadle.server.responses import Json
from treadle.staff.member import QUERY_CHARS, Staff
from treadle.store import handoffs

router = new_router("staff")

_YAML = "application/yaml"


async def _get_staff(user: Caller, agents: Agents) -> Staff:
    return Staff([served.for_staff for served in agents], user)


Member = Annotated[Staff, Depends(_get_staff)]


class Takeover(Body):
    force: bool = Field(default=False, description="Take it even if a colleague holds it.")


class Reply(Body):
    text: str
    id: UUID | None = Field(default=None, description="A reply is stored once, however often its id is sent.")


@router.get("/threads/{thread_id}/handoff")
async def get_handoff(thread: OwnThread, user: Caller, database: Db) -> Json:
    """Whether the caller's thread waits for staff, or one of them holds it."""
    handoff = await handoffs.get(database, thread.id, user.user_id)
    return Json(handoff.to_dict())


@router.get("/staff/handoffs")
async def list_handoffs(
    staff: Member, limit: Annotated[Limit, Query()] = 100, offset: Annotated[Offset, Query()] = 0
) -> Json:
    """The threads that wait for staff or are held, the oldest request first."""
    return Json([handoff.to_dict() for handoff in await staff.aqueue(limit=limit, offset=offset)])


@router.get("/staff/threads")
async def search_all_threads(
    staff: Member,
    q: Annotated[str, Query(max_length=QUERY_CHARS)] = "",
    user_id: Annotated[Id | None, Query()] = None,
    limit: Annotated[Limit, Query()] = 50,
    offset: Annotated[Offset, Query()] = 0,
) -> Json:
    """All users' threads, the most recently used first. `q` looks in titles, users, ids and recent messages."""
    return Json([thread.to_dict() for thread in await staff.asearch(q, user=user_id, limit=limit, offset=offset)])


@router.get("/staff/threads/{thread_id}")
async def read_as_staff(staff: Member, thread_id: ThreadId) -> Json:
    """A thread's transcript, less what is withheld from staff, with its pending calls and its handoff."""
    conversation = await staff.aread(thread_id)
    return Json(conversation.to_dict())


@router.get("/staff/threads/{thread_id}/case", response_class=Response, responses={200: {"content": {_YAML: {}}}})
async def save_as_case(staff: Member, thread_id: ThreadId) -> Response:
    """A thread as a case file for `treadle eval`, less what is withheld from staff."""
    headers = {"Content-Disposition": 'attachment; filename="case.yaml"', "Cache-Control": "no-store"}
    return Response(await staff.acase(thread_id), media_type=_YAML, headers=headers)


@router.post("/staff/threads/{thread_id}/takeover")
async def take_over(staff: Member, thread_id: ThreadId, body: Takeover | None = None) -> Json:
    """Hold a thread. The model is silent until it is handed back, or its holder has been idle for too long."""
    handoff = await staff.atake_over(thread_id, force=bool(body and body.force))
    return Json(handoff.to_dict())


@router.post("/staff/threads/{thread_id}/replies")
async def reply_as_staff(staff: Member, thread_id: ThreadId, body: Reply) -> Json:
    """Write to the customer of a thread that the caller holds. It gives the thread update."""
    update = await staff.areply(thread_id, body.text, reply_id=body.id)
    return Json(update.to_dict())


@router.post("/staff/threads/{thread_id}/handback")
async def hand_back(staff: Member, thread_id: ThreadId) -> Json:
    """Give a thread back to the agent, or dismiss a request that no one has taken."""
    handoff = await staff.ahand_back(thread_id)
    return Json(handoff.to_dict())
