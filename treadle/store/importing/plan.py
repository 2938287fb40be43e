"""What an import is to copy, and how it finds the user of each thread and item."""

import asyncio
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from treadle.errors import InvalidInputError
from treadle.settings import ThreadTtl
from treadle.state.context import SHARED
from treadle.state.values import check_id
from treadle.store.items import Namespace

USER_LABEL = "{user}"
_ANY_LABEL = "*"


class SkipError(Exception):
    """A thread or an item is not copied. The message says why."""


@dataclass(frozen=True)
class SourceThread:
    """A thread, as the function that finds users gets it."""

    id: str
    metadata: dict[str, Any]
    """The latest value of each key in its checkpoints' metadata, where LangGraph puts a run's `configurable`."""
    kind: str = "thread"


@dataclass(frozen=True)
class SourceItem:
    """A Store item, as the function that finds users gets it."""

    namespace: Namespace
    key: str
    value: Any
    kind: str = "item"


@dataclass(frozen=True)
class Plan:
    """The options of one import.

    The user of a thread or an item comes from `user_function`, or else `user_key` or `user_namespaces`, or else `user`.
    """

    graph: str | None = None
    """The agent that gets the threads. With none, only items are copied."""
    where: Mapping[str, str] = field(default_factory=dict)
    """What a thread's metadata must hold."""
    user_function: Callable[[SourceThread | SourceItem], Any] | None = None
    user_key: str | None = None
    user_namespaces: Sequence[Namespace] = ()
    """The beginnings of namespaces, each with the label "{user}". The label "*" stands for any."""
    user: str | None = None
    shared_namespaces: Sequence[Namespace] = ()
    metadata: Mapping[str, str] = field(default_factory=dict)
    """What each thread's copy gets as metadata. In a value, "{user}" stands for its user."""
    thread_ttl: ThreadTtl | None = None
    """What a thread gets when it is first copied."""
    restores_deleted: bool = False
    is_dry_run: bool = False

    def __post_init__(self) -> None:
        for pattern in self.user_namespaces:
            if pattern.count(USER_LABEL) != 1:
                raise InvalidInputError(
                    f"The namespace {'.'.join(pattern)!r} needs the label {USER_LABEL} once, as in 'memories.{{user}}'."
                )

    @property
    def copies_items(self) -> bool:
        return bool(self.user_function or self.user_namespaces or self.user or self.shared_namespaces)

    def check_is_of_graph(self, thread: SourceThread) -> None:
        """Raise SkipError if the thread is another graph's."""
        for key, value in self.where.items():
            if str(thread.metadata.get(key)) != value:
                raise SkipError(f"its metadata does not have {key}={value}")
        graph_id = thread.metadata.get("graph_id", self.graph)
        if not self.where and graph_id != self.graph:
            raise SkipError(f"its metadata has graph_id={graph_id}")

    async def user_of_thread(self, thread: SourceThread, named_users: Sequence[Any]) -> str:
        """Return the thread's user, or raise SkipError. `named_users` are the values that `user_key` has had."""
        found = await self._ask_function(thread)
        if found is None and len(named_users) > 1:
            raise SkipError(f"its checkpoints name more than one {self.user_key}")
        if found is None and named_users:
            found = named_users[0]
        return self._checked(found)

    def metadata_for(self, user_id: str) -> dict[str, str]:
        return {key: value.replace(USER_LABEL, user_id) for key, value in self.metadata.items()}

    async def user_of_item(self, item: SourceItem) -> str | None:
        """Return the item's user, or None if it is everyone's, or raise SkipError."""
        if item.namespace[0] == SHARED:
            raise SkipError(f"its namespace begins with {SHARED}, which all users could read")
        if any(item.namespace[: len(shared)] == shared for shared in self.shared_namespaces):
            return None
        found = await self._ask_function(item)
        for pattern in self.user_namespaces:
            if found is None and _matches(item.namespace, pattern):
                found = item.namespace[pattern.index(USER_LABEL)]
        return self._checked(found)

    async def _ask_function(self, original: SourceThread | SourceItem) -> Any:
        if self.user_function is None:
            return None
        try:
            # Off the loop, where `asyncio.run` and some ORMs refuse to work.
            found = await asyncio.to_thread(self.user_function, original)
            if inspect.isawaitable(found):
                found = await found
            return found
        except Exception as error:
            raise SkipError(f"the function that finds users raised {error!r}") from error

    def _checked(self, found: Any) -> str:
        if found is None:
            found = self.user
        if found is None:
            raise SkipError("no user was found for it")
        if type(found) is int or isinstance(found, UUID):
            found = str(found)
        if found == SHARED:
            raise SkipError(f"{SHARED} cannot be a user")
        return checked_id("user id", found)


def checked_id(kind: str, value: Any) -> str:
    """Return an id that Treadle can store, or raise SkipError."""
    try:
        return check_id(kind, value)
    except InvalidInputError as error:
        raise SkipError(f"its {kind} is not valid. {error}") from None


def _matches(namespace: Namespace, pattern: Namespace) -> bool:
    if len(namespace) < len(pattern):
        return False
    return all(wanted in (label, USER_LABEL, _ANY_LABEL) for label, wanted in zip(namespace, pattern, strict=False))
