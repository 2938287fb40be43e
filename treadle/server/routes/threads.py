"""Threads: create, read, update, delete, copy, search and count."""

from collections.abc import AsyncGenerator
from datetime import timedelta
from typing import Annotated, Any, Literal

from fastapi import Header, Response
from pydantic import Field, StringConstraints

from treadle.errors import ConflictError, InvalidInputError, ThreadNotFoundError
from treadle.runs.agents import ServedAgents
from treadle.server import views
from treadle.server.bodies import Body, Id, Limit, Offset
from treadle.server.dependencies import Agents, Caller, Db, OwnThread, SettledThread, States, ThreadId, new_router
from treadle.server.responses import Json, json_list
from treadle.state.messages import new_id
from treadle.state.values import check_id
from treadle.store import threads

router = new_router("threads")

Selectable = Literal["thread_id", "created_at", "updated_at", "metadata", "status", "title", "values", "interrupts"]
Title = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]

_SORT_COLUMNS: dict[str, threads.SortColumn] = {
    "thread_id": "id",
    "status": "status",
    "created_at": "created_at",
    "updated_at": "updated_at",
    "state_updated_at": "updated_at",
}


class Ttl(Body):
    ttl: float = Field(gt=0, le=10**8, description="Minutes that the thread may be idle.")
    strategy: Literal["delete"] = "delete"


class ThreadPatch(Body):
    metadata: dict[str, Any] = {}
    ttl: Ttl | None = None
    title: Title | None = Field(default=None, description="By default, the start of the first message.")

    @property
    def lifetime(self) -> timedelta | None:
        if self.ttl is None:
            return None
        return timedelta(minutes=self.ttl.ttl)


class NewThread(ThreadPatch):
    thread_id: Id | None = None
    if_exists: Literal["raise", "do_nothing"] = "raise"


class ThreadFilter(Body):
    metadata: dict[str, Any] = {}
    status: threads.ThreadStatus | None = None
    ids: Annotated[list[Id], Field(max_length=1000)] | None = None
    title: str = Field("", max_length=200, description="Words that the title must all contain, in any case.")

    def to_query(self, user_id: str, agents: ServedAgents) -> threads.ThreadQuery:
        metadata = dict(self.metadata)
        names = agents.names
        # A thread has its graph's name, whether or not its creator said so.
        for key in ("graph_id", "assistant_id"):
            if metadata.get(key) in names:
                names = [metadata.pop(key)]
        has_graph = metadata != self.metadata
        return threads.ThreadQuery(user_id, names, metadata, self.ids, self.status, self.title, has_graph)


class ThreadSearch(ThreadFilter):
    limit: Limit = 10
    offset: Offset = 0
    sort_by: Literal["thread_id", "status", "created_at", "updated_at", "state_updated_at"] = "created_at"
    sort_order: Literal["asc", "desc"] = "desc"
    select: list[Selectable] | None = None


@router.post("/threads")
async def create_thread(user: Caller, agents: Agents, database: Db, body: NewThread | None = None) -> Json:
    body = body or NewThread()
    thread_id = check_id("thread id", body.thread_id or new_id())
    if "/" in thread_id or not thread_id.strip("."):
        raise InvalidInputError("A thread id is a part of a path, so it cannot contain / or be only dots.")
    title = body.title or ""
    agent = agents.default.name
    awaits_graph = len(agents) > 1
    if body.metadata.get("graph_id") in agents.names:
        agent = body.metadata["graph_id"]
        awaits_graph = False
    created = await threads.create(
        database, thread_id, user.user_id, body.metadata, body.lifetime, title, agent=agent, awaits_graph=awaits_graph
    )
    if created:
        return Json(views.thread_view(created))
    existing = await threads.get_details(database, thread_id, user.user_id, agent=agents.names)
    if body.if_exists == "raise" and body.thread_id:
        raise ConflictError(f"Thread {thread_id!r} exists already. Pass if_exists='do_nothing' to get it.")
    return Json(views.thread_view(existing, await agents.get(existing.agent).states.get_own(user.user_id, existing)))


@router.post("/threads/search")
async def search_threads(body: ThreadSearch, user: Caller, agents: Agents, database: Db) -> Response:
    """Leave `values` and `interrupts` out of `select`, and no thread's state has to be loaded."""
    found = threads.search(
        database,
        body.to_query(user.user_id, agents),
        _SORT_COLUMNS[body.sort_by],
        descending=body.sort_order == "desc",
        limit=body.limit,
        offset=body.offset,
    )
    needs_state = not body.select or "values" in body.select or "interrupts" in body.select

    async def describe_found() -> AsyncGenerator[dict[str, Any], None]:
        async for thread in found:
            if not needs_state:
                yield views.select_fields(views.thread_view(thread), body.select)
                continue
            try:
                view = await _view_despite_state(agents, user.user_id, thread)
            except ThreadNotFoundError:
                continue  # It has been deleted since it was found.
            yield views.select_fields(view, body.select and [*body.select, "error"])

    return await json_list(describe_found())


async def _view_despite_state(agents: ServedAgents, user_id: str, thread: threads.ThreadDetails) -> dict[str, Any]:
    """Describe a thread with its state, or with an `error` that says why that cannot be read."""
    try:
        return views.thread_view(thread, await agents.get(thread.agent).states.get_own(user_id, thread))
    except ConflictError as error:
        return views.thread_view(thread) | {"error": str(error)}


@router.post("/threads/count")
async def count_threads(body: ThreadFilter, user: Caller, agents: Agents, database: Db) -> Json:
    return Json(await threads.count(database, body.to_query(user.user_id, agents)))


@router.get("/threads/{thread_id}")
async def get_thread(thread: SettledThread, user: Caller, states: States, include: str | None = None) -> Json:
    if include:
        raise InvalidInputError("include is not supported.")
    return Json(views.thread_view(thread, await states.get_own(user.user_id, thread)))


@router.patch("/threads/{thread_id}")
async def update_thread(
    thread_id: ThreadId,
    body: ThreadPatch,
    user: Caller,
    agents: Agents,
    database: Db,
    prefer: Annotated[str, Header()] = "",
) -> Response:
    thread = await threads.update(
        database, thread_id, user.user_id, body.metadata, body.lifetime, body.title or "", agent=agents.names
    )
    if "return=minimal" in prefer:
        return Response(status_code=204)
    return Json(await _view_despite_state(agents, user.user_id, thread))


@router.delete("/threads/{thread_id}", status_code=204)
async def delete_thread(thread: OwnThread, user: Caller, database: Db) -> None:
    """End its runs, and remove all of it but the audit."""
    await threads.delete(database, [thread.id], user.user_id)


@router.post("/threads/{thread_id}/copy")
async def copy_thread(thread: SettledThread, user: Caller, states: States) -> Json:
    """A new thread with this one's current state, and its pending calls declined."""
    copied = await states.copy(user, thread)
    return Json(views.thread_view(copied, await states.get_own(user.user_id, copied)))
