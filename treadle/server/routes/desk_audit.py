"""The audit of all users, with filters, as JSON and as CSV."""

from collections.abc import AsyncIterator
from datetime import UTC, datetime
from typing import Annotated, Any

from fastapi import Depends, Query
from fastapi.responses import StreamingResponse

from treadle.errors import PermissionDeniedError
from treadle.server import audit_csv
from treadle.server.bodies import Id, Limit, Offset
from treadle.server.dependencies import Agents, Caller, Db, new_router
from treadle.server.desk_access import SETTLE, UNDO, may_approve
from treadle.server.responses import Json
from treadle.staff.member import STAFF
from treadle.state.context import Context
from treadle.store import audit, staff_actions
from treadle.store.database import Database
from treadle.store.staff_actions import Action, StaffAction

router = new_router("desk")

_EXPORT_ROWS = 500
_EXPORT_HEADERS = {
    "Content-Disposition": 'attachment; filename="audit.csv"',
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
}


async def _get_filters(
    user: Caller,
    agents: Agents,
    user_id: Annotated[Id | None, Query()] = None,
    thread_id: Annotated[Id | None, Query()] = None,
    tool: Annotated[Id | None, Query()] = None,
    outcome: audit.AuditOutcome | None = None,
    actor: Annotated[Id | None, Query(description="Who decided, settled, read or acted.")] = None,
    since: Annotated[datetime | None, Query(description="From this time. With no offset, it is in UTC.")] = None,
    until: Annotated[datetime | None, Query(description="Up to this time, but not including it.")] = None,
) -> dict[str, Any]:
    """Return the arguments of `audit.search`, which confine anyone but staff to the calls that are their business."""
    filters: dict[str, Any] = {
        "user_id": user_id,
        "thread_id": thread_id,
        "tool": tool,
        "outcome": outcome,
        "actor": actor,
        "since": _with_zone(since),
        "until": _with_zone(until),
    }
    if STAFF not in user.permissions:
        settles = SETTLE in user.permissions
        undoes = UNDO in user.permissions
        if not (settles or undoes or await may_approve(user, agents)):
            raise PermissionDeniedError(
                f"The desk's audit needs {STAFF!r}, {SETTLE!r}, {UNDO!r} or an approver's permission."
            )
        filters |= {"seen_by": user.user_id, "may_settle": settles, "may_undo": undoes, "only_calls": True}
    return {name: value for name, value in filters.items() if value is not None}


Filters = Annotated[dict[str, Any], Depends(_get_filters)]


def _with_zone(time: datetime | None) -> datetime | None:
    if time and time.tzinfo is None:
        return time.replace(tzinfo=UTC)
    return time


async def _record_reading(database: Database, user: Context, action: Action, filters: dict[str, Any]) -> None:
    if STAFF in user.permissions:
        await staff_actions.record_reading(database, StaffAction(user.user_id, action, user.user_id, "", filters))


@router.get("/desk/audit")
async def list_desk_audit(
    user: Caller,
    database: Db,
    filters: Filters,
    limit: Annotated[Limit, Query()] = 50,
    offset: Annotated[Offset, Query()] = 0,
) -> Json:
    """The newest first. Staff get every entry, and anyone else the calls that they have handled or may act on."""
    await _record_reading(database, user, "audit", filters)
    found = await audit.search(database, **filters, limit=limit, offset=offset)
    return Json([entry.to_dict() for entry in found])


@router.get("/desk/audit.csv", response_class=StreamingResponse, responses={200: {"content": {"text/csv": {}}}})
async def export_desk_audit(user: Caller, database: Db, filters: Filters) -> StreamingResponse:
    """All the entries that match, for a spreadsheet. No cell can be taken for a formula."""
    await _record_reading(database, user, "export", filters)
    first_page = await audit.search(database, **filters, limit=_EXPORT_ROWS)

    async def read_chunks() -> AsyncIterator[bytes]:
        yield audit_csv.opening()
        page = first_page
        while page:
            yield audit_csv.rows(page)
            page = await audit.search(database, **filters, older_than=page[-1], limit=_EXPORT_ROWS)

    return StreamingResponse(read_chunks(), media_type="text/csv; charset=utf-8", headers=_EXPORT_HEADERS)
