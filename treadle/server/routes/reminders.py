"""The caller's reminders and scheduled messages. The handlers are asked about their threads."""

from treadle.errors import NotFoundError
from treadle.server.dependencies import Agents, Caller, OwnAuthorizer, new_router
from treadle.server.responses import Json
from treadle.store import timers

router = new_router("reminders")


@router.get("/reminders")
async def list_reminders(user: Caller, agents: Agents, authorizer: OwnAuthorizer) -> Json:
    """Those that still wait, the soonest first."""
    found = await timers.list_scheduled(agents.database, user.user_id, agents.names)
    allowed = await authorizer.list_allowed("search", {"metadata": {}})
    return Json([vars(each) for each in found if allowed is None or each.thread_id in allowed])


@router.delete("/reminders/{reminder_id}", status_code=204)
async def cancel_reminder(reminder_id: str, user: Caller, agents: Agents, authorizer: OwnAuthorizer) -> None:
    try:
        timer = await timers.get_scheduled(agents.database, user.user_id, agents.names, reminder_id)
    except NotFoundError:
        # A caller whom the handler refuses is not told which ids exist.
        await authorizer.ask("threads", "update", {"thread_id": None, "metadata": {}})
        raise
    await authorizer.check_thread(str(timer.thread_id), "update", {"metadata": {}})
    await timers.cancel(agents.database, timer)
