"""The SDK's crons. A user has few, so they are searched here and not in the database."""

from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, Literal, TypeVar
from uuid import UUID

from fastapi import Request
from pydantic import Field

from treadle.errors import ConflictError, InvalidInputError, NotFoundError
from treadle.host.owner import StoredOwner
from treadle.runs import crons
from treadle.runs.run import MultitaskStrategy
from treadle.runs.service import RunService
from treadle.server import views
from treadle.server.authorizer import Action, Authorizer
from treadle.server.bodies import Body, Id, Limit, Offset, with_changes
from treadle.server.dependencies import Agents, Caller, OwnAuthorizer, Runs, ThreadId, get_authorizer, new_router
from treadle.server.responses import Json
from treadle.server.routes.runs import to_submission
from treadle.server.run_bodies import NewRun, RunSettings
from treadle.state.context import Context
from treadle.state.messages import new_id
from treadle.state.times import Recurrence, check_zone
from treadle.state.values import to_json
from treadle.store import erasures, threads, timers
from treadle.store.connection import Connection
from treadle.store.metadata_filter import MetadataFilter
from treadle.store.timers import Timer

router = new_router("crons")

_TIMING = {"schedule", "timezone", "end_time", "enabled"}


class CronChanges(RunSettings):
    schedule: str | None = Field(None, description="Minute, hour, day, month and weekday.")
    timezone: str | None = Field(None, description="An IANA name. By default, UTC.")
    end_time: datetime | None = Field(None, description="With no offset, it is in the cron's time zone.")
    enabled: bool = True
    on_run_completed: Literal["delete", "keep"] = Field("delete", description="For a cron that names no thread.")


class NewCron(CronChanges):
    schedule: str
    assistant_id: str | None = None
    multitask_strategy: MultitaskStrategy = "enqueue"


AnyCron = TypeVar("AnyCron", bound=CronChanges)


class CronFilter(Body):
    assistant_id: Id | None = None
    thread_id: Id | None = None
    enabled: bool | None = None
    metadata: dict[str, Any] = {}


class CronSearch(CronFilter):
    limit: Limit = 10
    offset: Offset = 0
    sort_by: Literal[
        "cron_id", "assistant_id", "thread_id", "created_at", "updated_at", "next_run_date", "end_time"
    ] = "created_at"
    sort_order: Literal["asc", "desc"] = "desc"
    select: list[str] | None = None


@router.post("/threads/{thread_id}/runs/crons")
async def create_cron_for_thread(
    request: Request, thread_id: ThreadId, body: NewCron, user: Caller, runs: Runs
) -> Json:
    """Make a run on this thread at each firing."""
    return await _create(request, runs, user, thread_id, body)


@router.post("/runs/crons")
async def create_cron(request: Request, body: NewCron, user: Caller, runs: Runs) -> Json:
    """Make a run on a new thread at each firing."""
    return await _create(request, runs, user, None, body)


@router.post("/runs/crons/search")
async def search_crons(body: CronSearch, user: Caller, agents: Agents, authorizer: OwnAuthorizer) -> Json:
    found = await _search(agents, authorizer, user, body)
    found.sort(key=lambda view: (view[body.sort_by] is None, view[body.sort_by]), reverse=body.sort_order == "desc")
    return Json([views.select_fields(view, body.select) for view in found[body.offset : body.offset + body.limit]])


@router.post("/runs/crons/count")
async def count_crons(body: CronFilter, user: Caller, agents: Agents, authorizer: OwnAuthorizer) -> Json:
    return Json(len(await _search(agents, authorizer, user, body)))


@router.get("/runs/crons/{cron_id}")
async def get_cron(cron_id: UUID, user: Caller, agents: Agents, authorizer: OwnAuthorizer) -> Json:
    return Json(_view(await _get(agents, authorizer, user, "read", {"cron_id": cron_id})))


