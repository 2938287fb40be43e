"""Asking the `@auth.on` handlers of a `langgraph_sdk.Auth` whether a caller may do something.

Every query is confined to its caller first, and a handler's answer is applied on top. So a handler can only narrow.
"""

import contextlib
import logging
from collections.abc import Mapping
from typing import Any, Literal
from uuid import UUID

from fastapi import HTTPException
from langgraph_sdk import Auth

from treadle import private
from treadle.errors import PermissionDeniedError, ThreadNotFoundError
from treadle.runs.agents import ServedAgents
from treadle.server.auth import Authenticated
from treadle.server.sdk_auth import as_http_error
from treadle.store import thread_search, threads
from treadle.store.metadata_filter import EVERYTHING, MetadataFilter
from treadle.store.threads import ThreadDetails, ThreadStatus

log = logging.getLogger("treadle.server")

Resource = Literal["threads", "assistants", "store"]
Action = Literal["create", "read", "update", "delete", "search", "create_run", "put", "get", "list_namespaces"]
Handlers = Mapping[tuple[str, str], private.AsyncFunction]

_ID_KEYS = ("thread_id", "run_id", "assistant_id")


def read_handlers(auth: object) -> Handlers:
    """Return the handlers of `create_app`'s `auth`, by resource and action. Only an `Auth` has any."""
    if not isinstance(auth, Auth):
        return {}
    handlers = private.get_auth_handlers(auth)
    if any(resource == "runs" for resource, _ in handlers):
        log.warning("The @auth.on handler for 'runs' is never asked. A run is an action on 'threads'.")
    return handlers


class Authorizer:
    """The handlers, for one request's caller."""

    def __init__(self, handlers: Handlers, caller: Authenticated, agents: ServedAgents) -> None:
        self._handlers = handlers
        self._caller = caller
        self._agents = agents

    @property
    def has_handlers(self) -> bool:
        return bool(self._handlers)

    async def ask(self, resource: Resource, action: Action, value: dict[str, Any]) -> MetadataFilter:
        """Call the most specific handler, which may change `value`. Raise if it refuses, or else return its filter."""
        for key in ((resource, action), (resource, "*"), ("*", action), ("*", "*")):
            if key in self._handlers:
                result = await self._call(self._handlers[key], resource, action, value)
                return _read_result(result, resource, action)
        return EVERYTHING

    async def check_thread(self, thread_id: str, action: Action, value: dict[str, Any]) -> None:
        """Ask about one thread. If the handler's filter leaves it out, it is not found."""
        value["thread_id"] = thread_id
        allowed = await self.ask("threads", action, value)
        if allowed:
            thread = await threads.get_details(self._agents.database, thread_id, self._caller.caller.user_id)
            check_filter(thread, allowed)

    async def keep_allowed(self, thread_ids: list[str], action: Action) -> list[str]:
        """Ask about each thread, and return those that the filters let through. One refusal is a refusal of all."""
        kept = []
        for thread_id in thread_ids:
            with contextlib.suppress(ThreadNotFoundError):
                await self.check_thread(thread_id, action, {"run_id": None})
                kept.append(thread_id)
        return kept

    async def list_allowed(
        self, action: Action, value: dict[str, Any], status: ThreadStatus | None = None
    ) -> list[str] | None:
        """Ask once about many threads. Return the ids that the handler's filter lets through, or None for all."""
        allowed = await self.ask("threads", action, value)
        if not allowed:
            return None
        user_id = self._caller.caller.user_id
        query = thread_search.ThreadQuery(
            user_id, self._agents.names, status=status, allowed=allowed, include_temporary=True
        )
        return await thread_search.list_ids(self._agents.database, query)

    async def _call(
        self, handler: private.AsyncFunction, resource: Resource, action: Action, value: dict[str, Any]
    ) -> Any:
        user: Any = self._caller.user
        context = Auth.types.AuthContext(permissions=user.permissions, user=user, resource=resource, action=action)
        value.update({key: _as_uuid(value[key]) for key in _ID_KEYS if value.get(key)})
        try:
            return await handler(ctx=context, value=value)
        except Auth.exceptions.HTTPException as error:
            raise as_http_error(error) from None
        except AssertionError as error:
            raise HTTPException(403, str(error) or _refusal(resource, action)) from None


def check_filter(thread: ThreadDetails, allowed: MetadataFilter) -> None:
    """Raise, as for a thread that does not exist, unless a handler's filter lets this one through."""
    if not allowed.matches(thread.shown_metadata):
        raise ThreadNotFoundError(thread.id)


def _as_uuid(given: Any) -> Any:
    """Return an id as the UUID that a handler expects. A client may have chosen one that is no UUID."""
    try:
        parsed = UUID(str(given))
    except ValueError:
        return given
    if str(parsed) != str(given):
        return given  # Another spelling is another id here.
    return parsed


def _read_result(result: Any, resource: Resource, action: Action) -> MetadataFilter:
    if result is None or result is True:
        return EVERYTHING
    if result is False:
        raise PermissionDeniedError(_refusal(resource, action))
    if not isinstance(result, Mapping):
        raise TypeError(f"The handler for {resource}.{action} gave a {type(result).__name__}, and not a filter.")
    return MetadataFilter.parse(result)


def _refusal(resource: Resource, action: Action) -> str:
    return f"This server does not allow you {resource}.{action}."
