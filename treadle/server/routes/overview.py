"""How the agents are doing, the threads behind each figure, and a thread's timeline. All need `threads:staff`."""

from datetime import UTC, datetime, time, timedelta
from typing import Annotated
from zoneinfo import ZoneInfo

from fastapi import Depends, Query, Request
from pydantic import AwareDatetime

from treadle.errors import NotFoundError, ThreadNotFoundError
from treadle.server.bodies import Id, Limit, Offset
from treadle.server.dependencies import Agents, Db, ThreadId, new_router
from treadle.server.responses import Json
from treadle.server.routes.staff import Member
from treadle.state.times import check_zone
from treadle.state.values import clean, to_json
from treadle.store import operations, staff_actions, staff_search
from treadle.store.overview import FigureName, Overview
from treadle.store.staff_actions import StaffAction

router = new_router("desk")

_MAX_DAYS = 92
_HOUR = timedelta(hours=1)


async def _choose_agents(
    _: Member, agents: Agents, agent: Annotated[Id | None, Query(description="By default, all that are served.")] = None
) -> list[str]:
    if agent is None:
        return agents.names
    if agent not in agents.names:
        raise NotFoundError(f"No agent named {agent!r} is served. There are: {', '.join(agents.names)}.")
    return [agent]


async def _get_overview(request: Request) -> Overview:
    overview: Overview = request.app.state.overview
    return overview


ChosenAgents = Annotated[list[str], Depends(_choose_agents)]
Figures = Annotated[Overview, Depends(_get_overview)]


def edges_of(days: int, zone: ZoneInfo, now: datetime) -> list[datetime]:
    """Return the midnights around the last `days` days, or the hours of today if that is one. Not all days have 24."""
    first_day = now.astimezone(zone).date() - timedelta(days=days - 1)
    midnights = [datetime.combine(first_day + timedelta(days=n), time(), zone).astimezone(UTC) for n in range(days + 1)]
    if days > 1:
        return midnights
    start, end = midnights
    hours = [start + n * _HOUR for n in range(26)]
    return [*(hour for hour in hours if hour < end), end]


@router.get("/desk/overview")
async def get_overview(
    staff: Member,
    chosen: ChosenAgents,
    agents: Agents,
    database: Db,
    overview: Figures,
    days: Annotated[int, Query(ge=1, le=_MAX_DAYS, description="Today is one of them. A single day is by hour.")] = 7,
    timezone: Annotated[Id, Query(description="The IANA name of the zone whose days these are.")] = "UTC",
) -> Json:
    """Turns, errors, waiting times, cost and ratings, each by day and in total, and the tools that fail most."""
    edges = edges_of(days, check_zone(timezone), datetime.now(UTC))
    member = staff.context.user_id
    await staff_actions.record_reading(database, StaffAction(member, "overview", member))
    figures = await overview.read(chosen, edges)
    return Json(to_json({"edges": edges, "agents": agents.names, "currency": database.prices.currency, **figures}))


@router.get("/desk/overview/threads")
async def list_threads_behind_figure(
    staff: Member,
    chosen: ChosenAgents,
    database: Db,
    overview: Figures,
    figure: FigureName,
    since: AwareDatetime,
    until: AwareDatetime,
    tool: Annotated[
        str, Query(max_length=256, description="For `tools`. Leave it empty for those that do not exist.")
    ] = "",
    limit: Annotated[Limit, Query()] = 50,
    offset: Annotated[Offset, Query()] = 0,
) -> Json:
    """The threads behind a figure from `since` up to `until`, each with its part of that figure, the largest first."""
    member = staff.context.user_id
    details = {"figure": figure, "since": since, "until": until}
    await staff_actions.record_reading(database, StaffAction(member, "overview", member, "", details))
    found = await overview.list_threads(figure, chosen, since, until, clean(tool), limit, offset)
    return Json(to_json([thread | {"currency": database.prices.currency} for thread in found]))


@router.get("/staff/threads/{thread_id}/timeline")
async def read_timeline(
    staff: Member,
    thread_id: ThreadId,
    agents: Agents,
    database: Db,
    limit: Annotated[Limit, Query()] = 50,
    offset: Annotated[Offset, Query()] = 0,
) -> Json:
    """A thread's runs, the newest first, each with the names, times, tokens, cost and results of its calls."""
    thread = await staff_search.get(database, agents.names, thread_id)
    runs = await operations.timeline(database, thread_id, thread.user_id, limit, offset)
    reading = StaffAction(staff.context.user_id, "read", thread.user_id, thread_id)
    if not await staff_actions.record_reading(database, reading):
        raise ThreadNotFoundError(thread_id)
    return Json(to_json(runs))
