"""Threads: create, read, update, delete, copy, search, count and prune."""

import contextlib
import copy
from collections.abc import AsyncGenerator
from dataclasses import replace
from datetime import timedelta
from typing import Annotated, Any, Literal

from fastapi import Header, Response
from langgraph.types import StateUpdate
from pydantic import Field, StringConstraints

from treadle.errors import ConflictError, InvalidInputError, ThreadNotFoundError
from treadle.runs import pruning
from treadle.runs.agents import ServedAgents
from treadle.server import value_search, views
from treadle.server.authorizer import Authorizer, check_filter
from treadle.server.bodies import Body, CommandBody, Id, Limit, Offset, check_path_id, with_changes
from treadle.server.dependencies import (
    Agents,
    AppSettings,
    Caller,
    Db,
    OwnAuthorizer,
    OwnThread,
    SettledThread,
    States,
    ThreadId,
    new_router,
)
from treadle.server.responses import Json, json_list
from treadle.settings import ThreadTtl, TtlStrategy
from treadle.state.context import Context
from treadle.state.messages import new_id
from treadle.store import thread_search, threads

router = new_router("threads")

Selectable = Literal["thread_id", "created_at", "updated_at", "metadata", "status", "title", "values", "interrupts"]
Title = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]
PathInThread = Annotated[str, StringConstraints(max_length=256, pattern=value_search.PATH_PATTERN)]

_SORT_COLUMNS: dict[str, thread_search.SortColumn] = {
    "thread_id": "id",
    "status": "status",
    "created_at": "created_at",
    "updated_at": "updated_at",
    "state_updated_at": "updated_at",
}


class Ttl(Body):
    ttl: float = Field(gt=0, le=10**8, description="Minutes that the thread may be idle.")
    strategy: TtlStrategy = "delete"


class ThreadPatch(Body):
    metadata: dict[str, Any] = {}
    ttl: Ttl | None = None
    title: Title | None = Field(default=None, description="By default, the start of the first message.")

    @property
    def lifetime(self) -> ThreadTtl | None:
        if self.ttl is None:
            return None
        return ThreadTtl(timedelta(minutes=self.ttl.ttl), self.ttl.strategy)


class Update(Body):
    values: Any = None
    command: CommandBody | None = None
    as_node: Id | None = None

    def to_update(self) -> StateUpdate:
        values: Any = self.values
        if self.command:
            values = self.command.to_command() or values
        return StateUpdate(values, self.as_node)


class Superstep(Body):
    updates: list[Update] = Field(min_length=1, max_length=100)


class NewThread(ThreadPatch):
    thread_id: Id | None = None
    if_exists: Literal["raise", "do_nothing"] = "raise"
    supersteps: list[Superstep] = Field(default=[], max_length=1000, description="Updates to begin the thread with.")


class ThreadFilter(Body):
    metadata: dict[str, Any] = {}
    values: dict[str, Any] = Field(default={}, description="What the state must contain.")
    status: threads.ThreadStatus | None = None
    ids: Annotated[list[Id], Field(max_length=1000)] | None = None
    title: str = Field("", max_length=200, description="Words that the title must all contain, in any case.")
    in_messages: bool = Field(False, description="Whether the words of `title` may be in a recent thread's messages.")


class ThreadSearch(ThreadFilter):
    limit: Limit = 10
    offset: Offset = 0
    sort_by: Literal["thread_id", "status", "created_at", "updated_at", "state_updated_at"] = "created_at"
    sort_order: Literal["asc", "desc"] = "desc"
    select: list[Selectable] | None = None
    extract: dict[Id, PathInThread] = Field(default={}, max_length=10, description="Parts to return in `extracted`.")


class Pruning(Body):
    thread_ids: Annotated[list[Id], Field(max_length=1000)]
    strategy: TtlStrategy = "delete"


