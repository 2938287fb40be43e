"""Assistants: a default for each graph, which everyone has, and each user's own, with their versions."""

from dataclasses import replace
from typing import Annotated, Any, Literal, get_args

from fastapi import Depends
from pydantic import Field, StringConstraints

from treadle.errors import ConflictError, InvalidInputError, PermissionDeniedError
from treadle.runs.validation import only_timezone
from treadle.server import views
from treadle.server.bodies import Body, Limit, Offset, Version, check_path_id, with_changes
from treadle.server.dependencies import Db, OwnAssistants, new_router
from treadle.server.responses import Json
from treadle.server.run_bodies import NewRun
from treadle.server.run_target import AssistantFinder, with_settings_of
from treadle.state.messages import new_id
from treadle.store import assistants, thread_search, threads
from treadle.store.assistants import Assistant, AssistantQuery

router = new_router("assistants")

Name = Annotated[str, StringConstraints(min_length=1, max_length=200)]
Description = Annotated[str, StringConstraints(max_length=10_000)]
AssistantId = Annotated[str, StringConstraints(min_length=1, max_length=200)]

_EDITABLE = ("graph_id", "name", "description", "config", "context", "metadata")
_SORT_COLUMNS: dict[str, assistants.SortColumn] = {name: name for name in get_args(assistants.SortColumn)}


class AssistantPatch(Body):
    graph_id: str | None = None
    name: Name | None = None
    description: Description | None = None
    config: dict[str, Any] | None = None
    context: dict[str, Any] | None = None
    metadata: dict[str, Any] = {}


class NewAssistant(Body):
    graph_id: str
    assistant_id: AssistantId | None = None
    if_exists: Literal["raise", "do_nothing"] = "raise"
    name: Name = "Untitled"
    description: Description | None = None
    config: dict[str, Any] = {}
    context: dict[str, Any] = {}
    metadata: dict[str, Any] = {}


class AssistantFilter(Body):
    metadata: dict[str, Any] = {}
    graph_id: str | None = None
    name: str = ""


class AssistantSearch(AssistantFilter):
    limit: Limit = 10
    offset: Offset = 0
    # Release 0.1.0 took any text for these two.
    sort_by: str | None = Field(default=None, description=f"Any but these is ignored: {', '.join(_SORT_COLUMNS)}.")
    sort_order: str = Field(default="desc", description="Anything but `asc` is descending.")
    select: list[str] | None = None


class VersionSearch(Body):
    metadata: dict[str, Any] = {}
    limit: Limit = 10
    offset: Offset = 0


class ChosenVersion(Body):
    version: Version


async def _get_readable(assistant_id: str, own: OwnAssistants) -> Assistant:
    return await own.get(assistant_id)


ReadableAssistant = Annotated[Assistant, Depends(_get_readable)]


def _check_settings(own: AssistantFinder, assistant: Assistant) -> None:
    """Refuse now what every run would be refused for. A graph's own context is checked once a run has added to it."""
    hosted = own.agents.get(assistant.graph_id).hosted
    if hosted.takes_caller:
        only_timezone(assistant.context)
    for key in ("configurable", "metadata"):
        if not isinstance(assistant.config.get(key, {}), dict):
            raise InvalidInputError(f"config.{key} must be an object.")
    with_settings_of(assistant, NewRun.model_validate({}))


def _check_not_default(own: AssistantFinder, assistant: Assistant) -> None:
    if own.is_default(assistant.assistant_id):
        raise PermissionDeniedError(
            f"{assistant.assistant_id!r} is the graph's default assistant, which everyone shares and no one can "
            "change. Create one of your own, with that graph_id."
        )


async def _build_query(own: AssistantFinder, body: AssistantFilter) -> AssistantQuery:
    value = {"limit": 0, "offset": 0} | body.model_dump(include={"graph_id", "metadata", "limit", "offset"})
    allowed = await own.authorizer.ask("assistants", "search", value)
    body = with_changes(body, value, "metadata", "graph_id")
    descriptions = {served.name: served.agent.description for served in own.agents}
    return AssistantQuery(own.user_id, own.agents.names, body.graph_id, body.name, body.metadata, allowed, descriptions)


