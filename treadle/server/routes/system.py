"""Health, metrics and the caller's own usage."""

import math
from importlib.metadata import version
from typing import Annotated, Any

from fastapi import Query, Response
from prometheus_client import CONTENT_TYPE_LATEST

from treadle.server import problems
from treadle.server.dependencies import Agents, AppSettings, Caller, Db, ProcessMetrics, Runs, new_router
from treadle.server.responses import Json
from treadle.settings import ServiceSettings
from treadle.staff.member import STAFF
from treadle.state.context import Context
from treadle.store import usage

public = new_router("system")
router = new_router("system")


@public.get("/ok")
async def alive() -> Json:
    """Liveness: the process answers. It does not touch the database."""
    return Json({"ok": True})


@public.get("/ready")
async def ready(runs: Runs) -> Response:
    """Readiness: the process can accept and run a turn. If it cannot, `failing` gives the reason for each part."""
    if runs.stopping:
        return problems.response(503, "The server is stopping.")
    failing = await runs.health.failing_parts()
    if failing:
        sentences = [f"{part}: {reason}" for part, reason in failing.items()]
        return problems.response(503, " ".join(sentences), failing=failing)
    return Json({"ok": True})


@public.get("/info")
async def info() -> Json:
    flags = {"assistants": True, "crons": True, "langsmith": False}
    return Json({"version": version("treadle"), "langgraph_py_version": version("langgraph"), "flags": flags})


@public.get("/metrics", response_class=Response)
async def metrics(process_metrics: ProcessMetrics, database: Db) -> Response:
    """For Prometheus. It names no user and no thread."""
    await process_metrics.refresh(database)
    return Response(process_metrics.render(), media_type=CONTENT_TYPE_LATEST)


def _may_see_costs(user: Context, settings: ServiceSettings) -> bool:
    return settings.show_costs or STAFF in user.permissions


@router.get("/usage")
async def tokens(
    user: Caller, database: Db, settings: AppSettings, days: Annotated[int, Query(ge=1, le=366)] = 30
) -> Json:
    """The caller's tokens and cache hits, by UTC day. Each day has its `cost` too, if the caller may see costs."""
    totals = await usage.totals(database, ["day"], since=usage.first_of_last(days), user_id=user.user_id)
    found = [total.to_dict(["day"]) for total in totals]
    if not _may_see_costs(user, settings):
        for day in found:
            del day["cost"]
    return Json(found)


@router.get("/usage/budgets")
async def budgets(user: Caller, agents: Agents, settings: AppSettings) -> Json:
    """What is left today of each agent's daily budgets. One in money gives amounts only if the caller may see costs."""
    spent = await usage.today(agents.database, user.user_id)
    found = []
    for agent in agents:
        limits = agent.host.limits
        if limits.daily_tokens:
            found.append({"agent": agent.name, "kind": "tokens", **_left_of(limits.daily_tokens, spent.tokens)})
        if limits.daily_cost:
            left = _left_of(float(limits.daily_cost), float(spent.cost))
            shown: dict[str, Any] = {"share_left": left["share_left"]}
            if _may_see_costs(user, settings):
                shown = {**left, "currency": agents.database.prices.currency}
            found.append({"agent": agent.name, "kind": "cost", **shown})
    return Json(found)


def _left_of(limit: float, spent: float) -> dict[str, Any]:
    """The share is rounded up to a whole percent, so that it is zero only when nothing is left."""
    left = max(0, round(limit - spent, 12))
    return {"share_left": math.ceil(round(100 * left / limit, 9)) / 100, "limit": limit, "left": left}