@router.post("/threads")
async def create_thread(
    user: Caller, agents: Agents, settings: AppSettings, authorizer: OwnAuthorizer, body: NewThread | None = None
) -> Json:
    """`metadata.graph_id` gives the thread to that graph. Otherwise it is the first graph's to run on it."""
    body = body or NewThread()
    thread_id = check_path_id("thread id", body.thread_id or new_id())
    value = body.model_dump(include={"metadata", "if_exists", "ttl"}, exclude_none=True) | {"thread_id": thread_id}
    allowed = await authorizer.ask("threads", "create", value)
    body = with_changes(body, value, "metadata", "ttl")

    thread = await _create(agents, user, thread_id, body, body.lifetime or settings.new_thread_ttl)
    if thread and not body.supersteps:
        return Json(views.thread_view(thread))
    if thread:
        await _begin_with(agents, authorizer, user, thread, body.supersteps)
    found = await threads.get_details(agents.database, thread_id, user.user_id, agent=agents.names)
    if thread is None and body.thread_id:
        if body.if_exists == "raise":
            raise ConflictError(f"Thread {thread_id!r} exists already. Pass if_exists='do_nothing' to get it.")
        check_filter(found, allowed)
        await authorizer.check_thread(thread_id, "read", {"run_id": None})
    return Json(views.thread_view(found, await agents.get(found.agent).states.get_own(user.user_id, found)))


async def _create(
    agents: ServedAgents, user: Context, thread_id: str, body: NewThread, ttl: ThreadTtl | None
) -> threads.ThreadDetails | None:
    agent = agents.default.name
    awaits_graph = len(agents) > 1
    if body.metadata.get("graph_id") in agents.names:
        agent = body.metadata["graph_id"]
        awaits_graph = False
    if body.supersteps and awaits_graph:
        raise InvalidInputError(f"supersteps need a graph_id, which is one of: {', '.join(agents.names)}.")
    title = body.title or ""
    return await threads.create(
        agents.database, thread_id, user.user_id, body.metadata, ttl, title, agent=agent, awaits_graph=awaits_graph
    )


async def _begin_with(
    agents: ServedAgents, authorizer: Authorizer, user: Context, thread: threads.ThreadDetails, steps: list[Superstep]
) -> None:
    """Write a new thread's first states. If they are refused, it is deleted, so that the request can be sent again."""
    supersteps = [[update.to_update() for update in step.updates] for step in steps]
    try:
        await authorizer.check_thread(thread.id, "update", {"metadata": {}})
        await agents.get(thread.agent).states.update_in_steps(user, thread.id, supersteps)
    except Exception:
        await threads.delete_if_unused(agents.database, thread.id, user.user_id, thread.created_at)
        raise


async def _build_query(
    body: ThreadFilter, user: Context, agents: ServedAgents, authorizer: Authorizer
) -> tuple[thread_search.ThreadQuery, dict[str, Any]]:
    """Return the conditions on a thread's row and those on its state, as the handler has left them."""
    shown = body.model_dump(include={"metadata", "values", "status", "ids", "limit", "offset"})
    value = {"limit": 0, "offset": 0} | shown
    allowed = await authorizer.ask("threads", "search", value)
    body = with_changes(body, value, "metadata", "values", "status", "ids")
    query = thread_search.ThreadQuery(
        user.user_id, agents.names, body.metadata, body.ids, body.status, body.title, allowed
    )
    if body.in_messages and body.title.strip():
        query = replace(query, or_ids=await value_search.find_by_text(agents, query, body.title))
    return query, body.values


@router.post("/threads/search")
async def search_threads(
    body: ThreadSearch, user: Caller, agents: Agents, database: Db, authorizer: OwnAuthorizer
) -> Response:
    """Leave `values` and `interrupts` out of `select`, and no thread's state has to be loaded."""
    query, values = await _build_query(body, user, agents, authorizer)
    sort_by = _SORT_COLUMNS[body.sort_by]
    page: dict[str, Any] = {"descending": body.sort_order == "desc", "limit": body.limit, "offset": body.offset}
    if values:
        found = value_search.search(agents, query, values, sort_by, **page)
    else:
        found = thread_search.search(database, query, sort_by, **page)
    wanted = [*(body.select or ["values"]), *body.extract.values()]
    needs_state = any(name.startswith(("values", "interrupts")) for name in wanted)

    async def describe_found() -> AsyncGenerator[dict[str, Any], None]:
        async for thread in found:
            view = views.thread_view(thread)
            if needs_state:
                try:
                    view = await _view_with_state_or_error(agents, user.user_id, thread)
                except ThreadNotFoundError:
                    continue  # It has been deleted since it was found.
            if body.extract:
                view["extracted"] = value_search.extract(view, body.extract)
            yield views.select_fields(view, body.select and [*body.select, "error", "extracted"])

    return await json_list(describe_found())


