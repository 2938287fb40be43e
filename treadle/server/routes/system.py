"""Health, metrics and the caller's own usage."""

from importlib.metadata import version
from typing import Annotated

from fastapi import Query, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from treadle.server import problems
from treadle.server.dependencies import Backend, Caller, Json, routes
from treadle.store import usage

public = routes("system")
router = routes("system")


@public.get("/ok")
async def alive() -> Json:
    """Liveness: the process answers. It does not touch the database."""
    return Json({"ok": True})


@public.get("/ready")
async def ready(service: Backend) -> Response:
    """Readiness: the database answers, and the process is not stopping."""
    if service.stopping:
        return problems.response(503, "The server is stopping.")
    await service.database.fetch("SELECT")
    return Json({"ok": True})


@public.get("/info")
async def info() -> Json:
    flags = {"assistants": False, "crons": False, "langsmith": False}
    return Json({"version": version("treadle"), "langgraph_py_version": version("langgraph"), "flags": flags})


@public.get("/metrics", response_class=Response)
async def metrics(service: Backend) -> Response:
    """For Prometheus. It names no user and no thread."""
    return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)


@router.get("/usage")
async def tokens(user: Caller, service: Backend, days: Annotated[int, Query(ge=1, le=366)] = 30) -> Json:
    """The caller's tokens and cache hits, by UTC day."""
    return Json(await usage.by_day(service.database, user.user_id, days))
