"""The caller's reminders and scheduled messages. The handlers are asked about their threads."""

from treadle.server.dependencies import Agents, Caller, OwnAuthorizer, new_router
from treadle.server.responses import Json
from treadle.store import timers

router = new_router("reminders")


@router.get("/reminders")
async def list_reminders(user: Caller, agents: Agents, authorizer: OwnAuthorizer) -> Json:
    """Those that still wait, the soonest first."""
    found = await timers.list_scheduled(agents.database, user.user_id, agents.names)
    allowed = await authorizer.keep_allowed(sorted({each.thread_id for each in found}), "read")
    return Json([vars(each) for each in found if each.thread_id in allowed])


@router.delete("/reminders/{reminder_id}", status_code=204)
async def cancel_reminder(reminder_id: str, user: Caller, agents: Agents, authorizer: OwnAuthorizer) -> None:
    timer = await timers.get_scheduled(agents.database, user.user_id, agents.names, reminder_id)
    await authorizer.check_thread(str(timer.thread_id), "update", {"metadata": {}})
    await timers.cancel(agents.database, timer)