async def _view_with_state_or_error(
    agents: ServedAgents, user_id: str, thread: threads.ThreadDetails
) -> dict[str, Any]:
    """Describe a thread with its state, or with an `error` that says why that cannot be read."""
    try:
        return views.thread_view(thread, await agents.get(thread.agent).states.get_own(user_id, thread))
    except ConflictError as error:
        return views.thread_view(thread) | {"error": str(error)}


@router.post("/threads/count")
async def count_threads(
    body: ThreadFilter, user: Caller, agents: Agents, database: Db, authorizer: OwnAuthorizer
) -> Json:
    query, values = await _build_query(body, user, agents, authorizer)
    if values:
        return Json(len([thread.id async for thread in value_search.search(agents, query, values)]))
    return Json(await thread_search.count(database, query))


@router.post("/threads/prune")
async def prune_threads(body: Pruning, user: Caller, agents: Agents, database: Db, authorizer: OwnAuthorizer) -> Json:
    """Delete threads, or with `keep_latest` their history. One that is missing or cannot be pruned is not counted."""
    allowed = await authorizer.keep_allowed(list(dict.fromkeys(body.thread_ids)), "delete")
    query = thread_search.ThreadQuery(user.user_id, agents.names, ids=allowed, include_temporary=True)
    thread_ids = await thread_search.list_ids(database, query)
    if body.strategy == "delete":
        await threads.delete(database, thread_ids, user.user_id)
        return Json({"pruned_count": len(thread_ids)})

    pruned = 0
    for thread_id in thread_ids:
        with contextlib.suppress(ThreadNotFoundError, ConflictError):
            await pruning.keep_latest(agents, user, await threads.get_details(database, thread_id, user.user_id))
            pruned += 1
    return Json({"pruned_count": pruned})


@router.get("/threads/{thread_id}")
async def get_thread(thread: SettledThread, user: Caller, states: States, include: str | None = None) -> Json:
    if include and include != "ttl":
        raise InvalidInputError("include can only be 'ttl'.")
    view = views.thread_view(thread, await states.get_own(user.user_id, thread))
    if include:
        view["ttl"] = views.ttl_view(thread)
    return Json(view)


@router.patch("/threads/{thread_id}")
async def update_thread(
    thread_id: ThreadId,
    body: ThreadPatch,
    user: Caller,
    agents: Agents,
    database: Db,
    authorizer: OwnAuthorizer,
    prefer: Annotated[str, Header()] = "",
) -> Response:
    value = body.model_dump(include={"metadata"})
    await authorizer.check_thread(thread_id, "update", value)
    body = with_changes(body, value, "metadata")
    thread = await threads.update(
        database, thread_id, user.user_id, body.metadata, body.lifetime, body.title or "", agent=agents.names
    )
    if "return=minimal" in prefer:
        return Response(status_code=204)
    return Json(await _view_with_state_or_error(agents, user.user_id, thread))


@router.delete("/threads/{thread_id}", status_code=204)
async def delete_thread(thread: OwnThread, user: Caller, database: Db) -> None:
    """End its runs, and remove all of it but the audit."""
    await threads.delete(database, [thread.id], user.user_id)


@router.post("/threads/{thread_id}/copy")
async def copy_thread(thread: SettledThread, user: Caller, states: States, authorizer: OwnAuthorizer) -> Json:
    """A new thread with this one's state. A call that waits for approval is declined in it."""
    copy_id = new_id()
    value = {"thread_id": copy_id, "metadata": copy.deepcopy(thread.metadata), "if_exists": "raise"}
    await authorizer.ask("threads", "create", value)
    metadata = with_changes(ThreadPatch(), value, "metadata").metadata
    copied = await states.copy(user, replace(thread, metadata=metadata), copy_id)
    return Json(views.thread_view(copied, await states.get_own(user.user_id, copied)))