@router.patch("/runs/crons/{cron_id}")
async def update_cron(
    request: Request, cron_id: UUID, body: CronChanges, user: Caller, runs: Runs, authorizer: OwnAuthorizer
) -> Json:
    """Change the fields that are given, and merge `metadata`. The cron goes on under this request's credential."""
    value = _handlers_value(body) | {"cron_id": cron_id}
    seen = await _get(runs.agents, authorizer, user, "update", value)
    changes = _as_handler_left(body, value).model_dump(exclude_unset=True)
    sent = await request.json()  # Unlike the body, it has the fields that were sent as null.
    if sent == {"enabled": False}:
        # A cron can be disabled even if its run would no longer be allowed.
        changed = replace(seen, planned_at=None, data=seen.data | {"enabled": False})
    else:
        if "end_time" in sent and sent["end_time"] is None:
            changes["end_time"] = None
        changes["metadata"] = seen.data["payload"].get("metadata", {}) | changes.get("metadata", {})
        merged = with_changes(_to_body(seen), changes)
        changed = await _check(request, runs, user, seen.id, seen.thread_id, merged)
        if changed.agent != seen.agent:
            raise ConflictError("The cron's assistant has another graph now. Delete the cron, and create a new one.")

    async def work(connection: Connection) -> Timer:
        async with connection.transaction():
            locked = await timers.lock(connection, seen)
            if locked is None:
                raise ConflictError(f"Cron {cron_id} was changed or deleted meanwhile. Read it again.")
            current, now = locked
            planned_at = current.planned_at  # A firing that is due stays so, unless the times have changed.
            if any(changed.data[name] != current.data[name] for name in ("repeat", "timezone", "end_time", "enabled")):
                planned_at = changed.next_after(now)
            return await timers.change(connection, replace(changed, planned_at=planned_at))

    return Json(_view(await runs.agents.database.run(work)))


@router.delete("/runs/crons/{cron_id}", status_code=204)
async def delete_cron(cron_id: UUID, user: Caller, agents: Agents, authorizer: OwnAuthorizer) -> None:
    """A run that it has made already goes on."""
    await timers.cancel(agents.database, await _get(agents, authorizer, user, "delete", {"cron_id": cron_id}))


async def _create(request: Request, runs: RunService, user: Context, thread_id: str | None, body: NewCron) -> Json:
    cron_id = new_id()
    value = _handlers_value(body)
    value |= {"cron_id": UUID(cron_id), "thread_id": thread_id, "user_id": user.user_id, "end_time": body.end_time}

    async def work(connection: Connection) -> Timer:
        async with connection.transaction():
            if thread_id:
                await threads.lock_for_timer(
                    connection, thread_id, user.user_id, agent=cron.agent, served=runs.agents.names
                )
            return await timers.add(connection, cron, runs.agents.get(cron.agent).host.limits.schedules)

    with erasures.fenced():
        await get_authorizer(request).ask("crons", "create", value)
        cron = await _check(request, runs, user, cron_id, thread_id, _as_handler_left(body, value))
        if body.enabled and cron.planned_at is None:
            raise InvalidInputError("The cron would never fire, since end_time comes before its first firing.")
        return Json(_view(await runs.agents.database.run(work)))


async def _check(
    request: Request, runs: RunService, user: Context, cron_id: str, thread_id: str | None, body: NewCron
) -> Timer:
    """Return the cron that a body describes. Its run goes through the same handlers and checks as any other."""
    payload = to_json(body.model_dump(exclude_unset=True, exclude=_TIMING))
    timers.check_size(payload)
    run_fields = {"input": {}, "on_completion": body.on_run_completed, **payload}
    run_fields.pop("on_run_completed", None)
    run = NewRun.model_validate(run_fields)
    submission = await to_submission(request, runs, user, thread_id, run, None, stores_files=False)
    checked = await runs.check_for_cron(user, submission)
    options = checked.options
    agent = runs.agents.get(options.agent)

    now = await timers.read_clock(runs.agents.database)
    timezone = body.timezone or "UTC"
    Recurrence(body.schedule, timezone).check(now, agent.host.limits.repeat_seconds)
    end_time = body.end_time
    if end_time and end_time.tzinfo is None:
        end_time = end_time.replace(tzinfo=check_zone(timezone))
    data = {
        "repeat": body.schedule,
        "timezone": body.timezone,
        "end_time": end_time and end_time.isoformat(),
        "enabled": body.enabled,
        "strategy": options.strategy,
        "payload": payload | {"assistant_id": options.assistant_id or agent.name},
        "run": crons.to_template(submission),
    }
    owner = StoredOwner(checked.request.context, now, options.key_id, options.assistant_id, options.auth_user)
    cron = Timer("cron", cron_id, user.user_id, thread_id, agent.name, None, data, owner.dumps())
    return replace(cron, planned_at=cron.next_after(now))


