"""A user's preferences: ordinary items in their store, which the model is told without asking."""

from typing import Any

from langgraph.store.base import BaseStore

NAMESPACE = ("preferences",)
MAX_PREFERENCES = 100


async def read(store: BaseStore) -> dict[str, Any]:
    """Return the user's preferences, sorted by name."""
    items = await store.asearch(NAMESPACE, limit=MAX_PREFERENCES, refresh_ttl=False)
    preferences = {item.key: item.value.get("value", item.value) for item in items if item.namespace == NAMESPACE}
    return dict(sorted(preferences.items()))
