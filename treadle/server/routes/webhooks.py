"""The webhooks that keep failing, for staff."""

from uuid import UUID

from treadle.errors import PermissionDeniedError
from treadle.server.dependencies import Caller, Db, new_router
from treadle.server.responses import Json
from treadle.staff.member import STAFF
from treadle.state.context import Context
from treadle.store import webhooks

router = new_router("desk")


def _check_staff(user: Context) -> None:
    if STAFF not in user.permissions:
        raise PermissionDeniedError(f"Only staff see webhooks. That needs the permission {STAFF!r}.")


@router.get("/desk/webhooks")
async def list_failing_webhooks(user: Caller, database: Db) -> Json:
    """The deliveries that keep failing, the oldest first: up to 200 of the operator's events, and 200 of runs."""
    _check_staff(user)
    return Json(await webhooks.list_failing(database))


@router.post("/desk/webhooks/{delivery_id}/retry")
async def retry_webhook(delivery_id: UUID, user: Caller, database: Db) -> Json:
    """Have a worker send it again now, with the same `webhook-id`."""
    _check_staff(user)
    return Json(await webhooks.retry_now(database, delivery_id, user.user_id))
