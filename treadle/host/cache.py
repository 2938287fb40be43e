"""A graph's own node cache, kept apart for each user."""

from collections.abc import Mapping, Sequence
from typing import Any

from langgraph.cache.base import BaseCache, FullKey, Namespace


class UserCache(BaseCache[Any]):
    """One user's part of a cache.

    LangGraph caches a node by its input alone, although its result may hold what it read for one user.
    """

    def __init__(self, cache: BaseCache[Any], user_id: str) -> None:
        super().__init__(serde=cache.serde)
        self._cache = cache
        self._user_id = user_id

    def get(self, keys: Sequence[FullKey]) -> dict[FullKey, Any]:
        return self._as_asked(keys, self._cache.get([self._own(key) for key in keys]))

    async def aget(self, keys: Sequence[FullKey]) -> dict[FullKey, Any]:
        return self._as_asked(keys, await self._cache.aget([self._own(key) for key in keys]))

    def set(self, pairs: Mapping[FullKey, tuple[Any, int | None]]) -> None:
        self._cache.set({self._own(key): value for key, value in pairs.items()})

    async def aset(self, pairs: Mapping[FullKey, tuple[Any, int | None]]) -> None:
        await self._cache.aset({self._own(key): value for key, value in pairs.items()})

    def clear(self, namespaces: Sequence[Namespace] | None = None) -> None:
        self._cache.clear(namespaces)

    async def aclear(self, namespaces: Sequence[Namespace] | None = None) -> None:
        await self._cache.aclear(namespaces)

    def _own(self, key: FullKey) -> FullKey:
        namespace, name = key
        return namespace, f"{name}/{self._user_id.encode().hex()}"

    def _as_asked(self, keys: Sequence[FullKey], found: dict[FullKey, Any]) -> dict[FullKey, Any]:
        return {key: found[self._own(key)] for key in keys if self._own(key) in found}
