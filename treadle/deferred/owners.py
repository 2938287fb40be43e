"""Deferred work runs as the thread's owner, and only while their credential holds."""

import asyncio
import inspect
from collections.abc import Coroutine
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, TypeVar

from treadle import loops, private
from treadle.errors import InvalidInputError, PermissionDeniedError
from treadle.host.adapter import HostedGraph
from treadle.host.execution import Invocation
from treadle.host.host import Host
from treadle.host.owner import StoredOwner
from treadle.state.context import Context
from treadle.store import keys
from treadle.tracing import runs as run_spans

T = TypeVar("T")


class RevokedError(PermissionDeniedError):
    """Nothing new may start in the owner's name."""


class StaleOwnerError(RevokedError):
    """The owner's access is not known to have ended, but nothing has vouched for it for too long."""


def check_lasts_until(host: Host, hosted: HostedGraph, owner: StoredOwner, moment: datetime) -> None:
    """Refuse work that would be due when nothing can be done in this owner's name any more."""
    seconds = host.limits.context_seconds
    if not (owner.key_id or hosted.refresh_context) and (moment - owner.vouched_at).total_seconds() >= seconds:
        raise InvalidInputError(
            f"That is too far ahead. Work is done in an absent user's name for {seconds:,.0f} seconds "
            "(TREADLE_CONTEXT_SECONDS), unless they use an API key or the agent has refresh_context."
        )


async def apart_from_caller(work: Coroutine[Any, Any, T]) -> T:
    """Do the owner's work with none of the caller's context variables, since the caller may be the approver."""
    return await asyncio.create_task(work, context=run_spans.empty_context_in_trace())


async def act_as(host: Host, hosted: HostedGraph, stored: bytes | None, invocation: Invocation) -> Invocation:
    """Return the invocation as the stored owner would make it now, or raise RevokedError."""
    if stored is None:
        raise RevokedError("No credential of the user's is stored.")
    owner = StoredOwner.loads(stored)
    caller_fields = owner.caller
    if owner.key_id:
        permissions = await keys.find_permissions(host.database, owner.key_id)
        if permissions is None:
            raise RevokedError("The API key that sent the request has been revoked.")
        caller_fields = caller_fields | {"permissions": permissions}
    elif hosted.refresh_context is None and _age_in_seconds(owner) > host.limits.context_seconds:
        raise StaleOwnerError("The user signed in too long ago for anything to be done in their name.")

    caller = await _build_caller(host, hosted, caller_fields, invocation.tool_loop)
    return _with_owner(invocation, owner, caller)


async def as_stored(host: Host, hosted: HostedGraph, stored: bytes | None, invocation: Invocation) -> Invocation:
    """Return the invocation as the stored owner's, even if their access has ended. It is only for finishing a call."""
    if stored is None:
        return invocation
    owner = StoredOwner.loads(stored)
    try:
        caller = await _build_caller(host, hosted, owner.caller, invocation.tool_loop)
    except RevokedError:
        caller = _load_caller(hosted, owner.caller)
    return _with_owner(invocation, owner, caller)


def _with_owner(invocation: Invocation, owner: StoredOwner, caller: Context) -> Invocation:
    return replace(
        invocation,
        caller=caller,
        config=private.with_configurable(invocation.config, owner.configurable),
        key_id=owner.key_id,
        context=owner.context,
        assistant_id=owner.assistant_id,
        auth_user=owner.auth_user,
        vouched_at=owner.vouched_at,
    )


def _load_caller(hosted: HostedGraph, stored: dict[str, Any]) -> Context:
    """Return a stored context as the agent's own class, or as a plain `Context` if it no longer fits that."""
    try:
        return hosted.adapter.check_caller(stored)
    except InvalidInputError:
        return Context(stored["user_id"], permissions=stored["permissions"], timezone=stored["timezone"])


def _age_in_seconds(owner: StoredOwner) -> float:
    return (datetime.now(UTC) - owner.vouched_at).total_seconds()


async def _build_caller(
    host: Host, hosted: HostedGraph, stored: dict[str, Any], tool_loop: asyncio.AbstractEventLoop
) -> Context:
    refresh = hosted.refresh_context
    if refresh is None:
        try:
            return hosted.adapter.check_caller(stored)
        except InvalidInputError as error:
            raise RevokedError("The user's stored context no longer fits the agent.") from error

    caller = _load_caller(hosted, stored)
    async with asyncio.timeout(host.limits.tool_seconds):
        refreshed = await asyncio.wrap_future(loops.in_thread(lambda: refresh(caller)))
        if inspect.iscoroutine(refreshed):
            refreshed = await asyncio.wrap_future(loops.Job(refreshed, tool_loop).outcome)
    if refreshed is None:
        raise RevokedError("The user no longer has access.")
    checked = hosted.adapter.check_caller(refreshed)
    if checked.user_id != stored["user_id"]:
        raise InvalidInputError("refresh_context must return the same user's context, or None.")
    return checked
