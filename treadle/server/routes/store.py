"""The caller's own store, and the shared one."""

import json
from typing import Annotated, Any, Literal

from fastapi import Depends, Response
from pydantic import Field

from treadle.errors import InvalidInputError
from treadle.server.authorizer import Action, Authorizer
from treadle.server.bodies import AnyBody, Body, Id, Limit, Offset, with_changes
from treadle.server.dependencies import Agents, Caller, OwnAuthorizer, new_router
from treadle.server.responses import Json, json_list
from treadle.store import preferences
from treadle.store.items import UserStore

router = new_router("store")

Namespace = Annotated[tuple[Id, ...], Field(max_length=32)]


async def _get_own_store(user: Caller, agents: Agents) -> UserStore:
    return agents.store_for_client(user)


OwnStore = Annotated[UserStore, Depends(_get_own_store)]


class Address(Body):
    namespace: Namespace
    key: str


class NewItem(Address):
    value: dict[str, Any]
    index: Literal[False] | list[Id] | None = Field(default=None, description="The paths to embed, or false for none.")
    ttl: Annotated[float, Field(ge=0.001, le=10**8, description="Minutes.")] | None = None


class TypedPreference(Body):
    name: preferences.Name
    text: preferences.Text


class ItemSearch(Body):
    namespace_prefix: Namespace = ()
    filter: dict[str, Any] | None = None
    query: str | None = Field(default=None, description="Ranks the items by meaning. It needs an embedding model.")
    limit: Limit = 10
    offset: Offset = 0
    refresh_ttl: bool | None = None


class NamespaceSearch(Body):
    prefix: Namespace = ()
    suffix: Namespace = ()
    max_depth: Limit | None = None
    limit: Limit = 100
    offset: Offset = 0


async def _authorize(authorizer: Authorizer, action: Action, body: AnyBody, namespace_field: str) -> AnyBody:
    """Return the request as the handler leaves it. Whatever namespace that names is still the caller's own.

    Items have no metadata, so a filter does not apply to them.
    """
    if not authorizer.has_handlers:
        return body
    value = body.model_dump()
    value["namespace"] = value.pop(namespace_field)
    await authorizer.ask("store", action, value)
    value[namespace_field] = value.get("namespace")
    return with_changes(body, value, *type(body).model_fields)


def _require_index(store: UserStore, field: str) -> None:
    if not store.has_index:
        raise InvalidInputError(
            f"{field} needs search by meaning, which this server lacks. Set TREADLE_EMBEDDINGS, or store.index."
        )


@router.put("/store/items", status_code=204)
async def put_item(body: NewItem, store: OwnStore, authorizer: OwnAuthorizer) -> None:
    body = await _authorize(authorizer, "put", body, "namespace")
    if body.index:
        _require_index(store, "index")
    await store.aput(
        body.namespace, body.key, body.value, body.index, **body.model_dump(include={"ttl"}, exclude_none=True)
    )


@router.put("/store/preferences", status_code=204)
async def put_preference(body: TypedPreference, store: OwnStore, authorizer: OwnAuthorizer) -> None:
    """Save a preference as a person typed it, under the same rules as the agent's own tool."""
    known = await preferences.read(store)
    name = preferences.name_to_save_under(body.name, known)
    value = preferences.value_from_text(body.text, known.get(name))
    await put_item(NewItem(namespace=preferences.NAMESPACE, key=name, value={"value": value}), store, authorizer)


@router.get("/store/items")
async def get_item(
    namespace: str, key: str, store: OwnStore, authorizer: OwnAuthorizer, refresh_ttl: bool | None = None
) -> Json:
    """`namespace` is its labels, joined with dots. A missing item is `null`, as LangGraph's clients expect."""
    asked = Address.model_construct(namespace=tuple(namespace.split(".")), key=key)  # The store checks these.
    address = await _authorize(authorizer, "get", asked, "namespace")
    item = await store.aget(address.namespace, address.key, refresh_ttl=refresh_ttl)
    if item is None:
        return Json(None)
    return Json(item.dict())


@router.delete("/store/items", status_code=204)
async def delete_item(body: Address, store: OwnStore, authorizer: OwnAuthorizer) -> None:
    body = await _authorize(authorizer, "delete", body, "namespace")
    await store.adelete(body.namespace, body.key)


@router.post("/store/items/search")
async def search_items(body: ItemSearch, store: OwnStore, authorizer: OwnAuthorizer) -> Response:
    body = await _authorize(authorizer, "search", body, "namespace_prefix")
    if body.query:
        _require_index(store, "query")
    search = store.search_op(**body.model_dump())
    ranking = await store.rank(search)
    closing = b"]}"
    if ranking and ranking.notice:
        closing = f'],"notice":{json.dumps(ranking.notice)}}}'.encode()
    found = store.iterate(search, ranking)
    return await json_list((item.dict() async for item in found), opening=b'{"items":[', closing=closing)


@router.post("/store/namespaces")
async def list_namespaces(body: NamespaceSearch, store: OwnStore, authorizer: OwnAuthorizer) -> Json:
    body = await _authorize(authorizer, "list_namespaces", body, "prefix")
    return Json({"namespaces": await store.alist_namespaces(**body.model_dump())})
