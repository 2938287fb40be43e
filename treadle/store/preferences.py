"""A user's preferences: ordinary items in their store, which the model is told without asking."""

from typing import Any

from langgraph.store.base import BaseStore

from treadle.store.items import UserStore

NAMESPACE = ("preferences",)
MAX_PREFERENCES = 100
_MAX_BYTES = 100_000  # Every turn reads them all, and the Store takes much larger items.


async def read(store: BaseStore) -> dict[str, Any]:
    """Return the user's preferences, sorted by name."""
    if isinstance(store, UserStore):
        values = await store.values_in(NAMESPACE, limit=MAX_PREFERENCES, max_bytes=_MAX_BYTES)
    else:  # A tool's unit test may give it any store, whose search includes the namespaces below this one.
        items = await store.asearch(NAMESPACE, limit=2**31 - 1, refresh_ttl=False)
        values = {item.key: item.value for item in items if item.namespace == NAMESPACE}
    return {key: values[key].get("value", values[key]) for key in sorted(values)}
