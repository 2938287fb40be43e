"""Which of the caller's threads have something new."""

from pydantic import AwareDatetime, Field

from treadle.server.bodies import Body
from treadle.server.dependencies import Agents, Caller, Db, OwnAuthorizer, OwnThread, new_router
from treadle.server.responses import Json
from treadle.store import unread

router = new_router("account")


class Reading(Body):
    at: AwareDatetime = Field(description="The `at` that `GET /unread` gave. Later news stays unread.")


@router.get("/unread")
async def list_unread_threads(user: Caller, agents: Agents, authorizer: OwnAuthorizer) -> Json:
    """The caller's threads that have had an update, or a run that the server began, since they were last read."""
    allowed = await authorizer.list_allowed("search", {"metadata": {}})
    found = await unread.of_user(agents.database, user.user_id, agents.names, allowed)
    return Json([{"thread_id": each.thread_id, "at": each.at.isoformat()} for each in found])


@router.post("/threads/{thread_id}/read", status_code=204)
async def mark_thread_read(thread: OwnThread, body: Reading, user: Caller, database: Db) -> None:
    """Note that the caller has seen the thread's news."""
    await unread.mark_read(database, thread.id, user.user_id, body.at)