@router.post("/assistants")
async def create_assistant(body: NewAssistant, own: OwnAssistants, database: Db) -> Json:
    """Only you can see it or run it."""
    assistant_id = check_path_id("assistant id", body.assistant_id or new_id())
    value = body.model_dump() | {"assistant_id": assistant_id}
    allowed = await own.authorizer.ask("assistants", "create", value)
    body = with_changes(body, value, *_EDITABLE)
    assistant = Assistant(assistant_id, **body.model_dump(include=set(_EDITABLE)))
    _check_settings(own, assistant)

    if not own.is_default(assistant_id):
        created = await assistants.create(database, own.user_id, assistant)
        if created:
            return Json(vars(created))
    existing = await own.find(assistant_id)
    if body.if_exists == "do_nothing" and existing and allowed.matches(existing.metadata):
        return Json(vars(existing))
    raise ConflictError(f"Assistant {assistant_id!r} exists already. Pass if_exists='do_nothing' to get it.")


@router.post("/assistants/search")
async def search_assistants(body: AssistantSearch, own: OwnAssistants, database: Db) -> Json:
    """By default, each graph's own comes first, and then yours, the newest first."""
    query = await _build_query(own, body)
    descending = body.sort_order.lower() != "asc"
    sort_by = _SORT_COLUMNS.get(body.sort_by or "")
    found = await assistants.search(
        database, query, sort_by, descending=descending, limit=body.limit + 1, offset=body.offset
    )
    headers = {}
    if len(found) > body.limit:
        headers["X-Pagination-Next"] = str(body.offset + body.limit)
    return Json([views.select_fields(vars(each), body.select) for each in found[: body.limit]], headers=headers)


@router.post("/assistants/count")
async def count_assistants(body: AssistantFilter, own: OwnAssistants, database: Db) -> Json:
    return Json(await assistants.count(database, await _build_query(own, body)))


@router.get("/assistants/{assistant_id}")
async def get_assistant(assistant: ReadableAssistant) -> Json:
    return Json(vars(assistant))


@router.patch("/assistants/{assistant_id}")
async def update_assistant(assistant_id: str, body: AssistantPatch, own: OwnAssistants, database: Db) -> Json:
    """Add a version. `metadata` is merged key by key, and any other field that is given is replaced whole."""
    value = body.model_dump(exclude_none=True)
    current = await own.get(assistant_id, "update", value)
    _check_not_default(own, current)
    body = with_changes(body, value, *_EDITABLE)
    changes = {name: each for name, each in body.model_dump().items() if each is not None}
    _check_settings(own, replace(current, **changes))
    return Json(vars(await assistants.update(database, own.user_id, current.assistant_id, changes)))


@router.delete("/assistants/{assistant_id}", status_code=204)
async def delete_assistant(assistant_id: str, own: OwnAssistants, database: Db, delete_threads: bool = False) -> None:
    """With `delete_threads`, your threads whose metadata has this `assistant_id` go too."""
    assistant = await own.get(assistant_id, "delete")
    _check_not_default(own, assistant)
    if delete_threads:
        query = thread_search.ThreadQuery(own.user_id, own.agents.names, {"assistant_id": assistant.assistant_id})
        thread_ids = await thread_search.list_ids(database, query)
        await threads.delete(database, await own.authorizer.keep_allowed(thread_ids, "delete"), own.user_id)
    await assistants.delete(database, own.user_id, assistant.assistant_id)


@router.post("/assistants/{assistant_id}/versions")
async def list_versions(assistant_id: str, body: VersionSearch, own: OwnAssistants, database: Db) -> Json:
    """The newest first."""
    assistant = await own.get(assistant_id)
    query = await _build_query(own, AssistantSearch(metadata=body.metadata, limit=body.limit, offset=body.offset))
    if own.is_default(assistant_id):
        query = replace(query, user_id="", graphs=[assistant_id])
        found = await assistants.search(database, query, None, descending=True, limit=body.limit, offset=body.offset)
    else:
        found = await assistants.list_versions(
            database,
            own.user_id,
            assistant.assistant_id,
            query.metadata,
            query.allowed,
            limit=body.limit,
            offset=body.offset,
        )
    return Json([{name: value for name, value in vars(each).items() if name != "updated_at"} for each in found])


@router.post("/assistants/{assistant_id}/latest")
async def set_latest_version(assistant_id: str, body: ChosenVersion, own: OwnAssistants, database: Db) -> Json:
    """Make that version the one that new runs get."""
    assistant = await own.get(assistant_id, "update", {"version": body.version, "metadata": {}})
    _check_not_default(own, assistant)
    return Json(vars(await assistants.set_current(database, own.user_id, assistant.assistant_id, body.version)))
