"""Health, metrics and the caller's own usage."""

from importlib.metadata import version
from typing import Annotated

from fastapi import Query, Response
from prometheus_client import CONTENT_TYPE_LATEST

from treadle.server import problems
from treadle.server.dependencies import Caller, Db, ProcessMetrics, Runs, new_router
from treadle.server.responses import Json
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


@router.get("/usage")
async def tokens(user: Caller, database: Db, days: Annotated[int, Query(ge=1, le=366)] = 30) -> Json:
    """The caller's tokens and cache hits, by UTC day."""
    return Json(await usage.by_day(database, user.user_id, days))
