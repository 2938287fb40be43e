"""Asking a project's `@auth.on` handlers. Every query is its caller's own already, so an answer can only narrow it."""

import contextlib
from collections.abc import Mapping
from typing import Any, Literal
from uuid import UUID

from langgraph_sdk import Auth

from treadle import private
from treadle.errors import ConfigurationError, PermissionDeniedError, ThreadNotFoundError
from treadle.runs.agents import ServedAgents
from treadle.server.auth import Authenticated
from treadle.server.sdk_auth import as_http_error
from treadle.store import thread_search, threads
from treadle.store.metadata_filter import EVERYTHING, MetadataFilter

Resource = Literal["threads", "assistants", "crons", "store", "desk"]
Action = Literal["create", "read", "update", "delete", "search", "create_run", "put", "get", "list_namespaces"]
Handlers = Mapping[tuple[str, str], private.AsyncFunction]

_ANY = "*"


def read_handlers(auth: object) -> Handlers:
    """Return the handlers of an `Auth`, by resource and action. Any other kind of authentication has none."""
    if isinstance(auth, Auth):
        return private.get_auth_handlers(auth)
    return {}


class Authorizer:
    """Puts one caller's actions to the handlers."""

    def __init__(self, handlers: Handlers, caller: Authenticated, agents: ServedAgents) -> None:
        self._handlers = handlers
        self._caller = caller
        self._user_id = caller.caller.user_id
        self._agents = agents

    @property
    def has_handlers(self) -> bool:
        return bool(self._handlers)

    async def ask(self, resource: Resource, action: Action, value: dict[str, Any]) -> MetadataFilter:
        """Return the filter that the handler sets, or raise if it refuses. The handler may change `value`."""
        handler = self._choose_handler(resource, action)
        if handler is None:
            return EVERYTHING
        user = self._caller.user
        named: Any = resource  # The SDK's types do not know of "desk".
        ctx = Auth.types.AuthContext(permissions=user.permissions, user=user, resource=named, action=action)
        _give_ids_their_type(value)
        refusal = f"The server does not allow you this action: {resource}.{action}."
        try:
            answer = await handler(ctx=ctx, value=value)
        except Auth.exceptions.HTTPException as error:
            raise as_http_error(error) from None
        except AssertionError as error:
            raise PermissionDeniedError(str(error) or refusal) from None

        if answer is False:
            raise PermissionDeniedError(refusal)
        if answer is None or answer is True:
            return EVERYTHING
        if not isinstance(answer, Mapping):
            raise ConfigurationError(
                f"The handler of {resource}.{action} returned a {type(answer).__name__}. "
                "It must return None, True, False or a filter."
            )
        return MetadataFilter.parse(answer)

    async def check_thread(self, thread_id: str, action: Action, value: dict[str, Any]) -> None:
        """Raise unless the handler allows an action on this thread. One that its filter leaves out is not found."""
        value["thread_id"] = thread_id
        allowed = await self.ask("threads", action, value)
        if allowed and not await self._list_matching(allowed, ids=[thread_id]):
            raise ThreadNotFoundError(thread_id[:300])

    async def keep_allowed(self, thread_ids: list[str], action: Action) -> list[str]:
        """Ask about each thread, and return those that no filter leaves out. One refusal refuses them all."""
        kept = []
        for thread_id in thread_ids:
            with contextlib.suppress(ThreadNotFoundError):
                await self.check_thread(thread_id, action, {"run_id": None})
                kept.append(thread_id)
        return kept

    async def list_allowed(
        self, action: Action, value: dict[str, Any], status: threads.ThreadStatus | None = None
    ) -> list[str] | None:
        """Ask once, and return the ids of the caller's threads that pass the filter, or None if there is no filter."""
        allowed = await self.ask("threads", action, value)
        if not allowed:
            return None
        return await self._list_matching(allowed, status=status)

    def _choose_handler(self, resource: Resource, action: Action) -> private.AsyncFunction | None:
        """Return the most specific handler. One for the resource comes before one for the action."""
        for key in ((resource, action), (resource, _ANY), (_ANY, action), (_ANY, _ANY)):
            if key in self._handlers:
                return self._handlers[key]
        return None

    async def _list_matching(
        self, allowed: MetadataFilter, ids: list[str] | None = None, status: threads.ThreadStatus | None = None
    ) -> list[str]:
        query = thread_search.ThreadQuery(
            self._user_id, self._agents.names, ids=ids, status=status, allowed=allowed, include_temporary=True
        )
        return await thread_search.list_ids(self._agents.database, query)


def check_filter(thread: threads.ThreadDetails, allowed: MetadataFilter) -> None:
    """Raise if a handler's filter leaves out a thread that has been read already."""
    if not allowed.matches(thread.shown_metadata):
        raise ThreadNotFoundError(thread.id)


def _give_ids_their_type(value: dict[str, Any]) -> None:
    """Make UUIDs of the ids in a handler's value, as the SDK's types say they are."""
    for name in ("thread_id", "assistant_id"):
        if value.get(name):
            value[name] = _as_uuid(value[name])
    if value.get("ids"):
        value["ids"] = [_as_uuid(each) for each in value["ids"]]


def _as_uuid(given: str) -> UUID | str:
    """Leave as text an id that is no UUID, or is another spelling of one, since that names something else here."""
    with contextlib.suppress(ValueError):
        if str(UUID(given)) == given:
            return UUID(given)
    return given