def _to_body(cron: Timer) -> NewCron:
    data = cron.data
    timing = {"schedule": data["repeat"], **{name: data[name] for name in ("timezone", "end_time", "enabled")}}
    return NewCron.model_validate(data["payload"] | timing)


def _handlers_value(body: CronChanges) -> dict[str, Any]:
    """Return a cron's changes as an auth handler gets them.

    A handler finds the metadata in the payload, as the SDK's types say, and beside it, as for every other thing.
    """
    payload = body.model_dump(exclude_unset=True, exclude=_TIMING)
    return {"payload": payload, "metadata": payload.setdefault("metadata", {}), "schedule": body.schedule}


def _as_handler_left(body: AnyCron, value: dict[str, Any]) -> AnyCron:
    payload = value.get("payload") or {}
    metadata = dict(body.metadata)
    for place in (payload.get("metadata") or {}, value.get("metadata") or {}):
        metadata |= {key: each for key, each in place.items() if key not in body.metadata or body.metadata[key] != each}
    return with_changes(body, payload | {"metadata": metadata, "schedule": value.get("schedule")})


async def _get(agents: Agents, authorizer: Authorizer, user: Context, action: Action, value: dict[str, Any]) -> Timer:
    cron_id = str(value["cron_id"])
    allowed = await authorizer.ask("crons", action, value)
    cron = await timers.find(agents.database, "cron", cron_id)
    is_own = cron is not None and cron.user_id == user.user_id and cron.agent in agents.names
    if cron is None or not is_own or not allowed.matches(_metadata_of(cron)):
        raise NotFoundError(f"Cron {cron_id} was not found.")
    return cron


async def _search(agents: Agents, authorizer: Authorizer, user: Context, body: CronFilter) -> list[dict[str, Any]]:
    allowed = await authorizer.ask("crons", "search", body.model_dump(exclude={"select"}))
    wanted = MetadataFilter(equals=body.metadata)
    fields = body.model_dump(include={"assistant_id", "thread_id", "enabled"}, exclude_none=True)
    found = map(_view, await timers.of_user(agents.database, user.user_id, agents.names, ["cron"]))
    return [
        view
        for view in found
        if allowed.matches(view["metadata"])
        and wanted.matches(view["metadata"])
        and all(view[name] == value for name, value in fields.items())
    ]


def _metadata_of(cron: Timer) -> dict[str, Any]:
    return dict(cron.data["payload"].get("metadata", {}))


def _view(cron: Timer) -> dict[str, Any]:
    data = cron.data
    payload = data["payload"]
    return {
        "cron_id": cron.id,
        "assistant_id": payload["assistant_id"],
        "thread_id": cron.thread_id,
        "user_id": cron.user_id,
        "schedule": data["repeat"],
        "timezone": data["timezone"],
        "end_time": cron.end_time,
        "enabled": data["enabled"],
        "stopped_reason": data.get("stopped_reason"),
        "next_run_date": cron.planned_at and cron.planned_at.astimezone(UTC),
        "on_run_completed": None if cron.thread_id else payload.get("on_run_completed", "delete"),
        "payload": payload,
        "metadata": _metadata_of(cron),
        "created_at": cron.created_at,
        "updated_at": cron.updated_at,
        "now": datetime.now(UTC),
    }
