"""Threads: create, read, update, delete, copy, search and count."""

from datetime import timedelta
from typing import Annotated, Any, Literal

from fastapi import Header, Response
from pydantic import Field, StringConstraints

from treadle import loops
from treadle.errors import ConflictError, InvalidInputError
from treadle.runs import edits
from treadle.server import views
from treadle.server.bodies import Body, Id, Limit, Offset
from treadle.server.dependencies import Backend, Caller, Json, OwnThread, ThreadId, routes
from treadle.state.messages import new_id
from treadle.state.values import check_id
from treadle.store import directory, threads

router = routes("threads")

Selectable = Literal["thread_id", "created_at", "updated_at", "metadata", "status", "title", "values", "interrupts"]
Title = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]


class Ttl(Body):
    ttl: float = Field(gt=0, le=10**8, description="Minutes that the thread may be idle.")
    strategy: Literal["delete"] = "delete"


class ThreadPatch(Body):
    metadata: dict[str, Any] = {}
    ttl: Ttl | None = None
    title: Title | None = Field(default=None, description="By default, the start of the first message.")

    @property
    def lifetime(self) -> timedelta | None:
        return timedelta(minutes=self.ttl.ttl) if self.ttl else None


class NewThread(ThreadPatch):
    thread_id: Id | None = None
    if_exists: Literal["raise", "do_nothing"] = "raise"


class ThreadFilter(Body):
    metadata: dict[str, Any] = {}
    status: directory.Status | None = None
    ids: Annotated[list[Id], Field(max_length=1000)] | None = None
    title: str = Field("", max_length=200, description="Words that the title must all contain, in any case.")

    def of(self, user_id: str) -> directory.Filter:
        # Every thread is the agent's, whether or not its creator said so.
        metadata = {k: v for k, v in self.metadata.items() if views.ABOUT_THE_AGENT.get(k, ...) != v}
        return directory.Filter(user_id, metadata, self.ids, self.status, self.title)


class ThreadSearch(ThreadFilter):
    limit: Limit = 10
    offset: Offset = 0
    sort_by: Literal["thread_id", "status", "created_at", "updated_at", "state_updated_at"] = "created_at"
    sort_order: Literal["asc", "desc"] = "desc"
    select: list[Selectable] | None = None


@router.post("/threads")
async def create_thread(user: Caller, service: Backend, body: NewThread | None = None) -> Json:
    body = body or NewThread()
    thread_id = check_id("thread id", body.thread_id or new_id())
    if "/" in thread_id or not thread_id.strip("."):
        raise InvalidInputError("A thread id is a part of a path, so it cannot contain / or be only dots.")
    title = body.title or ""
    if made := await directory.create(service.database, thread_id, user.user_id, body.metadata, body.lifetime, title):
        return Json(await views.thread(service.graph, made, with_state=False))
    existing = await directory.get(service.database, thread_id, user.user_id)
    if body.if_exists == "raise" and body.thread_id:
        raise ConflictError(f"Thread {thread_id!r} exists already. Pass if_exists='do_nothing' to get it.")
    return Json(await views.thread(service.graph, existing))


@router.post("/threads/search")
async def search_threads(body: ThreadSearch, user: Caller, service: Backend) -> Json:
    """Leave `values` and `interrupts` out of `select`, and no thread's state has to be loaded."""
    order: Any = {"thread_id": "id", "state_updated_at": "updated_at"}.get(body.sort_by, body.sort_by)
    page = {"descending": body.sort_order == "desc", "limit": body.limit, "offset": body.offset}
    found = await directory.search(service.database, body.of(user.user_id), order, **page)  # type: ignore[arg-type]
    with_state = not body.select or bool({"values", "interrupts"} & set(body.select))
    shown = [await views.thread(service.graph, listing, with_state=with_state) for listing in found]
    return Json([views.selected(view, body.select) for view in shown])


@router.post("/threads/count")
async def count_threads(body: ThreadFilter, user: Caller, service: Backend) -> Json:
    return Json(await directory.count(service.database, body.of(user.user_id)))


@router.get("/threads/{thread_id}")
async def get_thread(thread: OwnThread, service: Backend, include: str | None = None) -> Json:
    if include:
        raise InvalidInputError("include is not supported.")
    return Json(await views.thread(service.graph, thread))


@router.patch("/threads/{thread_id}")
async def update_thread(
    thread_id: ThreadId, body: ThreadPatch, user: Caller, service: Backend, prefer: Annotated[str, Header()] = ""
) -> Response:
    title = body.title or ""
    listing = await directory.update(service.database, thread_id, user.user_id, body.metadata, body.lifetime, title)
    return Response(status_code=204) if "return=minimal" in prefer else Json(await views.thread(service.graph, listing))


@router.delete("/threads/{thread_id}", status_code=204)
async def delete_thread(thread: OwnThread, user: Caller, service: Backend) -> None:
    """End its runs, and remove all of it but the audit."""
    await threads.delete(service.database, [thread.id], user.user_id)


@router.post("/threads/{thread_id}/copy")
async def copy_thread(thread: OwnThread, user: Caller, service: Backend) -> Json:
    """A new thread with this one's current state, and its pending calls declined."""
    return Json(await views.thread(service.graph, await loops.acall(edits.copy(service.graph, thread, user))))
