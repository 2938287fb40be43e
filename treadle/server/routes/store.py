"""The caller's own store, and the shared one."""

from typing import Annotated, Any, Literal

from fastapi import Depends, Response
from langgraph.store.base import SearchOp
from pydantic import Field

from treadle.server.bodies import Body, Id, Limit, Offset
from treadle.server.dependencies import Caller, Db, new_router
from treadle.server.responses import Json, json_list
from treadle.store.items import UserStore

router = new_router("store")

Namespace = Annotated[tuple[Id, ...], Field(max_length=32)]


async def _get_own_store(user: Caller, database: Db) -> UserStore:
    return UserStore(database, user.user_id, user.permissions)


OwnStore = Annotated[UserStore, Depends(_get_own_store)]


class Address(Body):
    namespace: Namespace
    key: str


class NewItem(Address):
    value: dict[str, Any]
    index: Literal[False] = Field(False, description="The store has no vector index.")
    ttl: Annotated[float, Field(ge=0.001, le=10**8, description="Minutes.")] | None = None


class ItemSearch(Body):
    namespace_prefix: Namespace = ()
    filter: dict[str, Any] | None = None
    limit: Limit = 10
    offset: Offset = 0
    refresh_ttl: bool = True


class NamespaceSearch(Body):
    prefix: Namespace = ()
    suffix: Namespace = ()
    max_depth: Limit | None = None
    limit: Limit = 100
    offset: Offset = 0


@router.put("/store/items", status_code=204)
async def put_item(body: NewItem, store: OwnStore) -> None:
    await store.aput(body.namespace, body.key, body.value, ttl=body.ttl)


@router.get("/store/items")
async def get_item(namespace: str, key: str, store: OwnStore, refresh_ttl: bool = True) -> Json:
    """`namespace` is its labels, joined with dots. A missing item is `null`, as LangGraph's clients expect."""
    item = await store.aget(tuple(namespace.split(".")), key, refresh_ttl=refresh_ttl)
    if item is None:
        return Json(None)
    return Json(item.dict())


@router.delete("/store/items", status_code=204)
async def delete_item(body: Address, store: OwnStore) -> None:
    await store.adelete(body.namespace, body.key)


@router.post("/store/items/search")
async def search_items(body: ItemSearch, store: OwnStore) -> Response:
    found = store.iterate(SearchOp(**body.model_dump()))
    return await json_list((item.dict() async for item in found), opening=b'{"items":[', closing=b"]}")


@router.post("/store/namespaces")
async def list_namespaces(body: NamespaceSearch, store: OwnStore) -> Json:
    return Json({"namespaces": await store.alist_namespaces(**body.model_dump())})
